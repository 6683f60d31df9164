//! Which ElastiService may have a Service or a workload: the oldest that names it, once no other still holds it.

use crate::{
    informer::{Es, Key},
    service::named_by,
};
use elasti_crds::Managed;
use std::{collections::HashMap, sync::Arc};

/// An object, by its kind and key.
type Claim = (Box<str>, Key);

/// Another ElastiService that stands in the way.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rival {
    pub(crate) name: String,
    /// The kind and name of the contested object.
    pub(crate) object: String,
    /// It is only still handing the object back.
    pub(crate) leaving: bool,
}

#[derive(PartialEq)]
struct Claimant {
    uid: Arc<str>,
    created: i64,
    /// Settles a tie, since creation times are in whole seconds.
    arrival: u64,
    wants: Box<[Claim]>,
    holds: Box<[Claim]>,
}

#[derive(Default)]
pub(super) struct Claims {
    claimants: HashMap<Key, Claimant>,
    interested: HashMap<Claim, Vec<Key>>,
    arrivals: u64,
}

fn claims(key: &Key, managed: Option<&Managed>) -> Box<[Claim]> {
    let both = |managed: &Managed| {
        let target = &managed.scale_target_ref;
        [
            ("Service".into(), key.sibling(&managed.service)),
            (target.kind.as_str().into(), key.sibling(&target.name)),
        ]
    };
    managed.into_iter().flat_map(both).collect()
}

impl Claims {
    /// Records an ElastiService as it now stands, and returns the others whom that may affect.
    pub(super) fn update(&mut self, key: &Key, es: Option<&Es>) -> Vec<Key> {
        self.arrivals += 1;
        let new = es.map(|es| Claimant {
            uid: es.uid.clone(),
            created: es.created,
            arrival: self
                .claimants
                .get(key)
                .filter(|old| old.uid == es.uid)
                .map_or(self.arrivals, |old| old.arrival),
            wants: claims(
                key,
                es.spec
                    .as_ref()
                    .ok()
                    .filter(|_| !es.deleting)
                    .map(named_by)
                    .as_ref(),
            ),
            holds: claims(key, es.status.managed.as_ref()),
        });
        let mut affected = Vec::new();
        if self.claimants.get(key) == new.as_ref() {
            return affected;
        }
        for claim in self
            .claimants
            .remove(key)
            .into_iter()
            .flat_map(|old| [old.wants, old.holds])
            .flatten()
        {
            let others: Vec<Key> = self
                .interested
                .remove(&claim)
                .into_iter()
                .flatten()
                .filter(|other| other != key)
                .collect();
            affected.extend_from_slice(&others);
            self.interested
                .extend((!others.is_empty()).then_some((claim, others)));
        }
        for claim in new
            .iter()
            .flat_map(|new| new.wants.iter().chain(&new.holds))
        {
            let all = self
                .interested
                .entry(claim.clone())
                .or_insert_with(|| Vec::with_capacity(1));
            if !all.contains(key) {
                affected.extend_from_slice(all);
                all.push(key.clone());
            }
        }
        self.claimants.extend(new.map(|new| (key.clone(), new)));
        affected
    }

    /// The ElastiServices that name or hold a Service.
    pub(super) fn on_service(&self, service: &Key) -> Vec<Key> {
        self.interested
            .get(&("Service".into(), service.clone()))
            .cloned()
            .unwrap_or_default()
    }

    pub(super) fn rival(&self, key: &Key) -> Option<Rival> {
        let own = self.claimants.get(key)?;
        own.wants.iter().find_map(|claim| {
            let rank = |claimant: &Claimant| {
                (
                    claimant.created,
                    !claimant.holds.contains(claim),
                    claimant.arrival,
                )
            };
            let others = || {
                self.interested[claim]
                    .iter()
                    .filter(|other| *other != key)
                    .map(|other| (other, &self.claimants[other]))
            };
            let older = others()
                .filter(|(_, it)| it.wants.contains(claim) && rank(it) < rank(own))
                .min_by_key(|(_, it)| rank(it));
            let holder = others()
                .find(|(_, other)| other.holds.contains(claim) && !own.holds.contains(claim));
            let (other, _) = older.or(holder)?;
            Some(Rival {
                name: other.name().into(),
                object: format!("{} {}", claim.0, claim.1.name()),
                leaving: older.is_none(),
            })
        })
    }
}
