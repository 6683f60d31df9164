//! Reads what the actor subscribes to, and turns that into the core's snapshot.

pub(crate) mod managed;
pub(crate) mod observation;
pub(crate) mod pod_census;
pub(crate) mod service_state;
pub(crate) mod snapshot;
pub(crate) mod snapshot_services;
pub(crate) mod stand_ins;
pub(crate) mod subscriptions;
pub(crate) mod warnings;
pub(crate) mod written_slices;
