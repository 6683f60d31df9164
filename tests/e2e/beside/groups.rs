//! Groups.

use elasti_tests::{
    group::Group,
    node::{feed, run},
    *,
};
use std::fs;

/// A chart with the Deployments and Services `web` and `api`, and a CronJob. Like most, it always sets
/// `replicas` and `suspend`.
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
    let mut cron_job = app::idle_cron_job();
    merge(
        &mut cron_job,
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": {"suspend": "SUSPEND"}}),
    );
    let text = cron_job
        .to_string()
        .replace("\"SUSPEND\"", " {{ .Values.suspend | default false }} ");
    fs::write(folder.join("templates/report.yaml"), text).unwrap();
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
    group.all_reach(3, "Awake").await;
    succeeds("sleep group/default --force").await;

    run(&format!("{upgrade}2")).await;
    group.all_reach(3, "Awake").await;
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
    assert_eq!(lab.app("web").replicas().await, 1);
    succeeds("sleep default --force").await;
    run(&format!("{upgrade}2,suspend=true")).await;
    group.leaves_out("report", "suspended it").await;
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
    assert_eq!(lab.get("CronJob", "report").await["spec"]["suspend"], true);
}

/// A workload with no Service or port, that runs a shell script.
fn script(lab: &Lab, name: &str, script: &str) -> App {
    lab.app(name).container(json!({"image": "busybox:1.37", "args": ["sh", "-c", script], "ports": null, "readinessProbe": null}))
}

#[tokio::test]
async fn a_group_is_kept_up_and_woken_by_an_outside_caller_at_any_member_and_by_no_member() {
    let lab = Lab::shared("one-thing").await;
    // The worker shares the Service, whose named port only the server has.
    let shop = json!({"metadata": {"labels": {"part-of": "shop"}}});
    let shared = json!({"selector": {"app": null, "part-of": "shop"}, "ports": [{"name": "http", "port": 80, "targetPort": "web"}]});
    let mut web = lab
        .app("web")
        .pod(shop.clone())
        .service(shared)
        .env("START_MS", 3000);
    let worker = script(&lab, "a-worker", "busybox sleep 1000").pod(shop);
    let calls = "while :; do busybox wget -qO- http://web/; busybox wget -qO- http://api/; busybox sleep 1; done";
    let load = script(&lab, "load", calls);
    let mut api = lab.app("api");
    tokio::join!(
        web.serving(),
        api.serving(),
        worker.create_workload(1),
        load.create_workload(1)
    );
    let bare = script(&lab, "bare", "busybox sleep 1000").workload["template"].take();
    lab.apply("Pod", "bare", bare).await;
    let group = Group::create(&lab, json!({"entrances": ["web"], "cooldownPeriod": 8})).await;
    group.leaves_out("bare", "stays up").await;
    group.all_reach(4, "Awake").await;

    let members = [&web, &api, &worker, &load];
    throughout(seconds(20), "all are up for the API's caller", async || {
        api.ask().await;
        let replicas = futures_util::future::join_all(members.map(App::replicas)).await;
        replicas == [1; 4]
    })
    .await;
    for called in [&api, &web] {
        group.all_reach(4, "Asleep").await;
        let is_empty = async || lab.list("Pod", "app!=bare").await.is_empty();
        until("the last pod to go", is_empty).await;
        throughout(seconds(8), "it has no pods", is_empty).await;
        called.ask().await;
        for member in members {
            member.has_replicas(1).await;
        }
    }
}

#[tokio::test]
async fn a_sleeping_group_is_restored_from_a_backup_and_outlasts_a_members_replacement() {
    let lab = Lab::shared("backed-up").await;
    let (mut web, mut api) = (lab.app("web"), lab.app("api"));
    tokio::join!(web.serving(), api.serving());
    api.scale(2).await;
    let group = Group::create(&lab, json!({"entrances": ["web"], "cooldownPeriod": 5})).await;
    group.all_reach(2, "Asleep").await;

    let copy = lab.fresh_namespace("restored").await;
    let lost = json!({
        "metadata": {"namespace": null, "uid": null, "resourceVersion": null, "managedFields": null, "ownerReferences": null},
        "spec": {"clusterIP": null, "clusterIPs": null},
        "status": null,
    });
    for kind in ["Deployment", "ElastiGroup", "Service", "ElastiService"] {
        for mut object in lab.list(kind, "").await {
            merge(&mut object, lost.clone());
            copy.apply(kind, &text(&object["metadata"]["name"]), object)
                .await;
        }
        sleep(seconds(2)).await;
    }
    let manifest = run("kubectl get deployment api -n backed-up -o json").await;
    feed("kubectl replace --force -f -", &manifest).await;

    for namespace in [&*lab, &copy] {
        Group(namespace.clone()).all_reach(2, "Asleep").await;
        let web = App::existing(namespace, "web").await.in_group();
        web.sleeps().await;
        web.ask().await;
        App::new(namespace, "api").has_replicas(2).await;
    }

    // The wait for a missing member must not hold up the deletion of its namespace.
    Group(copy).all_reach(2, "Asleep").await;
    lab.within("").delete("Namespace", "restored").await;
    lab.within("").gone("Namespace", "restored").await;
}

