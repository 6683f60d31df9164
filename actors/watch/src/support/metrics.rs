//! Helpers for registering metrics, and the metrics of the watches themselves.

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGaugeVec, Opts,
    core::Collector,
};
use std::sync::LazyLock;

/// KubeElasti's histogram buckets.
pub const KUBEELASTI_BUCKETS: &[f64] = &[0.1, 0.5, 1.0, 2.0, 5.0, 10.0];
/// Buckets for the time that a pod takes to start.
pub const POD_START_BUCKETS: &[f64] = &[
    0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0,
];

/// The two values of an `error` or `outcome` label.
pub const SUCCESS: &str = "success";
/// See [`SUCCESS`].
pub const ERROR: &str = "error";

/// Adds a metric to those that `/metrics` serves.
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("metric names and labels are valid constants");
    prometheus::register(Box::new(metric.clone())).expect("each metric is registered once");
    metric
}

/// Registers counters.
pub fn counters(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(Opts::new(name, help), labels))
}

/// Registers counters with one label, and starts one at zero for each of its values.
pub fn counters_by(name: &str, help: &str, label: &str, values: &[&str]) -> IntCounterVec {
    let family = counters(name, help, &[label]);
    for value in values {
        family.with_label_values(&[value]);
    }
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

struct Families {
    running: IntGaugeVec,
    starts_and_stops: IntCounterVec,
    events: IntCounterVec,
}

/// The names are KubeElasti's, with the labels that its dashboard uses.
static FAMILIES: LazyLock<Families> = LazyLock::new(|| Families {
    running: gauges(
        "elasti_operator_informer_count",
        "Running watches, by kind.",
        &["informer_name"],
    ),
    starts_and_stops: counters(
        "elasti_operator_informer_counter",
        "Watches started and stopped, by kind.",
        &["crd_name", "action", "error"],
    ),
    events: counters(
        "elasti_operator_informer_handler_counter",
        "Watch events and failures, by kind.",
        &["key", "error"],
    ),
});

/// The metrics of one running watch. Its kind exists in the cluster, which bounds the labels.
pub(crate) struct WatchMetrics {
    pub(crate) kind: String,
    pub(crate) events: IntCounter,
    pub(crate) failures: IntCounter,
    stops: IntCounter,
}

impl WatchMetrics {
    pub(crate) fn start(kind: &str) -> Self {
        FAMILIES.running.with_label_values(&[kind]).inc();
        FAMILIES
            .starts_and_stops
            .with_label_values(&[kind, "add", SUCCESS])
            .inc();
        Self {
            kind: kind.into(),
            events: FAMILIES.events.with_label_values(&[kind, SUCCESS]),
            failures: FAMILIES.events.with_label_values(&[kind, ERROR]),
            stops: FAMILIES
                .starts_and_stops
                .with_label_values(&[kind, "stop", SUCCESS]),
        }
    }
}

impl Drop for WatchMetrics {
    fn drop(&mut self) {
        FAMILIES.running.with_label_values(&[&self.kind]).dec();
        self.stops.inc();
    }
}
