//! What the state machine concludes.

use crate::application::needs::Progress;
use crate::service::{routing::withdrawal::Withdrawal, status::reason::Reason, step::Step};

pub(crate) struct Outcome {
    /// The writes that the phase needs, in order.
    pub(crate) steps: Vec<Step>,
    /// Why the workload is in its phase.
    pub(crate) reason: Reason,
    /// What of its own keeps it from sleeping, whatever its application does.
    pub(crate) own_obstacle: Option<Reason>,
    /// See [`Usage::in_use`](crate::application::needs::Usage::in_use).
    pub(crate) in_use: bool,
    /// How far the workload is on its way to sleep.
    pub(crate) progress: Progress,
    /// The calls that can wait until the status has been written.
    pub(crate) tidying: Vec<Step>,
    /// The cooldown is over, and only a new reading of the triggers is missing.
    pub(crate) wants_reading: bool,
    /// Our slices have been published for the settle time.
    pub(crate) settled: bool,
    /// The workload has been handed back, and none of our slices is left.
    pub(crate) handed_back: bool,
    /// The workload has been handed back, and our slices are to stay for the next one.
    pub(crate) replaceable: bool,
    /// How our slices are to go, if they are.
    pub(crate) withdrawal: Option<Withdrawal>,
    /// See [`Plan::lasting_connections`](crate::Plan::lasting_connections).
    pub(crate) lasting_connections: u32,
}

impl Outcome {
    pub(crate) fn new(reason: Reason) -> Self {
        Self {
            steps: Vec::new(),
            reason,
            own_obstacle: None,
            in_use: false,
            progress: Progress::Unknown,
            tidying: Vec::new(),
            wants_reading: false,
            settled: false,
            handed_back: false,
            replaceable: false,
            withdrawal: None,
            lasting_connections: 0,
        }
    }
}
