//! Gives each port of each managed Service a resolver port, and keeps the rotation's cursor in the cluster.

use super::Registry;
use crate::informer::{Es, Key, Listener};
use actix::{ActorFutureExt, AsyncContext, Context, fut::wrap_future};
use elasti_core::ports::{Rotation, Shortage};
use elasti_crds::PortStatus;
use std::{
    collections::{BTreeSet, HashMap},
    mem::take,
    ops::RangeInclusive,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

pub(super) struct Ports {
    rotation: Rotation,
    grants: HashMap<Key, Grant>,
    /// ElastiServices that lack a port.
    waiting: BTreeSet<Key>,
    /// Ports have come free, or a reservation has ended, since those were last served.
    retry: bool,
    resumed: bool,
    storing: bool,
    /// Why the cursor cannot be stored.
    failure: Option<Rc<str>>,
}

struct Grant {
    uid: Arc<str>,
    service: Option<Key>,
    ports: Vec<PortStatus>,
}

impl Ports {
    pub(super) fn new(range: RangeInclusive<u16>) -> Self {
        let (rotation, grants, waiting) =
            (Rotation::new(range, None), HashMap::new(), BTreeSet::new());
        Self {
            rotation,
            grants,
            waiting,
            retry: false,
            resumed: false,
            storing: false,
            failure: None,
        }
    }

    /// Adopts the ports that a newly seen ElastiService records, and frees those of one that has gone.
    pub(super) fn recall(&mut self, key: &Key, es: Option<&Es>) {
        if self.grants.get(key).map(|grant| &grant.uid) == es.map(|es| &es.uid) {
            return;
        }
        self.waiting.remove(key);
        let old = self.grants.remove(key).map(|grant| grant.ports);
        self.free(old.unwrap_or_default());
        if let Some(es) = es {
            let service = es
                .status
                .managed
                .as_ref()
                .map(|managed| key.sibling(&managed.service));
            let ports = es
                .status
                .ports
                .iter()
                .filter(|port| self.rotation.adopt(port.resolver_port))
                .cloned()
                .collect();
            self.grants.insert(
                key.clone(),
                Grant {
                    uid: es.uid.clone(),
                    service,
                    ports,
                },
            );
        }
    }

    fn free(&mut self, ports: Vec<PortStatus>) {
        self.retry |= !ports.is_empty();
        ports
            .iter()
            .for_each(|port| self.rotation.free(port.resolver_port));
    }

    /// Those who were waiting, if they may now have better luck.
    pub(super) fn next_in_line(&mut self) -> BTreeSet<Key> {
        if take(&mut self.retry) {
            take(&mut self.waiting)
        } else {
            BTreeSet::new()
        }
    }
}

impl Registry {
    /// The ports for an ElastiService's Service, and why any are missing.
    pub(super) fn grant_ports(
        &mut self,
        key: &Key,
        service: Option<&Key>,
        context: &mut Context<Self>,
    ) -> (Vec<PortStatus>, Option<Rc<str>>) {
        let ports = &mut self.ports;
        let Some(grant) = ports.grants.get_mut(key) else {
            return (Vec::new(), None);
        };
        let same = grant.service.as_ref() == service;
        if same && !self.shared.services.health(key.namespace()).synced {
            return (grant.ports.clone(), None);
        }
        let found = service
            .and_then(|service| self.shared.services.get(service))
            .filter(|it| it.unsupported.is_none());
        let (mut old, mut shortage) = (take(&mut grant.ports), None);
        for port in found.iter().flat_map(|service| &service.ports) {
            // Slices match a Service's ports by name, so a port that keeps its name keeps its resolver port.
            let kept = old
                .iter()
                .position(|old| same && *old.name == *port.name)
                .map(|index| old.swap_remove(index));
            match kept.map_or_else(|| ports.rotation.take(), |kept| Ok(kept.resolver_port)) {
                Ok(resolver_port) => grant.ports.push(PortStatus {
                    name: port.name.to_string(),
                    port: port.port,
                    resolver_port,
                }),
                Err(error) => shortage = Some(error),
            }
        }
        grant.service = service.cloned();
        let granted = grant.ports.clone();
        ports.free(old);
        ports.waiting.extend(shortage.map(|_| key.clone()));
        let range = &self.shared.config.ports;
        let why = match shortage {
            None => None,
            Some(Shortage::Exhausted) => Some(Rc::from(format!(
                "every resolver port from {} to {} is in use; widen the Helm value elastiResolver.portRange, or give \
                 some namespaces an installation of their own",
                range.start(),
                range.end()
            ))),
            Some(Shortage::Unreserved) => {
                self.reserve(context);
                self.ports.failure.clone()
            }
        };
        (granted, why)
    }

    /// Reads the stored cursor the first time, and stores a later one after that.
    fn reserve(&mut self, context: &mut Context<Self>) {
        if std::mem::replace(&mut self.ports.storing, true) {
            return;
        }
        let (shared, next) = (
            self.shared.clone(),
            self.ports
                .resumed
                .then(|| self.ports.rotation.reservation()),
        );
        let work = async move {
            let outcome = match next {
                Some(cursor) => shared
                    .cluster
                    .write_cursor(&shared.config.namespace, cursor)
                    .await
                    .map(|()| None),
                None => shared.cluster.read_cursor(&shared.config.namespace).await,
            };
            if let Err(error) = &outcome {
                tracing::warn!(%error, "cannot keep the port cursor; trying again");
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
            outcome
        };
        context.spawn(wrap_future(work).map(|outcome, registry: &mut Self, _| {
            let ports = &mut registry.ports;
            (ports.storing, ports.failure) = (false, None);
            match outcome {
                Ok(_) if ports.resumed => ports.rotation.reserved(),
                Ok(stored) => {
                    ports.rotation.resume(stored);
                    ports.resumed = true;
                }
                Err(error) => {
                    ports.failure = Some(
                        format!("the operator cannot keep its port cursor in a Lease: {error}")
                            .into(),
                    )
                }
            }
            take(&mut ports.waiting)
                .iter()
                .for_each(|key| registry.changes[0].changed(key));
        }));
    }
}
