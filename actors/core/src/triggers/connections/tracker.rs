//! Follows the connections that reach one pod, in bounded memory.

use super::{
    activity::{Activity, Caller, CallerActivity, ClosedSession, Gap},
    connection::{Connection, ConnectionActivity},
    exchange::SHORT,
    heartbeats::Heartbeats,
    socket::Socket,
};
use crate::time::Time;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
    time::Duration,
};

/// What all the pods of a node may have together.
const NODE_CONNECTIONS: usize = 131_072;
const NODE_CALLERS: usize = 8192;
/// The most ports that one pod is known to listen on.
const MAX_PORTS: usize = 1024;
/// The news of a connection's end may come just after a sample that lacks it.
const MAX_ABSENCES: u8 = 2;

/// How much is kept of one pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Open connections. With more, nothing is known of the pod.
    pub connections: usize,
    /// Callers. With more, the one that has been quiet for longest counts as use, whoever it was.
    pub callers: usize,
}

impl Limits {
    /// The share of each of so many pods on one node.
    pub fn for_one_of(pods: usize) -> Self {
        let pods = pods.max(1);
        Self {
            connections: NODE_CONNECTIONS / pods,
            callers: (NODE_CALLERS / pods).clamp(1, 256),
        }
    }
}

/// The tracker is given a sample of all the pod's sockets now and then, and each socket that closes at once.
#[derive(Debug)]
pub struct Tracker {
    own_addresses: Vec<IpAddr>,
    limits: Limits,
    /// A connection to one of these was opened from outside. A port stays after its listener has
    /// gone, since its connections may.
    ports: BTreeSet<u16>,
    connections: HashMap<u64, Connection>,
    callers: BTreeMap<Caller, History>,
    /// The last exchange of any caller that has been forgotten.
    last_forgotten: Option<Time>,
    known_since: Time,
    gap: Gap,
}

#[derive(Debug, Default)]
struct History {
    heartbeats: Heartbeats,
    closed_session: Option<SessionEnd>,
}

#[derive(Clone, Copy, Debug)]
struct SessionEnd {
    closed: Time,
    last_data: Time,
}

impl History {
    fn last_seen(&self) -> Option<Time> {
        let closed = self.closed_session.map(|session| session.closed);
        let exchanges = self.heartbeats.last_use().max(self.heartbeats.last_beat());
        exchanges.max(closed)
    }
}

impl Tracker {
    /// For the pod that has these addresses.
    pub fn new(own_addresses: Vec<IpAddr>, limits: Limits, now: Time) -> Self {
        Self {
            own_addresses,
            limits,
            ports: BTreeSet::new(),
            connections: HashMap::new(),
            callers: BTreeMap::new(),
            last_forgotten: None,
            known_since: now,
            gap: Gap::NotWatching,
        }
    }

    /// Whether the pod has ever been seen to listen.
    pub fn has_listener(&self) -> bool {
        !self.ports.is_empty()
    }

    /// Notes that callers may be missed up to `until`.
    pub fn note_gap(&mut self, gap: Gap, until: Time) {
        if until >= self.known_since {
            (self.known_since, self.gap) = (until, gap);
        }
    }

    /// Begins a sample. Each listener and then each connection must follow.
    pub fn begin_sample(&mut self, limits: Limits, now: Time) {
        self.limits = limits;
        if self.connections.len() > limits.connections {
            self.connections = HashMap::new();
            self.note_gap(Gap::Overloaded, now);
        }
        self.forget_callers_over(limits.callers);
        for connection in self.connections.values_mut() {
            connection.absences += 1;
        }
    }

    /// Takes in a port on which the pod listens.
    pub fn sample_listener(&mut self, port: u16, now: Time) {
        if self.ports.contains(&port) {
            return;
        }
        // Until now, a connection to it has been taken for one that the pod opened.
        self.note_gap(Gap::NotWatching, now);
        if self.ports.len() < MAX_PORTS {
            self.ports.insert(port);
        }
    }

    /// Takes in a socket that is open.
    pub fn sample_connection(&mut self, socket: &Socket, now: Time) {
        if !self.is_from_outside(socket) {
            return;
        }
        let known = self.connections.remove(&socket.cookie);
        if self.connections.len() >= self.limits.connections {
            return self.note_gap(Gap::Overloaded, now);
        }
        let mut connection = known.unwrap_or_else(|| Connection::new(socket));
        if connection.has_news(socket) {
            connection.sample(socket, now, &mut self.history(connection.caller).heartbeats);
        } else {
            connection.sample_unchanged(socket, now);
        }
        self.connections.insert(socket.cookie, connection);
    }

