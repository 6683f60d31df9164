//! The decisions about one ElastiService.

pub(crate) mod custody;
pub mod data;
pub(crate) mod decide;
pub mod doze;
pub mod keda;
pub(crate) mod kubeelasti;
pub(crate) mod lifecycle;
pub(crate) mod mode;
pub(crate) mod phase;
pub(crate) mod plan;
pub(crate) mod routing;

pub mod snapshot;
pub(crate) mod state;
pub(crate) mod status;
pub(crate) mod step;
pub mod template;
pub(crate) mod usage;
