//! Everything that is known about one ElastiService at one moment: facts only, and no decisions.
//!
//! Any of it may be out of date, because it comes from watches. It borrows from their caches.

mod endpoint;
mod headless;
mod resolver;
mod service;
mod spec;

pub(crate) mod template;
mod workload;

pub use super::{keda::Keda, mode::Mode};
pub use crate::triggers::{JointReading, LastUse, TriggerEntry, Triggers};
pub use endpoint::{Endpoint, EndpointState, Family, PodRef};
pub use headless::{HeadlessPort, HeadlessService, StandIn};
pub use resolver::{Caller, Callers, Resolver, ResolverReport, ResolverUsage, Resolvers, Source};
pub use service::{
    LocalPolicy, PortGrant, PrivateService, Service, ServicePort, ServiceSpec, Slice, SliceOwner,
    Unsupported,
};
pub use spec::{Names, Spec, TargetRef};

pub use template::Template;
pub use workload::{
    AutoscalerMinimum, LatencyAutoscaler, MinimumSetting, PodId, ProbeFailure, Rollout, RunState,
    Suspension, WatchFailure, Workload,
};

use super::step::Step;
use crate::{application::needs::Standing, time::Time};
use jiff::Timestamp;
use std::time::Duration;

/// What [`decide`](crate::service::decide) is given.
#[derive(Clone, Debug, Default)]
pub struct Snapshot<'a> {
    /// The monotonic clock.
    pub now: Time,
    /// The wall clock, for schedules and for the times in annotations.
    pub wall_clock: Timestamp,
    /// The administrator's settings.
    pub installation: Installation<'a>,
    /// The ElastiService's metadata.
    pub metadata: Metadata,
    /// The ElastiService's spec.
    pub spec: Spec<'a>,
    /// The ElastiService's template.
    pub template: Template<'a>,
    /// Another ElastiService that has a better claim to an object which the spec names.
    pub rival: Option<Rival<'a>>,
    /// Why the operator has no room for it, if it has none. It then manages nothing.
    pub no_room: Option<&'a str>,
    /// A limit that it, or an object that it depends on, is over. The workload is then kept awake.
    pub over_limit: Option<&'a str>,
    /// The objects that it manages. For a while after an edit, these are not those of the spec.
    pub managed: Option<Managed<'a>>,
    /// What the rest of its application means for it, if it needs another or is needed.
    pub standing: Option<&'a Standing>,
    /// The resolver pods, and what they say of this ElastiService.
    pub resolvers: Resolvers<'a>,
    /// What its triggers have said.
    pub triggers: Triggers<'a>,
    /// How its own calls to the API server are going.
    pub writes: Writes<'a>,
}

/// The settings that all ElastiServices share.
#[derive(Clone, Copy, Debug, Default)]
pub struct Installation<'a> {
    /// How long the resolvers are published before a scale-down, so that every proxy knows them.
    pub settle_time: Duration,
    /// The age at which a trigger's reading no longer counts.
    pub reading_lifetime: Duration,
    /// How long a connection through a resolver may carry nothing and still keep a workload awake.
    pub quiet_connection_time: Duration,
    /// A sleep that a caller ends sooner than this has saved nothing.
    pub shortest_sleep: Duration,
    /// Whether each Service gets a private twin for the resolvers to dial.
    pub private_services: bool,
    /// Whether our endpoints carry a `targetRef` to the resolver's pod.
    pub endpoints_name_pods: bool,
    /// Elasti is being uninstalled, so every workload is to be handed back.
    pub releasing: bool,
    /// The namespace of the resolvers.
    pub resolver_namespace: &'a str,
    /// The name of the Service that selects them.
    pub resolver_service: &'a str,
}

/// What an ElastiService's metadata says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Metadata {
    /// The ElastiService has a deletion timestamp.
    pub deleting: bool,
    /// That deletion is to leave the objects that it owns.
    pub orphans_dependents: bool,
    /// The ElastiService's namespace is being deleted.
    pub namespace_terminating: bool,
    /// The ElastiService has our finalizer.
    pub has_finalizer: bool,
    /// The `awake-until` annotation.
    pub awake_until: Option<Timestamp>,
    /// The `sleep-asked` annotation.
    pub sleep_asked: Option<Timestamp>,
    /// That sleep is to happen although a trigger is busy.
    pub sleep_forced: bool,
}

/// An ElastiService with a better claim to a Service or a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rival<'a> {
    /// The rival's name.
    pub name: &'a str,
    /// The kind of the contested object.
    pub object_kind: &'a str,
    /// The name of the contested object.
    pub object_name: &'a str,
    /// The rival no longer wants the object, and is still handing it back.
    pub leaving: bool,
}

/// A workload and its Services.
#[derive(Clone, Debug, Default)]
pub struct Managed<'a> {
    /// Which objects they are.
    pub names: Names<'a>,
    /// Whether every watch on them has been read once. Until then the other fields mean nothing.
    pub synced: bool,
    /// Whether the watches on Services and EndpointSlices are working now.
    pub watches_current: bool,
    /// The API server has been away, and proxies may not be watching it again yet.
    pub proxies_may_lag: bool,
    /// Whether the resolvers' NetworkPolicies have yet to admit the callers of its Services.
    pub policy_pending: bool,
    /// Why they cannot be made to. The workload is then kept awake.
    pub policy_failure: Option<&'a str>,
    /// The workload.
    pub workload: Workload<'a>,
    /// The Services that the resolvers are published in: those of `names` that are not headless,
    /// and then the stand-ins that exist.
    pub services: Vec<Service<'a>>,
    /// The headless Services.
    pub headless: Vec<HeadlessService<'a>>,
}

impl Managed<'_> {
    pub(crate) fn all_stand_ins_exist(&self) -> bool {
        let mut stand_ins = self.headless.iter().flat_map(|service| &service.stand_ins);
        stand_ins.all(|stand_in| stand_in.is_current)
    }
}

/// The state of an actor's calls to the API server.
#[derive(Clone, Debug, Default)]
pub struct Writes<'a> {
    /// A call has been sent, and has not been answered.
    pub in_flight: bool,
    /// The steps that were tried and did not take effect.
    pub retrying: Vec<Retry<'a>>,
}

/// A step that will be tried again after a back-off.
#[derive(Clone, Copy, Debug)]
pub struct Retry<'a> {
    /// The step.
    pub step: Step,
    /// Why it failed. There is no error if it only lost a race with another write.
    pub error: Option<&'a str>,
}
