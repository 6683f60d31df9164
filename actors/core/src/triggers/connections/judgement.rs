//! Applies a trigger's rules to what an agent has seen of one pod.

use super::{
    activity::{Activity, Caller, CallerActivity, Heartbeat},
    rules::{Ports, Rules, ServicePort},
};
use std::{net::IpAddr, time::Duration};

/// Whose an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<'a> {
    /// The workload's own, its application's or Elasti's. Such a caller never counts.
    Inside,
    /// That of a pod in this namespace.
    PodIn(&'a str),
    /// Nobody's that is known.
    Unknown,
}

/// The callers of one pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    /// The last use by each that counts, the latest first.
    pub uses: Vec<Use>,
    /// The heartbeats that were passed over.
    pub heartbeats: Vec<(Caller, Heartbeat)>,
}

/// Use of a pod. The fields are in the order in which uses are sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    /// How long ago it ended. It is zero while it goes on.
    pub idle_for: Duration,
    /// What it is.
    pub kind: UseKind,
    /// How long ago it last carried data.
    pub age: Duration,
    /// Whose it is, unless the agent had no room to remember.
    pub caller: Option<Caller>,
}

/// The ways in which a pod is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UseKind {
    /// A request has not been answered, or its answer is still being sent.
    InFlight,
    /// A connection is open to a port that is not HTTP.
    Session,
    /// A request has been answered, the pod has pushed data, or a session has ended.
    Request,
}

/// `source` is given a caller's address, and how long ago it was last active.
pub fn judge<'a>(
    activity: &Activity,
    service_ports: &[ServicePort],
    rules: &Rules,
    source: impl Fn(IpAddr, Duration) -> Source<'a>,
) -> Judgement {
    let ports = Ports {
        of_services: service_ports,
        of_containers: &activity.named_ports,
    };
    let is_ignored = |caller: Caller, age| {
        let namespace = match source(caller.address, age) {
            Source::Inside => return true,
            Source::PodIn(namespace) => Some(namespace),
            Source::Unknown => None,
        };
        let mut ignore = rules.ignore.iter();
        ignore.any(|rule| rule.matches(caller, namespace, ports))
    };

    let mut judgement = Judgement::default();
    for seen in &activity.callers {
        let has_sessions = ports.has_sessions(seen.caller.map(|caller| caller.port));
        let counts = |found: &Use| !seen.caller.is_some_and(|who| is_ignored(who, found.age));
        let last_use = last_use(seen, has_sessions, rules).filter(counts);
        judgement.uses.extend(last_use);

        let heartbeat = seen.caller.zip(seen.heartbeat).filter(|(caller, _)| {
            rules.ignores_heartbeats && !is_ignored(*caller, seen.last_beat.unwrap_or_default())
        });
        judgement.heartbeats.extend(heartbeat);
    }
    judgement.uses.sort();
    judgement
}

fn last_use(seen: &CallerActivity, has_sessions: bool, rules: &Rules) -> Option<Use> {
    let ended = |age| Use {
        idle_for: age,
        kind: UseKind::Request,
        age,
        caller: seen.caller,
    };
    // What is open goes on counting until it has been silent for too long.
    let open = |kind, age: Duration| Use {
        idle_for: age.saturating_sub(rules.max_idle),
        kind,
        ..ended(age)
    };

    let last_beat = seen.last_beat.filter(|_| !rules.ignores_heartbeats);
    let mut uses = Vec::from_iter(seen.last_use.into_iter().chain(last_beat).map(ended));
    uses.extend(seen.in_flight.map(|age| open(UseKind::InFlight, age)));
    if has_sessions {
        let pinging = last_beat.filter(|_| seen.is_pinging);
        let silences = seen.session.into_iter().chain(pinging);
        uses.extend(silences.map(|age| open(UseKind::Session, age)));
        uses.extend(seen.closed_session.map(|session| {
            let lapsed = session.last_data.saturating_sub(rules.max_idle);
            ended(session.closed.max(lapsed))
        }));
    }
    uses.into_iter().min()
}
