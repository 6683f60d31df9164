//! How much a flood in one namespace slows the wakes in another.
//!
//! The usual load is ten wakes a second, as in `scale`. The flood is ten times that, beside ten
//! thousand held callers. As there, the Deployments are paused and requests go straight to a resolver.
//!
//! The flood's writes also load the API server. So beside each wake, the benchmark sends a scale write
//! of its own, which shows how long any client waits there.

use crate::{each, lab, quantile, until_scale_write};
use elasti_tests::{
    crowds::{self, Resolver},
    net::Wire,
    node::Process,
    *,
};
use std::{cell::Cell, net::SocketAddr};

const GET: &str = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
const MEASURED: usize = 25;
const FLOODED: usize = 200;
const HELD: usize = 10_000;
const ROUNDS: usize = 2;
const CONTROL: &str = "control";

struct Sleeper {
    app: App,
    port: SocketAddr,
}

async fn sleepers(api: &api::Api, prefix: &str, count: usize, resolver: Resolver) -> Vec<Sleeper> {
    let app = |index| {
        let mut app =
            App::new(api, &format!("{prefix}-{index}")).spec(json!({"cooldownPeriod": 900}));
        app.workload["paused"] = true.into();
        app
    };
    each(0..count, async |index| drop(app(index).create(0).await)).await;
    let mut all = Vec::new();
    for app in (0..count).map(app) {
        app.says("Ready", "Managed").await;
        all.push(Sleeper {
            port: resolver.port_for(&app).await,
            app,
        });
    }
    all
}

/// The milliseconds until the API server took up each scale write.
#[derive(Default)]
struct Delays {
    wakes: Vec<f64>,
    own_writes: Vec<f64>,
}

/// Wakes each in turn, and puts them back to sleep. `control` has a connection of its own.
async fn round(measured: &[Sleeper], control: &api::Api, delays: &mut Delays) {
    let (mut sent, mut own, mut wires) = (Vec::new(), Vec::new(), Vec::new());
    for Sleeper { app, port } in measured {
        let mut wire = Wire::open(*port, "").await;
        sent.push((app.name.clone(), node::now()));
        wire.send(GET).await;
        wires.push(wire);
        sleep(millis(50)).await;
        own.push((CONTROL.to_owned(), node::now()));
        let scale = format!("{CONTROL}/scale");
        let write = control.patch("Deployment", &scale, json!({"spec": {"replicas": 0}}));
        tokio::join!(write, sleep(millis(50)));
    }
    each(0..measured.len(), async |index| {
        measured[index].app.reaches("Waking").await
    })
    .await;
    drop(wires);
    sleep(seconds(1)).await;
    for Sleeper { app, .. } in measured {
        app.scale(0).await;
        app.reaches("Asleep").await;
    }
    delays.wakes.extend(until_scale_write(&sent));
    delays.own_writes.extend(until_scale_write(&own));
}

/// Starts a hundred wakes a second, until it is stopped. Returns how many it managed.
async fn flood(flooded: &[Sleeper], stop: &Cell<bool>) -> f64 {
    let (began, wakes) = (Instant::now(), Cell::new(0_u32));
    let keep_waking = async |(index, Sleeper { app, port }): (usize, &Sleeper)| {
        let mut ticks = tokio::time::interval_at(
            began + millis(10 * index as u64),
            millis(10 * FLOODED as u64),
        );
        while !stop.get() {
            ticks.tick().await;
            let caller = crowds::open(*port, 1, GET).await;
            sleep(seconds(1)).await;
            drop(caller);
            sleep(millis(300)).await;
            app.scale(0).await;
            wakes.update(|count| count + 1);
        }
    };
    futures_util::future::join_all(flooded.iter().enumerate().map(keep_waking)).await;
    f64::from(wakes.get()) / began.elapsed().as_secs_f64()
}

pub async fn run() {
    let lab = lab("bench-flood", json!({})).await;
    let _kube_proxy = Process::named("kube-proxy").unwrap().freeze();
    let resolver = Resolver::first(&lab).await;
    let measured = sleepers(&lab, "measured", MEASURED, resolver).await;
    lab.app(CONTROL).create_workload(0).await;
    let control = api::Api::new(&lab.namespace).await;
    let other = lab.fresh_namespace("bench-flooder").await;
    let flooded = sleepers(&other, "flooded", FLOODED + 1, resolver).await;
    // On so few cores the other controllers' answers to the flood would be measured, and not ours.
    let _controllers = Process::named("kube-controller").unwrap().freeze();

    let (mut at_rest, mut in_flood, mut rates) = (Delays::default(), Delays::default(), Vec::new());
    for _ in 0..ROUNDS {
        sleep(seconds(5)).await;
        round(&measured, &control, &mut at_rest).await;

        let _held = crowds::open(flooded[FLOODED].port, HELD, GET).await;
        let stop = Cell::new(false);
        let measure = async {
            sleep(seconds(3)).await;
            round(&measured, &control, &mut in_flood).await;
            stop.set(true);
        };
        rates.push(tokio::join!(flood(&flooded[..FLOODED], &stop), measure).0);
    }

    println!(
        "the flood: {:.0} callers a second to sleeping Services, beside {HELD} that are held",
        quantile(&rates, 0.5)
    );
    for (name, share) in [("median", 0.5), ("p90", 0.9), ("p99", 0.99)] {
        for (when, delays) in [("at rest", &at_rest), ("in the flood", &in_flood)] {
            let [wake, own] = [&delays.wakes, &delays.own_writes].map(|all| quantile(all, share));
            println!(
                "{name} {when}: a wake {wake:.2} ms, our own write {own:.2} ms; ratio {:.2}",
                wake / own
            );
        }
    }
    lab.within("").delete("Namespace", "bench-flooder").await;
}
