//! Tells whether a pod is working, by its CPU and by the connections that it has opened.
//!
//! Time is cut into slots, and a slot is active if the pod did more in it than it does when idle.
//! Work is a run of mostly active slots. So a checkpoint or a garbage collection is too brief to count.

use super::{
    activity::{Sign, Work, Worked},
    outgoing::{Outgoing, Talk},
};
use crate::time::Time;
use std::{collections::VecDeque, time::Duration};

/// A slot ends at the first sample after this long.
const SLOT: Duration = Duration::from_secs(5);
/// A pod is working when so many of its latest slots are active.
const ACTIVE_SLOTS: usize = 3;
const LATEST_SLOTS: usize = 4;
/// A level has been held if no more than two in so many slots were above it.
const HELD_SLOTS: usize = 8;
/// In millicores. This much is always work, since a worker may have a backlog from its very start.
const GOOD_SHARE: u32 = 200;
/// In millicores. CPU is well above the idle level at twice that, and this much more.
const CPU_MARGIN: u32 = 30;
/// A pod that waits for a CPU for this share of a slot wants far more than a crowded node gives it. One with
/// small requests may wait so even when idle, so it must also use more than [`CPU_MARGIN`].
const STARVED_SHARE: f64 = 0.5;
/// A reading of the CPU over less time would show only the probe that happened to be in it.
const SHORTEST_READING: Duration = Duration::from_secs(1);
/// Steady talk that a pod takes up may be a job. After this long, it is how the pod idles now.
const NEW_HABIT: Duration = Duration::from_hours(1);
/// For this long, a pod with no connection of its own may still be starting, or waiting for its queue.
const START: Duration = Duration::from_mins(3);

#[derive(Debug)]
pub(super) struct WorkMeter {
    pub(super) outgoing: Outgoing,
    /// [`GOOD_SHARE`], or less for a pod whose limit would not let it have that.
    good_share: u32,
    /// The start of the present slot, and the latest sample. There are none while the CPU cannot be read.
    readings: Option<[CpuReading; 2]>,
    first_ready: Option<Time>,
    cpu: IdleLevel,
    live_flows: IdleLevel,
    constant_flows: IdleLevel,
    by_any_sign: Slots,
    by_cpu: Slots,
}

/// The latest slots, and the last work that a run of them has shown.
#[derive(Debug, Default)]
struct Slots {
    /// Whether each was active, the latest first.
    latest: VecDeque<bool>,
    last_work: Option<(Time, Sign)>,
}

impl Slots {
    fn add(&mut self, sign: Option<Sign>, now: Time) {
        self.latest.truncate(LATEST_SLOTS - 1);
        self.latest.push_front(sign.is_some());
        if self.latest.iter().filter(|is_active| **is_active).count() >= ACTIVE_SLOTS {
            self.last_work = sign.map(|sign| (now, sign)).or(self.last_work);
        }
    }

    /// Whether the next slots could yet show that work has begun. One quiet slot does not rule that out.
    fn may_be_starting(&self) -> bool {
        let latest = self.latest.iter().take(ACTIVE_SLOTS);
        let inactive = latest.clone().filter(|is_active| !**is_active).count();
        self.latest.front() == Some(&true) || (inactive == 1 && latest.len() > 1)
    }

    fn last_worked(&self, now: Time) -> Option<Worked> {
        self.last_work.map(|(at, sign)| Worked {
            age: now.saturating_sub(at),
            sign,
        })
    }
}

fn is_cpu(sign: &Sign) -> bool {
    matches!(sign, Sign::Cpu { .. } | Sign::Starved { .. })
}

/// A pod's counters, since its start.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuTime {
    /// The CPU time that the pod has had.
    pub used: Duration,
    /// For how long some thread of the pod has been waiting for a CPU. It stays zero if the kernel does not say.
    pub waited: Duration,
}

#[derive(Clone, Copy, Debug)]
struct CpuReading {
    at: Time,
    time: CpuTime,
}

/// The lowest level that a measure has held.
#[derive(Debug, Default)]
struct IdleLevel {
    latest: VecDeque<u32>,
    /// The level, and when it was last held.
    lowest: Option<(u32, Time)>,
}

impl IdleLevel {
    /// The lowest level is given up once it has not been held for `kept_for`.
    fn add(&mut self, value: u32, now: Time, kept_for: Duration) {
        self.latest.truncate(HELD_SLOTS - 1);
        self.latest.push_front(value);
        let mut sorted = Vec::from(self.latest.clone());
        sorted.sort();
        let held = sorted
            .get(HELD_SLOTS - 3)
            .filter(|_| sorted.len() == HELD_SLOTS);
        if let Some(&held) = held
            && self
                .lowest
                .is_none_or(|(lowest, at)| held <= lowest || now - at > kept_for)
        {
            self.lowest = Some((held, now));
        }
    }

