//! Which resolver port stands in for each port of each managed Service.

mod rotation;

pub use rotation::{Rotation, Shortage};

use crate::share::{Pool, Usage};
use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    mem::take,
    ops::RangeInclusive,
    sync::Arc,
};

/// One Service port, and its resolver port. `Key` identifies an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant<Key> {
    /// The Service.
    pub service: Key,
    /// The name of its port.
    pub name: Box<str>,
    /// The number of its port.
    pub port: u16,
    /// The port on which every resolver listens for it.
    pub resolver_port: u16,
}

/// A Service port that needs a resolver port.
pub struct Request<'a, Key> {
    /// The Service.
    pub service: &'a Key,
    /// The name of its port.
    pub name: &'a str,
    /// The number of its port.
    pub port: u16,
}

struct Holder<Key> {
    uid: Arc<str>,
    namespace: Box<str>,
    grants: Vec<Grant<Key>>,
}

/// The resolver ports of all ElastiServices.
pub struct Allocator<Key> {
    rotation: Rotation,
    pool: Pool,
    usage: Usage,
    holders: HashMap<Key, Holder<Key>>,
    /// The ElastiServices that lack a port.
    waiting: BTreeSet<Key>,
    /// A port has come free since they last asked.
    worth_retrying: bool,
}

impl<Key: Clone + Ord + Hash> Allocator<Key> {
    /// An allocator that has granted nothing. A namespace can count on `share` ports.
    pub fn new(range: RangeInclusive<u16>, share: usize) -> Self {
        let rotation = Rotation::new(range, None);
        Self {
            pool: Pool {
                capacity: rotation.capacity(),
                share,
            },
            usage: Usage::default(),
            rotation,
            holders: HashMap::new(),
            waiting: BTreeSet::new(),
            worth_retrying: false,
        }
    }

    /// The rotation, whose cursor the caller reads from the cluster and stores there.
    pub fn rotation(&mut self) -> &mut Rotation {
        &mut self.rotation
    }

    /// Takes note of an ElastiService. The first time, it gets the ports that were `recorded` for
    /// it, except those that are taken.
    pub fn register(
        &mut self,
        key: &Key,
        namespace: &str,
        uid: &Arc<str>,
        recorded: impl Iterator<Item = Grant<Key>>,
    ) {
        if self
            .holders
            .get(key)
            .is_some_and(|holder| holder.uid == *uid)
        {
            return;
        }
        self.remove(key);
        let grants: Vec<_> = recorded
            .filter(|grant| self.rotation.adopt(grant.resolver_port))
            .collect();
        self.usage.add(namespace, grants.len());
        self.holders.insert(
            key.clone(),
            Holder {
                uid: uid.clone(),
                namespace: namespace.into(),
                grants,
            },
        );
    }

    /// Frees the ports of an ElastiService that is gone.
    pub fn remove(&mut self, key: &Key) {
        self.waiting.remove(key);
        if let Some(holder) = self.holders.remove(key) {
            self.usage.remove(&holder.namespace, holder.grants.len());
            self.free(holder.grants);
        }
    }

    /// Gives a registered ElastiService a port for each request, and frees the rest of its ports.
    pub fn grant(&mut self, key: &Key, requests: &[Request<Key>]) -> Result<(), Shortage> {
        let Some(holder) = self.holders.get_mut(key) else {
            return Ok(());
        };
        let mut unclaimed = take(&mut holder.grants);
        self.usage.remove(&holder.namespace, unclaimed.len());
        let mut outcome = Ok(());

        holder.grants.reserve_exact(requests.len());
        for request in requests {
            // Slices match a Service's ports by name, so a port that keeps its name keeps its
            // grant.
            let same =
                |old: &Grant<Key>| old.service == *request.service && *old.name == *request.name;
            let resolver_port = match unclaimed.iter().position(same) {
                Some(index) => Ok(unclaimed.swap_remove(index).resolver_port),
                None if self.usage.total() >= self.pool.capacity => Err(Shortage::Exhausted),
                // The ports that it has not asked for again yet are still its own.
                None if !self
                    .usage
                    .has_room(self.pool, &holder.namespace, unclaimed.len() + 1) =>
                {
                    Err(Shortage::OverShare)
                }
                None => self.rotation.take(),
            };
            self.usage
                .add(&holder.namespace, resolver_port.is_ok().into());
            match resolver_port {
                Ok(resolver_port) => holder.grants.push(Grant {
                    service: request.service.clone(),
                    name: request.name.into(),
                    port: request.port,
                    resolver_port,
                }),
                Err(shortage) => outcome = Err(shortage),
            }
        }

        self.free(unclaimed);
        if outcome.is_err() {
            self.waiting.insert(key.clone());
        }
        outcome
    }

    /// An ElastiService's ports.
    pub fn grants(&self, key: &Key) -> &[Grant<Key>] {
        self.holders.get(key).map_or(&[], |holder| &holder.grants)
    }

    /// Lets those who lack a port ask again, because the cursor has been read or stored.
    pub fn allow_retries(&mut self) {
        self.worth_retrying = true;
    }

    /// The ElastiServices that lack a port, if they may get one by asking again.
    pub fn take_retries(&mut self) -> BTreeSet<Key> {
        if take(&mut self.worth_retrying) {
            take(&mut self.waiting)
        } else {
            BTreeSet::new()
        }
    }

    fn free(&mut self, grants: Vec<Grant<Key>>) {
        for grant in grants {
            self.rotation.free(grant.resolver_port);
            self.worth_retrying = true;
        }
    }
}
