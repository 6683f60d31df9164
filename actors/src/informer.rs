//! One shared watch per kind, reduced to the few facts that are used, with subscriptions by key.

mod elasti_service;
mod feed;
mod key;
mod lean;
mod namespace;
mod service;
mod slice;
mod watch;

pub use elasti_service::{Es, elasti_services};
pub use feed::{Fault, Feed, Health, Item, Listener, Subscription};
pub use key::Key;
pub(crate) use lean::Lean;
pub(crate) use namespace::{Terminating, follow_namespace};
pub use service::{Service, ServicePort, services, unsupported};
pub use slice::{Endpoint, Owner, Pod, Slice, slices};
pub use watch::Task;
#[cfg(test)]
pub(crate) use watch::apply;
pub(crate) use watch::{Backoff, follow};

use kube::{Client, core::ObjectMeta};

/// Where to watch.
#[derive(Clone)]
pub struct Scope {
    /// The API server.
    pub client: Client,
    /// The namespaces. None at all means the whole cluster.
    pub namespaces: Vec<String>,
}

/// An object's `resourceVersion`, which grows with every write.
pub(crate) fn version(metadata: &ObjectMeta) -> u64 {
    metadata
        .resource_version
        .as_deref()
        .and_then(|text| text.parse().ok())
        .unwrap_or_default()
}

/// The UID of the ElastiService that owns an object.
fn owner(metadata: &ObjectMeta) -> Option<Box<str>> {
    metadata
        .owner_references
        .iter()
        .flatten()
        .find(|owner| owner.kind == "ElastiService")
        .map(|owner| owner.uid.as_str().into())
}
