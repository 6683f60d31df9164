//! Builds the status. It keeps whatever is stored and still true, so that a restart or a poll
//! writes nothing.

use super::savings;
use crate::{
    runtime::clock::{for_status, whole_seconds},
    service::{observe::observation::Observation, poll::called_pods},
};
use elasti_core::{
    AutoscalerMode, DryRun, Duty, Phase, Plan, Recorded, State,
    snapshot::{Snapshot, TriggerEntry},
};
use elasti_crds::{
    CallerKind, CallerStatus, ElastiServiceStatus, FailedStart, LastWake, Managed, Parts,
    StartingPod, Trigger, TriggerStatus, WakeStatus, conditions,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use std::{collections::BTreeSet, time::Duration};
use tokio::time::Instant;

/// The least time between a write of the status and one that would change only figures.
const FIGURES_INTERVAL: Duration = Duration::from_secs(15);
/// The same for one that would change only the callers, which a workload in use has at each poll.
const CALLERS_INTERVAL: Duration = Duration::from_secs(55);
const MAX_PODS: usize = 50;

/// What the status is made from.
pub(crate) struct StatusBuilder<'a> {
    pub(crate) observation: &'a Observation,
    pub(crate) snapshot: &'a Snapshot<'a>,
    pub(crate) plan: &'a Plan<'a>,
    pub(crate) state: &'a State,
    pub(crate) starting_pods: &'a [StartingPod],
    /// When this actor last raised the workload from zero.
    pub(crate) last_scaled_up: Option<Time>,
    /// The latest wake, if the status may lack it.
    pub(crate) last_wake: Option<&'a LastWake>,
    /// When this actor last wrote the ElastiService.
    pub(crate) last_written: Option<Instant>,
    pub(crate) now: Time,
}

pub(crate) enum StatusUpdate {
    Unchanged,
    /// Only figures have changed, and it is too soon to write them.
    Later(Instant),
    Now(Box<ElastiServiceStatus>),
}

