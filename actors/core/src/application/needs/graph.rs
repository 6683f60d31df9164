//! The `needs` of one namespace, and the usage that each member has reported.

use super::{
    groups::{self, Group},
    messages::{BrokenNeed, Name, Need, Parts, PodPresence, Rest, Standing, Usage},
    order::Edges,
    peers::{Peer, Peers},
};
use crate::time::Time;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    convert::identity,
    sync::Arc,
};

/// The ElastiServices of one namespace that need another, that another needs, or that are in a group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Graph {
    members: BTreeMap<Name, Member>,
    groups: Vec<Group>,
    peers: Arc<Peers>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Member {
    epoch: u64,
    needs: Vec<Need>,
    /// There is none until its actor has reported.
    usage: Option<Usage>,
    /// The member's pods have been wanted, and so may have work to finish when they drain. Those that were
    /// started only for another's last calls have none. Otherwise two members could wake each other
    /// in turn for ever, each with its last calls.
    has_been_wanted: bool,
}

impl Graph {
    /// Adds a member, or changes its needs. Under a new `epoch` it has to report again.
    pub fn put(&mut self, name: Name, epoch: u64, mut needs: Vec<Need>) {
        needs.retain(|need| need.name != name);
        let earlier = self.members.remove(&name);
        let member = match earlier.filter(|member| member.epoch == epoch) {
            Some(earlier) => Member { needs, ..earlier },
            None => Member {
                epoch,
                needs,
                usage: None,
                has_been_wanted: true,
            },
        };
        self.members.insert(name, member);
    }

    /// Sets the namespace's groups. Their members count once they have been put.
    pub fn set_groups(&mut self, groups: Vec<Group>) {
        self.groups = groups;
    }

    /// Removes a member.
    pub fn remove(&mut self, name: &str) {
        self.members.remove(name);
    }

    /// A member's epoch.
    pub fn epoch(&self, name: &str) -> Option<u64> {
        self.members.get(name).map(|member| member.epoch)
    }

    /// The members' names.
    pub fn members(&self) -> impl Iterator<Item = &Name> {
        self.members.keys()
    }

    /// Takes in a member's usage, unless that answers an earlier epoch.
    pub fn report(&mut self, name: &str, epoch: u64, usage: Usage) {
        let member = self.members.get_mut(name);
        if let Some(member) = member.filter(|member| member.epoch == epoch) {
            let was_draining = member
                .usage
                .as_ref()
                .is_some_and(|usage| usage.pods == PodPresence::Draining);
            member.has_been_wanted &= match usage.pods {
                PodPresence::Gone => false,
                PodPresence::Running => !was_draining,
                PodPresence::Draining => true,
            };
            member.usage = Some(usage);
        }
    }

    /// Works out every member's standing, in time that is linear in the members and their needs.
    pub fn judge(&mut self, now: Time) -> Vec<(Name, Standing)> {
        let view = View::of(&self.members, &self.groups);
        let applications = view.wants.applications();
        let (cycles, order_cycles) = (view.needs.cycles(), view.order.cycles());

        let wants = view.wants_and_calls(&applications);
        let in_use = wants.needed_by(view.those(|usage| usage.in_use), identity);
        let is_called = |usage: &Usage| usage.in_use && usage.caller_waiting;
        let called = wants.needed_by(view.those(is_called), identity);
        let would_be_in_use = view.those(|usage| usage.in_use && !usage.is_idle_dry_run);
        let would_be_in_use = wants.needed_by(would_be_in_use, identity);
        let rest_of = |member: usize| view.usage(member).map_or(Rest::Unknown, |usage| usage.rest);
        let wanted_at = [Rest::Active, Rest::Unknown, Rest::Stuck, Rest::Quiet].map(|rest| {
            let sources = (0..view.names.len()).filter(|member| rest_of(*member) == rest);
            (rest, wants.needed_by(sources, identity))
        });

        let silent = || (0..view.names.len()).filter(|member| view.usage(*member).is_none());
        let has_pods = view.those(|usage| usage.pods != PodPresence::Gone);
        let running = view
            .order
            .needed_by(has_pods.chain(silent()), |member| order_cycles[member]);
        let silent = view.wants.needed_by(silent(), identity);

        let name = |member: usize| view.names[member].clone();
        let usage_of = |name: &Name| self.members.get(name)?.usage.as_ref();
        let groups = self.groups.iter().enumerate();
        let groups: Vec<_> = groups
            .map(|(index, group)| group.judge(index, usage_of))
            .collect();
        let grouped = (0..view.names.len()).filter(|member| view.groups[*member].is_some());
        let has_group: HashSet<_> = grouped.map(|member| applications[member]).collect();
        let mut present = BTreeMap::new();
        let mut wanted = vec![false; view.names.len()];
        let mut has_dependents = vec![false; view.names.len()];
        let mut parts = vec![Parts::default(); view.names.len()];
        for (member, needed) in view.wants.0.iter().enumerate() {
            for dependency in needed {
                has_dependents[*dependency] = true;
            }
            let Some(usage) = view
                .usage(member)
                .filter(|_| !view.dozers.contains(&member))
            else {
                continue;
            };
            wanted[member] = usage.in_use || in_use[member].is_some();
            let parts = &mut parts[applications[member]];
            parts.total += u16::from(wanted[member]);
            parts.up += u16::from(wanted[member] && usage.is_up);
            // A last call that woke a group would be wanted by that again, and so on for ever.
            let is_finishing = usage.pods == PodPresence::Draining
                && view.members[member].has_been_wanted
                && !has_group.contains(&applications[member]);
            let peer = Peer {
                application: name(applications[member]),
                group: view.groups[member],
                calls_count: wanted[member] || is_finishing,
            };
            let addresses = usage.pod_addresses.iter();
            present.extend(addresses.map(|address| (*address, peer.clone())));
        }
        let peers = self.peers.followed_by(present, now);
        if peers != *self.peers {
            self.peers = Arc::new(peers);
        }

        let group_of = |member: usize| view.groups[member].map(|index| &groups[index]);
        let standing = |member: usize| Standing {
            epoch: view.members[member].epoch,
            application: name(applications[member]),
            has_dependents: has_dependents[member],
            needed_by: in_use[member].map(name),
            would_be_needed: would_be_in_use[member].or(silent[member]).is_some(),
            caller_waiting: called[member].is_some(),
            rest: wanted_at
                .iter()
                .find_map(|(rest, by)| by[member].map(|_| *rest)),
            sleeps_after: group_of(member)
                .and_then(|(_, slowest)| slowest.cloned())
                .or(running[member].or(silent[member]).map(name)),
            group: group_of(member).map(|(standing, _)| standing.clone()),
            parts: view
                .usage(member)
                .filter(|usage| usage.in_use && !usage.is_up)
                .map(|_| parts[applications[member]]),
            starts_after: view.awaited_need(member, &cycles),
            broken_need: view.broken_need(member),
            peers: self.peers.clone(),
        };
        let members = 0..view.names.len();
        let standings = members
            .map(|index| (name(index), standing(index)))
            .collect();
        for (member, is_wanted) in self.members.values_mut().zip(wanted) {
            member.has_been_wanted |= is_wanted;
        }
        standings
    }
}

