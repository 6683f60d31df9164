//! Machines and people, mixed at random.

use super::pod::{HTTP, METRICS, Pod, address, noise, seconds};
use crate::{
    Time, seeded,
    triggers::connections::{PodProfile, Probe},
};
use proptest::{collection::vec, prelude::*};
use std::net::IpAddr;

/// Everyone calls from here, as through an ingress.
const INGRESS: IpAddr = address(1);

#[derive(Clone, Copy, Debug)]
struct Machine {
    period: f64,
    phase: f64,
    request: u32,
    answer: u32,
    keeps_alive: bool,
}

/// One request. Without a connection it opens its own.
#[derive(Clone, Copy)]
struct Request {
    at: Time,
    bytes: u32,
    answer: u32,
    connection: Option<u64>,
}

/// Two are of about one size, or of clearly different ones. Those in between are taken for each
/// other now and then, and so count as use. So are two of one size that beat at the same instant, if
/// only one keeps its connection.
fn machine() -> impl Strategy<Value = Machine> {
    let periods = prop::sample::select(vec![1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0]);
    let requests = prop::sample::select(vec![80, 84, 400]);
    let answers = prop::sample::select(vec![50, 2000, 2050, 50_000]);
    (periods, 0.0..1.0, requests, answers, any::<bool>()).prop_map(
        |(period, phase, request, answer, keeps_alive)| Machine {
            period,
            phase,
            request,
            answer,
            keeps_alive,
        },
    )
}

impl Machine {
    /// Its requests for so many seconds. Their times and sizes vary a little.
    fn requests(self, pod: &mut Pod, time: f64) -> Vec<Request> {
        let connection = self.keeps_alive.then(|| pod.connect(INGRESS, HTTP));
        let request = |index: u32| {
            let jitter = noise((self.phase * 1e9) as u32, index);
            let at = (f64::from(index) + self.phase) * self.period + 0.04 * jitter;
            Request {
                at: pod.now + seconds(at),
                bytes: self.request + (3.0 * jitter) as u32,
                answer: self.answer + (f64::from(self.answer) * 0.05 * jitter) as u32,
                connection,
            }
        };
        (0..(time / self.period) as u32).map(request).collect()
    }
}

fn play(pod: &mut Pod, mut requests: Vec<Request>) {
    requests.sort_by_key(|request| request.at);
    for request in requests {
        pod.wait_until(request.at);
        match request.connection {
            Some(connection) => pod.exchange(connection, request.bytes, request.answer),
            None => pod.call(INGRESS, HTTP, request.bytes, request.answer),
        }
    }
}

fn sampled_every(time: f64) -> Pod {
    let mut pod = Pod::new();
    pod.sample_every = seconds(time);
    pod
}

