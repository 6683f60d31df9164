//! Headless Services: which stand-ins they have, and when DNS answers with those.
//!
//! DNS gives a client a pod's address, and no port is translated, so a resolver cannot stand in for
//! the pod directly. A stand-in is a Service with a cluster IP that selects the same pods. It is
//! intercepted like any other Service, and our slice of the headless one lists its address.
//!
//! Clients cache answers. So a stand-in outlives the sleep, and leads to the pods in between.

use super::{
    interception::{ResolverPlacement, Routing},
    slices::{SliceWrite, WantedPort, WantedSlice},
};
use crate::{
    service::{
        lifecycle::outcome::Outcome,
        phase::Phase,
        snapshot::{
            Endpoint, EndpointState, Family, HeadlessPort, HeadlessService, Managed, PortGrant,
            PrivateService, Snapshot, StandIn,
        },
        state::State,
        step::Step,
    },
    time::Timer,
};
use std::time::Duration;

/// How long a client may go on using an answer: CoreDNS and the JVM each keep one for up to 30 s.
pub const DNS_CACHE_TIME: Duration = Duration::from_secs(30);

/// The most stand-ins that one ElastiService may have.
pub const MAX_STAND_INS: usize = 64;

/// How the pods of a StatefulSet are named in DNS.
#[derive(Clone, Debug, PartialEq)]
pub struct PodNames {
    /// The headless Service under which they are.
    pub service: Box<str>,
    /// The ordinal of the first.
    pub first_ordinal: u32,
}

/// Works out the stand-ins that a workload's headless Services should have, one Service at a time.
pub struct StandInPlanner<'a> {
    /// Present for a StatefulSet.
    pod_names: Option<&'a PodNames>,
    /// How many pods a wake starts. Each gets a stand-in.
    named_pods: u32,
    room: usize,
}

impl<'a> StandInPlanner<'a> {
    /// `restorable` is the workload's present replicas, if the spec restores them.
    pub fn new(
        pod_names: Option<&'a PodNames>,
        wake_replicas: i32,
        restorable: Option<i32>,
    ) -> Self {
        Self {
            pod_names,
            named_pods: wake_replicas.max(restorable.unwrap_or(0)).unsigned_abs(),
            room: MAX_STAND_INS,
        }
    }

    /// A Service's stand-ins, each with the ordinal of its pod if it is for one pod. The error says
    /// why the Service cannot be intercepted, and the fix.
    pub fn plan(
        &mut self,
        service: &str,
        routing: &Routing,
    ) -> Result<Vec<Option<u32>>, &'static str> {
        const TOO_MANY: &str = "the workload's headless Services would need over 64 stand-ins, one for \
            each pod that a wake starts; lower spec.minTargetReplicas, or unset spec.wake.restoreReplicas";

        // A headless Service has no traffic policy, so where the resolvers run makes no difference.
        if let Some(why) = routing.why_unsupported(ResolverPlacement::SomeNodes) {
            return Err(why);
        }
        let names = self.pod_names.filter(|names| *names.service == *service);
        let count = names.map_or(1, |_| self.named_pods);
        self.room = self.room.checked_sub(count as usize).ok_or(TOO_MANY)?;
        let ordinal = |index| names.map(|names| names.first_ordinal.saturating_add(index));
        Ok((0..count).map(ordinal).collect())
    }
}

/// What the headless Services need now.
#[derive(Default)]
pub(crate) struct HeadlessWork<'a> {
    pub(crate) steps: Vec<Step>,
    /// What [`Step::WriteDnsSlice`] writes.
    pub(crate) dns_write: Option<SliceWrite<'a>>,
}

/// Which stand-ins DNS should answer with.
#[derive(Clone, Copy, PartialEq)]
enum Listing {
    None,
    /// Those whose pods it does not list yet. Peers must find each other to become ready.
    WithoutPods,
    All,
}

/// Whether DNS answers with every stand-in, so that no name goes with the pods.
pub(crate) fn dns_lists_all(snapshot: &Snapshot, managed: &Managed, state: &State) -> bool {
    next_dns_write(snapshot, managed, Listing::All, state).is_none()
}

