//! Follows the connections that a pod has opened, and tells polling from other talk.
//!
//! Only the counters at each sample are known, and samples may be many seconds apart. So nothing here
//! looks at single exchanges: polling is what keeps its pace and its size from one slot to the next.

use super::{exchange::SHORT, socket::Socket};
use crate::time::Time;
use std::{
    collections::{HashMap, VecDeque},
    net::SocketAddr,
    ops::RangeInclusive,
    time::Duration,
};

/// A flow that has been silent for longer is not talking.
const TALKING: Duration = Duration::from_secs(3);
/// A flow that has been silent for longer is not even live.
const LIVE: Duration = Duration::from_secs(10);
/// A flow is constant once it has been talking at the ends of so many slots in a row.
const CONSTANT_SLOTS: u8 = 3;
/// Polling leaves at least this long between its requests.
const SHORTEST_PAUSE: Duration = Duration::from_millis(350);
const MAX_POLLING_BYTES_PER_SECOND: f64 = 16_384.0;
/// The kernel's clock for sockets ticks at least this often.
const TICK: Duration = Duration::from_millis(10);
/// How many of the pod's latest answers to its callers are remembered.
const MAX_ANSWERS: usize = 32;
/// The most destinations whose short connections are followed. A new one takes the place of the quietest.
const MAX_DESTINATIONS: usize = 64;
const FORGOTTEN_AFTER: Duration = Duration::from_mins(1);

#[derive(Debug, Default)]
pub(super) struct Outgoing {
    /// The connections that have been in a sample, by their cookies.
    connections: HashMap<u64, Flow>,
    /// All that the closed connections to one address have carried. Each counts as one message.
    destinations: HashMap<SocketAddr, Flow>,
    /// The times in which the pod was answering a caller. What it asked of others then was for that caller.
    answers: VecDeque<RangeInclusive<Time>>,
}

/// A pod's flows at one moment. A slow poll may be caught in either count, but seldom in both.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Talk {
    pub(super) live_flows: u32,
    pub(super) constant_flows: u32,
    /// Some live flow is too young to have shown its pace.
    pub(super) has_young_flow: bool,
    /// The destination of the youngest constant flow.
    pub(super) newest: Option<SocketAddr>,
    /// The destination of a flow that is talking, and not just polling.
    pub(super) unsteady: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug)]
struct Flow {
    to: SocketAddr,
    began: Time,
    counters: Counters,
    /// The counters at the end of the last slot in which they grew.
    marked: Counters,
    /// The pace in the last few such slots, the latest first.
    paces: [Option<Pace>; 3],
    /// At the ends of how many slots in a row it has been talking.
    streak: u8,
    is_sampled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counters {
    /// The segments that went out, or else those that came in, if they are more.
    messages: u32,
    bytes: u32,
    last_data: Time,
}

/// Averages for one message.
#[derive(Clone, Copy, Debug)]
struct Pace {
    seconds: f64,
    bytes: f64,
}

impl Counters {
    fn of(socket: &Socket) -> Self {
        Self {
            messages: socket.segments_sent.max(socket.volume.segments),
            bytes: socket.volume.sent.wrapping_add(socket.volume.received),
            last_data: socket.last_data(),
        }
    }
}

impl Pace {
    /// A loop that sleeps between its polls loses much of its rhythm on a busy node, and none of its size.
    fn is_like(self, other: Self) -> bool {
        let is_near = |one: f64, other: f64, share: f64| (one - other).abs() <= share * other;
        is_near(self.seconds, other.seconds, 0.25) && is_near(self.bytes, other.bytes, 0.05)
    }
}

impl Flow {
    fn new(to: SocketAddr, counters: Counters) -> Self {
        Self {
            to,
            began: counters.last_data,
            counters,
            marked: counters,
            paces: [None; 3],
            streak: 0,
            is_sampled: true,
        }
    }

    /// The pace since the last mark, if anything has been said.
    fn pace(&self) -> Option<Pace> {
        let messages = f64::from(self.counters.messages.wrapping_sub(self.marked.messages));
        let time = self
            .counters
            .last_data
            .saturating_sub(self.marked.last_data);
        (messages > 0.0).then(|| Pace {
            seconds: time.as_secs_f64() / messages,
            bytes: f64::from(self.counters.bytes.wrapping_sub(self.marked.bytes)) / messages,
        })
    }

