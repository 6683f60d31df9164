//! The node agent itself: what it may do, what it holds, and what follows when it fails.

use elasti_tests::{
    lab::{AGENT, HOME},
    net::metric,
    node::{Process, try_run},
    *,
};
use std::fs;

const COOLDOWN: Duration = Duration::from_secs(10);

async fn agent(lab: &Lab) -> Process {
    eventually("the agent", async || lab.processes_of(AGENT).await.pop()).await
}

async fn agent_metric(lab: &Lab, series: &str) -> f64 {
    metric(&lab.scrape(AGENT, "/metrics").await, series)
}

async fn reads(app: &App, reason: &str) -> String {
    eventually(&format!("the trigger to read {reason}"), async || {
        let trigger = app.status().await["triggers"][0].clone();
        (trigger["reason"] == reason).then(|| text(&trigger["message"]))
    })
    .await
}

/// The netlink sockets in a process's own network namespace that belong to `sock_diag`.
fn diag_sockets(process: Process) -> usize {
    let table = process.read("net/netlink");
    let rows = table
        .lines()
        .map(|row| Vec::from_iter(row.split_whitespace()));
    // The kernel's own has the port 0.
    rows.filter(|row| row[1] == "4" && row[2] != "0").count()
}

async fn may_do_little(lab: &Lab) {
    let process = agent(lab).await;
    let status = process.read("status");
    for line in ["CapEff:\t0000000000200000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(status.contains(line), "{status}");
    }
    let mounts = process.read("mounts");
    let is_read_only = |path: &str| {
        mounts
            .lines()
            .any(|own| own.contains(&format!(" {path} ")) && own.contains(" ro,"))
    };
    assert!(
        is_read_only("/") && is_read_only("/var/run/netns") && is_read_only("/host/cgroup"),
        "{mounts}"
    );
    for kind in ["net", "pid"] {
        let of = |process: &str| fs::read_link(format!("/proc/{process}/ns/{kind}")).unwrap();
        assert_ne!(of(&process.0.to_string()), of("self"));
    }

    let account = format!("--as system:serviceaccount:{HOME}:{AGENT}");
    let rules = node::run(&format!("kubectl auth can-i --list -n {HOME} {account}")).await;
    // Every account may create the reviews that ask what it may do.
    for rule in rules
        .lines()
        .skip(1)
        .filter(|own| !own.starts_with("selfsubject"))
    {
        let verbs = rule.rsplit('[').next().unwrap();
        assert!(["get]", "list watch]"].contains(&verbs), "{rule}");
    }
    let refusal = lab.scrape(AGENT, "/activity?namespace=agent").await;
    assert!(refusal.contains("only the operator"), "{refusal}");
}

#[tokio::test]
async fn the_agent_can_do_little_and_its_failures_keep_a_workload_awake() {
    let lab = Lab::alone("agent", json!({})).await;
    may_do_little(&lab).await;
    let mut unmanaged = lab.app("unmanaged");
    let app = lab.app("web").watched(seconds(3600));
    let (app, ()) = tokio::join!(app.awake(), unmanaged.serving());
    reads(&app, "NoUse").await;
    let process_of =
        async |app: &App| Process::of_pod(&text(&app.pods().await[0]["metadata"]["name"])).unwrap();
    assert_eq!(diag_sockets(process_of(&app).await), 2);
    assert_eq!(diag_sockets(process_of(&unmanaged).await), 0);

    // A tenant with no rights in Elasti's namespace is given this trigger.
    let tenant = format!(
        "{} -n agent init unmanaged --elasti-namespace {HOME}",
        node::elasti()
    );
    assert!(node::run(&tenant).await.contains("type: connections"));
    let read = format!("kubectl get configmap elasti-agent -n {HOME} --as tenant");
    assert_eq!(try_run(&read, b"").await.code, 0);

    // These callers are ignored, so only the lost news can keep it from being idle.
    let trigger = json!({"type": "connections", "metadata": {"ignore": [{"port": "http"}]}});
    app.edit(json!({"triggers": [trigger]})).await;
    let frozen = agent(&lab).await.freeze();
    for _ in 0..3000 {
        tokio::net::TcpStream::connect(app.address(80))
            .await
            .unwrap();
    }
    reads(&app, "AgentUnreachable").await;
    drop(frozen);
    reads(&app, "TooManyConnections").await;
    assert!(agent_metric(&lab, "elasti_agent_gaps_total{cause=\"lost\"}").await >= 1.0);
    reads(&app, "NoUse").await;

    let elsewhere = json!({"spec": {"template": {"spec": {"nodeSelector": {"agent": "none"}}}}});
    lab.home().patch("DaemonSet", AGENT, elsewhere).await;
    assert!(reads(&app, "NoAgent").await.contains("node node"));
    app.edit(json!({"cooldownPeriod": COOLDOWN.as_secs()}))
        .await;
    throughout(COOLDOWN + seconds(2), "it is awake", async || {
        app.is("Awake").await
    })
    .await;

    let back = json!({"spec": {"template": {"spec": {"nodeSelector": {"agent": null}}}}});
    lab.home().patch("DaemonSet", AGENT, back).await;
    let process = agent(&lab).await;
    throughout(
        COOLDOWN - seconds(2),
        "a new agent vouches for nothing",
        async || app.is("Awake").await,
    )
    .await;
    app.sleeps().await;

    until("it to let go of the namespace", async || {
        agent_metric(&lab, "elasti_agent_pods").await == 0.0
    })
    .await;
    let protocol = |file: fs::DirEntry| {
        let mut name = [0; 32];
        let length = rustix::fs::getxattr(file.path(), "system.sockprotoname", &mut name).ok()?;
        Some(String::from_utf8_lossy(&name[..length]).into_owned())
    };
    let files = fs::read_dir(format!("/proc/{}/fd", process.0)).unwrap();
    let sockets: String = files.flatten().filter_map(protocol).collect();
    assert!(
        sockets.contains("TCP") && !sockets.contains("NETLINK"),
        "{sockets}"
    );
}
