//! What each namespace has reserved and saved on each day, from the best source that the user may read: the
//! record in Elasti's own namespace, or else the namespace's copy of that, or else its ElastiServices' statuses.

use super::{error::Error, session::Session};
use elasti_crds::{
    Day, ElastiService, duration,
    record::{self, Entry, Labels, Usage},
};
use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use kube::{Api, ResourceExt, api::ListParams};
use std::{collections::BTreeMap, ops::RangeInclusive};

/// A day of the record may be a MiB.
const DAYS_PER_CALL: u32 = 20;

/// One namespace on one day.
#[derive(Default)]
pub(super) struct DayTotal {
    pub(super) usage: Usage,
    /// The namespace's labels on that day, if the record has them.
    pub(super) labels: Labels,
}

/// By namespace and day.
pub(super) type History = BTreeMap<(String, Day), DayTotal>;

pub(super) struct Query<'a> {
    pub(super) all_namespaces: bool,
    pub(super) days: RangeInclusive<Day>,
    pub(super) elasti_namespace: &'a str,
    pub(super) now: Timestamp,
}

/// Reads a day from the command line: a date, or a time ago.
pub(super) fn day(text: &str) -> Result<Day, &'static str> {
    let text = text.trim();
    let date = format!("{text}T00:00:00Z")
        .parse()
        .ok()
        .filter(|_| text.contains('-'));
    let ago = duration::parse(text)
        .ok()
        .and_then(|period| Timestamp::now().checked_sub(period).ok());
    let time = date.or(text.parse().ok()).or(ago);
    time.map(Day::of)
        .ok_or("write a date as in 2026-03-01, or a time with its unit as in 7d or 12h")
}

impl Query<'_> {
    pub(super) async fn read(
        &self,
        session: &Session,
        services: &[ElastiService],
    ) -> Result<History, Error> {
        let mut history = self.estimate(services);
        let mut add = |namespace: String, text: &str, may_have_labels: bool| {
            let Ok(mut entry) = serde_json::from_str::<Entry>(text) else {
                return;
            };
            if self.days.contains(&entry.day)
                && (self.all_namespaces || namespace == session.namespace)
            {
                entry.labels.retain(|_, _| may_have_labels);
                let (key, usage) = ((namespace, entry.day), entry.total(self.now));
                history.insert(
                    key,
                    DayTotal {
                        usage,
                        labels: entry.labels,
                    },
                );
            }
        };

        // A copy speaks for its own namespace alone, since its tenant could write it.
        let copies = ListParams::default().fields(&format!("metadata.name={}", record::COPY));
        let copies = session
            .list_if_allowed(&session.api::<ConfigMap>(self.all_namespaces), copies)
            .await?;
        for copy in copies
            .into_iter()
            .filter(|copy| copy.name_any() == record::COPY)
        {
            let namespace = copy.namespace().unwrap_or_default();
            for text in copy.data.iter().flat_map(BTreeMap::values) {
                add(namespace.clone(), text, false);
            }
        }

        let home = Api::<ConfigMap>::namespaced(session.client.clone(), self.elasti_namespace);
        let recent = format!("{}>{}", record::DAY_LABEL, self.days.start().number() - 1);
        let recent = ListParams::default().labels(&recent).limit(DAYS_PER_CALL);
        let pages = session.list_if_allowed(&home, recent).await?;
        let has_record = !pages.is_empty();
        for (namespace, text) in pages.into_iter().flat_map(|page| page.data).flatten() {
            add(namespace, &text, true);
        }

        if self.all_namespaces && !has_record && !history.is_empty() {
            eprintln!(
                "warning: no record can be read in namespace {}, so what has been deleted is left out; \
                 check --elasti-namespace, and that you may list its ConfigMaps",
                self.elasti_namespace
            );
        }
        Ok(history)
    }

    fn estimate(&self, services: &[ElastiService]) -> History {
        let mut history = History::new();
        for (service, status) in services
            .iter()
            .filter_map(|service| Some((service, service.status.as_ref()?)))
        {
            let Some(first) = Usage::first_day_of(status) else {
                continue;
            };
            for day in first.max(*self.days.start()).through(*self.days.end()) {
                let usage = Usage::estimate(status, day, self.now);
                if !usage.is_zero() {
                    history
                        .entry((service.namespace().unwrap_or_default(), day))
                        .or_default()
                        .usage += usage;
                }
            }
        }
        history
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_read_as_people_type_it_unless_it_is_ambiguous() {
        for text in ["2026-03-01", " 2026-03-01T00:00:00Z"] {
            assert_eq!(day(text).unwrap().to_string(), "2026-03-01");
        }
        for text in ["7D", "7 days", "1week"] {
            let then = day(text).unwrap();
            assert!(
                (7..=8).contains(&Day::of(Timestamp::now()).since(then)),
                "{text}"
            );
        }
        for text in ["7", "20260301", "03/01/2026", "1M"] {
            assert!(day(text).is_err(), "{text}");
        }
    }
}