impl StatusBuilder<'_> {
    pub(crate) fn build(&self) -> StatusUpdate {
        let stored = self.stored();
        let mut status = self.without_new_figures();
        let only_figures = status == *stored;
        status.pods = self.ready_pods();
        status.latency = self.latency();
        status.reserved = savings::reserved(self.observation, status.doze_savings.as_deref());
        if let Some(wake) = self.last_wake {
            status.last_wake = Some(Box::new(wake.clone()));
        }
        status.resolver_connections =
            Some(self.plan.lasting_connections).filter(|count| *count > 0);
        let interval = match status == *stored {
            true => CALLERS_INTERVAL,
            false => FIGURES_INTERVAL,
        };
        status.callers = self.callers();
        if status == *stored {
            return StatusUpdate::Unchanged;
        }

        match self.last_written.map(|at| at + interval) {
            Some(due) if only_figures && Instant::now() < due => StatusUpdate::Later(due),
            _ => {
                status.last_reconciled_time = Some(self.now.clone());
                StatusUpdate::Now(Box::new(status))
            }
        }
    }

    fn stored(&self) -> &ElastiServiceStatus {
        &self.observation.object.status
    }

    fn without_new_figures(&self) -> ElastiServiceStatus {
        let (stored, Recorded { phase, dry_run, .. }) = (self.stored(), self.state.recorded());
        let phase_since = stored.phase_since.clone().filter(|_| phase == stored.phase);
        // KubeElasti stored nanoseconds.
        let stored_scale_up = stored
            .last_scaled_up_time
            .as_ref()
            .map(|time| whole_seconds(time.0));

        ElastiServiceStatus {
            mode: phase.map(|phase| if phase.is_proxied() { "proxy" } else { "serve" }.into()),
            phase,
            phase_since: phase.map(|_| phase_since.unwrap_or(self.now.clone())),
            observed_generation: Some(self.observation.object.generation),
            last_reconciled_time: stored.last_reconciled_time.clone(),
            last_scaled_up_time: self.last_scaled_up.clone().or(stored_scale_up),
            conditions: self.conditions(),
            triggers: match self.plan.duty {
                Duty::Manage | Duty::Observe => self.triggers(),
                Duty::HandBack | Duty::Nothing => Vec::new(),
            },
            callers: stored.callers.clone(),
            ignores_heartbeats: self.observation.settings.ignores_heartbeats,
            watched_pods: match self.plan.duty {
                Duty::Manage | Duty::Observe => called_pods::selectors(self.observation),
                Duty::HandBack | Duty::Nothing => Vec::new(),
            },
            managed: self
                .observation
                .managed
                .as_ref()
                .map(|managed| Managed::clone(&managed.names)),
            stand_ins: self.observation.stand_in_statuses(),
            former_replicas: self.state.recorded().former_replicas,
            served_ports: self.state.recorded().served_ports,
            refused_callers: self.plan.refused_callers.clone(),
            in_application: self.observation.membership.is_some(),
            has_template: self.observation.template.may_own_objects(),
            ports: self.observation.port_statuses(),
            pods: stored.pods.clone(),
            latency: stored.latency.clone(),
            asleep_seconds: self.asleep_seconds(),
            managed_since: stored
                .managed_since
                .clone()
                .or(phase.map(|_| self.now.clone())),
            wake: (self.state.phase() == Some(Phase::Waking)).then(|| Box::new(self.wake())),
            reserved: stored.reserved,
            savings: savings::of_sleep(self.observation, self.state, &self.now),
            dry_run: savings::of_dry_run(self.observation, self.state, &self.now),
            doze_savings: savings::of_doze(
                stored.doze_savings.clone(),
                phase == Some(Phase::Dozing),
                self.plan,
                &self.now,
            ),
            dry_run_doze: dry_run.and_then(|dry_run| {
                savings::of_doze(
                    stored.dry_run_doze.clone(),
                    dry_run == DryRun::WouldBeDozing,
                    self.plan,
                    &self.now,
                )
            }),
            last_wake: stored.last_wake.clone(),
            failed_start: self
                .state
                .recorded()
                .start_failed
                .then(|| self.failed_start()),
            resolver_connections: stored.resolver_connections,
        }
    }

    fn triggers(&self) -> Vec<TriggerStatus> {
        let in_spec = self
            .observation
            .object
            .spec
            .iter()
            .flat_map(|spec| &spec.triggers);
        let status = |(trigger, entry): (&Trigger, &TriggerEntry)| TriggerStatus {
            type_: trigger.type_,
            verdict: entry.verdict.name().into(),
            reason: entry.reason.into(),
            message: entry.message.into(),
            since: entry.since.map(for_status),
        };
        in_spec
            .zip(&self.snapshot.triggers.entries)
            .map(status)
            .collect()
    }

    /// The last ones stay during a sleep, but their heartbeats and sessions have ended. A stream tells the
    /// resolvers to expect a forgotten tab.
    fn callers(&self) -> Vec<CallerStatus> {
        let is_polled = matches!(self.plan.duty, Duty::Manage | Duty::Observe);
        if !is_polled || self.observation.settings.agent_rules().is_none() {
            return Vec::new();
        }
        let latest = self.observation.polled.callers.as_ref();
        let mut callers = latest.unwrap_or(&self.stored().callers).clone();
        if self.state.phase() == Some(Phase::Asleep) {
            callers
                .retain(|caller| matches!(caller.kind, CallerKind::Request | CallerKind::Stream));
        }
        callers
    }

    fn wake(&self) -> WakeStatus {
        let has_page = self.observation.settings.has_waiting_page;
        let parts = self
            .observation
            .membership
            .as_ref()
            .and_then(|membership| membership.0.parts);
        WakeStatus {
            outage: self.state.recorded().outage,
            pods: self.starting_pods.to_vec(),
            last_seconds: self.stored().last_wake_seconds(),
            parts: parts.filter(|_| has_page).map(|parts| Parts {
                up: parts.up.into(),
                total: parts.total.into(),
            }),
        }
    }

    /// The cause outlives the pods that showed it.
    fn failed_start(&self) -> FailedStart {
        let stored = self.stored().failed_start.clone().unwrap_or_default();
        let polled = &self.observation.polled;
        let latest = polled
            .start_failure
            .as_deref()
            .or(polled.awaited_node.as_deref());
        FailedStart {
            message: latest.map(Into::into).or(stored.message),
        }
    }

    /// A sleep is added to the total when it ends.
    fn asleep_seconds(&self) -> Option<i64> {
        let stored = self.stored();
        let sleep_ends = stored.phase == Some(Phase::Asleep) && self.state.phase() != stored.phase;
        let Some(since) = stored.phase_since.as_ref().filter(|_| sleep_ends) else {
            return stored.asleep_seconds;
        };
        let slept = self.now.0.duration_since(since.0).as_secs().max(0);
        Some(stored.asleep_seconds.unwrap_or(0).saturating_add(slept))
    }

    /// At zero replicas, any pod that is still ready is about to go.
    fn ready_pods(&self) -> Vec<String> {
        let managed = self
            .observation
            .managed
            .iter()
            .filter(|managed| !managed.target.state.is_off());
        let ready = managed
            .flat_map(|managed| managed.pod_endpoints())
            .filter(|endpoint| endpoint.ready);
        let names: BTreeSet<&str> = ready
            .filter_map(|endpoint| Some(&*endpoint.pod.as_ref()?.name))
            .collect();
        names.into_iter().take(MAX_PODS).map(Into::into).collect()
    }

    /// The stored figure stays until there is a new one that differs by a quarter and by 10 ms.
    fn latency(&self) -> Option<String> {
        let working = matches!(
            self.plan.polling.autoscaler,
            AutoscalerMode::Standby | AutoscalerMode::Probing
        );
        if !working || self.state.phase()?.is_proxied() {
            return None;
        }
        let stored = self.stored().latency.as_deref();
        let stored = stored.and_then(|text| text.strip_suffix("ms")?.parse::<u128>().ok());
        let measured = self.state.latency().map(|latency| latency.as_millis());
        let differs = |measured: &u128| {
            stored.is_none_or(|stored| measured.abs_diff(stored) >= (stored / 4).max(10))
        };
        measured
            .filter(differs)
            .or(stored)
            .map(|millis| format!("{millis}ms"))
    }

    fn conditions(&self) -> Vec<Condition> {
        let chosen = &self.plan.conditions;
        let ready = match chosen.problem {
            None => self.condition(
                conditions::READY,
                Truth::True,
                "Managed",
                "nothing needs fixing".into(),
            ),
            Some(problem) => self.condition(
                conditions::READY,
                Truth::False,
                problem.name(),
                problem.to_string(),
            ),
        };
        let is_asleep = if self.state.phase() == Some(Phase::Asleep) {
            Truth::True
        } else {
            Truth::False
        };
        let why = chosen.explanation;
        let asleep = self.condition(
            conditions::ASLEEP,
            is_asleep,
            why.reason.name(),
            why.to_string(),
        );

        let mut all = vec![
            if chosen.problem_is_provisional {
                self.prefer_stored(ready)
            } else {
                ready
            },
            if chosen.explanation_is_provisional {
                self.prefer_stored(asleep)
            } else {
                asleep
            },
        ];
        let no_room = chosen.deferred_pod.map(|pod| {
            format!(
                "pod {pod} has dozed, and its node has no room to give it its requests back; \
                 it goes on serving, and gets them once there is room, or when you delete it"
            )
        });
        let reason = if no_room.is_some() {
            "NoRoomToGrow"
        } else {
            "CheckSpec"
        };
        let warnings = Vec::from_iter(no_room.iter().chain(chosen.warnings).map(String::as_str));
        if !warnings.is_empty() {
            all.push(self.condition(
                conditions::WARNING,
                Truth::True,
                reason,
                warnings.join(". "),
            ));
        }
        all
    }

    fn condition(&self, type_: &str, truth: Truth, reason: &str, message: String) -> Condition {
        let status = match truth {
            Truth::True => "True",
            Truth::False => "False",
        };
        let unchanged = self
            .stored()
            .condition(type_)
            .filter(|stored| stored.status == status);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: Some(self.observation.object.generation),
            last_transition_time: unchanged
                .map_or(&self.now, |stored| &stored.last_transition_time)
                .clone(),
        }
    }

    /// The stored condition of the same type, if that was for the same spec and phase.
    fn prefer_stored(&self, provisional: Condition) -> Condition {
        let stored = self.stored();
        let still_applies = stored.observed_generation == Some(self.observation.object.generation)
            && stored.phase == self.state.recorded().phase;
        let earlier = stored
            .condition(&provisional.type_)
            .filter(|_| still_applies);
        earlier.cloned().unwrap_or(provisional)
    }
}

/// A condition's `status`.
enum Truth {
    True,
    False,
}
