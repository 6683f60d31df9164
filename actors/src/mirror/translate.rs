//! Whom a namespace's NetworkPolicies admit to one port of one workload, said so that it holds in
//! another namespace. It is a pure function of the objects.

use elasti_watch::{PodIdentity, Service};
use k8s_openapi::{
    api::networking::v1::{NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use std::collections::BTreeMap;

const NAMESPACE_LABEL: &str = "kubernetes.io/metadata.name";
/// Controllers add these to pods, so a template does not tell their values.
const PER_POD_LABELS: [&str; 5] = [
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

/// Who may connect.
#[derive(Clone, Debug, PartialEq)]
pub enum Admitted {
    /// Anyone.
    Everyone,
    /// These peers, each with its namespace spelled out. The list may be empty.
    Only(Vec<NetworkPolicyPeer>),
}

/// A workload's pods, which may not exist while it sleeps.
pub struct Pods<'a> {
    /// The pods' namespace.
    pub namespace: &'a str,
    /// What is known of them.
    pub identity: &'a PodIdentity,
    /// That comes from a pod template, and not only from a Service's selector.
    pub has_template: bool,
}

/// What a policy depends on that cannot be known without a pod.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unknown {
    /// A label of its `podSelector`.
    #[error(
        "a policy selects pods by the label {0}, which neither a pod template nor the Service tells; select them by another"
    )]
    Label(String),
    /// A port's name or number.
    #[error(
        "a policy and the Service do not both give a port by number, and there is no pod template to match them; use numbers"
    )]
    Port,
}

/// What is known of the pods behind a Service. They have the labels that it selects, whoever adds those.
pub(crate) fn identity_behind(service: &Service, template: Option<&PodIdentity>) -> PodIdentity {
    let mut identity = template.cloned().unwrap_or_default();
    let selected = service.selector.iter();
    identity
        .labels
        .extend(selected.map(|(name, value)| (name.to_string(), value.to_string())));
    identity
}

impl Pods<'_> {
    /// Whom `policies` admit to the pods' port that a Service's `targetPort` names.
    pub fn admitted<'a>(
        &self,
        policies: impl Iterator<Item = &'a NetworkPolicySpec>,
        target: &IntOrString,
    ) -> Result<Admitted, Unknown> {
        let mut peers: Option<Vec<NetworkPolicyPeer>> = None;
        for policy in policies {
            if !covers_ingress(policy) || !self.are_selected_by(policy.pod_selector.as_ref())? {
                continue;
            }
            let peers = peers.get_or_insert_default();
            for rule in policy.ingress.iter().flatten() {
                if !self.is_among(target, rule.ports.as_deref().unwrap_or_default())? {
                    continue;
                }
                match rule.from.as_deref().unwrap_or_default() {
                    [] => return Ok(Admitted::Everyone),
                    from => peers.extend(from.iter().map(|peer| self.spell_out(peer))),
                }
            }
        }
        Ok(peers.map_or(Admitted::Everyone, Admitted::Only))
    }

    pub(super) fn are_selected_by(
        &self,
        selector: Option<&LabelSelector>,
    ) -> Result<bool, Unknown> {
        let label = |name: &str| match self.identity.labels.get(name) {
            None if !self.has_template || PER_POD_LABELS.contains(&name) => {
                Err(Unknown::Label(name.into()))
            }
            value => Ok(value),
        };
        selector.map_or(Ok(true), |selector| selects(selector, label))
    }

    pub(super) fn is_among(
        &self,
        target: &IntOrString,
        ports: &[NetworkPolicyPort],
    ) -> Result<bool, Unknown> {
        let number = |port: &IntOrString| match port {
            IntOrString::Int(number) => Ok(Some(*number)),
            IntOrString::String(_) if !self.has_template => Err(Unknown::Port),
            IntOrString::String(name) => Ok(self.identity.named_ports.get(name).copied()),
        };
        let is_tcp =
            |port: &&NetworkPolicyPort| port.protocol.as_deref().is_none_or(|name| name == "TCP");
        for port in ports.iter().filter(is_tcp) {
            let Some(first) = port.port.as_ref().filter(|first| *first != target) else {
                return Ok(true);
            };
            if let (Some(first), Some(target)) = (number(first)?, number(target)?)
                && (first..=port.end_port.unwrap_or(first)).contains(&target)
            {
                return Ok(true);
            }
        }
        Ok(ports.is_empty())
    }

    /// A peer that names no namespace means the policy's own.
    fn spell_out(&self, peer: &NetworkPolicyPeer) -> NetworkPolicyPeer {
        let mut peer = peer.clone();
        if peer.ip_block.is_none() {
            peer.namespace_selector
                .get_or_insert_with(|| only_namespace(self.namespace));
        }
        peer
    }
}

/// The selector of one namespace.
pub fn only_namespace(name: &str) -> LabelSelector {
    let labels = BTreeMap::from([(NAMESPACE_LABEL.into(), name.into())]);
    LabelSelector {
        match_labels: Some(labels),
        match_expressions: None,
    }
}

pub(crate) fn covers_egress(policy: &NetworkPolicySpec) -> bool {
    policy
        .policy_types
        .iter()
        .flatten()
        .any(|type_| type_ == "Egress")
}

pub(crate) fn covers_ingress(policy: &NetworkPolicySpec) -> bool {
    let types = policy.policy_types.as_deref().unwrap_or_default();
    types.is_empty() || types.iter().any(|type_| type_ == "Ingress")
}

/// Whether a selector matches. One term that fails decides that, whatever others are unknown.
pub fn selects<'a>(
    selector: &LabelSelector,
    label: impl Fn(&str) -> Result<Option<&'a String>, Unknown>,
) -> Result<bool, Unknown> {
    let equalities = selector.match_labels.iter().flatten();
    let equalities = equalities.map(|(name, wanted)| Ok(label(name)? == Some(wanted)));
    let expressions = selector.match_expressions.iter().flatten().map(|term| {
        let value = label(&term.key)?;
        let is_listed = term
            .values
            .iter()
            .flatten()
            .any(|listed| Some(listed) == value);
        Ok(match term.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            _ => value.is_none(),
        })
    });

    let mut outcome = Ok(true);
    for term in equalities.chain(expressions) {
        match term {
            Ok(true) => {}
            Ok(false) => return Ok(false),
            unknown => outcome = unknown,
        }
    }
    outcome
}
