//! The commands for people. They act through the Kubernetes API, under the user's own RBAC.

mod callers;
pub mod doctor;
pub mod drive;
mod error;
mod follow;
mod found;
pub mod init;
mod init_group;
pub mod mode;
mod output;
mod resolver_access;
mod review;
pub mod run;
mod safe_defaults;
pub mod savings;
mod session;
pub mod status;
mod subject;
mod summary;
mod table;
mod wake_advice;
pub mod why;

pub use error::Error;
