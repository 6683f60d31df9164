//! Sorts a workload's callers into those from outside, its own pods, and the rest of its application.

use crate::{
    application::needs::{Origin, REPORT_LAG},
    service::snapshot::{Callers, Snapshot, Source, Workload},
    time::{Time, Timer},
};
use std::{collections::BTreeMap, net::IpAddr, time::Duration};

/// A resolver reports a caller as held while it connects to a pod, even a ready one.
const CONNECT_TIME: Duration = Duration::from_secs(2);

/// The callers that count.
#[derive(Default)]
pub(crate) struct CountedCallers {
    /// These are use of the workload, and restart its cooldown.
    pub(crate) outside: Callers,
    /// When a resolver last passed on data of theirs, if the node agent is left to judge that.
    pub(crate) relayed_at: Option<Time>,
    /// One of those is being connected to a ready pod.
    pub(crate) is_being_relayed: bool,
    /// A pod of the application whose calls count is waiting for a pod of this workload.
    pub(crate) peer_is_held: bool,
    /// One is being forwarded.
    pub(crate) peer_is_open: bool,
    /// The callers that are pods of this workload or of its group. They wake nothing.
    pub(crate) members: Vec<IpAddr>,
    /// One of those is waiting for a pod.
    pub(crate) member_is_held: bool,
}

/// The workload's own pods that have called it, and when each was last known to exist. The
/// resolvers remember a pod's calls for longer than it lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct OwnCallers(BTreeMap<IpAddr, Time>);

impl OwnCallers {
    fn follow(&mut self, sources: &[Source], workload: &Workload, now: Time) {
        let addresses = || sources.iter().filter_map(|source| source.address);
        self.0
            .retain(|own, _| addresses().any(|address| address == *own));
        let own = addresses().filter(|address| workload.pod_addresses.contains(address));
        self.0.extend(own.map(|address| (address, now)));
    }

    /// Any later call is from whoever has been given the address since.
    fn include(&self, address: IpAddr, active_at: Time) -> bool {
        self.0
            .get(&address)
            .is_some_and(|seen_at| active_at <= *seen_at + REPORT_LAG)
    }
}

impl CountedCallers {
    /// A resolver cannot tell a ping from a request. The agent sees the same connections arrive at the
    /// pods, and judges them as it does any other. So only those who still wait for a pod are left.
    pub(crate) fn of(
        snapshot: &Snapshot,
        workload: &Workload,
        own: &mut OwnCallers,
        timer: &mut Timer,
    ) -> Self {
        let mut counted = Self::by_origin(snapshot, workload, own);
        let reading = snapshot.triggers.reading;
        if reading.is_some_and(|reading| reading.last_use.is_some()) {
            counted.relayed_at = counted.outside.last_activity.take();
            counted.outside.open = 0;
            let has_pod = workload.state.is_running() && !workload.ready_pods.is_empty();
            let mut has_just_come = |at: Time| !timer.has_passed(at + CONNECT_TIME);
            counted.is_being_relayed = counted.outside.held
                && has_pod
                && counted.relayed_at.is_some_and(&mut has_just_come);
            counted.outside.held &= !counted.is_being_relayed;
        }
        counted
    }

    fn by_origin(snapshot: &Snapshot, workload: &Workload, own: &mut OwnCallers) -> Self {
        let (all, sources) = (snapshot.resolvers.callers, &snapshot.resolvers.sources);
        own.follow(sources, workload, snapshot.now);
        let mut counted = Self::default();
        if sources.is_empty() || (snapshot.standing.is_none() && own.0.is_empty()) {
            counted.outside = all;
            return counted;
        }

        let origin = |(address, active_at)| match snapshot.standing {
            _ if own.include(address, active_at) => Origin::Member,
            Some(standing) => standing.origin(address, active_at),
            None => Origin::Outside,
        };
        for source in sources {
            match source
                .address
                .zip(source.last_activity)
                .map_or(Origin::Outside, origin)
            {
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
                Origin::Member => {
                    // The address of a pod that has gone may be someone else's soon.
                    let has_gone =
                        |address: &IpAddr| own.0.get(address).is_some_and(|at| *at < snapshot.now);
                    counted.members.extend(
                        source
                            .address
                            .filter(|address| source.held || !has_gone(address)),
                    );
                    counted.member_is_held |= source.held;
                }
                Origin::ActivePeer => {
                    counted.peer_is_held |= source.held;
                    counted.peer_is_open |= source.open > 0;
                }
                Origin::IdlePeer => {}
            }
        }
        counted.members.sort();
        counted.members.dedup();
        counted
    }

    /// Whether anyone who counts is waiting for a pod.
    pub(crate) fn any_held(&self) -> bool {
        self.outside.held || self.peer_is_held
    }
}
