//! Connections that only ping: forgotten tabs, and sessions that their drivers keep open.

use super::pod::{HTTP, POSTGRES, Pod, RESOLVER, address, noise, seconds};
use crate::triggers::connections::{Relayed, UseKind};

const MAX_IDLE: f64 = 3600.0;

/// One way to keep a connection open.
type Ping = fn(&mut Pod, u64);

const PINGS: [(&str, u16, Ping); 4] = [
    ("an event stream", HTTP, |pod, connection| {
        pod.send(connection, 18)
    }),
    ("a WebSocket whose server pings", HTTP, |pod, connection| {
        pod.send(connection, 2);
        pod.wait(0.12);
        pod.receive(connection, 6);
    }),
    ("a WebSocket whose client pings", HTTP, |pod, connection| {
        pod.exchange(connection, 41, 60)
    }),
    ("a database's driver", POSTGRES, |pod, connection| {
        pod.exchange(connection, 14, 66)
    }),
];

fn open(port: u16, sample_every: f64) -> (Pod, u64) {
    let mut pod = Pod::new();
    (pod.rules.max_idle, pod.sample_every) = (seconds(MAX_IDLE), seconds(sample_every));
    let connection = pod.connect(address(1), port);
    pod.exchange(connection, 700, 300);
    pod.wait(1.0);
    (pod, connection)
}

fn keep_open(pod: &mut Pod, connection: u64, ping: Ping, time: f64) {
    for _ in 0..(time / 20.0) as u32 {
        ping(pod, connection);
        pod.wait(20.0);
    }
}

#[test]
fn a_stream_that_only_pings_counts_until_max_idle_after_its_last_use() {
    for ((name, port, ping), sample_every) in PINGS
        .into_iter()
        .flat_map(|kind| [(kind, 1.13), (kind, 13.0)])
    {
        let (mut pod, connection) = open(port, sample_every);
        for _ in 0..2 {
            keep_open(&mut pod, connection, ping, MAX_IDLE - 100.0);
            assert_eq!(pod.idle_for(), Some(0.0), "{name}");
            keep_open(&mut pod, connection, ping, 1100.0);
            let last = pod.judgement().uses[0];
            assert!(
                last.kind == UseKind::Stream && last.idle_for > seconds(MAX_IDLE + 990.0),
                "{name}: {last:?}"
            );
            pod.exchange(connection, 300, 5000);
            pod.wait(20.0);
        }
    }
}

#[test]
fn a_ping_that_comes_late_does_not_begin_max_idle_anew() {
    for (name, port, ping) in PINGS {
        let (mut pod, connection) = open(port, 1.13);
        for _ in 0..5 {
            keep_open(&mut pod, connection, ping, 1000.0);
            pod.wait(9.0);
        }
        assert!(pod.idle_for() > Some(5000.0), "{name}");
    }
}

#[test]
fn a_monitor_on_a_kept_alive_connection_is_no_stream() {
    let (mut pod, connection) = open(HTTP, 1.13);
    keep_open(
        &mut pod,
        connection,
        |pod, connection| pod.exchange(connection, 90, 110),
        600.0,
    );
    assert!(pod.idle_for() > Some(590.0));
}

/// A request each second, of no one size and at no one time. A stream pings beside them, if there is one.
fn poll_as_a_page(pod: &mut Pod, stream: Option<u64>, time: f64) {
    for index in 0..time as u32 {
        let offset = noise(7, index);
        pod.wait(offset);
        pod.call(
            address(1),
            HTTP,
            950,
            300 + (2000.0 * noise(8, index)) as u32,
        );
        pod.wait(1.0 - offset);
        if let Some(stream) = stream.filter(|_| index % 20 == 0) {
            pod.send(stream, 18);
        }
    }
}

#[test]
fn a_forgotten_tabs_polling_is_no_use_but_a_burst_is_and_so_is_polling_with_no_stream() {
    let (mut pod, stream) = open(HTTP, 1.13);
    poll_as_a_page(&mut pod, Some(stream), MAX_IDLE + 600.0);
    pod.resolver = vec![Relayed {
        address: Some(address(1)),
        is_open: false,
        age: seconds(0.0),
    }];
    pod.call(RESOLVER, HTTP, 950, 300);
    assert!(pod.idle_for() > Some(MAX_IDLE));

    (0..80).for_each(|index| pod.call(address(1), HTTP, 400, 100 * index));
    poll_as_a_page(&mut pod, Some(stream), 200.0);
    assert!(
        pod.idle_for()
            .is_some_and(|idle| (140.0..=200.0).contains(&idle))
    );

    pod.close(stream);
    poll_as_a_page(&mut pod, None, 200.0);
    assert!(pod.idle_for() < Some(2.0));
}

#[test]
fn one_request_counts_beside_a_forgotten_tab_that_does_not_poll() {
    let (mut pod, stream) = open(HTTP, 1.13);
    let ping: Ping = |pod, connection| pod.send(connection, 18);
    keep_open(&mut pod, stream, ping, MAX_IDLE + 600.0);
    pod.call(address(1), HTTP, 400, 100);
    keep_open(&mut pod, stream, ping, 100.0);
    assert_eq!(pod.idle_for(), Some(100.0));
}

#[test]
fn an_event_stream_is_learned_even_if_each_rare_sample_comes_just_after_a_ping() {
    let (mut pod, connection) = open(HTTP, 1e6);
    pod.rules.max_idle = seconds(20.0);
    let mut idle_for = None;
    for _ in 0..5 {
        for _ in 0..30 {
            pod.wait(0.8);
            pod.send(connection, 15);
            pod.wait(0.2);
        }
        // The question forces a sample, and there are no others.
        idle_for = pod.idle_for();
    }
    assert!(idle_for > Some(20.0), "{idle_for:?}");
}
