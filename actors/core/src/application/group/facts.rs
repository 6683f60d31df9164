//! What is known of a group's namespace: facts only, and no decisions.

use crate::service::data::DataRisk;

/// What [`lay_out`](super::lay_out) is given.
#[derive(Clone, Debug, Default)]
pub struct GroupFacts<'a> {
    /// `spec.entrances`.
    pub entrances: Vec<String>,
    /// `spec.startFirst`.
    pub start_first: Vec<String>,
    /// `spec.sleep.discardData`.
    pub discards_data: bool,
    /// The group would put its members to sleep, but it names no trigger and there is no node agent.
    pub lacks_trigger: bool,
    /// Every workload in the namespace, in a stable order.
    pub workloads: Vec<Candidate<'a>>,
    /// Every Service in it that is not ours.
    pub services: Vec<ServiceFacts<'a>>,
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
    /// Why a sleep may lose its data.
    pub data_risk: Option<DataRisk>,
    /// The workload is at zero replicas or suspended, and bears no mark of ours.
    pub is_stopped: bool,
    /// The kind and name of what controls it, unless its own kind has a recipe.
    pub controller: Option<&'a str>,
    /// The workload's labels or its pod template are too large to be read.
    pub is_too_large: bool,
    /// Who has an ElastiService for it.
    pub manager: Manager,
    /// The indices of the Services that select its pods.
    pub services: Vec<usize>,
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
}

/// What a kind of workload is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nature {
    /// A Deployment or a Rollout.
    #[default]
    Stateless,
    /// A StatefulSet, or a kind that has a sleep recipe.
    Stateful,
    /// A CronJob.
    Scheduled,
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

/// A Service.
#[derive(Clone, Debug, Default)]
pub struct ServiceFacts<'a> {
    /// The Service's name.
    pub name: &'a str,
    /// An Ingress or a route leads to it, or its type is LoadBalancer or NodePort.
    pub is_exposed: bool,
    /// The Service has no cluster IP.
    pub is_headless: bool,
    /// Each of its ports is named as a metrics port.
    pub is_for_metrics: bool,
    /// Why it cannot be intercepted, and the fix.
    pub unsupported: Option<&'a str>,
}