    /// Ends a sample.
    pub fn end_sample(&mut self, now: Time) {
        // A connection that is reset leaves the samples at once, but is announced only when the pod
        // closes it. What it carried last is not known, so it counts as use.
        let vanished = self
            .connections
            .extract_if(|_, connection| connection.absences >= MAX_ABSENCES);
        let callers: BTreeSet<_> = vanished.map(|(_, connection)| connection.caller).collect();
        for caller in callers {
            self.history(caller).heartbeats.record_use(now);
        }
        for history in self.callers.values_mut() {
            history.heartbeats.expire(now);
        }
        self.connections.shrink_to(2 * self.connections.len());
    }

    /// Takes in the last counters of a socket that has closed.
    pub fn close(&mut self, socket: &Socket, now: Time) {
        if !self.is_from_outside(socket) {
            return;
        }
        let known = self.connections.remove(&socket.cookie);
        let mut connection = known.unwrap_or_else(|| Connection::new(socket));
        let history = self.history(connection.caller);
        let was_session = connection.close(socket, now, &mut history.heartbeats);
        history.heartbeats.release(socket.cookie);
        // After a shorter silence, the last exchange says as much, and may yet prove a heartbeat.
        if was_session && now > connection.last_data + SHORT {
            history.closed_session = Some(SessionEnd {
                closed: now,
                last_data: connection.last_data,
            });
        }
    }

    /// How many connections are being followed.
    pub fn connections(&self) -> usize {
        self.connections.len()
    }

    /// What each caller has done, as of the last sample.
    pub fn activity(&self, now: Time) -> Activity {
        let age = |time: Time| now.saturating_sub(time);
        let describe = |(caller, history): (&Caller, &History)| {
            let activity = CallerActivity {
                last_use: history.heartbeats.last_use().map(age),
                last_beat: history.heartbeats.last_beat().map(age),
                heartbeat: history.heartbeats.oldest(now),
                closed_session: history.closed_session.map(|end| ClosedSession {
                    closed: age(end.closed),
                    last_data: age(end.last_data),
                }),
                caller: Some(*caller),
                ..CallerActivity::default()
            };
            (*caller, activity)
        };
        let mut callers: BTreeMap<_, _> = self.callers.iter().map(describe).collect();
        let mut others = CallerActivity {
            last_use: self.last_forgotten.map(age),
            ..CallerActivity::default()
        };

        for connection in self.connections.values() {
            let activity = callers.get_mut(&connection.caller).unwrap_or(&mut others);
            let silence = age(connection.last_data);
            match connection.activity {
                ConnectionActivity::InFlight => keep_shorter(&mut activity.in_flight, silence),
                ConnectionActivity::Silent => keep_shorter(&mut activity.session, silence),
                ConnectionActivity::Pinging => activity.is_pinging = true,
                ConnectionActivity::Closing => {}
            }
        }
        let others = Some(others).filter(|others| *others != CallerActivity::default());
        Activity {
            known_for: age(self.known_since),
            gap: self.gap,
            callers: callers.into_values().chain(others).collect(),
            named_ports: Vec::new(),
        }
    }

    /// A mesh's sidecar takes each caller's connection on a port of its own, and that one counts.
    /// The connections between it and the program come from loopback or the pod's own address.
    fn is_from_outside(&self, socket: &Socket) -> bool {
        let peer = socket.peer;
        self.ports.contains(&socket.port)
            && !(peer.is_loopback() || peer.is_unspecified() || self.own_addresses.contains(&peer))
    }

    fn history(&mut self, caller: Caller) -> &mut History {
        if !self.callers.contains_key(&caller) {
            self.forget_callers_over(self.limits.callers.saturating_sub(1));
        }
        self.callers.entry(caller).or_default()
    }

    fn forget_callers_over(&mut self, limit: usize) {
        while self.callers.len() > limit {
            let all = self.callers.iter();
            let quietest = all
                .map(|(caller, record)| (record.last_seen(), *caller))
                .min();
            if let Some((last_seen, caller)) = quietest {
                self.callers.remove(&caller);
                self.last_forgotten = self.last_forgotten.max(last_seen);
            }
        }
    }
}

fn keep_shorter(shortest: &mut Option<Duration>, other: Duration) {
    *shortest = Some(shortest.map_or(other, |known| known.min(other)));
}
