//! What to put back in each pod. It is kept in an annotation of the ElastiService, as JSON, and is
//! written before any request is lowered.

use super::listing::{Pod, Request};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The entries, by keys such as `web-0/app/cpu`. A backup restores a pod under its name, and with a new UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FormerRequests(pub(super) BTreeMap<String, Entry>);

/// In millicores or in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Entry {
    /// What the pod's owner has asked for.
    pub(super) former: u64,
    /// What we have written, or are about to. Any other amount is someone else's, and is left alone.
    pub(super) lowered: Vec<u64>,
}

pub(super) fn key(pod: &Pod, request: &Request) -> String {
    format!(
        "{}/{}/{}",
        pod.name,
        request.container,
        request.resource.key()
    )
}

impl FormerRequests {
    /// How many requests it has.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has nothing to put back.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it has an entry for any request of a pod.
    pub fn has_pod(&self, name: &str) -> bool {
        let prefix = format!("{name}/");
        self.0
            .range(prefix.clone()..)
            .next()
            .is_some_and(|(key, _)| key.starts_with(&prefix))
    }

    /// Drops the requests of a pod that it has no entry for.
    pub fn trim(&self, pod: &mut Pod) {
        let mut requests = std::mem::take(&mut pod.requests);
        requests.retain(|request| self.0.contains_key(&key(pod, request)));
        pod.requests = requests;
    }
}

impl Entry {
    /// Whether a request that has this amount would be put back to `former`.
    pub(super) fn covers(&self, amount: u64, former: u64) -> bool {
        self.former == former && (amount == former || self.lowered.contains(&amount))
    }
}
