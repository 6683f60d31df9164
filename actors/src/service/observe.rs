//! Turns what the subscriptions hold into facts for the decision.

use super::{ServiceActor, settings::Settings};
use crate::{
    cluster::WantedSlice,
    informer::{Endpoint, Es, Owner, Service, Slice},
    registry::Assignment,
    resolvers::{Resolver, Sighting},
};
use actix::Context;
use elasti_core::{Duty, Facts, KeepAwake, Phase, Reach, Resolvers, Target};
use elasti_crds::{PortStatus, names};
use k8s_openapi::jiff::Timestamp;
use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    rc::Rc,
    time::Duration,
};
use tokio::time::Instant;

/// Nothing announces that a watch works again, or that the wall clock has been set.
const RECHECK: Duration = Duration::from_secs(5);
const LONGEST_ALARM: Duration = Duration::from_secs(3600);
const SLEEP_REQUEST: Duration = Duration::from_secs(120);

/// What one look saw.
pub(super) struct Sight {
    pub(super) es: Rc<Es>,
    pub(super) settings: Rc<Settings>,
    pub(super) assignment: Rc<Assignment>,
    pub(super) facts: Facts,
    pub(super) service: Option<Rc<Service>>,
    /// All of the Service's slices.
    pub(super) slices: Vec<Rc<Slice>>,
    pub(super) ours: Vec<Rc<Slice>>,
    /// What publishing would make of ours, if that can be known.
    pub(super) wanted: Option<Vec<WantedSlice>>,
    pub(super) ports: Vec<PortStatus>,
}

/// The next write that publishing needs.
pub(super) enum Drift<'a> {
    Put(&'a WantedSlice),
    Delete(&'a Rc<Slice>),
}

impl Sight {
    pub(super) fn drift(&self) -> Option<Drift<'_>> {
        let wanted = self.wanted.as_ref()?;
        let missing = wanted
            .iter()
            .find(|wanted| !self.ours.iter().any(|slice| wanted.is(slice, &self.es.uid)));
        let surplus = self
            .ours
            .iter()
            .find(|slice| !wanted.iter().any(|wanted| *wanted.name == *slice.name));
        missing.map(Drift::Put).or(surplus.map(Drift::Delete))
    }

    /// The endpoints in the slices that Kubernetes' own controller writes.
    pub(super) fn own_endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.slices
            .iter()
            .filter(|slice| slice.owner == Owner::Kubernetes)
            .flat_map(|slice| &slice.endpoints)
    }
}

