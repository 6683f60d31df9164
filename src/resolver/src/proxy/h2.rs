//! Cleartext HTTP/2, and so gRPC. Each stream is held by itself, and one caller's streams share one
//! connection to a pod.

#[cfg(test)]
mod against_whole;
mod frames;
mod io;
mod messages;
mod meter;
mod pod;
mod refusal;
mod relay;
mod session;
mod stream;

pub(super) use refusal::refusal;
pub(super) use session::serve;
