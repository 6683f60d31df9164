//! Works out the policy that the resolvers should have for one namespace.

use super::{
    egress::{Destination, cutting_policy, resolver_identity},
    translate::{Admitted, Pods, identity_behind},
};
use crate::{assignment::Assignment, spec::names::named_by};
use elasti_crds::BadField;
use elasti_watch::{Feed, Item, Key, KindWatch, NetworkPolicy, Watches};
use k8s_openapi::{
    api::networking::v1::{
        NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use serde_json::json;
use std::{rc::Rc, time::Duration};

/// The most that one namespace's rules may take as JSON. It is well within what the watch keeps.
const MAX_RULE_BYTES: usize = 96 << 10;
/// What each port is counted as. It takes 32 bytes, but few of the fields that the watch limits.
const PORT_BYTES: usize = 24;

/// What the mirror reads.
pub(crate) struct Inputs {
    /// The chart's base policy.
    pub(crate) base: Key,
    /// How long the network plugin may take to enforce a policy.
    pub(crate) settle_time: Duration,
    pub(crate) watches: Watches,
    pub(crate) assignments: Rc<Feed<Assignment>>,
    pub(crate) policies: Rc<KindWatch<NetworkPolicy>>,
}

/// What the mirror has done for one ElastiService.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct MirrorState {
    /// The ElastiService's resolver ports that the stored policy is right for.
    pub(crate) ports: Vec<u16>,
    /// Why it cannot be made right.
    pub(crate) failure: Option<Rc<str>>,
}

impl Item for MirrorState {}

/// Why some of a namespace's policies cannot be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("the operator cannot list NetworkPolicies; check its RBAC")]
    NotListed,
    #[error("the namespace has over 1,000 of them, or more than there is memory for; delete some")]
    TooMany,
    #[error("in NetworkPolicy {0}, {1}")]
    Policy(String, BadField),
}

/// The rules for some resolver ports. Ports that admit the same peers share one.
#[derive(Default)]
pub(super) struct Rules {
    rules: Vec<NetworkPolicyIngressRule>,
    bytes: usize,
    /// Some port does not admit everyone.
    pub(super) any_restricted: bool,
}

impl Rules {
    /// Returns false if there is no room.
    pub(super) fn add(&mut self, resolver_port: u16, admitted: Admitted) -> bool {
        self.any_restricted |= admitted != Admitted::Everyone;
        let from: Option<Vec<NetworkPolicyPeer>> = match admitted {
            Admitted::Everyone => None,
            // An empty list would admit everyone, and no rule admits nobody.
            Admitted::Only(peers) if peers.is_empty() => return true,
            Admitted::Only(peers) => Some(peers),
        };
        let index = self.rules.iter().position(|rule| rule.from == from);
        let bytes = PORT_BYTES + index.map_or_else(|| json!(from).to_string().len(), |_| 0);
        if self.bytes + bytes > MAX_RULE_BYTES {
            return false;
        }
        self.bytes += bytes;

        let index = index.unwrap_or_else(|| {
            self.rules
                .push(NetworkPolicyIngressRule { from, ports: None });
            self.rules.len() - 1
        });
        self.rules[index]
            .ports
            .get_or_insert_default()
            .push(NetworkPolicyPort {
                port: Some(IntOrString::Int(resolver_port.into())),
                protocol: Some("TCP".into()),
                end_port: None,
            });
        true
    }

    /// A policy with these rules, for the resolvers. There is none without rules.
    pub(super) fn into_policy(self, base: &NetworkPolicySpec) -> Option<NetworkPolicySpec> {
        (!self.rules.is_empty()).then(|| NetworkPolicySpec {
            pod_selector: resolver_selector(base),
            policy_types: Some(vec!["Ingress".into()]),
            ingress: Some(self.rules),
            egress: None,
        })
    }
}

/// The resolvers' labels. The base has an expression beside them that no pod meets, so that it closes
/// nothing by itself.
pub(super) fn resolver_selector(base: &NetworkPolicySpec) -> Option<LabelSelector> {
    Some(LabelSelector {
        match_labels: base.pod_selector.as_ref()?.match_labels.clone(),
        match_expressions: None,
    })
}

impl Inputs {
    pub(super) fn gate(&self) -> Key {
        self.base.sibling(&format!("{}-gate", self.base.name()))
    }

    /// Where a namespace's policy is stored.
    pub(super) fn policy_for(&self, namespace: &str) -> Key {
        self.base
            .sibling(&format!("{}.{namespace}", self.base.name()))
    }

