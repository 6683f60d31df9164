//! Running many namespaces: the record and the report, the hours, and gates in CI.

use elasti_tests::{group::Group, lab::HOME, node::run, *};
use k8s_openapi::jiff::Timestamp;
use std::process::Stdio;

fn sized(lab: &Lab, name: &str) -> App {
    lab.app(name)
        .container(json!({"resources": {"requests": {"cpu": "50m", "memory": "64Mi"}}}))
}

/// The output of a command for scripts.
async fn json_of(arguments: &str) -> Value {
    let ran = node::try_run(&format!("{} {arguments} -o json", node::elasti()), b"").await;
    serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"))
}

/// A kubeconfig that may list these in the lab's namespace, and do nothing else.
async fn tenant(lab: &Lab, resources: &str) -> String {
    let namespace = &lab.namespace;
    let kubectl = async |line: &str| run(&format!("kubectl -n {namespace} create {line}")).await;
    kubectl(&format!("role tenant --verb list --resource {resources}")).await;
    kubectl(&format!(
        "rolebinding tenant --role tenant --serviceaccount {namespace}:default"
    ))
    .await;
    let (path, token) = (
        node::scratch(namespace).join("kubeconfig"),
        kubectl("token default").await,
    );
    std::fs::copy(std::env::var("KUBECONFIG").unwrap(), &path).unwrap();
    run(&format!(
        "kubectl --kubeconfig {} config set-credentials admin --token {token}",
        path.display()
    ))
    .await;
    path.display().to_string()
}

#[tokio::test]
async fn a_previews_savings_outlive_it_and_its_tenant_sees_them_meanwhile() {
    let lab = Lab::shared("merged").await;
    // The record may have this namespace from an earlier run.
    let team = format!("team-{}", Timestamp::now().as_second());
    lab.within("")
        .patch(
            "Namespace",
            "merged",
            json!({"metadata": {"labels": {"team": team}}}),
        )
        .await;
    sized(&lab, "web").serving().await;
    let not_enrolled = json_of("report -n merged").await["notEnrolled"].take();
    assert_eq!(
        not_enrolled[0]["reserves"]["millicores"], 50,
        "{not_enrolled}"
    );

    let group = Group::create(&lab, json!({"entrances": ["web"], "cooldownPeriod": "1hr"})).await;
    until("the overview", async || {
        let overview = lab
            .elasti(&format!("status -A -l team={team} --phase awake"))
            .await
            .out;
        let rows = Vec::from_iter(overview.lines().skip(1));
        matches!(rows[..], [row] if row.contains("group/default") && row.contains("50m,64Mi"))
    })
    .await;
    assert_eq!(lab.elasti("sleep default --force").await.code, 0);
    group.all_reach(1, "Asleep").await;

    let kubeconfig = tenant(&lab, "elastiservices,configmaps").await;
    let saved_by_tenant = async || {
        let saved = json_of(&format!(
            "savings -n merged --elasti-namespace {HOME} --kubeconfig {kubeconfig}"
        ))
        .await;
        saved["items"][0]["memoryGibHours"].as_f64().unwrap_or(0.0)
    };
    until("some savings", async || saved_by_tenant().await > 0.0003).await;
    lab.delete("ElastiGroup", "default").await;
    lab.gone("ElastiService", "web.deployment").await;
    assert!(saved_by_tenant().await > 0.0003);

    lab.within("").delete("Namespace", "merged").await;
    lab.within("").gone("Namespace", "merged").await;
    let report = json_of(&format!("report --by team --elasti-namespace {HOME}")).await;
    let row = list(&report["items"])
        .into_iter()
        .find(|row| row["name"] == team);
    let row = row.unwrap_or_else(|| panic!("{report}"));
    assert!(
        row["saved"]["memoryGibHours"].as_f64() > Some(0.0003) && row["share"].as_f64() < Some(1.0),
        "{row}"
    );
}

