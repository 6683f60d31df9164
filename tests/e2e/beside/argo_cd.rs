//! The health check in the Argo CD recipe, run by Lua on real objects.

use elasti_tests::{node::feed, *};

/// A JSON value as a Lua expression.
fn lua(value: &Value) -> String {
    let entries: Vec<_> = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, own)| format!("[{key:?}] = {}", lua(own)))
            .collect(),
        Value::Array(items) => items.iter().map(lua).collect(),
        Value::Null => return "nil".into(),
        scalar => return scalar.to_string(),
    };
    format!("{{{}}}", entries.join(", "))
}

/// Runs the script that is set up for the object's kind. As in Argo CD, it has no libraries.
async fn health(lab: &Lab, object: &Value) -> String {
    let key = format!(
        "resource.customizations.health.elasti.truefoundry.com_{}",
        text(&object["kind"])
    );
    let script = text(&lab.get("ConfigMap", "argocd-cm").await["data"][key]);
    let program = format!(
        "local health = setfenv(function() {script} end, {{obj = {}, ipairs = ipairs}})()
         io.write(health.status, ': ', health.message)",
        lua(object)
    );
    feed("lua5.1 -", &program).await
}

#[tokio::test]
async fn sleep_is_healthy_and_a_fault_is_degraded() {
    let lab = Lab::shared("argocd").await;
    let settings = json!({"data": {"url": "kept"}});
    lab.apply("ConfigMap", "argocd-cm", settings).await;
    manual::run(&manual::block("docs/using/recipes.md", "health.lua")).await;
    assert_eq!(
        lab.get("ConfigMap", "argocd-cm").await["data"]["url"],
        "kept"
    );

    let app = lab.app("web").asleep().await;
    app.says("Ready", "Managed").await;
    let asleep = lab.get("ElastiService", "web").await;
    assert_eq!(health(&lab, &asleep).await, "Healthy: Asleep");
    let mut dozing = asleep.clone();
    dozing["status"]["phase"] = "Dozing".into();
    assert_eq!(health(&lab, &dozing).await, "Healthy: Dozing");
    let change = json!({"spec": {"service": "missing"}});
    let unread = lab.patch("ElastiService", "web", change).await;
    assert!(health(&lab, &unread).await.starts_with("Progressing"));
    let cause = app.says("Ready", "ServiceNotFound").await;
    let broken = lab.get("ElastiService", "web").await;
    assert_eq!(health(&lab, &broken).await, format!("Degraded: {cause}"));

    lab.delete("ElastiService", "web").await;
    let new = lab
        .apply(
            "ElastiGroup",
            "all",
            json!({"spec": {"entrances": ["web"]}}),
        )
        .await;
    assert!(health(&lab, &new).await.starts_with("Progressing"));
    until("the group to be healthy", async || {
        let group = lab.get("ElastiGroup", "all").await;
        health(&lab, &group).await.starts_with("Healthy")
    })
    .await;
}
