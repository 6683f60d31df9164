//! Sorts a workload's callers into those from outside and those from its own application.

use crate::{
    application::needs::Origin,
    service::snapshot::{Callers, Snapshot},
};

/// The callers that count.
#[derive(Clone, Copy, Default)]
pub(crate) struct CountedCallers {
    /// These are use of the workload, and restart its cooldown.
    pub(crate) outside: Callers,
    /// A pod of the application whose calls count is waiting for a pod of this workload.
    pub(crate) peer_is_held: bool,
    /// One is being forwarded.
    pub(crate) peer_is_open: bool,
}

impl CountedCallers {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        let (all, sources) = (snapshot.resolvers.callers, &snapshot.resolvers.sources);
        let mut counted = Self::default();
        let Some(standing) = snapshot.standing.filter(|_| !sources.is_empty()) else {
            counted.outside = all;
            return counted;
        };

        for source in sources {
            let known = source.address.zip(source.last_activity);
            let origin = known.map_or(Origin::Outside, |(address, active_at)| {
                let application = &standing.application;
                standing.peers.origin(application, address, active_at)
            });
            match origin {
                Origin::Outside => {
                    let outside = &mut counted.outside;
                    outside.held |= source.held;
                    outside.open += source.open;
                    outside.last_activity = outside.last_activity.max(source.last_activity);
                    if all
                        .example
                        .is_some_and(|caller| Some(caller.address) == source.address)
                    {
                        outside.example = all.example;
                    }
                }
                Origin::ActivePeer => {
                    counted.peer_is_held |= source.held;
                    counted.peer_is_open |= source.open > 0;
                }
                Origin::IdlePeer => {}
            }
        }
        counted
    }

    /// Whether anyone who counts is waiting for a pod.
    pub(crate) fn any_held(&self) -> bool {
        self.outside.held || self.peer_is_held
    }
}
