//! Holds a caller until a pod can take it.

pub(crate) mod backends;
pub(crate) mod buffers;
pub(crate) mod port;
pub(crate) mod refusal;