proptest! {
    #![proptest_config(seeded::config())]

    #[test]
    fn machines_stop_counting_once_they_are_learned(
        machines in vec(machine(), 1..=3),
        sample_every in 1.0..15.0,
    ) {
        let mut pod = sampled_every(sample_every);
        let requests = machines.iter().flat_map(|own| own.requests(&mut pod, 900.0)).collect();
        play(&mut pod, requests);

        let judgement = pod.judgement();
        let idle_for = judgement.uses.first().map_or(seconds(900.0), |last| last.idle_for);
        prop_assert!(idle_for > seconds(600.0), "{:?}", judgement);
        prop_assert_eq!(judgement.heartbeats.len(), 1);
    }

    /// The person may share the machine's connection, and ask for the very same thing.
    #[test]
    fn a_person_among_machines_counts(
        machine in machine(),
        sample_every in 1.0..15.0,
        at in 500.0..600.0,
        size in prop::option::of(1..2000_u32),
    ) {
        let mut pod = sampled_every(sample_every);
        let mut requests = machine.requests(&mut pod, 1200.0);
        let person = Request {
            at: seconds(at),
            bytes: size.unwrap_or(machine.request),
            ..requests[0]
        };
        requests.push(person);
        play(&mut pod, requests);

        // A beat may count in its place. At worst, the machine has to be learned again.
        let last_use = pod.now.as_secs_f64() - pod.idle_for().unwrap_or(f64::MAX);
        let learned_again = at + 4.0 * sample_every + 7.0 * machine.period;
        prop_assert!((at - 3.1..learned_again).contains(&last_use), "{}", last_use);
    }

    #[test]
    fn requests_of_one_size_at_random_times_never_leave_it_idle(
        mean_gap in prop::sample::select(vec![0.05, 0.2, 0.5, 1.0, 3.0, 10.0, 45.0]),
        seed: u32,
        keeps_alive: bool,
    ) {
        let mut pod = Pod::new();
        let connection = keeps_alive.then(|| pod.connect(INGRESS, HTTP));
        let mut times = vec![pod.now];
        for index in 0..300 {
            let at = pod.now + seconds(-mean_gap * noise(seed, index).max(1e-6).ln());
            play(&mut pod, vec![Request { at, bytes: 80, answer: 200, connection }]);
            times.push(at);

            // Chance may excuse a request now and then, but never many, and not for long.
            let last_use = pod.now - seconds(pod.idle_for().unwrap());
            let missed = times.iter().filter(|time| **time > last_use).count();
            prop_assert!(missed <= 6 || pod.now - last_use < seconds(15.0), "{} missed", missed);
        }
    }
}

fn probe(pod: &mut Pod, times: u32) {
    for _ in 0..times {
        pod.call(INGRESS, HTTP, 110, 150);
        pod.wait(1.0);
    }
}

#[test]
fn a_heartbeat_counts_until_its_sixth_beat_and_then_not_even_its_first_does() {
    let mut pod = Pod::new();
    probe(&mut pod, 5);
    assert_eq!(pod.idle_for(), Some(1.0));
    probe(&mut pod, 1);
    assert_eq!(pod.idle_for(), None);

    let (_, heartbeat) = pod.judgement().heartbeats[0];
    assert_eq!(
        (heartbeat.period, heartbeat.age),
        (seconds(1.0), seconds(6.0))
    );
    pod.wait(10.0);
    assert_eq!(pod.judgement().heartbeats, []);
}

#[test]
fn with_the_setting_off_every_beat_counts() {
    let mut pod = Pod::new();
    pod.rules.ignores_heartbeats = false;
    probe(&mut pod, 20);
    assert_eq!(pod.idle_for(), Some(1.0));
    assert_eq!(pod.judgement().heartbeats, []);
}

#[test]
fn steady_load_and_steady_long_work_are_no_heartbeats() {
    let mut pod = Pod::new();
    for _ in 0..600 {
        pod.call(INGRESS, HTTP, 80, 200);
        pod.wait(0.1);
    }
    assert!(pod.idle_for().unwrap() < 1.0);

    // The bytes of the request and of the answer, and the seconds between the two.
    for (request, answer, time) in [(80, 200, 6.0), (9000, 200, 0.0), (80, 2 << 20, 0.0)] {
        let mut pod = Pod::new();
        for _ in 0..20 {
            let connection = pod.connect(INGRESS, HTTP);
            pod.receive(connection, request);
            pod.wait(time);
            pod.send(connection, answer);
            pod.close(connection);
            pod.wait(10.0);
        }
        assert_eq!(pod.idle_for(), Some(10.0));
    }
}

#[test]
fn a_known_heartbeat_may_be_late_miss_some_beats_or_be_in_flight() {
    let mut pod = Pod::new();
    probe(&mut pod, 40);
    // After a stall, a ticker sends what it owes at once, and then goes on as before.
    pod.wait(1.5);
    pod.call(INGRESS, HTTP, 110, 150);
    pod.call(INGRESS, HTTP, 110, 150);
    pod.wait(0.5);
    probe(&mut pod, 10);
    pod.wait(6.0);
    probe(&mut pod, 3);
    let connection = pod.connect(INGRESS, HTTP);
    pod.receive(connection, 110);
    pod.wait(0.3);
    assert_eq!(pod.idle_for(), None);
    assert!(pod.judgement().is_midway);

    pod.wait(5.0);
    assert_eq!(pod.idle_for(), Some(0.0));
}

