//! Why a group leaves a workload out, and why it is not Ready. Scripts read the names: change none.

use crate::service::data::DataRisk;
use std::fmt;

/// Why a workload that a group selects is no member of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "each variant's message, below, says what it means"
)]
pub enum LeftOut<'a> {
    Excluded,
    OlderGroup(&'a str),
    Controlled(&'a str),
    PartOf { kind: &'a str, name: &'a str },
    OtherKind,
    Tunnel,
    StuckJob,
    MayLoseData(DataRisk),
    Stopped,
    TooLarge,
    NameUnusable,
    UnsupportedService { service: &'a str, why: &'a str },
    TooManyServices,
    SharesService { kind: &'a str, name: &'a str },
    NoEntrance,
}

impl fmt::Display for LeftOut<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LABEL: &str = "elasti.truefoundry.com/exclude";
        match *self {
            Self::Excluded => write!(out, "it has the label or annotation {LABEL}"),
            Self::OlderGroup(name) => write!(out, "the older ElastiGroup {name} selects it too"),
            Self::Controlled(controller) => write!(
                out,
                "it is controlled by {controller}, which would undo each sleep"
            ),
            Self::PartOf { kind, name } => write!(out, "it is part of {kind} {name}, and sleeps if that does"),
            Self::OtherKind => out.write_str("groups do not take its kind, so it stays up"),
            Self::Tunnel => out.write_str("it runs a tunnel, and visitors could not wake the group without that"),
            Self::StuckJob => out.write_str(
                "it has no running pod and is older than wake.timeout, so it keeps nothing awake; see its Events",
            ),
            Self::MayLoseData(risk) => write!(out, "it {risk}; if that is fine, label it {LABEL}=false"),
            Self::Stopped => {
                out.write_str("someone else has scaled it to zero or suspended it; start it to have it join")
            }
            Self::TooLarge => out.write_str(
                "its labels are over 16 KiB, or its pod template is over 128 KiB; write an ElastiService for it",
            ),
            Self::NameUnusable => out.write_str(
                "the name of its ElastiService would be too long, or is taken; write one for it",
            ),
            Self::UnsupportedService { service, why } => {
                write!(out, "Service {service} cannot be intercepted: {why}")
            }
            Self::TooManyServices => out.write_str("over 17 Services select its pods; remove some"),
            Self::SharesService { kind, name } => write!(
                out,
                "it shares a Service with {kind} {name}, which the group does not put to sleep"
            ),
            Self::NoEntrance => out.write_str("the group has no entrance"),
        }
    }
}

/// Why a group is not Ready, other than that one of its members is not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "each variant's message, below, says what it means"
)]
pub enum GroupProblem {
    ProtectedNamespace,
    InvalidSpec(String),
    OverLimit(String),
    WriteFailed(String),
    NoEntrance,
    NoTrigger,
    /// The operator may not list this kind, so it cannot tell what the namespace has.
    Forbidden {
        kind: String,
    },
    /// A member is not awake, and the operator is no longer set up to wake its kind.
    MemberStranded {
        kind: String,
        name: String,
    },
    EntranceNotFound(String),
    StartFirstNotFound(String),
}

impl GroupProblem {
    /// The condition's `reason`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ProtectedNamespace => "ProtectedNamespace",
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::OverLimit(_) => "OverLimit",
            Self::WriteFailed(_) => "WriteFailed",
            Self::NoEntrance => "NoEntrance",
            Self::NoTrigger => "NoTrigger",
            Self::Forbidden { .. } | Self::MemberStranded { .. } => "TargetForbidden",
            Self::EntranceNotFound(_) => "EntranceNotFound",
            Self::StartFirstNotFound(_) => "DependencyNotFound",
        }
    }
}

/// The condition's `message`.
impl fmt::Display for GroupProblem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ProtectedNamespace => out.write_str(
                "no group may put kube-system or Elasti's own namespace to sleep; \
                 write an ElastiService for each workload that may",
            ),
            Self::InvalidSpec(why) | Self::OverLimit(why) | Self::WriteFailed(why) => {
                out.write_str(why)
            }
            Self::NoEntrance => out.write_str(
                "no Ingress, route, LoadBalancer or NodePort leads to a member, so everything \
                 stays awake; with the node agent, call it once, or else name the Service that people call in spec.entrances",
            ),
            Self::NoTrigger => out.write_str(
                "it names no trigger and no node agent runs, so nothing can tell that a sleep would cut no work, and it \
                 only dozes; set the Helm value agent.enabled, or accept that long requests and quiet sessions \
                 are cut, and put {type: traffic} in spec.triggers or in the Helm value groups.defaults.triggers",
            ),
            Self::Forbidden { kind } => write!(out,
                "the operator may not list the kind {kind}, so its members stay as they are; \
                 upgrade the Helm release to put its roles back"),
            Self::MemberStranded { kind, name } => write!(out,
                "{kind} {name} is not awake, and the operator can no longer wake that kind; turn the Helm \
                 value cronJobs.enabled or its entry in sleepRecipes back on, and then off with Helm's hooks"),
 Self::EntranceNotFound(name) => write!(
                out,
                "spec.entrances names {name}, which is no Service of a member; \
                 correct it, or see status.members for why its workload is left out"
            ),
            Self::StartFirstNotFound(name) => write!(
                out,
                "spec.startFirst names {name}, which is no member; \
                 correct it, or see status.members for why it is left out"
            ),
        }
    }
}
