//! The latest value for each key, with one writer and any number of subscribers.

mod health;
mod store;
mod subscribers;

pub use health::{Fault, Health};
pub use store::Item;
pub use subscribers::{ChangedKeys, Changes, Listener};

use crate::{cache::CacheAccount, key::Key};
use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    rc::Rc,
    time::Duration,
};
use store::{Listing, Store};
use subscribers::Subscribers;

/// The name of the source that covers every namespace.
pub(crate) const WHOLE_CLUSTER: &str = "";

/// The reading side. Only its [`FeedWriter`] can change the values.
pub struct Feed<V: Item> {
    store: RefCell<Store<V>>,
    /// By source. A source is the watch on one namespace, or on the whole cluster.
    health: RefCell<HashMap<String, Health>>,
    /// The namespaces that have lost objects for want of room.
    partial: RefCell<HashSet<String>>,
    subscribers: Subscribers,
}

impl<V: Item> Feed<V> {
    /// Tells `listener` of changes to one key or group, until the subscription is dropped.
    pub fn subscribe(self: &Rc<Self>, key: Key, listener: Rc<dyn Listener>) -> Subscription<V> {
        self.subscribers.add(key.clone(), listener.clone());
        Subscription {
            feed: self.clone(),
            key,
            listener,
        }
    }

    /// Puts every key that changes into `mailbox`, for as long as that exists.
    pub fn subscribe_to_all(&self, mailbox: &Rc<ChangedKeys>) {
        self.subscribers.add_observer(mailbox);
    }

    /// The value for a key.
    pub fn get(&self, key: &Key) -> Option<Rc<V>> {
        self.store.borrow().get(key)
    }

    /// The items in a group.
    pub fn members(&self, group: &Key) -> Vec<Rc<V>> {
        self.store.borrow().members(group)
    }

    /// The items that have this [`Item::index_hash`].
    pub fn find(&self, hash: u64) -> Vec<(Key, Rc<V>)> {
        self.store.borrow().find(hash)
    }

    /// Every item.
    pub fn all(&self) -> Vec<(Key, Rc<V>)> {
        self.store.borrow().all()
    }

    /// The health of the source that covers a namespace.
    pub fn health(&self, namespace: &str) -> Health {
        let health = self.health.borrow();
        let source = health.get(WHOLE_CLUSTER).or(health.get(namespace));
        let mut health = source.cloned().unwrap_or_default();
        health.is_partial = self.partial.borrow().contains(namespace);
        health
    }

    /// Whether every source has been listed. One that RBAC forbids must not hold up the rest.
    pub fn is_synced(&self) -> bool {
        let health = self.health.borrow();
        let is_settled = |source: &Health| source.synced || source.fault == Some(Fault::Forbidden);
        health.values().any(|source| source.synced) && health.values().all(is_settled)
    }

    /// Whether any namespace has lost objects for want of room.
    pub fn is_partial_anywhere(&self) -> bool {
        !self.partial.borrow().is_empty()
    }

    /// Whether every source has been listed, or has failed.
    pub fn has_been_tried(&self) -> bool {
        self.health.borrow().values().all(Health::has_been_tried)
    }

    /// See [`Health::others_lag_until`].
    pub fn others_lag_until(&self) -> Option<tokio::time::Instant> {
        let health = self.health.borrow();
        health.values().filter_map(Health::others_lag_until).max()
    }

    /// Whether the API server says that it does not know the kind.
    pub fn kind_is_unknown(&self) -> bool {
        self.health
            .borrow()
            .values()
            .any(|source| source.fault == Some(Fault::UnknownKind))
    }