#[test]
fn a_request_in_flight_beside_a_heartbeat_counts() {
    let mut pod = Pod::new();
    probe(&mut pod, 40);
    let connection = pod.connect(INGRESS, HTTP);
    pod.receive(connection, 500);
    assert_eq!(pod.idle_for(), Some(0.0));
}

#[test]
fn two_monitors_on_one_connection_stay_known_when_samples_merge_them() {
    let mut pod = Pod::new();
    let connection = pod.connect(INGRESS, HTTP);
    for round in 0..60 {
        if round == 10 {
            pod.sample_every = seconds(13.0);
        }
        pod.exchange(connection, 100, 200);
        pod.wait(4.0);
        pod.exchange(connection, 400, 9000);
        pod.wait(6.0);
    }
    assert_eq!(pod.idle_for(), None);
}

#[test]
fn requests_that_follow_one_another_are_use_however_steady() {
    for (keeps_alive, pause) in [(false, 0.0), (false, 0.3), (true, 0.0), (true, 0.3)] {
        let mut pod = Pod::new();
        let kept = keeps_alive.then(|| pod.connect(INGRESS, HTTP));
        for _ in 0..100 {
            let connection = kept.unwrap_or_else(|| pod.connect(INGRESS, HTTP));
            pod.receive(connection, 200);
            pod.wait(1.0);
            pod.send(connection, 500);
            if !keeps_alive {
                pod.close(connection);
            }
            pod.wait(pause);
        }
        assert!(
            pod.idle_for().is_some_and(|idle| idle < 3.0),
            "{keeps_alive} {pause}"
        );
    }
}

#[test]
fn the_kubelets_probes_never_count_and_another_heartbeat_of_their_period_may() {
    let probes = vec![Probe {
        port: HTTP,
        period: seconds(1.0),
    }];
    let mut pod = Pod::with(PodProfile {
        probes,
        ..PodProfile::default()
    });
    pod.rules.ignores_heartbeats = false;
    probe(&mut pod, 20);
    assert_eq!(pod.idle_for(), None);
    for _ in 0..20 {
        pod.call(address(2), HTTP, 110, 150);
        probe(&mut pod, 1);
    }
    assert_eq!(pod.idle_for(), Some(1.0));
}

#[test]
fn a_probe_out_of_its_rhythm_counts_only_where_a_service_could_have_brought_a_person() {
    for (port, counts) in [(HTTP, true), (METRICS, false)] {
        let period = seconds(10.0);
        let mut pod = Pod::with(PodProfile {
            probes: vec![Probe { port, period }],
            ..PodProfile::default()
        });
        for pause in [10.0; 12].into_iter().chain([4.0, 6.0, 10.0]) {
            pod.call(INGRESS, port, 110, 150);
            pod.wait(pause);
        }
        assert_eq!(pod.idle_for().is_some(), counts, "{port}");

        pod.call(address(2), port, 110, 150);
        pod.wait(1.0);
        assert_eq!(pod.idle_for(), Some(1.0), "another caller always counts");
    }
}

#[test]
fn a_server_that_wipes_its_counters_still_shows_a_person_among_its_probes() {
    let call = |pod: &mut Pod| {
        let connection = pod.connect(INGRESS, HTTP);
        let socket = pod.socket(connection);
        (socket.peer_port, socket.last_received, socket.last_sent) = (0, Time::ZERO, Time::ZERO);
        pod.close(connection);
    };
    let mut pod = Pod::new();
    for round in 0..40 {
        call(&mut pod);
        pod.wait(4.0);
        if round == 30 {
            assert_eq!(pod.idle_for(), None);
            call(&mut pod);
        }
        pod.wait(6.0);
    }
    assert_eq!(pod.idle_for(), Some(96.0));
}
