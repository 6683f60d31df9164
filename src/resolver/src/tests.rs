//! The whole resolver in process: real sockets on loopback, and a fake API server.

mod applications;
mod authority;
#[cfg(target_os = "linux")]
mod crowds;
mod endings;
mod h2;
mod holding;
mod http1;
mod ignoring;
mod lifecycle;
mod probes;
mod rig;
mod spreading;
mod tcp;
mod tenants;
mod transparency;
mod waking;
mod wire;

pub(crate) use rig::{config, may_panic};