    fn is_polling(&self, pace: Pace, silence: Duration) -> bool {
        // A poll of several messages has a short average, and shows its pause only as silence.
        let has_pause = pace.seconds.max(silence.as_secs_f64()) >= SHORTEST_PAUSE.as_secs_f64();
        has_pause
            && pace.bytes <= MAX_POLLING_BYTES_PER_SECOND * pace.seconds
            && self
                .paces
                .iter()
                .flatten()
                .any(|earlier| pace.is_like(*earlier))
    }

    fn mark(&mut self, now: Time) {
        let is_talking = now < self.counters.last_data + TALKING;
        self.streak = if is_talking {
            self.streak.saturating_add(1)
        } else {
            0
        };
        if let Some(pace) = self.pace() {
            self.paces = [Some(pace), self.paces[0], self.paces[1]];
            self.marked = self.counters;
        }
    }
}

impl Outgoing {
    pub(super) fn connections(&self) -> usize {
        self.connections.len()
    }

    /// Takes in an open socket.
    pub(super) fn sample(&mut self, socket: &Socket) {
        let counters = Counters::of(socket);
        match self.connections.get_mut(&socket.cookie) {
            Some(flow) => (flow.counters, flow.is_sampled) = (counters, true),
            None => {
                let to = SocketAddr::new(socket.peer, socket.peer_port);
                self.connections
                    .insert(socket.cookie, Flow::new(to, counters));
            }
        }
    }

    /// Takes in the last counters of a socket.
    pub(super) fn close(&mut self, socket: &Socket) {
        self.connections.remove(&socket.cookie);
        if !socket.is_wiped() {
            self.add_to_destination(socket);
        }
    }

    fn add_to_destination(&mut self, socket: &Socket) {
        let (to, added) = (
            SocketAddr::new(socket.peer, socket.peer_port),
            Counters::of(socket),
        );
        // A connection that was refused has said nothing.
        if added.messages == 0 {
            return;
        }
        if self.destinations.len() == MAX_DESTINATIONS && !self.destinations.contains_key(&to) {
            let oldest = self
                .destinations
                .values()
                .min_by_key(|flow| flow.counters.last_data);
            let oldest = oldest.map_or(to, |flow| flow.to);
            self.destinations.remove(&oldest);
        }
        let nothing = Counters {
            last_data: added.last_data,
            ..Counters::default()
        };
        let flow = self
            .destinations
            .entry(to)
            .or_insert(Flow::new(to, nothing));
        flow.counters = Counters {
            messages: flow.counters.messages.wrapping_add(1),
            bytes: flow.counters.bytes.wrapping_add(added.bytes),
            last_data: flow.counters.last_data.max(added.last_data),
        };
    }

    /// Takes in a caller's socket that has news.
    pub(super) fn note_caller(&mut self, socket: &Socket, now: Time) {
        let answered = if socket.awaits_answer() {
            now
        } else {
            socket.last_sent
        };
        if socket.volume.segments > 0 && answered <= socket.last_received + SHORT {
            self.answers.truncate(MAX_ANSWERS - 1);
            self.answers
                .push_front(socket.last_received.saturating_sub(TICK)..=answered + TICK);
        }
    }

    /// Forgets the connections that the sample has lacked.
    pub(super) fn end_sample(&mut self, now: Time) {
        self.connections
            .retain(|_, flow| std::mem::take(&mut flow.is_sampled));
        self.connections.shrink_to(2 * self.connections.len());
        self.destinations
            .retain(|_, flow| now < flow.counters.last_data + FORGOTTEN_AFTER);
    }

    /// What the pod is saying by itself.
    pub(super) fn talk(&self, now: Time) -> Talk {
        let (mut talk, mut latest_start) = (Talk::default(), Time::ZERO);
        for flow in self.connections.values().chain(self.destinations.values()) {
            let last_data = flow.counters.last_data;
            let silence = now.saturating_sub(last_data);
            if silence >= LIVE
                || self
                    .answers
                    .iter()
                    .any(|answer| answer.contains(&last_data))
            {
                continue;
            }
            talk.live_flows += 1;
            talk.has_young_flow |= now < flow.began + LIVE;
            let Some(pace) = flow.pace().filter(|_| silence < TALKING) else {
                continue;
            };
            if flow.streak >= CONSTANT_SLOTS - 1 {
                talk.constant_flows += 1;
                if flow.began >= latest_start {
                    (talk.newest, latest_start) = (Some(flow.to), flow.began);
                }
            }
            if !flow.is_polling(pace, silence) {
                talk.unsteady = talk.unsteady.max(Some(flow.to));
            }
        }
        talk
    }

    pub(super) fn end_slot(&mut self, now: Time) {
        let flows = self
            .connections
            .values_mut()
            .chain(self.destinations.values_mut());
        flows.for_each(|flow| flow.mark(now));
    }
}