    /// The namespaces that have one.
    pub(super) fn mirrored_namespaces(&self) -> Vec<String> {
        let (home, prefix) = (
            NetworkPolicy::group_for(self.base.namespace()),
            self.policy_for(""),
        );
        let stored = self.policies.feed().members(&home);
        let names = stored
            .iter()
            .filter_map(|policy| policy.name.strip_prefix(prefix.name()));
        names.map(Into::into).collect()
    }

    /// Adds the rules for one ElastiService's ports. Those that are left out stay closed.
    pub(super) fn add_rules(
        &self,
        key: &Key,
        policies: &[Rc<NetworkPolicy>],
        base: &NetworkPolicySpec,
        rules: &mut Rules,
    ) -> MirrorState {
        let mut state = MirrorState::default();
        let (Some(object), Some(assignment)) = (
            self.watches.elasti_services.get(key),
            self.assignments.get(key),
        ) else {
            return state;
        };
        let Some(names) = object
            .status
            .managed
            .clone()
            .or_else(|| object.spec.as_ref().ok().map(named_by))
        else {
            return state;
        };
        let target = &names.scale_target_ref;
        let kind = assignment.watches.workloads(target);
        let workload = kind.and_then(|kind| kind.watch.feed().get(&key.sibling(&target.name)));
        let template = workload
            .as_ref()
            .and_then(|workload| workload.pods.as_deref());

        let resolvers = Pods {
            namespace: self.base.namespace(),
            identity: &resolver_identity(base),
            has_template: false,
        };
        for grant in &assignment.ports {
            let Some(service) = self.watches.services.get(&grant.service) else {
                continue;
            };
            let Some(port) = service.port(&grant.name) else {
                continue;
            };
            let identity = identity_behind(&service, template);
            let pods = Pods {
                namespace: key.namespace(),
                identity: &identity,
                has_template: template.is_some(),
            };

            let specs = policies
                .iter()
                .filter_map(|policy| policy.spec.as_ref().ok());
            let target_port = port.target_port();
            let resolver_port = IntOrString::Int(grant.resolver_port.into());
            let awake = Destination {
                pods: &pods,
                port: &target_port,
            };
            let asleep = Destination {
                pods: &resolvers,
                port: &resolver_port,
            };
            if let Some(policy) = cutting_policy(policies, &awake, &asleep) {
                let why = format!(
                    "NetworkPolicy {policy} lets pods call Service {}, but not the resolvers; add an egress rule \
                     for namespace {} and port {}",
                    grant.service.name(),
                    resolvers.namespace,
                    grant.resolver_port
                );
                state.failure = Some(why.into());
            }
            match pods
                .admitted(specs, &target_port)
                .map(|admitted| rules.add(grant.resolver_port, admitted))
            {
                Ok(true) => state.ports.push(grant.resolver_port),
                Ok(false) => {
                    let why = format!(
                        "its namespace's rules are over the limit of {} KiB, which holds about {} ports; \
                         name fewer peers, or split the namespace",
                        MAX_RULE_BYTES >> 10,
                        MAX_RULE_BYTES / PORT_BYTES
                    );
                    state.failure = Some(why.into());
                }
                Err(unknown) => {
                    rules.any_restricted = true;
                    state.failure = Some(unknown.to_string().into());
                }
            }
        }
        state
    }

    /// Whether the watches have been read far enough to judge an ElastiService.
    pub(super) fn is_in_view(&self, key: &Key) -> bool {
        let namespace = key.namespace();
        let kinds_tried = self.assignments.get(key).is_some_and(|assignment| {
            assignment
                .watches
                .workload_feeds()
                .all(|feed| feed.health(namespace).has_been_tried())
        });
        kinds_tried
            && self.watches.services.health(namespace).synced
            && self.policies.feed().health(namespace).has_been_tried()
    }
}

/// A namespace's policies, in the order of their names, or why some cannot be read.
pub(crate) fn policies_of(
    feed: &Feed<NetworkPolicy>,
    namespace: &str,
) -> Result<Vec<Rc<NetworkPolicy>>, Unreadable> {
    let health = feed.health(namespace);
    if !health.synced {
        return Err(Unreadable::NotListed);
    }
    if health.is_partial {
        return Err(Unreadable::TooMany);
    }
    let mut policies = feed.members(&NetworkPolicy::group_for(namespace));
    policies.sort_by(|one, other| one.name.cmp(&other.name));
    match policies
        .iter()
        .find_map(|policy| Some((policy, policy.spec.as_ref().err()?)))
    {
        Some((policy, why)) => Err(Unreadable::Policy(policy.name.clone(), why.clone())),
        None => Ok(policies),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespaces_rules_hold_about_4000_ports_as_the_manual_says() {
        let mut rules = Rules::default();
        let added = (10_000..20_000).take_while(|&port| rules.add(port, Admitted::Everyone));
        assert!((4000..4100).contains(&added.count()));
    }
}
