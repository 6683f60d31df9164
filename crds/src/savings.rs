//! What a workload's sleep has saved, as its status keeps that. It is written only when a sleep
//! begins or ends, and the sleep that is going on is added by whoever reads it.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// For how many days the time asleep is also kept day by day.
pub const KEPT_DAYS: i64 = 35;
const DAY: i64 = 86_400;

/// The requests that a workload has not held.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Savings {
    /// When the counting began.
    pub since: Time,
    /// The sleep that is going on. The other fields leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Sleep>,
    /// The seconds asleep.
    pub seconds: i64,
    /// Each request, times the seconds for which it was not held.
    pub resource_seconds: Resources,
    /// The seconds asleep on each UTC day up to lastCounted, for 35 days at most.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<i32>,
    /// When the last sleep ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_counted: Option<Time>,
}

/// A sleep that is going on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sleep {
    /// When it began, or when the requests last changed.
    pub since: Time,
    /// What the pods of a wake would request together.
    pub requests: Resources,
}

/// An amount of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// CPU, in thousandths of a core.
    pub millicores: i64,
    /// Memory.
    pub mebibytes: i64,
    /// GPUs of any maker.
    pub gpus: i64,
}

impl Resources {
    /// These, and `more` times a factor.
    pub fn plus(self, more: Self, factor: f64) -> Self {
        let add =
            |amount: i64, more: i64| amount.saturating_add((more as f64 * factor).round() as i64);
        Self {
            millicores: add(self.millicores, more.millicores),
            mebibytes: add(self.mebibytes, more.mebibytes),
            gpus: add(self.gpus, more.gpus),
        }
    }
}

impl Savings {
    /// Nothing saved yet.
    pub fn starting(since: Time) -> Self {
        Self {
            since,
            sleep: None,
            seconds: 0,
            resource_seconds: Resources::default(),
            days: Vec::new(),
            last_counted: None,
        }
    }

    /// Notes what is being saved from `now` on, which is nothing unless the workload sleeps.
    pub fn follow(&mut self, requests: Option<Resources>, now: &Time) {
        if self.sleep.as_ref().map(|sleep| sleep.requests) == requests {
            return;
        }
        if let Some(ended) = self.sleep.take() {
            self.count(&ended, now);
        }
        self.sleep = requests.map(|requests| Sleep {
            since: now.clone(),
            requests,
        });
    }

    /// The resource-seconds from the start of the UTC day of `start`, or from the beginning. There
    /// are none if that day is no longer kept. A part of the total is worked out from the days'
    /// seconds, so it takes the requests to have been the same throughout.
    pub fn total(&self, start: Option<Timestamp>, now: Timestamp) -> Option<Resources> {
        let mut all = self.clone();
        all.follow(None, &Time(now));
        let Some(first_day) = start.map(day).filter(|first| *first > day(self.since.0)) else {
            return Some(all.resource_seconds);
        };
        let last_day = day(all.last_counted.as_ref().unwrap_or(&self.since).0);
        let wanted = (last_day - first_day + 1).max(0);
        if wanted > KEPT_DAYS {
            return None;
        }
        let days = all.days.iter().rev().take(wanted as usize);
        let seconds: f64 = days.copied().map(f64::from).sum();
        let share = seconds / all.seconds.max(1) as f64;
        Some(Resources::default().plus(all.resource_seconds, share))
    }

    fn count(&mut self, sleep: &Sleep, end: &Time) {
        let (from, to) = (sleep.since.0.as_second(), end.0.as_second());
        let seconds = (to - from).max(0);
        self.seconds = self.seconds.saturating_add(seconds);
        self.resource_seconds = self.resource_seconds.plus(sleep.requests, seconds as f64);

        let today = day(end.0);
        let last_day = self.last_counted.as_ref().map_or(today, |last| day(last.0));
        let on = |day: i64| {
            let stored = usize::try_from(last_day - day).ok();
            let stored = stored.and_then(|back| self.days.iter().rev().nth(back));
            let slept = (to.min((day + 1) * DAY) - from.max(day * DAY)).max(0);
            stored.unwrap_or(&0).saturating_add(slept as i32)
        };
        let days = (today - KEPT_DAYS + 1..=today).map(on);
        self.days = days.skip_while(|seconds| *seconds == 0).collect();
        self.last_counted = Some(end.clone());
    }
}

fn day(time: Timestamp) -> i64 {
    time.as_second().div_euclid(DAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_CORE: Resources = Resources {
        millicores: 1000,
        mebibytes: 0,
        gpus: 0,
    };

    fn hour(number: i64) -> Time {
        Time(Timestamp::from_second(number * 3600).unwrap())
    }

    #[test]
    fn a_total_covers_whole_days_and_the_sleep_that_is_going_on() {
        let mut savings = Savings::starting(hour(20));
        for (at, requests) in [(20, Some(ONE_CORE)), (30, None), (70, Some(ONE_CORE))] {
            savings.follow(requests, &hour(at));
        }
        assert_eq!(savings.days, [4 * 3600, 6 * 3600]);

        let core_hours = |start: Option<i64>, now| {
            let total = savings.total(start.map(|start| hour(start).0), hour(now).0)?;
            Some(total.millicores / 1000 / 3600)
        };
        assert_eq!(core_hours(None, 75), Some(15));
        assert_eq!(core_hours(Some(1), 75), Some(15));
        assert_eq!(core_hours(Some(40), 75), Some(11));
        assert_eq!(core_hours(Some(74), 75), Some(3));
        assert_eq!(core_hours(Some(100), 75), Some(0));
        assert_eq!(core_hours(Some(99 * 24), 100 * 24), Some(24));
        assert_eq!(core_hours(Some(40), 100 * 24), None);
    }
}
