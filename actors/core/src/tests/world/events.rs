//! What can happen in the simulated cluster.

use crate::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Tick,
    /// The actor decides, and drops what is left of its last plan.
    Look,
    RunStep,
    /// Pods start or stop, KEDA acts, and held callers are released.
    React,
    SeeWorkload,
    SeePods,
    SeeResolver,
    Poll,
    Disturb(Disturbance),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Disturbance {
    FailStep,
    Crash,
    Request,
    Scale(i32),
    Trigger(Verdict),
    ToggleResolver,
    Delete,
    /// The spec is edited to name another workload and Service, or back again.
    ToggleSpecTarget,
    /// It is edited to name another workload for the same Service, or back again.
    ToggleSpecWorkload,
    /// The Service's port is given another name, or its first one again.
    RenamePort,
    /// It is given another resolver port, which the resolver opens when it is next seen.
    MovePort,
    /// The spec becomes invalid, or valid again.
    ToggleSpecError,
    /// The Service becomes one that cannot be intercepted, or is mended.
    ToggleServiceSupport,
    /// An older ElastiService starts or stops naming the Service.
    ToggleRival,
}
