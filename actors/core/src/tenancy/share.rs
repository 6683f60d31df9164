//! Shares of something that all namespaces draw on, such as resolver ports.
//!
//! While there is plenty, any namespace may take any amount. The last eighth is kept for those that
//! have less than their share, so that no namespace can take it all.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

/// How much there is, and how much of it a namespace can count on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// The amount for all namespaces together.
    pub capacity: usize,
    /// What one namespace may have even when the pool is nearly used up.
    pub share: usize,
}

impl Pool {
    /// Whether a namespace may take something, given how much it and everyone would then have.
    pub fn admits(self, own_after: usize, total_after: usize) -> bool {
        let plenty = self.capacity - self.capacity / 8;
        total_after <= plenty || (own_after <= self.share && total_after <= self.capacity)
    }
}

/// How much each namespace has of a pool.
#[derive(Debug, Default)]
pub struct Usage {
    by_namespace: HashMap<Arc<str>, usize>,
    total: usize,
}

impl Usage {
    /// What a namespace has.
    pub fn of(&self, namespace: &str) -> usize {
        self.by_namespace.get(namespace).copied().unwrap_or(0)
    }

    /// What all have together.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Whether a namespace may take `amount` more.
    pub fn has_room(&self, pool: Pool, namespace: &str, amount: usize) -> bool {
        pool.admits(self.of(namespace) + amount, self.total + amount)
    }

    /// The namespace that has most.
    pub fn largest(&self) -> Option<&Arc<str>> {
        let by_amount = self
            .by_namespace
            .iter()
            .map(|(name, amount)| (amount, name));
        by_amount.max().map(|(_, name)| name)
    }

    /// Records that a namespace has taken an amount.
    pub fn add(&mut self, namespace: &str, amount: usize) {
        self.total += amount;
        match self.by_namespace.get_mut(namespace) {
            Some(used) => *used += amount,
            None if amount > 0 => drop(self.by_namespace.insert(namespace.into(), amount)),
            None => {}
        }
    }

    /// Records that it has given an amount back.
    pub fn remove(&mut self, namespace: &str, amount: usize) {
        let Some(used) = self.by_namespace.get_mut(namespace) else {
            return;
        };
        *used -= amount;
        self.total -= amount;
        if *used == 0 {
            self.by_namespace.remove(namespace);
        }
    }
}

/// Which ElastiServices have one of the operator's places, and which are waiting for one.
pub struct Places<Key> {
    pool: Pool,
    usage: Usage,
    placed: BTreeSet<Key>,
    /// By namespace.
    waiting: BTreeMap<Arc<str>, BTreeSet<Key>>,
}

impl<Key: Clone + Ord> Places<Key> {
    /// Places that are all free.
    pub fn new(pool: Pool) -> Self {
        Self {
            pool,
            usage: Usage::default(),
            placed: BTreeSet::new(),
            waiting: BTreeMap::new(),
        }
    }

    /// Whether an ElastiService has a place.
    pub fn has(&self, key: &Key) -> bool {
        self.placed.contains(key)
    }

    /// Gives an ElastiService a place if there is room, and otherwise puts it in line for one.
    pub fn request(&mut self, key: &Key, namespace: &str) {
        if self.usage.has_room(self.pool, namespace, 1) {
            self.keep(key, namespace);
        } else if !self.has(key) {
            let line = self.waiting.entry(namespace.into()).or_default();
            line.insert(key.clone());
        }
    }

    /// Gives a place, room or not, to an ElastiService that had one under an earlier operator.
    pub fn keep(&mut self, key: &Key, namespace: &str) {
        self.leave_line(key, namespace);
        if self.placed.insert(key.clone()) {
            self.usage.add(namespace, 1);
        }
    }

    /// Forgets an ElastiService that is gone. Returns the one that gets its place, if any does.
    pub fn release(&mut self, key: &Key, namespace: &str) -> Option<Key> {
        self.leave_line(key, namespace);
        if !self.placed.remove(key) {
            return None;
        }
        self.usage.remove(namespace, 1);

        let (neediest, line) = self
            .waiting
            .iter()
            .min_by_key(|(namespace, _)| self.usage.of(namespace))?;
        let (neediest, next) = (neediest.clone(), line.first()?.clone());
        self.request(&next, &neediest);
        self.has(&next).then_some(next)
    }

    fn leave_line(&mut self, key: &Key, namespace: &str) {
        if let Some(line) = self.waiting.get_mut(namespace) {
            line.remove(key);
            if line.is_empty() {
                self.waiting.remove(namespace);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POOL: Pool = Pool {
        capacity: 80,
        share: 4,
    };

    /// Asks for 100 places, and returns how many were given. A key is a namespace and a number.
    fn flood(places: &mut Places<(&'static str, u8)>, namespace: &'static str) -> usize {
        let got_one = |number: &u8| {
            places.request(&(namespace, *number), namespace);
            places.has(&(namespace, *number))
        };
        (0..100).filter(got_one).count()
    }

    #[test]
    fn the_first_namespace_takes_seven_eighths_and_later_ones_get_their_shares() {
        let mut places = Places::new(POOL);
        let given = ["a", "b", "c", "d", "e"].map(|namespace| flood(&mut places, namespace));
        assert_eq!(given, [70, 4, 4, 2, 0]);

        assert_eq!(places.release(&("a", 99), "a"), None, "it had no place");
        assert_eq!(places.release(&("a", 0), "a"), Some(("e", 0)));
        assert!(places.has(&("e", 0)) && !places.has(&("a", 0)));
    }

    #[test]
    fn a_place_from_before_is_kept_and_a_freed_one_goes_to_nobody_who_is_over_their_share() {
        let mut places = Places::new(POOL);
        flood(&mut places, "a");
        places.keep(&("a", 99), "a");
        assert!(places.has(&("a", 99)));
        assert_eq!(places.release(&("a", 0), "a"), None);
        assert_eq!(places.release(&("a", 1), "a"), Some(("a", 70)));
    }
}
