//! Finds an egress policy under which a pod can call a workload of its own namespace while that is
//! awake, but could not call the resolvers while it sleeps.
//!
//! Other namespaces' policies are not read, or their tenants could keep anyone's workload awake.

use super::translate::{Pods, Unknown, covers_egress, only_namespace, selects};
use elasti_watch::{NetworkPolicy, PodIdentity};
use k8s_openapi::{
    api::networking::v1::{NetworkPolicyPeer, NetworkPolicySpec},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use std::rc::Rc;

/// One port of some pods.
pub(super) struct Destination<'a> {
    pub(super) pods: &'a Pods<'a>,
    pub(super) port: &'a IntOrString,
}

/// The resolvers, as far as a policy in another namespace can be matched with them.
pub(super) fn resolver_identity(base: &NetworkPolicySpec) -> PodIdentity {
    let labels = base
        .pod_selector
        .as_ref()
        .and_then(|selector| selector.match_labels.clone());
    PodIdentity {
        labels: labels.unwrap_or_default(),
        ..PodIdentity::default()
    }
}

/// The name of such a policy, if there is one.
pub(super) fn cutting_policy<'a>(
    policies: &'a [Rc<NetworkPolicy>],
    workload: &Destination,
    resolvers: &Destination,
) -> Option<&'a str> {
    let home = workload.pods.namespace;
    let specs = policies
        .iter()
        .filter_map(|policy| Some((&policy.name, policy.spec.as_ref().ok()?)));
    let egress: Vec<_> = specs.filter(|(_, spec)| covers_egress(spec)).collect();
    let opening: Vec<_> = egress
        .iter()
        .filter(|(_, spec)| resolvers.may_be_allowed_by(spec, home))
        .collect();
    let is_rescued = |callers: &NetworkPolicySpec| {
        opening
            .iter()
            .any(|(_, spec)| selects_all(spec) || spec.pod_selector == callers.pod_selector)
    };
    let mut calling = egress
        .iter()
        .filter(|(_, spec)| workload.may_be_allowed_by(spec, home));
    calling
        .find(|(_, spec)| !is_rescued(spec))
        .map(|(name, _)| name.as_str())
}

fn selects_all(policy: &NetworkPolicySpec) -> bool {
    policy
        .pod_selector
        .as_ref()
        .is_none_or(|selector| *selector == LabelSelector::default())
}

impl Destination<'_> {
    /// Whether a policy of the namespace `home` lets its pods call this. What cannot be known, such as
    /// a namespace's other labels, is taken to match.
    fn may_be_allowed_by(&self, policy: &NetworkPolicySpec, home: &str) -> bool {
        policy.egress.iter().flatten().any(|rule| {
            let peers = rule.to.as_deref().unwrap_or_default();
            self.pods
                .is_among(self.port, rule.ports.as_deref().unwrap_or_default())
                != Ok(false)
                && (peers.is_empty() || peers.iter().any(|peer| self.may_be(peer, home)))
        })
    }

    /// An `ipBlock` is for addresses outside the cluster, and some network plugins match no pod with one.
    fn may_be(&self, peer: &NetworkPolicyPeer, home: &str) -> bool {
        let namespace = only_namespace(self.pods.namespace)
            .match_labels
            .unwrap_or_default();
        let label = |name: &str| {
            namespace
                .get(name)
                .map(Some)
                .ok_or(Unknown::Label(name.into()))
        };
        let is_in_namespace = match &peer.namespace_selector {
            Some(selector) => selects(selector, label) != Ok(false),
            None => home == self.pods.namespace,
        };
        peer.ip_block.is_none()
            && is_in_namespace
            && self.pods.are_selected_by(peer.pod_selector.as_ref()) != Ok(false)
    }
}
