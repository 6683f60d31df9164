//! Which resolver port stands in for each port of each managed Service.

mod resting;
mod rotation;

pub use rotation::{Rotation, Shortage};

use super::share::{Pool, Usage};
use crate::time::Time;
use resting::Resting;
use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    mem::take,
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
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
    /// A number that no other Service should get as its resolver port. For a Service with several
    /// ports, ingress-nginx also sends callers to each endpoint at the numeric `targetPort`.
    pub keep_clear: Option<u16>,
    /// The port may keep a resolver port that it has, but gets no new one.
    pub keep_only: bool,
}

struct Holder<Key> {
    uid: Arc<str>,
    namespace: Box<str>,
    grants: Vec<Grant<Key>>,
    /// The ports that it keeps from being handed out. See [`Request::keep_clear`].
    kept_clear: Vec<u16>,
}

/// The resolver ports of all ElastiServices.
pub struct Allocator<Key> {
    rotation: Rotation,
    pool: Pool,
    usage: Usage,
    resting: Resting,
    rest_time: Duration,
    now: Time,
    holders: HashMap<Key, Holder<Key>>,
    /// The ElastiServices that lack a port.
    waiting: BTreeSet<Key>,
    /// A port has come free since they last asked.
    worth_retrying: bool,
}

impl<Key: Clone + Ord + Hash> Allocator<Key> {
    /// An allocator that has granted nothing. A namespace can count on `share` ports, and a
    /// port that is given up stays unused for `rest_time`.
    pub fn new(range: RangeInclusive<u16>, share: usize, rest_time: Duration) -> Self {
        let rotation = Rotation::new(range, None);
        Self {
            pool: Pool {
                capacity: rotation.capacity(),
                share,
            },
            usage: Usage::default(),
            resting: Resting::default(),
            rest_time,
            now: Time::ZERO,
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
                kept_clear: Vec::new(),
            },
        );
    }

    /// Frees the ports of an ElastiService that is gone.
    pub fn remove(&mut self, key: &Key) {
        self.waiting.remove(key);
        if let Some(holder) = self.holders.remove(key) {
            let granted = holder.grants.iter().map(|grant| grant.resolver_port);
            self.give_up(&holder.namespace, granted.chain(holder.kept_clear));
        }
    }

    /// Gives a registered ElastiService a port for each request, and frees the rest of its ports.
    pub fn grant(&mut self, key: &Key, requests: &[Request<Key>]) -> Result<(), Shortage> {
        let Some((key, mut holder)) = self.holders.remove_entry(key) else {
            return Ok(());
        };
        let mut unclaimed = take(&mut holder.grants);
        let kept = kept_ports(&mut unclaimed, requests);
        let given_up = unclaimed.iter().map(|grant| grant.resolver_port);
        self.give_up(&holder.namespace, given_up);
        self.keep_clear(&mut holder, requests);

        let mut outcome = Ok(());
        holder.grants.reserve_exact(requests.len());
        for (request, kept) in requests.iter().zip(kept) {
            let resolver_port = match kept {
                Some(port) => Ok(port),
                None if request.keep_only => continue,
                None => self.take_port(&holder.namespace),
            };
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

        if outcome.is_err() {
            self.waiting.insert(key.clone());
        }
        self.holders.insert(key, holder);
        outcome
    }

    fn take_port(&mut self, namespace: &str) -> Result<u16, Shortage> {
        if self.usage.total() >= self.pool.capacity {
            return Err(Shortage::Exhausted);
        }
        if !self.usage.has_room(self.pool, namespace, 1) {
            return Err(Shortage::OverShare);
        }
        let port = self.rotation.take()?;
        self.usage.add(namespace, 1);
        Ok(port)
    }

    /// Takes the ports that are to be kept clear out of the rotation, if they are free. They count
    /// against the namespace's share.
    fn keep_clear(&mut self, holder: &mut Holder<Key>, requests: &[Request<Key>]) {
        let wanted = || requests.iter().filter_map(|request| request.keep_clear);
        let is_unwanted = |port: &mut u16| !wanted().any(|wanted| wanted == *port);
        let unwanted = holder.kept_clear.extract_if(.., is_unwanted);
        self.give_up(&holder.namespace, unwanted);

        for port in wanted() {
            if self.usage.has_room(self.pool, &holder.namespace, 1) && self.rotation.adopt(port) {
                self.usage.add(&holder.namespace, 1);
                holder.kept_clear.push(port);
            }
        }
    }

    /// Rests a port that was resting, or was given up unnoticed, when this operator began to lead.
    pub fn inherit_resting(&mut self, port: u16, namespace: &str) {
        if self.rotation.adopt(port) {
            self.usage.add(namespace, 1);
            self.give_up(namespace, [port]);
        }
    }

    /// The namespace that gave a port up, for as long as the port rests.
    pub fn resting_for(&self, port: u16) -> Option<&str> {
        self.resting.namespace_of(port)
    }

    /// When the next port's rest ends.
    pub fn next_rest_end(&self) -> Option<Time> {
        self.resting.next_end()
    }

    /// Moves the clock on, and returns the ports that have come free.
    pub fn advance_to(&mut self, now: Time) -> Vec<u16> {
        self.now = now;
        let mut freed = Vec::new();
        while let Some((port, namespace)) = self.resting.take_rested(now) {
            self.rotation.free(port);
            self.usage.remove(&namespace, 1);
            self.worth_retrying = true;
            freed.push(port);
        }
        freed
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

    fn give_up(&mut self, namespace: &str, ports: impl IntoIterator<Item = u16>) {
        for port in ports {
            self.resting.add(port, namespace, self.now + self.rest_time);
        }
    }
}

/// For each request, the resolver port that it takes over from the `earlier` grants.
///
/// Slices match a Service's ports by name, so a port that keeps its name keeps its grant. So does
/// one that is only renamed, since callers may be held on its resolver port.
fn kept_ports<Key: PartialEq>(
    earlier: &mut Vec<Grant<Key>>,
    requests: &[Request<Key>],
) -> Vec<Option<u16>> {
    let mut take = |request: &Request<Key>, is_same: fn(&Grant<Key>, &Request<Key>) -> bool| {
        let mut grants = earlier.iter();
        let index =
            grants.position(|old| old.service == *request.service && is_same(old, request))?;
        Some(earlier.swap_remove(index).resolver_port)
    };
    let by_name = |request| take(request, |old, request| *old.name == *request.name);
    let mut kept: Vec<_> = requests.iter().map(by_name).collect();
    for (kept, request) in kept.iter_mut().zip(requests) {
        *kept = kept.or_else(|| take(request, |old, request| old.port == request.port));
    }
    kept
}
