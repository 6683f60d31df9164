//! The first request to a dozing pod, and the cost of many such pods.

use crate::{
    each, lab, mebibytes, quantile,
    scale::{operator, page, writes},
    until_write,
};
use elasti_tests::{lab::AGENT, net::metric, *};

const ROUNDS: usize = 9;
const WAKES: usize = 2;
/// A pod that has not grown this long after a request has been quiet for long enough to stay small.
const DOZE_AFTER: Duration = Duration::from_secs(20);
const WORKLOADS: usize = 100;
const REPLICAS: u32 = 5;
const AT_REST: Duration = Duration::from_secs(90);

/// The milliseconds that a request takes, on a new connection.
async fn timed(app: &App) -> f64 {
    // Requests of one size, at about one pace, would be taken for a heartbeat.
    let request = net::client(false)
        .get(app.url("/"))
        .header("x-padding", "x".repeat(fastrand::usize(1..4000)));
    let began = Instant::now();
    let (status, body) = net::send(request).await;
    assert_eq!(status, 200, "{body}");
    began.elapsed().as_secs_f64() * 1000.0
}

/// Tomcat, and a stand-in for a model server that loads for 30 s. Each pod asks for 500m and 1Gi.
pub async fn first_request() {
    let lab = lab("bench-doze", json!({"agent": {"enabled": true}})).await;
    let tomcat = workloads::tomcat(&lab).container(json!({"resources": {"limits": null}}));
    for program in [tomcat, lab.app("model").env("START_MS", 30_000)] {
        println!("{}", program.name);
        let copy = |suffix: &str| {
            let name = format!("{}-{suffix}", program.name);
            let mut app = lab.app(&name);
            app.workload["template"]["spec"] = program.workload["template"]["spec"].clone();
            app.dozy("500m", "1Gi")
        };
        let full = copy("full").spec(json!({"sleep": null}));
        let dozing = copy("dozing").spec(json!({"sleep": {"dozeAfter": DOZE_AFTER.as_secs()}}));
        let (dozing, full) = tokio::join!(dozing.awake(), full.awake());
        for _ in 0..200 {
            tokio::join!(timed(&dozing), timed(&full));
        }

        let answered = compare("on a quiet node", &dozing, &full).await;
        dozing.holds("memory", |memory| memory != "1Gi").await;
        sleep(seconds(2)).await;
        println!(
            "  given back: {}",
            dozing.status().await["dozeSavings"]["sleep"]["requests"]
        );

        let burn = [
            "busybox",
            "sh",
            "-c",
            "for core in $(busybox seq $(busybox nproc)); do while true; do :; done & done; wait",
        ];
        let container = json!({"image": "local/peers:test", "command": burn, "readinessProbe": null, "resources": {"requests": {"cpu": "500m"}}});
        let burner = lab.app("burner").container(container);
        burner.create_workload(1).await;
        burner.holds("cpu", |_| true).await;
        compare("on a saturated node", &dozing, &full).await;
        for name in ["burner", &dozing.name] {
            lab.delete("Deployment", name).await;
        }

        let mut wakes = Vec::new();
        for _ in 0..WAKES {
            full.put_to_sleep().await;
            wakes.push(timed(&full).await);
        }
        let woken = quantile(&wakes, 0.0);
        println!(
            "  from sleep: {woken:.0} ms at best, ratio {:.4}",
            answered / woken
        );
        lab.delete("Deployment", &full.name).await;
    }
}

/// Calls both in turn, each time that the one has dozed. Returns its median time.
async fn compare(title: &str, dozing: &App, full: &App) -> f64 {
    let (mut times, mut sent) = ([Vec::new(), Vec::new()], Vec::new());
    for round in 0..ROUNDS {
        let pod = dozing.holds("cpu", |cpu| cpu != "500m").await;
        dozing.holds("memory", |memory| memory != "1Gi").await;
        sleep(millis(fastrand::u64(500..1000))).await;
        // The first of the two would otherwise pay for waking this client and the node's proxy rules.
        net::get(format!("http://{}:1/", text(&pod["status"]["podIP"]))).await;

        for index in [round % 2, 1 - round % 2] {
            sent.extend((index == 0).then(|| (text(&pod["metadata"]["name"]), node::now())));
            times[index].push(timed([dozing, full][index]).await);
        }
        // The kernel announces a closed connection once the pod has let go of it, which a starved pod does late.
        let restored = dozing.holds("cpu", |cpu| cpu == "500m");
        if tokio::time::timeout(DOZE_AFTER, restored).await.is_err() {
            sent.pop();
        }
    }

    let [small, large] = times.map(|times| quantile(&times, 0.5));
    let restores = until_write("resize", &sent);
    println!(
        "  {title}: {small:.2} ms dozing and {large:.2} ms at full size, ratio {:.2}; the restoring write after {:.0} ms, and {:.0} at worst, in {} of {ROUNDS} rounds",
        small / large,
        quantile(&restores, 0.5),
        quantile(&restores, 1.0),
        sent.len()
    );
    small
}

/// Real pods, all dozing.
pub async fn many() {
    let values = json!({"agent": {"enabled": true}, "elastiController": {"replicas": 1}});
    let lab = lab("bench-dozing", values).await;
    let watches = async || metric(&page(&lab).await, "elasti_operator_informer_count{");
    let app = |index| {
        // With so many pods the node has too little CPU for them to give any back.
        let app = lab
            .app(&format!("app-{index}"))
            .dozy("0", "32Mi")
            .container(json!({"readinessProbe": null}));
        app.spec(json!({"cooldownPeriod": "12h", "sleep": {"dozeAfter": "1m"}}))
    };
    app(0).create(REPLICAS).await.reaches("Awake").await;
    let watches_for_one = watches().await;
    each(1..WORKLOADS, async |index| {
        app(index).create(REPLICAS).await.reaches("Awake").await
    })
    .await;

    let deadline = Instant::now() + seconds(900);
    loop {
        let since = node::now();
        sleep(seconds(20)).await;
        let dozing = metric(&page(&lab).await, "elasti_actors{phase=\"Dozing\"}");
        if dozing == WORKLOADS as f64 && writes(since) == 0 {
            break;
        }
        assert!(Instant::now() < deadline, "only {dozing} workloads doze");
    }

    let (process, agent) = (operator(&lab).await, lab.processes_of(AGENT).await[0]);
    let (since, before) = (node::now(), [process.cpu(), agent.cpu()]);
    sleep(AT_REST).await;
    let share = |used: f64| used / AT_REST.as_secs_f64() * 100.0;
    let mut pods = lab.list("Pod", "").await;
    pods.retain(|pod| {
        pod["status"]["containerStatuses"][0]["resources"]["requests"]["memory"] != "32Mi"
    });
    println!(
        "{} dozing pods: {} writes in {AT_REST:?}; {} watches, and {watches_for_one} for one workload",
        pods.len(),
        writes(since),
        watches().await
    );
    for ((name, process), before) in [("operator", process), ("agent", agent)]
        .into_iter()
        .zip(before)
    {
        println!(
            "{name}: {:.1} MiB at most, {:.1}% of a core",
            mebibytes(process, "VmHWM"),
            share(process.cpu() - before)
        );
    }
}
