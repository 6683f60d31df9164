//! Whether a tenant's own pods could call a server that the tenant has named. The operator calls it
//! for them only if no NetworkPolicy could stand in their way.

use crate::{
    config::Config,
    mirror::{
        policies_of,
        translate::{Admitted, Pods, covers_egress, covers_ingress, identity_behind},
    },
    trigger::address::ALLOW_LIST,
};
use elasti_watch::{
    Feed, Key, NetworkPolicy, PodCheck, PodLookups, Scope, Service, ServicePort, Watches,
};
use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use reqwest::Url;
use std::rc::Rc;

/// What follows `NAME.NAMESPACE` in the names that only the cluster's DNS answers.
const SERVICE_SUFFIXES: [&str; 4] = ["", "svc", "svc.cluster.local", "svc.cluster.local."];

pub(crate) struct Reach {
    watches: Watches,
    policies: Rc<Feed<NetworkPolicy>>,
    pod_lookups: Rc<PodLookups>,
    /// Every namespace is served, so every policy is in view.
    sees_whole_cluster: bool,
    /// The base of our own policies, whose names begin as its does.
    mirror_base: Option<Key>,
}

/// A NetworkPolicy could keep the tenant's pods from a server.
#[derive(Debug, thiserror::Error)]
#[error(
    "a NetworkPolicy could keep this namespace's pods from {0}, so the operator does not call it for them; \
     use the default server, or have this one added to the Helm value {ALLOW_LIST}"
)]
pub(crate) struct MayBeShutOut(String);

impl Reach {
    pub(crate) fn new(
        scope: &Scope,
        watches: &Watches,
        policies: Rc<Feed<NetworkPolicy>>,
        pod_lookups: Rc<PodLookups>,
        config: &Config,
    ) -> Self {
        let base = config.mirror_policy.as_ref();
        Self {
            watches: watches.clone(),
            policies,
            pod_lookups,
            sees_whole_cluster: scope.namespaces.is_empty(),
            mirror_base: base.map(|name| config.resolver_service.sibling(name)),
        }
    }

    /// The address at which `server` may be called for the namespace `tenant`.
    pub(crate) async fn route(&self, server: &Url, tenant: &str) -> Result<Url, MayBeShutOut> {
        let routed = self.find_route(server, tenant).await;
        routed.ok_or_else(|| MayBeShutOut(server.host_str().unwrap_or_default().into()))
    }

    async fn find_route(&self, server: &Url, tenant: &str) -> Option<Url> {
        let of_tenant = policies_of(&self.policies, tenant).ok()?;
        if specs(&of_tenant).any(covers_egress) {
            return None;
        }
        if self.no_pod_is_isolated() {
            return Some(server.clone());
        }

        // Any other name or address could lead to any pod.
        let (key, service) = self.service_at(server.host_str()?)?;
        let number = server.port_or_known_default()?;
        let port = service.ports.iter().find(|port| port.port == number)?;
        let pods = Pods {
            namespace: key.namespace(),
            identity: &identity_behind(&service, None),
            has_template: false,
        };
        let of_server = policies_of(&self.policies, key.namespace()).ok()?;
        if pods.admitted(specs(&of_server), &port.target_port()) != Ok(Admitted::Everyone) {
            return None;
        }
        match key.namespace() == tenant {
            true => self.at_own_pod(server, &key, port).await,
            false => Some(server.clone()),
        }
    }

    /// Whether the cluster has no ingress policy but those of the mirror, which only repeat others.
    fn no_pod_is_isolated(&self) -> bool {
        let is_ours = |key: &Key| {
            let mut base = self.mirror_base.iter();
            base.any(|base| {
                key.namespace() == base.namespace() && key.name().starts_with(base.name())
            })
        };
        let isolates = |policy: &NetworkPolicy| policy.spec.as_ref().map_or(true, covers_ingress);
        self.sees_whole_cluster
            && !self.policies.is_partial_anywhere()
            && self
                .policies
                .all()
                .iter()
                .all(|(key, policy)| is_ours(key) || !isolates(policy))
    }

    /// The Service that a host name stands for, if that selects pods.
    fn service_at(&self, host: &str) -> Option<(Key, Rc<Service>)> {
        let mut parts = host.splitn(3, '.');
        let (name, namespace) = (parts.next()?, parts.next()?);
        let key = Key::new(namespace, name);
        let service = self.watches.services.get(&key)?;
        let is_in_cluster = SERVICE_SUFFIXES.contains(&parts.next().unwrap_or_default());
        let has_pods = !service.selector.is_empty()
            && (service.routing.can_hold() || service.headless.is_some());
        (is_in_cluster && has_pods).then_some((key, service))
    }

    /// A tenant can point their own Service at anyone's pod, with an EndpointSlice. So the operator
    /// calls one of the Service's own pods instead.
    async fn at_own_pod(&self, server: &Url, service: &Key, port: &ServicePort) -> Option<Url> {
        let slices = self.watches.slices.members(service);
        let (endpoint, number) =
            slices
                .iter()
                .filter(|slice| slice.lists_pods())
                .find_map(|slice| {
                    let ready = slice.endpoints.iter().find(|endpoint| endpoint.ready)?;
                    Some((ready, slice.port(&port.name)?))
                })?;
        let check = PodCheck::new(self.pod_lookups.clone(), service.clone());
        if server.scheme() != "http"
            || !check.allows(endpoint.pod.as_ref()?, endpoint.address).await
        {
            return None;
        }
        let mut url = server.clone();
        url.set_ip_host(endpoint.address)
            .and(url.set_port(Some(number)))
            .ok()?;
        Some(url)
    }
}

fn specs(policies: &[Rc<NetworkPolicy>]) -> impl Iterator<Item = &NetworkPolicySpec> + Clone {
    policies
        .iter()
        .filter_map(|policy| policy.spec.as_ref().ok())
}
