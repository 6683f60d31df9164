//! The worst that a tenant or a caller can do, under the chart's limits, beside a neighbour.

use elasti_tests::{
    crowds::{self, Resolver, Streams},
    lab::{HOME, OPERATOR, RESOLVER},
    node::run,
    *,
};

const MEMORY_LIMIT: u64 = 80 << 20;
const HELD: &str = "elasti_resolver_queued_count";
const REFUSED: &str = "elasti_resolver_refusals_total{cause=\"overflow\"";

/// A sleeping app in a namespace of its own.
struct Neighbour(App);

impl Neighbour {
    async fn of(lab: &Lab) -> Self {
        Self(
            App::new(&lab.fresh_namespace("neighbour").await, "web")
                .asleep()
                .await,
        )
    }

    /// Wakes it with several callers, through one resolver and through its Service. Asserts that
    /// all are answered, and that nothing of Elasti's has restarted.
    async fn wakes(&self, lab: &Lab) {
        let url = format!(
            "http://{}/",
            Resolver::first(lab).await.port_for(&self.0).await
        );
        let direct = async |_| net::seen(net::client(false).get(&url)).await;
        tokio::join!(
            futures_util::future::join_all((0..10).map(direct)),
            self.0.ask()
        );
        for pod in [lab.pods_of(OPERATOR).await, lab.pods_of(RESOLVER).await].concat() {
            let container = &pod["status"]["containerStatuses"][0];
            assert!(
                container["restartCount"] == 0 && container["ready"] == true,
                "{container}"
            );
        }
        self.0.put_to_sleep().await;
    }

    async fn leave(self) {
        self.0.api.within("").delete("Namespace", "neighbour").await;
    }
}

#[tokio::test]
#[ignore = "it is one of the slowest"]
async fn no_object_that_a_tenant_writes_harms_a_neighbour() {
    let lab = Lab::alone("objects", json!({})).await;
    let neighbour = Neighbour::of(&lab).await;
    let (large, forger) = tokio::join!(
        lab.app("large").asleep(),
        lab.app("forger").blocked().asleep()
    );

    let mut trigger = app::trigger("vector(0)");
    trigger["metadata"]["more"] = json!(vec![json!({"a": 1}); 120_000]);
    large.edit(json!({"triggers": [trigger]})).await;
    let matcher = json!({"name": "a", "type": "RegularExpression", "value": "[ab]{2500}"});
    let rule = json!({"headers": vec![&matcher; 16], "queryParams": vec![&matcher; 16], "response": {"body": ""}});
    let expressions = lab
        .app("expressions")
        .spec(json!({"probeResponse": vec![rule; 32]}))
        .create(0)
        .await;
    // Together these are one page of a list, and more than any container's memory. JSON spells
    // each of these characters in six.
    let text = "<".repeat(1_000_000);
    for number in 0..15 {
        let mut spec = lab.app("bulky").env("TEXT", &text).workload;
        merge(&mut spec, json!({"replicas": 0, "paused": true}));
        lab.create(
            "Deployment",
            &format!("bulky-{number}"),
            json!({"spec": spec}),
        )
        .await;
    }
    assert!(
        large
            .says("Ready", "OverLimit")
            .await
            .contains("8192 fields")
    );
    assert!(
        expressions
            .says("Ready", "OverLimit")
            .await
            .contains("256 KiB")
    );
    tokio::join!(
        large.has_replicas(1),
        expressions.has_replicas(1),
        neighbour.wakes(&lab)
    );

    // A port of its own choosing, and the neighbour's, are written while no operator can undo it.
    let neighbours_ports = neighbour.0.status().await["ports"].take();
    let resolver = Resolver::first(&lab).await;
    let frozen: Vec<_> = lab
        .processes_of(OPERATOR)
        .await
        .into_iter()
        .map(node::Process::freeze)
        .collect();
    let ports = json!([{"name": "http", "port": 80, "resolverPort": 24_321}, neighbours_ports[0]]);
    lab.patch(
        "ElastiService",
        "forger/status",
        json!({"status": {"ports": ports}}),
    )
    .await;
    let is_closed = async || {
        tokio::net::TcpStream::connect((resolver.address, 24_321))
            .await
            .is_err()
    };
    throughout(seconds(2), "the port is closed", is_closed).await;
    for deployment in [OPERATOR, RESOLVER] {
        run(&format!(
            "kubectl rollout restart -n {HOME} deployment/{deployment}"
        ))
        .await;
    }
    drop(frozen);
    lab.healthy().await;
    assert_eq!(neighbour.0.status().await["ports"], neighbours_ports);
    neighbour.0.sleeps().await;
    neighbour.wakes(&lab).await;

    // This slice lists a pod of another namespace, with Kubernetes' own label.
    let resolver = Resolver::first(&lab).await;
    let victim = lab.pods_of(OPERATOR).await.remove(0);
    let labels = json!({"kubernetes.io/service-name": "forger", "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"});
    let reference = json!({"kind": "Pod", "namespace": HOME, "name": victim["metadata"]["name"], "uid": victim["metadata"]["uid"]});
    let slice = json!({
        "metadata": {"labels": labels}, "addressType": "IPv4", "ports": [{"name": "http", "port": 8013}],
        "endpoints": [{"addresses": [victim["status"]["podIP"]], "targetRef": reference}],
    });
    forger.edit(json!({"wake": {"timeout": "3s"}})).await;
    forger.sleeps().await;
    // Kubernetes would remove the slice.
    let controllers = node::Process::named("kube-controller").unwrap().freeze();
    lab.apply("EndpointSlice", "forged", slice).await;
    assert_eq!(
        net::get(format!(
            "http://{}/healthz",
            resolver.port_for(&forger).await
        ))
        .await
        .0,
        504
    );
    drop(controllers);
    neighbour.leave().await;
}

