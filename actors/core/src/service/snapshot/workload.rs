//! The managed workload, its pods and its autoscaler.

use crate::{
    autoscaler::latency::Bounds,
    service::{
        data::{Consent, DataRisk},
        doze::{
            listing::{Footprint, PodSizes},
            record::FormerRequests,
        },
        keda::Keda,
    },
};
use std::{net::IpAddr, time::Duration};

/// A workload, of whatever kind.
#[derive(Clone, Debug, Default)]
pub struct Workload<'a> {
    /// Whether it runs.
    pub state: RunState,
    /// The workload's `generation`.
    pub generation: i64,
    /// The workload has changed, and only its scale subresource can say how.
    pub scale_outdated: bool,
    /// Why its kind cannot be watched.
    pub watch_failure: Option<WatchFailure<'a>>,
    /// The workload's pods that are ready and not terminating.
    pub ready_pods: Vec<PodId>,
    /// The addresses of all its pods, unless they are their nodes'.
    pub pod_addresses: Vec<IpAddr>,
    /// Why the pods of a workload that has no Service cannot be found.
    pub pods_unknown: Option<&'a str>,
    /// The ports of its Services that can wake it.
    pub ports: u16,
    /// How many of those have a ready pod.
    pub served_ports: u16,
    /// The ElastiService's annotation `former-replicas`.
    pub recorded_replicas: Option<i32>,
    /// The ElastiService's annotation `former-requests`, if that has any entry.
    pub former_requests: Option<&'a FormerRequests>,
    /// The sizes of its pods, while a plan asks for those.
    pub pod_sizes: Option<&'a PodSizes>,
    /// What its pods use, if the node agents are asked about them.
    pub footprints: &'a [Footprint],
    /// The workload sleeps by a patch.
    pub has_switch: bool,
    /// That patch asks another operator to stop its pods.
    pub has_operator: bool,
    /// Kubernetes has us as the manager of the switch, so an apply by the workload's owner would conflict.
    pub manages_switch: bool,
    /// For a kind that sleeps by a patch: whether that is in place, and whose it is.
    pub suspension: Suspension,
    /// During a wake: why no pod becomes ready, such as an image that cannot be pulled.
    pub start_failure: Option<&'a str>,
    /// During a wake: why a pod has no node yet. An autoscaler may be adding one, so that is no failure.
    pub awaited_node: Option<&'a str>,
    /// How long its last wake took.
    pub last_wake: Option<Duration>,
    /// Why the last start that failed gave no pod, as the status has it.
    pub earlier_start_failure: Option<&'a str>,
    /// What a sleep would lose.
    pub data_risk: Option<DataRisk>,
    /// A Service that leads only to its pods, and that the spec does not name.
    pub unlisted_service: Option<&'a str>,
    /// How far its latest pod template has been rolled out.
    pub rollout: Rollout,
    /// The fewest replicas that its HPA or ScaledObject allows.
    pub autoscaler_minimum: Option<AutoscalerMinimum<'a>>,
    /// The workload's KEDA ScaledObject.
    pub keda: Keda,
    /// The watch on that ScaledObject is failing, so a pause of ours could go unseen.
    pub keda_unreadable: bool,
    /// KubeElasti paused that ScaledObject, and the pause does not have our marker yet.
    pub keda_pause_inherited: bool,
    /// The latency autoscaler, if the spec has a valid one.
    pub latency: Option<LatencyAutoscaler<'a>>,
}

impl Workload<'_> {
    /// The risk to its data that keeps it up, unless `consent` covers that.
    pub(crate) fn unaccepted_risk(&self, consent: Consent) -> Option<DataRisk> {
        self.data_risk.filter(|risk| !consent.covers(*risk))
    }

    /// Whether KEDA, once it runs, takes the workload to zero while its own triggers are inactive.
    pub(crate) fn keda_scales_to_zero(&self) -> bool {
        self.autoscaler_minimum
            .is_some_and(|minimum| minimum.setting != MinimumSetting::Hpa && minimum.replicas == 0)
    }
}

