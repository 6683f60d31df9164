//! The operator's metrics. Names that begin `elasti_operator_` are KubeElasti's, with the labels of its dashboard.

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts,
    core::Collector,
};
use std::sync::LazyLock;

/// KubeElasti's histogram buckets.
pub const COARSE: &[f64] = &[0.1, 0.5, 1.0, 2.0, 5.0, 10.0];
/// Buckets for work that should take milliseconds.
pub const FINE: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0,
];
/// Buckets for the time that a pod takes to start.
pub const SLOW: &[f64] = &[
    0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0,
];

pub(crate) const OUTCOMES: [&str; 2] = ["success", "error"];
pub(crate) const PHASES: [&str; 5] = ["Awake", "Settling", "Asleep", "Waking", "None"];

/// Adds a metric to those that `/metrics` serves.
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("metric names and labels are valid constants");
    prometheus::register(Box::new(metric.clone())).expect("each metric is registered once");
    metric
}

/// Registers counters, and starts at zero those whose only label has one of `values`.
pub fn counters(name: &str, help: &str, labels: &[&str], values: &[&str]) -> IntCounterVec {
    let family = register(IntCounterVec::new(Opts::new(name, help), labels));
    values
        .iter()
        .for_each(|value| drop(family.with_label_values(&[value])));
    family
}

/// Registers gauges.
pub fn gauges(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register(IntGaugeVec::new(Opts::new(name, help), labels))
}

/// Registers histograms.
pub fn histograms(name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
    register(HistogramVec::new(
        HistogramOpts::new(name, help).buckets(buckets.into()),
        labels,
    ))
}

/// Registers a histogram with no labels.
pub fn histogram(name: &str, help: &str, buckets: &[f64]) -> Histogram {
    register(Histogram::with_opts(
        HistogramOpts::new(name, help).buckets(buckets.into()),
    ))
}

pub(crate) struct Metrics {
    pub(crate) actors: IntGaugeVec,
    pub(crate) restarts: IntCounterVec,
    pub(crate) mailbox_depth: IntGauge,
    pub(crate) message_seconds: HistogramVec,
    pub(crate) plans: IntCounterVec,
    pub(crate) plan_seconds: Histogram,
    pub(crate) polls: IntCounterVec,
    pub(crate) poll_seconds: Histogram,
    pub(crate) wakes: IntCounterVec,
    pub(crate) wake_seconds: Histogram,
    pub(crate) wake_stages: HistogramVec,
    pub(crate) kubelet_calls: IntCounter,
    pub(crate) sleeps: IntCounter,
    pub(crate) resolvers: IntGauge,
}

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let actors = gauges("elasti_actors", "Service actors, by phase.", &["phase"]);
    PHASES
        .iter()
        .for_each(|phase| actors.with_label_values(&[phase]).set(0));
    let message_seconds = histograms(
        "elasti_actor_message_seconds",
        "From sending a message until it is handled.",
        &["message"],
        FINE,
    );
    drop(message_seconds.with_label_values(&["look"]));
    let buckets = [&FINE[3..7], SLOW].concat();
    let wake_stages = histograms(
        "elasti_wake_stage_seconds",
        "The stages of a wake.",
        &["stage"],
        &buckets,
    );
    ["scale", "start", "ready"]
        .iter()
        .for_each(|stage| drop(wake_stages.with_label_values(&[stage])));
    Metrics {
        actors,
        message_seconds,
        restarts: counters(
            "elasti_actor_restarts_total",
            "Service actors restarted.",
            &["cause"],
            &["panic", "stopped"],
        ),
        mailbox_depth: register(IntGauge::new(
            "elasti_actor_mailbox_depth",
            "Messages waiting in all mailboxes.",
        )),
        plans: counters(
            "elasti_plans_total",
            "Writes to the cluster.",
            &["outcome"],
            &OUTCOMES,
        ),
        plan_seconds: histogram("elasti_plan_seconds", "The time that a write took.", FINE),
        polls: counters(
            "elasti_polls_total",
            "Trigger readings.",
            &["verdict"],
            &["Idle", "Busy", "Unknown"],
        ),
        poll_seconds: histogram(
            "elasti_poll_seconds",
            "The time that a trigger reading took.",
            FINE,
        ),
        wakes: counters(
            "elasti_wakes_total",
            "Workloads raised from zero.",
            &["cause"],
            &["request", "trigger", "other"],
        ),
        wake_seconds: histogram(
            "elasti_wake_seconds",
            "From raising a workload until it is Awake.",
            SLOW,
        ),
        wake_stages,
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
    }
});

struct Watches {
    running: IntGaugeVec,
    lives: IntCounterVec,
    events: IntCounterVec,
}

static WATCHES: LazyLock<Watches> = LazyLock::new(|| Watches {
    running: gauges(
        "elasti_operator_informer_count",
        "Running watches, by kind.",
        &["informer_name"],
    ),
    lives: counters(
        "elasti_operator_informer_counter",
        "Watches started and stopped, by kind.",
        &["crd_name", "action", "error"],
        &[],
    ),
    events: counters(
        "elasti_operator_informer_handler_counter",
        "Watch events and failures, by kind.",
        &["key", "error"],
        &[],
    ),
});

/// One running watch. Its kind has passed discovery, which bounds the labels.
pub(crate) struct Watch {
    kind: String,
    events: [IntCounter; 2],
}

impl Watch {
    pub(crate) fn start(kind: &str) -> Self {
        WATCHES.running.with_label_values(&[kind]).inc();
        WATCHES
            .lives
            .with_label_values(&[kind, "add", OUTCOMES[0]])
            .inc();
        drop(
            WATCHES
                .lives
                .with_label_values(&[kind, "stop", OUTCOMES[0]]),
        );
        Self {
            kind: kind.into(),
            events: OUTCOMES.map(|outcome| WATCHES.events.with_label_values(&[kind, outcome])),
        }
    }

    pub(crate) fn kind(&self) -> &str {
        &self.kind
    }

    pub(crate) fn event(&self) {
        self.events[0].inc();
    }

    pub(crate) fn error(&self) {
        self.events[1].inc();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHES.running.with_label_values(&[self.kind()]).dec();
        WATCHES
            .lives
            .with_label_values(&[self.kind(), "stop", OUTCOMES[0]])
            .inc();
    }
}
