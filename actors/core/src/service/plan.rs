//! What a decision returns.

use super::{
    custody::Duty,
    doze::DozePlan,
    routing::slices::SliceWrite,
    status::{conditions::Conditions, reason::Reason},
    step::{Step, TargetStep},
    template::TemplateWrite,
};
use crate::{application::needs::Usage, autoscaler::AutoscalerMode, time::Time};
use std::net::IpAddr;

/// What an actor is to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision<'a> {
    /// Start to watch the objects that the spec names, and decide again.
    TakeCustody,
    /// Stop watching the managed objects, and decide again.
    ReleaseCustody,
    /// Wait until the watches on the managed objects have been read.
    AwaitWatches,
    /// Carry out a plan.
    Run(Box<Plan<'a>>),
}

/// The writes and polls that one ElastiService needs now, and what its status should say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan<'a> {
    /// What it is doing with its workload.
    pub duty: Duty,
    /// The calls to make, most urgent first. One that fails does not hold up the rest.
    pub steps: Vec<Step>,
    /// What the plan's [`Step::Publish`] or [`Step::Withdraw`] writes.
    pub slice_write: Option<SliceWrite<'a>>,
    /// What its [`Step::WriteDnsSlice`] writes.
    pub dns_write: Option<SliceWrite<'a>>,
    /// How its [`Step::ApplyTemplate`] is made.
    pub template_write: TemplateWrite,
    /// What it does for dozing.
    pub doze: DozePlan<'a>,
    /// What to report, if it is part of an application.
    pub usage: Option<Usage>,
    /// Why the workload is in its phase. It is also the cause of any scaling.
    pub reason: Reason,
    /// What the conditions should say.
    pub conditions: Conditions<'a>,
    /// What should be polled.
    pub polling: Polling,
    /// When the passing of time alone could next change the decision.
    pub look_again: Option<Time>,
    /// How many connections still run through the resolvers, although the workload is up.
    pub lasting_connections: u32,
    /// The callers whom the resolvers are to refuse, since no pod is coming for them.
    pub refused_callers: Vec<IpAddr>,
    /// A resolver is holding a caller, for this workload or for one that needs it.
    pub(crate) caller_waiting: bool,
    /// The workload sleeps, and our slices as they stand lose no caller.
    pub(crate) publishing_can_wait: bool,
}

/// What an actor should be polling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Polling {
    /// The triggers.
    pub triggers: TriggerPolling,
    /// Whether to list the pods, to learn their probes and why they do not start.
    pub starting_pods: bool,
    /// The latency autoscaler's probes.
    pub autoscaler: AutoscalerMode,
}

/// When to read the triggers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TriggerPolling {
    /// Never.
    Off,
    /// Once in each polling interval.
    Regular,
    /// Now, because one more idle reading would end the cooldown.
    AtOnce,
}

/// A class of calls to the API server. Each has its own limit, so that none waits for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The wake of a workload that has a caller waiting.
    Caller,
    /// Any other call for such a workload. There are several for each wake, so in the wide lane a
    /// flood of callers would fill the API server's own queues, where every other wake must wait too.
    CallerSupport,
    /// Any other wake.
    Wake,
    /// Ordinary work.
    Routine,
    /// Work that every ElastiService has at the same moment, and that no caller waits for.
    Bulk,
}

impl Plan<'_> {
    /// Drops [`Step::WriteStatus`], for a status that is stored already.
    pub fn skip_status(&mut self) {
        self.steps.retain(|step| *step != Step::WriteStatus);
    }

    /// The steps that do not have to wait for an earlier one to succeed.
    pub fn runnable_steps(&self) -> impl Iterator<Item = Step> {
        // With KEDA still running, a scale-down would only start a fight.
        let keda_running = self.steps.contains(&TargetStep::PauseKeda.into());
        let blocked = keda_running.then_some(Step::Target(TargetStep::ScaleToZero));
        self.steps
            .iter()
            .copied()
            .filter(move |step| Some(*step) != blocked)
    }

    /// The lane for one of the plan's steps.
    pub fn lane(&self, step: Step) -> Lane {
        if self.caller_waiting && step.is_part_of_wake() {
            Lane::Caller
        } else if self.caller_waiting {
            // Even the status is urgent then, since it tells the resolvers what to probe.
            Lane::CallerSupport
        } else if step.is_part_of_wake() {
            Lane::Wake
        } else if self.publishing_can_wait && self.steps == [Step::Publish] {
            Lane::Bulk
        } else {
            Lane::Routine
        }
    }

    /// The lane for listing the workload's pods.
    pub fn pod_listing_lane(&self) -> Lane {
        if self.caller_waiting {
            Lane::CallerSupport
        } else {
            Lane::Routine
        }
    }
}
