//! The counters of real programs, as an agent read them on the test cluster. `RECORD=1 tests/workloads`
//! rewrites them. Each is named for its situation and its pod, and ends when that was over.

use crate::{
    Time,
    triggers::connections::{
        CpuTime, Limits, PodProfile, Rules, ServicePort, Socket, SocketState, Source, Tracker,
        Volume, judge,
    },
};
use std::{collections::BTreeMap, fs, net::IpAddr, str::FromStr, time::Duration};

const FOLDER: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/src/tests/connections/recordings"
);
/// All callers from outside a group had the node's address.
const NODE: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(10, 200, 0, 1));
/// As in the situations.
const COOLDOWN: Duration = Duration::from_mins(1);
/// Less than in the situations. Sampled less often, a tab's pings are known later, and its recording would end too soon.
const TABS_MAX_IDLE: Duration = Duration::from_mins(1);
/// A node with many pods samples each less often than the test cluster did.
const SAMPLE_PERIODS: [u64; 3] = [0, 5, 12];

fn next<'a, T: FromStr>(words: &mut impl Iterator<Item = &'a str>) -> T {
    words.next().unwrap().parse().ok().unwrap()
}

/// The reverse of its `Display`.
fn socket<'a>(words: &mut impl Iterator<Item = &'a str>) -> Socket {
    Socket {
        cookie: next(words),
        port: next(words),
        peer: next(words),
        peer_port: next(words),
        state: match words.next().unwrap() {
            "Established" => SocketState::Established,
            "PeerClosed" => SocketState::PeerClosed,
            _ => SocketState::PodClosed,
        },
        is_foreign: words.next() == Some("1"),
        has_queued_data: words.next() == Some("1"),
        volume: Volume {
            received: next(words),
            segments: next(words),
            sent: next(words),
        },
        segments_sent: next(words),
        last_received: Time::from_millis(next(words)),
        last_sent: Time::from_millis(next(words)),
    }
}

/// At each sample: the time since the start, and for how long the pod had then been idle.
fn replay(name: &str, sample_period: u64) -> Vec<(Duration, Duration)> {
    let recording = fs::read_to_string(format!("{FOLDER}/{name}.txt")).unwrap();
    let mut lines = recording.lines().map(|line| line.split(' '));
    let mut head = lines.next().unwrap().skip(2);
    let profile = PodProfile {
        addresses: vec![next(&mut head)],
        calls_itself: head.next() == Some("1"),
        ..PodProfile::default()
    };
    let (start, limits) = (Time::from_mins(1), Limits::for_one_of(1));
    let mut tracker = Tracker::new(profile, limits, start);
    let mut rules = Rules::default();
    if name.starts_with("forgotten-") {
        rules.max_idle = TABS_MAX_IDLE;
    }
    let port = |on_pod| ServicePort {
        name: "".into(),
        number: 80,
        on_pod,
        is_http: on_pod == 8080,
    };
    let ports = [8080, 5432, 6379].map(port);
    let source = |address: IpAddr, _| match address == NODE || address.is_loopback() {
        true => Source::Unknown,
        false => Source::Inside,
    };

    let (mut listeners, mut sockets) = (Vec::new(), BTreeMap::new());
    let (mut idleness, mut next_sample) = (Vec::new(), Time::ZERO);
    for mut words in lines {
        let now = Time::from_millis(next(&mut words));
        match words.next().unwrap() {
            "listen" => listeners.push(next(&mut words)),
            "open" => {
                let socket = socket(&mut words);
                sockets.insert(socket.cookie, socket);
            }
            "close" => {
                let socket = socket(&mut words);
                sockets.remove(&socket.cookie);
                tracker.close(&socket, now);
            }
            _ if now < next_sample => {}
            _ => {
                next_sample = now + Duration::from_secs(sample_period);
                tracker.begin_sample(limits, now);
                listeners
                    .iter()
                    .for_each(|port| tracker.sample_listener(*port, now));
                sockets
                    .values()
                    .for_each(|socket| tracker.sample_connection(socket, now));
                let used = Duration::from_micros(next(&mut words));
                let is_ready = words.next() == Some("1");
                let waited =
                    Duration::from_micros(words.next().map_or(0, |micros| micros.parse().unwrap()));
                tracker.end_sample(Some(CpuTime { used, waited }), is_ready, now);

                let judgement = judge(&tracker.activity(now), &ports, &rules, source);
                let last_work = judgement.work.and_then(|work| Some(work.last?.age));
                let uses = judgement.uses.iter().map(|found| found.idle_for);
                idleness.push((
                    now - start,
                    uses.chain(last_work).fold(now - start, Duration::min),
                ));
            }
        }
    }
    idleness
}

/// Asserts something of each recording whose name has one of these beginnings, at each period.
fn check(kinds: &[&str], count: usize, holds: impl Fn(&[(Duration, Duration)]) -> bool) {
    let files = fs::read_dir(FOLDER)
        .unwrap()
        .map(|file| file.unwrap().path());
    let names = files.map(|path| path.file_stem().unwrap().to_str().unwrap().to_owned());
    let names: Vec<_> = names
        .filter(|name| kinds.iter().any(|kind| name.starts_with(kind)))
        .collect();

    let mut failures = Vec::new();
    for (name, period) in names
        .iter()
        .flat_map(|name| SAMPLE_PERIODS.map(|period| (name, period)))
    {
        let idleness = replay(name, period);
        let tenth = idleness.iter().step_by(idleness.len() / 20 + 1);
        let seconds = Vec::from_iter(tenth.map(|(time, idle)| (time.as_secs(), idle.as_secs())));
        failures.extend(
            (!holds(&idleness)).then(|| format!("{name}, sampled every {period} s: {seconds:?}")),
        );
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(names.len(), count);
}

#[test]
fn real_programs_that_are_idle_or_have_a_forgotten_tab_come_to_rest() {
    check(&["idle-", "forgotten-"], 10, |idleness| {
        idleness.last().unwrap().1 >= COOLDOWN * 3 / 4
    });
}

#[test]
fn real_programs_are_never_idle_for_a_cooldown_during_their_last_three_minutes_of_work() {
    let kinds = [
        "rq-",
        "celery-",
        "jupyter-",
        "streamlit-",
        "port-forward",
        "back-to-back",
        "exec",
    ];
    check(&kinds, 9, |idleness| {
        let began = idleness.last().unwrap().0.saturating_sub(3 * COOLDOWN);
        idleness
            .iter()
            .all(|(time, idle)| *idle.min(&time.saturating_sub(began)) < COOLDOWN)
    });
}
