//! The NetworkPolicies that we keep on the resolvers.

use super::client::{ApiClient, Error, apply_params};
use elasti_crds::names::NO_BACKUP_LABEL;
use elasti_watch::{Feed, Key, NetworkPolicy, read::request_for};
use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use kube::api::{DeleteParams, Patch};
use serde_json::json;

/// Makes the policy at `key` what is `wanted`, unless the watch shows that it is so already.
pub(crate) async fn store(
    client: &ApiClient,
    watched: &Feed<NetworkPolicy>,
    key: &Key,
    wanted: Option<NetworkPolicySpec>,
    owner: &NetworkPolicy,
) -> Result<(), Error> {
    let is_right = |stored: &NetworkPolicy| {
        stored.spec.as_ref().ok() == wanted.as_ref()
            && stored.owner_uid.as_ref() == Some(&owner.uid)
    };
    match (&wanted, watched.get(key)) {
        (None, None) => Ok(()),
        (Some(_), Some(stored)) if is_right(&stored) => Ok(()),
        (Some(spec), _) => put(client, key, spec, owner).await,
        (None, Some(_)) => delete(client, key).await,
    }
}

/// The policy goes when `owner` does: left alone, it would shut the resolvers to all that it does not name.
async fn put(
    client: &ApiClient,
    key: &Key,
    spec: &NetworkPolicySpec,
    owner: &NetworkPolicy,
) -> Result<(), Error> {
    let kind = NetworkPolicy::resource();
    let owner = json!({"apiVersion": kind.api_version, "kind": kind.kind, "name": owner.name, "uid": owner.uid});
    let policy = Patch::Apply(json!({
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"name": key.name(), "labels": {NO_BACKUP_LABEL: "true"}, "ownerReferences": [owner]},
        "spec": spec,
    }));
    let request = request_for(&kind, key.namespace()).patch(key.name(), &apply_params(), &policy);
    client.call_and_discard(request).await
}

async fn delete(client: &ApiClient, key: &Key) -> Result<(), Error> {
    let policies = request_for(&NetworkPolicy::resource(), key.namespace());
    client
        .call_delete(policies.delete(key.name(), &DeleteParams::default()))
        .await
}
