//! Each ElastiService's own metrics. They are plain numbers until a scrape. The library's vectors keep
//! a copy of the name, help and labels in each series, and can only be collected whole.

use super::{
    global::METRICS,
    samples::{FAMILIES, Family},
    tally::{ByOutcome, ScaleUpLabels, Tally},
};
use elasti_core::{DryRun, Phase, Step, TargetStep};
use elasti_crds::Managed;
use elasti_watch::{
    Key, Requests,
    metrics::{ERROR, SUCCESS},
    text::brief,
};
use prometheus::proto::MetricFamily;
use std::{
    cell::RefCell,
    collections::BTreeMap,
    rc::{Rc, Weak},
    time::Duration,
};

/// The ElastiServices in one piece of a scrape. Other work gets its turn between pieces.
const SERVICES_PER_PIECE: usize = 50;

thread_local! {
    /// Written only by the registry, as it creates and drops each entry.
    static ALL: RefCell<BTreeMap<Key, Weak<ServiceMetrics>>> = RefCell::default();
}

/// One ElastiService's series. The registry keeps them through restarts of the actor, which is
/// their only writer.
pub(crate) struct ServiceMetrics {
    key: Key,
    tally: RefCell<Tally>,
}

impl ServiceMetrics {
    pub(crate) fn new(key: Key) -> Rc<Self> {
        METRICS.actors_in(None).inc();
        let metrics = Rc::new(Self {
            key: key.clone(),
            tally: RefCell::default(),
        });
        ALL.with_borrow_mut(|all| all.insert(key, Rc::downgrade(&metrics)));
        metrics
    }

    pub(crate) fn set_phase(&self, phase: Option<Phase>) {
        let before = std::mem::replace(&mut self.tally.borrow_mut().phase, phase);
        if before != phase {
            METRICS.actors_in(before).dec();
            METRICS.actors_in(phase).inc();
        }
    }

    pub(crate) fn set_managed(&self, managed: Option<&Managed>) {
        let labels = managed.map(|managed| {
            let target = &managed.scale_target_ref;
            ScaleUpLabels {
                service: brief(&managed.service).into(),
                target: brief(&format!("{}-{}", target.kind, target.name)).into(),
            }
        });
        let mut tally = self.tally.borrow_mut();
        if tally.scale_up_labels != labels {
            tally.scale_up_labels = labels;
            tally.scale_ups = ByOutcome::default();
        }
    }

    /// Notes what the workload's pods would request together, for as long as it is asleep.
    pub(crate) fn set_saving(&self, requests: Option<Requests>) {
        self.tally.borrow_mut().savings.set_rate(requests);
    }

    /// Notes what its pods have given back, for as long as they doze.
    pub(crate) fn set_given_back(&self, requests: Option<Requests>) {
        self.tally.borrow_mut().doze_savings.set_rate(requests);
    }

    /// Notes what a dry run would have done with the workload.
    pub(crate) fn set_dry_run(&self, dry_run: Option<DryRun>) {
        self.tally.borrow_mut().dry_run = dry_run;
    }

    /// Counts one call to the API server.
    pub(crate) fn count_write<A, B>(&self, step: Step, took: Duration, outcome: &Result<A, B>) {
        let seconds = took.as_secs_f64();
        METRICS
            .writes
            .with_label_values(&[if outcome.is_ok() { SUCCESS } else { ERROR }])
            .inc();
        METRICS.write_seconds.observe(seconds);

        let tally = &mut *self.tally.borrow_mut();
        tally.write_times.of(outcome).observe(seconds);
        let counter = match step {
            Step::AddFinalizer | Step::RemoveFinalizer => &mut tally.finalizer_writes,
            Step::WriteStatus if tally.phase.is_some_and(Phase::is_proxied) => {
                &mut tally.status_writes_in_proxy_mode
            }
            Step::WriteStatus => &mut tally.status_writes_in_serve_mode,
            Step::Target(TargetStep::ScaleUp(_)) => {
                METRICS
                    .wake_stages
                    .with_label_values(&["scale"])
                    .observe(seconds);
                &mut tally.scale_ups
            }
            _ => return,
        };
        *counter.of(outcome) += 1;
    }
}

impl Drop for ServiceMetrics {
    fn drop(&mut self) {
        METRICS.actors_in(self.tally.get_mut().phase).dec();
        // It fails only while the thread is ending.
        let _ = ALL.try_with(|all| all.borrow_mut().remove(&self.key));
    }
}

/// Every ElastiService's series, in small pieces. The pieces of one family come one after another.
pub fn scrape() -> impl Iterator<Item = MetricFamily> {
    let all: Rc<[Weak<ServiceMetrics>]> = ALL.with_borrow(|all| all.values().cloned().collect());
    FAMILIES.into_iter().flat_map(move |family| {
        let all = all.clone();
        let starts = (0..all.len()).step_by(SERVICES_PER_PIECE);
        starts.map(move |start| piece(family, &all[start..]))
    })
}

fn piece(family: Family, services: &[Weak<ServiceMetrics>]) -> MetricFamily {
    let live = services
        .iter()
        .take(SERVICES_PER_PIECE)
        .filter_map(Weak::upgrade);
    let samples = live.flat_map(|service| (family.samples)(&service.key, &service.tally.borrow()));

    let mut piece = MetricFamily::default();
    piece.set_name(family.name.into());
    piece.set_help(family.help.into());
    piece.set_field_type(family.kind);
    piece.set_metric(samples.collect());
    piece
}