#[tokio::test]
#[ignore = "it is one of the slowest"]
async fn no_crowd_takes_a_resolver_past_its_memory_or_shuts_out_a_neighbour() {
    crowds::raise_file_limit();
    let lab = Lab::alone("crowds", json!({})).await;
    let neighbour = Neighbour::of(&lab).await;
    let resolver = Resolver::first(&lab).await;
    let survives = async |crowd: &str| {
        let before = resolver.memory().await;
        neighbour.wakes(&lab).await;
        let most = before.max(resolver.memory().await);
        eprintln!("{crowd}: {:.1} MiB", most as f64 / 1_048_576.0);
        assert!(most < MEMORY_LIMIT, "{crowd} took {most} bytes");
    };
    let holds = async |count: usize| {
        until("the held callers", async || {
            resolver.metric(HELD).await == count as f64
        })
        .await
    };
    let refuses_more = async |before| {
        until("a refusal", async || {
            resolver.metric(REFUSED).await > before
        })
        .await
    };
    let (web, tls) = tokio::join!(
        lab.app("web").blocked().asleep(),
        lab.app("tls").port("tls", 8080).blocked().asleep()
    );
    let port = resolver.port_for(&web).await;

    let streams = Streams {
        connections: 9,
        streams: 250,
        path: "/",
        head_bytes: 60_000,
    }
    .open(port)
    .await;
    refuses_more(0.0).await;
    survives("large HTTP/2 heads").await;
    drop(streams);
    holds(0).await;

    let tls_port = resolver.port_for(&tls).await;
    for _ in 0..100 {
        drop(crowds::open(tls_port, 100, "\x16\x03\x01").await);
    }
    let mut living = crowds::open(tls_port, 20, "GET /small HTTP/1.1\r\nHost: a\r\n\r\n").await;
    tls.unblock().await;
    for caller in &mut living {
        assert!(caller.read_to("hello\n").await.starts_with("HTTP/1.1 200"));
    }
    drop(living);
    lab.delete("ElastiService", "tls").await;
    holds(0).await;

    let mut polls = crowds::open(port, 9900, "GET /poll/600000 HTTP/1.1\r\nHost: a\r\n\r\n").await;
    holds(9900).await;
    web.unblock().await;
    until("some to be released", async || {
        resolver.metric(HELD).await < 9850.0
    })
    .await;
    survives("long polls").await;
    polls.clear();
    holds(0).await;
    web.put_to_sleep().await;

    let downloads = crowds::open(port, 50, "GET /bytes/50000000 HTTP/1.1\r\nHost: a\r\n\r\n").await;
    web.reaches("Awake").await;
    holds(0).await;
    survives("slow downloads").await;
    drop(downloads);

    let before = resolver.metric(REFUSED).await;
    let streams = Streams {
        connections: 100,
        streams: 250,
        path: "/poll/600000",
        head_bytes: 10,
    }
    .open(port)
    .await;
    refuses_more(before).await;
    let admin = |port| std::net::SocketAddr::new(resolver.address, port);
    let idle = [
        crowds::open(admin(8013), 300, "").await,
        crowds::open(admin(8014), 300, "").await,
    ];
    assert_eq!(
        net::get(format!("http://{}/readyz", admin(8014))).await.0,
        200
    );
    assert_eq!(
        net::get(format!("http://{}/state", admin(8013))).await.0,
        403
    );
    survives("small HTTP/2 streams, and idle admin connections").await;
    let log = run(&format!("kubectl logs -n {HOME} {}", lab.leader().await)).await;
    let lost = format!(
        "\"resolver\":{}",
        lab.pods_of(RESOLVER).await[0]["metadata"]["name"]
    );
    assert!(
        !log.contains(&lost),
        "the leader's stream was pushed out: {log}"
    );
    drop((streams, idle));
    neighbour.leave().await;
}

#[tokio::test]
#[ignore = "it keeps every core busy"]
async fn a_job_that_a_neighbour_starves_of_cpu_is_not_taken_for_idle() {
    let lab = Lab::alone("starved", json!({})).await;
    let computing = |name, cpu, threads: usize| {
        let script =
            "busybox timeout 150 busybox sh -c 'while :; do :; done' & ".repeat(threads) + "wait";
        lab.app(name).container(json!({
            "image": "busybox:1.37", "args": ["sh", "-c", script], "readinessProbe": null, "resources": {"requests": {"cpu": cpu}},
        }))
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    let neighbour = computing("neighbour", format!("{}m", 500 * cores), 2 * cores);
    neighbour.create_workload(1).await;
    until("the neighbour to run", async || {
        neighbour
            .pods()
            .await
            .iter()
            .any(|pod| pod["status"]["phase"] == "Running")
    })
    .await;

    let worker = computing("worker", "80m".into(), 1)
        .spec(json!({"service": null, "cooldownPeriod": 30, "triggers": [{"type": "dependents"}]}));
    worker.create_workload(1).await;
    worker.create_elasti_service().await;
    let message = worker.says("Asleep", "Working").await;
    assert!(message.contains("mostly waits for more"), "{message}");
    throughout(seconds(60), "the job goes on", async || {
        worker.replicas().await == 1
    })
    .await;
    lab.delete("Deployment", "neighbour").await;
}
