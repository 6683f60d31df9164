//! Turns the samples of one connection's counters into exchanges.

use super::{
    activity::Caller,
    exchange::{Exchange, SHORT},
    heartbeats::{Heartbeats, Kind},
    rhythm::{JITTER, SHORTEST_PERIOD},
    socket::{Socket, SocketState, Volume},
};
use crate::time::Time;
use std::time::Duration;

/// A connection that has carried data this recently is taken to be in the middle of an exchange.
const STILL_SPEAKING: Duration = Duration::from_millis(25);

/// How long the answer to the pod's ping is waited for, before the ping is recorded without one.
const PONG_TIME: Duration = Duration::from_millis(400);
/// The most that a server says in greeting.
const MAX_GREETING: u32 = 1 << 10;

#[derive(Clone, Debug)]
pub(super) struct Connection {
    pub(super) caller: Caller,
    /// The last data, other than pings.
    pub(super) last_data: Time,
    pub(super) activity: ConnectionActivity,
    /// How many samples in a row have not had it.
    pub(super) absences: u8,
    /// The counters as of its last exchange. There are none before its first.
    recorded: Option<Recorded>,
    /// The segments that had come in at the last sample.
    segments: u32,
    /// The last exchange that was too large for a ping.
    last_large: Time,
    /// The last exchange was a heartbeat.
    is_pinging: bool,
    /// The size of the pings that the connection is known for.
    ping: Option<Volume>,
    /// The last exchange was such a ping.
    is_stream: bool,
}

/// What an open connection is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ConnectionActivity {
    /// The connection is in the middle of an exchange that does not look like a heartbeat.
    InFlight,
    /// The connection is in the middle of one that does.
    Beating,
    /// The connection's last exchange was use, and it has been silent since.
    Silent,
    /// The connection's last exchange was a heartbeat.
    Pinging,
    /// The connection's last exchange was a ping, which only keeps it open.
    Stream,
    /// One end has closed it, and nothing is in flight.
    Closing,
}

