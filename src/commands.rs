//! The commands for people. They act through the Kubernetes API, under the user's own RBAC.

pub mod doctor;
pub mod drive;
mod error;
mod follow;
pub mod init;
pub mod mode;
mod output;
mod resolver_access;
pub mod run;
mod safe_defaults;
pub mod savings;
mod session;
pub mod status;
mod subject;
mod summary;
pub mod why;

pub use error::Error;
