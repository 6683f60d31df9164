//! The metrics that have no series for each ElastiService.

use elasti_core::Phase;
use elasti_watch::metrics::{
    ERROR, POD_START_BUCKETS, SUCCESS, counters_by, gauges, histogram, histograms, register,
};
use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};
use std::sync::LazyLock;

/// Buckets for work that should take milliseconds.
const FAST_BUCKETS: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0,
];

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

pub(crate) struct Metrics {
    actors: IntGaugeVec,
    pub(crate) restarts: IntCounterVec,
    pub(crate) mailbox_depth: IntGauge,
    pub(crate) message_seconds: HistogramVec,
    pub(crate) writes: IntCounterVec,
    pub(crate) write_seconds: Histogram,
    pub(crate) polls: IntCounterVec,
    pub(crate) poll_seconds: Histogram,
    pub(crate) wakes: IntCounterVec,
    pub(crate) wake_seconds: Histogram,
    pub(crate) wake_stages: HistogramVec,
    pub(crate) kubelet_calls: IntCounter,
    pub(crate) sleeps: IntCounter,
    pub(crate) resolvers: IntGauge,
}

impl Metrics {
    fn register() -> Self {
        let stage_buckets = [&[0.005, 0.01, 0.025, 0.1], POD_START_BUCKETS].concat();
        let metrics = Self {
            actors: gauges("elasti_actors", "Service actors, by phase.", &["phase"]),
            restarts: counters_by(
                "elasti_actor_restarts_total",
                "Actors restarted.",
                "cause",
                &["panic", "stopped"],
            ),
            mailbox_depth: register(IntGauge::new(
                "elasti_actor_mailbox_depth",
                "Messages waiting in all mailboxes.",
            )),
            message_seconds: histograms(
                "elasti_actor_message_seconds",
                "From sending a message until it is handled.",
                &["message"],
                FAST_BUCKETS,
            ),
            writes: counters_by(
                "elasti_plans_total",
                "Writes to the cluster.",
                "outcome",
                &[SUCCESS, ERROR],
            ),
            write_seconds: histogram(
                "elasti_plan_seconds",
                "The time that a write took.",
                FAST_BUCKETS,
            ),
            polls: counters_by(
                "elasti_polls_total",
                "Trigger readings.",
                "verdict",
                &["Idle", "Busy", "Unknown"],
            ),
            poll_seconds: histogram(
                "elasti_poll_seconds",
                "The time that a trigger reading took.",
                FAST_BUCKETS,
            ),
            wakes: counters_by(
                "elasti_wakes_total",
                "Workloads raised from zero.",
                "cause",
                &["request", "trigger", "other"],
            ),
            wake_seconds: histogram(
                "elasti_wake_seconds",
                "From raising a workload until it is Awake.",
                POD_START_BUCKETS,
            ),
            wake_stages: histograms(
                "elasti_wake_stage_seconds",
                "The stages of a wake.",
                &["stage"],
                &stage_buckets,
            ),
            kubelet_calls: register(IntCounter::new(
                "elasti_kubelet_requests_total",
                "Requests to kubelets for their counters.",
            )),
            sleeps: register(IntCounter::new(
                "elasti_sleeps_total",
                "Workloads scaled to zero.",
            )),
            resolvers: register(IntGauge::new(
                "elasti_resolvers",
                "Resolvers that are ready and heard from.",
            )),
        };

        // Naming a series makes it appear, at zero, before anything has happened.
        for phase in [
            Phase::Awake,
            Phase::Dozing,
            Phase::Settling,
            Phase::Asleep,
            Phase::Waking,
        ] {
            metrics.actors_in(Some(phase));
        }
        metrics.actors_in(None);
        metrics.message_seconds.with_label_values(&["look"]);
        for stage in ["scale", "start", "ready"] {
            metrics.wake_stages.with_label_values(&[stage]);
        }
        metrics
    }

    pub(super) fn actors_in(&self, phase: Option<Phase>) -> IntGauge {
        self.actors.with_label_values(&[match phase {
            Some(Phase::Awake) => "Awake",
            Some(Phase::Dozing) => "Dozing",
            Some(Phase::Settling) => "Settling",
            Some(Phase::Asleep) => "Asleep",
            Some(Phase::Waking) => "Waking",
            None => "None",
        }])
    }
}
