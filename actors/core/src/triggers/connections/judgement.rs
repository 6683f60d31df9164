//! Applies a trigger's rules to what an agent has seen of one pod.

use super::{
    activity::{Activity, Caller, CallerActivity, Heartbeat, Work},
    rules::{Callers, Ports, Rules, ServicePort},
};
use std::{net::IpAddr, time::Duration};

/// Whose an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<'a> {
    /// The workload's own, its application's or the operator's. Such a caller never counts.
    Inside,
    /// A resolver's, which has passed on these callers.
    Resolver(&'a [Relayed]),
    /// That of a pod in this namespace.
    PodIn(&'a str),
    /// Nobody's that is known.
    Unknown,
}

/// The callers from one address, as the resolver that has passed them on knows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relayed {
    /// There is none for all those that the resolver has no room to tell apart.
    pub address: Option<IpAddr>,
    /// A request or a connection is being forwarded now.
    pub is_open: bool,
    /// How long ago one last carried data.
    pub age: Duration,
}

/// The use of one pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    /// The last use by each that counts, the latest first.
    pub uses: Vec<Use>,
    /// The heartbeats that were passed over.
    pub heartbeats: Vec<(Caller, Heartbeat)>,
    /// The pod's work, if that counts and is known.
    pub work: Option<Work>,
    /// Something is under way that is no use so far, but that a stop would cut.
    pub is_midway: bool,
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
    /// A connection is open and only pings, as that of a forgotten tab does.
    Stream,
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
            Source::Resolver(_) | Source::Unknown => None,
        };
        let mut ignore = rules.ignore.iter();
        ignore.any(|rule| rule.matches(caller, namespace, ports))
    };
    // The agent knows what a resolver's connections have done, and the resolver knows whose they are.
    let attribute = |found: Use| {
        let Some(caller) = found.caller else {
            return Some(found).filter(|_| rules.callers == Callers::All);
        };
        if rules.callers == Callers::PortForwards && !caller.is_port_forward() {
            return None;
        }
        let Source::Resolver(relayed) = source(caller.address, found.age) else {
            return Some(found).filter(|_| !is_ignored(caller, found.age));
        };
        let uses = relayed.iter().filter_map(|relayed| {
            let address = relayed.address.unwrap_or(caller.address);
            let caller = Caller { address, ..caller };
            let found = found.by(caller, *relayed);
            // While a workload settles, some of a page's polling comes by way of the resolvers.
            let is_polling =
                |direct: &CallerActivity| direct.caller == Some(caller) && direct.is_polling;
            let is_poll = found.kind == UseKind::Request && activity.callers.iter().any(is_polling);
            (!is_poll && !is_ignored(caller, relayed.age)).then_some(found)
        });
        uses.min()
    };

    let work = activity.work.filter(|_| !rules.ignores_work);
    let work = work.map(|work| {
        if rules.ignores_talk {
            work.by_cpu()
        } else {
            work
        }
    });
    let mut judgement = Judgement {
        work,
        is_midway: work.is_some_and(|work| work.is_undecided),
        ..Judgement::default()
    };
    for seen in &activity.callers {
        // A busy node sends some probes out of their rhythm. At a port that no Service leads to,
        // a NodePort's callers cannot be among them.
        let is_kubelet = seen.is_probing && seen.caller.is_some_and(|node| ports.is_private(node));
        let last_use =
            last_use(seen, ports.has_sessions(seen.caller), rules).filter(|_| !is_kubelet);
        judgement.uses.extend(last_use.and_then(attribute));

        let beat = |age| attribute(Use::ended(seen.caller, age));
        judgement.is_midway |= seen.is_beating && beat(Duration::ZERO).is_some();
        if let Some(heartbeat) = seen.heartbeat.filter(|_| rules.ignores_heartbeats) {
            let caller = beat(seen.last_beat.unwrap_or_default()).and_then(|beat| beat.caller);
            judgement
                .heartbeats
                .extend(caller.map(|caller| (caller, heartbeat)));
        }
    }
    judgement.uses.sort();
    judgement
}

impl Use {
    fn ended(caller: Option<Caller>, age: Duration) -> Self {
        Self {
            idle_for: age,
            kind: UseKind::Request,
            age,
            caller,
        }
    }

    /// As much of a resolver's use as one of its callers can be behind.
    fn by(self, caller: Caller, relayed: Relayed) -> Self {
        match relayed.is_open {
            true => Self {
                caller: Some(caller),
                ..self
            },
            false => Self::ended(Some(caller), self.idle_for.max(relayed.age)),
        }
    }
}

fn last_use(seen: &CallerActivity, has_sessions: bool, rules: &Rules) -> Option<Use> {
    let ended = |age| Use::ended(seen.caller, age);
    // What is open goes on counting until it has been silent for too long.
    let open = |kind, age: Duration| Use {
        idle_for: age.saturating_sub(rules.max_idle),
        kind,
        ..ended(age)
    };

    let last_beat = seen.last_beat.filter(|_| !rules.ignores_heartbeats);
    let mut uses = Vec::from_iter(seen.last_use.into_iter().chain(last_beat).map(ended));
    uses.extend(seen.in_flight.map(|age| open(UseKind::InFlight, age)));
    // A forgotten tab needs no cooldown on top of that.
    uses.extend(seen.stream.map(|age| Use {
        idle_for: if age < rules.max_idle {
            Duration::ZERO
        } else {
            age
        },
        ..open(UseKind::Stream, age)
    }));
    if has_sessions {
        let pinging = last_beat.filter(|_| seen.is_pinging);
        let silences = seen.session.into_iter().chain(pinging);
        uses.extend(silences.map(|age| open(UseKind::Session, age)));
        uses.extend(seen.closed_session.map(|session| {
            let lapsed = session.last_data.saturating_sub(rules.max_idle);
            ended(session.closed.max(lapsed))
        }));
    }
    let latest = uses.into_iter().min()?;
    // A resolver has to know that a sleep has cut a stream, even one that had stopped counting.
    let is_stream = seen.stream.is_some() && latest.kind == UseKind::Request;
    Some(Use {
        kind: if is_stream {
            UseKind::Stream
        } else {
            latest.kind
        },
        ..latest
    })
}