#[tokio::test]
async fn a_slow_starter_is_ready_when_its_hours_begin_and_tells_callers_when_to_come_back() {
    let lab = Lab::shared("hours").await;
    let app = lab
        .app("model")
        .env("START_MS", 15_000)
        .idle()
        .spec(json!({"wake": {"hold": "1s"}}));
    let app = app.asleep().await;
    let ask = async || {
        let request = net::client(false)
            .post(app.url("/"))
            .header("accept", "application/json");
        net::send(request).await
    };
    let (status, body) = ask().await;
    assert!(
        status == 503 && body.contains(r#""code":"starting""#),
        "{status} {body}"
    );
    app.says("Ready", "Managed").await;
    app.reaches("Awake").await;
    app.sleeps().await;

    // The first whole minute that leaves time for a start.
    let took = app.status().await["lastWake"]["seconds"].as_f64().unwrap();
    let start =
        Timestamp::from_second((Timestamp::now().as_second() + took as i64 * 5 / 4 + 70) / 60 * 60)
            .unwrap();
    let hours = format!(
        "{}-{} UTC",
        start.strftime("%a %H:%M"),
        (start + seconds(3600)).strftime("%H:%M")
    );
    app.edit(json!({"awakeHours": [hours]})).await;
    app.says("Asleep", "AwakeHours").await;
    let woken: Timestamp = text(&app.status().await["lastScaledUpTime"])
        .parse()
        .unwrap();
    assert!(
        woken + Duration::from_secs_f64(took) <= start,
        "woken at {woken}, for {start}"
    );

    let (status, body) = ask().await;
    let wait = serde_json::from_str::<Value>(&body).unwrap()["error"]["retryAfterSeconds"].as_f64();
    assert!(
        status == 503 && wait > Some(5.0) && wait <= Some(took.ceil()),
        "{status} {body}"
    );
    app.reaches("Awake").await;
    throughout(seconds(6), "it is kept awake", async || {
        ask().await.0 == 200
    })
    .await;
    assert!(
        lab.elasti("why model")
            .await
            .out
            .contains("It is kept awake from")
    );
}

/// Runs a recipe of the manual against the lab's namespace, with this much patience.
async fn recipe(lab: &Lab, words: &str, timeout: &str) -> node::Ran {
    let lines = manual::block("docs/using/recipes.md", words).replace("pr-123", &lab.namespace);
    let lines = lines.replace("--timeout 10m", &format!("--timeout {timeout}"));
    let script = format!(
        "{{\nPATH={}:$PATH\n{lines}\n}}",
        std::env::var("BUILD_DIR").unwrap()
    );
    node::try_run("bash -euo pipefail", script.as_bytes()).await
}

#[tokio::test]
async fn the_gate_for_ci_fails_on_a_sleeping_preview_whose_deploy_is_broken() {
    let lab = Lab::shared("gate").await;
    let mut web = lab.app("web").in_group();
    web.serving().await;
    Group::create(&lab, json!({"entrances": ["web"], "cooldownPeriod": 5}))
        .await
        .all_reach(1, "Asleep")
        .await;
    web.sleeps().await;
    run("kubectl rollout status deployment -n gate").await;
    assert_eq!(web.pods().await.len(), 0, "kubectl alone passes on nothing");

    let passed = recipe(&lab, "kubectl rollout status", "2m").await;
    assert!(
        passed.code == 0 && web.pods().await.len() == 1,
        "{passed:?}"
    );
    assert_eq!(lab.elasti("sleep default --force").await.code, 0);
    web.sleeps().await;

    run("kubectl set image deployment/web app=local/missing:1 -n gate").await;
    let failed = recipe(&lab, "kubectl rollout status", "20s").await;
    assert!(
        failed.code == 3 && failed.err.contains("local/missing:1"),
        "{failed:?}"
    );
}

#[tokio::test]
async fn a_sleeping_database_is_reached_by_port_forward_and_stays_up_for_the_session() {
    let lab = Lab::shared("forward").await;
    let app = workloads::postgres(&lab).spec(json!({"wake": {"probe": "postgres"}}));
    let app = app.watched(seconds(5)).asleep().await;
    let alone = node::try_run(
        "kubectl port-forward service/postgres 15432:80 -n forward --pod-running-timeout 2s",
        b"",
    )
    .await;
    assert_ne!(alone.code, 0, "kubectl alone wakes nothing");

    let lines =
        manual::block("docs/using/recipes.md", "kubectl port-forward").replace("pr-123", "forward");
    let lines = lines
        .replace("5432", "15432:80")
        .replace("kubectl", "exec kubectl");
    let script = format!(
        "set -e; PATH={}:$PATH\n{lines}",
        std::env::var("BUILD_DIR").unwrap()
    );
    let _forward = node::command("bash -c")
        .arg(script)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    until("the port-forward", async || {
        tokio::net::TcpStream::connect("127.0.0.1:15432")
            .await
            .is_ok()
    })
    .await;

    // The session has to keep it up by itself.
    run("kubectl annotate elastiservice postgres -n forward elasti.truefoundry.com/awake-until-")
        .await;
    let psql = format!("{} -v ON_ERROR_STOP=1", workloads::psql("127.0.0.1", 15432));
    let answer = node::feed(&psql, "BEGIN;\n\\! sleep 20\nSELECT 6 * 7;\nCOMMIT;\n").await;
    assert!(answer.contains("42"), "{answer}");
    app.sleeps().await;
}
