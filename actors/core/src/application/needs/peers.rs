//! Tells a call from within an application from an outside caller's, by its address.

use crate::time::Time;
use std::{collections::BTreeMap, net::IpAddr, sync::Arc, time::Duration};

/// How many addresses of pods that have gone are remembered for one namespace.
const MAX_DEPARTED: usize = 256;
/// A resolver's report of a pod's last call may arrive this long after the news of the pod's end.
pub(crate) const REPORT_LAG: Duration = Duration::from_secs(1);

/// The addresses of the pods of one namespace's applications.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Peers {
    present: BTreeMap<IpAddr, Peer>,
    /// When each former pod went. The resolvers remember its calls for longer than it lives.
    departed: BTreeMap<IpAddr, Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Peer {
    pub(super) application: Arc<str>,
    /// The index of its group.
    pub(super) group: Option<usize>,
    /// The pod's workload is wanted, or is draining.
    pub(super) calls_count: bool,
}

/// Where a call comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Not from a pod of the application.
    Outside,
    /// From a pod of the same group, or of the same workload. It never counts.
    Member,
    /// From one whose workload is wanted or draining. It wakes its target, and restarts no cooldown.
    ActivePeer,
    /// From one that is on its way to sleep, or has gone. It counts for nothing.
    IdlePeer,
}

impl Peers {
    /// The origin of the calls from an address, of which the latest activity was at `active_at`.
    pub(super) fn origin(
        &self,
        application: &str,
        group: Option<usize>,
        address: IpAddr,
        active_at: Time,
    ) -> Origin {
        match (self.present.get(&address), self.departed.get(&address)) {
            (Some(peer), _) if *peer.application != *application => Origin::Outside,
            (Some(peer), _) if group.is_some() && peer.group == group => Origin::Member,
            (Some(peer), _) if peer.calls_count => Origin::ActivePeer,
            (Some(_), _) => Origin::IdlePeer,
            // Anything later is from whoever has been given the address since.
            (None, Some(&departed)) if active_at <= departed + REPORT_LAG => Origin::IdlePeer,
            (None, _) => Origin::Outside,
        }
    }

    /// The peers once these are the pods that exist.
    pub(super) fn followed_by(&self, present: BTreeMap<IpAddr, Peer>, now: Time) -> Self {
        let just_gone = self.present.keys().map(|address| (*address, now));
        let mut departed = Vec::from_iter(just_gone.chain(self.departed.clone()));
        departed.retain(|(address, _)| !present.contains_key(address));
        departed.sort_by_key(|(_, at)| std::cmp::Reverse(*at));
        Self {
            present,
            departed: departed.into_iter().take(MAX_DEPARTED).collect(),
        }
    }
}