    /// Notifies every subscriber, a few at a time, so that a wake never queues behind them all.
    pub async fn notify_all_gradually(&self) {
        for batch in self.subscribers.keys().chunks(16) {
            for key in batch {
                self.subscribers.notify(key);
            }
            // Only yielding would put a batch before each of the tasks that a wake passes through.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

/// The writing side of a feed. There is only ever one.
pub struct FeedWriter<V: Item>(Rc<Feed<V>>);

impl<V: Item> FeedWriter<V> {
    /// An empty feed with one source for each namespace or, given none, one for the whole cluster.
    pub fn new(namespaces: &[String]) -> Self {
        let sources = if namespaces.is_empty() {
            &[WHOLE_CLUSTER.into()]
        } else {
            namespaces
        };
        let health = sources
            .iter()
            .map(|source| (source.clone(), Health::default()));
        Self(Rc::new(Feed {
            store: RefCell::default(),
            health: RefCell::new(health.collect()),
            partial: RefCell::default(),
            subscribers: Subscribers::default(),
        }))
    }

    /// The reading side.
    pub fn feed(&self) -> &Rc<Feed<V>> {
        &self.0
    }

    /// Stores or removes a value, and notifies its subscribers if that changes anything.
    pub fn set(&self, key: Key, item: Option<V>) {
        let affected = self.0.store.borrow_mut().set(key, item);
        for key in affected {
            self.0.subscribers.notify(&key);
        }
    }

    /// The same with no notification. [`Feed::notify_all_gradually`] has to follow.
    pub fn set_quietly(&self, key: Key, item: Option<V>) {
        let _unnotified = self.0.store.borrow_mut().set(key, item);
    }

    /// Makes the feed, which must be empty, charge its items to an account.
    pub(crate) fn charge_to(&self, account: Rc<CacheAccount>) {
        self.0.store.borrow_mut().account = Some(account);
    }

    /// What an item costs that account.
    pub(crate) fn cost(&self, key: &Key, item: &V) -> usize {
        self.0.store.borrow().cost(key, item)
    }

    /// Whether anyone has subscribed to an item, or to its group.
    pub(crate) fn is_wanted(&self, key: &Key, item: &V) -> bool {
        self.0.subscribers.has(item.group().unwrap_or(key))
    }

    pub(crate) fn partial_namespaces(&self) -> Vec<String> {
        self.0.partial.borrow().iter().cloned().collect()
    }

    /// Records whether a namespace has lost objects, and returns whether that is news.
    pub(crate) fn set_partial(&self, namespace: &str, is_partial: bool) -> bool {
        let is_news = match is_partial {
            true => self.0.partial.borrow_mut().insert(namespace.into()),
            false => self.0.partial.borrow_mut().remove(namespace),
        };
        if is_news {
            let keys = self.0.subscribers.keys();
            for key in keys.iter().filter(|key| key.namespace() == namespace) {
                self.0.subscribers.notify(key);
            }
        }
        is_news
    }

    pub(crate) fn sources(&self) -> Vec<String> {
        self.0.health.borrow().keys().cloned().collect()
    }

    /// Starts a listing. The items stay meanwhile, since a listing may never finish.
    pub(crate) fn begin_listing(&self) -> Listing {
        self.0.store.borrow_mut().begin_listing()
    }

    /// Removes what a listing did not contain: a watch never reports a deletion from during a gap.
    pub(crate) fn end_listing(&self, source: &str, listing: Listing) {
        let unlisted = self.0.store.borrow().not_seen_since(listing);
        for key in unlisted {
            if source == WHOLE_CLUSTER || source == key.namespace() {
                self.set(key, None);
            }
        }
        self.0
            .health
            .borrow_mut()
            .entry(source.into())
            .or_default()
            .note_full_listing();
        self.0.subscribers.notify_all();
    }

    /// Records that a source has failed, and returns whether that is news.
    pub(crate) fn fail(&self, source: &str, fault: Fault) -> bool {
        let is_news = self
            .0
            .health
            .borrow_mut()
            .get_mut(source)
            .is_some_and(|health| health.fail(fault));
        if is_news {
            self.0.subscribers.notify_all();
        }
        is_news
    }

    pub(crate) fn fail_all(&self, fault: &Fault) {
        for source in self.sources() {
            self.fail(&source, fault.clone());
        }
    }
}

/// Reads one key or group of a feed, and keeps a listener informed of it.
pub struct Subscription<V: Item> {
    feed: Rc<Feed<V>>,
    key: Key,
    listener: Rc<dyn Listener>,
}

impl<V: Item> Subscription<V> {
    /// The key or group.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The latest value.
    pub fn get(&self) -> Option<Rc<V>> {
        self.feed.get(&self.key)
    }

    /// The latest values, if the key is a group's.
    pub fn members(&self) -> Vec<Rc<V>> {
        self.feed.members(&self.key)
    }

    /// How far they can be trusted.
    pub fn health(&self) -> Health {
        self.feed.health(self.key.namespace())
    }
}

impl<V: Item> Drop for Subscription<V> {
    fn drop(&mut self) {
        self.feed.subscribers.remove(&self.key, &self.listener);
    }
}
