//! Keeps a port open for each Service port that the ledger lists, and tells it where the pods are.

pub(crate) mod listener;
pub(crate) mod route;
pub(crate) mod table;
