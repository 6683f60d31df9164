//! What a member of an application tells the graph, and what it is told.

use super::peers::{Origin, Peers};
use crate::time::Time;
use std::{net::IpAddr, sync::Arc};

/// The name of an ElastiService.
pub type Name = Arc<str>;

/// One entry of `spec.needs`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    /// The ElastiService that is needed.
    pub name: Name,
    /// Whether the dependent starts only once new connections to that one go direct.
    pub wait: bool,
}

/// What a member's actor knows of its own workload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Usage {
    /// The workload's own callers, triggers, cooldown or schedule would keep it awake.
    pub in_use: bool,
    /// The workload is in use only because a dry run never puts it to sleep.
    pub is_idle_dry_run: bool,
    /// A caller is being held for it.
    pub caller_waiting: bool,
    /// Whether it has pods.
    pub pods: PodPresence,
    /// How far it is on its way to sleep.
    pub progress: Progress,
    /// Whether it could doze.
    pub rest: Rest,
    /// A dozing pod of its own has just been taken away.
    pub has_lost_pod: bool,
    /// The workload has a ready pod.
    pub is_up: bool,
    /// The workload has a ready pod, and new connections no longer go to the resolvers.
    pub is_direct: bool,
    /// The reason of its `Ready` condition, if that keeps it from being woken.
    pub fault: Option<&'static str>,
    /// The addresses of its pods.
    pub pod_addresses: Vec<IpAddr>,
    /// The addresses that have called it through a resolver.
    pub caller_addresses: Vec<IpAddr>,
}

/// Whether a workload has pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum PodPresence {
    /// The workload has none, and asks for none.
    #[default]
    Gone,
    /// The workload has been put to sleep, and its last pods or Jobs are finishing their work.
    Draining,
    /// The workload asks for pods, or nobody can tell.
    Running,
}

/// What the rest of its application means for one member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Standing {
    /// The epoch changes whenever the graph has forgotten this member's usage, which must then be sent again.
    pub epoch: u64,
    /// The same for all members of one application.
    pub application: Name,
    /// Some other ElastiService needs it.
    pub has_dependents: bool,
    /// A member that is in use and needs it, however indirectly.
    pub needed_by: Option<Name>,
    /// Such a member would be in use even if no dry run kept it up.
    pub would_be_needed: bool,
    /// The least [`Rest`] of the members that want it, if any do.
    pub rest: Option<Rest>,
    /// A caller is being held for such a member.
    pub caller_waiting: bool,
    /// A member that holds up its sleep: a dependent that has pods or has not reported, or one of its
    /// group that is not ready to be stopped.
    pub sleeps_after: Option<Name>,
    /// Present if it is in a group.
    pub group: Option<GroupStanding>,
    /// While it is in use and has no ready pod: how much of its application is up.
    pub parts: Option<Parts>,
    /// A dependency with `wait` that is not ready.
    pub starts_after: Option<Name>,
    /// A dependency that cannot be woken.
    pub broken_need: Option<BrokenNeed>,
    /// The pods of the namespace's applications.
    pub peers: Arc<Peers>,
}

impl Standing {
    /// The origin of the calls to this member from an address that was last active at `active_at`.
    pub fn origin(&self, address: IpAddr, active_at: Time) -> Origin {
        let group = self.group.as_ref().map(|group| group.index);
        self.peers
            .origin(&self.application, group, address, active_at)
    }

    /// Whether the two differ in more than their peers.
    pub fn differs_from(&self, other: &Self) -> bool {
        let same_peers = Self {
            peers: other.peers.clone(),
            ..self.clone()
        };
        same_peers != *other
    }
}

/// The members of an application that are wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Parts {
    /// Those that have a ready pod.
    pub up: u16,
    /// All of them.
    pub total: u16,
}

/// A dependency that is missing or cannot be woken.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BrokenNeed {
    /// The dependency's name.
    pub name: Name,
    /// The reason of its own `Ready` condition. There is none if it does not exist.
    pub fault: Option<&'static str>,
    /// The dependent does not start without it.
    pub wait: bool,
}

/// How far a member is on its way to sleep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Progress {
    /// Nobody can tell whether the member is in use.
    #[default]
    Unknown,
    /// The member is not ready to be stopped.
    Up,
    /// The member only waits for its turn, or has nothing for us to stop.
    Settled,
    /// We have stopped the member.
    Stopped,
}

/// Whether a workload could doze. Workloads that doze together go by the least of theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rest {
    /// The workload has been active lately, or nothing would notice if it were.
    Active,
    /// It is too soon to tell, as after a restart. A doze then neither begins nor ends.
    #[default]
    Unknown,
    /// The workload is quiet, and something keeps it from sleeping.
    Stuck,
    /// The workload is quiet, and is asleep or only waits for its cooldown.
    Quiet,
}

/// What its group means for one member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupStanding {
    /// The group's place among those of its namespace.
    pub index: usize,
    /// A Job that keeps the group awake.
    pub running_job: Option<Name>,
    /// Some member is an entrance, so a caller could wake the group.
    pub has_way_in: bool,
    /// Some member has not said how it is used.
    pub has_unknown_member: bool,
    /// Some member has been stopped.
    pub is_stopping: bool,
    /// A dozing pod of some member has just been taken away.
    pub has_lost_pod: bool,
}
