//! The uses that count, the callers that do not, and the bounds.

use super::pod::{
    HTTP, MAX_IDLE, METRICS, OWN_ADDRESS, PEER, POSTGRES, Pod, RESOLVER, address, seconds,
};
use crate::triggers::connections::{
    Callers, Gap, IgnoreRule, Limits, PodProfile, PortRef, Relayed, SocketState, UseKind,
};

const PERSON: std::net::IpAddr = address(1);

fn kind(pod: &mut Pod) -> UseKind {
    pod.judgement().uses[0].kind
}

#[test]
fn one_request_counts_however_small_and_short() {
    let mut pod = Pod::new();
    assert_eq!(pod.idle_for(), None);
    pod.call(PERSON, HTTP, 1, 0);
    pod.wait(40.0);
    assert_eq!(pod.idle_for(), Some(40.0));
}

#[test]
fn a_kept_alive_http_connection_counts_only_for_its_requests() {
    let mut pod = Pod::new();
    let connection = pod.connect(PERSON, HTTP);
    pod.exchange(connection, 80, 200);
    pod.wait(50.0);
    assert_eq!(pod.idle_for(), Some(50.0));
    pod.close(connection);
    assert_eq!(pod.idle_for(), Some(50.0));
}

#[test]
fn a_request_counts_until_it_is_answered_or_given_up() {
    let endings: [fn(&mut Pod, u64); 2] = [
        |pod, connection| pod.send(connection, 10),
        |pod, connection| pod.close(connection),
    ];
    for end in endings {
        let mut pod = Pod::new();
        let connection = pod.connect(PERSON, HTTP);
        pod.exchange(connection, 80, 200);
        pod.wait(1.0);
        pod.receive(connection, 80);
        pod.wait(600.0);
        assert_eq!(pod.idle_for(), Some(0.0));
        assert_eq!(kind(&mut pod), UseKind::InFlight);
        pod.socket(connection).state = SocketState::PeerClosed;
        assert_eq!(pod.idle_for(), Some(0.0));

        end(&mut pod, connection);
        pod.wait(10.0);
        assert_eq!(pod.idle_for(), Some(10.0));
    }
}

#[test]
fn a_stalled_download_counts_and_so_does_each_push() {
    let mut pod = Pod::new();
    let connection = pod.connect(PERSON, HTTP);
    pod.exchange(connection, 80, 200);
    pod.socket(connection).has_queued_data = true;
    pod.wait(100.0);
    assert_eq!(pod.idle_for(), Some(0.0));

    // However steady they are, these are too large for pings.
    pod.socket(connection).has_queued_data = false;
    for _ in 0..20 {
        pod.send(connection, 500);
        pod.wait(5.0);
    }
    assert_eq!(pod.idle_for(), Some(5.0));
}

#[test]
fn a_session_counts_until_it_ends_or_has_been_silent_for_too_long() {
    let session = || {
        let mut pod = Pod::new();
        pod.sample_every = seconds(30.0);
        let connection = pod.connect(PERSON, POSTGRES);
        pod.exchange(connection, 80, 400);
        pod.wait(3600.0);
        (pod, connection)
    };
    let (mut pod, connection) = session();
    assert_eq!(pod.idle_for(), Some(0.0));
    assert_eq!(kind(&mut pod), UseKind::Session);
    pod.close(connection);
    pod.wait(20.0);
    assert_eq!(pod.idle_for(), Some(20.0));

    let (mut pod, connection) = session();
    pod.wait(MAX_IDLE.as_secs_f64());
    assert_eq!(pod.idle_for(), Some(3600.0));
    pod.close(connection);
    assert_eq!(pod.idle_for(), Some(3600.0));
}

