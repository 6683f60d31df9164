//! The routing table: one route for each managed Service. One task owns it, and everything that
//! concerns a route reaches that task as the key of its ElastiService.

use crate::{
    outbox::Urgency,
    report::RouteStatus,
    route::{Route, RouteParts},
};
use elasti_crds::ledger;
use elasti_watch::{ChangedKeys, Changes, FeedWriter, Key, LedgerPage, Listener};
use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};
use tokio::{
    sync::Notify,
    task::yield_now,
    time::{Instant, timeout_at},
};

/// How many routes are updated before the connections get a turn.
const BATCH: usize = 64;

pub(crate) struct Table {
    parts: RouteParts,
    entries: HashMap<Key, Entry>,
    statuses: FeedWriter<RouteStatus>,
    mailbox: Rc<ChangedKeys>,
    /// The Leases of the ledger that have changed, and each as it was last seen.
    ledger_mailbox: Rc<ChangedKeys>,
    ledger_pages: HashMap<Key, Rc<LedgerPage>>,
    has_mail: Rc<Notify>,
    /// The entries that have something to do at a set time.
    timers: BTreeSet<(Instant, Key)>,
}

/// The routes of one ElastiService.
#[derive(Default)]
struct Entry {
    /// One for each Service. Those of Services that it used to manage stay until their ports and
    /// connections have gone, and are reported only while it manages no other.
    routes: Vec<Route>,
    timer: Option<Instant>,
}

/// Puts one ElastiService's key in the table's mailbox.
struct RouteListener {
    key: Key,
    mailbox: Rc<ChangedKeys>,
}

impl Listener for RouteListener {
    fn changed(&self) {
        self.mailbox.send(&self.key);
    }
}

impl Table {
    pub(crate) fn new(parts: RouteParts, statuses: FeedWriter<RouteStatus>) -> Self {
        let has_mail = Rc::new(Notify::new());
        let mailbox = ChangedKeys::new(has_mail.clone());
        parts.watches.elasti_services.subscribe_to_all(&mailbox);
        let ledger_mailbox = ChangedKeys::new(has_mail.clone());
        parts.ledger.pages().subscribe_to_all(&ledger_mailbox);
        Self {
            ledger_mailbox,
            ledger_pages: parts.ledger.pages().all().into_iter().collect(),
            parts,
            entries: HashMap::new(),
            statuses,
            mailbox,
            has_mail,
            timers: BTreeSet::new(),
        }
    }

    /// Keeps the routes up to date, for ever.
    pub(crate) async fn run(&mut self) {
        loop {
            match self.timers.first() {
                Some(&(at, _)) => drop(timeout_at(at, self.has_mail.notified()).await),
                None => self.has_mail.notified().await,
            }
            self.catch_up().await;
        }
    }

    /// Updates each route that has changed, or whose time has come.
    pub(crate) async fn catch_up(&mut self) {
        let objects = self.parts.watches.elasti_services.clone();
        let mut changes = self.mailbox.take();
        self.add_ledger_changes(&mut changes);
        if changes.everything {
            changes
                .keys
                .extend(objects.all().into_iter().map(|(key, _)| key));
        }
        let due = self
            .timers
            .iter()
            .take_while(|(at, _)| *at <= Instant::now());
        changes.keys.extend(due.map(|(_, key)| key.clone()));

        // Without a ledger, two statuses may record the same port. The older one then gets it.
        let mut keys = Vec::from_iter(changes.keys);
        keys.sort_by_cached_key(|key| objects.get(key).map(|object| object.created));
        for batch in keys.chunks(BATCH) {
            for key in batch {
                self.update(key);
            }
            yield_now().await;
        }
    }

    /// Adds the ElastiServices that have gained or lost a port in the ledger.
    fn add_ledger_changes(&mut self, changes: &mut Changes) {
        for key in self.ledger_mailbox.take().keys {
            let now = self.parts.ledger.pages().get(&key);
            let before = match now.clone() {
                Some(page) => self.ledger_pages.insert(key.clone(), page),
                None => self.ledger_pages.remove(&key),
            };
            changes.everything |= key.name() == ledger::HEAD && before.is_some() != now.is_some();

            let (before, now) = (before.unwrap_or_default(), now.unwrap_or_default());
            for (one, other) in [(&before, &now), (&now, &before)] {
                let differing = one
                    .entries
                    .iter()
                    .filter(|(port, entry)| other.entry(*port) != Some(entry));
                changes
                    .keys
                    .extend(differing.map(|(_, entry)| Key::new(&entry.namespace, &entry.name)));
            }
        }
    }

    fn update(&mut self, key: &Key) {
        let object = self.parts.watches.elasti_services.get(key);
        let stored = object.as_ref().map(|object| &object.status);
        let mut services: Vec<Key> = Vec::new();
        for name in stored.iter().flat_map(|status| status.services()) {
            let service = key.sibling(name);
            if !services.contains(&service) {
                services.push(service);
            }
        }

        let mut entry = self.entries.remove(key).unwrap_or_default();
        for service in &services {
            // A route that is still lingering is used again, as when a status was lost for a
            // moment.
            if entry.routes.iter().all(|route| route.service() != service) {
                let listener = Rc::new(RouteListener {
                    key: key.clone(),
                    mailbox: self.mailbox.clone(),
                });
                entry.routes.reserve_exact(1);
                entry
                    .routes
                    .push(Route::new(key, service.clone(), &self.parts, listener));
            }
        }

        let timers = entry.routes.iter_mut().filter_map(|route| {
            let is_current = services.contains(route.service());
            route.update(object.clone().filter(|_| is_current), &self.parts)
        });
        let timer = timers.min();
        entry.routes.retain(|route| !route.is_finished());

        if let Some(earlier) = std::mem::replace(&mut entry.timer, timer) {
            self.timers.remove(&(earlier, key.clone()));
        }
        self.timers.extend(timer.map(|at| (at, key.clone())));
        let mut reported: Vec<_> = entry.routes.iter().collect();
        reported.retain(|route| services.is_empty() || services.contains(route.service()));
        self.publish(key, Route::status(&reported));
        if !entry.routes.is_empty() {
            self.entries.insert(key.clone(), entry);
        }
    }

    /// Stores what the operators are to be told of an ElastiService, and tells them if it is news.
    fn publish(&self, key: &Key, status: Option<RouteStatus>) {
        let earlier = self.statuses.feed().get(key);
        if earlier.as_deref() == status.as_ref() {
            return;
        }
        let latest = status.as_ref().or(earlier.as_deref());
        if let Some(account) = latest.and_then(|latest| latest.accounts.first()) {
            account.outbox.send(Urgency::Now);
        }
        self.statuses.set(key.clone(), status);
    }
}