    fn is_below(&self, value: u32) -> bool {
        self.level().is_some_and(|level| level < value)
    }

    fn level(&self) -> Option<u32> {
        self.lowest.map(|(level, _)| level)
    }
}

fn millicores([from, to]: [CpuReading; 2]) -> u32 {
    let used = to.time.used.saturating_sub(from.time.used);
    (1000.0 * used.div_duration_f64(to.at - from.at)) as u32
}

fn is_starved(readings @ [from, to]: [CpuReading; 2]) -> bool {
    let waited = to.time.waited.saturating_sub(from.time.waited);
    waited.div_duration_f64(to.at - from.at) >= STARVED_SHARE && millicores(readings) > CPU_MARGIN
}

impl WorkMeter {
    pub(super) fn new(cpu_limit: Option<u32>) -> Self {
        Self {
            outgoing: Outgoing::default(),
            good_share: cpu_limit.map_or(GOOD_SHARE, |limit| GOOD_SHARE.min(limit / 2)),
            readings: None,
            first_ready: None,
            cpu: IdleLevel::default(),
            live_flows: IdleLevel::default(),
            constant_flows: IdleLevel::default(),
            by_any_sign: Slots::default(),
            by_cpu: Slots::default(),
        }
    }

    pub(super) fn is_measuring(&self) -> bool {
        self.readings.is_some()
    }

    pub(super) fn end_sample(&mut self, cpu_time: Option<CpuTime>, is_ready: bool, now: Time) {
        self.outgoing.end_sample(now);
        let latest = cpu_time.map(|time| CpuReading { at: now, time });
        self.readings =
            latest.map(|latest| [self.readings.map_or(latest, |[start, _]| start), latest]);
        let Some(readings) = self.readings.filter(|[start, _]| now >= start.at + SLOT) else {
            return;
        };

        let (cpu, talk) = (millicores(readings), self.outgoing.talk(now));
        let sign = self.sign(readings, talk);
        self.by_any_sign.add(sign, now);
        self.by_cpu.add(sign.filter(is_cpu), now);

        // A pod that is waiting for its image, or to be restarted, does less than it does when idle.
        if is_ready {
            self.cpu.add(cpu, now, Duration::MAX);
            let has_started = now >= *self.first_ready.get_or_insert(now) + START;
            if has_started || self.outgoing.connections() > 0 {
                self.live_flows.add(talk.live_flows, now, NEW_HABIT);
                self.constant_flows.add(talk.constant_flows, now, NEW_HABIT);
            }
        }
        self.outgoing.end_slot(now);
        self.readings = Some([readings[1]; 2]);
    }

    /// What makes a slot with these figures active, if anything does.
    fn sign(&self, readings: [CpuReading; 2], talk: Talk) -> Option<Sign> {
        let cpu = millicores(readings);
        let well_above = self.cpu.level().map_or(u32::MAX, |level| {
            level.saturating_mul(2).saturating_add(CPU_MARGIN)
        });
        let idle = well_above.min(self.good_share);
        let has_new_flow = self.live_flows.is_below(talk.live_flows)
            && self.constant_flows.is_below(talk.constant_flows);
        let destination = talk.unsteady.or(talk.newest.filter(|_| has_new_flow));
        (cpu > idle)
            .then_some(Sign::Cpu { used: cpu, idle })
            .or(is_starved(readings).then_some(Sign::Starved { used: cpu }))
            .or(destination.map(Sign::Calls))
    }

    pub(super) fn work(&self, now: Time) -> Option<Work> {
        let readings @ [start, latest] = self.readings?;
        let talk = self.outgoing.talk(now);
        let has_just_called = talk.has_young_flow && self.live_flows.is_below(talk.live_flows);
        let present_sign = match latest.at >= start.at + SHORTEST_READING {
            true => self.sign(readings, talk),
            false => None,
        };
        Some(Work {
            last: self.by_any_sign.last_worked(now),
            is_undecided: present_sign.is_some()
                || has_just_called
                || self.by_any_sign.may_be_starting(),
            last_by_cpu: self.by_cpu.last_worked(now),
            is_undecided_by_cpu: present_sign.as_ref().is_some_and(is_cpu)
                || self.by_cpu.may_be_starting(),
            idle_cpu: self
                .cpu
                .level()
                .or(self.cpu.latest.iter().copied().min())
                .unwrap_or(0),
            ..Work::default()
        })
    }
}
