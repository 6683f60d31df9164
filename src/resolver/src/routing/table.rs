//! The routing table: one route for each managed Service. One task owns it, and everything that
//! concerns a route reaches that task as the key of its ElastiService.

use super::route::{Route, RouteParts};
use crate::{ledger::LedgerFollower, outbox::Urgency, report::RouteStatus};
use elasti_watch::{ChangedKeys, FeedWriter, Key, Listener};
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
    entries: HashMap<Key, Routes>,
    statuses: FeedWriter<RouteStatus>,
    mailbox: Rc<ChangedKeys>,
    pub(crate) ledger: LedgerFollower,
    has_mail: Rc<Notify>,
    /// The entries that have something to do at a set time.
    timers: BTreeSet<(Instant, Key)>,
}

/// The routes of one ElastiService.
#[derive(Default)]
struct Routes {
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
    /// `has_mail` is what `ledger` notifies.
    pub(crate) fn new(
        parts: RouteParts,
        statuses: FeedWriter<RouteStatus>,
        ledger: LedgerFollower,
        has_mail: Rc<Notify>,
    ) -> Self {
        let mailbox = ChangedKeys::new(has_mail.clone());
        parts.watches.elasti_services.subscribe_to_all(&mailbox);
        Self {
            ledger,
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
        changes.keys.extend(self.ledger.catch_up());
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

        let keys = Vec::from_iter(changes.keys);
        for batch in keys.chunks(BATCH) {
            for key in batch {
                self.update(key);
            }
            yield_now().await;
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
