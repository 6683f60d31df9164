//! The private Service: a twin that selects the same pods, for meshes that want a Service's address dialled.

use super::{Cluster, Error, MANAGER, deleted, owned_by};
use crate::informer::{Key, Service, ServicePort};
use elasti_crds::names::ROLLOUT_REVISION_LABEL;
use k8s_openapi::api::core::v1;
use kube::{
    Api,
    api::{DeleteParams, PostParams},
};
use serde_json::json;
use std::collections::BTreeMap;

/// Argo Rollouts strips its revision from every Service that no Rollout names, so copying it would start a write loop.
fn selector(service: &Service) -> BTreeMap<&str, &str> {
    service
        .selector
        .iter()
        .map(|(key, value)| (&**key, &**value))
        .filter(|(key, _)| *key != ROLLOUT_REVISION_LABEL)
        .collect()
}

pub(crate) fn private_service_matches(private: &Service, public: &Service) -> bool {
    private.cluster_ip_only
        && private.ports == public.ports
        && selector(private) == selector(public)
}

impl Cluster {
    /// Copies only selector, ports and families: a copied type would buy a second load balancer, and copied labels
    /// would make GitOps tools claim it. It replaces the whole object, so nothing of KubeElasti's clone is left.
    pub(crate) async fn put_private_service(
        &self,
        (key, uid): (&Key, &str),
        name: &str,
        public: &Service,
        existing: Option<u64>,
    ) -> Result<(), Error> {
        let port = |port: &ServicePort| json!({"name": port.name, "port": port.port, "targetPort": port.target, "appProtocol": port.app_protocol});
        let families: Vec<_> = public
            .addresses
            .iter()
            .map(|address| if address.is_ipv6() { "IPv6" } else { "IPv4" })
            .collect();
        let service: v1::Service = serde_json::from_value(json!({
            "metadata": {"name": name, "ownerReferences": owned_by(key, uid), "resourceVersion": existing.map(|it| it.to_string())},
            "spec": {
                "type": "ClusterIP",
                "selector": selector(public),
                "ports": public.ports.iter().map(port).collect::<Vec<_>>(),
                "ipFamilyPolicy": if families.len() > 1 { "PreferDualStack" } else { "SingleStack" },
                "ipFamilies": families,
            },
        }))
        .expect("it has the shape of a Service");
        let (api, params) = (
            self.services(key),
            PostParams {
                field_manager: Some(MANAGER.into()),
                dry_run: false,
            },
        );
        match existing {
            Some(_) => self
                .call(api.replace(name, &params, &service))
                .await
                .map(drop),
            None => self.call(api.create(&params, &service)).await.map(drop),
        }
    }

    pub(crate) async fn delete_private_service(&self, key: &Key, name: &str) -> Result<(), Error> {
        deleted(
            self.call(self.services(key).delete(name, &DeleteParams::default()))
                .await,
        )
    }

    fn services(&self, key: &Key) -> Api<v1::Service> {
        Api::namespaced(self.client.clone(), key.namespace())
    }
}
