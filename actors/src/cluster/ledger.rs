//! Reads and writes the Leases of the ledger, and those that hold one note beside it.

use super::client::{ApiClient, Error, apply_params};
use elasti_crds::ledger::{self, Entry};
use elasti_watch::{Key, LedgerPage, PartialObject, read::request_for};
use kube::{
    ResourceExt,
    api::{GetParams, ListParams, Patch},
};
use serde_json::json;
use std::collections::BTreeMap;

/// All that the ledger holds.
#[derive(Default)]
pub(crate) struct Stored {
    pub(crate) cursor: Option<u16>,
    pub(crate) head: Head,
    pub(crate) entries: Vec<(u16, Entry)>,
}

/// What the ledger's head says of the rest.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Head {
    /// No operator has led yet, or someone has deleted the ledger.
    #[default]
    Missing,
    /// The Lease lacks the label. Release 0.2.0 wrote it, and kept its grants only in the statuses.
    CursorOnly,
    /// The entries are all the grants that there are.
    Complete,
}

pub(crate) async fn read(client: &ApiClient, namespace: &str) -> Result<Stored, Error> {
    let leases = request_for(&LedgerPage::resource(), namespace);
    let mut stored = Stored::default();
    let request = leases.get(ledger::HEAD, &GetParams::default());
    match client.call_for(request, LedgerPage::SHAPE).await {
        Ok(head) => {
            stored.head = match head.labels().contains_key(ledger::LABEL) {
                true => Head::Complete,
                false => Head::CursorOnly,
            };
            stored.cursor = LedgerPage::reduce(head).next_port;
        }
        Err(Error::Missing) => {}
        Err(error) => return Err(error),
    }

    let request = leases.list(&ListParams::default().labels(&format!("{}=true", ledger::LABEL)));
    let add = |page| {
        let page = LedgerPage::reduce(PartialObject::try_from(&page)?);
        stored.entries.extend_from_slice(&page.entries);
        Ok(())
    };
    client.call_list(request, LedgerPage::SHAPE, add).await?;
    Ok(stored)
}

/// Replaces the Lease that has this name.
pub(crate) async fn write(
    client: &ApiClient,
    namespace: &str,
    name: &str,
    annotations: BTreeMap<String, String>,
) -> Result<(), Error> {
    let lease = Patch::Apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": name, "labels": {ledger::LABEL: "true"}, "annotations": annotations},
    }));
    let leases = request_for(&LedgerPage::resource(), namespace);
    client
        .call_and_discard(leases.patch(name, &apply_params(), &lease))
        .await
}

/// One annotation of a Lease, if both exist.
pub(crate) async fn read_note(
    client: &ApiClient,
    lease: &Key,
    annotation: &str,
) -> Result<Option<String>, Error> {
    let leases = request_for(&LedgerPage::resource(), lease.namespace());
    let request = leases.get(lease.name(), &GetParams::default());
    match client
        .call_decoded::<PartialObject>(request, LedgerPage::SHAPE)
        .await
    {
        Err(Error::Missing) => Ok(None),
        outcome => Ok(outcome?.annotations().get(annotation).cloned()),
    }
}

/// Replaces a Lease with one that has just this annotation. It lacks the label, so no resolver keeps it.
pub(crate) async fn write_note(
    client: &ApiClient,
    lease: &Key,
    annotation: &str,
    text: &str,
) -> Result<(), Error> {
    let patch = Patch::Apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": lease.name(), "annotations": {annotation: text}},
    }));
    let leases = request_for(&LedgerPage::resource(), lease.namespace());
    client
        .call_and_discard(leases.patch(lease.name(), &apply_params(), &patch))
        .await
}
