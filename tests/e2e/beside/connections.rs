//! The `connections` trigger, with the real agent and the real kernel.

use elasti_tests::{
    net::Wire,
    node::{Process, run},
    *,
};
use std::process::Stdio;
use tokio::{io::AsyncWriteExt, task::JoinSet, time::interval};

const COOLDOWN: Duration = Duration::from_mins(1);
/// For the tests that need no heartbeat to be learned but the probe's.
const SHORT_COOLDOWN: Duration = Duration::from_secs(6);

pub async fn stays_awake(app: &App, time: Duration) {
    let what = format!("{} is awake", app.name);
    throughout(time, &what, async || app.is("Awake").await).await;
}

/// Waits until the status lists a caller of a kind, and returns it.
async fn caller(app: &App, kind: &str) -> Value {
    eventually(&format!("{} to list a {kind}", app.name), async || {
        let mut callers = list(&app.status().await["callers"]).into_iter();
        callers.find(|caller| caller["kind"] == kind)
    })
    .await
}

async fn pod_address(app: &App) -> String {
    text(&app.pods().await[0]["status"]["podIP"])
}

async fn person(lab: &Lab) {
    let app = lab.app("person").watched(COOLDOWN).awake().await;
    let request = format!("GET /small HTTP/1.0\r\nX: {}\r\n\r\n", "x".repeat(52));
    assert_eq!(request.len(), 80);
    for pause in [38, 52, 45] {
        let mut wire = Wire::open(app.address(80), &request).await;
        assert!(wire.read_to("").await.contains("hello"));
        stays_awake(&app, seconds(pause)).await;
    }
    let why = lab.elasti("why person").await.out;
    let counted = why.split_once("Callers that counted:\n").expect(&why).1;
    let line = counted.lines().next().unwrap();
    assert!(
        line.contains("to port http: ") && line.ends_with("s ago"),
        "{why}"
    );
    app.sleeps().await;
}

/// They all come from the node's address, as the probes do.
async fn machines(lab: &Lab) {
    let mut app = lab.app("machines").watched(COOLDOWN).awake().await;
    let _traefik = app.behind_traefik(18_084).await;
    let monitored = app.url("/ping");
    until("Traefik", async || net::get(&monitored).await.0 == 200).await;

    let scraped = format!("http://{}:8081/bytes/20000", pod_address(&app).await);
    let mut callers = JoinSet::new();
    for (url, period) in [(monitored, 5), (scraped, 10)] {
        callers.spawn(async move {
            let (client, mut ticks) = (net::client(true), interval(seconds(period)));
            loop {
                ticks.tick().await;
                net::send(client.get(&url).header("user-agent", "Uptime-Kuma/2.0")).await;
            }
        });
    }
    stays_awake(&app, seconds(40)).await;
    until("the probe to be listed", async || {
        let why = lab.elasti("why machines").await.out;
        let heartbeats = why.split_once("Heartbeats, which did not count:");
        heartbeats.is_some_and(|(_, list)| list.contains("to port http: every 1s, since "))
    })
    .await;
    app.sleeps().await;
    throughout(seconds(12), "it is asleep", async || app.is("Asleep").await).await;
}

/// With `ignoreHeartbeats: false` and a probe each second.
async fn only_probed(lab: &Lab) {
    let trigger = json!({"type": "connections", "metadata": {"ignoreHeartbeats": false}});
    let app = lab
        .app("probed")
        .watched(seconds(20))
        .spec(json!({"triggers": [trigger]}));
    app.awake().await.sleeps().await;
}

async fn silent_psql(lab: &Lab) {
    let app = workloads::postgres(lab).watched(COOLDOWN).awake().await;
    let mut psql = node::command(&workloads::psql(app.ips[0], 80))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = psql.stdin.take().unwrap();
    input.write_all(b"BEGIN;\n").await.unwrap();
    stays_awake(&app, COOLDOWN + seconds(15)).await;
    assert_eq!(caller(&app, "Session").await["port"], "tcp-db");

    // The session ends after this, and the phase is seen after it has changed. So no delay can shorten the wait.
    let still_open = Instant::now();
    drop(input);
    assert!(psql.wait().await.unwrap().success());
    until("the cooldown to end", async || !app.is("Awake").await).await;
    assert!(still_open.elapsed() >= COOLDOWN - millis(100));
    app.sleeps().await;
}

#[tokio::test]
async fn a_person_and_a_silent_psql_keep_a_workload_awake_and_machines_do_not() {
    let lab = Lab::shared("who-counts").await;
    tokio::join!(
        person(&lab),
        machines(&lab),
        only_probed(&lab),
        silent_psql(&lab)
    );
}

