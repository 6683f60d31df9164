//! The invariants that every plan must keep.

use super::{
    parts::{Custody, Write},
    state::World,
};
use crate::{Duty, Plan, Problem, Step, TargetStep, tests::fixture::COOLDOWN};
use std::time::Duration;

/// How long a hand-back waits for a pod.
const POD_WAIT: Duration = Duration::from_secs(60);

impl World {
    pub(super) fn check_plan(&mut self, plan: &Plan) {
        let (cluster, seen) = (self.cluster.clone(), self.seen.clone());
        let position = |step: Step| plan.steps.iter().position(|planned| *planned == step);
        let plans = |step: Step| position(step).is_some();

        if plans(TargetStep::ScaleToZero.into()) {
            let idle_long_enough = self
                .idle_since
                .is_some_and(|since| since + COOLDOWN <= self.now);
            let free = !cluster.is_leaving();
            self.require(seen.has_resolver, "1: a resolver is listening");
            self.require(!seen.caller_held, "2: nothing that is held is put to sleep");
            self.require(idle_long_enough, "3: unknown is never idle");
            self.require(
                cluster.has_finalizer,
                "6: the finalizer is there before a sleep",
            );
            self.require(free, "only a workload that we may keep is put to sleep");
            self.require(
                !cluster.spec_invalid && !cluster.service_unsupported,
                "what is broken stays awake",
            );
        }
        if plans(TargetStep::PinKeda.into()) {
            self.require(
                seen.replicas == 0,
                "4: KEDA is never made to scale down for us",
            );
        }
        for step in &plan.steps {
            if let Step::Target(TargetStep::ScaleUp(replicas)) = step {
                self.require(*replicas > seen.replicas, "4: a wake never lowers replicas");
            }
        }

        if self.custody == Custody::Web && seen.replicas == 0 {
            let raise = position(TargetStep::ScaleUp(1).into());
            let published = cluster.published_at.is_some() || plans(Step::Publish);
            let can_publish = seen.has_resolver && seen.port_moved == cluster.port.moved;
            let withdraws_first = position(Step::Withdraw)
                .is_some_and(|withdraw| raise.is_none_or(|raise| withdraw < raise));
            self.require(
                !withdraws_first,
                "7: the resolvers stay until the workload is raised",
            );
            self.require(
                raise.is_some() || published || !can_publish,
                "7: what stays at zero is published",
            );
        }

        let takes_away = plan.slice_write.is_some() && !matches!(Write::of(plan), Write::Ready(_));
        if takes_away && cluster.published_at.is_some() && seen.has_resolver && !seen.has_ready_pod
        {
            let has_given_up = self
                .leaving_since
                .is_some_and(|since| since + POD_WAIT <= self.now);
            // Its old port leads nowhere then, and its new one is not open yet.
            let is_replaced = seen.port_moved != cluster.port.moved
                && cluster
                    .slice
                    .is_some_and(|port| port.renamed != cluster.port.renamed);
            self.require(
                has_given_up || is_replaced,
                "7: the resolvers stay until a pod is ready",
            );
        }

        let all_well = plan.duty == Duty::Manage
            && self.custody == Custody::Web
            && seen.has_resolver
            && seen.port_moved == cluster.port.moved
            && !(cluster.spec_invalid || cluster.service_unsupported);
        let problem = plan.conditions.problem;
        let ready = problem.is_none_or(|problem| {
            matches!(
                problem,
                Problem::ScaleFight(_) | Problem::WakeLoop(_) | Problem::StartFailed { .. }
            )
        });
        self.require(
            ready == all_well,
            "Ready is true just when nothing needs fixing",
        );
    }
}
