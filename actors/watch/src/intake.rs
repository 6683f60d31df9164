//! Lets watched objects into a feed for as long as there is room, and drops some when there is not.

use crate::{
    cache::CacheAccount,
    feed::{FeedWriter, Item},
    key::Key,
};
use std::{cell::RefCell, cmp::Reverse, collections::HashSet, rc::Rc};

/// The most objects in one group, such as the EndpointSlices of a Service, and their most bytes.
/// Each change makes the group's subscribers go through all of it.
const MAX_GROUP_ITEMS: usize = 1000;
const MAX_GROUP_BYTES: usize = 8 << 20;

/// The way into one feed. The feed's watch owns it.
pub(crate) struct Intake<V: Item> {
    pub(crate) writer: FeedWriter<V>,
    account: Rc<CacheAccount>,
    refill: RefCell<Option<Refill>>,
}

/// A listing, beside the watch, of a namespace that has lost objects.
struct Refill {
    namespace: String,
    /// What the watch has reported meanwhile. The listing may be older than that.
    reported: HashSet<Key>,
    has_lost_more: bool,
}

impl<V: Item> Intake<V> {
    pub(crate) fn new(writer: FeedWriter<V>, account: CacheAccount) -> Self {
        let account = Rc::new(account);
        writer.charge_to(account.clone());
        Self {
            writer,
            account,
            refill: RefCell::default(),
        }
    }

    /// Takes in what the watch has reported of an object.
    pub(crate) fn report(&self, key: Key, item: Option<V>) {
        if let Some(refill) = &mut *self.refill.borrow_mut()
            && refill.namespace == key.namespace()
        {
            refill.reported.insert(key.clone());
        }
        self.offer(key, item);
    }

    pub(crate) fn may_refill(&self, namespace: &str) -> bool {
        self.account.may_refill(namespace)
    }

    pub(crate) fn begin_refill(&self, namespace: &str) {
        self.refill.replace(Some(Refill {
            namespace: namespace.into(),
            reported: HashSet::new(),
            has_lost_more: false,
        }));
    }

    /// Takes in an object of the refill, if it is missing.
    pub(crate) fn refill(&self, key: Key, item: Option<V>) {
        let is_stale = self
            .refill
            .borrow()
            .iter()
            .any(|refill| refill.reported.contains(&key));
        if is_stale || self.writer.feed().get(&key).is_some() {
            return;
        }
        if self.may_refill(key.namespace()) {
            self.offer(key, item);
        } else {
            self.note_loss(key.namespace());
        }
    }

    /// `was_whole` says whether the listing reached its end.
    pub(crate) fn end_refill(&self, was_whole: bool) {
        if let Some(refill) = self
            .refill
            .take()
            .filter(|refill| was_whole && !refill.has_lost_more)
        {
            self.writer.set_partial(&refill.namespace, false);
        }
    }

    /// Drops objects whenever another feed has overdrawn the budget and this one has most to blame.
    pub(crate) async fn shed_when_asked(&self) {
        loop {
            self.account.overflowed().await;
            self.shed();
        }
    }

    fn offer(&self, key: Key, item: Option<V>) {
        if item.as_ref().is_some_and(|item| !self.has_room(&key, item)) {
            self.note_loss(key.namespace());
            return self.writer.set(key, None);
        }
        self.writer.set(key, item);
        self.shed();
    }

    fn has_room(&self, key: &Key, item: &V) -> bool {
        let feed = self.writer.feed();
        let earlier = feed.get(key);
        if let Some(group) = item.group() {
            let mut others = feed.members(group);
            others.retain(|other| {
                earlier
                    .as_ref()
                    .is_none_or(|before| !Rc::ptr_eq(before, other))
            });
            let bytes: usize = others.iter().map(|other| other.bytes()).sum();
            if others.len() >= MAX_GROUP_ITEMS || bytes + item.bytes() > MAX_GROUP_BYTES {
                return false;
            }
        }
        // It would only be dropped again.
        let is_futile = self.account.is_tight() && feed.health(key.namespace()).is_partial;
        !is_futile || earlier.is_some() || item.is_essential() || self.writer.is_wanted(key, item)
    }

    /// What nobody depends on goes first, and of that the largest.
    fn shed(&self) {
        while let Some(mut excess) = self.account.excess() {
            let mut items = self.writer.feed().all();
            items.retain(|(key, _)| *key.namespace() == *excess.namespace);
            items.sort_by_cached_key(|(key, item)| {
                (
                    item.is_essential(),
                    self.writer.is_wanted(key, item),
                    Reverse(item.bytes()),
                )
            });

            self.note_loss(&excess.namespace);
            for (key, item) in items {
                excess.bytes = excess.bytes.saturating_sub(self.writer.cost(&key, &item));
                self.writer.set(key, None);
                if excess.bytes == 0 {
                    break;
                }
            }
        }
    }

    fn note_loss(&self, namespace: &str) {
        if let Some(refill) = &mut *self.refill.borrow_mut() {
            refill.has_lost_more |= refill.namespace == namespace;
        }
        if self.writer.set_partial(namespace, true) {
            tracing::warn!(
                namespace,
                "a namespace has more objects than there is room for; some are ignored"
            );
        }
    }
}
