//! Reads the API server's answers in bounded memory, however large the objects in them are.
//!
//! kube would hold a whole page of a list, and decode all of it. Here each object is cut down to
//! the wanted [`Field`]s while it arrives, and only what is left is decoded.

#[cfg(test)]
mod against_serde;
mod calls;
mod json;
mod list_watch;
mod shape;

pub use calls::{Page, read_object, request_for};
pub(crate) use list_watch::{Objects, WATCH_DEADLINE, WATCH_SECONDS, list_and_watch};
pub use shape::{Field, Pruned, fields, whole};
pub(crate) use shape::{Oversized, Size};
