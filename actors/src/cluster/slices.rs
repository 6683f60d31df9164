//! Our EndpointSlices.

use super::{
    client::{ApiClient, Error, apply_params},
    elasti_service::Identity,
};
use elasti_core::{
    WantedPort, WantedSlice,
    snapshot::{Endpoint, EndpointState, Family},
};
use elasti_crds::names;
use elasti_watch::read::Pruned;
use elasti_watch::{Key, Slice, read::request_for};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, Preconditions},
    core::Request,
};
use serde_json::Value;
use serde_json::json;
use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
};

/// A slice's `addressType`.
pub(crate) fn address_type(family: Family) -> &'static str {
    match family {
        Family::V4 => "IPv4",
        Family::V6 => "IPv6",
    }
}

/// The object for a slice that the core wants.
pub(crate) fn manifest(
    owner: &Identity,
    wanted: &WantedSlice,
    service_uid: &str,
    resolver_namespace: &str,
) -> EndpointSlice {
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "name": wanted.service, "uid": service_uid});
    let elasti_service = wanted
        .owned_by_elasti_service
        .then(|| owner.owner_reference());
    let owners: Vec<_> = elasti_service.into_iter().chain([service]).collect();

    let port = |port: &WantedPort| {
        json!({
            "name": port.grant.name,
            "port": port.grant.resolver_port,
            "protocol": "TCP",
            "appProtocol": port.app_protocol,
        })
    };
    let endpoint = |endpoint: &Endpoint| {
        let terminating = endpoint.state == EndpointState::Terminating;
        let target_ref = endpoint.pod.map(|pod| {
            json!({"kind": "Pod", "namespace": resolver_namespace, "name": pod.name, "uid": pod.uid})
        });
        json!({
            "addresses": [endpoint.address],
            // Some ingresses skip an endpoint whose conditions are left to their defaults.
            "conditions": {"ready": !terminating, "serving": true, "terminating": terminating},
            "hostname": endpoint.hostname,
            "nodeName": endpoint.node,
            "targetRef": target_ref,
        })
    };

    serde_json::from_value(json!({
        "metadata": {
            "name": names::slice(wanted.service, address_type(wanted.family)),
            "namespace": owner.key.namespace(),
            "labels": {
                names::SERVICE_LABEL: wanted.service,
                names::MANAGED_BY_LABEL: names::MANAGED_BY,
                names::NAMESPACE_LABEL: owner.key.namespace(),
                names::NO_BACKUP_LABEL: "true",
            },
            "ownerReferences": owners,
        },
        "addressType": address_type(wanted.family),
        "ports": wanted.ports.iter().map(port).collect::<Vec<_>>(),
        "endpoints": wanted.endpoints.iter().map(endpoint).collect::<Vec<_>>(),
    }))
    .expect("it has the shape of a slice")
}

/// Creates or replaces a slice in the namespace of `owner`.
pub(crate) async fn put(
    client: &ApiClient,
    owner: &Key,
    manifest: EndpointSlice,
) -> Result<Slice, Error> {
    let name = manifest.name_any();
    let patch = Patch::Apply(&manifest);
    let stored = client
        .call_for(
            api(owner).patch(&name, &apply_params(), &patch),
            Slice::SHAPE,
        )
        .await?;

    // If a webhook has changed it, writing it again would never end.
    let stored = Slice::reduce(stored).ok_or(Error::Altered)?;
    let sent = Slice::reduce(manifest.into()).map(|sent| sent.at_version(stored.version));
    if sent.as_ref() == Some(&stored) {
        Ok(stored)
    } else {
        Err(Error::Altered)
    }
}

pub(crate) async fn delete(client: &ApiClient, key: &Key) -> Result<(), Error> {
    // A slice has no grace period, so setting one changes nothing. But the chart's admission
    // policy takes it as a sign that the deletion is meant.
    let params = DeleteParams::default().grace_period(0);
    client
        .call_delete(api(key).delete(key.name(), &params))
        .await
}

/// Deletes a slice, unless it has been written since this version.
pub(crate) async fn delete_unchanged(
    client: &ApiClient,
    key: &Key,
    version: u64,
) -> Result<(), Error> {
    let params = DeleteParams::default().preconditions(Preconditions {
        resource_version: Some(version.to_string()),
        uid: None,
    });
    client
        .call_delete(api(key).delete(key.name(), &params))
        .await
}

fn api(neighbour: &Key) -> Request {
    request_for(&Slice::resource(), neighbour.namespace())
}

/// The first few thousand addresses in anyone's slices of these Services, each with its Service.
pub(crate) async fn addresses_of(
    client: &ApiClient,
    namespace: &str,
    services: &BTreeSet<&str>,
) -> Result<HashMap<IpAddr, String>, Error> {
    const MAX_ADDRESSES: usize = 4096;
    let params = ListParams::default()
        .match_any()
        .labels(names::SERVICE_LABEL);
    let request = request_for(&Slice::resource(), namespace).list(&params);
    let mut found = HashMap::new();
    let add = |slice: Pruned| {
        let slice: Value = slice.decode()?;
        let service = slice["metadata"]["labels"][names::SERVICE_LABEL].as_str();
        let endpoints = slice["endpoints"].as_array().into_iter().flatten();
        let addresses =
            endpoints.filter_map(|endpoint| endpoint["addresses"][0].as_str()?.parse().ok());
        if let Some(service) = service.filter(|name| services.contains(name)) {
            found.extend(
                addresses
                    .take(MAX_ADDRESSES - found.len())
                    .map(|address: IpAddr| (address, service.into())),
            );
        }
        Ok(())
    };
    client.call_list(request, Slice::SHAPE, add).await?;
    Ok(found)
}