/// The members, by index.
struct View<'a> {
    names: Vec<&'a Name>,
    members: Vec<&'a Member>,
    /// The edges of `spec.needs`.
    needs: Edges,
    /// Those, and the edges along which a group's use spreads.
    wants: Edges,
    /// Those of `spec.needs`, and the tiers of the groups.
    order: Edges,
    /// The index of each one's group.
    groups: Vec<Option<usize>>,
    /// The groups' [`Group::dozers`]. Their pods never stop, so their calls count as an outsider's.
    dozers: HashSet<usize>,
}

impl<'a> View<'a> {
    fn of(members: &'a BTreeMap<Name, Member>, groups: &'a [Group]) -> Self {
        let names: Vec<_> = members.keys().collect();
        let needed = |member: &Member| {
            let needs = member.needs.iter();
            needs
                .filter_map(|need| names.binary_search(&&need.name).ok())
                .collect()
        };
        let needs = Edges(members.values().map(needed).collect());

        let (mut wants, mut order) = (needs.clone(), needs.clone());
        let mut group_indices = vec![None; names.len()];
        let mut dozers = HashSet::new();
        for (group_index, group) in groups.iter().enumerate() {
            let listed = group.members.iter();
            let present: Vec<_> = listed
                .filter_map(|member| Some((names.binary_search(&&member.name).ok()?, member)))
                .collect();
            groups::add_wants(&present, &mut wants);
            groups::add_order(&present, &mut order);
            for dozer in group
                .dozers
                .iter()
                .filter_map(|name| names.binary_search(&name).ok())
            {
                dozers.insert(dozer);
                if let Some((first, _)) = present.first() {
                    wants.0[*first].push(dozer);
                }
            }
            for (index, _) in present {
                group_indices[index] = Some(group_index);
            }
        }
        Self {
            needs,
            wants,
            order,
            groups: group_indices,
            dozers,
            members: members.values().collect(),
            names,
        }
    }

    fn index(&self, need: &Need) -> Option<usize> {
        self.names.binary_search(&&need.name).ok()
    }

    fn usage(&self, member: usize) -> Option<&'a Usage> {
        self.members[member].usage.as_ref()
    }

    fn those(&self, test: impl Fn(&Usage) -> bool) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(move |member| self.usage(*member).is_some_and(&test))
    }

    /// A member that has called another of its application needs it too, for as long as the calling
    /// pod lives. Its later calls go direct, where nobody would see them.
    fn wants_and_calls(&self, applications: &[usize]) -> Edges {
        let reported =
            || (0..self.names.len()).filter_map(|index| Some((index, self.usage(index)?)));
        let mut owners = HashMap::new();
        for (member, usage) in reported().filter(|(member, _)| !self.dozers.contains(member)) {
            owners.extend(usage.pod_addresses.iter().map(|address| (address, member)));
        }

        let mut edges = self.wants.clone();
        for (called, usage) in reported() {
            let addresses = usage.caller_addresses.iter();
            for &caller in addresses.filter_map(|address| owners.get(address)) {
                if applications[caller] == applications[called] {
                    edges.0[caller].push(called);
                }
            }
        }
        edges
    }

    /// Within a cycle nobody could start first, so `wait` is waived there.
    fn awaited_need(&self, member: usize, cycles: &[usize]) -> Option<Name> {
        let is_ready = |needed: usize| {
            cycles[needed] == cycles[member]
                || self.usage(needed).is_some_and(|usage| usage.is_direct)
        };
        let mut awaited = self.members[member].needs.iter().filter(|need| need.wait);
        let unready = awaited.find(|need| !self.index(need).is_some_and(is_ready))?;
        Some(unready.name.clone())
    }

    fn broken_need(&self, member: usize) -> Option<BrokenNeed> {
        let broken = self.members[member].needs.iter().filter_map(|need| {
            let fault = match self.index(need) {
                Some(needed) => Some(self.usage(needed)?.fault?),
                None => None,
            };
            Some(BrokenNeed {
                name: need.name.clone(),
                fault,
                wait: need.wait,
            })
        });
        broken.min_by_key(|need| !need.wait)
    }
}
