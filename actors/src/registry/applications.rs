//! Keeps each namespace's graph of `needs` and groups, and publishes every member's standing.

use crate::application::{Membership, UsageReport};
use elasti_core::{
    Time,
    group::MAX_WORKLOADS,
    needs::{Graph, Group, GroupMember, Name, Need, Tier},
};
use elasti_crds::MAX_NEEDS;
use elasti_watch::{Changes, ElastiGroup, ElastiService, Feed, FeedWriter, Key, text::brief};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

/// The most needs in one namespace. Each change of a member's usage takes a walk over them all.
pub(super) const MAX_NEEDS_IN_NAMESPACE: usize = 4096;

/// The most groups with members in one namespace. Only a forged status could reach it.
const MAX_GROUPS: usize = 32;

pub(super) struct Applications {
    memberships: FeedWriter<Membership>,
    /// Only those in which some ElastiService has needs, or some group has members.
    namespaces: HashMap<Box<str>, Namespace>,
    /// Those whose standings are out of date.
    changed: HashSet<Box<str>>,
    last_epoch: u64,
}

#[derive(Default)]
struct Namespace {
    /// The needs of each ElastiService that has any.
    needs: BTreeMap<Name, Vec<Need>>,
    /// The members that each group's status lists.
    groups: BTreeMap<Name, Group>,
    /// Every name in those two, and the UID of the object that has it, if one does.
    named: HashMap<Name, Option<Arc<str>>>,
    /// `named` and `graph` have to be made again from them.
    is_outdated: bool,
    graph: Graph,
    /// The members that have had a caller at a resolver. Only these care who the peers are.
    called: HashSet<Name>,
    /// Those whose needs there was no room for.
    refused: BTreeSet<Key>,
}

impl Applications {
    pub(super) fn new(memberships: FeedWriter<Membership>) -> Self {
        Self {
            memberships,
            namespaces: HashMap::new(),
            changed: HashSet::new(),
            last_epoch: 0,
        }
    }

    /// Takes in an ElastiService, or that it has gone. Returns the others who may now find room.
    pub(super) fn follow(
        &mut self,
        key: &Key,
        object: Option<&ElastiService>,
        has_place: bool,
    ) -> BTreeSet<Key> {
        let mut needs = object.filter(|_| has_place).map_or(Vec::new(), needs_of);
        if needs.is_empty() && !self.namespaces.contains_key(key.namespace()) {
            return BTreeSet::new();
        }
        let namespace = self.namespaces.entry(key.namespace().into()).or_default();
        let before = namespace.needs.remove(key.name()).unwrap_or_default();

        namespace.refused.remove(key);
        if needs.len() > before.len() {
            let others: usize = namespace.needs.values().map(Vec::len).sum();
            if others + needs.len() > MAX_NEEDS_IN_NAMESPACE {
                namespace.refused.insert(key.clone());
                needs.clear();
            }
        }

        let uid = object.map(|object| object.uid.clone());
        let is_replaced = namespace
            .named
            .get(key.name())
            .is_some_and(|known| *known != uid);
        if needs != before || is_replaced {
            namespace.is_outdated = true;
            self.changed.insert(key.namespace().into());
        }
        let has_shrunk = needs.len() < before.len();
        if !needs.is_empty() {
            namespace.needs.insert(key.name().into(), needs);
        }
        match has_shrunk {
            true => namespace.refused.clone(),
            false => BTreeSet::new(),
        }
    }

    /// Takes in the groups that have changed.
    pub(super) fn follow_groups(&mut self, changes: Changes, groups: &Feed<ElastiGroup>) {
        let mut keys = changes.keys;
        if changes.everything {
            keys.extend(groups.all().into_iter().map(|(key, _)| key));
        }
        for key in keys {
            let group = groups.get(&key).and_then(|object| group_of(&object));
            let known = self.namespaces.get(key.namespace());
            if known.and_then(|known| known.groups.get(key.name())) == group.as_ref() {
                continue;
            }
            let namespace = self.namespaces.entry(key.namespace().into()).or_default();
            namespace.groups.remove(key.name());
            if let Some(group) = group.filter(|_| namespace.groups.len() < MAX_GROUPS) {
                namespace.groups.insert(key.name().into(), group);
            }
            namespace.is_outdated = true;
            self.changed.insert(key.namespace().into());
        }
    }

    /// Whether there was no room for an ElastiService's needs.
    pub(super) fn has_refused(&self, key: &Key) -> bool {
        let namespace = self.namespaces.get(key.namespace());
        namespace.is_some_and(|namespace| namespace.refused.contains(key))
    }

