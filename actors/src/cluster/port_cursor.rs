//! Stores where the rotation of resolver ports has got to, in a Lease that is never held.

use super::client::{ApiClient, Error, apply_params};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{ResourceExt, api::Patch};
use serde_json::json;

const LEASE: &str = "elasti-port-cursor";
const ANNOTATION: &str = "elasti.truefoundry.com/next-port";

pub(crate) async fn read(client: &ApiClient, namespace: &str) -> Result<Option<u16>, Error> {
    let lease = client
        .call(client.namespaced::<Lease>(namespace).get_opt(LEASE))
        .await?;
    Ok(lease.and_then(|lease| lease.annotations().get(ANNOTATION)?.parse().ok()))
}

pub(crate) async fn write(client: &ApiClient, namespace: &str, cursor: u16) -> Result<(), Error> {
    let lease = Patch::Apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": LEASE, "annotations": {ANNOTATION: cursor.to_string()}},
    }));
    client
        .call(
            client
                .namespaced::<Lease>(namespace)
                .patch(LEASE, &apply_params(), &lease),
        )
        .await?;
    Ok(())
}
