//! The registry actor: one service actor for each ElastiService, and what spans services.

mod claims;
mod ports;
mod supervise;

pub(crate) use claims::Rival;

use crate::{
    informer::{Item, Key, Listener},
    mailbox::{Bell, Look},
    operator::Shared,
    service::named_by,
};
use actix::{Actor, AsyncContext, Context, Handler};
use claims::Claims;
use elasti_crds::PortStatus;
use ports::Ports;
use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};
use supervise::Slot;

/// What the registry grants one ElastiService.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assignment {
    pub(crate) uid: Arc<str>,
    /// The spec that this answers.
    pub(crate) generation: i64,
    /// Who has its Service or target, if it may not.
    pub(crate) rival: Option<Rival>,
    /// The Service that the ports are for.
    pub(crate) service: Option<Key>,
    pub(crate) ports: Vec<PortStatus>,
    /// Why some ports are missing.
    pub(crate) shortage: Option<Rc<str>>,
}

impl Item for Assignment {}

pub(crate) struct Registry {
    shared: Rc<Shared>,
    /// Changed ElastiServices, and changed Services.
    changes: [Rc<Changes>; 2],
    bell: Rc<Bell<Self>>,
    slots: HashMap<Key, Slot>,
    claims: Claims,
    ports: Ports,
}

/// The keys that have changed in one feed. Each is there once, however often it changes.
struct Changes {
    keys: RefCell<HashSet<Key>>,
    bell: Rc<Bell<Registry>>,
}

impl Listener for Changes {
    fn changed(&self, key: &Key) {
        self.keys.borrow_mut().insert(key.clone());
        self.bell.ring();
    }
}

impl Registry {
    /// Runs until the registry stops or panics.
    pub(crate) async fn run(shared: Rc<Shared>) {
        let context = Context::new();
        let bell = Rc::new(Bell::new(context.address(), "registry"));
        let changes = [(); 2].map(|()| {
            Rc::new(Changes {
                keys: RefCell::default(),
                bell: bell.clone(),
            })
        });
        shared.elasti_services.observe(changes[0].clone());
        shared.services.observe(changes[1].clone());
        changes[0].changed(&Key::new("", ""));
        let ports = Ports::new(shared.config.ports.clone());
        let registry = Self {
            shared,
            changes,
            bell,
            slots: HashMap::new(),
            claims: Claims::default(),
            ports,
        };
        let _ = tokio::task::spawn_local(context.into_future(registry)).await;
    }

    /// The ElastiServices to review, oldest first, so that the older of two keeps a port that both record.
    fn changed(&mut self) -> BTreeSet<(i64, Key)> {
        let [mut keys, services] = self.changes.each_ref().map(|changes| changes.keys.take());
        let everything = Key::new("", "");
        if keys.remove(&everything) || services.contains(&everything) {
            keys.extend(
                self.shared
                    .elasti_services
                    .all()
                    .into_iter()
                    .map(|(key, _)| key),
            );
            keys.extend(self.slots.keys().cloned());
        }
        keys.extend(
            services
                .iter()
                .flat_map(|service| self.claims.on_service(service)),
        );
        keys.into_iter()
            .map(|key| {
                (
                    self.shared
                        .elasti_services
                        .get(&key)
                        .map_or(0, |es| es.created),
                    key,
                )
            })
            .collect()
    }

    fn assign(&mut self, key: &Key, context: &mut Context<Self>) {
        let Some(es) = self.shared.elasti_services.get(key) else {
            return self.shared.assignments.set(key.clone(), None);
        };
        let rival = self.claims.rival(key);
        let named = es
            .spec
            .as_ref()
            .ok()
            .filter(|_| rival.is_none())
            .map(named_by);
        let service = es
            .status
            .managed
            .as_ref()
            .or(named.as_ref())
            .map(|managed| key.sibling(&managed.service));
        let (ports, shortage) = self.grant_ports(key, service.as_ref(), context);
        let assignment = Assignment {
            uid: es.uid.clone(),
            generation: es.generation,
            rival,
            service,
            ports,
            shortage,
        };
        self.shared.assignments.set(key.clone(), Some(assignment));
    }
}

impl Actor for Registry {
    type Context = Context<Self>;
}

impl Handler<Look> for Registry {
    type Result = ();

    fn handle(&mut self, _: Look, context: &mut Context<Self>) {
        self.bell.answer();
        // Claims and ports can be judged only with every ElastiService in view.
        if !self.shared.elasti_services.synced() {
            return;
        }
        let (changed, mut rivals) = (self.changed(), Vec::new());
        for (_, key) in &changed {
            let es = self.shared.elasti_services.get(key);
            rivals.extend(self.claims.update(key, es.as_deref()));
            self.ports.recall(key, es.as_deref());
        }
        for key in changed.iter().map(|(_, key)| key).chain(&rivals) {
            self.assign(key, context);
            self.supervise(key, context);
        }
        for key in self.ports.next_in_line() {
            self.changes[0].changed(&key);
        }
    }
}
