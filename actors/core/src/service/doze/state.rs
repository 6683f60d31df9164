//! What dozing remembers from one decision to the next.

use super::policy::Policy;
use crate::{service::snapshot::PodId, time::Time};

/// The state of a doze.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Doze {
    pub(super) quiet: Quiet,
    /// Since when the pods have been meant to be small.
    pub(super) wanted_since: Option<Time>,
    /// The pods have given something back or, in a dry run, would have.
    pub(crate) is_small: bool,
    /// Until when a record that an earlier actor wrote is kept as it is. It is absent until the first decision.
    pub(super) inherited_until: Option<Time>,
}

/// What is remembered of a workload's activity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Quiet {
    /// The last activity that has been seen.
    pub(super) active_at: Option<Time>,
    /// The last time at which some could have been missed.
    pub(super) unseen_at: Option<Time>,
    /// The policy at the last decision. A new one begins with the pods at full size.
    pub(super) policy: Option<Policy>,
    /// The workload's generation, and its ready pods.
    pub(super) pods: Option<(i64, Vec<PodId>)>,
    pub(super) pods_changed_at: Option<Time>,
    /// When it lost a dozing pod, while it is on its way to sleep for that.
    pub(super) evicted_at: Option<Time>,
}

impl Doze {
    /// The state of an actor that has just started, and has found the workload dozing.
    pub(crate) fn resumed(now: Time) -> Self {
        Self {
            wanted_since: Some(now),
            is_small: true,
            ..Self::default()
        }
    }

    /// Whether a dozing pod has just been taken away.
    pub(crate) fn has_lost_pod(&self) -> bool {
        self.quiet.evicted_at.is_some()
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.wanted_since.is_some()
    }
}
