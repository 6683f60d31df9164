//! Pods that cannot be resized, or not wholly.

use super::{
    doze::{FULL, SMALL, SMALL_CPU, call, dozy, gets, has, patch_pod, pod, sized, start_agent},
    rig::{Rig, throughout, until},
};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::json;
use tokio::time::sleep;

const SMALL_MEMORY: [&str; 2] = [FULL[0], SMALL[1]];

#[tokio::test(start_paused = true)]
async fn what_cannot_be_resized_safely_stays_as_it_is_and_the_status_says_why() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let cpu = |cpu: &str| json!({"requests": {"cpu": cpu}});
        let owner = |kind: &str, name: &str| json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": name, "uid": "1"}]}});
        let cases = [
            ("guaranteed", json!({"status": {"qosClass": "Guaranteed"}}), FULL, "CPU or memory by dozing, since its pods are Guaranteed"),
            ("whole", json!({"spec": {"resources": cpu("1")}}), FULL, "spec.resources"),
            ("vpa", json!({"metadata": {"annotations": {"vpaObservedContainers": "app"}}}), FULL, "VerticalPodAutoscaler"),
            ("owned", owner("StrimziPodSet", "owned"), FULL, "no ready pod of a ReplicaSet"),
            ("overlap", owner("ReplicaSet", "overlap-canary-1"), FULL, "no ready pod of a ReplicaSet"),
            ("init", json!({"spec": {"initContainers": [{"resources": cpu("1")}]}}), SMALL_MEMORY, "CPU by dozing, since a pod holds its largest init"),
            ("hpa", json!({}), SMALL_MEMORY, "HorizontalPodAutoscaler by-share"),
        ];
        for (name, workload, type_) in [("by-share", "hpa", "Utilization"), ("by-value", "jvm", "AverageValue")] {
            let metrics = json!([{"resource": {"name": "cpu", "target": {"type": type_}}}]);
            let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": workload}, "metrics": metrics});
            rig.api.put("horizontalpodautoscalers", name, json!({"spec": spec}));
        }

        let restarts = json!({"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]});
        let jvm = (sized(dozy(rig, "jvm"), restarts).create(1), SMALL_CPU, "container app would be restarted");
        let apps = cases.map(|(name, pod, size, words)| (dozy(rig, name).workload(json!({"pod": pod})).create(1), size, words));
        sleep(seconds(120)).await;
        for (app, size, words) in apps.into_iter().chain([jvm]) {
            app.says("Asleep", "Cooldown", words).await;
            assert!(has(rig, &app, size), "{}", app.name);
            assert!(app.is(if size == FULL { "Awake" } else { "Dozing" }), "{}", app.name);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_sidecar_dozes_too_and_what_an_init_container_holds_is_not_counted_as_saved() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let cpu = |cpu: &str| json!({"requests": {"cpu": cpu}, "limits": {"cpu": "2"}});
        let init = json!([{"name": "setup", "resources": cpu("100m")}, {"name": "mesh", "resources": cpu("1"), "restartPolicy": "Always"}]);
        let web = dozy(rig, "web").workload(json!({"pod": {"spec": {"initContainers": init}}})).create(1);
        gets(rig, &web, SMALL).await;

        until("the saving", || web.status()["dozeSavings"]["sleep"]["requests"]["millicores"] == 1400).await;
        let init = || [0, 1].map(|index| pod(rig, &web)["spec"]["initContainers"][index]["resources"].clone());
        assert_eq!(init(), [cpu("100m"), cpu("5m")]);
        call(rig, &web);
        gets(rig, &web, FULL).await;
        assert_eq!(init(), [cpu("100m"), cpu("1000m")]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_cannot_resize_is_asked_a_few_times_and_the_workload_stays_awake() {
    for (code, words) in [
        (404, "needs Kubernetes 1.33"),
        (403, "the API server refuses"),
    ] {
        Rig::run(async |rig| {
            start_agent(rig).await;
            let _refusal = rig
                .api
                .intercept(Verb::Patch, "pods/resize", Outcome::Refuse(code));
            let web = dozy(rig, "web").create(1);
            web.says("Asleep", "Cooldown", words).await;
            throughout(seconds(900), "it is awake", || web.is("Awake")).await;
            assert_eq!(rig.api.count(Verb::Patch, "pods/resize"), 10);
            web.says("Ready", "Managed", "").await;
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_kubelet_or_a_rival_will_not_have_is_given_up() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        rig.network.agent.borrow_mut().mebibytes = 900;
        let [swap, resized] = ["swap", "resized"].map(|name| dozy(rig, name).create(1));
        swap.says(
            "Asleep",
            "Cooldown",
            "memory by dozing, since its pods use nearly all",
        )
        .await;
        gets(rig, &resized, SMALL_CPU).await;
        swap.reaches("Dozing").await;

        rig.api.patch(
            "deployments",
            "swap",
            json!({"spec": {"resizes": "Infeasible"}}),
        );
        rig.network.agent.borrow_mut().mebibytes = 100;
        swap.says("Asleep", "Cooldown", "Infeasible").await;
        gets(rig, &resized, SMALL).await;

        let container =
            json!({"name": "app", "resources": {"requests": {"cpu": "80m", "memory": SMALL[1]}}});
        patch_pod(rig, &resized, json!({"spec": {"containers": [container]}}));
        sleep(seconds(300)).await;
        resized
            .says("Asleep", "Cooldown", "something else resizes")
            .await;
        call(rig, &resized);
        gets(rig, &resized, ["80m", FULL[1]]).await;
        assert!(has(rig, &swap, SMALL_CPU) && swap.is("Dozing"));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_node_with_no_room_for_a_pods_return_is_named_until_it_has() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let web = dozy(rig, "web")
            .spec(json!({"sleep": {"dozeAfter": "3m"}}))
            .create(1);
        sleep(seconds(150)).await;
        gets(rig, &web, SMALL).await;
        sleep(seconds(5)).await;
        rig.api.patch(
            "deployments",
            "web",
            json!({"spec": {"resizes": "Deferred"}}),
        );
        web.says("Warning", "NoRoomToGrow", "pod web-").await;
        rig.restart().await;
        sleep(seconds(5)).await;
        web.says("Warning", "NoRoomToGrow", "goes on serving").await;
        web.says("Ready", "Managed", "").await;

        rig.api
            .patch("deployments", "web", json!({"spec": {"resizes": null}}));
        until("the warning to go", || {
            web.status()["conditions"][2].is_null()
        })
        .await;
        assert!(web.is("Awake") && has(rig, &web, FULL));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_more_requests_are_lowered_than_the_record_has_room_for() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let container = |index| json!({"name": format!("part-{index}"), "resources": {"requests": {"cpu": "500m"}}});
        let pod = json!({"spec": {"containers": Vec::from_iter((0..50).map(container))}});
        let web = dozy(rig, "web").workload(json!({"pod": pod})).create(7);
        let small_pods = || {
            let pods = rig.api.list("pods").into_iter();
            pods.filter(|pod| pod["spec"]["containers"][49]["resources"]["requests"]["cpu"] == "5m").count()
        };

        web.says("Asleep", "Cooldown", "over 256 requests").await;
        sleep(seconds(10)).await;
        assert_eq!(small_pods(), 5);
        call(rig, &web);
        until("all to return", || small_pods() == 0).await;
    })
    .await;
}
