//! Everything that tells one state of the simulated world from another.

use super::parts::{Cluster, Custody, Pending, Port, Seen};
use crate::{Phase, Recorded, State, Time, Verdict, service::snapshot::Keda};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub now: Time,
    /// The first invariant that has been broken.
    pub broken: Option<&'static str>,
    pub(super) cluster: Cluster,
    pub(super) seen: Seen,
    pub(super) custody: Custody,
    pub(super) state: State,
    pub(super) pending: Pending,
    /// When the actor's run of idle readings began.
    pub(super) idle_since: Option<Time>,
    /// When the simulated workload first had to be handed back.
    pub(super) leaving_since: Option<Time>,
}

impl World {
    /// A world whose actor has seen nothing yet.
    pub(super) fn unseen(phase: Phase, keda: Keda) -> Self {
        let awake = phase == Phase::Awake;
        Self {
            now: Time::ZERO,
            broken: None,
            cluster: Cluster {
                replicas: awake.into(),
                has_ready_pod: awake,
                keda,
                has_resolver: true,
                caller_held: false,
                trigger: Verdict::Idle,
                published_at: (!awake).then_some(Time::ZERO),
                slice: (!awake).then(Port::default),
                port: Port::default(),
                has_finalizer: true,
                deleting: false,
                spec_names_other: false,
                spec_names_other_workload: false,
                spec_invalid: false,
                service_unsupported: false,
                has_rival: false,
            },
            seen: Seen::default(),
            custody: Custody::Web,
            state: State::new(
                Recorded {
                    phase: Some(phase),
                    ..Recorded::default()
                },
                Time::ZERO,
            ),
            pending: Pending::default(),
            idle_since: None,
            leaving_since: None,
        }
    }

    pub(super) fn require(&mut self, holds: bool, invariant: &'static str) {
        if !holds {
            self.broken.get_or_insert(invariant);
        }
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.cluster.slice.is_none() && matches!(self.cluster.keda, Keda::Inactive | Keda::Running)
    }
}
