//! What a workload's sleep has saved, as its status keeps that. It is written only when a sleep
//! begins or ends, and the sleep that is going on is added by whoever reads it.

use crate::Day;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// For how many days the time asleep is also kept day by day.
const KEPT_DAYS: i64 = 35;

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

    /// Each of these, times a factor.
    pub fn times(self, factor: f64) -> Self {
        Self::default().plus(self, factor)
    }

    /// What is left of these after taking some away, which is never below zero.
    pub fn less(self, taken: Self) -> Self {
        self.plus(taken, -1.0).at_most(i64::MAX)
    }

    /// Each of these, kept between zero and a limit.
    pub fn at_most(self, limit: i64) -> Self {
        Self {
            millicores: self.millicores.clamp(0, limit),
            mebibytes: self.mebibytes.clamp(0, limit),
            gpus: self.gpus.clamp(0, limit),
        }
    }

    /// Whether there is none of any.
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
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
        if self.ongoing() == requests {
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

    /// The requests that are being saved now, if any are.
    pub fn ongoing(&self) -> Option<Resources> {
        self.sleep.as_ref().map(|sleep| sleep.requests)
    }

    /// The average requests of the sleeps that have ended.
    pub fn average(&self) -> Resources {
        self.resource_seconds
            .times(1.0 / self.seconds.max(1) as f64)
    }

    /// The seconds asleep on one day.
    pub fn seconds_on(&self, day: Day, now: Timestamp) -> f64 {
        self.ended_seconds_on(day) + self.ongoing_seconds_on(day, now)
    }

    /// The resource-seconds of one day. It takes the sleeps that have ended to have had the same requests.
    pub fn total_on(&self, day: Day, now: Timestamp) -> Resources {
        let share = self.ended_seconds_on(day) / self.seconds.max(1) as f64;
        let ongoing = self.ongoing().unwrap_or_default();
        self.resource_seconds
            .times(share)
            .plus(ongoing, self.ongoing_seconds_on(day, now))
    }

    fn ongoing_seconds_on(&self, day: Day, now: Timestamp) -> f64 {
        self.sleep
            .as_ref()
            .map_or(0, |sleep| day.seconds_between(sleep.since.0, now)) as f64
    }

    /// What is no longer kept day by day is spread evenly over the days before those that are.
    fn ended_seconds_on(&self, day: Day) -> f64 {
        let first = Day::of(self.since.0);
        let last_unkept = first.max(self.last_day().plus(-KEPT_DAYS));
        let mut seconds = f64::from(self.kept_seconds_on(day));
        if (first..=last_unkept).contains(&day) {
            let kept: f64 = self.days.iter().copied().map(f64::from).sum();
            seconds +=
                (self.seconds as f64 - kept).max(0.0) / (last_unkept.since(first) + 1) as f64;
        }
        seconds
    }

    fn last_day(&self) -> Day {
        Day::of(self.last_counted.as_ref().unwrap_or(&self.since).0)
    }

    fn kept_seconds_on(&self, day: Day) -> i32 {
        let back = usize::try_from(self.last_day().since(day)).ok();
        back.and_then(|back| self.days.iter().rev().nth(back))
            .copied()
            .unwrap_or(0)
    }

    fn count(&mut self, sleep: &Sleep, end: &Time) {
        let seconds = end.0.duration_since(sleep.since.0).as_secs().max(0);
        self.seconds = self.seconds.saturating_add(seconds);
        self.resource_seconds = self.resource_seconds.plus(sleep.requests, seconds as f64);

        let today = Day::of(end.0);
        let on = |day: Day| {
            let slept = day.seconds_between(sleep.since.0, end.0);
            self.kept_seconds_on(day).saturating_add(slept as i32)
        };
        let days = today.plus(1 - KEPT_DAYS).through(today).map(on);
        self.days = days.skip_while(|seconds| *seconds == 0).collect();
        self.last_counted = Some(end.clone());
    }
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
    fn each_day_has_its_part_of_each_sleep_and_no_part_is_lost_with_age() {
        let mut savings = Savings::starting(hour(20));
        for (at, requests) in [(20, Some(ONE_CORE)), (30, None), (70, Some(ONE_CORE))] {
            savings.follow(requests, &hour(at));
        }
        assert_eq!(savings.days, [4 * 3600, 6 * 3600]);

        let core_hours = |savings: &Savings, now: i64| {
            let days = Day::of(hour(0).0).through(Day::of(hour(now).0));
            Vec::from_iter(
                days.map(|day| savings.total_on(day, hour(now).0).millicores as f64 / 3.6e6),
            )
        };
        assert_eq!(core_hours(&savings, 75), [4.0, 6.0, 2.0, 3.0]);

        savings.follow(None, &hour(100 * 24));
        let days = core_hours(&savings, 101 * 24);
        assert_eq!(days[98..], [24.0, 24.0, 0.0, 0.0]);
        assert_eq!(days.iter().sum::<f64>().round(), 10.0 + 100.0 * 24.0 - 70.0);
    }
}
