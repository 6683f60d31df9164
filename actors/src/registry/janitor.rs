//! Deletes the slices that a removed ElastiService has left behind.
//!
//! An ElastiService withdraws its own slices, unless someone takes its finalizer away. The garbage
//! collector then leaves them, because their Service owns them too.

use crate::{
    cluster::{ApiClient, slices},
    names::named_by,
};
use elasti_crds::Managed;
use elasti_watch::{Key, SliceAuthor, Watches, task::Task};
use std::{collections::HashSet, rc::Rc, time::Duration};
use tokio::{sync::Notify, time::sleep};

/// The pause before a sweep. It also gives the watch on slices time to show the last writes.
const PAUSE: Duration = Duration::from_secs(2);
/// A sweep is short, since a new ElastiService may claim a slice while it runs.
const SLICES_PER_SWEEP: usize = 32;

pub(super) struct Janitor {
    is_asked: Rc<Notify>,
    _task: Task,
}

impl Janitor {
    /// Starts its task, which sweeps once at the start.
    pub(super) fn start(watches: Watches, client: ApiClient) -> Self {
        let is_asked = Rc::new(Notify::new());
        let asked = is_asked.clone();
        let task = Task::supervised("janitor", move |_| {
            run(watches.clone(), client.clone(), asked.clone())
        });
        Self {
            is_asked,
            _task: task,
        }
    }

    /// Asks for a sweep, because an ElastiService has gone.
    pub(super) fn sweep_soon(&self) {
        self.is_asked.notify_one();
    }
}

async fn run(watches: Watches, client: ApiClient, is_asked: Rc<Notify>) {
    loop {
        sleep(PAUSE).await;
        if !watches.is_synced() {
            continue;
        }
        let orphans = orphans(&watches);
        if orphans.is_empty() {
            is_asked.notified().await;
        }
        for slice in orphans {
            if let Err(error) = slices::delete(&client, &slice).await {
                tracing::warn!(%slice, %error, "cannot delete a slice that was left behind");
            }
        }
    }
}

/// Some of our slices whose Service no ElastiService names or manages.
fn orphans(watches: &Watches) -> Vec<Key> {
    let mut claimed = HashSet::new();
    for (key, object) in watches.elasti_services.all() {
        let named = object.spec.as_ref().ok().map(named_by);
        let services = named.iter().flat_map(Managed::services);
        claimed.extend(
            services
                .chain(object.status.services())
                .map(|name| key.sibling(name)),
        );
    }

    let is_in_view = |namespace: &str| {
        let health = watches.elasti_services.health(namespace);
        health.is_current() && !health.is_partial
    };
    let all = watches.slices.all();
    let orphans = all.iter().filter(|(key, slice)| {
        matches!(slice.author, SliceAuthor::Elasti { .. })
            && !claimed.contains(slice.service())
            && is_in_view(key.namespace())
    });
    orphans
        .take(SLICES_PER_SWEEP)
        .map(|(key, _)| key.clone())
        .collect()
}