pub(crate) fn advance<'a>(
    snapshot: &Snapshot<'a>,
    managed: &Managed<'a>,
    outcome: &Outcome,
    state: &mut State,
    timer: &mut Timer,
) -> HeadlessWork<'a> {
    let listing = match state.phase() {
        _ if outcome.withdrawal.is_some() => Listing::None,
        Some(Phase::Settling | Phase::Asleep) => Listing::All,
        Some(Phase::Waking) => Listing::WithoutPods,
        Some(Phase::Awake | Phase::Dozing) | None => Listing::None,
    };
    // The Services pass to another workload, and go on holding its callers.
    let is_passed_on = outcome.replaceable || state.replaced_at.is_some();
    let dns_write = next_dns_write(snapshot, managed, listing, state).filter(|_| !is_passed_on);
    let mut steps = Vec::from_iter(dns_write.is_some().then_some(Step::WriteDnsSlice));

    let is_listed = managed
        .headless
        .iter()
        .any(|service| !service.slices.is_empty());
    if is_listed || state.dns_caches.was_listed {
        state.dns_caches.stale_until = Some(timer.now() + DNS_CACHE_TIME);
    }
    state.dns_caches.was_listed = is_listed;

    for (service, headless) in managed.headless.iter().enumerate() {
        let mut stand_ins = headless.stand_ins.iter();
        let outdated = stand_ins.position(|stand_in| !stand_in.is_current);
        let outdated = outdated.filter(|_| !outcome.handed_back);
        steps.extend(outdated.map(|index| Step::PutStandIn { service, index }));
    }
    let unwanted = managed.services.iter().position(|service| {
        let is_over = service.is_surplus_stand_in || (service.is_stand_in && outcome.handed_back);
        is_over && service.slices.is_empty() && service.private == PrivateService::Absent
    });
    if let Some(service) = unwanted {
        let cached_until = state.dns_caches.stale_until.filter(|_| outcome.handed_back);
        if cached_until.is_none_or(|until| timer.has_passed(until)) {
            steps.push(Step::DeleteStandIn { service });
        }
    }
    HeadlessWork { steps, dns_write }
}

fn next_dns_write<'a>(
    snapshot: &Snapshot,
    managed: &Managed<'a>,
    listing: Listing,
    state: &State,
) -> Option<SliceWrite<'a>> {
    let is_listed = |stand_in: &&StandIn| match listing {
        Listing::None => false,
        Listing::WithoutPods => {
            let mut pods = stand_in.listed_pods.iter();
            pods.all(|pod| state.outgoing_pods.contains(*pod))
        }
        Listing::All => true,
    };
    managed.headless.iter().find_map(|service| {
        let listed: Vec<_> = service.stand_ins.iter().filter(is_listed).collect();
        let families = service.families.iter();
        let wanted: Vec<_> = families
            .filter_map(|family| dns_slice(snapshot, service, *family, &listed))
            .collect();

        let mut slices = service.slices.iter();
        let surplus = slices.find(|slice| {
            wanted
                .iter()
                .all(|wanted| Some(wanted.family) != slice.family)
        });
        let exists = |wanted_slice: &WantedSlice| {
            service
                .slices
                .iter()
                .any(|slice| wanted_slice.matches(slice))
        };
        let missing = wanted.into_iter().find(|slice| !exists(slice));
        let deletion = surplus.map(|slice| SliceWrite::Delete(slice.name));
        missing.map(SliceWrite::Put).or(deletion)
    })
}

fn dns_slice<'a>(
    snapshot: &Snapshot,
    service: &HeadlessService<'a>,
    family: Family,
    stand_ins: &[&StandIn<'a>],
) -> Option<WantedSlice<'a>> {
    let endpoint = |stand_in: &&StandIn<'a>| {
        let mut addresses = stand_in.addresses.iter().copied();
        Some(Endpoint {
            address: addresses.find(|address| Family::of(*address) == family)?,
            state: EndpointState::Ready,
            hostname: stand_in.hostname,
            pod: None,
            node: None,
        })
    };
    // SRV records are made from these. A stand-in has the pods' own port numbers.
    let port = |port: &HeadlessPort<'a>| WantedPort {
        grant: PortGrant {
            name: port.declared.name,
            resolver_port: port.number,
        },
        app_protocol: port.declared.app_protocol,
    };

    let endpoints: Vec<_> = stand_ins.iter().filter_map(endpoint).collect();
    (!endpoints.is_empty()).then(|| WantedSlice {
        service: service.name,
        family,
        owned_by_elasti_service: !snapshot.metadata.deleting,
        ports: service.ports.iter().map(port).collect(),
        endpoints,
    })
}
