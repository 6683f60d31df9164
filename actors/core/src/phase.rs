//! The four phases of a managed workload.

/// Where a workload is in its cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// It has a ready pod, and traffic goes straight there.
    Awake,
    /// It is idle, and the resolvers are being published beside its pods.
    Settling,
    /// It is at zero replicas.
    Asleep,
    /// It is wanted, and has no ready pod yet.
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
        let phases = [Phase::Awake, Phase::Settling, Phase::Asleep, Phase::Waking];
        assert_eq!(phases.map(Phase::is_proxied), [false, false, true, true]);
    }
}
