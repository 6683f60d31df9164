//! Turns an ElastiService's tally into Prometheus samples.
//!
//! Names that begin `elasti_operator_` are KubeElasti's, with the labels that its dashboard uses.

use super::tally::{ByOutcome, Tally};
use elasti_core::{DryRun, Phase};
use elasti_watch::{
    Key,
    metrics::{ERROR, KUBEELASTI_BUCKETS, SUCCESS},
};
use prometheus::proto::{self, Metric, MetricType};

/// One metric that has series for each ElastiService.
#[derive(Clone, Copy)]
pub(super) struct Family {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: MetricType,
    pub(super) samples: fn(&Key, &Tally) -> Vec<Metric>,
}

pub(super) const FAMILIES: [Family; 13] = [
    Family {
        name: "elasti_asleep_seconds_total",
        help: "Time spent asleep.",
        kind: MetricType::COUNTER,
        samples: |key, tally| single(key, Some(tally.savings.total().seconds)),
    },
    Family {
        name: "elasti_dozing_seconds_total",
        help: "Time spent dozing.",
        kind: MetricType::COUNTER,
        samples: |key, tally| single(key, Some(tally.doze_savings.total().seconds)),
    },
    Family {
        name: "elasti_saved_cpu_core_seconds_total",
        help: "CPU not requested.",
        kind: MetricType::COUNTER,
        samples: |key, tally| single(key, tally.saved(|saved| saved.core_seconds)),
    },
    Family {
        name: "elasti_saved_memory_byte_seconds_total",
        help: "Memory not requested.",
        kind: MetricType::COUNTER,
        samples: |key, tally| single(key, tally.saved(|saved| saved.byte_seconds)),
    },
    Family {
        name: "elasti_saved_gpu_seconds_total",
        help: "GPUs not requested.",
        kind: MetricType::COUNTER,
        samples: |key, tally| single(key, Some(tally.savings.total().gpu_seconds)),
    },
    Family {
        name: "elasti_would_sleep",
        help: "1, only while a dry run would have it asleep.",
        kind: MetricType::GAUGE,
        samples: |key, tally| {
            single(
                key,
                (tally.dry_run == Some(DryRun::WouldBeAsleep)).then_some(1.0),
            )
        },
    },
    Family {
        name: "elasti_would_doze",
        help: "1, only while a dry run would have it dozing.",
        kind: MetricType::GAUGE,
        samples: |key, tally| {
            single(
                key,
                (tally.dry_run == Some(DryRun::WouldBeDozing)).then_some(1.0),
            )
        },
    },
    Family {
        name: "elasti_waking",
        help: "1, only while Waking.",
        kind: MetricType::GAUGE,
        samples: |key, tally| single(key, (tally.phase == Some(Phase::Waking)).then_some(1.0)),
    },
    Family {
        name: "elasti_operator_mode",
        help: "1 in proxy mode, 0 in serve mode.",
        kind: MetricType::GAUGE,
        samples: |key, tally| single(key, tally.phase.map(|phase| phase.is_proxied().into())),
    },
    Family {
        name: "elasti_operator_CRD_finalizer_counter",
        help: "Finalizer writes.",
        kind: MetricType::COUNTER,
        samples: |key, tally| by_outcome(&[("crd_name", key.as_str())], tally.finalizer_writes),
    },
    Family {
        name: "elasti_operator_CRD_update_counter",
        help: "Status writes.",
        kind: MetricType::COUNTER,
        samples: status_writes,
    },
    Family {
        name: "elasti_operator_scale_counter",
        help: "Scale-ups.",
        kind: MetricType::COUNTER,
        samples: scale_ups,
    },
    Family {
        name: "elasti_operator_reconcile",
        help: "The time that a write took.",
        kind: MetricType::HISTOGRAM,
        samples: write_times,
    },
];

/// A label's name and value.
type Label<'a> = (&'a str, &'a str);

/// The sample is both a counter and a gauge. The encoder reads whichever its family is.
fn sample(labels: &[Label], value: f64) -> Metric {
    let pair = |&(name, value): &Label| {
        let mut pair = proto::LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    let mut counter = proto::Counter::default();
    counter.set_value(value);
    let mut gauge = proto::Gauge::default();
    gauge.set_value(value);

    let mut metric = Metric::from_label(labels.iter().map(pair).collect());
    metric.set_counter(counter);
    metric.set_gauge(gauge);
    metric
}

fn single(key: &Key, value: Option<f64>) -> Vec<Metric> {
    Vec::from_iter(value.map(|value| sample(&[("crd_name", key.as_str())], value)))
}

/// The series for errors appears with the first error.
fn by_outcome(labels: &[Label], counts: ByOutcome<u32>) -> Vec<Metric> {
    let with_outcome =
        |outcome, count: u32| sample(&[labels, &[("error", outcome)]].concat(), count.into());
    let mut samples = vec![with_outcome(SUCCESS, counts.success)];
    if counts.error > 0 {
        samples.push(with_outcome(ERROR, counts.error));
    }
    samples
}

fn status_writes(key: &Key, tally: &Tally) -> Vec<Metric> {
    let in_mode = |mode, counts| by_outcome(&[("crd_name", key.as_str()), ("mode", mode)], counts);
    let mut samples = in_mode("serve", tally.status_writes_in_serve_mode);
    samples.extend(in_mode("proxy", tally.status_writes_in_proxy_mode));
    samples
}

fn scale_ups(key: &Key, tally: &Tally) -> Vec<Metric> {
    let Some(names) = &tally.scale_up_labels else {
        return Vec::new();
    };
    let labels = [
        ("service_name", &*names.service),
        ("namespace", key.namespace()),
        ("target", &*names.target),
    ];
    by_outcome(&labels, tally.scale_ups)
}

fn write_times(key: &Key, tally: &Tally) -> Vec<Metric> {
    let ByOutcome { success, error } = tally.write_times;
    let counts = ByOutcome {
        success: success.count,
        error: error.count,
    };
    let mut samples = by_outcome(&[("crd_name", key.as_str())], counts);

    let bucket = |(count, bound): (&u32, &f64)| {
        let mut bucket = proto::Bucket::default();
        bucket.set_cumulative_count((*count).into());
        bucket.set_upper_bound(*bound);
        bucket
    };
    for (sample, times) in samples.iter_mut().zip([success, error]) {
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(
            times
                .buckets
                .iter()
                .zip(KUBEELASTI_BUCKETS)
                .map(bucket)
                .collect(),
        );
        histogram.set_sample_count(times.count.into());
        histogram.set_sample_sum(times.sum);
        sample.set_histogram(histogram);
    }
    samples
}
