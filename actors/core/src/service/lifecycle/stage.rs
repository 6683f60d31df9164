//! The phases, each with what is remembered only while it lasts.

use crate::{
    service::{phase::Phase, status::reason::Reason},
    time::Time,
};

/// A [`Phase`] and its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    Awake {
        /// After a wake: until when our slices stay beside the new pods' endpoints.
        overlap_until: Option<Time>,
    },
    Settling,
    Asleep,
    Waking(Wake),
}

/// A wake in progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Wake {
    /// Why the wake began. An actor that takes one over learns that at its first decision.
    pub(crate) reason: Option<Reason>,
    /// The workload lost its pods without having been asleep.
    pub(crate) is_outage: bool,
    /// Since when the workload has been running with no ready pod.
    pub(crate) starting_since: Option<Time>,
    /// Since when the workload has stayed stopped, to wait for a dependency, or for a deploy or a stop to end.
    pub(crate) put_off_since: Option<Time>,
}

impl Stage {
    /// Awake, with no wake just behind it.
    pub(crate) const AWAKE: Self = Self::Awake {
        overlap_until: None,
    };

    pub(crate) fn phase(self) -> Phase {
        match self {
            Self::Awake { .. } => Phase::Awake,
            Self::Settling => Phase::Settling,
            Self::Asleep => Phase::Asleep,
            Self::Waking(_) => Phase::Waking,
        }
    }
}
