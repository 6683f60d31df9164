//! Upgrades, uninstalls and values that could strand a workload, or stop an install.

use elasti_tests::{
    group::Group,
    lab::{HOME, OPERATOR, RESOLVER, values},
    node::{feed, run, try_run},
    *,
};

#[tokio::test]
async fn a_namespace_or_a_kind_is_handed_back_before_an_upgrade_drops_it() {
    let lab = Lab::alone("kept", json!({})).await;
    let dropped = lab.fresh_namespace("dropped").await;
    let (stays, goes) = tokio::join!(
        lab.app("web").asleep(),
        App::new(&dropped, "web").idle().asleep()
    );

    // A group has a CronJob, and a Cluster that has no operator.
    let mut front = lab.app("front");
    front.serving().await;
    lab.apply("CronJob", "report", app::idle_cron_job()).await;
    lab.apply("Cluster", "db", json!({"spec": {}})).await;
    let selector = json!({"matchExpressions": [{"key": "left-out", "operator": "DoesNotExist"}]});
    lab.patch(
        "Deployment",
        "web",
        json!({"metadata": {"labels": {"left-out": ""}}}),
    )
    .await;
    let spec = json!({"selector": selector, "entrances": ["front"], "cooldownPeriod": 1, "wake": {"timeout": "1s"}});
    lab.apply("ElastiGroup", "default", json!({"spec": spec}))
        .await;
    let group = Group(lab.clone());
    group.all_reach(3, "Asleep").await;
    // The upgrade waits for the Cluster to have a pod, which its own operator would start.
    let labels = json!({"cnpg.io/cluster": "db", "cnpg.io/podRole": "instance"});
    let pod = json!({"metadata": {"labels": labels}, "spec": front.workload["template"]["spec"]});
    lab.apply("Pod", "db-1", pod).await;

    lab.upgrade(json!({
        "global": {"allowedNamespaces": ["kept"]},
        "cronJobs": {"enabled": false},
        "sleepRecipes": {"cloudnativepg": {"enabled": false}},
        "agent": {"enabled": false},
    }))
    .await;
    assert_eq!(lab.get("CronJob", "report").await["spec"]["suspend"], false);
    assert_eq!(
        lab.get("Cluster", "db").await["metadata"]["annotations"],
        json!({"cnpg.io/hibernation": "off"})
    );
    // With no agent, the group chooses no trigger that could cut work.
    until("the group to say so", async || {
        group.status().await["conditions"][0]["reason"] == "NoTrigger"
    })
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
