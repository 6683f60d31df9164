//! What a group adds to the graph: one verdict, and an order of sleep.
//!
//! Each member wants all the others. None is stopped until all are ready to be, and they then stop
//! tier by tier. The number of edges is linear in the members.

use super::{
    messages::{GroupStanding, Name, Progress, Usage},
    order::Edges,
};

/// The ElastiServices of one group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Group {
    /// The group's members.
    pub members: Vec<GroupMember>,
    /// The workloads that must keep their pods. They doze while the members rest, and have no say in the group's sleep.
    pub dozers: Vec<Name>,
    /// A Job that is running in its namespace.
    pub running_job: Option<Name>,
}

/// One of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupMember {
    /// The member's name.
    pub name: Name,
    /// The member's turn to sleep.
    pub tier: Tier,
    /// People use the group through it.
    pub is_entrance: bool,
}

/// A member sleeps once all of the earlier tiers have no pods left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    /// CronJobs.
    Scheduled,
    /// Those that have no Service.
    Worker,
    /// The workloads that people call.
    Entrance,
    /// Those that other members call.
    Server,
    /// Those that keep data, and those that start first.
    Store,
}

impl Tier {
    /// All, in their order. A stored status has the index.
    pub const ALL: [Self; 5] = [
        Self::Scheduled,
        Self::Worker,
        Self::Entrance,
        Self::Server,
        Self::Store,
    ];
}

impl Group {
    /// The group's standing, and the member that is least ready to be stopped, unless all are ready.
    pub(super) fn judge<'a>(
        &self,
        index: usize,
        usage_of: impl Fn(&Name) -> Option<&'a Usage>,
    ) -> (GroupStanding, Option<&Name>) {
        let progress_of = |name| usage_of(name).map_or(Progress::Unknown, |usage| usage.progress);
        let mut usages = self
            .members
            .iter()
            .filter_map(|member| usage_of(&member.name));
        let members = self
            .members
            .iter()
            .map(|member| (progress_of(&member.name), &member.name));
        let slowest = members
            .clone()
            .min()
            .filter(|(progress, _)| *progress < Progress::Settled);
        let standing = GroupStanding {
            index,
            running_job: self.running_job.clone(),
            has_lost_pod: usages.any(|usage| usage.has_lost_pod),
            has_way_in: self.members.iter().any(|member| member.is_entrance),
            has_unknown_member: matches!(slowest, Some((Progress::Unknown, _))),
            is_stopping: members
                .into_iter()
                .any(|(progress, _)| progress == Progress::Stopped),
        };
        (standing, slowest.map(|(_, name)| name))
    }
}

/// A group's members that are in the graph, each with its index there.
pub(super) type Present<'a> = [(usize, &'a GroupMember)];

/// Each member wants the next, in a ring.
pub(super) fn add_wants(members: &Present, edges: &mut Edges) {
    for ((member, _), (next, _)) in members.iter().zip(members.iter().cycle().skip(1)) {
        edges.0[*member].push(*next);
    }
}

/// Each tier gets a node of its own, which follows the earlier tiers and leads to its members.
pub(super) fn add_order(members: &Present, edges: &mut Edges) {
    let first_node = edges.0.len();
    let node = |tier: usize| first_node + tier;
    let tiers = 0..Tier::ALL.len();
    edges.0.extend(tiers.map(|tier| vec![node(tier + 1)]));
    edges.0.push(Vec::new());
    for &(index, member) in members {
        edges.0[node(member.tier as usize)].push(index);
        edges.0[index].push(node(member.tier as usize + 1));
    }
}