#[test]
fn the_pods_own_connections_and_its_peers_do_not_count() {
    let mut pod = Pod::new();
    let outgoing = pod.connect(PERSON, 43_210);
    pod.exchange(outgoing, 100, 100);
    for inside in [
        OWN_ADDRESS,
        [127, 0, 0, 6].into(),
        "::6".parse().unwrap(),
        PEER,
    ] {
        pod.call(inside, HTTP, 80, 200);
        pod.connect(inside, POSTGRES);
    }
    pod.wait(5.0);
    pod.close(outgoing);
    assert_eq!(pod.idle_for(), None);
}

#[test]
fn a_connection_that_ends_at_once_with_no_request_does_not_count() {
    let mut pod = Pod::new();
    let connection = pod.connect(PERSON, POSTGRES);
    pod.send(connection, 80);
    pod.close(connection);
    assert_eq!(pod.idle_for(), None);
}

/// The end of a connection that someone in the pod's network has made to loopback.
fn dial_loopback(pod: &mut Pod, port: u16, is_foreign: bool) -> u64 {
    let connection = pod.connect([127, 0, 0, 1].into(), 43_210);
    (
        pod.socket(connection).peer_port,
        pod.socket(connection).is_foreign,
    ) = (port, is_foreign);
    pod.send(connection, 80);
    pod.receive(connection, 200);
    connection
}

#[test]
fn a_port_forward_is_a_caller_and_the_pods_own_calls_to_loopback_are_not() {
    for callers in [Callers::All, Callers::PortForwards] {
        let mut pod = Pod::with(PodProfile {
            calls_itself: true,
            ..PodProfile::default()
        });
        pod.rules.callers = callers;
        let own = dial_loopback(&mut pod, POSTGRES, false);
        pod.wait(100.0);
        pod.close(own);
        assert_eq!(pod.idle_for(), None);

        let forwarded = dial_loopback(&mut pod, POSTGRES, true);
        pod.wait(100.0);
        assert_eq!(
            (pod.idle_for(), kind(&mut pod)),
            (Some(0.0), UseKind::Session)
        );
        // The news of a close does not say whose it was.
        pod.socket(forwarded).is_foreign = false;
        pod.close(forwarded);
        pod.wait(20.0);
        pod.call(PERSON, HTTP, 80, 200);
        assert_eq!(
            pod.idle_for(),
            Some(if callers == Callers::All { 0.0 } else { 20.0 })
        );
    }
}

#[test]
fn a_short_call_on_loopback_is_a_port_forward_if_nothing_in_the_pod_could_have_made_it() {
    for calls_itself in [false, true] {
        let mut pod = Pod::with(PodProfile {
            calls_itself,
            ..PodProfile::default()
        });
        let connection = dial_loopback(&mut pod, HTTP, false);
        pod.close(connection);
        assert_eq!(pod.idle_for(), (!calls_itself).then_some(0.0));
    }
}

#[test]
fn a_resolvers_connections_count_as_those_of_its_callers() {
    let relayed = |address, is_open, age| Relayed {
        address: Some(address),
        is_open,
        age: seconds(age),
    };
    let pool = relayed(PEER, true, 0.0);
    for (callers, idle_for) in [
        (vec![], None),
        (vec![pool], None),
        (vec![pool, relayed(address(100), true, 0.0)], None),
        (vec![pool, relayed(PERSON, false, 500.0)], Some(500.0)),
        (vec![pool, relayed(PERSON, true, 500.0)], Some(0.0)),
    ] {
        let mut pod = Pod::new();
        pod.rules.ignore = vec![IgnoreRule {
            namespace: Some("monitoring".into()),
            ..IgnoreRule::default()
        }];
        pod.resolver = callers;
        let connection = pod.connect(RESOLVER, POSTGRES);
        pod.exchange(connection, 80, 200);
        pod.wait(10.0);
        assert_eq!(pod.idle_for(), idle_for, "{:?}", pod.resolver);
        let uses = pod.judgement().uses;
        assert!(
            uses.iter()
                .all(|found| found.caller.unwrap().address == PERSON)
        );
    }
}

