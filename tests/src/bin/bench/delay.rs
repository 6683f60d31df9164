//! The time from a request until its scale write leaves the operator, and until the API server
//! takes it up.

use crate::{
    capture::{Capture, Packets},
    each, quantile, until_scale_write,
};
use elasti_tests::{lab::RESOLVER, net::Wire, *};
use k8s_openapi::jiff::Timestamp;
use std::net::SocketAddr;

const WAKES: usize = 100;
const ROUNDS: usize = 5;

/// When a request was sent, and the milliseconds until the audit log has its scale write.
type Wake = (Timestamp, f64);

/// Measures several rounds of wakes. With `replacing`, a replacement of the other resolver is under
/// way in each.
pub async fn delays(lab: &Lab, resolver: &Value, replacing: bool) {
    let (mut addresses, mut wakes) = (Vec::new(), Vec::new());
    for index in 0..WAKES {
        let port =
            lab.app(&format!("app-{index}")).status().await["ports"][0]["resolverPort"].take();
        addresses.push(
            format!("{}:{port}", text(&resolver["status"]["podIP"]))
                .parse()
                .unwrap(),
        );
    }
    let capture = Capture::start(lab).await;
    for _ in 0..ROUNDS {
        let mut others = lab.home().list("Pod", &format!("app={RESOLVER}")).await;
        others.retain(|pod| pod["metadata"]["name"] != resolver["metadata"]["name"]);
        if let ([other], true) = (&others[..], replacing) {
            lab.home()
                .delete("Pod", &text(&other["metadata"]["name"]))
                .await;
        }
        wakes.extend(round(lab, &addresses).await);
    }
    let packets = capture.finish().await;
    let when = if replacing {
        "while a resolver is replaced"
    } else {
        "at rest"
    };
    for (what, delays) in [
        ("sent", until_sent(&wakes, &packets)),
        ("taken up", wakes.iter().map(|it| it.1).collect()),
    ] {
        let [median, p90, p99] = [0.5, 0.9, 0.99].map(|share| quantile(&delays, share));
        println!(
            "  request to scale write {what}, {when}: median {median:.2} ms, p90 {p90:.2} ms, p99 {p99:.2} ms"
        );
    }
}

/// Wakes the first workloads, one every tenth of a second, and puts them back to sleep.
async fn round(lab: &Lab, addresses: &[SocketAddr]) -> Vec<Wake> {
    let (mut sent, mut wires) = (Vec::new(), Vec::new());
    for (index, &address) in addresses.iter().enumerate() {
        let mut wire = Wire::open(address, "").await;
        sent.push((format!("app-{index}"), node::now()));
        wire.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").await;
        wires.push(wire);
        sleep(millis(100)).await;
    }
    lab.app(&sent[WAKES - 1].0).reaches("Waking").await;
    drop(wires);
    sleep(seconds(1)).await;
    let delays = until_scale_write(&sent);
    each(0..WAKES, async |index| {
        lab.app(&sent[index].0).scale(0).await
    })
    .await;
    for (name, _) in &sent {
        lab.app(name).reaches("Asleep").await;
    }
    sent.iter().map(|(_, at)| *at).zip(delays).collect()
}

/// A scale write has the length of the first packet after most requests. A wake for which none is
/// found counts as sent when it was taken up.
fn until_sent(wakes: &[Wake], packets: &Packets) -> Vec<f64> {
    let firsts: Vec<_> = wakes
        .iter()
        .filter_map(|&(at, taken_up)| Some(packets.after(at, taken_up).next()?.length))
        .collect();
    let length = quantile(&firsts, 0.5);
    let sent = |&(at, taken_up): &Wake| {
        let write = packets
            .after(at, taken_up)
            .find(|packet| packet.has_length(length));
        write.map_or(taken_up, |packet| packet.delay)
    };
    wakes.iter().map(sent).collect()
}