#[derive(Clone, Copy, Debug)]
struct Recorded {
    volume: Volume,
    segments_sent: u32,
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
            ping: None,
            is_stream: false,
            segments: 0,
            last_large: socket.last_data(),
        }
    }

    /// How many requests have come since the last sample. Each takes at least a segment.
    pub(super) fn new_requests(&mut self, socket: &Socket) -> u32 {
        let before = std::mem::replace(&mut self.segments, socket.volume.segments);
        if socket.is_wiped() {
            1
        } else {
            self.segments.wrapping_sub(before)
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
            SocketState::Established if self.is_stream => ConnectionActivity::Stream,
            SocketState::Established if self.is_pinging => ConnectionActivity::Pinging,
            SocketState::Established => ConnectionActivity::Silent,
            SocketState::PeerClosed | SocketState::PodClosed => ConnectionActivity::Closing,
        };
    }

    /// Takes in a sample that has news. An exchange is recorded only once it has ended, since half
    /// of a heartbeat would look like use.
    pub(super) fn sample(&mut self, socket: &Socket, now: Time, heartbeats: &mut Heartbeats) {
        let last_data = socket.last_data();
        let is_unanswered = match self.ping_by_pod(socket) {
            // Several pings with no answer are an event stream's, which never gets one.
            Some(pings) if pings.volume.segments > 1 && pings.volume.received == 0 => false,
            Some(_) => socket.last_sent > socket.last_received && now < last_data + PONG_TIME,
            None => socket.awaits_answer() && socket.state != SocketState::PodClosed,
        };
        if !(is_unanswered || socket.has_queued_data || now < last_data + STILL_SPEAKING) {
            self.record(socket, last_data, now, heartbeats);
            return self.sample_unchanged(socket, now);
        }

        self.absences = 0;
        let is_beat = |so_far| self.is_known_ping(so_far) || heartbeats.expects(so_far);
        self.activity = match self.exchange(socket, now).is_some_and(is_beat) {
            true => ConnectionActivity::Beating,
            false => ConnectionActivity::InFlight,
        };
        if self.activity == ConnectionActivity::InFlight {
            self.last_data = last_data;
        }
    }

    /// Takes in its last counters, and returns whether it has ended as a session.
    pub(super) fn close(
        &mut self,
        socket: &Socket,
        now: Time,
        heartbeats: &mut Heartbeats,
    ) -> bool {
        if socket.is_wiped() {
            return self.close_blind(socket.cookie, now, heartbeats);
        }
        // A TCP probe only opens the port, and so does a resolver that checks its way to the pod.
        let is_port_check = socket.volume.segments == 0
            && socket.volume.sent <= MAX_GREETING
            && now <= self.last_data + SHORT;
        if is_port_check {
            return false;
        }
        if self.has_news(socket) {
            // A caller who gave up had been waiting until now.
            let was_waiting =
                socket.awaits_answer() && self.activity == ConnectionActivity::InFlight;
            let ended_at = if was_waiting { now } else { socket.last_data() };
            self.record(socket, ended_at, now, heartbeats);
            return self.is_stream || !self.is_pinging;
        }
        matches!(
            self.activity,
            ConnectionActivity::Silent | ConnectionActivity::Stream
        )
    }

    /// Without counters, only the time is known. That is enough to tell a probe from a person.
    fn close_blind(&mut self, cookie: u64, now: Time, heartbeats: &mut Heartbeats) -> bool {
        self.last_data = now;
        heartbeats.record(Exchange {
            connection: cookie,
            asked_at: now,
            ended_at: now,
            volume: Volume::default(),
        });
        false
    }

    /// Whether the connection is kept open by pings, even while one is in flight.
    pub(super) fn is_stream(&self) -> bool {
        self.is_stream
            && matches!(
                self.activity,
                ConnectionActivity::Stream | ConnectionActivity::Beating
            )
    }

    /// What is not yet recorded, if that is a few bytes from the pod, with or without a few in answer.
    fn ping_by_pod(&self, socket: &Socket) -> Option<Exchange> {
        let recorded = self.recorded?;
        let volume = socket.volume.since(recorded.volume);
        let segments = socket.segments_sent.wrapping_sub(recorded.segments_sent);
        let has_pong = volume.segments == segments
            && (socket.last_sent..=socket.last_sent + PONG_TIME).contains(&socket.last_received);
        let exchange = Exchange {
            connection: socket.cookie,
            asked_at: socket.last_sent,
            ended_at: socket.last_sent,
            volume: Volume { segments, ..volume },
        };
        ((volume.segments == 0 || has_pong) && exchange.is_tiny()).then_some(exchange)
    }

    /// What is not yet recorded, unless the pod has sent it unasked and it is more than a ping.
    fn exchange(&self, socket: &Socket, ended_at: Time) -> Option<Exchange> {
        let earlier = self.recorded.map(|recorded| recorded.volume);
        let volume = socket.volume.since(earlier.unwrap_or_default());
        let request = (earlier.is_none() || volume.segments > 0).then_some(Exchange {
            connection: socket.cookie,
            asked_at: socket.last_received,
            ended_at,
            volume,
        });
        self.ping_by_pod(socket).or(request)
    }

    /// A busy server or a throttled tab sends some pings late. Each would otherwise begin `maxIdle` anew.
    fn is_known_ping(&self, exchange: Exchange) -> bool {
        let is_slow = |before: Recorded| before.spacing_of(exchange) >= SHORTEST_PERIOD;
        let is_same = |ping: Volume| exchange.volume.per_segment().distance_to(ping) == 0;
        exchange.is_quick() && self.recorded.is_some_and(is_slow) && self.ping.is_some_and(is_same)
    }

    fn record(&mut self, socket: &Socket, ended_at: Time, now: Time, heartbeats: &mut Heartbeats) {
        let exchange = self.exchange(socket, ended_at);
        let kind = match (exchange, self.recorded) {
            (Some(exchange), _) if self.is_known_ping(exchange) => {
                heartbeats.record_ping(exchange);
                Kind::Beat
            }
            (Some(exchange), Some(before)) if exchange.volume.segments > 1 => {
                record_several(exchange, before, heartbeats)
            }
            (Some(exchange), _) => heartbeats.record(exchange),
            (None, _) => {
                heartbeats.record_use(ended_at);
                Kind::Use
            }
        };
        self.is_pinging = kind == Kind::Beat;
        let ping = exchange.filter(|exchange| self.is_pinging && exchange.is_tiny());
        self.is_stream = ping.is_some();
        if !exchange.is_some_and(|exchange| exchange.is_tiny()) {
            self.last_large = socket.last_data();
        }
        match (ping, self.ping) {
            (None, _) => self.last_data = socket.last_data(),
            // The pings that it took to learn them have been no use either.
            (Some(_), None) => {
                self.last_data = self
                    .last_large
                    .max(heartbeats.start_of(socket.cookie).unwrap_or(self.last_data))
            }
            (Some(_), Some(_)) => {}
        }
        self.ping = ping.map(|ping| ping.volume.per_segment()).or(self.ping);

        let spacing = exchange.zip(self.recorded);
        self.recorded = Some(Recorded {
            volume: socket.volume,
            segments_sent: socket.segments_sent,
            asked_at: exchange.map_or(socket.last_received, |exchange| exchange.asked_at),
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
    let took = exchange.ended_at.saturating_sub(exchange.asked_at);
    let mut kind = Kind::Use;
    for number in 1..=exchange.volume.segments {
        let at = before.asked_at + spacing * number;
        kind = heartbeats.record(Exchange {
            asked_at: at,
            ended_at: at + took,
            volume: exchange.volume.per_segment(),
            ..exchange
        });
    }
    kind
}
