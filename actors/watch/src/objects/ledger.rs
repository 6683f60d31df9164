//! The Leases of the ledger.

use crate::{
    feed::Item,
    partial::PartialObject,
    read::{Field, fields, whole},
};
use elasti_crds::ledger::{Entry, LEADER_TOKEN, NEXT_PORT, token_digest};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{ResourceExt, core::ApiResource};
use std::rc::Rc;

/// One Lease of the ledger: a page with entries, or the head.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LedgerPage {
    /// Each granted resolver port on the page, in order.
    pub entries: Rc<[(u16, Entry)]>,
    /// The port cursor, if this is the head.
    pub next_port: Option<u16>,
    /// The digest of the leader's token, if this is the head.
    leader_token: Option<String>,
}

impl Item for LedgerPage {}

impl LedgerPage {
    /// The fields that are kept.
    pub const SHAPE: &[Field] = &[fields(
        "metadata",
        &[
            whole("name"),
            whole("namespace"),
            whole("resourceVersion"),
            whole("labels"),
            whole("annotations"),
        ],
    )];

    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        ApiResource::erase::<Lease>(&())
    }

    /// Reduces an object that the API server has returned.
    pub fn reduce(lease: PartialObject) -> Self {
        let annotations = lease.annotations();
        let entry = |(name, value): (&String, &String)| Entry::from_annotation(name, value);
        let mut entries: Box<[_]> = annotations.iter().filter_map(entry).collect();
        entries.sort_by_key(|(port, _)| *port);
        Self {
            entries: entries.into(),
            next_port: annotations
                .get(NEXT_PORT)
                .and_then(|port| port.parse().ok()),
            leader_token: annotations.get(LEADER_TOKEN).cloned(),
        }
    }

    /// Whether this is the head, and has the digest of this token.
    pub fn has_token(&self, token: &str) -> bool {
        self.leader_token == Some(token_digest(token))
    }

    /// Whom a port on this page is granted to.
    pub fn entry(&self, resolver_port: u16) -> Option<&Entry> {
        let index = self
            .entries
            .binary_search_by_key(&resolver_port, |(port, _)| *port);
        Some(&self.entries[index.ok()?].1)
    }
}
