//! Calls to the API server. Each is safe to repeat, and returns the object as it then stands.

mod client;
pub(crate) mod elasti_service;
mod events;
pub(crate) mod group;
mod lanes;
pub(crate) mod ledger;
pub(crate) mod network_policies;
pub(crate) mod nodes;
pub(crate) mod own_service;
pub(crate) mod pod_sizes;
pub(crate) mod pods;
pub(crate) mod private_service;
pub(crate) mod record;
pub(crate) mod slices;
pub(crate) mod stand_in;

pub(crate) use client::{ApiClient, Error, patch_params};
pub(crate) use elasti_service::{Identity, json_patch};
pub(crate) use events::Events;
pub(crate) use lanes::Lanes;

use std::rc::Rc;

/// The ways in which actors reach the API server.
pub(crate) struct Api {
    pub(crate) client: ApiClient,
    /// Has its own connection, which nothing but wakes and the Lease use.
    pub(crate) wake_client: ApiClient,
    pub(crate) lanes: Rc<Lanes>,
    pub(crate) events: Events,
}
