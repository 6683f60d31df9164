//! Sorts one caller's exchanges into heartbeats and use.
//!
//! One address may carry several heartbeats and people besides: an ingress does, and so does a node,
//! which sends the kubelet's probes and a NodePort's callers. So every exchange counts as use until
//! it turns out to be one of a steady series.

use super::{
    activity::Heartbeat,
    exchange::{Candidate, Exchange},
    rhythm::{Rhythm, SHORTEST_PERIOD, tolerance},
    socket::Volume,
};
use crate::time::Time;
use std::{collections::VecDeque, time::Duration};

/// How many steady exchanges make a rhythm.
const SERIES: usize = 6;
/// Enough to learn the pings of a pool of 20 connections.
const MAX_UNEXPLAINED: usize = 128;
const MAX_RHYTHMS: usize = 32;
/// Steady load would otherwise pass for many slow heartbeats.
const MAX_BEATS_PER_SECOND: f64 = 4.1;
/// The part of the time for which heartbeats may keep the pod answering. Requests that follow one
/// another are load, however steady.
const MAX_DUTY: f64 = 0.5;
/// The most rhythms whose beats are looked for in one merged sample.
const MAX_MERGED_RHYTHMS: usize = 6;
/// More than the quickest heartbeat has between the slowest samples.
const MAX_MERGED_BEATS: u32 = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Heartbeats {
    rhythms: Vec<Rhythm>,
    /// The latest short exchanges that are in no rhythm, the oldest first.
    unexplained: VecDeque<Candidate>,
    /// The latest short exchange that can never turn out to be a heartbeat.
    last_short_use: Option<Time>,
    /// The latest exchange that was not short, or the latest data that the pod pushed.
    last_long_use: Option<Time>,
    last_beat: Option<Time>,
    /// The latest beat that no present rhythm stands for.
    last_loose_beat: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Beat,
    Use,
}

impl Heartbeats {
    pub(super) fn last_use(&self) -> Option<Time> {
        let unexplained = self.unexplained.back().map(|candidate| candidate.at);
        self.last_long_use.max(self.last_short_use).max(unexplained)
    }

    pub(super) fn last_long_use(&self) -> Option<Time> {
        self.last_long_use
    }

    pub(super) fn last_beat(&self) -> Option<Time> {
        self.last_beat
    }

    /// The same, but for the rhythms that `is_excused` picks by their index.
    pub(super) fn last_beat_except(&self, is_excused: impl Fn(usize) -> bool) -> Option<Time> {
        let rhythms = self.rhythms.iter().enumerate();
        let others = rhythms.filter(|(index, _)| !is_excused(*index));
        let latest = others.map(|(_, rhythm)| rhythm.last_beat).max();
        latest.max(self.last_loose_beat)
    }

    /// The first beat and the index of each rhythm that could be a probe with this period.
    pub(super) fn like_probe(&self, period: Duration) -> impl Iterator<Item = (Time, usize)> {
        let rhythms = self.rhythms.iter().enumerate();
        rhythms
            .filter(move |(_, rhythm)| {
                rhythm.connection.is_none() && rhythm.period.abs_diff(period) <= tolerance(period)
            })
            .map(|(index, rhythm)| (rhythm.first_beat, index))
    }

    /// The time from which a connection has had its latest rhythm: one period before the first beat.
    pub(super) fn start_of(&self, connection: u64) -> Option<Time> {
        let rhythm = self
            .rhythms
            .iter()
            .rfind(|rhythm| rhythm.connection == Some(connection))?;
        Some(rhythm.first_beat.saturating_sub(rhythm.period))
    }

    /// The rhythm that has gone on for longest.
    pub(super) fn oldest(&self, now: Time) -> Option<Heartbeat> {
        let rhythm = self.rhythms.iter().min_by_key(|rhythm| rhythm.first_beat)?;
        Some(Heartbeat {
            period: rhythm.period,
            age: now.saturating_sub(rhythm.first_beat),
        })
    }

    pub(super) fn record_use(&mut self, at: Time) {
        self.last_long_use = self.last_long_use.max(Some(at));
    }

    /// Takes in a ping of the size that its connection is known for. Its time does not matter.
    pub(super) fn record_ping(&mut self, exchange: Exchange) {
        self.continue_rhythm(Candidate::of(exchange));
        self.last_beat = self.last_beat.max(Some(exchange.ended_at));
        self.last_loose_beat = self.last_beat;
    }

