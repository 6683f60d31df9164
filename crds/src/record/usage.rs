//! What is reserved and what is saved, and how an ElastiService's status tells that.

use crate::{
    Day, ElastiServiceStatus,
    savings::{Resources, Savings},
};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A million cores, or about a thousand TiB. It bounds the length of an entry.
const LARGEST_RATE: i64 = 999_999_999;

/// Three amounts, each as millicores, MiB and GPUs.
type Stored = [[i64; 3]; 3];

/// Requests, or requests times seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Usage {
    /// What pods have held.
    pub reserved: Resources,
    /// What sleeping and dozing have given back.
    pub saved: Resources,
    /// What they would have given back, where the mode is DryRun.
    pub dry_run: Resources,
}

impl Usage {
    /// What a workload reserves and saves now.
    pub fn rate_of(status: &ElastiServiceStatus) -> Self {
        Self {
            reserved: status.reserved.unwrap_or_default(),
            ..Self::saved_by(status, |savings| savings.ongoing().unwrap_or_default())
        }
    }

    /// A workload's resource-seconds on one day, as well as its status can tell. That has no history of what was
    /// reserved, so the workload is taken to have had its present size whenever it was not saving.
    pub fn estimate(status: &ElastiServiceStatus, day: Day, now: Timestamp) -> Self {
        let rate = Self::rate_of(status);
        let size = Some(rate.reserved.plus(rate.saved, 1.0)).filter(|size| !size.is_zero());
        let size = size
            .or(status.savings.as_deref().map(Savings::average))
            .unwrap_or_default();
        let seconds = status
            .managed_since
            .as_ref()
            .map_or(0, |since| day.seconds_between(since.0, now));

        let usage = Self::saved_by(status, |savings| savings.total_on(day, now));
        Self {
            reserved: size.times(seconds as f64).less(usage.saved),
            ..usage
        }
    }

    /// The first day of which a status tells anything.
    pub fn first_day_of(status: &ElastiServiceStatus) -> Option<Day> {
        let all = [
            &status.savings,
            &status.doze_savings,
            &status.dry_run,
            &status.dry_run_doze,
        ];
        let starts = all.into_iter().flatten().map(|savings| &savings.since);
        starts
            .chain(&status.managed_since)
            .map(|time| Day::of(time.0))
            .min()
    }

    fn saved_by(status: &ElastiServiceStatus, amount: impl Fn(&Savings) -> Resources) -> Self {
        let sum = |sleep: &Option<Box<Savings>>, doze: &Option<Box<Savings>>| {
            let both = sleep.iter().chain(doze);
            both.fold(Resources::default(), |sum, savings| {
                sum.plus(amount(savings), 1.0)
            })
        };
        Self {
            reserved: Resources::default(),
            saved: sum(&status.savings, &status.doze_savings),
            dry_run: sum(&status.dry_run, &status.dry_run_doze),
        }
    }

    /// This, and `more` times a factor.
    pub fn plus(self, more: Self, factor: f64) -> Self {
        Self {
            reserved: self.reserved.plus(more.reserved, factor),
            saved: self.saved.plus(more.saved, factor),
            dry_run: self.dry_run.plus(more.dry_run, factor),
        }
    }

    /// Whether there is none of anything.
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn within_a_second(self) -> Self {
        self.at_most(LARGEST_RATE)
    }

    pub(super) fn within_a_day(self) -> Self {
        self.at_most(LARGEST_RATE * 86_400)
    }

    fn at_most(self, limit: i64) -> Self {
        Self {
            reserved: self.reserved.at_most(limit),
            saved: self.saved.at_most(limit),
            dry_run: self.dry_run.at_most(limit),
        }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        *self = self.plus(more, 1.0);
    }
}

impl From<Stored> for Usage {
    fn from(stored: Stored) -> Self {
        let [reserved, saved, dry_run] = stored.map(|[millicores, mebibytes, gpus]| Resources {
            millicores,
            mebibytes,
            gpus,
        });
        Self {
            reserved,
            saved,
            dry_run,
        }
    }
}

impl From<Usage> for Stored {
    fn from(usage: Usage) -> Self {
        [usage.reserved, usage.saved, usage.dry_run]
            .map(|amounts| [amounts.millicores, amounts.mebibytes, amounts.gpus])
    }
}
