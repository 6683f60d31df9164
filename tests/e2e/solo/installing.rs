//! Upgrades, uninstalls and values that could strand a workload, or stop an install.

use elasti_tests::{
    lab::{HOME, OPERATOR, RESOLVER, values},
    node::{feed, run, try_run},
    *,
};

#[tokio::test]
async fn a_namespace_is_handed_back_before_an_upgrade_drops_it() {
    let lab = Lab::alone("kept", json!({})).await;
    let dropped = lab.fresh_namespace("dropped").await;
    let (stays, goes) = tokio::join!(
        lab.app("web").asleep(),
        App::new(&dropped, "web").idle().asleep()
    );

    lab.upgrade(json!({"global": {"allowedNamespaces": ["kept"]}}))
        .await;
    goes.says("Ready", "Released").await;
    assert!(goes.slices().await.is_empty() && !net::proxied(&goes.ask().await));
    assert_eq!(stays.replicas().await, 0);
    stays.sleeps().await;
    stays.ask().await;
    lab.within("").delete("Namespace", "dropped").await;
    lab.within("").gone("Namespace", "dropped").await;
}

#[tokio::test]
async fn its_namespace_outlives_a_deletion_and_another_release_can_follow_an_uninstall() {
    let lab = Lab::alone("reinstalled", json!({})).await;
    let app = lab.app("web").idle().asleep().await;
    let deletion = try_run(
        &format!("kubectl delete namespace {HOME} --dry-run=server"),
        b"",
    )
    .await;
    assert!(
        deletion.err.contains("helm uninstall elasti"),
        "{deletion:?}"
    );

    run(&format!("helm uninstall elasti -n {HOME} --wait")).await;
    assert_eq!(app.replicas().await, 1);
    let mut all: Value =
        serde_json::from_str(&values(json!({"flowSchema": {"enabled": true}}))).unwrap();
    all["elastiResolver"]["proxy"]["resources"] = json!({"limits": {"cpu": null}});
    all["elastiController"]["manager"]["resources"] = json!({"limits": {"cpu": null}});
    feed(
        &format!("helm install renamed charts/elasti -n {HOME} --wait -f -"),
        &all.to_string(),
    )
    .await;
    app.sleeps().await;
    app.ask().await;

    for name in [OPERATOR, RESOLVER] {
        let deployment = lab
            .home()
            .get("Deployment", &format!("renamed-{name}"))
            .await;
        let limits =
            &deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"];
        assert!(
            limits["cpu"].is_null() && limits["memory"].is_string(),
            "{limits}"
        );
    }
    let metrics = run("kubectl get --raw /metrics").await;
    for schema in ["leases", "wakes"] {
        let series = format!(
            "apiserver_flowcontrol_dispatched_requests_total{{flow_schema=\"renamed-elasti-{HOME}-{schema}\""
        );
        assert!(net::metric(&metrics, &series) > 0.0, "{series}");
    }
    run(&format!("helm uninstall renamed -n {HOME} --wait")).await;
}
