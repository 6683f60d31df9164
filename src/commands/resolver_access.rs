//! Whether a namespace's NetworkPolicies keep the resolvers from a Service's pods, and the policy
//! that would let them in.

use elasti_actors::network_policy::{Admitted, Pods, only_namespace, selects};
use elasti_crds::names::ROLLOUT_REVISION_LABEL;
use elasti_watch::PodIdentity;
use k8s_openapi::{
    api::{
        core::v1::ServiceSpec,
        networking::v1::{NetworkPolicyPeer, NetworkPolicySpec},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(super) struct Question<'a> {
    pub(super) namespace: &'a str,
    pub(super) elasti_namespace: &'a str,
    pub(super) service_name: &'a str,
    pub(super) service: &'a ServiceSpec,
    /// The workload's pod template.
    pub(super) template: &'a Value,
    /// The specs of the namespace's policies.
    pub(super) policies: Vec<Value>,
}

/// The policy to add, unless the resolvers are surely admitted to every port already.
pub(super) fn needed_policy(question: &Question) -> Option<Value> {
    let resolvers = BTreeMap::from([("app".to_owned(), "elasti-resolver".to_owned())]);
    let home = only_namespace(question.elasti_namespace);
    let matches = |selector: &Option<LabelSelector>, labels: &BTreeMap<String, String>| {
        selector
            .iter()
            .all(|selector| selects(selector, |name| Ok(labels.get(name))) == Ok(true))
    };
    let is_resolver = |peer: &NetworkPolicyPeer| {
        let home_labels = home.match_labels.clone().unwrap_or_default();
        peer.ip_block.is_none()
            && matches(&peer.namespace_selector, &home_labels)
            && matches(&peer.pod_selector, &resolvers)
    };

    let decode = |spec: &Value| serde_json::from_value(spec.clone()).ok();
    let policies: Vec<NetworkPolicySpec> = question.policies.iter().filter_map(decode).collect();
    let identity = PodIdentity::of_template(question.template).unwrap_or_default();
    let pods = Pods {
        namespace: question.namespace,
        identity: &identity,
        has_template: true,
    };
    let ports = question.service.ports.iter().flatten();
    let mut targets = Vec::new();
    for port in ports {
        let target = port
            .target_port
            .clone()
            .unwrap_or(IntOrString::Int(port.port));
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    let admits_resolvers = |target| match pods.admitted(policies.iter(), target) {
        Ok(Admitted::Everyone) => true,
        Ok(Admitted::Only(peers)) => peers.iter().any(is_resolver),
        Err(_) => false,
    };
    if targets.iter().all(admits_resolvers) {
        return None;
    }

    let mut selector = question.service.selector.clone().unwrap_or_default();
    selector.remove(ROLLOUT_REVISION_LABEL);
    Some(json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": format!("{}-from-elasti", question.service_name), "namespace": question.namespace},
        "spec": {
            "podSelector": {"matchLabels": selector},
            "policyTypes": ["Ingress"],
            "ingress": [{
                "from": [{"namespaceSelector": home, "podSelector": {"matchLabels": resolvers}}],
                "ports": targets.iter().map(|port| json!({"port": port})).collect::<Vec<_>>(),
            }],
        },
    }))
}

/// The policy is not printed beside the manifest, since a pipe into kubectl would open the pods
/// without anyone having decided to.
pub(super) fn warning(policy: &Value) -> String {
    format!(
        "a NetworkPolicy keeps the resolvers from its pods, so it will never sleep. The policy below, which \
         --network-policy prints alone, lets them in. They pass on only those callers whom your other \
         policies admit, unless the Helm value networkPolicy.mirror is false.\n{}",
        serde_saphyr::to_string(policy).unwrap_or_default()
    )
}
