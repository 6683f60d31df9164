//! Groups.

use elasti_tests::{
    group::Group,
    node::{feed, run},
    *,
};
use std::fs;

/// A chart with the Deployments and Services `web` and `api`, which sets their replicas as most do.
fn write_chart(lab: &Lab) -> String {
    let folder = node::scratch("chart");
    fs::create_dir_all(folder.join("templates")).unwrap();
    fs::write(
        folder.join("Chart.yaml"),
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    )
    .unwrap();
    for name in ["web", "api"] {
        let version = if name == "api" {
            "v{{ .Values.version }}"
        } else {
            "v1"
        };
        let mut app = lab.app(name).env("VERSION", version);
        app.workload["replicas"] = 1.into();
        for (api_version, kind, spec) in [
            ("apps/v1", "Deployment", app.workload),
            ("v1", "Service", app.service),
        ] {
            let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
            let text = serde_json::to_string_pretty(&object).unwrap();
            fs::write(folder.join(format!("templates/{name}-{kind}.yaml")), text).unwrap();
        }
    }
    folder.display().to_string()
}

#[tokio::test]
async fn a_helm_upgrade_wakes_a_sleeping_group_and_the_commands_drive_it() {
    let lab = Lab::shared("helm-group").await;
    let upgrade = format!(
        "helm upgrade --install shop {} -n helm-group --wait --set version=",
        write_chart(&lab)
    );
    run(&format!("{upgrade}1")).await;
    lab.app("old").create_workload(0).await;

    let init = lab.elasti("init --group").await;
    assert!(
        init.code == 3 && init.err.contains("--entrance"),
        "{init:?}"
    );
    let init = lab.elasti("init --group --entrance web").await;
    for words in [
        "web would sleep, and is an entrance",
        "api would sleep\n",
        "old would not sleep",
        "emptyDir",
    ] {
        assert!(init.code == 0 && init.err.contains(words), "{init:?}");
    }
    feed("kubectl apply -f -", &init.out).await;
    let group = Group(lab.clone());
    let succeeds = async |arguments: &str| {
        let ran = lab.elasti(arguments).await;
        assert_eq!(ran.code, 0, "{ran:?}");
    };
    group.all_reach(2, "Awake").await;
    succeeds("sleep group/default --force").await;

    run(&format!("{upgrade}2")).await;
    group.all_reach(2, "Awake").await;
    let events = "kubectl get events -n helm-group --field-selector reason=Deployed";
    until("the Event", async || {
        run(events).await.contains("Deployment api")
    })
    .await;

    succeeds("down default").await;
    succeeds("resume --all").await;
    // The deploy may still be holding it awake.
    succeeds("sleep default --force").await;
    succeeds("wake api").await;
    assert_eq!(lab.app("web").replicas().await, 0);
    succeeds("wake default").await;
    succeeds("sleep --all --force").await;
    let status: Value =
        serde_json::from_str(&lab.elasti("status web api -o json").await.out).unwrap();
    assert_eq!(list(&status["items"]).len(), 2, "{status}");
    assert!(
        lab.elasti("why old")
            .await
            .err
            .contains("scaled it to zero")
    );

    lab.delete("ElastiGroup", "default").await;
    until("the hand-back", async || {
        lab.list("ElastiService", "").await.is_empty()
    })
    .await;
    for (name, replicas) in [("web", 1), ("api", 1), ("old", 0)] {
        assert_eq!(lab.app(name).replicas().await, replicas);
    }
}