/// The state of a switch such as a CronJob's `suspend`. Only our own marked change is ever undone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Suspension {
    /// The workload is running, we have suspended it, or it has no such switch.
    #[default]
    InOrder,
    /// Someone else has suspended it.
    ByOwner,
    /// Someone else has resumed it, and it still has our marker.
    StaleMarker,
}

/// Whether a wake would start the same pods that run now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rollout {
    /// Every pod is of the latest template.
    #[default]
    Complete,
    /// The workload's controller has not reported on its latest spec yet.
    Unobserved,
    /// Some pods are of an earlier template.
    Unfinished,
}

/// The lower limit of another autoscaler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AutoscalerMinimum<'a> {
    /// The name of the HPA or ScaledObject.
    pub name: &'a str,
    /// The field that sets it.
    pub setting: MinimumSetting,
    /// The field's value.
    pub replicas: i32,
}

/// The fields that set an autoscaler's lower limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MinimumSetting {
    /// An HPA's `minReplicas`.
    Hpa,
    /// A ScaledObject's `minReplicaCount`.
    KedaMinimum,
    /// A ScaledObject's `idleReplicaCount`.
    KedaIdle,
}

/// A number that tells one pod from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(pub u64);

/// Whether a workload runs. Only its target knows what stops it: no replicas, or a switch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum RunState {
    /// The workload cannot be read.
    Unknown,
    /// The workload does not exist.
    #[default]
    Missing,
    /// The workload asks for this many pods, and at least one.
    Running(i32),
    /// The workload asks for no pod, but still has one, or a Job that has not ended.
    Stopping,
    /// The workload asks for no pod, and has none.
    Stopped,
}

impl RunState {
    /// The state of a workload that asks for this many replicas, if it has no pod left over.
    pub fn of_replicas(replicas: i32) -> Self {
        match replicas {
            1.. => Self::Running(replicas),
            _ => Self::Stopped,
        }
    }

    /// Whether the workload asks for pods.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Running(_))
    }

    /// Whether the workload exists, and asks for no pod.
    pub fn is_off(self) -> bool {
        matches!(self, Self::Stopping | Self::Stopped)
    }

    /// Whether the workload exists, and can be read.
    pub fn is_known(self) -> bool {
        self.is_running() || self.is_off()
    }

    /// How many pods the workload is known to ask for.
    pub fn replicas(self) -> i32 {
        match self {
            Self::Running(replicas) => replicas,
            _ => 0,
        }
    }
}

/// Why a kind of workload cannot be watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchFailure<'a> {
    /// The cluster has no such kind with a scale subresource.
    UnknownKind,
    /// RBAC forbids it.
    Forbidden,
    /// Any other error.
    Other(&'a str),
}

/// The settings and surroundings of the latency autoscaler.
#[derive(Clone, Copy, Debug)]
pub struct LatencyAutoscaler<'a> {
    /// The autoscaler's thresholds and limits.
    pub bounds: Bounds,
    /// The path that it probes, without the leading slash.
    pub path: &'a str,
    /// Whether the Service has the port that it is to probe.
    pub port_exists: bool,
    /// How many ready pods serve that port.
    pub ready_pods: usize,
    /// Whether the HorizontalPodAutoscalers have been listed.
    pub hpas_synced: bool,
    /// The name of one that scales the same workload.
    pub hpa: Option<&'a str>,
    /// Why its latest probes measured nothing.
    pub failure: Option<ProbeFailure<'a>>,
}

/// An unbroken run of rounds in which the latency probes measured nothing.
#[derive(Clone, Copy, Debug)]
pub struct ProbeFailure<'a> {
    /// Why the first of them failed.
    pub cause: &'a str,
    /// How many there have been.
    pub rounds: usize,
}
