//! Which ElastiService may manage a Service or a workload that several name.
//!
//! The oldest one that names an object gets it, but only once no other still manages it.

use std::{collections::HashMap, hash::Hash, sync::Arc};

/// What one ElastiService names and manages. `Object` identifies a Service or a workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim<Object> {
    /// The ElastiService's UID.
    pub uid: Arc<str>,
    /// When it was created, in whole seconds.
    pub created: i64,
    /// The objects that its spec names. It wants none once it is being deleted.
    pub wants: Box<[Object]>,
    /// The objects that its status says that it manages.
    pub holds: Box<[Object]>,
}

/// Why an ElastiService may not have an object that it wants.
#[derive(Clone, Debug, PartialEq)]
pub struct Conflict<Key, Object> {
    /// The ElastiService that stands in the way.
    pub rival: Key,
    /// The contested object.
    pub object: Object,
    /// The rival has no better claim, and is only still handing the object back.
    pub rival_is_leaving: bool,
}

struct Claimant<Object> {
    claim: Claim<Object>,
    /// The order in which we first saw it. It settles a tie between creation times.
    arrival: u64,
}

/// A claimant's place in line for one object. The least goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    created: i64,
    is_newcomer: bool,
    arrival: u64,
}

impl<Object: PartialEq> Claimant<Object> {
    fn rank(&self, object: &Object) -> Rank {
        Rank {
            created: self.claim.created,
            is_newcomer: !self.claim.holds.contains(object),
            arrival: self.arrival,
        }
    }
}

/// The claims of all ElastiServices, each known by a `Key`.
pub struct Claims<Key, Object> {
    claimants: HashMap<Key, Claimant<Object>>,
    /// For each object, the ElastiServices that want or hold it.
    interested: HashMap<Object, Vec<Key>>,
    arrivals: u64,
}

impl<Key, Object> Default for Claims<Key, Object> {
    fn default() -> Self {
        Self {
            claimants: HashMap::new(),
            interested: HashMap::new(),
            arrivals: 0,
        }
    }
}

impl<Key: Clone + Eq + Hash, Object: Clone + Eq + Hash> Claims<Key, Object> {
    /// Records an ElastiService's claim, or that it is gone. Returns the others whom that affects.
    pub fn update(&mut self, key: &Key, claim: Option<Claim<Object>>) -> Vec<Key> {
        if self.claimants.get(key).map(|old| &old.claim) == claim.as_ref() {
            return Vec::new();
        }

        let mut affected = Vec::new();
        let old = self.claimants.remove(key);
        for object in old.iter().flat_map(|old| objects(&old.claim)) {
            let Some(interested) = self.interested.get_mut(object) else {
                continue;
            };
            interested.retain(|other| other != key);
            affected.extend_from_slice(interested);
            if interested.is_empty() {
                self.interested.remove(object);
            }
        }

        let Some(claim) = claim else { return affected };
        for object in objects(&claim) {
            let entry = self.interested.entry(object.clone());
            let interested = entry.or_insert_with(|| Vec::with_capacity(1));
            if !interested.contains(key) {
                affected.extend_from_slice(interested);
                interested.push(key.clone());
            }
        }
        self.arrivals += 1;
        let same_object = old.filter(|old| old.claim.uid == claim.uid);
        let arrival = same_object.map_or(self.arrivals, |old| old.arrival);
        self.claimants
            .insert(key.clone(), Claimant { claim, arrival });
        affected
    }

    /// The ElastiServices that want or hold an object.
    pub fn interested_in(&self, object: &Object) -> &[Key] {
        self.interested.get(object).map_or(&[], Vec::as_slice)
    }

    /// Why an ElastiService may not have all that it wants, if it may not.
    pub fn conflict(&self, key: &Key) -> Option<Conflict<Key, Object>> {
        let own = self.claimants.get(key)?;
        own.claim.wants.iter().find_map(|object| {
            let mut others = self
                .interested_in(object)
                .iter()
                .filter(|other| *other != key);
            let first_in_line = self
                .interested_in(object)
                .iter()
                .filter(|other| self.claimants[other].claim.wants.contains(object))
                .min_by_key(|other| self.claimants[other].rank(object));

            let (rival, rival_is_leaving) = match first_in_line {
                Some(first) if first != key => (first, false),
                _ if own.claim.holds.contains(object) => return None,
                _ => (
                    others.find(|other| self.claimants[other].claim.holds.contains(object))?,
                    true,
                ),
            };
            Some(Conflict {
                rival: rival.clone(),
                object: object.clone(),
                rival_is_leaving,
            })
        })
    }
}

fn objects<Object>(claim: &Claim<Object>) -> impl Iterator<Item = &Object> {
    claim.wants.iter().chain(&claim.holds)
}
