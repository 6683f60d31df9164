//! What namespaces share, and what keeps them apart.

pub mod claims;
pub mod gate;
pub mod ports;
pub mod share;
