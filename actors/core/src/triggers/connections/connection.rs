//! Turns the samples of one connection's counters into exchanges.

use super::{
    activity::Caller,
    exchange::Exchange,
    heartbeats::{Heartbeats, Kind},
    rhythm::{JITTER, SHORTEST_PERIOD},
    socket::{Socket, SocketState, Volume},
};
use crate::time::Time;
use std::time::Duration;

/// A connection that has carried data this recently is taken to be in the middle of an exchange.
const STILL_SPEAKING: Duration = Duration::from_millis(25);

#[derive(Clone, Debug)]
pub(super) struct Connection {
    pub(super) caller: Caller,
    pub(super) last_data: Time,
    pub(super) activity: ConnectionActivity,
    /// How many samples in a row have not had it.
    pub(super) absences: u8,
    /// The counters as of its last exchange. There are none before its first.
    recorded: Option<Recorded>,
    is_pinging: bool,
}

/// What an open connection is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ConnectionActivity {
    /// The connection is in the middle of an exchange that does not look like a heartbeat.
    InFlight,
    /// The connection's last exchange was use, and it has been silent since.
    Silent,
    /// The connection's last exchange was a heartbeat.
    Pinging,
    /// One end has closed it, and nothing is in flight.
    Closing,
}

#[derive(Clone, Copy, Debug)]
struct Recorded {
    volume: Volume,
    asked_at: Time,
    /// The time from one segment of a request to the next, on average, in the last exchange.
    spacing: Duration,
    /// Whatever is not recorded came after this.
    sampled_at: Time,
}

impl Connection {
    pub(super) fn new(socket: &Socket) -> Self {
        Self {
            caller: Caller::of(socket),
            last_data: socket.last_data(),
            activity: ConnectionActivity::Closing,
            absences: 0,
            recorded: None,
            is_pinging: false,
        }
    }

    /// Whether a sample has anything that its caller's heartbeats must see.
    pub(super) fn has_news(&self, socket: &Socket) -> bool {
        self.recorded
            .is_none_or(|recorded| socket.volume.since(recorded.volume) != Volume::default())
    }

    /// Takes in a sample that has no news.
    pub(super) fn sample_unchanged(&mut self, socket: &Socket, now: Time) {
        self.absences = 0;
        if let Some(recorded) = &mut self.recorded {
            recorded.sampled_at = now;
        }
        self.activity = match socket.state {
            _ if socket.has_queued_data => ConnectionActivity::InFlight,
            SocketState::Established if self.is_pinging => ConnectionActivity::Pinging,
            SocketState::Established => ConnectionActivity::Silent,
            SocketState::PeerClosed | SocketState::PodClosed => ConnectionActivity::Closing,
        };
    }

    /// Takes in a sample that has news. An exchange is recorded only once it has ended, since half
    /// of a heartbeat would look like use.
    pub(super) fn sample(&mut self, socket: &Socket, now: Time, heartbeats: &mut Heartbeats) {
        self.last_data = socket.last_data();
        let is_unfinished = socket.has_queued_data
            || now < self.last_data + STILL_SPEAKING
            || (socket.awaits_answer() && socket.state != SocketState::PodClosed);
        if !is_unfinished {
            self.record(socket, self.last_data, now, heartbeats);
            return self.sample_unchanged(socket, now);
        }

        self.absences = 0;
        let so_far = self.exchange(socket, now);
        self.activity = match so_far.is_some_and(|exchange| heartbeats.expects(exchange)) {
            true => ConnectionActivity::Pinging,
            false => ConnectionActivity::InFlight,
        };
    }

    /// Takes in its last counters, and returns whether it has ended as a silent session.
    pub(super) fn close(
        &mut self,
        socket: &Socket,
        now: Time,
        heartbeats: &mut Heartbeats,
    ) -> bool {
        if !self.has_news(socket) {
            return self.activity == ConnectionActivity::Silent;
        }
        // A caller who gave up had been waiting until now.
        let was_waiting = socket.awaits_answer() && self.activity == ConnectionActivity::InFlight;
        let ended_at = if was_waiting { now } else { socket.last_data() };
        self.last_data = socket.last_data();
        self.record(socket, ended_at, now, heartbeats);
        !self.is_pinging
    }

    /// What is not yet recorded, unless the pod has sent it unasked.
    fn exchange(&self, socket: &Socket, ended_at: Time) -> Option<Exchange> {
        let earlier = self.recorded.map(|recorded| recorded.volume);
        let volume = socket.volume.since(earlier.unwrap_or_default());
        (earlier.is_none() || volume.segments > 0).then_some(Exchange {
            connection: socket.cookie,
            asked_at: socket.last_received,
            ended_at,
            volume,
        })
    }

    fn record(&mut self, socket: &Socket, ended_at: Time, now: Time, heartbeats: &mut Heartbeats) {
        let exchange = self.exchange(socket, ended_at);
        let kind = match (exchange, self.recorded) {
            (Some(exchange), Some(before)) if exchange.volume.segments > 1 => {
                record_several(exchange, before, heartbeats)
            }
            (Some(exchange), _) => heartbeats.record(exchange),
            (None, _) => {
                heartbeats.record_use(ended_at);
                Kind::Use
            }
        };
        let spacing = exchange.zip(self.recorded);
        self.is_pinging = kind == Kind::Beat;
        self.recorded = Some(Recorded {
            volume: socket.volume,
            asked_at: socket.last_received,
            spacing: spacing.map_or(Duration::ZERO, |(latest, before)| before.spacing_of(latest)),
            sampled_at: now,
        });
    }
}

impl Recorded {
    fn spacing_of(self, next: Exchange) -> Duration {
        next.asked_at.saturating_sub(self.asked_at) / next.volume.segments.max(1)
    }
}

/// Records what may be several requests. The kernel tells only when the last of them came.
fn record_several(exchange: Exchange, before: Recorded, heartbeats: &mut Heartbeats) -> Kind {
    // A beat that was due just before the last sample has been in that one.
    let from = before.sampled_at.max(before.asked_at + 2 * JITTER);
    if heartbeats.record_merged(exchange, from) {
        return Kind::Beat;
    }

    // If they have kept the pace of the sample before, they are taken to have come evenly. That is
    // how a heartbeat is learned that is quicker than the samples.
    let spacing = before.spacing_of(exchange);
    let came_evenly = spacing >= SHORTEST_PERIOD
        && spacing.abs_diff(before.spacing) <= JITTER / exchange.volume.segments
        && before.asked_at + spacing + JITTER >= before.sampled_at
        && exchange.is_quick();
    if !came_evenly {
        return heartbeats.record(exchange);
    }
    let mut kind = Kind::Use;
    for number in 1..=exchange.volume.segments {
        let at = before.asked_at + spacing * number;
        kind = heartbeats.record(Exchange {
            asked_at: at,
            ended_at: at,
            volume: exchange.volume.per_segment(),
            ..exchange
        });
    }
    kind
}
