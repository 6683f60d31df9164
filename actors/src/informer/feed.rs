//! The latest value for each key. One source writes it; subscribers are told to look again.

use super::Key;
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::Duration,
};
use tokio::time::Instant;

/// A watch that has failed is tried again within this time, so this long without a failure means that it works.
const RECOVERY: Duration = Duration::from_secs(15);

/// What a feed holds.
pub trait Item: PartialEq + 'static {
    /// The key that subscribers know this item by, if not its own. Many items may share one.
    fn group(&self) -> Option<&Key> {
        None
    }
}

/// Something that wants to know of changes. It may only take note: the feed is in the middle of an update.
pub trait Listener {
    /// The value for `key` may have changed.
    fn changed(&self, key: &Key);
}

/// Why a source cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The API server does not know the kind.
    Absent,
    /// RBAC forbids it.
    Forbidden,
    /// Anything else.
    Other(Rc<str>),
}

/// How far a source can be trusted.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// It has been read in full at least once.
    pub synced: bool,
    /// Its latest failure since it was last read in full.
    pub fault: Option<Fault>,
    failed_at: Option<Instant>,
}

impl Health {
    /// Whether the feed can be taken to be up to date.
    pub fn current(&self) -> bool {
        self.synced && self.failed_at.is_none_or(|at| at.elapsed() > RECOVERY)
    }

    /// Whether there is nothing more to wait for: it has been read, or has failed.
    pub fn tried(&self) -> bool {
        self.synced || self.fault.is_some()
    }
}

/// The latest value for each key.
pub struct Feed<V> {
    /// With the number of the listing during or after which each was last seen.
    items: RefCell<HashMap<Key, (Rc<V>, u64)>>,
    groups: RefCell<HashMap<Key, Vec<Key>>>,
    subscribers: RefCell<HashMap<Key, Vec<Rc<dyn Listener>>>>,
    observers: RefCell<Vec<Rc<dyn Listener>>>,
    /// For each namespace that has a source, or for "" if one source covers all.
    health: RefCell<HashMap<String, Health>>,
    listing: Cell<u64>,
    muted: Cell<bool>,
}

impl<V: Item> Feed<V> {
    /// An empty feed with one source for each namespace, or, given none, a single source.
    pub fn new(namespaces: &[String]) -> Rc<Self> {
        let sources = if namespaces.is_empty() {
            &[String::new()]
        } else {
            namespaces
        };
        Rc::new(Self {
            items: RefCell::default(),
            groups: RefCell::default(),
            subscribers: RefCell::default(),
            observers: RefCell::default(),
            health: RefCell::new(
                sources
                    .iter()
                    .map(|source| (source.clone(), Health::default()))
                    .collect(),
            ),
            listing: Cell::default(),
            muted: Cell::default(),
        })
    }

    /// Tells `listener` of changes to one key, until the subscription is dropped.
    pub fn subscribe(self: &Rc<Self>, key: Key, listener: Rc<dyn Listener>) -> Subscription<V> {
        self.subscribers
            .borrow_mut()
            .entry(key.clone())
            .or_insert_with(|| Vec::with_capacity(1))
            .push(listener.clone());
        Subscription {
            feed: self.clone(),
            key,
            listener,
        }
    }

    /// Tells `listener` of changes to every key, for good.
    pub fn observe(&self, listener: Rc<dyn Listener>) {
        self.observers.borrow_mut().push(listener);
    }

    /// The value for a key.
    pub fn get(&self, key: &Key) -> Option<Rc<V>> {
        self.items.borrow().get(key).map(|(item, _)| item.clone())
    }

    /// The items in a group.
    pub fn members(&self, group: &Key) -> Vec<Rc<V>> {
        self.groups
            .borrow()
            .get(group)
            .into_iter()
            .flatten()
            .filter_map(|key| self.get(key))
            .collect()
    }

    /// Every item.
    pub fn all(&self) -> Vec<(Key, Rc<V>)> {
        self.items
            .borrow()
            .iter()
            .map(|(key, (item, _))| (key.clone(), item.clone()))
            .collect()
    }

    /// The health of the source for a namespace.
    pub fn health(&self, namespace: &str) -> Health {
        let health = self.health.borrow();
        health
            .get("")
            .or(health.get(namespace))
            .cloned()
            .unwrap_or_default()
    }

    /// Whether everything has been read, but for namespaces that refuse us: one of those must not stop the rest.
    pub fn synced(&self) -> bool {
        let health = self.health.borrow();
        health.values().any(|source| source.synced)
            && health
                .values()
                .all(|source| source.synced || source.fault == Some(Fault::Forbidden))
    }

    /// Whether the API server says that it does not know the kind.
    pub fn absent(&self) -> bool {
        self.health
            .borrow()
            .values()
            .any(|source| source.fault == Some(Fault::Absent))
    }

    #[cfg(test)]
    pub(crate) fn subscribers(&self, key: &Key) -> usize {
        self.subscribers.borrow().get(key).map_or(0, Vec::len)
    }

    pub(crate) fn sources(&self) -> Vec<String> {
        self.health.borrow().keys().cloned().collect()
    }

