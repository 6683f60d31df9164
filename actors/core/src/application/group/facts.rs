//! What is known of a group and its namespace: facts only, and no decisions.

use super::problem::GroupProblem;
use crate::service::{data::Storage, doze::policy::Depth, mode::Mode, phase::Phase};
use jiff::Timestamp;
use std::time::Duration;

/// What [`plan`](super::plan) is given.
#[derive(Clone, Debug, Default)]
pub struct GroupFacts<'a> {
    /// The wall clock.
    pub now: Timestamp,
    /// The installation runs the node agent.
    pub has_agent: bool,
    /// No group may put this namespace to sleep.
    pub is_protected: bool,
    /// Why some of the namespace cannot be seen.
    pub blind_spot: Option<GroupProblem>,
    /// How many groups of the namespace are older.
    pub older_groups: usize,
    /// The group is being deleted.
    pub is_deleting: bool,
    /// Why its spec cannot be followed.
    pub spec_error: Option<String>,
    /// Why its `mode` annotation cannot be.
    pub mode_error: Option<String>,
    /// Why its last writes have failed.
    pub write_failure: Option<&'a str>,
    /// The mode in force.
    pub mode: Mode,
    /// `spec.entrances`.
    pub entrances: Vec<String>,
    /// `spec.startFirst`.
    pub start_first: Vec<String>,
    /// `spec.sleep.discardData`.
    pub discards_data: bool,
    /// `spec.sleep.depth`.
    pub depth: Depth,
    /// `spec.triggers` has any.
    pub names_trigger: bool,
    /// How long a pod may take to start.
    pub wake_timeout: Duration,
    /// Everything in the namespace that has pods, but for Jobs, in a stable order.
    pub workloads: Vec<Candidate<'a>>,
    /// Every Service in it that is not ours.
    pub services: Vec<ServiceFacts<'a>>,
    /// Its Jobs that have not ended, and are not suspended.
    pub jobs: Vec<JobFacts<'a>>,
    /// The ElastiServices that the group has written.
    pub written: Vec<&'a str>,
}

impl GroupFacts<'_> {
    /// Whether only the kubelets' figures could tell that it is idle. Those would cut quiet work, so it only dozes.
    pub fn lacks_trigger(&self) -> bool {
        !self.has_agent && !self.names_trigger
    }
}

/// A workload.
#[derive(Clone, Debug, Default)]
pub struct Candidate<'a> {
    /// Such as `Deployment`.
    pub kind: &'a str,
    /// The workload's name.
    pub name: &'a str,
    /// What its kind means for the order of sleep.
    pub nature: Nature,
    /// The group's selector matches it.
    pub is_selected: bool,
    /// An older group whose selector does too.
    pub older_group: Option<&'a str>,
    /// What its `exclude` label or annotation says.
    pub exclude: Option<bool>,
    /// Whether a sleep would lose its data.
    pub storage: Storage,
    /// The workload is at zero replicas, or is suspended and bears no mark of ours.
    pub is_stopped: bool,
    /// KEDA may take it to zero.
    pub may_be_scaled_to_zero: bool,
    /// The kind and name of what owns it.
    pub owner: Option<&'a str>,
    /// One of its containers is a well-known tunnel.
    pub is_tunnel: bool,
    /// The workload's labels or its pod template are too large to be read.
    pub is_too_large: bool,
    /// Who has an ElastiService for it.
    pub manager: Manager,
    /// The name that this has, or would have.
    pub elasti_service: String,
    /// The hashes of the labels that its template or its recipe gives its pods.
    pub pod_labels: Vec<u64>,
    /// The Services that lead to one of the pods that it has now.
    pub live_services: Vec<&'a str>,
    /// The Services that its ElastiService names.
    pub named_services: Vec<&'a str>,
    /// What the statuses say of it.
    pub state: MemberState<'a>,
}

impl Candidate<'_> {
    /// Whether it is the workload that someone means by `db` or `statefulset/db`.
    pub(super) fn is_called(&self, text: &str) -> bool {
        let (kind, name) = text.split_once('/').unwrap_or((self.kind, text));
        let singular = kind.strip_suffix(['s', 'S']).unwrap_or(kind);
        name == self.name
            && [kind, singular]
                .iter()
                .any(|given| given.eq_ignore_ascii_case(self.kind))
    }

    /// Whether its pods have all of these labels. No labels select nothing.
    pub(super) fn is_selected_by(&self, labels: &[u64]) -> bool {
        !labels.is_empty() && labels.iter().all(|label| self.pod_labels.contains(label))
    }
}

/// What a kind of workload is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nature {
    /// A Deployment or a Rollout.
    #[default]
    Stateless,
    /// A StatefulSet.
    Stateful,
    /// A kind that has a sleep recipe. Its own operator makes its pods, perhaps through other workloads.
    Operated,
    /// A CronJob.
    Scheduled,
    /// A kind that groups do not take, such as a DaemonSet or a bare pod.
    Other,
}

/// Who has an ElastiService for a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Manager {
    /// Nobody.
    #[default]
    Nobody,
    /// Nobody, and the name that a group would give one is too long or is taken.
    NameUnusable,
    /// This group, or one that is handing it back.
    Group,
    /// Someone has written one.
    User,
}

/// What a workload's ElastiService, and its group's stored status, say of it.
#[derive(Clone, Debug, Default)]
pub struct MemberState<'a> {
    /// The workload's phase.
    pub phase: Option<Phase>,
    /// When that began.
    pub phase_since: Option<Timestamp>,
    /// It has lost its pods without having been asleep.
    pub is_outage: bool,
    /// Its `Ready` condition.
    pub ready: Option<Claim>,
    /// Its `Asleep` condition.
    pub asleep: Option<Claim>,
    /// An outside caller has been seen at its pods, now or earlier.
    pub has_had_caller: bool,
    /// A hash of its pod template.
    pub revision: Option<&'a str>,
    /// The hash that the group's status has, if that lists it as a member.
    pub recorded_revision: Option<Option<&'a str>>,
}

impl MemberState<'_> {
    pub(super) fn has_reason(&self, reason: crate::Reason) -> bool {
        self.asleep
            .as_ref()
            .is_some_and(|claim| claim.reason == reason.name())
    }
}

/// What a condition says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// Its `status`.
    pub is_true: bool,
    /// Its `reason`.
    pub reason: String,
    /// Its `message`.
    pub message: String,
}

/// A Service.
#[derive(Clone, Debug, Default)]
pub struct ServiceFacts<'a> {
    /// The Service's name.
    pub name: &'a str,
    /// The hashes of its selector's terms.
    pub selector: Vec<u64>,
    /// Its TCP ports.
    pub ports: Vec<PortFacts<'a>>,
    /// An Ingress or a route leads to it, or its type is LoadBalancer or NodePort.
    pub is_exposed: bool,
    /// The Service has no cluster IP.
    pub is_headless: bool,
    /// Why it cannot be intercepted, and the fix.
    pub unsupported: Option<&'a str>,
}

/// A port of a Service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortFacts<'a> {
    /// The port's name, which may be empty.
    pub name: &'a str,
    /// Its number.
    pub number: u16,
    /// The number that it leads to.
    pub number_on_pod: u16,
    /// It is named as a metrics port.
    pub is_for_metrics: bool,
    /// The group's `wake.ignore.ports` names it.
    pub is_ignored: bool,
}

/// A Job.
#[derive(Clone, Copy, Debug)]
pub struct JobFacts<'a> {
    /// The Job's name.
    pub name: &'a str,
    /// When it was created or resumed.
    pub began: Timestamp,
    /// One of its pods is running.
    pub is_running: bool,
}
