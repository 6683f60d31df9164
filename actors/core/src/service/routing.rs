//! Where a Service's callers are sent: to the pods, to the resolvers, or to both.

pub(crate) mod coverage;
pub mod headless;
pub mod interception;
pub(crate) mod private_service;
pub(crate) mod slices;
pub(crate) mod withdrawal;
