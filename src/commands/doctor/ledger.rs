//! Whether the ledger exists. Without it no resolver opens a port, or lets the operator hear it.

use super::finding::{Finding, Topic};
use crate::{commands::session::call, installation::Installation};
use elasti_crds::ledger::{HEAD, LABEL};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};

/// There is no finding if all is well.
pub(super) async fn check(installation: &Installation) -> Option<Finding> {
    let namespace = &installation.namespace;
    let leases = Api::<Lease>::namespaced(installation.client.clone(), namespace);
    match call("read the ledger", leases.get_opt(HEAD)).await {
        Ok(Some(head)) if head.labels().contains_key(LABEL) => None,
        Ok(_) => Some(Topic::Operator.problem(format_args!(
            "the ledger of ports, Lease {namespace}/{HEAD}, is missing; a leading operator writes it, \
             so look at the operator's pods and their log"
        ))),
        Err(error) => Some(Topic::Operator.unchecked(error)),
    }
}
