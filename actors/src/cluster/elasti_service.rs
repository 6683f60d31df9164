//! Writes to an ElastiService: its finalizer, its annotations and its status.

use super::client::{ApiClient, Error, patch_params};
use elasti_crds::{ElastiServiceStatus, FINALIZER};
use elasti_watch::{ElastiService, Key, read::request_for};
use kube::{api::Patch, core::Request};
use serde_json::{Value, json};
use std::sync::Arc;

/// One object, usually an ElastiService. A later object with the same name has another UID.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) key: Key,
    pub(crate) uid: Arc<str>,
}

impl Identity {
    /// The reference that makes an object go with this ElastiService. It does not block that one's
    /// deletion, since that would need more RBAC.
    pub(crate) fn owner_reference(&self) -> Value {
        let resource = ElastiService::resource();
        json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "name": self.key.name(),
            "uid": self.uid,
            "controller": true,
        })
    }
}

/// Adds our finalizer if `seen` lacks it, and otherwise removes it.
pub(crate) async fn toggle_finalizer(
    client: &ApiClient,
    key: &Key,
    seen: &ElastiService,
) -> Result<ElastiService, Error> {
    // A `replace` of the version fails with a conflict, whereas a `test` would be a 422.
    let precondition = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": seen.version.to_string()});
    let unreadable = || Error::Other("the object has too many finalizers; remove some".into());
    let has_finalizers = seen.has_finalizers.ok_or_else(unreadable)?;
    let edit = match seen.our_finalizer {
        Some(index) => json!({"op": "remove", "path": format!("/metadata/finalizers/{index}")}),
        None if has_finalizers => {
            json!({"op": "add", "path": "/metadata/finalizers/-", "value": FINALIZER})
        }
        None => json!({"op": "add", "path": "/metadata/finalizers", "value": [FINALIZER]}),
    };
    let patch = json_patch([precondition, edit]);
    let stored = client
        .call_for(
            api(key).patch(key.name(), &patch_params(), &patch),
            ElastiService::SHAPE,
        )
        .await?;
    Ok(ElastiService::reduce(stored))
}

/// Sets an annotation or removes it, unless the name now belongs to another object.
pub(crate) async fn annotate(
    client: &ApiClient,
    Identity { key, uid }: &Identity,
    name: &str,
    value: Option<String>,
) -> Result<ElastiService, Error> {
    let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": {name: value}}}));
    let request = api(key).patch(key.name(), &patch_params(), &patch);
    Ok(ElastiService::reduce(
        client.call_for(request, ElastiService::SHAPE).await?,
    ))
}

/// Replaces the status, unless the name now belongs to another object.
pub(crate) async fn write_status(
    client: &ApiClient,
    Identity { key, uid }: &Identity,
    status: &ElastiServiceStatus,
) -> Result<ElastiService, Error> {
    let patch = json_patch([
        json!({"op": "test", "path": "/metadata/uid", "value": uid}),
        json!({"op": "add", "path": "/status", "value": status}),
    ]);
    let stored = client
        .call_for(
            api(key).patch_subresource("status", key.name(), &patch_params(), &patch),
            ElastiService::SHAPE,
        )
        .await?;
    let stored = ElastiService::reduce(stored);
    if stored.status == *status {
        Ok(stored)
    } else {
        Err(Error::Altered)
    }
}

fn api(key: &Key) -> Request {
    request_for(&ElastiService::resource(), key.namespace())
}

pub(crate) fn json_patch(operations: impl Into<Value>) -> Patch<Value> {
    let operations = serde_json::from_value(operations.into());
    Patch::Json(operations.expect("the operations are well formed"))
}
