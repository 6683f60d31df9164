//! The private Service: a twin that selects the same pods, for meshes that route only to a
//! Service's address.

use super::{
    client::{ApiClient, Error, FIELD_MANAGER},
    elasti_service::Identity,
};
use elasti_crds::names::ROLLOUT_REVISION_LABEL;
use elasti_watch::{Key, Service, ServicePort, read::request_for};
use k8s_openapi::api::core::v1;
use kube::api::{DeleteParams, PostParams};
use serde_json::json;
use std::collections::BTreeMap;

/// The resolver passes on whatever its caller sent. A sidecar that was told of HTTP would rewrite
/// it, or route it by its `Host` back to the public Service.
const APP_PROTOCOL: &str = "tcp";

/// Whether a private Service is an up-to-date twin of the public one.
pub(crate) fn is_twin(private: &Service, public: &Service) -> bool {
    let twin_port = |port: &ServicePort| ServicePort {
        app_protocol: Some(APP_PROTOCOL.into()),
        ..port.clone()
    };
    let wanted_ports = public.ports.iter().map(twin_port);
    private.is_cluster_ip
        && wanted_ports.eq(private.ports.iter().cloned())
        && selector(private) == selector(public)
}

/// Argo Rollouts strips its revision from every Service that no Rollout names. Copying that label
/// would start a write loop.
fn selector(service: &Service) -> BTreeMap<&str, &str> {
    let labels = service
        .selector
        .iter()
        .map(|(name, value)| (&**name, &**value));
    labels
        .filter(|(name, _)| *name != ROLLOUT_REVISION_LABEL)
        .collect()
}

/// Creates the twin, or replaces the whole of the `existing` one.
///
/// Only the selector, ports and families are copied. A copied type would buy a second load
/// balancer, and copied labels would make GitOps tools claim the twin.
pub(crate) async fn put(
    client: &ApiClient,
    owner: &Identity,
    name: &str,
    public: &Service,
    existing: Option<&Service>,
) -> Result<(), Error> {
    if existing.is_some_and(|existing| existing.owner_uid.is_none()) {
        return Err(Error::Other(format!(
            "Service {name} is someone else's; rename it"
        )));
    }

    let port = |port: &ServicePort| json!({"name": port.name, "port": port.port, "targetPort": port.target, "appProtocol": APP_PROTOCOL});
    let family = |address: &std::net::IpAddr| if address.is_ipv6() { "IPv6" } else { "IPv4" };
    let service: v1::Service = serde_json::from_value(json!({
        "metadata": {
            "name": name,
            "ownerReferences": [owner.owner_reference()],
            "resourceVersion": existing.map(|existing| existing.version.to_string()),
        },
        "spec": {
            "type": "ClusterIP",
            "selector": selector(public),
            "ports": public.ports.iter().map(port).collect::<Vec<_>>(),
            "ipFamilyPolicy": if public.addresses.len() > 1 { "PreferDualStack" } else { "SingleStack" },
            "ipFamilies": public.addresses.iter().map(family).collect::<Vec<_>>(),
        },
    }))
    .expect("it has the shape of a Service");

    let api = request_for(&Service::resource(), owner.key.namespace());
    let body = json!(service).to_string().into_bytes();
    let params = PostParams {
        field_manager: Some(FIELD_MANAGER.into()),
        dry_run: false,
    };
    let request = match existing {
        Some(_) => api.replace(name, &params, body),
        None => api.create(&params, body),
    };
    client.call_and_discard(request).await
}

pub(crate) async fn delete(client: &ApiClient, key: &Key) -> Result<(), Error> {
    let api = request_for(&Service::resource(), key.namespace());
    client
        .call_delete(api.delete(key.name(), &DeleteParams::default()))
        .await
}
