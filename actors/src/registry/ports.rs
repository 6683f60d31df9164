//! Feeds the core's port allocator, and records what it grants in the ledger.

use super::ledger::{Ledger, Progress};
use crate::{cluster::ledger::Head, config::Config};
use elasti_core::interception::ResolverPlacement;
use elasti_core::{
    Time,
    ports::{Allocator, Grant, Request, Shortage},
};
use elasti_crds::{MAX_PORTS, ledger::Entry};
use elasti_watch::{ElastiService, Feed, Key, Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
    rc::Rc,
    sync::Arc,
};

pub(super) struct Ports {
    allocator: Allocator<Key>,
    range: RangeInclusive<u16>,
    share: usize,
    releasing: bool,
    placement: ResolverPlacement,
    ledger: Ledger,
    /// The ElastiService that each port is granted to.
    owners: HashMap<u16, (Key, Arc<str>)>,
    /// What was granted before this operator led. It is `None` until the ledger has been read.
    inheritance: Option<Inheritance>,
    /// The cursor that has to be stored before more ports are granted.
    reservation: Option<u16>,
    /// Those who have been granted a port that the stored ledger may not have yet.
    unrecorded: BTreeSet<Key>,
    is_worth_retelling: bool,
}

/// The inheritance is used up by the ElastiServices that exist when the operator begins to lead.
#[derive(Default)]
struct Inheritance {
    /// By UID.
    entries: HashMap<Box<str>, Vec<(u16, Entry)>>,
    statuses: StatusPorts,
}

/// What becomes of the ports that the statuses list when the operator begins to lead.
#[derive(Clone, Copy, Default, PartialEq)]
enum StatusPorts {
    /// The ledger has the grants.
    #[default]
    Ignored,
    /// The statuses are the only record: of 0.2.0's grants, or of those that are being handed back.
    Imported,
    /// The ledger has been lost. A status is no proof of a grant, but slices may still lead to its
    /// ports, so nobody else may have them yet.
    Rested,
}

impl Ports {
    pub(super) fn new(config: &Config, ledger: Ledger) -> Self {
        Self {
            allocator: Allocator::new(
                config.ports.clone(),
                config.shares.ports,
                config.port_rest_time,
            ),
            range: config.ports.clone(),
            share: config.shares.ports,
            releasing: config.releasing,
            placement: config.resolver_placement,
            ledger,
            owners: HashMap::new(),
            inheritance: None,
            reservation: None,
            unrecorded: BTreeSet::new(),
            is_worth_retelling: false,
        }
    }

    /// Whether it is known what was granted before. Nothing may be registered until then.
    pub(super) fn is_ready(&self) -> bool {
        self.inheritance.is_some()
    }

    /// Gives a newly seen ElastiService the ports that it had, or frees those of one that is gone.
    pub(super) fn register(&mut self, key: &Key, object: Option<&ElastiService>) {
        let before = self.allocator.grants(key).to_vec();
        let Some(object) = object else {
            self.allocator.remove(key);
            return self.record(key, None, &before);
        };

        let inheritance = self.inheritance.get_or_insert_default();
        let entries = inheritance.entries.remove(&*object.uid).unwrap_or_default();
        let mut recorded: Vec<_> = entries
            .iter()
            .map(|(resolver_port, entry)| Grant {
                service: key.sibling(&entry.service),
                name: entry.port_name.clone(),
                port: entry.port,
                resolver_port: *resolver_port,
            })
            .collect();
        let is_imported = inheritance.statuses == StatusPorts::Imported;
        if is_imported {
            recorded = in_status(key, object).collect();
        }
        if inheritance.statuses == StatusPorts::Rested {
            let resting =
                |grant: Grant<Key>| (grant.resolver_port, Entry::resting(key.namespace()));
            let unowned = inheritance.entries.entry("".into()).or_default();
            unowned.extend(in_status(key, object).map(resting));
        }
        self.allocator
            .register(key, key.namespace(), &object.uid, recorded.iter().cloned());

        if entries.is_empty() || is_imported || recorded != self.allocator.grants(key) {
            entries
                .iter()
                .for_each(|(port, _)| self.ledger.touch(*port));
            self.record(key, Some(&object.uid), &before);
        } else {
            let owner = |(port, _): &(u16, Entry)| (*port, (key.clone(), object.uid.clone()));
            self.owners.extend(entries.iter().map(owner));
        }
    }

