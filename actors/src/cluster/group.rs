//! Writes to an ElastiGroup, and to the ElastiServices that it makes.

use super::{
    client::{ApiClient, Error, apply_params, patch_params},
    elasti_service::{Identity, json_patch},
};
use elasti_crds::FIELD_MANAGER;
use elasti_crds::{ElastiGroupSpec, ElastiGroupStatus, ElastiServiceSpec, FROM_LABEL, GROUP};
use elasti_watch::{ElastiGroup, ElastiService, Key, read::request_for};

use kube::{
    api::{DeleteParams, Patch, PostParams, Preconditions},
    core::{ApiResource, Request},
};
use serde_json::{Value, json};

/// Replaces a group's status, unless the name now belongs to another object.
pub(crate) async fn write_status(
    client: &ApiClient,
    Identity { key, uid }: &Identity,
    status: &ElastiGroupStatus,
) -> Result<ElastiGroup, Error> {
    let patch = json_patch([
        json!({"op": "test", "path": "/metadata/uid", "value": uid}),
        json!({"op": "add", "path": "/status", "value": status}),
    ]);
    let request = groups(key).patch_subresource("status", key.name(), &patch_params(), &patch);
    let stored = ElastiGroup::reduce(client.call_for(request, ElastiGroup::SHAPE).await?);
    match stored.status == *status {
        true => Ok(stored),
        false => Err(Error::Altered),
    }
}

/// Reads a group from the API server itself.
pub(crate) async fn get(client: &ApiClient, key: &Key) -> Result<ElastiGroup, Error> {
    let request = groups(key).get(key.name(), &Default::default());
    Ok(ElastiGroup::reduce(
        client.call_for(request, ElastiGroup::SHAPE).await?,
    ))
}

/// Creates or updates the group for a namespace's label. The fields that others have added stay.
pub(crate) async fn apply_for_label(
    client: &ApiClient,
    key: &Key,
    spec: &ElastiGroupSpec,
    spec_hash: &str,
) -> Result<(), Error> {
    let metadata = json!({"name": key.name(), "labels": {FROM_LABEL: spec_hash}});
    let patch = Patch::Apply(manifest(ElastiGroup::resource(), metadata, json!(spec)));
    let request = groups(key).patch(key.name(), &apply_params(), &patch);
    client.call_and_discard(request).await
}

/// Creates a member's ElastiService. It is a conflict if one has that name.
pub(crate) async fn create_member(
    client: &ApiClient,
    group: &Identity,
    name: &str,
    spec: &ElastiServiceSpec,
) -> Result<(), Error> {
    let kind = ElastiGroup::resource();
    let owner = json!({
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "name": group.key.name(),
        "uid": group.uid,
        "controller": true,
    });
    let labels = json!({GROUP: group.key.name()});
    let metadata = json!({"name": name, "labels": labels, "ownerReferences": [owner]});
    let body = manifest(ElastiService::resource(), metadata, json!(spec));
    let params = PostParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PostParams::default()
    };
    let request = members(&group.key).create(&params, body.to_string().into_bytes());
    client.call_and_discard(request).await
}

/// Replaces a member's spec, unless the name now belongs to another object.
pub(crate) async fn update_member(
    client: &ApiClient,
    Identity { key, uid }: &Identity,
    spec: &ElastiServiceSpec,
) -> Result<(), Error> {
    let patch = json_patch([
        json!({"op": "test", "path": "/metadata/uid", "value": uid}),
        json!({"op": "add", "path": "/spec", "value": spec}),
    ]);
    let request = members(key).patch(key.name(), &patch_params(), &patch);
    let stored = ElastiService::reduce(client.call_for(request, ElastiService::SHAPE).await?);
    match stored.spec.as_ref() == Ok(spec) {
        true => Ok(()),
        false => Err(Error::Altered),
    }
}

/// Deletes a group or a member, unless the name now belongs to another object.
pub(crate) async fn delete(
    client: &ApiClient,
    kind: ApiResource,
    Identity { key, uid }: &Identity,
) -> Result<(), Error> {
    let params = DeleteParams {
        preconditions: Some(Preconditions {
            uid: Some(uid.to_string()),
            resource_version: None,
        }),
        ..DeleteParams::default()
    };
    let request = request_for(&kind, key.namespace()).delete(key.name(), &params);
    client.call_delete(request).await
}

fn manifest(kind: ApiResource, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})
}

fn groups(key: &Key) -> Request {
    request_for(&ElastiGroup::resource(), key.namespace())
}

fn members(key: &Key) -> Request {
    request_for(&ElastiService::resource(), key.namespace())
}
