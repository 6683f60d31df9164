//! The commands for people. They act through the Kubernetes API, under the user's own RBAC.

pub mod drive;
mod error;
mod found;
pub mod init;
mod output;
mod resolver_access;
mod review;
mod session;
pub mod status;
mod summary;
mod table;
pub mod why;

pub use error::Error;