    /// Ends the first round. From now on no status is believed, and what nobody took rests.
    pub(super) fn forget_inheritance(&mut self) {
        let unclaimed = self.inheritance.replace(Inheritance::default());
        for (port, entry) in unclaimed
            .into_iter()
            .flat_map(|old| old.entries.into_values().flatten())
        {
            self.allocator.inherit_resting(port, &entry.namespace);
            self.ledger.touch(port);
        }
    }

    /// Moves the clock on, and frees the ports whose rest is over.
    pub(super) fn advance_to(&mut self, now: Time) {
        for port in self.allocator.advance_to(now) {
            self.ledger.touch(port);
        }
    }

    /// When the next port's rest ends.
    pub(super) fn next_rest_end(&self) -> Option<Time> {
        self.allocator.next_rest_end()
    }

    /// Gives each port of these Services a resolver port. Returns why some have none.
    pub(super) fn grant(
        &mut self,
        key: &Key,
        object: &ElastiService,
        services: &[Key],
        feed: &Feed<Service>,
    ) -> Option<Rc<str>> {
        // Until the Services have been listed in full, one that is missing may well exist.
        let health = feed.health(key.namespace());
        if !health.synced || health.is_partial {
            return None;
        }
        let holdable = |name| {
            Some((
                name,
                feed.get(name)
                    .filter(|service| service.routing.can_hold())?,
            ))
        };
        let found: Vec<_> = services.iter().filter_map(holdable).collect();
        let is_ignored = |port: &ServicePort| {
            let spec = object.spec.as_ref();
            spec.is_ok_and(|spec| spec.ignores_port(&port.name, port.port))
        };
        let mut requests = Vec::new();
        for (name, service) in &found {
            let ports = service.ports.iter().filter(|port| !is_ignored(port));
            requests.extend(ports.map(|port| Request {
                service: *name,
                name: &port.name,
                port: port.port,
                keep_clear: match port.target {
                    Some(IntOrString::Int(number)) if service.ports.len() > 1 => {
                        number.try_into().ok()
                    }
                    _ => None,
                },
                // Callers of the ports that it had may be held until its workload is up.
                keep_only: service.routing.why_unsupported(self.placement).is_some(),
            }));
        }

        let is_over_limit = requests.len() > MAX_PORTS;
        requests.truncate(MAX_PORTS);

        let before = self.allocator.grants(key).to_vec();
        let outcome = self.allocator.grant(key, &requests);
        self.record(key, Some(&object.uid), &before);
        let advice = "widen the Helm value elastiResolver.portRange, or give some namespaces an installation of their own";
        match outcome {
            Ok(()) if is_over_limit => {
                let why = format!(
                    "its Services and their stand-ins have over {MAX_PORTS} ports together; \
                     name some in spec.wake.ignore.ports"
                );
                Some(why.into())
            }
            Ok(()) => self
                .ledger
                .failure
                .clone()
                .filter(|_| self.unrecorded.contains(key)),
            Err(Shortage::Exhausted) => {
                let (first, last) = (self.range.start(), self.range.end());
                Some(
                    format!("every resolver port from {first} to {last} is in use, or resting after use; {advice}")
                        .into(),
                )
            }
            Err(Shortage::OverShare) => {
                let why = format!(
                    "its namespace has its share of {} ports, and the last eighth is kept for others; \
                     raise the Helm value shares.ports, {advice}",
                    self.share
                );
                Some(why.into())
            }
            Err(Shortage::Unreserved) => {
                if self.reservation.is_none() {
                    let cursor = self.allocator.rotation().reservation();
                    self.reservation = Some(cursor);
                    self.ledger.set_cursor(cursor);
                }
                self.ledger.failure.clone()
            }
        }
    }

    pub(super) fn grants(&self, key: &Key) -> &[Grant<Key>] {
        self.allocator.grants(key)
    }

