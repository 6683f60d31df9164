//! The status. It keeps what is stored wherever that still holds, so that a restart or a poll writes nothing.

use super::{
    ServiceActor,
    conditions::{ASLEEP, READY, WARNING},
    observe::Sight,
};
use crate::trigger::Reading;
use actix::Context;
use elasti_core::{Duty, Phase, Plan, Reason, Resolvers, Target};
use elasti_crds::{ElastiServiceStatus, TriggerStatus, WakeStatus};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use std::{collections::BTreeSet, time::Duration};
use tokio::time::Instant;

/// The least time between a write of the status and one that would change only the pods or the latency.
const FIGURES_EVERY: Duration = Duration::from_secs(15);

const PHASES: [(Phase, elasti_crds::Phase); 4] = [
    (Phase::Awake, elasti_crds::Phase::Awake),
    (Phase::Settling, elasti_crds::Phase::Settling),
    (Phase::Asleep, elasti_crds::Phase::Asleep),
    (Phase::Waking, elasti_crds::Phase::Waking),
];

pub(super) fn from_stored(phase: elasti_crds::Phase) -> Phase {
    PHASES[phase as usize].0
}

/// The time, in the whole seconds that are stored.
pub(super) fn now() -> Time {
    whole_seconds(&Time(Timestamp::now()))
}

impl ServiceActor {
    /// The status to write, if it differs from the stored one.
    pub(super) fn status(
        &mut self,
        sight: &Sight,
        plan: &Plan,
        context: &mut Context<Self>,
    ) -> Option<ElastiServiceStatus> {
        let (stored, state) = (&sight.es.status, &plan.state);
        let phase = state.phase.map(|phase| PHASES[phase as usize].1);
        let same_spec = stored.observed_generation == Some(sight.es.generation);
        let triggers = match (&self.poller.readings, &sight.es.spec) {
            (Some((readings, _)), Ok(spec)) => {
                let entry =
                    |(index, (reading, trigger)): (usize, (&Reading, &elasti_crds::Trigger))| {
                        let same = |it: &&TriggerStatus| same_spec && it.reason == reading.reason;
                        stored
                            .triggers
                            .get(index)
                            .filter(same)
                            .cloned()
                            .unwrap_or_else(|| TriggerStatus {
                                type_: trigger.type_,
                                verdict: reading.verdict_name().into(),
                                reason: reading.reason.into(),
                                message: reading.message.clone(),
                                since: Some(now()),
                            })
                    };
                readings
                    .iter()
                    .zip(&spec.triggers)
                    .enumerate()
                    .map(entry)
                    .collect()
            }
            _ if same_spec && sight.facts.duty == Duty::Manage => stored.triggers.clone(),
            _ => Vec::new(),
        };
        let mut status = ElastiServiceStatus {
            mode: state
                .phase
                .map(|phase| if phase.proxied() { "proxy" } else { "serve" }.into()),
            phase,
            phase_since: phase.map(|_| {
                stored
                    .phase_since
                    .clone()
                    .filter(|_| phase == stored.phase)
                    .unwrap_or_else(now)
            }),
            observed_generation: Some(sight.es.generation),
            last_reconciled_time: stored.last_reconciled_time.clone(),
            last_scaled_up_time: self
                .raised
                .clone()
                .or(stored.last_scaled_up_time.as_ref().map(whole_seconds)),
            conditions: self.conditions(sight, plan, &triggers, same_spec && phase == stored.phase),
            triggers,
            managed: self.view.as_ref().map(|view| view.managed.clone()),
            ports: sight.ports.clone(),
            pods: stored.pods.clone(),
            latency: stored.latency.clone(),
            asleep_seconds: match stored.phase_since.as_ref().filter(|_| {
                stored.phase == Some(elasti_crds::Phase::Asleep) && phase != stored.phase
            }) {
                Some(since) => Some(
                    stored
                        .asleep_seconds
                        .unwrap_or(0)
                        .saturating_add(now().0.duration_since(since.0).as_secs().max(0)),
                ),
                None => stored.asleep_seconds,
            },
            managed_since: stored.managed_since.clone().or(phase.map(|_| now())),
            wake: (state.phase == Some(Phase::Waking)).then(|| WakeStatus {
                outage: state.outage,
                pods: self.pods.starting.clone(),
            }),
        };
        let changed = status != *stored;
        (status.pods, status.latency) =
            (ready_pods(sight), self.latency(stored.latency.as_deref()));
        let due = self
            .recorded
            .map(|at| at + FIGURES_EVERY)
            .filter(|&due| Instant::now() < due);
        match due {
            _ if status == *stored => return None,
            Some(due) if !changed => {
                self.look_at(due, context);
                return None;
            }
            _ => status.last_reconciled_time = Some(now()),
        }
        Some(status)
    }

