//! What an agent tells the operator of one pod. It travels as JSON, between releases too.
//!
//! Every time in it is an age, so that the two clocks need not agree.

use super::socket::Socket;
use serde::{Deserialize, Serialize};
use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

/// The answer to `GET /activity`.
pub type Report = Result<Activity, Unwatched>;

/// Why an agent can say nothing of a pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unwatched {
    /// The agent has not heard of the pod, or of an ElastiService that selects it.
    NotSelected,
    /// The pod shares its node's sockets.
    HostNetwork,
    /// No network namespace on the node has the pod's address.
    NoNamespace,
    /// Several have.
    SeveralNamespaces,
    /// The kernel has refused something, with this error.
    Failed(String),
}

/// Who has called one pod, and what it has done by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// For how long no caller can have been missed.
    pub known_for: Duration,
    /// Why one could have been before that.
    pub gap: Gap,
    /// Each caller that is remembered.
    pub callers: Vec<CallerActivity>,
    /// The ports that the pod's containers give names to.
    pub named_ports: Vec<NamedPort>,
    /// Nothing has been seen to listen in the pod.
    #[serde(default)]
    pub has_no_listener: bool,
    /// The pod's work, unless its cgroup cannot be read.
    #[serde(default)]
    pub work: Option<Work>,
}

/// What a pod does with no caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Work {
    /// The last time that the pod was seen working.
    pub last: Option<Worked>,
    /// The pod is active now, and it is too soon to tell whether that is work.
    pub is_undecided: bool,
    /// What `last` would be if only CPU were a sign.
    pub last_by_cpu: Option<Worked>,
    /// What `is_undecided` would be if only CPU were a sign.
    pub is_undecided_by_cpu: bool,
    /// The pod's working set, in bytes.
    pub memory: u64,
    /// The largest that it has been lately.
    pub peak_memory: u64,
    /// The CPU that the pod uses when idle, in millicores.
    pub idle_cpu: u32,
}

impl Work {
    /// The same pod's work, with its talk left out.
    pub(super) fn by_cpu(self) -> Self {
        Self {
            last: self.last_by_cpu,
            is_undecided: self.is_undecided_by_cpu,
            ..self
        }
    }
}

/// A time at which a pod was working.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worked {
    /// How long ago that was.
    pub age: Duration,
    /// What showed it.
    pub sign: Sign,
}

/// What shows that a pod is working.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sign {
    /// The pod's use of CPU.
    Cpu {
        /// What the pod uses, in millicores.
        used: u32,
        /// The most that would have counted as idle.
        idle: u32,
    },
    /// The pod spends most of its time waiting for a CPU.
    Starved {
        /// What the pod gets, in millicores.
        used: u32,
    },
    /// The pod keeps talking to this address, and is not just polling it.
    Calls(SocketAddr),
}

/// Why callers may have been missed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gap {
    /// The agent had not begun to watch the pod, or one of its ports.
    NotWatching,
    /// The kernel dropped the news of a connection's end.
    MessagesLost,
    /// The pod had more connections than the agent follows.
    Overloaded,
}

/// A container's port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedPort {
    /// The port's name.
    pub name: Box<str>,
    /// The port's number.
    pub port: u16,
}

/// An address, and the pod's port that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Caller {
    /// The address.
    pub address: IpAddr,
    /// The port.
    pub port: u16,
}

impl Caller {
    /// Whether the caller came through `kubectl port-forward`.
    pub fn is_port_forward(self) -> bool {
        self.address.is_loopback()
    }

    pub(super) fn of(socket: &Socket) -> Self {
        Self {
            address: socket.peer,
            port: socket.port,
        }
    }
}

/// What one caller has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CallerActivity {
    /// Who it is. Without one, this stands for all the callers for whom there was no room.
    pub caller: Option<Caller>,
    /// The caller's last exchange that was no heartbeat, or the last data that the pod pushed to it.
    pub last_use: Option<Duration>,
    /// The caller's last heartbeat, other than the kubelet's probes.
    pub last_beat: Option<Duration>,
    /// The heartbeat that it has kept up for longest, if it still has one.
    pub heartbeat: Option<Heartbeat>,
    /// If it waits for an answer, or is being sent one: the last data on that connection.
    pub in_flight: Option<Duration>,
    /// If it has an open connection that does not just ping: the last data on that.
    pub session: Option<Duration>,
    /// The last such connection to have ended.
    pub closed_session: Option<ClosedSession>,
    /// If it has an open connection that only pings: the last other data on that.
    pub stream: Option<Duration>,
    /// The caller has an open connection whose last exchange was a heartbeat.
    pub is_pinging: bool,
    /// The caller's requests are a page's polling, and have been left out of the rest.
    pub is_polling: bool,
    /// One of the caller's heartbeats is in flight.
    pub is_beating: bool,
    /// One of the caller's heartbeats is a kubelet's probe, so its address is the node's.
    pub is_probing: bool,
}

/// Short exchanges of about one size, at a steady period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The period.
    pub period: Duration,
    /// The age of the first.
    pub age: Duration,
}

/// A connection that ended after a silence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClosedSession {
    /// The session's end.
    pub closed: Duration,
    /// The session's last data.
    pub last_data: Duration,
}
