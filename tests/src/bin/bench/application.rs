//! Wakes of several workloads that need each other.

use crate::{each, lab, logged_at, quantile, until_scale_write};
use elasti_tests::{crowds::Resolver, example::Example, net::Wire, *};

const ROUNDS: usize = 5;
const NEEDED: usize = 20;

/// The first request through three workloads that each start in 2 s, beside the same for one.
pub async fn chain() {
    let lab = lab("bench-chain", json!({})).await;
    let mut chains = Vec::new();
    for (name, length, has_needs) in [("one", 1, false), ("needs", 3, true), ("plain", 3, false)] {
        let mut links = Vec::new();
        for index in 0..length {
            let mut app = lab.app(&format!("{name}-{index}")).env("START_MS", 2000);
            if index + 1 < length {
                let next = format!("{name}-{}", index + 1);
                let needs = has_needs.then(|| json!([{"name": next}]));
                app = app.env("NEXT", next).spec(json!({"needs": needs}));
            }
            links.push(app.asleep().await);
        }
        chains.push((links, Vec::new()));
    }

    for _ in 0..ROUNDS {
        for (links, times) in &mut chains {
            sleep(millis(fastrand::u64(300..1300))).await;
            let began = Instant::now();
            let (_, answer) = net::get(links[0].url("/chain")).await;
            assert!(answer.ends_with("the end"), "{answer}");
            times.push(began.elapsed().as_secs_f64());
            for link in links {
                link.put_to_sleep().await;
            }
        }
    }
    let [one, needs, plain] = [0, 1, 2].map(|index| quantile(&chains[index].1, 0.5));
    println!(
        "one: {one:.2} s; three with needs: {needs:.2} s, ratio {:.2}; without: {plain:.2} s, ratio {:.2} (medians of {ROUNDS})",
        needs / one,
        plain / one
    );
}

/// The example's first page view, beside the time until its slowest pod logs that it is serving.
pub async fn example() {
    const SERVERS: [(&str, &str); 4] = [
        ("web", "start worker process"),
        ("api", "listening"),
        ("postgres", "ready to accept connections"),
        ("redis", "Ready to accept connections"),
    ];
    let polling = json!({"elastiController": {"manager": {"env": {"pollingInterval": "2s"}}}});
    let lab = lab("bench-example", polling).await;
    let mut example = Example::start(&lab).await;
    for wait in [false, true] {
        let needs = ["postgres", "redis"].map(|name| json!({"name": name, "wait": wait}));
        lab.app("api").edit(json!({"needs": needs})).await;
        let (mut views, mut starts, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            example.falls_asleep().await;
            let sent = node::now();
            example.view_page().await;
            let view = node::now().duration_since(sent).as_secs_f64();
            example.is_awake().await;

            let mut slowest = 0.0_f64;
            for (name, words) in SERVERS {
                let until_write = until_scale_write(&[(name.into(), sent)])[0] / 1000.0;
                let until_serving = logged_at(&lab, name, words).await.duration_since(sent);
                slowest = slowest.max(until_serving.as_secs_f64() - until_write);
            }
            views.push(view);
            starts.push(slowest);
            ratios.push(view / slowest);
        }
        let [view, start, ratio] = [views, starts, ratios].map(|values| quantile(&values, 0.5));
        println!(
            "wait {wait}: first page view {view:.2} s, slowest pod {start:.2} s, ratio {ratio:.2} (medians of {ROUNDS})"
        );
    }
}

/// From a request until the API server has the last scale write of the workloads that it needs. They
/// are paused, so that no pod starts.
pub async fn needs() {
    let lab = lab("bench-needs", json!({})).await;
    let paused = |name: &str| {
        let mut app = lab.app(name).spec(json!({"cooldownPeriod": 900}));
        app.workload["paused"] = true.into();
        app
    };
    let names: Vec<_> = (0..NEEDED).map(|index| format!("needed-{index}")).collect();
    each(0..NEEDED, async |index| {
        drop(paused(&names[index]).asleep().await)
    })
    .await;
    let needs: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    let web = paused("web").spec(json!({"needs": needs})).asleep().await;
    let port = Resolver::first(&lab).await.port_for(&web).await;

    let mut delays = Vec::new();
    for _ in 0..2 * ROUNDS {
        sleep(seconds(1)).await;
        let mut wire = Wire::open(port, "").await;
        let sent = node::now();
        wire.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
        sleep(seconds(1)).await;
        drop(wire);
        let all: Vec<_> = names.iter().map(|name| (name.clone(), sent)).collect();
        delays.push(quantile(&until_scale_write(&all), 1.0));

        sleep(millis(500)).await;
        for name in std::iter::once(&web.name).chain(&names) {
            lab.app(name).scale(0).await;
            lab.app(name).reaches("Asleep").await;
        }
    }
    let [median, most] = [0.5, 1.0].map(|share| quantile(&delays, share));
    println!(
        "request to the last of {NEEDED} scale writes taken up: median {median:.1} ms, most {most:.1} ms"
    );
}