    /// The stored figure stays while there is no new one, and until the new one really differs.
    fn latency(&self, stored: Option<&str>) -> Option<String> {
        let autoscaler = self.autoscaler.as_ref().filter(|it| {
            it.trouble.is_none() && self.state.phase.is_some_and(|phase| !phase.proxied())
        })?;
        let then = stored.and_then(|text| text.strip_suffix("ms")?.parse::<u128>().ok());
        let now = autoscaler
            .scaler
            .latency()
            .map(|latency| latency.as_millis());
        let news =
            now.filter(|now| then.is_none_or(|then| now.abs_diff(then) >= (then / 4).max(10)));
        news.or(then).map(|millis| format!("{millis}ms"))
    }

    fn conditions(
        &self,
        sight: &Sight,
        plan: &Plan,
        triggers: &[TriggerStatus],
        unchanged: bool,
    ) -> Vec<Condition> {
        let stored = |type_: &str| {
            sight
                .es
                .status
                .conditions
                .iter()
                .find(|it| it.type_ == type_)
        };
        let condition = |type_: &str, holds: bool, (reason, message): (&str, String)| {
            let status = if holds { "True" } else { "False" };
            let earlier = stored(type_).filter(|it| it.status == status);
            Condition {
                type_: type_.into(),
                status: status.into(),
                reason: reason.into(),
                message,
                observed_generation: Some(sight.es.generation),
                last_transition_time: earlier
                    .map_or_else(now, |it| it.last_transition_time.clone()),
            }
        };
        // A fresh actor has no reading, and no word of the resolvers, for a moment. That is no news.
        let unread = plan.reason == Reason::Unknown && self.poller.readings.is_none();
        let unheard = sight.facts.resolvers == Resolvers::Unknown;
        let kept = |type_, keep: bool| stored(type_).filter(|_| keep && unchanged).cloned();
        let ready = match self.problem(sight, plan, triggers) {
            Some(problem) => kept(READY, unheard && problem.0 == super::conditions::STARTING)
                .unwrap_or_else(|| condition(READY, false, problem)),
            None => condition(READY, true, ("Managed", "nothing needs fixing".into())),
        };
        let asleep = kept(ASLEEP, unread).unwrap_or_else(|| {
            condition(
                ASLEEP,
                plan.state.phase == Some(Phase::Asleep),
                self.explain(sight, plan, triggers),
            )
        });
        let warnings = &sight.settings.warnings;
        let warning = (!warnings.is_empty()).then(|| {
            condition(
                WARNING,
                true,
                ("CheckSpec", warnings[..warnings.len().min(8)].join(". ")),
            )
        });
        [ready, asleep].into_iter().chain(warning).collect()
    }
}

fn ready_pods(sight: &Sight) -> Vec<String> {
    let ready = sight
        .own_endpoints()
        .filter(|endpoint| endpoint.ready && sight.facts.target != Target::Replicas(0));
    let names: BTreeSet<&str> = ready
        .filter_map(|endpoint| Some(&*endpoint.pod.as_ref()?.name))
        .collect();
    names.into_iter().take(50).map(Into::into).collect()
}

/// KubeElasti stores nanoseconds, which do not survive our writing them back.
fn whole_seconds(time: &Time) -> Time {
    Time(Timestamp::from_second(time.0.as_second()).unwrap_or_default())
}
