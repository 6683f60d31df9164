//! The NetworkPolicies that we keep on the resolvers.

use super::client::{ApiClient, Error, apply_params};
use elasti_watch::{Key, NetworkPolicy, read::request_for};
use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use kube::api::{DeleteParams, Patch};
use serde_json::json;

/// Creates or replaces a policy. It goes when `owner` does: left alone, it would shut the resolvers
/// to all that it does not name.
pub(crate) async fn put(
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
        "metadata": {"name": key.name(), "ownerReferences": [owner]},
        "spec": spec,
    }));
    let request = request_for(&kind, key.namespace()).patch(key.name(), &apply_params(), &policy);
    client.call_and_discard(request).await
}

pub(crate) async fn delete(client: &ApiClient, key: &Key) -> Result<(), Error> {
    let policies = request_for(&NetworkPolicy::resource(), key.namespace());
    client
        .call_delete(policies.delete(key.name(), &DeleteParams::default()))
        .await
}
