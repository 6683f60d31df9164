//! The record: what each namespace has reserved and saved on each day. It outlives the namespace.
//!
//! Each day has a ConfigMap in Elasti's own namespace, with an [`Entry`] for each namespace. Each namespace
//! has a copy of its own entries, for those who may read nothing else. Both go round a ring of slots, so a
//! new day replaces the one of 400 days before.

mod usage;

pub use usage::Usage;

use crate::{Day, SLEEP_AFTER};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How many days it has, today included.
pub const KEPT_DAYS: i64 = 400;
/// The label of a day's ConfigMap. Its value is [`Day::number`].
pub const DAY_LABEL: &str = "elasti.truefoundry.com/record-day";
/// The ConfigMap in each namespace. Its keys are slots.
pub const COPY: &str = "elasti-record";
/// This many of the largest entries fit the 1 MiB of a ConfigMap.
pub const MAX_NAMESPACES: usize = 1500;
const MAX_LABEL_BYTES: usize = 256;

/// A namespace's labels.
pub type Labels = BTreeMap<String, String>;

/// A day's place in the ring.
pub fn slot(day: Day) -> i64 {
    day.number().rem_euclid(KEPT_DAYS)
}

/// The name of a day's ConfigMap. Its keys are namespaces.
pub fn page_of(day: Day) -> String {
    format!("{COPY}-{}", slot(day))
}

/// The oldest day that the record can have.
pub fn first_day(now: Timestamp) -> Day {
    Day::of(now).plus(1 - KEPT_DAYS)
}

/// The labels that are kept of a namespace, so that a report can go by them once it has gone.
/// The shortest come first, since people write `team` and tools write long names.
pub fn kept_labels(labels: Labels) -> Labels {
    const NOISE: [&str; 3] = ["kubernetes.io/", "pod-security.kubernetes.io/", SLEEP_AFTER];
    let bytes_as_json = |(name, value): &(String, String)| name.len() + value.len() + 6;
    let mut labels = Vec::from_iter(labels);
    labels.retain(|(name, _)| !NOISE.iter().any(|prefix| name.starts_with(prefix)));
    labels.sort_by_key(|(name, _)| name.len());
    let mut bytes = 0;
    let fitting = labels.into_iter().take_while(|label| {
        bytes += bytes_as_json(label);
        bytes <= MAX_LABEL_BYTES
    });
    fitting.collect()
}

/// One namespace on one day, stored as JSON. It changes only when its rate does, and whoever reads it adds
/// the time since.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// The day.
    pub day: Day,
    /// The second of that day up to which `total` counts.
    second: i32,
    /// In resource-seconds.
    total: Usage,
    /// What each later second adds.
    #[serde(skip_serializing_if = "Usage::is_zero")]
    rate: Usage,
    /// See [`kept_labels`]. A copy has none, since its tenant could write them.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
}

impl Entry {
    /// An entry whose day has come to `total` by `now`.
    pub fn new(day: Day, total: Usage, now: Timestamp) -> Self {
        Self {
            day,
            second: day.seconds_until(now) as i32,
            total: total.within_a_day(),
            ..Self::default()
        }
    }

    /// Notes what the namespace reserves and saves from `now` on.
    pub fn set_rate(&mut self, rate: Usage, now: Timestamp) {
        let rate = rate.within_a_second();
        if rate != self.rate {
            self.total = self.total(now).within_a_day();
            self.second = self.second.max(self.day.seconds_until(now) as i32);
            self.rate = rate;
        }
    }

    /// The resource-seconds of its day, up to `now`.
    pub fn total(&self, now: Timestamp) -> Usage {
        let seconds = self.day.seconds_until(now) - i64::from(self.second);
        self.total.plus(self.rate, seconds.max(0) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::savings::Resources;

    fn at(time: &str) -> Timestamp {
        format!("2026-03-{time}:00:00Z").parse().unwrap()
    }

    fn each(amount: i64) -> Usage {
        let all = Resources {
            millicores: amount,
            mebibytes: amount,
            gpus: amount,
        };
        Usage {
            reserved: all,
            saved: all,
            dry_run: all,
        }
    }

    #[test]
    fn an_entry_counts_each_rate_for_its_time_and_stops_at_midnight() {
        let mut entry = Entry::new(Day::of(at("01T06")), each(7), at("01T06"));
        entry.set_rate(each(1), at("01T10"));
        let unchanged = entry.clone();
        entry.set_rate(each(1), at("01T11"));
        assert_eq!(entry, unchanged);

        entry.set_rate(each(10), at("01T12"));
        assert_eq!(entry.total(at("01T13")), each(7 + 3600 * (2 + 10)));
        assert_eq!(entry.total(at("05T00")), each(7 + 3600 * (2 + 120)));
    }

    #[test]
    fn what_is_stored_is_read() {
        let text = r#"{"day":20513,"second":3600,"total":[[1,2,3],[4,5,6],[7,8,9]],"rate":[[0,0,0],[1,0,0],[0,0,0]],"labels":{"team":"a"}}"#;
        let entry: Entry = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&entry).unwrap(), text);
        assert_eq!(
            (entry.day.to_string(), page_of(entry.day)),
            ("2026-03-01".into(), "elasti-record-113".into())
        );
        assert_eq!(
            entry.total(at("01T02")).saved,
            Resources {
                millicores: 3604,
                mebibytes: 5,
                gpus: 6
            }
        );
    }

    #[test]
    fn a_day_of_the_largest_entries_fits_a_config_map() {
        let mut entry = Entry::new(Day::of(at("01T23")), each(i64::MAX), at("01T23"));
        entry.set_rate(each(i64::MAX), at("01T23"));
        let labels = (0..500).map(|index| (format!("label-{index}"), "x".repeat(index % 7)));
        entry.labels = kept_labels(labels.chain([("team".into(), "a".into())]).collect());

        assert_eq!(entry.labels["team"], "a");
        let longest_name = 63;
        assert!(
            (longest_name + serde_json::to_string(&entry).unwrap().len()) * MAX_NAMESPACES
                < 1 << 20
        );
    }
}
