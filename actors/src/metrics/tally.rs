//! One ElastiService's metrics, as plain numbers.

use elasti_core::{DryRun, Phase};
use elasti_watch::{Requests, metrics::KUBEELASTI_BUCKETS};
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Tally {
    pub(super) phase: Option<Phase>,
    pub(super) scale_up_labels: Option<ScaleUpLabels>,
    pub(super) scale_ups: ByOutcome<u32>,
    pub(super) finalizer_writes: ByOutcome<u32>,
    pub(super) status_writes_in_serve_mode: ByOutcome<u32>,
    pub(super) status_writes_in_proxy_mode: ByOutcome<u32>,
    pub(super) write_times: ByOutcome<Histogram>,
    pub(super) savings: SavingsMeter,
    pub(super) doze_savings: SavingsMeter,
    pub(super) dry_run: Option<DryRun>,
}

impl Tally {
    /// One figure of what sleeping and dozing have saved together.
    pub(super) fn saved(&self, figure: fn(Savings) -> f64) -> Option<f64> {
        Some(figure(self.savings.total()) + figure(self.doze_savings.total()))
    }
}

#[derive(PartialEq)]
pub(super) struct ScaleUpLabels {
    pub(super) service: Box<str>,
    pub(super) target: Box<str>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ByOutcome<T> {
    pub(super) success: T,
    pub(super) error: T,
}

impl<T> ByOutcome<T> {
    pub(super) fn of<A, B>(&mut self, outcome: &Result<A, B>) -> &mut T {
        if outcome.is_ok() {
            &mut self.success
        } else {
            &mut self.error
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Histogram {
    /// The count at or under each bound.
    pub(super) buckets: [u32; KUBEELASTI_BUCKETS.len()],
    pub(super) count: u32,
    pub(super) sum: f64,
}

impl Histogram {
    pub(super) fn observe(&mut self, seconds: f64) {
        for (bucket, bound) in self.buckets.iter_mut().zip(KUBEELASTI_BUCKETS) {
            *bucket += u32::from(seconds <= *bound);
        }
        self.count += 1;
        self.sum += seconds;
    }
}

/// What sleeping or dozing has saved.
#[derive(Clone, Copy, Default)]
pub(super) struct Savings {
    pub(super) seconds: f64,
    pub(super) core_seconds: f64,
    pub(super) byte_seconds: f64,
    pub(super) gpu_seconds: f64,
}

#[derive(Default)]
pub(super) struct SavingsMeter {
    earlier: Savings,
    sleep: Option<Sleep>,
}

struct Sleep {
    since: Instant,
    /// What the workload's pods would request together.
    requests: Requests,
}

impl SavingsMeter {
    /// Notes what is being saved from now on, if anything is.
    pub(super) fn set_rate(&mut self, requests: Option<Requests>) {
        self.earlier = self.total();
        self.sleep = requests.map(|requests| Sleep {
            since: Instant::now(),
            requests,
        });
    }

    pub(super) fn total(&self) -> Savings {
        let mut total = self.earlier;
        if let Some(sleep) = &self.sleep {
            let seconds = sleep.since.elapsed().as_secs_f64();
            total.seconds += seconds;
            total.core_seconds += seconds * sleep.requests.cores;
            total.byte_seconds += seconds * sleep.requests.bytes;
            total.gpu_seconds += seconds * sleep.requests.gpus;
        }
        total
    }
}
