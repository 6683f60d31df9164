//! Each ElastiService's own metrics. They are plain numbers until a scrape, since the library's series would take more
//! memory than all the rest of an actor.

use crate::{
    informer::Key,
    metrics::{COARSE, METRICS, OUTCOMES, PHASES},
    requests::Requests,
};
use elasti_core::Phase;
use elasti_crds::Managed;
use prometheus::proto::{self, Metric, MetricFamily, MetricType};
use std::{
    cell::RefCell,
    collections::BTreeMap,
    rc::{Rc, Weak},
    time::Duration,
};
use tokio::time::Instant;

/// The services in one piece of a scrape. Other work gets its turn between pieces.
const PIECE: usize = 50;

thread_local! {
    static ALL: RefCell<BTreeMap<Key, Weak<Series>>> = RefCell::default();
}

/// One ElastiService's series. They outlive a restart of its actor, and go when it does.
pub(crate) struct Series {
    key: Key,
    tally: RefCell<Tally>,
}

/// A pair is for successes and errors.
#[derive(Default)]
struct Tally {
    phase: Option<Phase>,
    /// The Service and target under which scale-ups are counted.
    managed: Option<[Box<str>; 2]>,
    scale_ups: [u32; 2],
    finalizers: [u32; 2],
    /// In serve mode, and in proxy mode.
    updates: [[u32; 2]; 2],
    /// The count at or under each bound, the whole count, and the sum.
    writes: [([u32; COARSE.len()], u32, f64); 2],
    /// Seconds, core-seconds and byte-seconds: so far, what they grow by in a second, and since when.
    saved: [f64; 3],
    saving: Option<([f64; 3], Instant)>,
}

fn actors(phase: Option<Phase>) -> prometheus::IntGauge {
    METRICS
        .actors
        .with_label_values(&[PHASES[phase.map_or(PHASES.len() - 1, |phase| phase as usize)]])
}

impl Tally {
    fn saved(&self) -> [f64; 3] {
        let more = self
            .saving
            .map(|(rates, since)| rates.map(|rate| rate * since.elapsed().as_secs_f64()));
        std::array::from_fn(|index| self.saved[index] + more.unwrap_or_default()[index])
    }
}

impl Series {
    pub(crate) fn new(key: Key) -> Rc<Self> {
        actors(None).inc();
        let series = Rc::new(Self {
            key: key.clone(),
            tally: RefCell::default(),
        });
        ALL.with_borrow_mut(|all| all.insert(key, Rc::downgrade(&series)));
        series
    }

    pub(crate) fn phase(&self, phase: Option<Phase>) {
        let before = std::mem::replace(&mut self.tally.borrow_mut().phase, phase);
        if before != phase {
            actors(before).dec();
            actors(phase).inc();
        }
    }

    pub(crate) fn manages(&self, managed: Option<&Managed>) {
        let target =
            |it: &Managed| format!("{}-{}", it.scale_target_ref.kind, it.scale_target_ref.name);
        let labels = managed
            .map(|it| [&it.service, &target(it)].map(|text| crate::http::brief(text).into()));
        let mut tally = self.tally.borrow_mut();
        if tally.managed != labels {
            (tally.managed, tally.scale_ups) = (labels, [0; 2]);
        }
    }

    /// Records what it is saving: these pods, or, while it is not asleep, nothing.
    pub(crate) fn saving(&self, pods: Option<(Requests, f64)>) {
        let mut tally = self.tally.borrow_mut();
        tally.saved = tally.saved();
        tally.saving = pods.map(|(each, count)| {
            (
                [1.0, each.cores * count, each.bytes * count],
                Instant::now(),
            )
        });
    }

    pub(crate) fn scaled_up(&self, ok: bool) {
        self.tally.borrow_mut().scale_ups[usize::from(!ok)] += 1;
    }

    pub(crate) fn finalized(&self, ok: bool) {
        self.tally.borrow_mut().finalizers[usize::from(!ok)] += 1;
    }

    pub(crate) fn recorded(&self, ok: bool) {
        let mut tally = self.tally.borrow_mut();
        let mode = usize::from(tally.phase.is_some_and(Phase::proxied));
        tally.updates[mode][usize::from(!ok)] += 1;
    }

    pub(crate) fn wrote(&self, took: Duration, ok: bool) {
        let (seconds, mut tally) = (took.as_secs_f64(), self.tally.borrow_mut());
        METRICS
            .plans
            .with_label_values(&[OUTCOMES[usize::from(!ok)]])
            .inc();
        METRICS.plan_seconds.observe(seconds);
        let (buckets, count, sum) = &mut tally.writes[usize::from(!ok)];
        buckets
            .iter_mut()
            .zip(COARSE)
            .for_each(|(bucket, bound)| *bucket += u32::from(seconds <= *bound));
        (*count, *sum) = (*count + 1, *sum + seconds);
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        actors(self.tally.get_mut().phase).dec();
        let _ = ALL.try_with(|all| all.borrow_mut().remove(&self.key));
    }
}

