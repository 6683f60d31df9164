//! One machine's heartbeat: exchanges of one size, at one period.

use super::{
    exchange::{Candidate, SHORT},
    socket::Volume,
};
use crate::time::Time;
use std::time::Duration;

/// A probe runs at most once a second. Anything faster is load.
pub(super) const SHORTEST_PERIOD: Duration = Duration::from_millis(800);
/// How far any beat may be from its time.
pub(super) const JITTER: Duration = Duration::from_millis(150);

// Each beat earns a rhythm one point of confidence, and it is forgotten when it has none. So one
// that chance has made out of people's requests does not last.
const FIRST_CONFIDENCE: u32 = 2;
const ESTABLISHED: u32 = 4;
const MAX_CONFIDENCE: u32 = 32;
const COST_OF_MISSED_BEAT: u32 = 2;
const COST_OF_LOOKALIKE: u32 = 2;
const COST_OF_LATE_BEAT: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Rhythm {
    pub(super) volume: Volume,
    pub(super) period: Duration,
    pub(super) first_beat: Time,
    /// The part of its period for which the pod is answering it.
    pub(super) duty: f64,
    /// The one connection that has had all its beats, while that is open. Connections are sampled in
    /// no order, so another's exchange would otherwise take the slot of a beat not yet seen.
    pub(super) connection: Option<u64>,
    pub(super) last_beat: Time,
    confidence: u32,
    off_time_beat: Option<OffTimeBeat>,
}

/// The last beat, if it was well off its time.
#[derive(Clone, Copy, Debug)]
struct OffTimeBeat {
    due: Time,
    exchange: Candidate,
}

/// The beat of a rhythm that is nearest to some time.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    /// How many periods after the last beat it is.
    periods: u32,
    /// How far that time is from it.
    pub(super) error: Duration,
}

/// How far a beat may be from its time, where exchanges of its size come about once in `spacing`.
/// The closer they come, the likelier it is that one is on time by chance.
pub(super) fn tolerance(spacing: Duration) -> Duration {
    JITTER.max(spacing / 50)
}

impl Rhythm {
    pub(super) fn new(volume: Volume, period: Duration, first_beat: Time, last_beat: Time) -> Self {
        Self {
            volume,
            period,
            first_beat,
            duty: 0.0,
            connection: None,
            last_beat,
            confidence: FIRST_CONFIDENCE,
            off_time_beat: None,
        }
    }

    /// Whether an exchange has the size of a beat. One more segment may be one more request.
    pub(super) fn fits(&self, candidate: Candidate) -> bool {
        self.may_use(candidate.connection)
            && candidate.volume.segments <= self.volume.segments
            && candidate.volume.is_like(self.volume)
    }

    pub(super) fn may_use(&self, connection: u64) -> bool {
        self.connection.is_none_or(|only| only == connection)
    }

    pub(super) fn nearest_slot(&self, at: Time) -> Slot {
        let elapsed = at.saturating_sub(self.last_beat);
        let periods = (elapsed.div_duration_f64(self.period).round() as u32).max(1);
        Slot {
            periods,
            error: elapsed.abs_diff(self.period * periods),
        }
    }

    /// The slot that an exchange at this time would fill.
    ///
    /// An established rhythm allows more. That hides nobody: if a person's request fills the slot,
    /// the real beat either reclaims it or counts in the person's place.
    pub(super) fn open_slot(&self, at: Time) -> Option<Slot> {
        let slot = self.nearest_slot(at);
        let allowed = if slot.periods == 1 && self.confidence >= ESTABLISHED {
            let widest = Duration::from_secs(2).max(self.period / 20);
            self.period.mul_f64(0.4).min(widest)
        } else {
            tolerance(self.period)
        };
        (slot.error <= allowed && self.survives(slot.periods - 1)).then_some(slot)
    }

    pub(super) fn beat(&mut self, exchange: Candidate, slot: Slot) {
        let missed = slot.periods - 1;
        self.confidence = self.confidence.saturating_sub(missed * COST_OF_MISSED_BEAT);
        if slot.error <= tolerance(self.period) {
            self.keep_time(exchange.at, slot);
        } else {
            // The next beat may keep this time or the former one, so it is expected between them.
            let due = self.last_beat + self.period;
            self.last_beat = (due + exchange.at) / 2;
            self.off_time_beat = Some(OffTimeBeat { due, exchange });
        }
        self.gain(1);
    }

    /// If an exchange is on time for a slot that another has filled off its time, takes it for the
    /// real beat, and returns that other.
    pub(super) fn reclaim_slot(&mut self, exchange: Candidate) -> Option<Candidate> {
        let taken = self.off_time_beat?;
        if !self.fits(exchange) || exchange.at.abs_diff(taken.due) > tolerance(self.period) {
            return None;
        }
        (self.last_beat, self.off_time_beat) = (exchange.at, None);
        Some(taken.exchange)
    }

    /// Notes an exchange of its size that is no beat. Where there are many, its own may be chance.
    pub(super) fn doubt(&mut self) {
        self.confidence = self.confidence.saturating_sub(COST_OF_LOOKALIKE);
    }

    /// Takes an exchange for a beat that a busy machine has sent late, if one is overdue.
    pub(super) fn accept_late_beat(&mut self, at: Time) -> bool {
        let due = self.last_beat + self.period;
        let is_accepted =
            (due..=due + SHORT).contains(&at) && self.confidence >= ESTABLISHED + COST_OF_LATE_BEAT;
        if is_accepted {
            self.last_beat = due;
            self.confidence -= COST_OF_LATE_BEAT;
        }
        is_accepted
    }

    /// How many beats are due from one time to another.
    pub(super) fn beats_due(&self, from: Time, until: Time) -> u32 {
        let slack = tolerance(self.period);
        let before = self.periods_until(from.saturating_sub(slack));
        self.periods_until(until + slack).saturating_sub(before)
    }

    /// Takes in `count` beats that one sample has merged, with others perhaps. The last of all those
    /// came at `until`.
    pub(super) fn beat_merged(&mut self, count: u32, until: Time) {
        let slot = self.nearest_slot(until);
        if slot.error <= tolerance(self.period) {
            self.keep_time(until, slot);
        } else {
            self.last_beat += self.period * self.periods_until(until);
        }
        self.gain(count);
    }

    /// Whether it could still have another beat. One that is in flight is not known yet.
    pub(super) fn is_alive(&self, now: Time) -> bool {
        self.survives(self.periods_until(now.saturating_sub(SHORT + tolerance(self.period))))
    }

    fn keep_time(&mut self, at: Time, slot: Slot) {
        let measured = at.saturating_sub(self.last_beat) / slot.periods;
        self.period = ((self.period * 15 + measured) / 16).max(SHORTEST_PERIOD);
        (self.last_beat, self.off_time_beat) = (at, None);
    }

    fn periods_until(&self, time: Time) -> u32 {
        let elapsed = time.saturating_sub(self.last_beat);
        elapsed.div_duration_f64(self.period) as u32
    }

    fn survives(&self, missed: u32) -> bool {
        missed.saturating_mul(COST_OF_MISSED_BEAT) <= self.confidence
    }

    fn gain(&mut self, beats: u32) {
        self.confidence = (self.confidence + beats).min(MAX_CONFIDENCE);
    }
}
