//! Follows the stand-ins of a workload's headless Services: those that should exist, and those that do.

use super::service_state::{Role, ServiceState, ServiceSubscriptions};
use crate::cluster::{own_service::OwnService, stand_in::stand_in_for};
use elasti_core::headless::StandInPlanner;
use elasti_crds::{MAX_STAND_INS, StandIn, names};
use elasti_watch::{Key, Listener, Service, Watches};
use std::rc::Rc;

#[derive(Default)]
pub(crate) struct StandIns(Vec<Followed>);

struct Followed {
    headless: Rc<str>,
    subscriptions: ServiceSubscriptions,
}

/// A headless Service at one moment.
pub(crate) struct HeadlessState {
    pub(crate) service: ServiceState,
    /// Why it cannot be intercepted, and the fix.
    pub(crate) unsupported: Option<&'static str>,
    pub(crate) stand_ins: Vec<WantedStandIn>,
}

/// A stand-in that should exist.
pub(crate) struct WantedStandIn {
    pub(crate) key: Key,
    /// The name of the pod that it is for, if it is for one.
    pub(crate) pod: Option<String>,
    pub(crate) spec: Rc<OwnService>,
    /// Whatever Service has its name. It may be someone else's.
    pub(crate) stored: Option<Rc<Service>>,
}

/// What decides which of the stand-ins that exist are ours, and which can go.
pub(crate) struct Circumstances<'a> {
    /// The workload and all its Services exist, so a stand-in that is not wanted now can go.
    pub(crate) is_complete: bool,
    /// The ElastiService's UID, and the stand-ins in its status.
    pub(crate) uid: &'a str,
    pub(crate) recorded: &'a [StandIn],
}

impl HeadlessState {
    /// Works out the stand-ins of one Service. `workload` is the name of the workload, if it exists:
    /// only that can say whether its pods have names.
    pub(crate) fn new(
        service: ServiceState,
        workload: Option<&str>,
        planner: &mut StandInPlanner,
        watches: &Watches,
    ) -> Self {
        let public = service.public.as_deref();
        let planned = public.map_or(Ok(Vec::new()), |public| {
            planner.plan(service.key.name(), &public.routing)
        });
        let wanted = |ordinal: &Option<u32>| {
            let workload = workload?;
            let key = service
                .key
                .sibling(&names::stand_in(service.key.name(), *ordinal));
            let pod = ordinal.map(|ordinal| format!("{workload}-{ordinal}"));
            Some(WantedStandIn {
                spec: Rc::new(stand_in_for(
                    public?,
                    public?.headless.as_ref()?,
                    pod.as_deref(),
                )),
                stored: watches.services.get(&key),
                key,
                pod,
            })
        };
        Self {
            stand_ins: planned.iter().flatten().filter_map(wanted).collect(),
            unsupported: planned.err(),
            service,
        }
    }
}

impl StandIns {
    /// Subscribes to the stand-ins that are wanted or recorded, and returns those that exist.
    pub(crate) fn observe(
        &mut self,
        owner: &Key,
        headless: &[HeadlessState],
        given: &Circumstances,
        watches: &Watches,
        listener: &Rc<dyn Listener>,
    ) -> Vec<ServiceState> {
        let wanted = || {
            headless.iter().flat_map(|state| {
                let keys = state.stand_ins.iter().map(|stand_in| &stand_in.key);
                keys.map(|key| (key.clone(), state.service.key.name()))
            })
        };
        let is_ours = |key: &Key| {
            let stored = watches.services.get(key);
            stored.is_some_and(|stored| stored.owner_uid.as_deref() == Some(given.uid))
        };
        let is_wanted = |key: &Key| wanted().any(|(wanted_key, _)| wanted_key == *key);

        let recorded = given.recorded.iter().take(MAX_STAND_INS);
        let recorded =
            recorded.map(|stand_in| (owner.sibling(&stand_in.name), stand_in.service.as_str()));
        // They are made one at a time, so only the first that is missing is waited for.
        let next = wanted().find(|(key, _)| !is_ours(key));
        let existing = wanted().chain(recorded).filter(|(key, _)| is_ours(key));
        for (key, headless) in existing.chain(next) {
            if self.subscriptions_of(&key).is_none() {
                self.0.push(Followed {
                    headless: headless.into(),
                    subscriptions: ServiceSubscriptions::new(key, watches, listener),
                });
            }
        }
        self.0
            .retain(|followed| is_ours(followed.key()) || is_wanted(followed.key()));
        // The status lists no more than the limit, and the wanted ones must be among those.
        self.0
            .sort_by_cached_key(|followed| (!is_wanted(followed.key()), followed.key().clone()));

        let may_go = given.is_complete && headless.iter().all(|state| state.unsupported.is_none());
        let existing = self.0.iter_mut().filter(|followed| is_ours(followed.key()));
        let observe = |followed: &mut Followed| {
            let role = Role::StandIn {
                of: followed.headless.clone(),
                is_surplus: may_go && !is_wanted(followed.key()),
            };
            followed.subscriptions.observe(role)
        };
        existing.map(observe).collect()
    }

    pub(crate) fn subscriptions(&mut self) -> impl Iterator<Item = &mut ServiceSubscriptions> {
        self.0
            .iter_mut()
            .map(|followed| &mut followed.subscriptions)
    }

    fn subscriptions_of(&self, key: &Key) -> Option<&Followed> {
        self.0.iter().find(|followed| followed.key() == key)
    }
}

impl Followed {
    fn key(&self) -> &Key {
        self.subscriptions.public.key()
    }
}
