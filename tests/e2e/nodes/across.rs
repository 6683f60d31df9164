//! Callers, resolvers, pods and triggers on different nodes.

use elasti_tests::{workers::*, *};
use tokio::task::JoinSet;

#[tokio::test]
#[ignore = "tests/nodes runs it"]
async fn a_caller_the_resolvers_and_the_pod_are_on_three_nodes() {
    let [resolvers, pod] = WORKERS;
    let lab = Lab::alone("apart", json!({"elastiResolver": placed_on(&[resolvers])})).await;
    let dual_stack = json!({"ipFamilyPolicy": "RequireDualStack"});
    let app = lab.app("web").on(&[pod]).graceful().service(dual_stack);
    let app = app.asleep().await;

    for ip in &app.ips {
        let url = format!("http://{}/", std::net::SocketAddr::new(*ip, 80));
        assert!(net::proxied(&FIRST.ask(&url).await));
        assert_eq!(Node::of(&app.pods().await[0]), pod);
        app.goes_direct().await;
        app.put_to_sleep().await;
    }

    app.edit(json!({"triggers": [app::trigger("vector(0)")]}))
        .await;
    let traffic = Traffic::start(&app, Connections::NewEachTime, 200..9000);
    for _ in 0..2 {
        app.has_replicas(1).await;
        app.has_replicas(0).await;
    }
    traffic.finish().await;
}

#[tokio::test]
#[ignore = "tests/nodes runs it"]
async fn use_of_a_pod_on_any_node_keeps_it_awake() {
    let lab = Lab::alone("triggers-apart", json!({})).await;
    let start = async |name, trigger| {
        let spec =
            json!({"triggers": [{"type": trigger}], "cooldownPeriod": 6, "minTargetReplicas": 2});
        let label = json!({"matchLabels": {"app": name}});
        let spread = json!({"topologyKey": "kubernetes.io/hostname", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": label});
        let pod = json!({"spec": {"topologySpreadConstraints": [spread]}});
        let mut app = lab.app(name).on(&WORKERS).pod(pod).spec(spec);
        app.serving().await;
        app.scale(2).await;
        until("both pods", async || app.destinations().await.len() == 2).await;
        app
    };
    let watch = async |app: App| {
        for (turn, node) in WORKERS.into_iter().enumerate() {
            let pod = app
                .pods()
                .await
                .into_iter()
                .find(|pod| Node::of(pod) == node);
            let url = format!("http://{}:8080/", text(&pod.unwrap()["status"]["podIP"]));
            let mut caller = JoinSet::new();
            caller.spawn(async move {
                // At uneven times, as no heartbeat comes.
                loop {
                    net::get(&url).await;
                    sleep(millis(fastrand::u64(50..700))).await;
                }
            });
            if turn == 0 {
                app.create_elasti_service().await;
                app.says("Asleep", "TriggerBusy").await;
            }
            // It is longer than a kubelet takes to refresh its counters twice.
            let what = format!("use on {} keeps {} awake", node.0, app.name);
            throughout(seconds(45), &what, async || app.is("Awake").await).await;
        }
        app.sleeps().await;
        app.ask().await;
    };
    let apps = tokio::join!(start("agent", "connections"), start("bytes", "traffic"));
    tokio::join!(watch(apps.0), watch(apps.1));
}

#[tokio::test]
#[ignore = "tests/nodes runs it"]
async fn a_caller_is_held_until_a_node_joins_for_its_pod() {
    let lab = Lab::alone("no-node", json!({})).await;
    let node = WORKERS[1];
    let app = lab.app("web").on(&[node]).watched(seconds(5));
    let app = app.asleep().await;
    let absence = node.remove(&lab).await;

    let caller = app.ask_later();
    until("the cause", async || {
        app.says("Asleep", "Request")
            .await
            .contains("waiting for a node")
    })
    .await;
    app.says("Ready", "Managed").await;
    // An autoscaler adds a node only for a pod that stays pending, so that must outlast the cooldown.
    let pending = app.pods().await[0]["metadata"]["uid"].take();
    throughout(seconds(20), "the pod and the caller wait", async || {
        caller.is_held() && app.pods().await[0]["metadata"]["uid"] == pending
    })
    .await;

    drop(absence);
    caller.answered().await;
    app.says("Ready", "Managed").await;
    app.sleeps().await;
}
