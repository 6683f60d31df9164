//! What the triggers have said: each one's reading, their joint verdict, and their entries in the status.

pub mod awake_hours;
pub mod connections;
pub mod traffic;
pub(crate) mod verdict;
pub mod window;

use crate::{application::needs::Standing, time::Time};
use jiff::Timestamp;
use std::time::Duration;
use verdict::Verdict;

/// The reason while a trigger needs more time, which is nothing to fix.
pub const MEASURING: &str = "Measuring";
/// The reason of a trigger whose settings cannot be used.
pub const INVALID_TRIGGER: &str = "InvalidTrigger";

/// The reason of a trigger that has found a pod working by itself.
pub const WORKING: &str = "Working";

/// The message of an idle trigger that has not been polled since a wake.
pub const UNREAD: &str = "it has not been read since the wake";

/// When an idle trigger has to be read again, for its pods to be stopped. The joint value is the maximum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Recheck {
    /// The trigger's evidence lags, so a newer reading would show nothing more.
    #[default]
    Never,
    /// The trigger shows the very moment at which it is read.
    BeforeStop,
    /// Something is under way that is no use so far, such as a heartbeat. A stop has to wait for its end.
    UntilClear,
}

/// What one trigger said.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// The trigger's verdict.
    pub verdict: Verdict,
    /// The kind of cause. The status is rewritten when this changes, not when the message does.
    pub reason: &'static str,
    /// The value or the error behind the verdict.
    pub message: String,
    /// How long before the poll the evidence ends. There is none if use may have gone uncounted
    /// during the cooldown.
    pub lag: Option<Duration>,
    /// From a trigger that sees each caller: the last use, or the last time that one could have
    /// been missed.
    pub last_use: Option<Time>,
    /// From such a trigger: when the pods last carried data or worked. A silent session is use, and no activity.
    pub active_at: Option<Time>,
    /// When it has to be read again.
    pub recheck: Recheck,
}

impl Reading {
    /// A value below the threshold.
    pub fn idle(message: String) -> Self {
        Self {
            verdict: Verdict::Idle,
            reason: "BelowThreshold",
            message,
            lag: Some(Duration::ZERO),
            last_use: None,
            active_at: None,
            recheck: Recheck::Never,
        }
    }

    /// A value at or above the threshold.
    pub fn busy(message: String) -> Self {
        Self {
            verdict: Verdict::Busy,
            ..Self::unknown("AtOrAboveThreshold", message)
        }
    }

    /// No usable value.
    pub fn unknown(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Unknown,
            reason,
            message: message.into(),
            lag: None,
            last_use: None,
            active_at: None,
            recheck: Recheck::Never,
        }
    }

    /// What a trigger that looks at pods reads of a stopped workload.
    pub fn no_pods() -> Self {
        Self {
            reason: "NoPods",
            ..Self::idle("it has no pods; the resolvers see its callers".into())
        }
    }

    /// What the `dependents` trigger reads. It is for the status: decisions go by the standing itself.
    pub fn of_dependents(standing: Option<&Standing>) -> Self {
        let Some(standing) = standing.filter(|standing| standing.has_dependents) else {
            return Self::unknown(
                "NoDependents",
                "no ElastiService needs this one; name it in another's spec.needs, or use another trigger",
            );
        };
        match &standing.needed_by {
            Some(name) => Self {
                reason: "DependentInUse",
                ..Self::busy(format!("ElastiService {name} needs it, and is in use"))
            },
            None => Self {
                reason: "DependentsIdle",
                ..Self::idle("nothing that needs it is in use".into())
            },
        }
    }
}

/// What the status shows for the `dependents` trigger, which is also polled for its pods' work.
pub fn most_telling<'a>(dependents: &'a Reading, work: Option<&'a Reading>) -> &'a Reading {
    work.filter(|work| work.verdict > dependents.verdict)
        .unwrap_or(dependents)
}

/// One poll of all the triggers.
#[derive(Clone, Debug)]
pub struct Poll {
    /// When the poll began.
    pub began: Time,
    /// One for each trigger of the spec. The `dependents` trigger has none unless it is polled for work.
    pub readings: Vec<Option<Reading>>,
}

impl Poll {
    /// What the readings say together: busy if any is, and idle only if all are.
    pub fn joint_reading(&self) -> Option<JointReading> {
        let readings = || self.readings.iter().flatten();
        let lags: Option<Vec<_>> = readings().map(|reading| reading.lag).collect();
        let longest_lag = lags.and_then(|lags| lags.into_iter().max());
        let last_use = readings().find_map(|reading| reading.last_use);
        let active_at = |reading: &Reading| {
            reading
                .active_at
                .or((reading.verdict == Verdict::Busy).then_some(self.began))
        };
        Some(JointReading {
            active_at: readings().filter_map(active_at).max(),
            verdict: readings().map(|reading| reading.verdict).max()?,
            at: self.began,
            vouches_until: longest_lag.map(|lag| self.began.saturating_sub(lag)),
            recheck: readings().map(|reading| reading.recheck).max()?,
            last_use: last_use.map(|at| LastUse {
                at,
                is_exact: readings().count() == 1,
            }),
        })
    }
}

/// What one poll says of the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JointReading {
    /// The joint verdict.
    pub verdict: Verdict,
    /// When the poll began.
    pub at: Time,
    /// The time up to which no use was missed. That is before `at` if a sample was old, and there
    /// is none while Prometheus has been up for less than the cooldown.
    pub vouches_until: Option<Time>,
    /// Present if one of the triggers sees each caller.
    pub last_use: Option<LastUse>,
    /// The last activity that any trigger has shown.
    pub active_at: Option<Time>,
    /// When the triggers have to be read again.
    pub recheck: Recheck,
}

