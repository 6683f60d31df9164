//! The whole resolver in process: real sockets on loopback, and a fake API server.

mod h2;
mod holding;
mod http1;
mod lifecycle;
mod probes;
mod rig;
mod tcp;
mod wire;
