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

/// The contest for one object.
struct Contest<Key> {
    /// The ElastiServices that want or hold it.
    interested: Vec<Key>,
    standing: Standing<Key>,
}

/// All that a claimant's verdict depends on. The others need be told only when this changes.
#[derive(PartialEq)]
struct Standing<Key> {
    first_in_line: Option<Key>,
    /// One that has to hand the object back before the first in line may have it.
    leaving: Option<Key>,
}

/// The claims of all ElastiServices, each known by a `Key`.
pub struct Claims<Key, Object> {
    claimants: HashMap<Key, Claimant<Object>>,
    contests: HashMap<Object, Contest<Key>>,
    arrivals: u64,
}

impl<Key, Object> Default for Claims<Key, Object> {
    fn default() -> Self {
        Self {
            claimants: HashMap::new(),
            contests: HashMap::new(),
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

        let old = self.claimants.remove(key);
        let claims = old.iter().map(|old| &old.claim).chain(&claim);
        let touched: Vec<Object> = claims.flat_map(objects).cloned().collect();
        if let Some(claim) = claim {
            self.arrivals += 1;
            let same_object = old.filter(|old| old.claim.uid == claim.uid);
            let arrival = same_object.map_or(self.arrivals, |old| old.arrival);
            self.claimants
                .insert(key.clone(), Claimant { claim, arrival });
        }
        touched
            .into_iter()
            .flat_map(|object| self.judge(object, key))
            .collect()
    }

    /// Judges a contest again after a change of one claim. Returns the others whom that affects.
    fn judge(&mut self, object: Object, changed: &Key) -> Vec<Key> {
        let (mut interested, before) = match self.contests.remove(&object) {
            Some(contest) => (contest.interested, Some(contest.standing)),
            None => (Vec::with_capacity(1), None),
        };
        interested.retain(|other| other != changed);
        let others = interested.len();
        let claimant = self.claimants.get(changed);
        if claimant
            .is_some_and(|claimant| objects(&claimant.claim).any(|claimed| *claimed == object))
        {
            interested.push(changed.clone());
        }

        let claimants = || interested.iter().map(|key| (key, &self.claimants[key]));
        let first = claimants()
            .filter(|(_, claimant)| claimant.claim.wants.contains(&object))
            .min_by_key(|(_, claimant)| claimant.rank(&object));
        let is_held_by =
            |(_, claimant): &(&Key, &Claimant<Object>)| claimant.claim.holds.contains(&object);
        let leaving = claimants()
            .find(is_held_by)
            .filter(|_| first.is_some_and(|first| !is_held_by(&first)));
        let standing = Standing {
            first_in_line: first.map(|(key, _)| key.clone()),
            leaving: leaving.map(|(key, _)| key.clone()),
        };

        let affected = if before.as_ref() == Some(&standing) {
            Vec::new()
        } else {
            interested[..others].to_vec()
        };
        if !interested.is_empty() {
            self.contests.insert(
                object,
                Contest {
                    interested,
                    standing,
                },
            );
        }
        affected
    }

    /// The ElastiServices that want or hold an object.
    pub fn interested_in(&self, object: &Object) -> &[Key] {
        let contest = self.contests.get(object);
        contest.map_or(&[], |contest| &contest.interested)
    }

    /// Why an ElastiService may not have all that it wants, if it may not.
    pub fn conflict(&self, key: &Key) -> Option<Conflict<Key, Object>> {
        self.claimants
            .get(key)?
            .claim
            .wants
            .iter()
            .find_map(|object| {
                let standing = &self.contests[object].standing;
                let (rival, rival_is_leaving) = match &standing.first_in_line {
                    Some(first) if first != key => (first, false),
                    _ => (standing.leaving.as_ref()?, true),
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
