//! The five phases of a managed workload.
//!
//! - Awake: it has a ready pod, and traffic goes straight there.
//! - Dozing: it is Awake, and its pods have given back their requests. Only the status has this phase.
//! - Settling: it is idle, and the resolvers are being published beside its pods.
//! - Asleep: it is stopped.
//! - Waking: it is wanted, and has no ready pod yet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a workload is in its cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum Phase {
    Awake,
    Dozing,
    Settling,
    Asleep,
    Waking,
}

impl Phase {
    /// Whether the resolvers get all of the traffic.
    pub fn is_proxied(self) -> bool {
        matches!(self, Self::Asleep | Self::Waking)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mode_is_proxy_only_while_no_pod_is_ready() {
        let phases = [
            Phase::Awake,
            Phase::Dozing,
            Phase::Settling,
            Phase::Asleep,
            Phase::Waking,
        ];
        assert_eq!(
            phases.map(Phase::is_proxied),
            [false, false, false, true, true]
        );
    }
}
