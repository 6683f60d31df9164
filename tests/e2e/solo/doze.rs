//! Dozing on a node that is full.

use elasti_tests::{group::Group, lab::HOME, *};

/// The CPU that no pod on the node has requested, in millicores.
async fn free_cpu(lab: &Lab) -> u64 {
    let millicores = |cpu: &Value| match text(cpu).strip_suffix('m') {
        Some(millicores) => millicores.parse().unwrap(),
        None => text(cpu).parse::<u64>().unwrap_or(0) * 1000,
    };
    let cluster = lab.within("");
    let is_leaving = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    until("earlier tests' pods to go", async || {
        let namespaces = cluster.list("Namespace", "").await;
        !namespaces.iter().any(is_leaving) && !cluster.list("Pod", "").await.iter().any(is_leaving)
    })
    .await;

    let mut pods = cluster.list("Pod", "").await;
    pods.retain(|pod| pod["status"]["phase"] == "Running");
    let containers = pods.iter().flat_map(|pod| list(&pod["spec"]["containers"]));
    let requested: u64 = containers
        .map(|container| millicores(&container["resources"]["requests"]["cpu"]))
        .sum();
    millicores(&cluster.get("Node", "node").await["status"]["allocatable"]["cpu"]) - requested
}

#[tokio::test]
async fn a_pending_pod_gets_the_room_of_a_dozing_one_which_goes_on_serving() {
    let lab = Lab::alone("dozing-room", json!({})).await;
    let nearly_all = format!("{}m", free_cpu(&lab).await - 200);
    let mut web = lab.app("web").dozy("500m", "128Mi");
    web.serving().await;
    let neighbour = lab.app("neighbour").dozy(&nearly_all, "16Mi");
    neighbour.create_workload(1).await;
    until("the neighbour to be pending", async || {
        let pod = neighbour.pods().await.pop().unwrap_or_default();
        text(&pod["status"]["conditions"][0]["message"]).contains("Insufficient cpu")
    })
    .await;

    web.create_elasti_service().await;
    let dozing = web.dozes().await;
    neighbour.holds("cpu", |_| true).await;

    assert!(!net::proxied(&web.ask().await));
    web.reaches("Awake").await;
    web.edit(json!({"sleep": {"dozeAfter": "1h"}})).await;
    assert!(
        web.says("Warning", "NoRoomToGrow")
            .await
            .contains(&text(&dozing["metadata"]["name"]))
    );
    web.says("Ready", "Managed").await;
    web.ask().await;

    lab.delete("Deployment", "neighbour").await;
    web.holds("cpu", |cpu| cpu == "500m").await;
    until("the warning to go", async || {
        web.status().await["conditions"][2].is_null()
    })
    .await;

    web.edit(json!({"sleep": {"dozeAfter": "5s"}})).await;
    web.dozes().await;
    web.holds("memory", |memory| memory != "128Mi").await;
    node::run(&format!("helm uninstall elasti -n {HOME} --wait")).await;
    web.holds("memory", |memory| memory == "128Mi").await;
    let last = web.holds("cpu", |cpu| cpu == "500m").await;
    assert_eq!(last["metadata"]["uid"], dozing["metadata"]["uid"]);
    assert_eq!(last["status"]["containerStatuses"][0]["restartCount"], 0);
}

#[tokio::test]
async fn with_no_agent_and_no_trigger_a_group_dozes_on_the_kubelets_figures() {
    let lab = Lab::alone("dozing-unwatched", json!({"agent": {"enabled": false}})).await;
    let mut web = lab.app("web").dozy("500m", "128Mi").in_group();
    web.serving().await;
    let group = Group::create(&lab, json!({"entrances": ["web"], "cooldownPeriod": 5})).await;

    let pod = web.dozes().await;
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["requests"]["memory"],
        "128Mi"
    );
    until("the group to doze", async || {
        group.status().await["phase"] == "Dozing"
    })
    .await;
    assert_eq!(group.status().await["conditions"][0]["reason"], "NoTrigger");

    let traffic = Traffic::start(&web, Connections::NewEachTime, 50..100);
    let returned = web.holds("cpu", |cpu| cpu == "500m").await;
    assert_eq!(returned["metadata"]["uid"], pod["metadata"]["uid"]);
    traffic.finish().await;
}
