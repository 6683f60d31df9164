//! Settings that have no effect, or cannot have been meant.

use super::rig::{Rig, until};
use serde_json::json;

#[tokio::test(start_paused = true)]
async fn each_is_named_in_a_warning() {
    let rules = json!([{"path": {"value": "/health"}, "response": {"body": "fine"}}]);
    let cases = [
        (
            json!({"autoscaler": {"type": "hpa", "name": "typo"}}),
            "no HorizontalPodAutoscaler typo scales",
        ),
        (json!({"probeResponse": rules}), "answers only plain HTTP"),
        (
            json!({"wake": {"ignore": {"ports": [80, "metrics"]}}}),
            "ports[1] is no TCP port",
        ),
        (
            json!({"enabledPeriod": {"schedule": "0 19 * * *"}}),
            "may sleep at any hour",
        ),
        (
            json!({"enabledPeriod": {"schedule": "* 19-23 * * *"}}),
            "may sleep at any hour",
        ),
        (
            json!({"enabledPeriod": {"schedule": "0 0 31 2 *"}}),
            "never comes",
        ),
    ];
    Rig::run(async |rig| {
        for (index, (spec, words)) in cases.into_iter().enumerate() {
            let service = json!({"ports": [{"name": "tcp-api", "port": 80}]});
            let app = rig
                .app(&format!("case-{index}"))
                .service(service)
                .idle()
                .spec(spec)
                .create(1);
            app.says("Warning", "CheckSpec", words).await;
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_hpa_minimum_below_ours_is_named_until_it_is_raised() {
    Rig::run(async |rig| {
        let hpa = json!({"spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}});
        rig.api.put("horizontalpodautoscalers", "cpu", hpa);
        let spec = json!({"minTargetReplicas": 2, "autoscaler": {"type": "hpa", "name": "cpu"}});
        let app = rig.app("web").spec(spec).create(2);
        app.says(
            "Ready",
            "AutoscalerMinimumTooLow",
            "HorizontalPodAutoscaler cpu has minReplicas 1",
        )
        .await;

        rig.api.patch(
            "horizontalpodautoscalers",
            "cpu",
            json!({"spec": {"minReplicas": 2}}),
        );
        app.says("Ready", "Managed", "").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_ignored_port_is_left_out_of_the_slice() {
    Rig::run(async |rig| {
        let ports = json!([{"name": "http", "port": 80}, {"name": "metrics", "port": 9090}]);
        let app = rig
            .app("web")
            .service(json!({"ports": ports}))
            .asleep()
            .await;
        let published = || app.slices()[0]["ports"].as_array().unwrap().len();
        assert_eq!(published(), 2);

        app.edit(json!({"wake": {"ignore": {"ports": ["metrics"]}}}));
        until("the port to go", || published() == 1).await;
        assert_eq!(app.slices()[0]["ports"][0]["name"], "http");
    })
    .await;
}
