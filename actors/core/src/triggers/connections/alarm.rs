//! Tells when a dozing pod may have been used, so that the operator reads it at once and not at its next poll.
//!
//! An agent does not know whose calls count. But the operator sets an alarm only on a pod that it has found
//! quiet, so whoever has been calling that pod lately does not count.

use super::activity::{Activity, Caller, CallerActivity};
use crate::time::Time;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, time::Duration};

/// The answer to `GET /alarms`. It travels as JSON, between releases too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alarms {
    /// It changes whenever the list does.
    pub version: u64,
    /// The UIDs of the pods whose alarms have gone off, and that have not been read since.
    pub pods: BTreeSet<Box<str>>,
}

/// The alarm on one pod.
#[derive(Clone, Debug)]
pub struct Alarm {
    set_at: Time,
    usual_callers: BTreeSet<Option<Caller>>,
}

/// How long ago a caller last did something other than a heartbeat.
fn last_use(caller: &CallerActivity) -> Option<Duration> {
    [caller.last_use, caller.in_flight, caller.session]
        .into_iter()
        .flatten()
        .min()
}

impl Alarm {
    /// An alarm on a pod that has had no caller who counts for `quiet_for`.
    pub fn set(activity: &Activity, quiet_for: Duration, now: Time) -> Self {
        let callers = activity.callers.iter();
        let usual = callers.filter(|caller| last_use(caller).is_some_and(|age| age < quiet_for));
        Self {
            set_at: now,
            usual_callers: usual.map(|caller| caller.caller).collect(),
        }
    }

    /// Whether the pod has worked since, or has had another caller.
    pub fn goes_off(&self, activity: &Activity, now: Time) -> bool {
        let callers = activity.callers.iter();
        let unusual = callers.filter(|caller| !self.usual_callers.contains(&caller.caller));
        let last_work = activity.work.and_then(|work| Some(work.last?.age));
        let mut ages = unusual.filter_map(last_use).chain(last_work);
        ages.any(|age| now.saturating_sub(age) > self.set_at)
    }
}