    pub(super) fn record(&mut self, exchange: Exchange) -> Kind {
        if !exchange.is_short() {
            self.record_use(exchange.ended_at);
            return Kind::Use;
        }
        if !exchange.has_small_request() {
            self.last_short_use = self.last_short_use.max(Some(exchange.ended_at));
            return Kind::Use;
        }
        let candidate = Candidate::of(exchange);
        let mut rhythms = self.rhythms.iter_mut();
        if let Some(displaced) = rhythms.find_map(|rhythm| rhythm.reclaim_slot(candidate)) {
            if !self.start_rhythm(displaced) {
                self.keep_unexplained(displaced);
            }
        } else if !(self.continue_rhythm(candidate) || self.start_rhythm(candidate)) {
            self.keep_unexplained(candidate);
            return Kind::Use;
        }
        self.last_beat = self.last_beat.max(Some(exchange.ended_at));
        Kind::Beat
    }

    fn keep_unexplained(&mut self, candidate: Candidate) {
        let rhythms = self.rhythms.iter_mut();
        rhythms
            .filter(|rhythm| rhythm.fits(candidate))
            .for_each(Rhythm::doubt);
        if self.unexplained.len() == MAX_UNEXPLAINED {
            let oldest = self.unexplained.pop_front().map(|oldest| oldest.at);
            self.last_short_use = self.last_short_use.max(oldest);
        }
        let place = self
            .unexplained
            .partition_point(|earlier| earlier.at <= candidate.at);
        self.unexplained.insert(place, candidate);
    }

    /// Takes in an exchange if it is nothing but several beats, which fell due on one connection
    /// after the sample at `from`.
    pub(super) fn record_merged(&mut self, exchange: Exchange, from: Time) -> bool {
        let counts = self.rhythms.iter().enumerate();
        let due: Vec<_> = counts
            .filter(|(_, rhythm)| rhythm.may_use(exchange.connection))
            .map(|(index, rhythm)| (index, rhythm.beats_due(from, exchange.asked_at)))
            .filter(|(_, count)| *count > 0)
            .take(MAX_MERGED_RHYTHMS)
            .collect();

        // Some of the rhythms may be on the caller's other connections, so each choice is tried.
        let chosen = |choice: usize| {
            let all = due.iter().enumerate();
            all.filter(move |(bit, _)| choice & (1 << bit) != 0)
                .map(|(_, beats)| *beats)
        };
        let adds_up = |choice: &usize| {
            let add = |sum: Volume, (index, count): (usize, u32)| {
                sum.plus(self.rhythms[index].volume, count)
            };
            let sum = chosen(*choice).fold(Volume::default(), add);
            let beats: u32 = chosen(*choice).map(|(_, count)| count).sum();
            beats > 1 && exchange.volume.segments == sum.segments && exchange.volume.is_like(sum)
        };
        let choice = (1..1 << due.len()).find(adds_up);
        let Some(choice) = choice.filter(|_| exchange.is_quick()) else {
            return false;
        };

        for (index, count) in chosen(choice) {
            self.rhythms[index].beat_merged(count, exchange.asked_at);
        }
        self.last_beat = self.last_beat.max(Some(exchange.ended_at));
        true
    }

    /// Whether an exchange that has not ended yet looks like a beat so far.
    pub(super) fn expects(&self, exchange: Exchange) -> bool {
        let request = exchange.volume.per_segment();
        let is_due = |rhythm: &Rhythm| {
            let at = exchange.asked_at;
            let is_on_time = rhythm.open_slot(at).is_some()
                || rhythm.nearest_slot(at).error <= tolerance(rhythm.period);
            is_on_time
                && rhythm.may_use(exchange.connection)
                && (request.segments == 0 || request.has_request_like(rhythm.volume.per_segment()))
        };
        // It may follow other beats that the last sample did not have.
        let could_be_beats = exchange.is_quick() && exchange.volume.segments <= MAX_MERGED_BEATS;
        could_be_beats && self.rhythms.iter().any(is_due)
    }

    /// Forgets the rhythms that have stopped.
    pub(super) fn expire(&mut self, now: Time) {
        let stopped = self.rhythms.extract_if(.., |rhythm| !rhythm.is_alive(now));
        let last_beat = stopped.map(|rhythm| rhythm.last_beat).max();
        self.last_loose_beat = self.last_loose_beat.max(last_beat);
    }

    /// Lets the rhythms of a connection that has closed go on on another.
    pub(super) fn release(&mut self, connection: u64) {
        for rhythm in &mut self.rhythms {
            rhythm.connection.take_if(|kept| *kept == connection);
        }
    }

