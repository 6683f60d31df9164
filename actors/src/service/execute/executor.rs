//! Runs a plan: one call at a time, each in its lane, with a back-off for each step that fails.
//! Only a wake may start beside another call, since it waits for nothing.

use super::{
    calls::{Call, Effect},
    retries::Retries,
};
use crate::{
    cluster::{Error, Lanes},
    runtime::job::Job,
    service::observe::observation::FailedStep,
};
use elasti_core::{Lane, Plan, Reason, Step};
use elasti_watch::{Key, Listener, fair_queue::Permit};
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Executor {
    /// At most one step of a wake, and one other.
    in_flight: Vec<InFlight>,
    waiting: Option<WaitingForLane>,
    /// A permit for the call that this look will start.
    permit: Option<Permit>,
    retries: Retries,
}

struct InFlight {
    step: Step,
    job: Job<Completion>,
}

struct WaitingForLane {
    lane: Lane,
    job: Job<Permit>,
}

/// A call that has ended.
pub(crate) struct Completion {
    pub(crate) step: Step,
    /// The reason of the plan that it came from.
    pub(crate) reason: Reason,
    pub(crate) took: Duration,
    pub(crate) outcome: Result<Effect, Error>,
    /// The failure is the first in a run of failures, and so is worth reporting.
    pub(crate) is_new_failure: bool,
    /// The call's permit, if the next call may have it.
    permit: Option<Permit>,
}

impl Executor {
    pub(crate) fn has_call_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    pub(crate) fn is_resizing(&self) -> bool {
        self.in_flight
            .iter()
            .any(|call| matches!(call.step, Step::ResizePod { .. }))
    }

    pub(crate) fn failed_steps(&self) -> Vec<FailedStep> {
        self.retries.failed_steps()
    }

    /// Takes in whatever has ended since the last look: the wait for a lane, and one call.
    pub(crate) fn collect(&mut self) -> Option<Completion> {
        if let Some(permit) = self.waiting.as_mut().and_then(|waiting| waiting.job.poll()) {
            self.waiting = None;
            self.permit = Some(permit);
        }

        let mut calls = self.in_flight.iter_mut();
        let mut completion = calls.find_map(|call| call.job.poll())?;
        self.in_flight.retain(|call| call.step != completion.step);
        self.permit = self.permit.take().or(completion.permit.take());

        let step = completion.step;
        match &completion.outcome {
            // The next snapshot would be no different, so the watch is given time to catch up.
            Ok(Effect::LeftToWatch) | Err(Error::Conflict | Error::Missing | Error::TermOver) => {
                self.retries.back_off(step, None);
            }
            Ok(_) => self.retries.retain(|other| other != step),
            Err(error) => {
                completion.is_new_failure = !self.retries.has_error(step);
                self.retries.back_off(step, Some(error.to_string().into()));
            }
        }
        Some(completion)
    }

    /// Starts the first step that is not backing off, if it can be started now. Returns when to
    /// look again for those that are.
    pub(crate) fn advance(
        &mut self,
        plan: &Plan,
        make_call: impl FnOnce(Step) -> Call,
        lanes: &Rc<Lanes>,
        owner: &Key,
        listener: &Rc<dyn Listener>,
    ) -> Option<Instant> {
        self.retries.retain(|step| plan.steps.contains(&step));

        let mut retry_times = Vec::new();
        for step in plan.runnable_steps() {
            if let Some(due) = self.retries.pending_until(step) {
                retry_times.push(due);
                continue;
            }
            if let Some(permit) = self.make_way(step, plan.lane(step), lanes, owner, listener) {
                self.start(step, plan, make_call(step), permit, listener);
            }
            break;
        }
        retry_times.into_iter().min()
    }

    /// Gives up a permit that this look has found no use for.
    pub(crate) fn release_permit(&mut self) {
        self.permit = None;
    }

    /// A permit for a step, unless it must wait for a call in flight or the lane is full.
    fn make_way(
        &mut self,
        step: Step,
        lane: Lane,
        lanes: &Rc<Lanes>,
        owner: &Key,
        listener: &Rc<dyn Listener>,
    ) -> Option<Permit> {
        let is_wake = step.is_part_of_wake();
        self.in_flight
            .retain(|call| !(is_wake && call.step.can_be_abandoned()));
        let mut calls = self.in_flight.iter();
        if calls.any(|call| !is_wake || call.step.is_part_of_wake()) {
            return None;
        }

        let permit = self
            .permit
            .take()
            .or_else(|| lanes.try_acquire(lane, owner.namespace()));
        // When the permit comes, the actor decides afresh what to use it for.
        if permit.is_none()
            && self
                .waiting
                .as_ref()
                .is_none_or(|waiting| waiting.lane != lane)
        {
            let (lanes, owner) = (lanes.clone(), owner.clone());
            let job = Job::spawn(
                async move { lanes.acquire(lane, owner.namespace()).await },
                listener,
            );
            self.waiting = Some(WaitingForLane { lane, job });
        }
        permit
    }

    fn start(
        &mut self,
        step: Step,
        plan: &Plan,
        call: Call,
        permit: Permit,
        listener: &Rc<dyn Listener>,
    ) {
        let (reason, lane) = (plan.reason, plan.lane(step));
        let began = Instant::now();
        let run = async move {
            let outcome = call.await;
            // One actor's routine calls run back to back, so that in a backlog some ElastiServices
            // are finished before all have begun. But another namespace's turn comes first.
            let keeps_permit = lane == Lane::Routine && outcome.is_ok() && !permit.is_contested();
            let permit = keeps_permit.then_some(permit);
            Completion {
                step,
                reason,
                took: began.elapsed(),
                outcome,
                is_new_failure: false,
                permit,
            }
        };
        self.in_flight.push(InFlight {
            step,
            job: Job::spawn(run, listener),
        });
    }
}
