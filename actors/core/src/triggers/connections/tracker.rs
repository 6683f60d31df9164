//! Follows one pod's callers and its work, in bounded memory.

use super::{
    activity::{Activity, Caller, CallerActivity, ClosedSession, Gap},
    background::Background,
    connection::{Connection, ConnectionActivity},
    exchange::SHORT,
    heartbeats::Heartbeats,
    pod::PodProfile,
    socket::Socket,
    work::{CpuTime, WorkMeter},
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
    pod: PodProfile,
    limits: Limits,
    work: WorkMeter,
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

/// What a socket is to its pod.
enum Role {
    /// A caller's connection, as seen from the pod's end.
    Called(Socket),
    /// The pod has opened the connection.
    Outgoing,
    /// Both ends are the pod's own.
    Internal,
}

#[derive(Debug, Default)]
struct History {
    heartbeats: Heartbeats,
    background: Background,
    closed_session: Option<SessionEnd>,
}

#[derive(Clone, Copy, Debug)]
struct SessionEnd {
    closed: Time,
    last_data: Time,
}

impl History {
    /// Beside a stream that only pings, steady requests are those of the same forgotten tab.
    fn excuse_polling(&self, activity: &mut CallerActivity, now: Time) {
        activity.is_polling = activity.stream.is_some() && self.background.is_steady();
        if activity.is_polling {
            let last_use = self
                .background
                .last_burst()
                .max(self.heartbeats.last_long_use());
            activity.last_use = last_use.map(|at| now.saturating_sub(at));
            activity.is_beating |= activity.in_flight.take_if(|age| *age < SHORT).is_some();
            (activity.session, activity.closed_session) = (None, None);
        }
    }

    fn last_seen(&self) -> Option<Time> {
        let closed = self.closed_session.map(|session| session.closed);
        let exchanges = self.heartbeats.last_use().max(self.heartbeats.last_beat());
        exchanges.max(closed)
    }
}

impl Tracker {
    /// The tracker knows nothing yet.
    pub fn new(pod: PodProfile, limits: Limits, now: Time) -> Self {
        Self {
            work: WorkMeter::new(pod.cpu_limit),
            pod,
            limits,
            ports: BTreeSet::new(),
            connections: HashMap::new(),
            callers: BTreeMap::new(),
            last_forgotten: None,
            known_since: now,
            gap: Gap::NotWatching,
        }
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
        let socket = &match self.role(socket, socket.is_foreign) {
            Role::Called(socket) => socket,
            Role::Outgoing if self.connections() < self.limits.connections => {
                return self.work.outgoing.sample(socket);
            }
            Role::Outgoing => return self.note_gap(Gap::Overloaded, now),
            Role::Internal => return,
        };
        let known = self.connections.remove(&socket.cookie);
        if self.connections() >= self.limits.connections {
            return self.note_gap(Gap::Overloaded, now);
        }
        let mut connection = known.unwrap_or_else(|| Connection::new(socket));
        if connection.has_news(socket) {
            self.work.outgoing.note_caller(socket, now);
            let history = self.history(connection.caller);
            history.background.count(connection.new_requests(socket));
            connection.sample(socket, now, &mut history.heartbeats);
        } else {
            connection.sample_unchanged(socket, now);
        }
        self.connections.insert(socket.cookie, connection);
    }

    /// Ends a sample. There is no `cpu_time` if the pod's cgroup cannot be read.
    pub fn end_sample(&mut self, cpu_time: Option<CpuTime>, is_ready: bool, now: Time) {
        if cpu_time.is_some() && !self.work.is_measuring() {
            self.note_gap(Gap::NotWatching, now);
        }
        self.work.end_sample(cpu_time, is_ready, now);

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
            history
                .background
                .end_sample(history.heartbeats.last_use(), now);
        }
        self.connections.shrink_to(2 * self.connections.len());
    }

    /// Takes in the last counters of a socket that has closed.
    pub fn close(&mut self, socket: &Socket, now: Time) {
        // The news of a close does not say whose the socket was. So a short connection on loopback is
        // known for a port-forward only in a pod that has nothing else to make one.
        let is_forwarded = self.connections.contains_key(&socket.cookie)
            || (!self.pod.calls_itself && self.ports.contains(&socket.peer_port));
        let socket = &match self.role(socket, is_forwarded) {
            Role::Called(socket) => socket,
            Role::Outgoing => return self.work.outgoing.close(socket),
            Role::Internal => return,
        };
        self.work.outgoing.note_caller(socket, now);
        let known = self.connections.remove(&socket.cookie);
        let mut connection = known.unwrap_or_else(|| Connection::new(socket));
        let history = self.history(connection.caller);
        history.background.count(connection.new_requests(socket));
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
        self.connections.len() + self.work.outgoing.connections()
    }

    /// What each caller has done, as of the last sample.
    pub fn activity(&self, now: Time) -> Activity {
        let age = |time: Time| now.saturating_sub(time);
        let probes = self.probe_rhythms();
        let describe = |(caller, history): (&Caller, &History)| {
            let is_probe = |index| probes.contains(&(*caller, index));
            let activity = CallerActivity {
                last_use: history.heartbeats.last_use().map(age),
                last_beat: history.heartbeats.last_beat_except(is_probe).map(age),
                heartbeat: history.heartbeats.oldest(now),
                is_probing: probes.iter().any(|(prober, _)| prober == caller),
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
            if connection.is_stream() {
                keep_shorter(&mut activity.stream, silence);
            }
            match connection.activity {
                ConnectionActivity::InFlight => keep_shorter(&mut activity.in_flight, silence),
                ConnectionActivity::Silent => keep_shorter(&mut activity.session, silence),
                ConnectionActivity::Pinging => activity.is_pinging = true,
                ConnectionActivity::Beating => activity.is_beating = true,
                ConnectionActivity::Stream | ConnectionActivity::Closing => {}
            }
        }
        for (activity, history) in callers.values_mut().zip(self.callers.values()) {
            history.excuse_polling(activity, now);
        }
        let others = Some(others).filter(|others| *others != CallerActivity::default());
        Activity {
            known_for: age(self.known_since),
            gap: self.gap,
            callers: callers.into_values().chain(others).collect(),
            named_ports: Vec::new(),
            has_no_listener: self.ports.is_empty(),
            work: self.work.work(now),
        }
    }

    /// The rhythm of each of the kubelet's probes, by its caller and its index. The node's address does
    /// not tell, since a NodePort's callers have it too. But a probe begins with its pod, so of the rhythms
    /// that have its port and its period, it is the oldest.
    fn probe_rhythms(&self) -> Vec<(Caller, usize)> {
        let mut found = Vec::new();
        for probe in &self.pod.probes {
            let callers = self
                .callers
                .iter()
                .filter(|(caller, _)| caller.port == probe.port);
            let rhythms = callers.flat_map(|(caller, history)| {
                let alike = history.heartbeats.like_probe(probe.period);
                alike.map(|(first_beat, index)| (first_beat, (*caller, index)))
            });
            let oldest = rhythms.filter(|(_, rhythm)| !found.contains(rhythm)).min();
            found.extend(oldest.map(|(_, rhythm)| rhythm));
        }
        found
    }

    /// A mesh's sidecar takes each caller's connection on a port of its own, and that one counts. The
    /// connections between it and the program come from loopback, from an address such as Istio's `::6`,
    /// or from the pod's own.
    ///
    /// For a port-forward, the container runtime dials loopback from within the pod's network. Both
    /// ends are then in the samples, and only the runtime's shows that it is foreign.
    fn role(&self, socket: &Socket, is_foreign: bool) -> Role {
        let peer = socket.peer;
        let is_local = match peer {
            IpAddr::V4(address) => address.is_loopback() || address.is_unspecified(),
            IpAddr::V6(address) => address.to_bits() <= u128::from(u16::MAX),
        };
        match self.ports.contains(&socket.port) {
            false if is_foreign && peer.is_loopback() => Role::Called(socket.mirrored()),
            _ if is_local || self.pod.addresses.contains(&peer) => Role::Internal,
            true => Role::Called(*socket),
            false => Role::Outgoing,
        }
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