    pub(super) fn report(&mut self, report: UsageReport) {
        let member = &report.member;
        let Some(namespace) = self.namespaces.get_mut(member.namespace()) else {
            return;
        };
        if !report.usage.caller_addresses.is_empty() {
            namespace.called.insert(member.name().into());
        }
        namespace
            .graph
            .report(member.name(), report.epoch, report.usage);
        self.changed.insert(member.namespace().into());
    }

    /// Brings the standings up to date.
    pub(super) fn publish(&mut self, objects: &Feed<ElastiService>, now: Time) {
        for name in std::mem::take(&mut self.changed) {
            let Some(namespace) = self.namespaces.get_mut(&name) else {
                continue;
            };
            let key = |member: &str| Key::new(&name, member);
            if std::mem::take(&mut namespace.is_outdated) {
                self.last_epoch += 1;
                let uid_of = |member: &str| Some(objects.get(&key(member))?.uid.clone());
                for former in namespace.rebuild(uid_of, self.last_epoch) {
                    self.memberships.set(key(&former), None);
                }
            }

            for (member, standing) in namespace.graph.judge(now) {
                let published = self.memberships.feed().get(&key(&member));
                let is_news = namespace.called.contains(&member)
                    || published.is_none_or(|published| published.0.differs_from(&standing));
                let membership = Some(Membership(standing));
                match is_news {
                    true => self.memberships.set(key(&member), membership),
                    false => self.memberships.set_quietly(key(&member), membership),
                }
            }
            if namespace.needs.is_empty()
                && namespace.groups.is_empty()
                && namespace.refused.is_empty()
            {
                self.namespaces.remove(&name);
            }
        }
    }
}

impl Namespace {
    /// Makes the graph match `needs` and `groups`. Returns those who are no longer members.
    fn rebuild(&mut self, uid_of: impl Fn(&str) -> Option<Arc<str>>, new_epoch: u64) -> Vec<Name> {
        let needed = self.needs.values().flatten().map(|need| &need.name);
        let grouped = self.groups.values().flat_map(|group| &group.members);
        let grouped = grouped.map(|member| &member.name);
        let dozers = self.groups.values().flat_map(|group| &group.dozers);
        let names = self.needs.keys().chain(needed).chain(grouped).chain(dozers);
        let named: HashMap<_, _> = names.map(|name| (name.clone(), uid_of(name))).collect();

        let is_member = |name: &Name| named.get(name).is_some_and(Option::is_some);
        let members = self.graph.members();
        let former: Vec<Name> = members.filter(|name| !is_member(name)).cloned().collect();
        for name in &former {
            self.graph.remove(name);
        }
        self.called.retain(is_member);

        for (name, uid) in named.iter().filter(|(_, uid)| uid.is_some()) {
            let is_same_object = self.named.get(name) == Some(uid);
            let epoch = self.graph.epoch(name).filter(|_| is_same_object);
            let needs = self.needs.get(name).cloned().unwrap_or_default();
            self.graph
                .put(name.clone(), epoch.unwrap_or(new_epoch), needs);
        }
        self.graph
            .set_groups(self.groups.values().cloned().collect());
        self.named = named;
        former
    }
}

fn needs_of(object: &ElastiService) -> Vec<Need> {
    let needs = object.spec.iter().flat_map(|spec| &spec.needs);
    let need = |need: &elasti_crds::Need| Need {
        // The name of an object has no capital letters.
        name: need.name.trim().to_lowercase().into(),
        wait: need.wait.unwrap_or(false),
    };
    needs.take(MAX_NEEDS).map(need).collect()
}

/// The graph is made from the stored status, so that a new leader has it before any group's actor has run.
fn group_of(object: &ElastiGroup) -> Option<Group> {
    let member = |listed: &elasti_crds::GroupMember| {
        Some(GroupMember {
            name: listed.elasti_service.as_deref()?.into(),
            tier: *Tier::ALL.get(usize::try_from(listed.tier?).ok()?)?,
            is_entrance: listed.entrance,
        })
    };
    let listed = object.status.members.iter();
    let members: Vec<_> = listed.filter_map(member).take(MAX_WORKLOADS).collect();
    let running_job = object.status.running_job.as_deref();
    let left_out = object
        .status
        .members
        .iter()
        .filter(|listed| listed.left_out.is_some());
    let dozers = left_out.filter_map(|listed| Some(listed.elasti_service.as_deref()?.into()));
    (!members.is_empty()).then(|| Group {
        members,
        dozers: dozers.take(MAX_WORKLOADS).collect(),
        running_job: running_job.map(|name| brief(name).into()),
    })
}
