//! HTTP/1: each request is held as a bare socket, and then passed on as the bytes that came.
//!
//! hyper would take 14 KiB for each held connection. So this only parses heads, and finds where
//! bodies end. Each caller has its own connection to the pod, so that no request can be taken for
//! another caller's.

#[cfg(test)]
mod against_hyper;
mod body;
mod exchange;
mod first_byte;
#[cfg(test)]
mod generated;
mod head;
mod relay;
mod request;
mod session;

pub(super) use session::serve;
