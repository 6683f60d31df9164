//! Keeps [the record](elasti_crds::record) of what each namespace reserves and saves.
//!
//! One task adds up the statuses by namespace, and has only today's page in memory. It writes when a rate has
//! changed and at midnight, and so not at rest. Days that no operator has recorded, such as those of an earlier
//! release, are worked out from the statuses.

mod page;

use crate::{
    cluster::{
        ApiClient, Error,
        record::{self as stored, Entries},
    },
    config::Config,
    runtime::clock::Clock,
};
use elasti_crds::{
    Day,
    record::{self, Labels, Usage},
};
use elasti_watch::{ChangedKeys, ElastiService, Feed, task::Task};
use page::{Page, Workloads};
use std::{collections::BTreeMap, convert::Infallible, rc::Rc, time::Duration};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

/// The statuses are added up at most this often.
const SAMPLING_PAUSE: Duration = Duration::from_secs(1);
/// The least time between two writes of a page. A new leader waits as long, so that its actors have
/// brought the statuses up to date.
const WRITING_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Keeper {
    pub(crate) config: Rc<Config>,
    pub(crate) clock: Clock,
    pub(crate) client: ApiClient,
    pub(crate) elasti_services: Rc<Feed<ElastiService>>,
}

impl Keeper {
    pub(crate) fn start(self) -> Task {
        Task::supervised("record", move |_| self.clone().run())
    }

    async fn run(self) {
        // A release soon exits, and has to end the rates before that.
        if !self.config.releasing {
            sleep(WRITING_PAUSE).await;
        }
        while !self.elasti_services.is_synced() {
            sleep(SAMPLING_PAUSE / 10).await;
        }
        loop {
            let today = Day::of(self.clock.wall_clock());
            match self.open(today).await {
                Ok((page, saved)) => self.keep(page, saved).await,
                Err(error) => {
                    tracing::warn!(%error, "cannot read or complete the record");
                    sleep(WRITING_PAUSE * 4).await;
                }
            }
        }
    }

    /// Today's page, and what is stored of it.
    async fn open(&self, today: Day) -> Result<(Page, Entries), Error> {
        if let Some(entries) =
            stored::read_page(&self.client, &self.config.namespace, today).await?
        {
            return Ok((
                Page {
                    day: today,
                    entries: entries.clone(),
                },
                entries,
            ));
        }
        self.fill_in_before(today).await?;
        Ok((self.estimate(today), Entries::new()))
    }

    /// Writes the days since the last that is stored. The oldest goes first, so a crash leaves no gap.
    async fn fill_in_before(&self, today: Day) -> Result<(), Error> {
        let (client, home) = (&self.client, &self.config.namespace);
        let first = self
            .workloads()
            .iter()
            .filter_map(|(_, object)| Usage::first_day_of(&object.status))
            .min();
        let mut first = first.unwrap_or(today).max(record::first_day(today.start()));
        for day in first.through(today.plus(-1)).rev() {
            if stored::read_page(client, home, day).await?.is_some() {
                first = day.plus(1);
                break;
            }
        }

        let mut labels = BTreeMap::new();
        for day in first.through(today.plus(-1)) {
            let mut page = self.estimate(day);
            let unread = Vec::from_iter(
                page.entries
                    .keys()
                    .filter(|name| !labels.contains_key(*name))
                    .cloned(),
            );
            labels.extend(self.read_labels(&unread).await?);
            page.set_labels(&labels);
            if !page.entries.is_empty() {
                stored::write_page(client, home, day, &page.entries).await?;
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Keeps a page in step with the statuses, until its day has ended and it is stored.
    async fn keep(&self, mut page: Page, mut saved: Entries) {
        let has_changed = Rc::new(Notify::new());
        let changes = ChangedKeys::new(has_changed.clone());
        self.elasti_services.subscribe_to_all(&changes);
        let midnight = page.day.plus(1).start();
        loop {
            changes.take();
            self.sample(&mut page);
            let time_left = Duration::try_from(midnight.duration_since(self.clock.wall_clock()))
                .unwrap_or_default();
            if page.entries == saved {
                if time_left.is_zero() {
                    return;
                }
                // Nothing announces that the wall clock has been set.
                let _ = timeout(time_left.min(self.config.resync), has_changed.notified()).await;
                sleep(SAMPLING_PAUSE).await;
                continue;
            }

            let saving = self.save(page.clone(), &saved);
            let saving_and_pause = async {
                let outcome = saving.await;
                sleep(WRITING_PAUSE.min(time_left.max(SAMPLING_PAUSE))).await;
                outcome
            };
            let outcome = tokio::select! {
                outcome = saving_and_pause => outcome,
                never = self.sample_for_ever(&mut page) => match never {},
            };
            match outcome {
                Ok((entries, labels)) => {
                    page.set_labels(&labels);
                    saved = entries;
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot write the record");
                    // The stored rates stand for the rest of that day.
                    if time_left.is_zero() {
                        return;
                    }
                }
            }
        }
    }

    /// Writes a page, and the copies of the entries that have changed. Returns it, and the labels that it has got.
    async fn save(
        &self,
        mut page: Page,
        saved: &Entries,
    ) -> Result<(Entries, BTreeMap<String, Labels>), Error> {
        let entries = page.entries.iter();
        let changed = entries.filter(|(namespace, entry)| saved.get(*namespace) != Some(entry));
        let changed = Vec::from_iter(changed.map(|(namespace, _)| namespace.clone()));
        let labels = self
            .read_labels(if self.config.releasing { &[] } else { &changed })
            .await?;
        page.set_labels(&labels);
        stored::write_page(
            &self.client,
            &self.config.namespace,
            page.day,
            &page.entries,
        )
        .await?;

        for namespace in &changed {
            match stored::write_copy(&self.client, namespace, &page.entries[namespace]).await {
                Ok(()) => {}
                Err(error @ (Error::Timeout | Error::TermOver)) => return Err(error),
                // The namespace has gone, or its tenant has done something to the copy.
                Err(error) => {
                    tracing::debug!(namespace, %error, "cannot write a copy of the record")
                }
            }
        }
        Ok((page.entries, labels))
    }

    /// A namespace that has gone is left out.
    async fn read_labels(&self, namespaces: &[String]) -> Result<BTreeMap<String, Labels>, Error> {
        let mut all = BTreeMap::new();
        for namespace in namespaces {
            match stored::read_labels(&self.client, namespace).await {
                Ok(labels) => drop(all.insert(namespace.clone(), labels)),
                Err(Error::Missing | Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    }

    async fn sample_for_ever(&self, page: &mut Page) -> Infallible {
        loop {
            sleep(SAMPLING_PAUSE).await;
            self.sample(page);
        }
    }

    /// A release leaves nothing managed, so nothing more is to be counted.
    fn sample(&self, page: &mut Page) {
        let workloads = if self.config.releasing {
            Workloads::new()
        } else {
            self.workloads()
        };
        page.follow(&workloads, self.clock.wall_clock());
    }

    fn estimate(&self, day: Day) -> Page {
        Page::estimate(day, &self.workloads(), self.clock.wall_clock())
    }

    fn workloads(&self) -> Workloads {
        self.elasti_services.all()
    }
}
