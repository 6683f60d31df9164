//! The commands for people. They act through the Kubernetes API, under the user's own RBAC.

mod columns;
pub mod doctor;
pub mod drive;
mod error;
mod follow;
mod history;
pub mod init;
mod kinds;
pub mod mode;
mod namespaces;
mod output;
mod prices;
pub mod report;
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
