//! Decides when a group lists its namespace's pods, and keeps what the latest listing has found.

use super::pods::{PodFindings, PodSearch};
use crate::{
    cluster::{Api, Error},
    runtime::job::Job,
};
use elasti_core::{Lane, group::GroupProblem};
use elasti_watch::Listener;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// The least time between two listings. It is within the default settle time, so the listing that
/// Settling brings about comes before any member stops.
const PAUSE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct PodLister {
    pub(super) found: PodFindings,
    has_succeeded: bool,
    is_forbidden: bool,
    /// When the latest listing began, and the namespace's revision then, unless that listing failed.
    latest: Option<(Instant, Option<u64>)>,
    running: Option<Job<Result<PodFindings, Error>>>,
}

impl PodLister {
    /// Takes in the running listing, if it has ended.
    pub(super) fn collect(&mut self) {
        match Job::collect(&mut self.running) {
            None => {}
            Some(Ok(found)) => (self.found, self.has_succeeded) = (found, true),
            Some(Err(error)) => {
                tracing::debug!(%error, "cannot list a group's pods");
                self.is_forbidden = matches!(error, Error::Refused(_));
                self.latest = self.latest.map(|(began, _)| (began, None));
            }
        }
    }

    /// Whether a plan can be made. One that rested on no listing could miss a Service.
    pub(super) fn has_answer(&self) -> bool {
        self.has_succeeded || self.is_forbidden
    }

    pub(super) fn problem(&self) -> Option<GroupProblem> {
        (!self.has_succeeded).then(|| GroupProblem::Forbidden { kind: "Pod".into() })
    }

    /// Lists the pods after any change in the namespace, and every `resync`, since nothing announces a
    /// bare pod. Returns when the next listing is due, unless one is running.
    pub(super) fn advance(
        &mut self,
        revision: u64,
        resync: Duration,
        search: impl FnOnce() -> PodSearch,
        api: &Rc<Api>,
        listener: &Rc<dyn Listener>,
    ) -> Option<Instant> {
        let due = self.latest.map(|(began, seen)| {
            began
                + if seen == Some(revision) {
                    resync
                } else {
                    PAUSE
                }
        });
        if self.running.is_some() || due.is_some_and(|due| Instant::now() < due) {
            return due.filter(|_| self.running.is_none());
        }
        let (search, api) = (search(), api.clone());
        let list = async move {
            let _permit = api.lanes.acquire(Lane::Routine, &search.namespace).await;
            Box::pin(search.run(api.client.clone())).await
        };
        self.latest = Some((Instant::now(), Some(revision)));
        self.running = Some(Job::spawn(list, listener));
        None
    }
}
