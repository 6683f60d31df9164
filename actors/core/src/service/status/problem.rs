//! The reasons of the `Ready` condition, and their wording. Scripts read the names: change none.
//!
//! Each message names the object, the cause and the fix.

use crate::{
    application::needs::BrokenNeed,
    service::{
        data::DataRisk,
        snapshot::{AutoscalerMinimum, MinimumSetting, Rival, TargetRef},
        step::Step,
    },
};
use std::fmt;

/// Why an ElastiService is not Ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "each variant's message, below, says what it means"
)]
pub enum Problem<'a> {
    Released,
    Conflict(Rival<'a>),
    RivalHandingBack(Rival<'a>),
    HandingBack,
    InvalidSpec {
        error: &'a str,
    },
    OverLimit {
        why: &'a str,
    },
    PolicyNotMirrored {
        why: &'a str,
    },
    WriteFailed {
        step: Step,
        error: &'a str,
    },
    TargetKindUnknown(TargetRef<'a>),
    TargetNotFound(TargetRef<'a>),
    TargetForbidden(TargetRef<'a>),
    TargetUnreadable {
        target: TargetRef<'a>,
        error: &'a str,
    },
    ReadingTarget(TargetRef<'a>),
    ServiceNotFound {
        service: &'a str,
    },
    UnsupportedService {
        service: &'a str,
        why: &'a str,
    },
    UnlistedService {
        service: &'a str,
    },
    DataAtRisk {
        target: TargetRef<'a>,
        risk: DataRisk,
    },
    NoResolverPort {
        service: &'a str,
        why: &'a str,
    },
    NoUsableResolver(ResolverService<'a>),
    ResolversLackFamily {
        service: &'a str,
        resolvers: ResolverService<'a>,
    },
    NodeLacksResolver {
        service: &'a str,
        node: &'a str,
    },
    AwaitingResolver,
    PodsUnreachable {
        service: &'a str,
        resolvers: ResolverService<'a>,
    },
    WakeFailed {
        why: &'a str,
    },
    StartFailed {
        why: Option<&'a str>,
    },
    AutoscalerMinimumTooLow {
        minimum: AutoscalerMinimum<'a>,
        wanted: i32,
    },
    WakeLoop(TargetRef<'a>),
    ScaledObjectNotFound {
        name: &'a str,
    },
    ScaledObjectPinned {
        name: &'a str,
    },
    ScaleFight(TargetRef<'a>),
    AutoscalerConflict {
        hpa: &'a str,
    },
    LatencyPortNotFound,
    LatencyUnknown {
        path: &'a str,
        cause: &'a str,
    },
    TriggerUnknown(TriggerMessage<'a>),
    PodsUnknown {
        target: TargetRef<'a>,
        why: &'a str,
    },
    BrokenNeed(&'a BrokenNeed),
    ApplyingTemplate,
    ReplacingObjects,
    TemplatesDisabled,
    NoTemplatePolicy,
    TemplateNotAdmitted,
    TemplateRefused {
        why: &'a str,
    },
    NotOurs {
        kind: &'a str,
        name: &'a str,
    },
}

/// The reason of the problems that pass by themselves.
const STARTING: &str = "Starting";

impl Problem<'_> {
    /// The condition's `reason`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::RivalHandingBack(_)
            | Self::HandingBack
            | Self::ReadingTarget(_)
            | Self::ApplyingTemplate
            | Self::ReplacingObjects
            | Self::AwaitingResolver => STARTING,
            Self::TemplatesDisabled => "TemplatesDisabled",
            Self::NoTemplatePolicy | Self::TemplateNotAdmitted => "TemplateNotAdmitted",
            Self::TemplateRefused { .. } => "TemplateRefused",
            Self::NotOurs { .. } => "NameTaken",
            Self::Released => "Released",
            Self::Conflict(_) => "Conflict",
            Self::InvalidSpec { .. } | Self::LatencyPortNotFound => "InvalidSpec",
            Self::OverLimit { .. } => "OverLimit",
            Self::PolicyNotMirrored { .. } => "PolicyNotMirrored",
            Self::WriteFailed { .. } => "WriteFailed",
            Self::TargetKindUnknown(_) | Self::TargetNotFound(_) => "TargetNotFound",
            Self::TargetForbidden(_) => "TargetForbidden",
            Self::TargetUnreadable { .. } => "TargetUnreadable",
            Self::ServiceNotFound { .. } => "ServiceNotFound",
            Self::UnsupportedService { .. } => "UnsupportedService",
            Self::UnlistedService { .. } => "UnlistedService",
            Self::DataAtRisk { .. } => "DataAtRisk",
            Self::NoResolverPort { .. } => "NoResolverPort",
            Self::NoUsableResolver(_)
            | Self::ResolversLackFamily { .. }
            | Self::NodeLacksResolver { .. } => "NoResolver",
            Self::PodsUnreachable { .. } => "PodsUnreachable",
            Self::WakeFailed { .. } | Self::StartFailed { .. } => "WakeFailed",
            Self::AutoscalerMinimumTooLow { .. } => "AutoscalerMinimumTooLow",
            Self::WakeLoop(_) => "WakeLoop",
            Self::ScaledObjectNotFound { .. } | Self::ScaledObjectPinned { .. } => {
                "KedaNotPausable"
            }
            Self::ScaleFight(_) => "ScaleFight",
            Self::AutoscalerConflict { .. } => "AutoscalerConflict",
            Self::LatencyUnknown { .. } => "LatencyUnknown",
            Self::TriggerUnknown(_) => "TriggerUnknown",
            Self::PodsUnknown { .. } => "PodsUnknown",
            Self::BrokenNeed(BrokenNeed { fault: None, .. }) => "DependencyNotFound",
            Self::BrokenNeed(_) => "DependencyNotReady",
        }
    }

    /// Whether it would keep a wake from giving callers a pod.
    pub(crate) fn stops_wake(&self) -> bool {
        matches!(
            self,
            Self::WriteFailed { .. }
                | Self::TargetKindUnknown(_)
                | Self::TargetNotFound(_)
                | Self::TargetForbidden(_)
                | Self::TargetUnreadable { .. }
                | Self::ServiceNotFound { .. }
                | Self::WakeFailed { .. }
                | Self::StartFailed { .. }
                | Self::ScaledObjectPinned { .. }
                | Self::PodsUnknown { .. }
        )
    }

    /// Whether a problem with this `reason` needs someone to fix it.
    pub fn needs_fixing(reason: &str) -> bool {
        reason != STARTING
    }
}

/// The condition's `message`.
impl fmt::Display for Problem<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Released => out.write_str(
                "Elasti has handed this workload back; it is managed again once an operator runs",
            ),
            Self::Conflict(Rival {
                name,
                object_kind,
                object_name,
                ..
            }) => write!(
                out,
                "the older ElastiService {name} also names {object_kind} {object_name}; \
                 delete or change one of the two"
            ),
            Self::RivalHandingBack(Rival {
                name,
                object_kind,
                object_name,
                ..
            }) => write!(
                out,
                "waiting for ElastiService {name} to hand back {object_kind} {object_name}"
            ),
            Self::HandingBack => {
                out.write_str("the former workload and Service are being handed back")
            }
            Self::InvalidSpec { error } => out.write_str(error),
            Self::OverLimit { why } => out.write_str(why),
            Self::PolicyNotMirrored { why } => write!(
                out,
                "its NetworkPolicies would not hold during a sleep, so it stays awake: {why}. \
                 The Helm value networkPolicy.mirror=false gives up that protection"
            ),
            Self::WriteFailed { step, error } => write!(out, "cannot {}: {error}", step.purpose()),
            Self::TargetKindUnknown(TargetRef {
                api_version, kind, ..
            }) => write!(
                out,
                "the cluster has no kind {kind} in {api_version} with a scale subresource; \
                 install its CRD, or correct spec.scaleTargetRef, \
                 or give the kind a recipe in the Helm value sleepRecipes"
            ),
            Self::TargetNotFound(TargetRef { kind, name, .. }) => write!(
                out,
                "{kind} {name} does not exist; create it, or correct spec.scaleTargetRef"
            ),
            Self::TargetForbidden(TargetRef {
                kind: "CronJob", ..
            }) => out.write_str(
                "the operator may not watch CronJobs; set the Helm value cronJobs.enabled",
            ),
            Self::TargetForbidden(TargetRef { kind, .. }) => write!(
                out,
                "the operator may not watch the kind {kind}; \
                 add it to the Helm value elastiController.extraScaleTargets"
            ),
            Self::TargetUnreadable { target, error } => {
                write!(
                    out,
                    "{} {} cannot be read: {error}",
                    target.kind, target.name
                )
            }
            Self::ReadingTarget(TargetRef { kind, name, .. }) => {
                write!(out, "reading {kind} {name}")
            }
            Self::ServiceNotFound { service } => write!(
                out,
                "Service {service} does not exist; create it, or correct spec.service or spec.otherServices"
            ),
            Self::UnsupportedService { service, why } => {
                write!(out, "Service {service} cannot be intercepted: {why}")
            }
            Self::UnlistedService { service } => write!(
                out,
                "Service {service} selects the same pods, and its callers would be refused while they sleep; \
                 add it to spec.otherServices"
            ),
            Self::DataAtRisk { target, risk } => write!(
                out,
                "{} {} {risk}; it stays up until that changes, or you set spec.sleep.discardData to true",
                target.kind, target.name
            ),
            Self::NoResolverPort { service, why } => {
                write!(out, "Service {service} has no resolver port: {why}")
            }
            Self::NoUsableResolver(ResolverService { namespace, name }) => write!(
                out,
                "no resolver is ready and heard from, so the workload is kept awake; \
                 look at the pods of Service {namespace}/{name}"
            ),
            Self::ResolversLackFamily { service, resolvers } => write!(
                out,
                "Service {service} has an address family that the resolvers lack; \
                 make Service {}/{} dual-stack",
                resolvers.namespace, resolvers.name
            ),
            Self::NodeLacksResolver { service, node } => write!(
                out,
                "Service {service} has a Local traffic policy, and its pod's node {node} has no ready resolver; \
                 check the resolvers' DaemonSet, and the Helm value elastiResolver.nodeSelector"
            ),
            Self::AwaitingResolver => {
                out.write_str("waiting for a resolver to listen on its ports")
            }
            Self::PodsUnreachable { service, resolvers } => write!(
                out,
                "a resolver cannot connect to the ready pods of Service {service}; \
                 if a NetworkPolicy covers them, let it admit the resolvers in namespace {}",
                resolvers.namespace
            ),
            Self::WakeFailed { why } => out.write_str(why),
            Self::StartFailed { why } => write!(
                out,
                "its last start gave no ready pod within the wake timeout: {}",
                why.unwrap_or("look at its pods' Events and logs, or raise spec.wake.timeout")
            ),
            Self::AutoscalerMinimumTooLow { minimum, wanted } => {
                let AutoscalerMinimum { name, replicas, .. } = minimum;
                let (kind, field, fix) = match minimum.setting {
                    MinimumSetting::Hpa => ("HorizontalPodAutoscaler", "minReplicas", "raise"),
                    MinimumSetting::KedaMinimum => ("ScaledObject", "minReplicaCount", "raise"),
                    MinimumSetting::KedaIdle => ("ScaledObject", "idleReplicaCount", "remove"),
                };
                write!(
                    out,
                    "{kind} {name} has {field} {replicas}, so it takes away pods that \
                     a minTargetReplicas of {wanted} asks for; {fix} {field}"
                )
            }
            Self::WakeLoop(TargetRef { kind, name, .. }) => write!(
                out,
                "a caller wakes {kind} {name} just after each sleep, so the next is put off; \
                 answer a monitor with spec.probeResponse, name its port in spec.wake.ignore.ports, \
                 or use a trigger that sees this caller"
            ),
            Self::ScaledObjectNotFound { name } => write!(
                out,
                "ScaledObject {name} cannot be found; create it, or correct spec.autoscaler"
            ),
            Self::ScaledObjectPinned { name } => write!(
                out,
                "ScaledObject {name} has a paused-replicas annotation that is not ours, \
                 so KEDA would undo any scaling; remove it"
            ),
            Self::ScaleFight(TargetRef {
                kind: "CronJob",
                name,
                ..
            }) => write!(
                out,
                "something resumes CronJob {name} after each sleep, so the next is put off; \
                 take `suspend` out of the manifest in Git"
            ),
            Self::ScaleFight(TargetRef { kind, name, .. }) => write!(
                out,
                "something scales {kind} {name} back up after each sleep, so the next is put off; \
                 take `replicas` out of the manifest in Git, or, in Argo CD, \
                 add /spec/replicas to ignoreDifferences"
            ),
            Self::AutoscalerConflict { hpa } => write!(
                out,
                "HorizontalPodAutoscaler {hpa} has the same target, \
                 so the latency autoscaler stands down; remove one"
            ),
            Self::LatencyPortNotFound => out.write_str(
                "spec.autoscaler.latency.port is no port of the Service; \
                 give the name or number of one",
            ),
            Self::LatencyUnknown { path, cause } => write!(
                out,
                "GET /{path} gives no latency, as {cause}; \
                 check spec.autoscaler.latency.path and port"
            ),
            Self::ApplyingTemplate => out.write_str("the objects of spec.template are being made"),
            Self::ReplacingObjects => out.write_str("the former Deployment of spec.template serves until all pods of the new one are ready"),
 Self::TemplatesDisabled => out.write_str(
                "spec.template is not run, since the Helm value templates.enabled is off; \
                 have it set, or remove the template",
            ),
            Self::NoTemplatePolicy => out.write_str(
                "spec.template is not run, since the admission policy for templates is missing; \
                 upgrade the Helm release to put it back",
            ),
            Self::TemplateNotAdmitted => out.write_str(
                "spec.template is not run, since it was stored before the admission policy for \
                 templates; change it in any way, or create the ElastiService again",
            ),
            Self::TemplateRefused { why } => {
                write!(
                    out,
                    "spec.template is refused, and what runs is left as it is: {why}"
                )
            }
            Self::NotOurs { kind, name } => write!(
                out,
                "{kind} {name} was not made from spec.template, and is left alone; \
                 delete it, choose another name, or remove the template"
            ),
            Self::TriggerUnknown(trigger) => trigger.fmt(out),
            Self::PodsUnknown { target, why } => write!(
                out,
                "the pods of {} {} cannot be found, as {why}; name a Service that selects them",
                target.kind, target.name
            ),
            Self::BrokenNeed(BrokenNeed { name, fault, wait }) => {
                match fault {
                    None => write!(
                        out,
                        "ElastiService {name} does not exist; create it, or correct spec.needs"
                    ),
                    Some(fault) => write!(
                        out,
                        "ElastiService {name}, which it needs, cannot be woken ({fault}); \
                         see `elasti why {name}`"
                    ),
                }?;
                out.write_str(match wait {
                    true => ". Until then this one does not start, because of `wait`",
                    false => ". This one is woken all the same",
                })
            }
        }
    }
}

/// The Service that selects the resolvers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResolverService<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
}

/// What one trigger said, with its place in the spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TriggerMessage<'a> {
    /// The trigger's place in `spec.triggers`.
    pub index: usize,
    /// The reading's reason.
    pub reason: &'a str,
    /// The reading's message.
    pub message: &'a str,
}

impl fmt::Display for TriggerMessage<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An error in the trigger's settings begins with its own place.
        if self.reason != crate::triggers::INVALID_TRIGGER {
            write!(out, "spec.triggers[{}]: ", self.index)?;
        }
        out.write_str(self.message)
    }
}