    fn continue_rhythm(&mut self, candidate: Candidate) -> bool {
        let Candidate { at, volume, .. } = candidate;
        let fits = |rhythm: &&mut Rhythm| rhythm.fits(candidate);
        let fitting = self.rhythms.iter_mut().filter(fits);
        let on_time = fitting.filter_map(|rhythm| Some((rhythm.open_slot(at)?, rhythm)));
        let likeliest = on_time.min_by_key(|(slot, rhythm)| {
            let distance = volume.distance_to(rhythm.volume);
            let is_off_time = slot.error > tolerance(rhythm.period);
            // Of two that are both due, the slower can wait longer for a beat not yet seen.
            let period = rhythm.period.as_secs_f64().round() as u64;
            (
                rhythm.connection.is_none(),
                distance,
                is_off_time,
                period,
                slot.error,
            )
        });
        if let Some((slot, rhythm)) = likeliest {
            rhythm.beat(candidate, slot);
            return true;
        }
        let mut fitting = self.rhythms.iter_mut().filter(fits);
        fitting.any(|rhythm| rhythm.accept_late_beat(at))
    }

    /// Makes a rhythm of the series that `latest` completes, if it completes one. The earlier
    /// exchanges of that series then no longer count as use.
    fn start_rhythm(&mut self, latest: Candidate) -> bool {
        let on = |connection| Some((connection, self.series_before(latest, connection)?));
        let Some((connection, series)) = on(Some(latest.connection)).or_else(|| on(None)) else {
            return false;
        };
        let earlier = series.iter().map(|index| self.unexplained[*index]);
        let mut times: Vec<_> = earlier
            .clone()
            .chain([latest])
            .map(|beat| beat.took)
            .collect();
        times.sort();
        let first_beat = earlier.map(|beat| beat.at).min().unwrap_or(latest.at);
        let period = (latest.at - first_beat) / (SERIES as u32 - 1);
        let duty = times[SERIES / 2].div_duration_f64(period);
        if duty + self.rhythms.iter().map(|rhythm| rhythm.duty).sum::<f64>() > MAX_DUTY {
            return false;
        }

        let mut volume = latest.volume;
        // The series lists the newest first, so no removal moves an index that is still to come.
        for earlier in series
            .into_iter()
            .filter_map(|i| self.unexplained.remove(i))
        {
            volume.segments = volume.segments.max(earlier.volume.segments);
        }
        let mut rhythm = Rhythm::new(volume, period, first_beat, latest.at);
        rhythm.connection = connection;
        rhythm.duty = duty;
        self.rhythms.push(rhythm);
        true
    }

    /// The indices of the unexplained exchanges that lead up to `latest` at a steady period, on one
    /// connection or on any.
    fn series_before(&self, latest: Candidate, connection: Option<u64>) -> Option<Vec<usize>> {
        if self.rhythms.len() == MAX_RHYTHMS {
            return None;
        }
        let rates = self
            .rhythms
            .iter()
            .map(|rhythm| 1.0 / rhythm.period.as_secs_f64());
        let spare_rate = MAX_BEATS_PER_SECOND - rates.sum::<f64>();

        let all = self.unexplained.iter().enumerate().rev();
        let alike: Vec<_> = all
            .filter(|(_, beat)| connection.is_none_or(|wanted| beat.connection == wanted))
            .filter(|(_, beat)| beat.at < latest.at && beat.volume.is_like(latest.volume))
            .map(|(index, beat)| (index, latest.at - beat.at))
            .collect();
        let periods = (1..).zip(alike.iter().map(|(_, age)| *age));
        periods
            .filter(|(_, period)| *period >= SHORTEST_PERIOD)
            .filter(|(_, period)| 1.0 / period.as_secs_f64() <= spare_rate)
            .find_map(|(rank, period)| steady_series(&alike, period, tolerance(period / rank)))
    }
}

/// Picks exchanges that are each one `period` older than the last. `alike` has each one's index and
/// age, the newest first.
fn steady_series(
    alike: &[(usize, Duration)],
    period: Duration,
    tolerance: Duration,
) -> Option<Vec<usize>> {
    let mut series = Vec::new();
    let mut age = Duration::ZERO;
    while series.len() < SERIES - 1 {
        let wanted = age + period;
        let older = &alike[alike.partition_point(|(_, beat_age)| *beat_age <= age)..];
        let near = older[older.partition_point(|(_, beat_age)| *beat_age + tolerance < wanted)..]
            .iter()
            .take_while(|(_, beat_age)| *beat_age <= wanted + tolerance);
        let (index, found) = near.min_by_key(|(_, beat_age)| beat_age.abs_diff(wanted))?;
        series.push(*index);
        age = *found;
    }
    Some(series)
}
