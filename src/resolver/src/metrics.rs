//! The resolver's metrics. KubeElasti's names are kept, with only the labels that are bounded.

use crate::hold::refusal::Refusal;
use elasti_crds::Phase;
use elasti_watch::{
    Key,
    metrics::{
        KUBEELASTI_BUCKETS, POD_START_BUCKETS, counters, counters_by, gauges, histogram, histograms,
    },
};
use hyper::StatusCode;
use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};
use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    rc::{Rc, Weak},
    sync::LazyLock,
    time::Duration,
};

struct Metrics {
    requests: HistogramVec,
    queued: IntGaugeVec,
    switches: IntCounterVec,
    connections: IntCounter,
    reports: IntCounter,
    refusals: IntCounterVec,
    hold_seconds: Histogram,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let connections = counters_by(
        "elasti_resolver_host_extraction_count",
        "Connections routed.",
        "extractionType",
        &["cache-hit", "cache-miss", "error"],
    );
    let reports = counters(
        "elasti_resolver_operator_rpc_count",
        "Reports of held callers to the operator.",
        &["error"],
    );
    Metrics {
        requests: histograms(
            "elasti_resolver_incoming_requests",
            "HTTP requests, until their answer begins.",
            &["source", "namespace", "status"],
            KUBEELASTI_BUCKETS,
        ),
        queued: gauges(
            "elasti_resolver_queued_count",
            "Callers being held.",
            &["source", "namespace"],
        ),
        switches: counters(
            "elasti_resolver_traffic_switch_count",
            "Switches to and from the resolver.",
            &["source", "namespace", "enabled"],
        ),
        connections: connections.with_label_values(&["cache-hit"]),
        reports: reports.with_label_values(&[""]),
        refusals: counters_by(
            "elasti_resolver_refusals_total",
            "Callers turned away.",
            "cause",
            &[
                "overflow",
                "starting",
                "timeout",
                "down",
                "turned_off",
                "member",
                "forgotten_tab",
                "bad_request",
                "bad_gateway",
            ],
        ),
        hold_seconds: histogram(
            "elasti_resolver_hold_seconds",
            "The time for which callers were held.",
            &[&[0.01, 0.1], POD_START_BUCKETS].concat(),
        ),
    }
});

/// Makes the counters visible, at zero.
pub(crate) fn register() {
    LazyLock::force(&METRICS);
}

pub(crate) fn count_connection() {
    METRICS.connections.inc();
}

pub(crate) fn count_report_of_held_caller() {
    METRICS.reports.inc();
}

pub(crate) fn count_refusal(refusal: Refusal) {
    if let Some(cause) = refusal.cause() {
        METRICS.refusals.with_label_values(&[cause]).inc();
    }
}

pub(crate) fn count_hold(time: Duration) {
    METRICS.hold_seconds.observe(time.as_secs_f64());
}

thread_local! {
    /// Two routes can be for one Service, as when an ElastiService is replaced by one of another
    /// name. They share its series, so that the first to end does not remove the other's.
    static BY_SERVICE: RefCell<HashMap<Key, Weak<ServiceMetrics>>> = RefCell::default();
}

/// One Service's series. They appear with its first caller, and go when this is dropped.
pub(crate) struct ServiceMetrics {
    service: Key,
    queued: OnceCell<IntGauge>,
    /// The histograms that exist, by the reason phrase of their status.
    requests: RefCell<Vec<(&'static str, Histogram)>>,
}

impl ServiceMetrics {
    pub(crate) fn of(service: Key) -> Rc<Self> {
        BY_SERVICE.with_borrow_mut(|all| {
            let known = all.entry(service.clone()).or_default();
            let metrics = known.upgrade().unwrap_or_else(|| {
                Rc::new(Self {
                    service,
                    queued: OnceCell::new(),
                    requests: RefCell::default(),
                })
            });
            *known = Rc::downgrade(&metrics);
            metrics
        })
    }

    pub(crate) fn service(&self) -> &Key {
        &self.service
    }

    pub(crate) fn add_held(&self, callers: i64) {
        if callers == 0 {
            return;
        }
        let gauge = self
            .queued
            .get_or_init(|| METRICS.queued.with_label_values(&self.labels()));
        gauge.add(callers);
    }

    pub(crate) fn count_answer(&self, status: u16, after: Duration) {
        let phrase = StatusCode::from_u16(status)
            .ok()
            .and_then(|status| status.canonical_reason());
        let phrase = phrase.unwrap_or("Other");
        let mut requests = self.requests.borrow_mut();
        let index = requests
            .iter()
            .position(|(known, _)| *known == phrase)
            .unwrap_or_else(|| {
                requests.push((
                    phrase,
                    METRICS.requests.with_label_values(&self.labels_and(phrase)),
                ));
                requests.len() - 1
            });
        requests[index].1.observe(after.as_secs_f64());
    }

    /// Counts a change of phase, if it moves the traffic to or from the resolvers.
    pub(crate) fn count_switch(&self, from: Option<Phase>, to: Option<Phase>) {
        let is_proxied = to.is_some_and(Phase::is_proxied);
        if from.is_some_and(|from| from.is_proxied() != is_proxied) {
            let state = if is_proxied { "enabled" } else { "disabled" };
            METRICS
                .switches
                .with_label_values(&self.labels_and(state))
                .inc();
        }
    }

    fn labels(&self) -> [&str; 2] {
        [self.service.name(), self.service.namespace()]
    }

    fn labels_and<'a>(&'a self, last: &'a str) -> [&'a str; 3] {
        [self.service.name(), self.service.namespace(), last]
    }
}

impl Drop for ServiceMetrics {
    fn drop(&mut self) {
        // The map may have gone already, if the thread is ending.
        let _ = BY_SERVICE.try_with(|all| all.borrow_mut().remove(&self.service));
        // Removing a series that was never made is an error that does not matter.
        let _ = METRICS.queued.remove_label_values(&self.labels());
        for state in ["enabled", "disabled"] {
            let _ = METRICS
                .switches
                .remove_label_values(&self.labels_and(state));
        }
        for (phrase, _) in self.requests.take() {
            let _ = METRICS
                .requests
                .remove_label_values(&self.labels_and(phrase));
        }
    }
}