#[test]
fn an_ignore_rule_matches_the_callers_that_meet_all_its_conditions() {
    let port = |port| IgnoreRule {
        port: Some(port),
        ..IgnoreRule::default()
    };
    let monitoring = IgnoreRule {
        namespace: Some("monitoring".into()),
        ..IgnoreRule::default()
    };
    let range = IgnoreRule {
        range: "10.0.0.0/30".parse().ok(),
        ..IgnoreRule::default()
    };
    let both = IgnoreRule {
        port: Some(PortRef::Number(METRICS)),
        ..monitoring.clone()
    };
    let callers = [(1, HTTP), (1, METRICS), (100, HTTP), (100, METRICS)];
    for (rule, counted) in [
        (port(PortRef::Name("metrics".into())), [1, 0, 1, 0]),
        (port(PortRef::Name("http".into())), [0, 1, 0, 1]),
        (port(PortRef::Number(80)), [0, 1, 0, 1]),
        (port(PortRef::Number(HTTP)), [0, 1, 0, 1]),
        (port(PortRef::Name("other".into())), [1, 1, 1, 1]),
        (monitoring, [1, 1, 0, 0]),
        (range, [0, 0, 1, 1]),
        (both, [1, 1, 1, 0]),
    ] {
        let uses = callers.map(|(number, port)| {
            let mut pod = Pod::new();
            pod.rules.ignore = vec![rule.clone()];
            pod.call(address(number), port, 80, 200);
            pod.judgement().uses.len()
        });
        assert_eq!(uses, counted, "{rule:?}");
    }
}

#[test]
fn a_connection_that_vanishes_unannounced_counts() {
    let mut pod = Pod::new();
    let connection = pod.connect(PERSON, HTTP);
    pod.wait(100.0);
    pod.sockets.remove(&connection);
    pod.wait(5.0);
    assert!(pod.idle_for().unwrap() < 5.0);
    assert_eq!(pod.tracker.connections(), 0);
}

#[test]
fn nothing_is_known_from_before_a_port_was_seen_or_a_gap_ended() {
    let mut pod = Pod::new();
    pod.wait(99.0);
    assert_eq!(pod.activity().known_for, seconds(100.0));
    pod.tracker.sample_listener(81, pod.now);
    pod.wait(3.0);
    assert_eq!(pod.activity().known_for, seconds(3.0));

    pod.tracker.note_gap(Gap::MessagesLost, pod.now);
    pod.wait(2.0);
    let activity = pod.activity();
    assert_eq!(
        (activity.known_for, activity.gap),
        (seconds(2.0), Gap::MessagesLost)
    );
}

#[test]
fn a_flood_stays_within_the_limits_and_never_looks_idle() {
    let mut pod = Pod::new();
    pod.limits = Limits {
        connections: 50,
        callers: 8,
    };
    pod.rules.ignore = vec![IgnoreRule {
        namespace: Some("monitoring".into()),
        ..IgnoreRule::default()
    }];
    pod.wait(10.0);

    // The ignored callers push the person out, whose request still counts.
    pod.call(PERSON, HTTP, 80, 200);
    pod.wait(7.0);
    (100..108).for_each(|number| pod.call(address(number), HTTP, 80, 200));
    assert_eq!(pod.idle_for(), Some(7.0));

    for number in 100..=255 {
        pod.connect(address(number), HTTP);
    }
    pod.wait(10.0);
    let activity = pod.activity();
    assert_eq!((pod.tracker.connections(), activity.callers.len()), (50, 9));
    assert_eq!(
        (activity.known_for, activity.gap),
        (seconds(0.0), Gap::Overloaded)
    );
}

#[test]
fn the_pods_of_a_node_share_its_limits() {
    for pods in [1, 50, 250, 5000] {
        let limits = Limits::for_one_of(pods);
        assert!(limits.connections * pods <= 131_072 && limits.callers * pods <= 8192);
    }
    assert!(Limits::for_one_of(110).connections > 1000);
}
