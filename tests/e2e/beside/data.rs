//! With the default values, no sleep loses data, and no copy of a namespace reaches the original.

use elasti_tests::{example::host_folder, group::Group, lab::HOME, net::Wire, node::feed, *};

#[tokio::test]
async fn a_group_sleeps_around_its_redis_and_whatever_is_excluded() {
    let lab = Lab::shared("stores").await;
    let command = ["redis-server", "--dir", "/data", "--protected-mode", "no"];
    let mut redis = lab.app("redis").peer(6379, "").port("tcp", 6379);
    redis = redis.container(json!({"image": "redis:7", "command": command}));
    redis = redis.mounting(json!({"emptyDir": {}}), "/data");
    let mut web = lab.app("web").mounting(json!({"emptyDir": {}}), "/tmp");
    let annotations = json!({"elasti.truefoundry.com/exclude": "true"});
    let mut kept = lab
        .app("kept")
        .pod(json!({"metadata": {"annotations": annotations}}));
    tokio::join!(redis.serving(), web.serving(), kept.serving());
    let tell = async |command: &str, end| {
        Wire::open(redis.address(80), command)
            .await
            .read_to(end)
            .await
    };
    assert_eq!(tell("SET cart full\r\n", "\r\n").await, "+OK\r\n");

    let spec = json!({"entrances": ["web"], "cooldownPeriod": 2});
    lab.apply("ElastiGroup", "default", json!({"spec": spec}))
        .await;
    let group = Group(lab.clone());
    group.all_reach(1, "Asleep").await;
    redis.clone().in_group().says("Ready", "Managed").await;
    let why = lab.elasti("why redis").await;
    assert!(why.out.contains("looks like Redis"), "{why:?}");
    assert_eq!([redis.replicas().await, kept.replicas().await], [1, 1]);
    assert_eq!(tell("EXISTS cart\r\n", "\r\n").await, ":1\r\n");

    let consent = json!({"spec": {"sleep": {"discardData": true}}});
    lab.patch("ElastiGroup", "default", consent).await;
    group.all_reach(2, "Asleep").await;
}

#[tokio::test]
async fn what_init_prints_deletes_no_claim_and_refuses_no_other_services_callers() {
    let lab = Lab::shared("claims").await;
    let name = format!("claims-{}", std::process::id());
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let claim = json!({"namespace": "claims", "name": "data-db-0"});
    let volume = json!({"accessModes": modes, "capacity": size, "claimRef": claim, "hostPath": host_folder(&name)});
    lab.within("")
        .apply("PersistentVolume", &name, json!({"spec": volume}))
        .await;
    let mut db = lab.app("db");
    db.kind = "StatefulSet";
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": modes, "resources": {"requests": size}}});
    let policy = json!({"whenScaled": "Delete"});
    merge(
        &mut db.workload,
        json!({"volumeClaimTemplates": [claim], "persistentVolumeClaimRetentionPolicy": policy}),
    );
    db.serving().await;

    let init = lab
        .elasti(&format!("init db --elasti-namespace {HOME}"))
        .await;
    assert!(
        init.err.contains("StatefulSet db has whenScaled: Delete"),
        "{init:?}"
    );
    feed("kubectl apply -f -", &init.out).await;
    db.edit(json!({"cooldownPeriod": 1, "sleep": null, "triggers": [app::trigger("vector(0)")]}))
        .await;
    db.says("Ready", "DataAtRisk").await;
    assert_eq!(lab.elasti("sleep db --force --timeout 5s").await.code, 3);
    assert_eq!(db.replicas().await, 1);

    lab.apply("Service", "admin", json!({"spec": db.service}))
        .await;
    db.edit(json!({"sleep": {"discardData": true}})).await;
    assert!(
        db.says("Ready", "UnlistedService")
            .await
            .contains("Service admin")
    );
    assert!(
        lab.get("PersistentVolumeClaim", "data-db-0")
            .await
            .is_object()
    );

    db.edit(json!({"otherServices": ["admin"]})).await;
    lab.gone("PersistentVolumeClaim", "data-db-0").await;
}

#[tokio::test]
async fn a_restored_copy_of_a_sleeping_namespace_is_answered_by_its_own_pods() {
    let (lab, name) = (Lab::shared("original").await, "web");
    let copy = lab.fresh_namespace("restored").await;
    let original = lab.app(name).asleep().await;
    let mut restored = App::new(&copy, name);
    restored.create_workload(0).await;
    restored.create_service().await;

    let mut slice = original.slices().await.remove(0);
    assert_eq!(
        slice["metadata"]["labels"]["velero.io/exclude-from-backup"],
        "true"
    );
    // As Velero does, this drops the owners and keeps the labels.
    slice["metadata"] = json!({"labels": slice["metadata"]["labels"]});
    copy.create("EndpointSlice", "web-elasti-ipv4", slice).await;
    copy.gone("EndpointSlice", "web-elasti-ipv4").await;

    restored.create_elasti_service().await;
    restored.sleeps().await;
    restored.ask().await;
    assert_eq!(
        [original.replicas().await, restored.replicas().await],
        [0, 1]
    );
    lab.within("").delete("Namespace", "restored").await;
}