#[tokio::test]
async fn what_is_in_flight_counts_and_an_idle_kept_alive_connection_does_not() {
    let lab = Lab::shared("in-flight").await;
    let app = lab.app("web").watched(seconds(3600)).awake().await;
    let open = async |path: &str| {
        Wire::open(
            app.address(80),
            &format!("GET {path} HTTP/1.1\r\nHost: web\r\n\r\n"),
        )
        .await
    };
    let long = SHORT_COOLDOWN * 2;

    let mut kept_alive = open(&format!("/poll/{}", long.as_millis() + 1000)).await;
    app.edit(json!({"cooldownPeriod": SHORT_COOLDOWN.as_secs()}))
        .await;
    stays_awake(&app, long).await;
    assert!(kept_alive.read_to("\r\n\r\n").await.contains("200"));

    // Nothing reads the download, so it stalls.
    for path in ["/events", "/bytes/100000000"] {
        let _wire = open(path).await;
        stays_awake(&app, long).await;
    }
    app.sleeps().await;
}

#[tokio::test]
async fn ignored_ports_and_namespaces_and_the_pods_own_calls_do_not_count() {
    let lab = Lab::shared("ignored-callers").await;
    let mut next = lab.app("next");
    next.serving().await;
    let ignore = json!([{"port": "admin"}, {"namespace": lab.namespace}]);
    let trigger = json!({"type": "connections", "metadata": {"ignore": ignore}});
    let app = lab
        .app("web")
        .env("NEXT", next.ips[0])
        .watched(seconds(3600));
    let app = app.container(json!({"ports": [{"name": "web", "containerPort": 8080}, {"name": "admin", "containerPort": 8081}]}));
    let app = app.spec(json!({"triggers": [trigger]})).awake().await;

    // Each request to /chain makes the pod call `next`. The streams would count, if anything did.
    let pod = pod_address(&app).await;
    let neighbour = Process::of_pod(&text(&next.pods().await[0]["metadata"]["name"])).unwrap();
    let _from_pod = node::command(&format!(
        "nsenter -t {} -n busybox wget -q -O /dev/null http://{pod}:8080/events",
        neighbour.0
    ))
    .stderr(Stdio::null())
    .spawn()
    .unwrap();
    let admin = format!("{pod}:8081").parse().unwrap();
    let mut to_admin = Wire::open(admin, "GET /events HTTP/1.0\r\n\r\n").await;
    to_admin.read_to("data: 20").await;
    let mut calls = JoinSet::new();
    calls.spawn(async move {
        loop {
            net::get(format!("http://{admin}/chain")).await;
            sleep(millis(100)).await;
        }
    });
    let open = format!(
        "nsenter -t {} -n ss --tcp --numeric --no-header dst {pod}",
        neighbour.0
    );
    assert!(run(&open).await.contains(":8080"));

    app.edit(json!({"cooldownPeriod": SHORT_COOLDOWN.as_secs()}))
        .await;
    app.sleeps().await;
}

/// A mesh redirects each connection to its proxy's port, as this rule does.
#[tokio::test]
async fn behind_a_sidecar_the_connections_that_reach_the_pod_count() {
    let lab = Lab::shared("sidecar").await;
    let app = lab.app("web").port("tcp", 7000).watched(seconds(3600));
    app.create_workload(1).await;
    let pod = eventually("its process", async || {
        Process::of_pod(&text(&app.pods().await.first()?["metadata"]["name"]))
    })
    .await;
    let rule = "-t nat -A PREROUTING -p tcp --dport 7000 -j REDIRECT --to-ports 9001";
    run(&format!("nsenter -t {} -n iptables -w {rule}", pod.0)).await;
    let app = app.awake().await;

    let mut session = Wire::open(app.address(80), "").await;
    assert!(session.read_to("\r\n").await.contains("hello"));
    app.edit(json!({"cooldownPeriod": SHORT_COOLDOWN.as_secs()}))
        .await;
    stays_awake(&app, SHORT_COOLDOWN * 2).await;
    drop(session);
    app.sleeps().await;
}

#[tokio::test]
async fn a_pod_whose_sockets_cannot_be_seen_stays_awake() {
    let lab = Lab::shared("unseen-sockets").await;
    // From its node, a pod under Kata looks like this one, in which nothing listens.
    let silent = json!({"image": "local/peers:test", "command": ["busybox", "sleep", "3600"], "readinessProbe": null, "ports": null});
    let check = async |name, host_network, words| {
        let app = lab.app(name).container(silent.clone()).watched(seconds(2));
        let app = app.pod(json!({"spec": {"hostNetwork": host_network}}));
        let app = app.create(1).await;
        let message = app.says("Ready", "TriggerUnknown").await;
        assert!(message.contains(words), "{message}");
        app.reaches("Awake").await;
        stays_awake(&app, seconds(8)).await;
    };
    tokio::join!(
        check("hidden", false, "Kata"),
        check("host", true, "host's network")
    );
}
