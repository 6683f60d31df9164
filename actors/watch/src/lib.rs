//! One shared watch for each kind of object, for the operator, the resolver and the node agent.
//!
//! ```text
//! API server ── watch ──▶ reduced object ──▶ FeedWriter ──▶ Feed ──▶ Subscription, by key
//! ```
//!
//! An object is reduced to the few fields that are used before it is kept. Each feed has exactly
//! one writer. A subscriber is told only that its key has changed, and reads the feed when it is
//! ready.
//!
//! Everything here runs on one thread, inside a `LocalSet`. The crate also has the few helpers that
//! the watches share with those programs: [`task`], [`backoff`], [`fair_queue`], [`metrics`] and [`text`].

mod cache;
mod feed;
mod follow;
mod intake;
mod key;
mod kind;
mod namespaces;
mod objects;
mod partial;
mod pod_check;
pub mod read;
mod scope;
mod support;
pub mod survey;
mod watches;

pub use cache::{CacheBudget, Overhead};
pub use feed::{
    ChangedKeys, Changes, Fault, Feed, FeedWriter, Health, Item, Listener, Subscription,
};
pub use key::Key;
pub use kind::KindWatch;
pub use namespaces::TerminatingNamespaces;
pub use objects::{
    elasti_group::ElastiGroup,
    elasti_service::ElastiService,
    hpa::Hpa,
    job::ActiveJob,
    label::hash as label_hash,
    labelled_namespace::LabelledNamespace,
    ledger::LedgerPage,
    network_policy::NetworkPolicy,
    node_pod::{NodePod, container_port, named_ports},
    pod_template::{PodIdentity, Requests, quantity, wake_probe},
    scaled_object::ScaledObject,
    service::{Headless, Service, ServicePort, routing_of},
    slice::{Endpoint, Origin, PodRef, Slice, SliceAuthor, SlicePort},
    storage::storage_of,
    switch::Switch,
    watched_pods::WatchedPods,
    workload::Workload,
};
pub use partial::{PartialObject, resource_version};
pub use pod_check::{PodCheck, PodLookups};
pub use scope::Scope;
pub use support::backoff;
pub use support::fair_queue;
pub use support::metrics;
pub use support::task;
pub use support::text;
pub use watches::Watches;

#[cfg(test)]
mod tests;
