//! What only a namespace's pods can tell: the labels that they get at run time, the kinds that no
//! watch covers, and whether a Job has begun. They are listed, and only the conclusions are kept.

use super::view::NamespaceView;
use crate::cluster::{ApiClient, Error, pods, slices};
use elasti_watch::{label_hash, text::brief};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
};

/// The most owners of pods in one namespace.
const MAX_OWNERS: usize = 1000;
/// The labels by which a Deployment and a Rollout name their ReplicaSets.
const REVISION_LABELS: [&str; 2] = ["pod-template-hash", "rollouts-pod-template-hash"];

/// A kind and a name.
pub(super) type Owner = (String, String);

/// The pods of each owner. A pod with none is its own.
#[derive(Default, PartialEq)]
pub(super) struct PodFindings {
    pub(super) owners: BTreeMap<Owner, OwnersPods>,
    pub(super) has_too_many: bool,
}

#[derive(Default, PartialEq)]
pub(super) struct OwnersPods {
    /// The Services that lead to any of them.
    pub(super) services: BTreeSet<String>,
    /// The group's selector matches one.
    pub(super) is_selected: bool,
    pub(super) is_running: bool,
}

/// What the pods are compared with. A listing outlives the view that this is taken from.
pub(super) struct PodSearch {
    pub(super) namespace: String,
    group_selector: Selector,
    /// Each Service's name, and the hashes of its selector's terms.
    services: Vec<(String, Vec<u64>)>,
    /// The objects that have a sleep recipe, and the hashes of their pods' labels.
    operated: Vec<(Owner, Vec<u64>)>,
}

impl PodSearch {
    pub(super) fn new(view: &NamespaceView, group_selector: Selector) -> Self {
        let services = view.services.iter();
        let operated = view
            .workloads
            .iter()
            .filter(|workload| workload.recipe.is_some());
        Self {
            namespace: view.namespace.into(),
            group_selector,
            services: services
                .map(|(name, service)| (name.to_string(), service.term_hashes(view.namespace)))
                .collect(),
            operated: operated
                .map(|workload| (workload.owner(), workload.pod_labels(view.namespace)))
                .collect(),
        }
    }

    pub(super) async fn run(self, client: ApiClient) -> Result<PodFindings, Error> {
        // Whoever writes the endpoints of a Service that has no selector may point them at a member's pods.
        let unselecting = self.services.iter().filter(|(_, terms)| terms.is_empty());
        let unselecting: BTreeSet<_> = unselecting.map(|(name, _)| name.as_str()).collect();
        let written = match unselecting.is_empty() {
            true => HashMap::new(),
            false => slices::addresses_of(&client, &self.namespace, &unselecting).await?,
        };
        let mut findings = PodFindings::default();
        let add = |pod: Pod| self.add(&pod, &written, &mut findings);
        pods::survey(&client, &self.namespace, add).await?;
        Ok(findings)
    }

    fn add(&self, pod: &Pod, written: &HashMap<IpAddr, String>, findings: &mut PodFindings) {
        if pod.metadata.deletion_timestamp.is_some() {
            return;
        }
        let labels = pod.labels().iter();
        let labels: Vec<_> = labels
            .map(|(name, value)| label_hash(&self.namespace, name, value))
            .collect();
        let has_all =
            |terms: &[u64]| !terms.is_empty() && terms.iter().all(|term| labels.contains(term));
        let operated = self.operated.iter().find(|(_, terms)| has_all(terms));
        let owner = operated.map_or_else(|| owner_of(pod), |(owner, _)| owner.clone());
        if findings.owners.len() >= MAX_OWNERS && !findings.owners.contains_key(&owner) {
            findings.has_too_many = true;
            return;
        }

        let status = pod.status.clone().unwrap_or_default();
        let is_on_host_network = pod
            .spec
            .as_ref()
            .is_some_and(|spec| spec.host_network == Some(true));
        let addresses = status
            .pod_ips
            .iter()
            .flatten()
            .filter(|_| !is_on_host_network);
        let by_address = addresses.filter_map(|address| written.get(&address.ip.parse().ok()?));
        let selecting = self.services.iter().filter(|(_, terms)| has_all(terms));
        let found = findings.owners.entry(owner).or_default();
        found
            .services
            .extend(selecting.map(|(name, _)| name).chain(by_address).cloned());
        found.is_selected |= self.group_selector.matches(pod.labels());
        found.is_running |= is_running(pod);
    }
}

fn owner_of(pod: &Pod) -> Owner {
    let Some(owner) = pod.owner_references().first() else {
        return ("Pod".into(), pod.name_any());
    };
    let of_replica_set = |(kind, label): (&str, &str)| {
        let name = owner
            .name
            .strip_suffix(pod.labels().get(label)?)?
            .strip_suffix('-')?;
        (owner.kind == "ReplicaSet").then(|| (kind.into(), brief(name)))
    };
    let mut kinds = ["Deployment", "Rollout"].into_iter().zip(REVISION_LABELS);
    kinds
        .find_map(of_replica_set)
        .unwrap_or_else(|| (brief(&owner.kind), brief(&owner.name)))
}

/// A sidecar runs even while the container that it serves cannot be started.
fn is_running(pod: &Pod) -> bool {
    let status = pod.status.clone().unwrap_or_default();
    let runs = |container: &ContainerStatus| {
        container
            .state
            .as_ref()
            .is_some_and(|state| state.running.is_some())
    };
    let init_containers = pod
        .spec
        .iter()
        .flat_map(|spec| spec.init_containers.iter().flatten());
    let mut init = init_containers.zip(status.init_container_statuses.iter().flatten());
    init.any(|(container, status)| container.restart_policy.is_none() && runs(status))
        || (status.phase.as_deref() == Some("Running")
            && status.container_statuses.iter().flatten().any(runs))
}
