//! Deletes the slices with our label that no ElastiService looks after.
//!
//! An ElastiService withdraws its own slices, unless someone takes its finalizer away. The garbage
//! collector then leaves them, because their Service owns them too. And a restored backup may bring
//! copies of another namespace's, which would send its callers to that namespace's pods.

use crate::{
    cluster::{ApiClient, Error, slices},
    spec::names::named_by,
};
use elasti_crds::Managed;
use elasti_watch::{ChangedKeys, Changes, Key, Slice, SliceAuthor, Watches, task::Task};
use std::{collections::HashSet, rc::Rc, time::Duration};
use tokio::{sync::Notify, time::sleep};

/// The pause before a sweep. It also gives the watch on slices time to show the last writes.
const PAUSE: Duration = Duration::from_secs(2);
/// A sweep is short, since a new ElastiService may claim a slice while it runs.
const SLICES_PER_SWEEP: usize = 32;

pub(super) struct Janitor {
    is_asked: Rc<Notify>,
    _tasks: [Task; 2],
}

impl Janitor {
    /// Starts its tasks. Each sweeps once at the start.
    pub(super) fn start(watches: Watches, client: ApiClient) -> Self {
        let is_asked = Rc::new(Notify::new());
        let asked = is_asked.clone();
        let (watched, writer) = (watches.clone(), client.clone());
        let copies = Task::supervised("copies", move |_| {
            delete_copies(watched.clone(), writer.clone())
        });
        let orphans = Task::supervised("janitor", move |_| {
            run(watches.clone(), client.clone(), asked.clone())
        });
        Self {
            is_asked,
            _tasks: [copies, orphans],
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

/// Deletes each copy as soon as it appears.
async fn delete_copies(watches: Watches, client: ApiClient) {
    let has_mail = Rc::new(Notify::new());
    let changed = ChangedKeys::new(has_mail.clone());
    watches.slices.subscribe_to_all(&changed);
    loop {
        has_mail.notified().await;
        while !watches.is_synced() {
            sleep(Duration::from_millis(100)).await;
        }
        let Changes {
            mut keys,
            everything,
        } = changed.take();
        if everything {
            keys.extend(
                watches
                    .slices
                    .all()
                    .iter()
                    .map(|(_, slice)| slice.service().clone()),
            );
        }
        let mut has_failed = false;
        for service in keys {
            for copy in copies(&watches, &service) {
                let slice = service.sibling(&copy.name);
                match slices::delete_unchanged(&client, &slice, copy.version).await {
                    Ok(()) | Err(Error::Conflict) => {}
                    Err(error) => {
                        tracing::warn!(%slice, %error, "cannot delete a copy of a slice");
                        changed.send(&service);
                        has_failed = true;
                    }
                }
            }
        }
        if has_failed {
            sleep(PAUSE).await;
        }
    }
}

/// Those of a Service's slices that are copies.
fn copies(watches: &Watches, service: &Key) -> Vec<Rc<Slice>> {
    let namespace = service.namespace();
    let healths = [
        watches.services.health(namespace),
        watches.elasti_services.health(namespace),
    ];
    let is_in_view = healths
        .iter()
        .all(|health| health.synced && !health.is_partial);
    let exists = |uid: &str| {
        let mut objects = watches.elasti_services.all().into_iter();
        objects.any(|(key, object)| key.namespace() == namespace && *object.uid == *uid)
    };
    let (stored, mut slices) = (
        watches.services.get(service),
        watches.slices.members(service),
    );
    slices.retain(|slice| is_in_view && slice.is_copy(stored.as_deref(), exists));
    slices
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
