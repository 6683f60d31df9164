//! `spec.template`: the Deployment and the Service that an ElastiService makes for itself.
//!
//! A template is read from the API server for each write, and is dropped after it.

mod admission;
mod objects;
mod policy;
mod render;
mod source;
mod writer;

pub(crate) use admission::Admission;
pub(crate) use writer::{Writer, Written};
