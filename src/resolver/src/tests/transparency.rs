//! Whatever passes when a workload is awake must pass when it is cold.
//!
//! Each generated exchange is run twice: straight to a pod, and through a resolver that first has to
//! hold it. Both ends must see the same, apart from the forwarding headers.

mod cases;
mod h2;
mod http1;
