//! What the decision returns, and what it remembers between calls.

use crate::{KeepAwake, Time};

/// What to do now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// Writes, to be run in order. A failure does not end the plan, unless the step says so.
    pub steps: Vec<Step>,
    /// The state to pass to the next call, whatever becomes of the steps.
    pub state: State,
    /// Why the workload is in its phase.
    pub reason: Reason,
    /// When the passing of time alone could next change the decision.
    pub look_again: Option<Time>,
    /// The cooldown is over, and only a new reading is missing.
    pub wants_reading: bool,
    /// Our slices have been published for the settle time.
    pub settled: bool,
    /// Leaving is complete: the workload and Service are no longer in our care.
    pub released: bool,
}

/// One write to the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Add our finalizer.
    AddFinalizer,
    /// Remove it.
    RemoveFinalizer,
    /// Make our slices point at the resolvers.
    Publish,
    /// Delete our slices.
    Withdraw,
    /// Set KEDA's `paused`, with our marker. Its failure ends the plan.
    PauseKeda,
    /// Set KEDA's `paused-replicas` to 0.
    PinKeda,
    /// Undo our pause.
    ResumeKeda,
    /// Scale to zero, provided that the workload has not been written since it was observed.
    ScaleToZero,
    /// Raise the replicas to this many. It never lowers them.
    ScaleUp(i32),
}

/// Where a workload is in its cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// It has an endpoint, and traffic goes straight there.
    Awake,
    /// It is idle, and the resolvers are being published beside it.
    Settling,
    /// It is at zero replicas.
    Asleep,
    /// It is wanted, and has no endpoint yet.
    Waking,
}

impl Phase {
    /// Whether the resolvers get all of the traffic.
    pub fn proxied(self) -> bool {
        matches!(self, Self::Asleep | Self::Waking)
    }
}

/// Why a workload is in its phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// Nothing is in our care.
    Unmanaged,
    /// It is being handed back.
    Leaving,
    /// The workload is missing or unreadable.
    NoTarget,
    /// The Service is missing.
    NoService,
    /// The Service cannot be intercepted.
    Unsupported,
    /// No resolver could take its traffic.
    NoResolver,
    /// A resolver could not reach its pods.
    Unreachable,
    /// KEDA cannot be paused.
    Keda,
    /// It has to be up.
    KeepAwake(KeepAwake),
    /// A caller is waiting.
    Request,
    /// A trigger is busy.
    Busy,
    /// A trigger has no usable answer.
    Unknown,
    /// It has no triggers.
    NoTriggers,
    /// It has been idle for less than the cooldown.
    Cooldown,
    /// Something keeps undoing its sleep, so the next one is put off.
    Fight,
    /// It has been idle for the cooldown.
    Idle,
    /// It is at zero replicas, and nothing wants it.
    AtZero,
    /// Someone else scaled it up.
    ScaledUp,
    /// It lost its endpoints without having been asleep.
    Outage,
}

/// The mode state machine's memory. Starting from [`State::new`] at any moment is safe.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    /// The phase, unless nothing is managed.
    pub phase: Option<Phase>,
    /// While Waking: why.
    pub wake: Option<Reason>,
    /// While Waking: it was not asleep before.
    pub outage: bool,
    /// The cooldown counts from here.
    pub(crate) quiet_since: Time,
    /// The first and the latest of an unbroken run of idle readings.
    pub(crate) idle: Option<(Time, Time)>,
    pub(crate) published_since: Option<Time>,
    /// Our slices stay beside the workload's new endpoints until then.
    pub(crate) overlap_until: Option<Time>,
    pub(crate) no_resolver_since: Option<Time>,
    pub(crate) leaving_since: Option<Time>,
    /// The last attempt to settle found the pods unreachable.
    pub(crate) unreachable: bool,
    /// When we last put it to sleep, while it still sleeps.
    pub(crate) slept_at: Option<Time>,
    /// How many sleeps in a row someone else has soon undone.
    pub(crate) undone: u32,
    /// Pods seen at zero replicas, which are about to go, and when to believe that they are staying after all.
    pub(crate) doomed: (Vec<u64>, Option<Time>),
}

impl State {
    /// The state of a fresh actor, from what the status recorded.
    pub fn new(phase: Option<Phase>, outage: bool, now: Time) -> Self {
        Self {
            phase,
            wake: None,
            outage,
            quiet_since: now,
            idle: None,
            published_since: None,
            overlap_until: None,
            no_resolver_since: None,
            leaving_since: None,
            unreachable: false,
            slept_at: None,
            undone: 0,
            doomed: (Vec::new(), None),
        }
    }
}

impl Plan {
    pub(crate) fn new(state: &State) -> Self {
        Self {
            steps: Vec::new(),
            state: state.clone(),
            reason: Reason::Unmanaged,
            look_again: None,
            wants_reading: false,
            settled: false,
            released: false,
        }
    }

    /// Whether `deadline` has come. If not, the caller is asked to look again when it does.
    pub(crate) fn passed(&mut self, deadline: Time, now: Time) -> bool {
        if now < deadline {
            self.look_again = Some(
                self.look_again
                    .map_or(deadline, |other| other.min(deadline)),
            );
        }
        now >= deadline
    }

    pub(crate) fn step_if(&mut self, needed: bool, step: Step) {
        if needed {
            self.steps.push(step);
        }
    }
}
