//! Creating, editing and deleting things, in any order.

use elasti_tests::{
    app::trigger,
    node::{run, try_run},
    *,
};

#[tokio::test]
async fn editing_the_spec_takes_effect_and_hands_back_what_it_named_before() {
    let lab = Lab::shared("edits").await;
    let (old, mut new) = (lab.app("old").asleep().await, lab.app("new"));
    new.serving().await;
    old.edit(json!({"service": "new", "scaleTargetRef": {"name": "new"}}))
        .await;
    old.has_replicas(1).await;
    until("the new Service to be managed", async || {
        old.status().await["managed"]["service"] == "new"
    })
    .await;
    assert!(old.slices().await.is_empty());

    old.edit(json!({"triggers": [trigger("vector(0)")]})).await;
    new.has_replicas(0).await;
    old.edit(json!({"triggers": [trigger("vector(1)")]})).await;
    new.has_replicas(1).await;
    assert_eq!(old.replicas().await, 1);
}

#[tokio::test]
async fn a_second_claim_on_a_service_or_target_does_nothing_until_the_first_goes() {
    let lab = Lab::shared("claims").await;
    let first = lab.app("web").awake().await;
    let same_service = lab
        .app("same-service")
        .idle()
        .spec(json!({"service": "web"}))
        .create(1)
        .await;
    let same_target = lab
        .app("same-target")
        .idle()
        .spec(json!({"scaleTargetRef": {"name": "web"}}))
        .create(0)
        .await;
    assert!(
        same_service
            .says("Ready", "Conflict")
            .await
            .contains("ElastiService web also names Service web")
    );
    assert!(
        same_target
            .says("Ready", "Conflict")
            .await
            .contains("Deployment web")
    );
    throughout(seconds(8), "nothing is scaled", async || {
        first.replicas().await + same_service.replicas().await == 2
    })
    .await;
    assert!(same_service.status().await["ports"].is_null());

    lab.delete("ElastiService", "web").await;
    same_service.has_replicas(0).await;
}

#[tokio::test]
async fn deleting_it_wakes_the_workload_and_loses_no_caller() {
    let lab = Lab::shared("deletion").await;
    let app = lab
        .app("web")
        .blocked()
        .spec(json!({"minTargetReplicas": 2}))
        .asleep()
        .await;
    // In the foreground, the garbage collector first deletes all that it alone owns.
    run("kubectl delete els web -n deletion --cascade=foreground --wait=false").await;
    app.has_replicas(2).await;
    let caller = app.ask_later();
    throughout(seconds(4), "the resolvers stay", async || {
        !app.slices().await.is_empty()
    })
    .await;
    app.unblock().await;
    caller.answered().await;
    lab.gone("ElastiService", "web").await;
    app.goes_direct().await;
}

#[tokio::test]
async fn things_may_be_created_last_or_deleted_first() {
    let lab = Lab::shared("any-order").await;
    let mut app = lab.app("web");
    app.create_elasti_service().await;
    assert!(
        app.says("Ready", "TargetNotFound")
            .await
            .contains("Deployment web does not exist")
    );
    app.create_workload(0).await;
    assert!(
        app.says("Ready", "ServiceNotFound")
            .await
            .contains("Service web does not exist")
    );
    app.create_service().await;
    app.sleeps().await;
    app.ask().await;

    for (name, kind, reason) in [
        ("no-target", "Deployment", "TargetNotFound"),
        ("no-service", "Service", "ServiceNotFound"),
    ] {
        let app = lab.app(name).asleep().await;
        lab.delete(kind, name).await;
        app.says("Ready", reason).await;
        lab.delete("ElastiService", name).await;
        lab.gone("ElastiService", name).await;
        assert!(app.slices().await.is_empty());
    }
    app.put_to_sleep().await;
    lab.within("").delete("Namespace", "any-order").await;
    lab.within("").gone("Namespace", "any-order").await;
}

#[tokio::test]
async fn a_bad_object_affects_only_itself() {
    let lab = Lab::shared("bad-objects").await;
    let good = lab.app("good").asleep().await;
    lab.apply(
        "ElastiService",
        "odd-names",
        json!({"spec": {"service": "../?", "scaleTargetRef": {"apiVersion": "a b/c/d", "kind": "%", "name": ""}}}),
    )
    .await;
    let rule =
        json!({"path": {"type": "RegularExpression", "value": "("}, "response": {"body": ""}});
    let spec = json!({"triggers": [{"type": "prometheus", "metadata": ["not", "a", "map"]}], "probeResponse": [rule]});
    let bad = lab.app("bad").spec(spec).asleep().await;
    assert!(
        bad.says("Ready", "InvalidSpec")
            .await
            .contains("spec.triggers[0].metadata.query is missing")
    );
    assert!(
        bad.says("Warning", "CheckSpec")
            .await
            .contains("spec.probeResponse[0]")
    );

    // A status that cannot be decoded, and one that claims another Service's port.
    let (own, theirs) = (
        bad.status().await["ports"].take(),
        good.status().await["ports"].take(),
    );
    for ports in [json!([{"port": 80, "resolverPort": 99_999}]), theirs] {
        lab.patch(
            "ElastiService",
            "bad/status",
            json!({"status": {"ports": ports}}),
        )
        .await;
        until("the status to be put right", async || {
            bad.status().await["ports"] == own
        })
        .await;
    }
    good.ask().await;
    assert_eq!(bad.replicas().await, 0);
    bad.sleeps().await;
    bad.ask().await;
    assert!(
        lab.get("ElastiService", "odd-names").await["status"]["conditions"][0]["status"] == "False"
    );
}

#[tokio::test]
async fn changes_to_slices_are_refused_or_undone_and_status_is_put_back() {
    let lab = Lab::shared("tampering").await;
    let app = lab.app("web").asleep().await;
    let slice = app.slices().await.remove(0);
    let name = text(&slice["metadata"]["name"]);
    let restored = async || {
        app.slices().await.first().is_some_and(|it| {
            it["endpoints"] == slice["endpoints"] && it["ports"] == slice["ports"]
        })
    };
    lab.patch(
        "EndpointSlice",
        &name,
        json!({"metadata": {"annotations": {"harmless": "yes"}}}),
    )
    .await;
    let as_kubernetes = "--as system:kube-controller-manager --as-group system:masters";
    for edit in [
        json!({"endpoints": []}),
        json!({"ports": [{"port": 1}]}),
        json!({"metadata": {"labels": null}}),
    ] {
        let patch =
            format!("kubectl patch endpointslice -n tampering {name} --type merge -p {edit}");
        assert!(
            try_run(&patch, b"")
                .await
                .err
                .contains("callers of a sleeping Service"),
            "{edit} is refused"
        );
        run(&format!("{patch} {as_kubernetes}")).await;
        until("the slice to be restored", restored).await;
    }
    run(&format!(
        "kubectl delete --force endpointslice -n tampering {name}"
    ))
    .await;
    until("the slice to be recreated", restored).await;
    lab.patch("ElastiService", "web/status", json!({"status": null}))
        .await;
    app.sleeps().await;
    assert!(restored().await, "it keeps its port");
    app.ask().await;
}