/// When a workload was last used, from a trigger that can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LastUse {
    /// The last use, or the last time at which one could have been missed.
    pub at: Time,
    /// There is no other kind of trigger. So the cooldown runs from then, whenever the polls were.
    pub is_exact: bool,
}

impl JointReading {
    /// See [`LastUse::is_exact`].
    pub(crate) fn is_exact(self) -> bool {
        self.last_use.is_some_and(|last_use| last_use.is_exact)
    }
}

/// What a decision knows of the triggers.
#[derive(Clone, Debug, Default)]
pub struct Triggers<'a> {
    /// From the latest poll by this actor.
    pub reading: Option<JointReading>,
    /// What the status is to say of each trigger.
    pub entries: Vec<TriggerEntry<'a>>,
}

impl Triggers<'_> {
    pub(crate) fn any_needs_fixing(&self) -> bool {
        self.entries.iter().any(TriggerEntry::needs_fixing)
    }
}

/// One trigger's entry in the status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TriggerEntry<'a> {
    /// The trigger's verdict.
    pub verdict: Verdict,
    /// See [`Reading::reason`].
    pub reason: &'a str,
    /// The reading or error that last changed the reason.
    pub message: &'a str,
    /// When the reason last changed or, if the trigger can tell, when the idleness began.
    pub since: Option<Timestamp>,
}

impl<'a> TriggerEntry<'a> {
    /// The entry after a reading. The `stored` one stays for as long as its reason holds, so that
    /// a poll with a new number but the same outcome writes nothing.
    pub fn after(
        reading: &'a Reading,
        stored: Option<Self>,
        now: Time,
        wall_clock: Timestamp,
    ) -> Self {
        let idle_since = reading
            .last_use
            .filter(|_| reading.verdict == Verdict::Idle);
        let age = Duration::from_secs(now.saturating_sub(idle_since.unwrap_or(now)).as_secs());
        let since = wall_clock.checked_sub(age).unwrap_or(wall_clock);

        // A use from before the clock began reads as time zero, and the status knows it better.
        let is_timed = idle_since.is_some_and(|at| at > Time::ZERO);
        let has_moved = |stored: Timestamp| is_timed && !is_about(stored, since);
        let still_holds =
            |stored: &Self| stored.reason == reading.reason && !stored.since.is_some_and(has_moved);
        stored.filter(still_holds).unwrap_or(Self {
            verdict: reading.verdict,
            reason: reading.reason,
            message: &reading.message,
            since: Some(since),
        })
    }

    /// The same, but with no idle value from before a wake. A busy one may be the cause of that, and so stays.
    pub fn after_wake(self, reading: &'a Reading, is_from_before: bool) -> Self {
        let message = match self.message {
            _ if is_from_before && self.verdict == Verdict::Idle => UNREAD,
            UNREAD => &reading.message,
            message => message,
        };
        Self { message, ..self }
    }

    /// Whether the trigger is unknown for another reason than that it needs more samples.
    pub(crate) fn needs_fixing(&self) -> bool {
        self.verdict == Verdict::Unknown && self.reason != MEASURING
    }
}

/// One instant comes out a second or two apart at each look, which is no reason for a write.
pub fn is_about(one: Timestamp, other: Timestamp) -> bool {
    one.duration_since(other).as_secs().abs() <= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle(lag: u64, last_use: Option<u64>) -> Option<Reading> {
        Some(Reading {
            lag: Some(Duration::from_secs(lag)),
            last_use: last_use.map(Time::from_secs),
            ..Reading::idle(String::new())
        })
    }

    fn joint<const N: usize>(readings: [Option<Reading>; N]) -> Option<JointReading> {
        let poll = Poll {
            began: Time::from_secs(100),
            readings: readings.into(),
        };
        poll.joint_reading()
    }

    #[test]
    fn a_poll_is_idle_only_if_every_trigger_is_and_only_as_of_its_oldest_sample() {
        let (busy, unknown) = (
            Some(Reading::busy(String::new())),
            Some(Reading::unknown("Down", "")),
        );
        let verdict =
            |joint: Option<JointReading>| joint.map(|joint| (joint.verdict, joint.vouches_until));
        assert_eq!(
            verdict(joint([idle(5, None), None, idle(20, None)])),
            Some((Verdict::Idle, Some(Time::from_secs(80))))
        );
        assert_eq!(
            verdict(joint([idle(5, None), unknown.clone()])),
            Some((Verdict::Unknown, None))
        );
        assert_eq!(verdict(joint([busy, unknown])), Some((Verdict::Busy, None)));
        assert_eq!(joint([None]), None);
    }

    #[test]
    fn the_last_use_is_exact_only_from_a_lone_trigger() {
        assert!(joint([idle(0, Some(40)), None]).unwrap().is_exact());
        assert!(
            !joint([idle(0, Some(40)), idle(0, None)])
                .unwrap()
                .is_exact()
        );
    }

    #[test]
    fn an_entry_is_rewritten_only_for_a_new_reason_or_a_later_use() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let stored = TriggerEntry {
            verdict: Verdict::Idle,
            reason: "BelowThreshold",
            message: "stored",
            since: Some(at(1040)),
        };
        let since = |reading: Option<Reading>| {
            let reading = reading.unwrap();
            let entry = TriggerEntry::after(&reading, Some(stored), Time::from_secs(100), at(1100));
            entry.since.filter(|_| entry != stored)
        };
        assert_eq!(since(idle(0, None)), None);
        assert_eq!(since(idle(0, Some(42))), None);
        assert_eq!(since(idle(0, Some(0))), None);
        assert_eq!(since(idle(0, Some(43))), Some(at(1043)));
        assert_eq!(since(Some(Reading::no_pods())), Some(at(1100)));
    }
}
