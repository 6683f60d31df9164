//! A feed's values, by key and by group.

use crate::{
    cache::{CacheAccount, Overhead},
    key::Key,
};
use std::{collections::HashMap, rc::Rc};

/// What a feed holds.
pub trait Item: PartialEq + 'static {
    /// The key under which subscribers know this item, if that is not its own. For example, an
    /// EndpointSlice is in the group of its Service.
    fn group(&self) -> Option<&Key> {
        None
    }

    /// The bytes that it costs besides its own, in a process with these `rates`.
    fn overhead(&self, _rates: Overhead) -> usize {
        0
    }

    /// A hash by which it can be found without its key.
    fn index_hash(&self) -> Option<u64> {
        None
    }

    /// Roughly the memory that it takes.
    fn bytes(&self) -> usize {
        size_of_val(self)
    }

    /// Whether callers depend on it, so that it should be the last to be dropped for room.
    fn is_essential(&self) -> bool {
        false
    }
}

/// What an entry takes besides its item: its key, and its places in the maps.
const ENTRY_BYTES: usize = 160;

/// The most items that can be found by one hash. Any further ones are left out of the index.
const MAX_PER_HASH: usize = 64;

/// The number of a listing. Later ones are greater.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Listing(u64);

struct StoredItem<V> {
    item: Rc<V>,
    /// The latest listing to have begun when the item was last seen.
    seen_in: Listing,
}

pub(super) struct Store<V: Item> {
    entries: HashMap<Key, StoredItem<V>>,
    groups: HashMap<Key, Vec<Key>>,
    index: HashMap<u64, Vec<Key>>,
    latest_listing: Listing,
    /// A feed of watched objects charges them to the cache's budget.
    pub(super) account: Option<Rc<CacheAccount>>,
}

impl<V: Item> Drop for Store<V> {
    fn drop(&mut self) {
        for (key, entry) in &self.entries {
            self.charge(key, Some(&entry.item), None);
        }
    }
}

impl<V: Item> Default for Store<V> {
    fn default() -> Self {
        Self {
            entries: HashMap::new(),
            groups: HashMap::new(),
            index: HashMap::new(),
            latest_listing: Listing::default(),
            account: None,
        }
    }
}

impl<V: Item> Store<V> {
    pub(super) fn get(&self, key: &Key) -> Option<Rc<V>> {
        self.entries.get(key).map(|entry| entry.item.clone())
    }

    pub(super) fn members(&self, group: &Key) -> Vec<Rc<V>> {
        let keys = self.groups.get(group).into_iter().flatten();
        keys.filter_map(|key| self.get(key)).collect()
    }

    pub(super) fn find(&self, hash: u64) -> Vec<(Key, Rc<V>)> {
        let keys = self.index.get(&hash).into_iter().flatten();
        keys.filter_map(|key| Some((key.clone(), self.get(key)?)))
            .collect()
    }

    pub(super) fn all(&self) -> Vec<(Key, Rc<V>)> {
        self.entries
            .iter()
            .map(|(key, entry)| (key.clone(), entry.item.clone()))
            .collect()
    }

    /// Stores or removes an item, and returns the keys whose subscribers have to be told.
    pub(super) fn set(&mut self, key: Key, item: Option<V>) -> Vec<Key> {
        let seen_in = self.latest_listing;
        match (self.entries.get_mut(&key), &item) {
            (None, None) => return Vec::new(),
            (Some(entry), Some(item)) if *entry.item == *item => {
                entry.seen_in = seen_in;
                return Vec::new();
            }
            _ => {}
        }

        let old = self.entries.get(&key).map(|entry| &*entry.item);
        self.charge(&key, old, item.as_ref());
        let old_hash = old.and_then(Item::index_hash);
        self.reindex(&key, old_hash, item.as_ref().and_then(Item::index_hash));
        let new_group = item.as_ref().and_then(Item::group).cloned();
        let old = match item {
            Some(item) => self.entries.insert(
                key.clone(),
                StoredItem {
                    item: Rc::new(item),
                    seen_in,
                },
            ),
            None => self.entries.remove(&key),
        };
        let old_group = old.and_then(|old| old.item.group().cloned());

        let mut affected = Vec::new();
        if old_group != new_group {
            if let Some(group) = old_group {
                self.leave(&group, &key);
                affected.push(group);
            }
            if let Some(group) = &new_group {
                let members = self
                    .groups
                    .entry(group.clone())
                    .or_insert_with(|| Vec::with_capacity(1));
                members.push(key.clone());
            }
        }
        affected.push(new_group.unwrap_or(key));
        affected
    }

    /// What an item costs the cache's budget.
    pub(super) fn cost(&self, key: &Key, item: &V) -> usize {
        let extra = self
            .account
            .as_ref()
            .map_or(0, |account| item.overhead(account.overhead()));
        ENTRY_BYTES + key.as_str().len() + item.bytes() + extra
    }

    fn charge(&self, key: &Key, before: Option<&V>, after: Option<&V>) {
        if let Some(account) = &self.account {
            let cost = |item: Option<&V>| item.map_or(0, |item| self.cost(key, item));
            account.change(key.namespace(), cost(before), cost(after));
        }
    }

    fn reindex(&mut self, key: &Key, before: Option<u64>, after: Option<u64>) {
        if before == after {
            return;
        }
        if let Some(hash) = before
            && let Some(keys) = self.index.get_mut(&hash)
        {
            keys.retain(|other| other != key);
            if keys.is_empty() {
                self.index.remove(&hash);
            }
        }
        if let Some(hash) = after {
            let keys = self
                .index
                .entry(hash)
                .or_insert_with(|| Vec::with_capacity(1));
            keys.extend((keys.len() < MAX_PER_HASH).then(|| key.clone()));
        }
    }

    fn leave(&mut self, group: &Key, key: &Key) {
        let Some(members) = self.groups.get_mut(group) else {
            return;
        };
        members.retain(|member| member != key);
        if members.is_empty() {
            self.groups.remove(group);
        }
    }

    pub(super) fn begin_listing(&mut self) -> Listing {
        self.latest_listing.0 += 1;
        self.latest_listing
    }

    pub(super) fn not_seen_since(&self, listing: Listing) -> Vec<Key> {
        let stale = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.seen_in < listing);
        stale.map(|(key, _)| key.clone()).collect()
    }
}
