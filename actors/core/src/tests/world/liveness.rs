//! What must come true from any state, once nothing more goes wrong.

use super::{
    events::Event,
    parts::Custody,
    state::World,
    transitions::{REAL_PLANNER, TICK},
};
use crate::{Step, TargetStep};

impl World {
    /// Plans with everything in view, runs the plan, and returns its steps.
    fn plan_and_run(&mut self) -> Vec<Step> {
        self.catch_up();
        self.look(REAL_PLANNER);
        let steps = self.pending.steps.clone();
        while !self.pending.steps.is_empty() {
            self.run_step();
        }
        steps
    }

    /// Half a minute in which nothing goes wrong.
    pub fn fair_round(&mut self) {
        self.apply(Event::Poll, REAL_PLANNER);
        self.plan_and_run();
        self.react();
        self.plan_and_run();
        self.now += TICK;
    }

    /// Checks that planning again after a plan has run adds only steps that waited for its result.
    pub fn check_replanning(mut self) -> Result<(), &'static str> {
        let first = self.plan_and_run();
        let leaving = self.cluster.is_leaving();
        let waited = |step: &Step| match step {
            Step::Target(TargetStep::ScaleToZero) => first.contains(&TargetStep::PauseKeda.into()),
            Step::Target(TargetStep::PinKeda) => first.contains(&TargetStep::ScaleToZero.into()),
            Step::Withdraw | Step::RemoveFinalizer => leaving && !first.contains(step),
            _ => false,
        };
        if self.plan_and_run().iter().all(waited) {
            Ok(())
        } else {
            Err("planning again changes nothing")
        }
    }

    /// Checks what must come true once nothing more goes wrong.
    pub fn check_outcome(mut self) -> Result<(), &'static str> {
        let start = self.cluster.clone();
        let leaving = start.is_leaving();
        // Once it has been handed back, whoever scales it down is on their own.
        let owed_a_wake = self.custody == Custody::Web && start.replicas == 0;

        self.fair_round();
        self.require(
            leaving || !self.cluster.caller_held,
            "2: anything held leads to a wake",
        );
        for _ in 0..5 {
            self.fair_round();
        }

        let end = self.cluster.clone();
        if leaving {
            self.require(self.custody != Custody::Web, "6: it is handed back");
            self.require(
                !owed_a_wake || end.replicas > 0,
                "6: it is handed back awake",
            );
            self.require(!(start.deleting && end.has_finalizer), "6: a deletion ends");
        } else if end.replicas == 0 {
            self.require(end.has_resolver, "6: having no resolver wakes it");
            self.require(
                end.published_at.is_some() && end.slice == Some(end.port),
                "7: what stays at zero is published",
            );
        }
        self.broken.map_or(Ok(()), Err)
    }
}