pub(super) fn fingerprint(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl ServiceActor {
    /// Returns nothing until the subscriptions have synced.
    pub(super) fn observe(
        &mut self,
        es: Rc<Es>,
        settings: Rc<Settings>,
        assignment: Rc<Assignment>,
        duty: Duty,
        context: &mut Context<Self>,
    ) -> Option<Sight> {
        let sightings = self.sightings.members();
        let facts = Facts {
            duty,
            finalizer: es.finalizer.is_some(),
            held: sightings.iter().any(|sighting| sighting.held),
            open: sightings.iter().any(|sighting| sighting.open),
            last_activity: sightings
                .iter()
                .filter_map(|it| it.last_activity)
                .max()
                .map(|at| self.shared.time(at)),
            keep_awake: self.keep_awake(&es, &settings, context),
            sleep_asked: self.sleep_asked(&es),
            ..Facts::default()
        };
        let (slices, ours, ports) = Default::default();
        let mut sight = Sight {
            es,
            settings,
            assignment,
            facts,
            service: None,
            slices,
            ours,
            wanted: None,
            ports,
        };
        let Some(view) = &mut self.view else {
            return Some(sight);
        };
        if !view.ready() {
            return None;
        }
        let (current, unconfirmed);
        (current, (sight.slices, unconfirmed)) = (view.current(), view.all_slices());
        (sight.service, sight.facts.target, sight.facts.keda) =
            (view.service.get(), view.target(), view.keda());
        if sight.facts.target == Target::Replicas(0) {
            self.poller.drop_traffic(&sight.settings);
        }
        sight.facts.reading = self
            .poller
            .verdict()
            .map(|(verdict, at)| (verdict, self.shared.time(at)));
        if sight
            .assignment
            .service
            .as_ref()
            .is_some_and(|service| service.name() == view.managed.service)
        {
            sight.ports.clone_from(&sight.assignment.ports);
        }
        // Whoever holds the Service also clears away slices that an earlier holder left.
        let ours = |slice: &&Rc<Slice>| matches!(&slice.owner, Owner::Elasti(uid) if duty == Duty::Manage || uid.is_empty() || **uid == *self.uid);
        sight.ours = sight.slices.iter().filter(ours).cloned().collect();
        sight.facts.published = !sight.ours.is_empty();
        let identify = |it: &Endpoint| {
            it.pod
                .as_ref()
                .map_or_else(|| fingerprint(it.address), fingerprint)
        };
        sight.facts.endpoints = sight
            .own_endpoints()
            .filter(|endpoint| endpoint.ready)
            .map(identify)
            .collect();
        sight.facts.service = match &sight.service {
            None => elasti_core::Service::Missing,
            Some(service) if service.unsupported.is_some() => elasti_core::Service::Unsupported,
            Some(_) => elasti_core::Service::Usable,
        };
        let name = view.managed.service.clone();
        self.observe_resolvers(&mut sight, &name, &sightings, current);
        if let Some(time) = unconfirmed.or((!current).then(|| Instant::now() + RECHECK)) {
            self.look_at(time, context);
        }
        Some(sight)
    }

    fn observe_resolvers(
        &self,
        sight: &mut Sight,
        name: &str,
        sightings: &[Rc<Sighting>],
        current: bool,
    ) {
        let roster = self.shared.resolvers.roster();
        let Some(service) = sight.service.clone().filter(|_| roster.known) else {
            return;
        };
        let sighting = |resolver: &Resolver| {
            sightings
                .iter()
                .find(|it| resolver.usable && *it.resolver == resolver.pod)
        };
        let mut wanted = Vec::new();
        for (port, family) in sight
            .ports
            .iter()
            .flat_map(|port| service.addresses.iter().map(move |it| (port, it.is_ipv6())))
        {
            let name = names::slice(name, port.resolver_port, family);
            let endpoint = |resolver: &Resolver| {
                let address = *resolver
                    .addresses
                    .iter()
                    .find(|address| address.is_ipv6() == family)?;
                let pod = self.shared.config.target_ref.then(|| resolver.pod.clone());
                Some(Endpoint {
                    address,
                    ready: true,
                    terminating: false,
                    pod,
                    node: resolver.node.clone(),
                })
            };
            let listens = |it: &&Resolver| {
                sighting(it).is_some_and(|sighting| sighting.ports.contains(&port.resolver_port))
            };
            let mut endpoints: Vec<_> = roster
                .resolvers
                .iter()
                .filter(listens)
                .filter_map(endpoint)
                .collect();
            if endpoints.is_empty() {
                // A resolver that is draining, or that we cannot hear, is better than none for as long as it exists.
                let published = sight
                    .ours
                    .iter()
                    .filter(|slice| *slice.name == name)
                    .flat_map(|slice| &slice.endpoints);
                let published: Vec<_> = published.map(|endpoint| endpoint.address).collect();
                endpoints = roster
                    .resolvers
                    .iter()
                    .filter_map(endpoint)
                    .filter(|it| published.contains(&it.address))
                    .collect();
            }
            let app_protocol = service
                .ports
                .iter()
                .find(|it| *it.name == *port.name)
                .and_then(|it| it.app_protocol.clone());
            let port = (port.name.as_str().into(), port.resolver_port);
            wanted.extend((!endpoints.is_empty()).then_some(WantedSlice {
                name,
                port,
                app_protocol,
                ipv6: family,
                endpoints,
            }));
        }
        sight.wanted = Some(wanted);
        sight.facts.drifted = sight.drift().is_some();

        let serves = |resolver: &Resolver| {
            let granted = |name: &str| sight.ports.iter().find(|port| port.name == name);
            let sighting = sighting(resolver)?;
            let ports = service.ports.iter().all(|port| {
                granted(&port.name).is_some_and(|it| sighting.ports.contains(&it.resolver_port))
            });
            let families = service.addresses.iter().all(|it| {
                resolver
                    .addresses
                    .iter()
                    .any(|own| own.is_ipv6() == it.is_ipv6())
            });
            (ports && families).then_some(sighting.reachable)
        };
        let reach: Vec<Option<bool>> = roster.resolvers.iter().filter_map(serves).collect();
        // The resolvers learn of a port from the status. While that write only waits for its turn, they are not at fault.
        let untold = sight.ports != sight.es.status.ports && self.chores.untroubled();
        sight.facts.resolvers = match reach.as_slice() {
            _ if !current => Resolvers::Unknown,
            [] if untold && roster.resolvers.iter().any(|resolver| resolver.usable) => {
                Resolvers::Unknown
            }
            [] => Resolvers::None,
            all if all.contains(&Some(false)) => Resolvers::Listening(Reach::No),
            all if all.contains(&None) => Resolvers::Listening(Reach::Unchecked),
            _ => Resolvers::Listening(Reach::Yes),
        };
    }

    /// Whether our slices, as they stand, send every caller to a resolver that is still there to hold it.
    pub(super) fn slices_still_serve(&self, sight: &Sight) -> bool {
        let (roster, sightings) = (self.shared.resolvers.roster(), self.sightings.members());
        let listens = |endpoint: &Endpoint, port: &u16| {
            let resolver = roster
                .resolvers
                .iter()
                .find(|it| it.addresses.contains(&endpoint.address));
            resolver.is_some_and(|one| {
                sightings
                    .iter()
                    .any(|it| *it.resolver == one.pod && it.ports.contains(port))
            })
        };
        let serves = |wanted: &WantedSlice| {
            let slice = sight
                .ours
                .iter()
                .find(|slice| wanted.is_but_for_endpoints(slice, &self.uid));
            let endpoints = slice.map_or(&[][..], |slice| &slice.endpoints);
            !endpoints.is_empty()
                && endpoints
                    .iter()
                    .all(|it| it.ready && listens(it, &wanted.port.1))
        };
        sight
            .wanted
            .as_ref()
            .is_some_and(|wanted| wanted.len() == sight.ours.len() && wanted.iter().all(serves))
    }

    /// A request is good for one sleep. The clock that dated it is a user's, and may be off either way.
    fn sleep_asked(&mut self, es: &Es) -> bool {
        if self.state.phase == Some(Phase::Asleep) {
            self.slept_for = es.sleep_asked;
        }
        es.sleep_asked.is_some_and(|at| {
            Some(at) != self.slept_for
                && Timestamp::now().duration_since(at).unsigned_abs() < SLEEP_REQUEST
        })
    }

    fn keep_awake(
        &mut self,
        es: &Es,
        settings: &Settings,
        context: &mut Context<Self>,
    ) -> Option<KeepAwake> {
        let now = jiff::Timestamp::now();
        let (inside, change) = settings
            .window
            .as_ref()
            .map_or((true, None), |window| window.at(now));
        let hold = es
            .awake_until
            .map(|until| until.as_millisecond())
            .filter(|&until| until > now.as_millisecond());
        if let Some(next) = hold
            .into_iter()
            .chain(change.map(|change| change.as_millisecond()))
            .min()
        {
            let wait = Duration::from_millis((next - now.as_millisecond()).unsigned_abs() + 1);
            self.look_at(Instant::now() + wait.min(LONGEST_ALARM), context);
        }
        (settings.fault.as_ref().map(|_| KeepAwake::InvalidSpec))
            .or(hold.map(|_| KeepAwake::Requested))
            .or((!inside).then_some(KeepAwake::OutsidePeriod))
    }
}
