//! The resolver's metrics. KubeElasti's names are kept, with only those labels whose values are bounded.

use elasti_actors::{
    informer::Key,
    metrics::{COARSE, SLOW, counters, gauges, histogram, histograms},
};
use elasti_crds::Phase;
use hyper::StatusCode;
use prometheus::{Histogram, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};
use std::{
    cell::{OnceCell, RefCell},
    sync::LazyLock,
    time::Duration,
};

struct Metrics {
    requests: HistogramVec,
    queued: IntGaugeVec,
    switches: IntCounterVec,
    routed: IntCounter,
    reports: IntCounter,
    refusals: IntCounterVec,
    hold_seconds: Histogram,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let extractions = ["cache-hit", "cache-miss", "error"];
    let routed = counters(
        "elasti_resolver_host_extraction_count",
        "Connections routed.",
        &["extractionType"],
        &extractions,
    );
    let reports = counters(
        "elasti_resolver_operator_rpc_count",
        "Reports of held callers to the operator.",
        &["error"],
        &[],
    );
    let causes = ["overflow", "timeout", "down", "bad_request", "bad_gateway"];
    Metrics {
        requests: histograms(
            "elasti_resolver_incoming_requests",
            "HTTP requests, until their answer begins.",
            &["source", "namespace", "status"],
            COARSE,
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
            &[],
        ),
        routed: routed.with_label_values(&[extractions[0]]),
        reports: reports.with_label_values(&[""]),
        refusals: counters(
            "elasti_resolver_refusals_total",
            "Callers turned away.",
            &["cause"],
            &causes,
        ),
        hold_seconds: histogram(
            "elasti_resolver_hold_seconds",
            "The time for which callers were held.",
            &[&[0.01, 0.1], SLOW].concat(),
        ),
    }
});

/// Makes the counters visible, at zero.
pub fn start() {
    LazyLock::force(&METRICS);
}

pub fn routed() {
    METRICS.routed.inc();
}

pub fn wake_reported() {
    METRICS.reports.inc();
}

pub fn refused(cause: &str) {
    METRICS.refusals.with_label_values(&[cause]).inc();
}

pub fn held_for(time: Duration) {
    METRICS.hold_seconds.observe(time.as_secs_f64());
}

/// One Service's series. They appear with its first caller, and go with its route.
pub struct Series {
    service: Key,
    queued: OnceCell<IntGauge>,
    requests: RefCell<Vec<(&'static str, Histogram)>>,
}

impl Series {
    pub fn new(service: Key) -> Self {
        Self {
            service,
            queued: OnceCell::new(),
            requests: RefCell::default(),
        }
    }

    fn labels<'a>(&'a self, last: &'a str) -> [&'a str; 3] {
        [self.service.name(), self.service.namespace(), last]
    }

    pub fn held(&self, callers: usize) {
        self.queued
            .get_or_init(|| METRICS.queued.with_label_values(&self.labels("")[..2]))
            .set(callers as i64);
    }

    pub fn answered(&self, status: u16, after: Duration) {
        let phrase = StatusCode::from_u16(status)
            .ok()
            .and_then(|status| status.canonical_reason())
            .unwrap_or("Other");
        let mut requests = self.requests.borrow_mut();
        let index = requests
            .iter()
            .position(|(known, _)| *known == phrase)
            .unwrap_or_else(|| {
                requests.push((
                    phrase,
                    METRICS.requests.with_label_values(&self.labels(phrase)),
                ));
                requests.len() - 1
            });
        requests[index].1.observe(after.as_secs_f64());
    }

    pub fn switched(&self, from: Option<Phase>, to: Option<Phase>) {
        let proxied = |phase| matches!(phase, Some(Phase::Asleep | Phase::Waking));
        if from.is_some() && proxied(from) != proxied(to) {
            METRICS
                .switches
                .with_label_values(&self.labels(if proxied(to) { "enabled" } else { "disabled" }))
                .inc();
        }
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        // Removing a series that was never made is an error that does not matter.
        let _ = METRICS.queued.remove_label_values(&self.labels("")[..2]);
        let _ = ["enabled", "disabled"]
            .map(|state| METRICS.switches.remove_label_values(&self.labels(state)));
        for (phrase, _) in self.requests.take() {
            let _ = METRICS.requests.remove_label_values(&self.labels(phrase));
        }
    }
}