    /// Notes for the ledger how an ElastiService's grants differ from those `before`.
    fn record(&mut self, key: &Key, uid: Option<&Arc<str>>, before: &[Grant<Key>]) {
        let after = self.allocator.grants(key);
        let is_same_owner = |grant: &Grant<Key>| {
            self.owners
                .get(&grant.resolver_port)
                .map(|(_, owner)| owner)
                == uid
        };
        if after == before && after.iter().all(is_same_owner) {
            return;
        }
        for grant in before {
            self.owners.remove(&grant.resolver_port);
            self.ledger.touch(grant.resolver_port);
        }
        for (grant, uid) in after.iter().filter_map(|grant| Some((grant, uid?))) {
            self.owners
                .insert(grant.resolver_port, (key.clone(), uid.clone()));
            self.ledger.touch(grant.resolver_port);
        }
        match after {
            [] => self.unrecorded.remove(key),
            _ => self.unrecorded.insert(key.clone()),
        };
    }

    /// The ElastiServices whose answer may have changed, because of a freed port or of the ledger.
    pub(super) fn take_retries(&mut self) -> BTreeSet<Key> {
        let mut keys = self.allocator.take_retries();
        if std::mem::take(&mut self.is_worth_retelling) {
            keys.extend(self.unrecorded.iter().cloned());
        }
        keys
    }

    /// Starts the ledger's next call, if one is needed.
    pub(super) fn advance_ledger(&mut self) {
        let entry = |resolver_port| {
            if let Some(namespace) = self.allocator.resting_for(resolver_port) {
                return Some(Entry::resting(namespace));
            }
            let (key, uid) = self.owners.get(&resolver_port)?;
            let mut grants = self.allocator.grants(key).iter();
            let grant = grants.find(|grant| grant.resolver_port == resolver_port)?;
            Some(Entry {
                namespace: key.namespace().into(),
                name: key.name().into(),
                uid: (**uid).into(),
                service: grant.service.name().into(),
                port_name: grant.name.clone(),
                port: grant.port,
            })
        };
        if !self.ledger.advance(entry) {
            self.unrecorded.clear();
        }
    }

    /// Takes in the ledger's call, if it has ended.
    pub(super) fn collect_ledger(&mut self) {
        let had_failed = self.ledger.failure.is_some();
        match self.ledger.collect() {
            Some(Progress::Read(stored)) if !self.is_ready() => {
                self.allocator.rotation().resume(stored.cursor);
                let mut entries = HashMap::<_, Vec<_>>::new();
                for (port, entry) in stored.entries {
                    entries
                        .entry(entry.uid.clone())
                        .or_default()
                        .push((port, entry));
                }
                self.inheritance = Some(Inheritance {
                    entries,
                    statuses: match stored.head {
                        Head::Complete => StatusPorts::Ignored,
                        Head::Missing if !self.releasing => StatusPorts::Rested,
                        Head::Missing | Head::CursorOnly => StatusPorts::Imported,
                    },
                });
            }
            Some(Progress::HeadWritten { cursor })
                if cursor.is_some() && cursor == self.reservation =>
            {
                self.reservation = None;
                self.allocator.rotation().reserved();
                self.allocator.allow_retries();
            }
            _ => {}
        }

        if self.ledger.failure.is_some() != had_failed {
            self.is_worth_retelling = true;
            self.allocator.allow_retries();
        }
        // Handing workloads back must work even if the operator's namespace is closed to us.
        if self.releasing && self.ledger.failure.is_some() && !self.is_ready() {
            self.inheritance = Some(Inheritance {
                entries: HashMap::new(),
                statuses: StatusPorts::Imported,
            });
        }
    }
}

fn in_status(key: &Key, object: &ElastiService) -> impl Iterator<Item = Grant<Key>> {
    let ports = object.status.ports.iter().take(MAX_PORTS);
    ports.filter_map(|port| {
        let service = object.status.service_of(port)?;
        (port.name.len().max(service.len()) <= 63).then(|| Grant {
            service: key.sibling(service),
            name: port.name.as_str().into(),
            port: port.port,
            resolver_port: port.resolver_port,
        })
    })
}
