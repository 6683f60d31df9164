//! The scale subresource.

use super::{Cluster, Error, patching};
use crate::informer::{Key, version};
use k8s_openapi::api::autoscaling::v1;
use kube::{
    Api,
    api::{DynamicObject, Patch},
    core::ApiResource,
};
use serde_json::json;

/// The replicas that one version of a workload asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scale {
    pub(crate) version: u64,
    pub(crate) replicas: i32,
}

impl From<v1::Scale> for Scale {
    fn from(scale: v1::Scale) -> Self {
        Self {
            version: version(&scale.metadata),
            replicas: scale.spec.and_then(|spec| spec.replicas).unwrap_or(0),
        }
    }
}

impl Cluster {
    pub(crate) async fn read_scale(&self, kind: &ApiResource, key: &Key) -> Result<Scale, Error> {
        self.call(self.workloads(kind, key).get_scale(key.name()))
            .await
            .map(Scale::from)
    }

    /// Sets the replicas, unless the workload has been written since `seen`.
    pub(crate) async fn scale(
        &self,
        kind: &ApiResource,
        key: &Key,
        seen: Scale,
        replicas: i32,
    ) -> Result<Scale, Error> {
        let patch = json!({"metadata": {"resourceVersion": seen.version.to_string()}, "spec": {"replicas": replicas}});
        self.call(self.workloads(kind, key).patch_scale(
            key.name(),
            &patching(),
            &Patch::Merge(patch),
        ))
        .await
        .map(Scale::from)
    }

    /// Raises the replicas to at least `replicas`. It does not depend on the watch, which may be behind.
    pub(crate) async fn raise(
        &self,
        kind: &ApiResource,
        key: &Key,
        mut seen: Scale,
        replicas: i32,
    ) -> Result<Scale, Error> {
        let express = Self {
            client: self.express.clone(),
            ..self.clone()
        };
        for _ in 0..3 {
            match express.scale(kind, key, seen, replicas).await {
                Err(Error::Conflict) => seen = express.read_scale(kind, key).await?,
                outcome => return outcome,
            }
            if seen.replicas >= replicas {
                return Ok(seen);
            }
        }
        Err(Error::Conflict)
    }

    fn workloads(&self, kind: &ApiResource, key: &Key) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), key.namespace(), kind)
    }
}
