//! Tells people what an actor has done: Events, log lines and metrics.

use super::savings;
use crate::{
    cluster::{Events, Identity},
    metrics::{METRICS, ServiceMetrics},
    scale_target::TargetChange,
    service::{
        execute::{calls::Effect, executor::Completion},
        observe::observation::Observation,
    },
};
use elasti_core::{Phase, Plan, Problem, Reason, Recorded, State, Step, TargetStep};
use elasti_crds::{
    Managed,
    conditions::{ASLEEP, READY},
};
use elasti_watch::ElastiService;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use std::rc::Weak;
use tokio::time::Instant;

pub(crate) struct Recorder {
    /// The registry owns the series, so that they outlive a restart and end with the ElastiService.
    metrics: Weak<ServiceMetrics>,
    wake_timing: Option<WakeTiming>,
    /// When this actor last raised the workload from zero.
    pub(crate) last_scaled_up: Option<Time>,
    /// When this actor last wrote the ElastiService.
    pub(crate) last_written: Option<Instant>,
}

struct WakeTiming {
    started: Instant,
    pod_addressed: Option<Instant>,
}

/// Where Events go, and what they are about.
pub(crate) struct Subject<'a> {
    pub(crate) events: &'a Events,
    pub(crate) identity: &'a Identity,
    pub(crate) managed: Option<&'a Managed>,
    pub(crate) now: Time,
}

impl Recorder {
    pub(crate) fn new(metrics: Weak<ServiceMetrics>) -> Self {
        Self {
            metrics,
            wake_timing: None,
            last_scaled_up: None,
            last_written: None,
        }
    }

    pub(crate) fn custody_changed(&self, managed: Option<&Managed>) {
        if let Some(metrics) = self.metrics.upgrade() {
            metrics.set_managed(managed);
        }
    }

    pub(crate) fn call_ended(&mut self, call: &Completion, subject: Subject) {
        if let Some(metrics) = self.metrics.upgrade() {
            metrics.count_write(call.step, call.took, &call.outcome);
        }
        match &call.outcome {
            Ok(Effect::ElastiService { before, after }) => {
                self.last_written = Some(Instant::now());
                announce_new_problem(before, after, &subject);
                announce_dry_run(before, after, &subject);
            }
            Ok(Effect::Target(TargetChange::Scaled { from, to })) => {
                self.scaled(call, *from, to.replicas, subject)
            }
            Ok(Effect::Target(TargetChange::Switched { from, to, .. })) if from != to => {
                self.scaled(call, *from, *to, subject)
            }
            Err(error) if call.is_new_failure => {
                let note = format!("cannot {}: {error}", call.step.purpose());
                match call.step {
                    Step::Target(
                        TargetStep::ScaleUp(_) | TargetStep::ScaleToZero | TargetStep::Resize(_),
                    ) => {
                        subject
                            .events
                            .warning(subject.identity, "FailedToScale", &note);
                    }
                    _ => tracing::warn!(elastiservice = %subject.identity.key, "{note}"),
                }
            }
            _ => {}
        }
    }

    fn scaled(&mut self, call: &Completion, from: i32, to: i32, subject: Subject) {
        let Some(target) = subject.managed.map(|managed| &managed.scale_target_ref) else {
            return;
        };
        let why = match call.step {
            Step::Target(TargetStep::Resize(_)) => "Latency",
            _ if from > 0 && to > 0 => "BelowMinimum",
            _ => call.reason.name(),
        };
        let note = format!(
            "scaled {} {} from {from} to {to} ({why})",
            target.kind, target.name
        );
        subject
            .events
            .normal(subject.identity, "SuccessToScale", &note);

        if to == 0 {
            METRICS.sleeps.inc();
        } else if from == 0 {
            let cause = match call.reason {
                Reason::Request => "request",
                Reason::TriggerBusy => "trigger",
                Reason::Needed | Reason::PeerCall | Reason::JobRunning => "application",
                _ => "other",
            };
            METRICS.wakes.with_label_values(&[cause]).inc();
            self.last_scaled_up = Some(subject.now);
            self.wake_timing = Some(WakeTiming {
                started: Instant::now(),
                pod_addressed: None,
            });
        }
    }

    /// Brings the metrics up to date with a decision.
    pub(crate) fn decided(&mut self, observation: &Observation, state: &State, plan: &Plan) {
        let Recorded { phase, dry_run, .. } = state.recorded();
        if let Some(metrics) = self.metrics.upgrade() {
            metrics.set_phase(phase);
            metrics.set_saving(
                savings::requests(observation, state).filter(|_| phase == Some(Phase::Asleep)),
            );
            metrics
                .set_given_back(savings::given_back(plan).filter(|_| phase == Some(Phase::Dozing)));
            metrics.set_dry_run(dry_run);
        }

        let Some(timing) = &mut self.wake_timing else {
            return;
        };
        let mut endpoints = observation
            .managed
            .iter()
            .flat_map(|managed| managed.pod_endpoints());
        if endpoints.any(|endpoint| !endpoint.terminating) {
            timing.pod_addressed.get_or_insert_with(Instant::now);
        }
        if phase == Some(Phase::Awake) {
            timing.record();
        }
        if phase != Some(Phase::Waking) {
            self.wake_timing = None;
        }
    }
}

impl WakeTiming {
    fn record(&self) {
        let Some(pod_addressed) = self.pod_addressed else {
            return;
        };
        let stage = |name| METRICS.wake_stages.with_label_values(&[name]);
        METRICS
            .wake_seconds
            .observe(self.started.elapsed().as_secs_f64());
        stage("start").observe((pod_addressed - self.started).as_secs_f64());
        stage("ready").observe(pod_addressed.elapsed().as_secs_f64());
    }
}

/// Each new reason for not being Ready gets one Event.
fn announce_new_problem(before: &ElastiService, after: &ElastiService, subject: &Subject) {
    let Some(ready) = after.status.condition(READY) else {
        return;
    };
    let is_new = before
        .status
        .condition(READY)
        .is_none_or(|earlier| earlier.reason != ready.reason);
    if is_new && ready.status == "False" && Problem::needs_fixing(&ready.reason) {
        subject
            .events
            .warning(subject.identity, &ready.reason, &ready.message);
    }
}

/// A dry run gets an Event wherever the workload would have been scaled.
fn announce_dry_run(before: &ElastiService, after: &ElastiService, subject: &Subject) {
    let would_sleep =
        |object: &ElastiService| Some(object.status.dry_run.as_ref()?.sleep.is_some());
    let reason = match (would_sleep(before), would_sleep(after)) {
        (Some(false), Some(true)) => "WouldSleep",
        (Some(true), Some(false)) => "WouldWake",
        _ => return,
    };
    if let Some(why) = after.status.condition(ASLEEP) {
        subject
            .events
            .normal(subject.identity, reason, &why.message);
    }
}
