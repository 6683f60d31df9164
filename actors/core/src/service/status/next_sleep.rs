//! When a workload that stays idle will sleep.

use super::reason::{KeepAwake, Reason};
use crate::{
    service::{phase::Phase, snapshot::JointReading},
    time::Time,
    triggers::{Recheck, TriggerEntry, verdict::Verdict},
};
use jiff::Timestamp;
use std::time::Duration;

/// An unbroken run of idle readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IdleRun {
    first: Time,
    latest: Time,
    /// See [`JointReading::vouches_until`].
    vouches_until: Option<Time>,
    /// That of the latest reading.
    recheck: Recheck,
}

impl IdleRun {
    /// The run after a reading. Any other verdict ends a run, and so does a gap in the readings.
    pub(crate) fn after(
        run: Option<Self>,
        reading: JointReading,
        longest_gap: Duration,
    ) -> Option<Self> {
        let continued = run.filter(|run| reading.at <= run.latest + longest_gap);
        let first_reading = continued.map_or(reading.at, |run| run.first);
        (reading.verdict == Verdict::Idle).then(|| Self {
            first: match reading.last_use {
                Some(last_use) if last_use.is_exact => last_use.at,
                Some(last_use) => last_use.at.max(first_reading),
                None => first_reading,
            },
            recheck: reading.recheck,
            latest: reading.at,
            // The same old sample can be read twice, and must not seem older the second time.
            vouches_until: reading
                .vouches_until
                .and_then(|until| Some(until).max(continued.and_then(|run| run.vouches_until))),
        })
    }

    /// When it began.
    pub(crate) fn since(self) -> Time {
        self.first
    }

    /// Whether the run has a reading from `time` or later.
    pub(crate) fn reaches(self, time: Time) -> bool {
        self.latest >= time
    }

    /// Whether a new reading could show use that has begun by `time`, and that the run lacks.
    pub(crate) fn could_learn_more(self, time: Time) -> bool {
        match self.recheck {
            Recheck::Never => false,
            Recheck::BeforeStop => !self.reaches(time),
            Recheck::UntilClear => true,
        }
    }

    /// Whether the run shows that no use was missed up to `time`.
    pub(crate) fn vouches_for(self, time: Time) -> bool {
        self.vouches_until.is_some_and(|until| until >= time)
    }
}

/// What an ElastiService's stored status and annotations say about its next sleep.
#[derive(Clone, Debug, Default)]
pub struct Evidence<'a> {
    /// The workload's phase.
    pub phase: Option<Phase>,
    /// When that began.
    pub phase_since: Option<Timestamp>,
    /// The reason of its `Asleep` condition.
    pub reason: &'a str,
    /// Each trigger's verdict.
    pub triggers: Vec<TriggerEntry<'a>>,
    /// The workload's `awake-until` annotation, whether that is past or future.
    pub awake_until: Option<Timestamp>,
    /// The workload's cooldown.
    pub cooldown: Duration,
}

/// The earliest time at which the workload can sleep, if it is only waiting for time to pass.
///
/// The real time may be later, because the status does not record each caller at a resolver.
pub fn earliest(evidence: &Evidence) -> Option<Timestamp> {
    if evidence.phase == Some(Phase::Settling) {
        return evidence.phase_since;
    }

    let triggers = &evidence.triggers;
    let all_idle = !triggers.is_empty()
        && triggers
            .iter()
            .all(|trigger| trigger.verdict == Verdict::Idle);
    let only_waiting = [Reason::Cooldown, Reason::KeepAwake(KeepAwake::Requested)]
        .iter()
        .any(|reason| reason.name() == evidence.reason);
    if !(all_idle && only_waiting) {
        return None;
    }

    let idle_since = triggers.iter().filter_map(|trigger| trigger.since);
    // A doze does not restart the cooldown.
    let awake_since = evidence
        .phase_since
        .filter(|_| evidence.phase != Some(Phase::Dozing));
    let quiet_since = idle_since
        .chain(awake_since)
        .chain(evidence.awake_until)
        .max()?;
    quiet_since.checked_add(evidence.cooldown).ok()
}
