//! The Services that an ElastiService makes for itself: private twins and stand-ins.

use super::{
    client::{ApiClient, Error},
    elasti_service::Identity,
};
use elasti_crds::FIELD_MANAGER;
use elasti_crds::names::{NO_BACKUP_LABEL, ROLLOUT_REVISION_LABEL};
use elasti_watch::{Key, Service, ServicePort, read::request_for};
use k8s_openapi::api::core::v1;
use kube::api::{DeleteParams, PostParams};
use serde_json::json;
use std::collections::BTreeMap;

/// All that is copied from the user's Service. A copied type would buy a second load balancer, and
/// copied labels would make GitOps tools claim ours.
pub(crate) struct OwnService {
    pub(super) selector: BTreeMap<Box<str>, Box<str>>,
    pub(super) ports: Vec<ServicePort>,
    /// Each is `IPv4` or `IPv6`.
    pub(super) families: Vec<String>,
}

/// Argo Rollouts strips its revision from every Service that no Rollout names. Copying that label
/// would start a write loop.
pub(super) fn selector(service: &Service) -> BTreeMap<Box<str>, Box<str>> {
    let labels = service.selector.iter().cloned();
    labels
        .filter(|(name, _)| **name != *ROLLOUT_REVISION_LABEL)
        .collect()
}

impl OwnService {
    /// Whether a stored Service is up to date.
    pub(crate) fn matches(&self, stored: &Service) -> bool {
        stored.is_kept_from_backups
            && stored.is_cluster_ip
            && *self.ports == *stored.ports
            && self.selector == selector(stored)
    }

    /// Creates it, or replaces the whole of the `existing` one.
    pub(crate) async fn put(
        &self,
        client: &ApiClient,
        owner: &Identity,
        name: &str,
        existing: Option<&Service>,
    ) -> Result<(), Error> {
        if existing.is_some_and(|existing| !existing.is_ours) {
            return Err(Error::Other(format!(
                "Service {name} is someone else's; rename it"
            )));
        }

        let port = |port: &ServicePort| json!({"name": port.name, "port": port.port, "targetPort": port.target, "appProtocol": port.app_protocol});
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {
                "name": name,
                "labels": {NO_BACKUP_LABEL: "true"},
                "ownerReferences": [owner.owner_reference()],
                "resourceVersion": existing.map(|existing| existing.version.to_string()),
            },
            "spec": {
                "type": "ClusterIP",
                "selector": self.selector,
                "ports": self.ports.iter().map(port).collect::<Vec<_>>(),
                "ipFamilyPolicy": if self.families.len() > 1 { "PreferDualStack" } else { "SingleStack" },
                "ipFamilies": self.families,
            },
        });
        let service: v1::Service =
            serde_json::from_value(service).expect("it has the shape of a Service");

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
}

pub(crate) async fn delete(client: &ApiClient, key: &Key) -> Result<(), Error> {
    let api = request_for(&Service::resource(), key.namespace());
    client
        .call_delete(api.delete(key.name(), &DeleteParams::default()))
        .await
}