#[tokio::test]
async fn a_sync_that_wakes_a_group_and_then_applies_a_stale_zero_strands_nothing() {
    let lab = Lab::shared("stale-zero").await;
    let (mut web, mut db) = (lab.app("web"), lab.app("db"));
    tokio::join!(web.serving(), db.serving());
    let group = Group::create(&lab, json!({"entrances": ["web"], "cooldownPeriod": 3})).await;
    group.all_reach(2, "Asleep").await;
    Group::create(&lab, json!({"entrances": ["web"], "cooldownPeriod": 900})).await;

    web.scale(1).await;
    group.all_reach(2, "Awake").await;
    db.scale(0).await;
    db.has_replicas(1).await;
    db.ask().await;
}

#[tokio::test]
async fn a_tunnel_a_stuck_job_and_someone_elses_zero_are_named_and_left_alone() {
    let lab = Lab::shared("left-alone").await;
    let (mut web, mut api) = (lab.app("web"), lab.app("api"));
    tokio::join!(web.serving(), api.serving());
    let tunnel = lab
        .app("tunnel")
        .blocked()
        .container(json!({"image": "cloudflare/cloudflared:2026.1"}));
    tunnel.create_workload(1).await;
    let never = lab
        .app("never")
        .blocked()
        .pod(json!({"spec": {"restartPolicy": "Never"}}));
    lab.apply(
        "Job",
        "never",
        json!({"spec": {"template": never.workload["template"]}}),
    )
    .await;
    let spec = json!({"entrances": ["web"], "wake": {"timeout": "20s"}});
    let group = Group::create(&lab, spec).await;
    group.leaves_out("tunnel", "runs a tunnel").await;
    group.all_reach(2, "Awake").await;

    api.scale(0).await;
    group.leaves_out("api", "scaled it to zero").await;
    group.leaves_out("never", "no running pod").await;
    lab.patch(
        "ElastiGroup",
        "default",
        json!({"spec": {"cooldownPeriod": 3}}),
    )
    .await;
    group.all_reach(1, "Asleep").await;
    web.ask().await;
    assert_eq!([api.replicas().await, tunnel.replicas().await], [0, 1]);
}

#[tokio::test]
async fn init_knows_the_installed_recipes_and_a_service_on_a_run_time_label_wakes_its_group() {
    let lab = Lab::shared("run-time-label").await;
    let mut db = lab
        .app("db")
        .in_group()
        .service(json!({"selector": {"app": null, "role": "primary"}}));
    db.create_workload(1).await;
    db.create_service().await;
    let promote = async || {
        let pod = eventually("a pod", async || db.pods().await.pop()).await;
        let role = json!({"metadata": {"labels": {"role": "primary"}}});
        lab.patch("Pod", &text(&pod["metadata"]["name"]), role)
            .await;
    };
    promote().await;
    lab.apply("Cluster", "orders", json!({"spec": {"instances": 1}}))
        .await;
    let init = lab
        .elasti(&format!(
            "init --group --entrance db --elasti-namespace {}",
            lab::HOME
        ))
        .await;
    assert!(
        init.code == 0 && init.err.contains("Cluster orders would sleep"),
        "{init:?}"
    );
    lab.delete("Cluster", "orders").await;

    let group = Group::create(&lab, json!({"entrances": ["db"], "cooldownPeriod": 5})).await;
    group.all_reach(1, "Asleep").await;
    db.sleeps().await;
    let caller = db.ask_later();
    db.has_replicas(1).await;
    promote().await;
    caller.answered().await;
}
