//! Wakes of several workloads that need each other.

use crate::{
    capture::Capture,
    cold_request::{ColdRequest, Server, median, report},
    each, lab, quantile, until_scale_write,
};
use elasti_tests::{crowds::Resolver, example::Example, net::Wire, *};

const ROUNDS: usize = 9;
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
        for (links, rounds) in &mut chains {
            sleep(millis(fastrand::u64(300..1300))).await;
            let servers: Vec<_> = links
                .iter()
                .map(|link| (&*link.name, "listening"))
                .collect();
            let request = async {
                let (_, answer) = net::get(links[0].url("/chain")).await;
                assert!(answer.ends_with("the end"), "{answer}");
            };
            rounds.push(ColdRequest::measure(&lab, &servers, request).await);
            for link in links {
                link.put_to_sleep().await;
            }
        }
    }
    report("one", &chains[0].1);
    report("three with needs", &chains[1].1);
    let [one, needs, plain] =
        [0, 1, 2].map(|index| median(&chains[index].1, |round| round.answered));
    println!(
        "one: {one:.2} s; three with needs: {needs:.2} s, ratio {:.2}; without: {plain:.2} s, ratio {:.2} (medians of {ROUNDS})",
        needs / one,
        plain / one
    );
}

/// The example's first page view, beside the time until its slowest pod logs that it is serving.
pub async fn example() {
    const SERVERS: [Server; 4] = [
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
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            example.falls_asleep().await;
            rounds.push(ColdRequest::measure(&lab, &SERVERS, example.view_page()).await);
            example.is_awake().await;
        }
        report(&format!("wait {wait}"), &rounds);
    }
}

/// From a request until the last scale write of the workloads that it needs is sent, and until the
/// API server takes it up. They are paused, so that no pod starts. Their names are of one length,
/// and so are their writes.
pub async fn needs() {
    let lab = lab("bench-needs", json!({})).await;
    let paused = |name: &str| {
        let mut app = lab.app(name).spec(json!({"cooldownPeriod": 900}));
        app.workload["paused"] = true.into();
        app
    };
    let names: Vec<_> = (0..NEEDED)
        .map(|index| format!("needed-{index:02}"))
        .collect();
    each(0..NEEDED, async |index| {
        drop(paused(&names[index]).asleep().await)
    })
    .await;
    let needs: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    let web = paused("front-end")
        .spec(json!({"needs": needs}))
        .asleep()
        .await;
    let port = Resolver::first(&lab).await.port_for(&web).await;

    let capture = Capture::start(&lab).await;
    let mut wakes = Vec::new();
    for _ in 0..ROUNDS {
        sleep(seconds(1)).await;
        let mut wire = Wire::open(port, "").await;
        let sent = node::now();
        wire.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
        sleep(seconds(1)).await;
        drop(wire);
        let all: Vec<_> = names.iter().map(|name| (name.clone(), sent)).collect();
        wakes.push((sent, quantile(&until_scale_write(&all), 1.0)));

        sleep(millis(500)).await;
        for name in std::iter::once(&web.name).chain(&names) {
            lab.app(name).scale(0).await;
            lab.app(name).reaches("Asleep").await;
        }
    }

    let packets = capture.finish().await;
    // The first write is the front end's own. If some are not found, the last counts as sent when
    // it was taken up.
    let last_sent = |&(at, taken_up): &(_, f64)| {
        let length = packets.after(at, taken_up).next().unwrap().length;
        let mut writes = packets
            .after(at, taken_up)
            .filter(|packet| packet.has_length(length));
        writes.nth(NEEDED).map_or(taken_up, |packet| packet.delay)
    };
    let sent: Vec<_> = wakes.iter().map(last_sent).collect();
    let taken_up = wakes.iter().map(|wake| wake.1).collect();
    for (what, delays) in [("sent", sent), ("taken up", taken_up)] {
        let [middle, most] = [0.5, 1.0].map(|share| quantile(&delays, share));
        println!(
            "request to the last of {NEEDED} scale writes {what}: median {middle:.1} ms, most {most:.1} ms"
        );
    }
}
