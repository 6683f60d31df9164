//! Who has woken a workload, and what its sleep has saved.

use super::rig::{App, Rig, trigger, until};
use elasti_crds::report::{Caller, RequestSummary, Waker};
use elasti_fake_api::seconds;
use serde_json::{Value, json};
use tokio::time::sleep;

async fn last_wake_after_call(rig: &Rig, app: &App, address: [u8; 4], path: &str) -> Value {
    app.sleeps().await;
    // Any sooner would be a wake loop.
    sleep(seconds(40)).await;
    let waker = Waker {
        caller: Caller {
            address: address.into(),
            port: 80,
        },
        request: Some(RequestSummary::new("GET", path, Some(b"monitor/1"))),
    };
    rig.network
        .conditions
        .send_modify(|conditions| conditions.waker = Some(waker));
    app.call().await;
    app.reaches("Awake").await;
    app.status()["lastWake"].take()
}

#[tokio::test(start_paused = true)]
async fn a_wake_names_its_caller_but_not_another_tenants_pod() {
    Rig::run(async |rig| {
        for (namespace, address, host_network) in [("shop", "10.3.0.1", false), ("other", "10.3.0.2", false), ("shop", "10.3.0.3", true)] {
            let pod = json!({"spec": {"containers": [], "hostNetwork": host_network}, "status": {"podIP": address}});
            rig.api.within(namespace).put("pods", &format!("caller-{address}"), pod);
        }
        let web = rig.app("web").idle().asleep().await;
        for (count, source) in (1..).zip(["pod caller-10.3.0.1 in shop", "a pod in other", "10.3.0.3"]) {
            let mut wake = last_wake_after_call(rig, &web, [10, 3, 0, count], "/up?token=secret").await;
            assert!((10.0..11.0).contains(&wake["seconds"].take().as_f64().unwrap()));
            assert_eq!(
                wake,
                json!({"time": wake["time"], "cause": "Request", "source": source, "port": "http",
                    "request": "GET /up", "userAgent": "monitor/1", "earlyWakes": count, "seconds": null})
            );
        }
        assert_eq!(web.events("Woken")[1], "woken by a pod in other, to port http: GET /up (monitor/1)");
        assert_eq!(last_wake_after_call(rig, &web, [10, 3, 0, 1], "/cart").await["earlyWakes"], 1);
        web.sleeps().await;
        sleep(seconds(400)).await;
        assert!(last_wake_after_call(rig, &web, [10, 3, 0, 1], "/cart").await["earlyWakes"].is_null());

        web.sleeps().await;
        web.edit(trigger("vector(1)"));
        until("the cause", || web.status()["lastWake"]["cause"] == "TriggerBusy").await;
        assert!(web.status()["lastWake"]["source"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_sleep_saves_the_requests_of_every_pod_across_a_restart() {
    Rig::run(async |rig| {
        let limits = json!({"cpu": 2, "memory": "1Gi", "nvidia.com/gpu": 1});
        let template =
            json!({"template": {"spec": {"containers": [{"resources": {"limits": limits}}]}}});
        let model = rig
            .app("model")
            .workload(template)
            .spec(json!({"minTargetReplicas": 2}))
            .asleep()
            .await;
        let requests = json!({"millicores": 4000, "mebibytes": 2048, "gpus": 2});
        assert_eq!(model.status()["savings"]["sleep"]["requests"], requests);
        rig.restart().await;
        sleep(seconds(99)).await;
        model.call().await;

        let savings = model.status()["savings"].take();
        let slept = savings["seconds"].as_i64().unwrap();
        assert!(
            (100..=102).contains(&slept) && savings["sleep"].is_null(),
            "{savings}"
        );
        assert_eq!(savings["resourceSeconds"]["gpus"], 2 * slept);
        let metrics = rig.metrics();
        let line = metrics
            .lines()
            .find(|line| line.starts_with("elasti_saved_gpu_seconds_total{"));
        let value: f64 = line.unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        assert!((198.0..202.0).contains(&value), "{value}");
    })
    .await;
}