    /// Stores or removes a value.
    pub(crate) fn set(&self, key: Key, item: Option<V>) {
        let (old, new) = {
            let mut items = self.items.borrow_mut();
            if let Some((_, listing)) = items
                .get_mut(&key)
                .filter(|(old, _)| Some(&**old) == item.as_ref())
            {
                *listing = self.listing.get();
                return;
            }
            match item.map(Rc::new) {
                Some(item) => (
                    items.insert(key.clone(), (item.clone(), self.listing.get())),
                    Some(item),
                ),
                None => (items.remove(&key), None),
            }
        };
        if old.is_none() && new.is_none() {
            return;
        }
        let (left, joined) = (
            old.as_ref().and_then(|(old, _)| old.group()),
            new.as_ref().and_then(|new| new.group()),
        );
        if left != joined {
            self.regroup(&key, left, joined);
            left.into_iter().for_each(|group| self.notify(group));
        }
        self.notify(joined.unwrap_or(&key));
    }

    fn regroup(&self, key: &Key, left: Option<&Key>, joined: Option<&Key>) {
        let mut groups = self.groups.borrow_mut();
        if let Some((group, members)) = left.and_then(|group| Some((group, groups.get_mut(group)?)))
        {
            members.retain(|member| member != key);
            if members.is_empty() {
                groups.remove(group);
            }
        }
        if let Some(group) = joined {
            groups
                .entry(group.clone())
                .or_insert_with(|| Vec::with_capacity(1))
                .push(key.clone());
        }
    }

    /// Starts a listing, and returns its number. The live items stay, since a listing may never finish.
    pub(crate) fn begin_listing(&self) -> u64 {
        self.listing.set(self.listing.get() + 1);
        self.listing.get()
    }

    /// Removes what a listing did not contain: a watch never reports a deletion that happened during a gap.
    pub(crate) fn end_listing(&self, source: &str, listing: u64) {
        self.remove_where(|key, seen| {
            seen < listing && (source.is_empty() || source == key.namespace())
        });
        self.health.borrow_mut().insert(
            source.into(),
            Health {
                synced: true,
                ..Health::default()
            },
        );
        self.notify_all();
    }

    /// Removes every item in a namespace.
    pub(crate) fn remove_all(&self, namespace: &str) {
        self.remove_where(|key, _| key.namespace() == namespace);
    }

    fn remove_where(&self, doomed: impl Fn(&Key, u64) -> bool) {
        let keys: Vec<Key> = self
            .items
            .borrow()
            .iter()
            .filter(|(key, item)| doomed(key, item.1))
            .map(|(key, _)| key.clone())
            .collect();
        keys.into_iter().for_each(|key| self.set(key, None));
    }

    /// Records a failure, and returns whether it is news.
    pub(crate) fn fail(&self, source: &str, fault: Fault) -> bool {
        let news = self
            .health
            .borrow_mut()
            .get_mut(source)
            .is_some_and(|health| {
                let was_current = health.current();
                health.failed_at = Some(Instant::now());
                health.fault.replace(fault.clone()) != Some(fault) || was_current
            });
        if news {
            self.notify_all();
        }
        news
    }

    /// Tells every subscriber to look again.
    pub(crate) fn notify_all(&self) {
        for (key, listeners) in self.subscribers.borrow().iter() {
            listeners.iter().for_each(|listener| listener.changed(key));
        }
        self.observers
            .borrow()
            .iter()
            .for_each(|listener| listener.changed(&Key::new("", "")));
    }

    /// Tells every subscriber to look again, a few at a time, so that a wake never queues behind them all.
    pub(crate) async fn notify_gently(&self) {
        let keys: Vec<Key> = self.subscribers.borrow().keys().cloned().collect();
        for batch in keys.chunks(16) {
            batch.iter().for_each(|key| self.notify(key));
            // Only yielding would put a batch before each of the several tasks that a wake passes through.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    /// Makes changes without telling anyone. The caller does that afterwards, gently.
    pub(crate) fn quietly(&self, change: impl FnOnce()) {
        self.muted.set(true);
        change();
        self.muted.set(false);
    }

    fn notify(&self, key: &Key) {
        if self.muted.get() {
            return;
        }
        let (subscribers, observers) = (self.subscribers.borrow(), self.observers.borrow());
        subscribers
            .get(key)
            .into_iter()
            .flatten()
            .chain(observers.iter())
            .for_each(|listener| listener.changed(key));
    }
}

/// A receiver for one key.
pub struct Subscription<V: Item> {
    feed: Rc<Feed<V>>,
    key: Key,
    listener: Rc<dyn Listener>,
}

impl<V: Item> Subscription<V> {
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
        let mut subscribers = self.feed.subscribers.borrow_mut();
        let Some(listeners) = subscribers.get_mut(&self.key) else {
            return;
        };
        if let Some(index) = listeners
            .iter()
            .position(|listener| Rc::ptr_eq(listener, &self.listener))
        {
            listeners.swap_remove(index);
        }
        if listeners.is_empty() {
            subscribers.remove(&self.key);
        }
    }
}