type Sampler = fn(&Key, &Tally) -> Vec<Metric>;

const FAMILIES: [(&str, &str, MetricType, Sampler); 9] = [
    (
        "elasti_asleep_seconds_total",
        "Time spent asleep.",
        MetricType::COUNTER,
        |key, it| own(key, Some(it.saved()[0])),
    ),
    (
        "elasti_saved_cpu_core_seconds_total",
        "CPU not requested.",
        MetricType::COUNTER,
        |key, it| own(key, Some(it.saved()[1])),
    ),
    (
        "elasti_saved_memory_byte_seconds_total",
        "Memory not requested.",
        MetricType::COUNTER,
        |key, it| own(key, Some(it.saved()[2])),
    ),
    (
        "elasti_waking",
        "1, only while Waking.",
        MetricType::GAUGE,
        |key, it| own(key, (it.phase == Some(Phase::Waking)).then_some(1.0)),
    ),
    (
        "elasti_operator_mode",
        "1 in proxy mode, 0 in serve mode.",
        MetricType::GAUGE,
        |key, it| own(key, it.phase.map(|phase| phase.proxied().into())),
    ),
    (
        "elasti_operator_CRD_finalizer_counter",
        "Finalizer writes.",
        MetricType::COUNTER,
        |key, it| outcomes(&[("crd_name", key.as_str())], it.finalizers),
    ),
    (
        "elasti_operator_CRD_update_counter",
        "Status writes.",
        MetricType::COUNTER,
        |key, it| {
            let of =
                |(mode, counts)| outcomes(&[("crd_name", key.as_str()), ("mode", mode)], counts);
            ["serve", "proxy"]
                .into_iter()
                .zip(it.updates)
                .flat_map(of)
                .collect()
        },
    ),
    (
        "elasti_operator_scale_counter",
        "Scale-ups.",
        MetricType::COUNTER,
        |key, it| {
            let Some([service, target]) = &it.managed else {
                return Vec::new();
            };
            outcomes(
                &[
                    ("service_name", service),
                    ("namespace", key.namespace()),
                    ("target", target),
                ],
                it.scale_ups,
            )
        },
    ),
    (
        "elasti_operator_reconcile",
        "The time that a write took.",
        MetricType::HISTOGRAM,
        writes,
    ),
];

/// The encoder reads whichever kind of value the family has.
fn sample(labels: &[(&str, &str)], value: f64) -> Metric {
    let pair = |&(name, value): &(&str, &str)| {
        let mut pair = proto::LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    let (mut metric, mut counter, mut gauge) = (
        Metric::from_label(labels.iter().map(pair).collect()),
        proto::Counter::default(),
        proto::Gauge::default(),
    );
    counter.set_value(value);
    gauge.set_value(value);
    metric.set_counter(counter);
    metric.set_gauge(gauge);
    metric
}

fn own(key: &Key, value: Option<f64>) -> Vec<Metric> {
    Vec::from_iter(value.map(|value| sample(&[("crd_name", key.as_str())], value)))
}

/// The count of errors appears with the first.
fn outcomes(labels: &[(&str, &str)], counts: [u32; 2]) -> Vec<Metric> {
    let shown = OUTCOMES
        .into_iter()
        .zip(counts)
        .take(if counts[1] == 0 { 1 } else { 2 });
    shown
        .map(|(outcome, count)| sample(&[labels, &[("error", outcome)]].concat(), count.into()))
        .collect()
}

fn writes(key: &Key, tally: &Tally) -> Vec<Metric> {
    let bucket = |(count, bound): (&u32, &f64)| {
        let mut bucket = proto::Bucket::default();
        bucket.set_cumulative_count((*count).into());
        bucket.set_upper_bound(*bound);
        bucket
    };
    let mut metrics = outcomes(
        &[("crd_name", key.as_str())],
        tally.writes.map(|writes| writes.1),
    );
    for (metric, (buckets, count, sum)) in metrics.iter_mut().zip(tally.writes) {
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(buckets.iter().zip(COARSE).map(bucket).collect());
        histogram.set_sample_count(count.into());
        histogram.set_sample_sum(sum);
        metric.set_histogram(histogram);
    }
    metrics
}

/// Every service's series, a few services at a time. The pieces of one family come together.
pub fn pieces() -> impl Iterator<Item = MetricFamily> {
    let all: Rc<[Weak<Series>]> = ALL.with_borrow(|all| all.values().cloned().collect());
    FAMILIES
        .into_iter()
        .flat_map(move |(name, help, kind, sampler)| {
            let all = all.clone();
            (0..all.len()).step_by(PIECE).map(move |first| {
                let (mut family, live) = (
                    MetricFamily::default(),
                    all[first..].iter().take(PIECE).filter_map(Weak::upgrade),
                );
                family.set_name(name.into());
                family.set_help(help.into());
                family.set_field_type(kind);
                family.set_metric(
                    live.flat_map(|series| sampler(&series.key, &series.tally.borrow()))
                        .collect(),
                );
                family
            })
        })
}
