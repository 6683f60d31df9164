//! What the chart runs once, around an install, an upgrade or an uninstall.

pub(crate) mod adopt_crd;
pub(crate) mod kubeelasti;
pub(crate) mod release;
