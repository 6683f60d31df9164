//! What a group adds to the graph, in a number of edges that is linear in its members.
//!
//! Its entrances want each other and all the rest. The order of sleep is kept apart from that, so
//! that a caller at an inner member wakes nothing else.

use super::{messages::Name, order::Edges};

/// The ElastiServices of one group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Group {
    /// The group's members.
    pub members: Vec<GroupMember>,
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
    /// The workloads that people call.
    Entrance,
    /// Those that have no Service.
    Worker,
    /// Those that other members call.
    Server,
    /// Those that keep data, and those that start first.
    Store,
}

impl Tier {
    /// All, in their order. A stored status has the index.
    pub const ALL: [Self; 5] = [
        Self::Scheduled,
        Self::Entrance,
        Self::Worker,
        Self::Server,
        Self::Store,
    ];
}

/// A group's members that are in the graph, each with its index there.
pub(super) type Present<'a> = [(usize, &'a GroupMember)];

/// Every entrance needs the first, which needs every other member.
pub(super) fn add_wants(members: &Present, edges: &mut Edges) {
    let mut entrances = members.iter().filter(|(_, member)| member.is_entrance);
    let Some(&(first, _)) = entrances.next() else {
        return;
    };
    for (other, _) in entrances {
        edges.0[*other].push(first);
    }
    let indices = members.iter().map(|(index, _)| *index);
    edges.0[first].extend(indices.filter(|index| *index != first));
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
