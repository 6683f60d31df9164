//! The error that ends a process.

/// Why a process cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fatal(pub String);
