//! One day of the record, as the statuses make it.

use crate::cluster::record::Entries;
use elasti_crds::{
    Day, ElastiServiceStatus,
    record::{Entry, Labels, MAX_NAMESPACES, Usage},
};
use elasti_watch::{ElastiService, Key};
use k8s_openapi::jiff::Timestamp;
use std::{collections::BTreeMap, rc::Rc};

pub(super) type Workloads = Vec<(Key, Rc<ElastiService>)>;

#[derive(Clone)]
pub(super) struct Page {
    pub(super) day: Day,
    pub(super) entries: Entries,
}

/// One namespace's workloads together.
struct Sum {
    usage: Usage,
    /// When the first of their ElastiServices was created.
    oldest: i64,
}

/// The namespaces that have any usage. A status counts for its own namespace and no other.
fn by_namespace(
    workloads: &Workloads,
    usage_of: impl Fn(&ElastiServiceStatus) -> Usage,
) -> BTreeMap<&str, Sum> {
    let mut sums = BTreeMap::new();
    for (key, object) in workloads {
        let sum = sums.entry(key.namespace()).or_insert(Sum {
            usage: Usage::default(),
            oldest: object.created,
        });
        sum.usage += usage_of(&object.status);
        sum.oldest = sum.oldest.min(object.created);
    }
    sums.retain(|_, sum| !sum.usage.is_zero());
    sums
}

impl Page {
    /// What the statuses tell of a day, up to `now`.
    pub(super) fn estimate(day: Day, workloads: &Workloads, now: Timestamp) -> Self {
        let mut page = Self {
            day,
            entries: Entries::new(),
        };
        let totals = by_namespace(workloads, |status| Usage::estimate(status, day, now));
        page.admit(&totals, |total| Entry::new(day, total, now));
        page
    }

    /// Takes in what each namespace reserves and saves now. After its day, that leaves every rate at zero.
    pub(super) fn follow(&mut self, workloads: &Workloads, now: Timestamp) {
        let (day, mut rates) = (self.day, by_namespace(workloads, Usage::rate_of));
        if Day::of(now) > day {
            rates.clear();
        }
        self.admit(&rates, |_| Entry::new(day, Usage::default(), now));
        for (namespace, entry) in &mut self.entries {
            let rate = rates.get(namespace.as_str()).map(|sum| sum.usage);
            entry.set_rate(rate.unwrap_or_default(), now);
        }
    }

    /// Adds the namespaces that it lacks. Those that have been managed for longest go first, so that no
    /// flood of new ones takes their place.
    fn admit(&mut self, sums: &BTreeMap<&str, Sum>, entry: impl Fn(Usage) -> Entry) {
        let mut new = Vec::from_iter(
            sums.iter()
                .filter(|(namespace, _)| !self.entries.contains_key(**namespace)),
        );
        new.sort_by_key(|(_, sum)| sum.oldest);
        new.truncate(MAX_NAMESPACES.saturating_sub(self.entries.len()));
        let entries = new
            .into_iter()
            .map(|(namespace, sum)| (namespace.to_string(), entry(sum.usage)));
        self.entries.extend(entries);
    }

    pub(super) fn set_labels(&mut self, labels: &BTreeMap<String, Labels>) {
        for (namespace, entry) in &mut self.entries {
            if let Some(labels) = labels.get(namespace) {
                entry.labels = labels.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn workload(namespace: &str, created: &str) -> (Key, Rc<ElastiService>) {
        let reserved = json!({"millicores": 1, "mebibytes": 0, "gpus": 0});
        let status = json!({"reserved": reserved, "managedSince": created});
        let object = json!({"metadata": {"creationTimestamp": created}, "status": status});
        (
            Key::new(namespace, "web"),
            Rc::new(ElastiService::reduce(
                serde_json::from_value(object).unwrap(),
            )),
        )
    }

    #[test]
    fn a_flood_of_namespaces_neither_overfills_a_day_nor_displaces_an_older_one() {
        let flood = (0..2 * MAX_NAMESPACES)
            .map(|index| workload(&format!("a-{index}"), "2026-03-02T00:00:00Z"));
        let workloads = Vec::from_iter(flood.chain([workload("shop", "2026-03-01T00:00:00Z")]));
        let now = "2026-03-03T01:00:00Z".parse().unwrap();

        let mut page = Page::estimate(Day::of(now), &workloads, now);
        page.follow(&workloads, now);
        assert_eq!(page.entries.len(), MAX_NAMESPACES);
        assert_eq!(page.entries["shop"].total(now).reserved.millicores, 3600);
    }
}
