//! Everything in a namespace that concerns its groups, at one moment.

use super::kinds::Kinds;
use crate::{
    runtime::clock::for_core,
    spec::{names::named_by, recipe::Recipe},
};
use elasti_core::group::{GroupProblem, JobFacts};
use elasti_crds::{Phase, names::group_member};
use elasti_watch::{
    ElastiGroup, ElastiService, Feed, Item, Key, Service, Watches, label_hash,
    survey::{Autoscaler, Candidate, Finding, Findings},
};
use kube::core::ApiResource;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    rc::Rc,
};

/// The most Services in a namespace that has a group. Each is compared with each workload.
const MAX_SERVICES: usize = 1000;

pub(super) const OVER_LIMIT: &str = "its namespace has over 1,000 objects of one kind, or more than the operator has \
    memory for, so its members stay as they are; delete some, or raise that limit";

/// The keys of a namespace's objects in the main feeds, which cannot be read by namespace.
#[derive(Clone, Default, PartialEq)]
pub(super) struct NamespaceIndex {
    pub(super) groups: BTreeSet<Key>,
    pub(super) elasti_services: BTreeSet<Key>,
    pub(super) services: BTreeSet<Key>,
    /// The revision grows with each change of anything in the namespace.
    pub(super) revision: u64,
}

impl Item for NamespaceIndex {}

impl NamespaceIndex {
    /// Adds what the main feeds have to some new indices. The key of each has an empty name.
    pub(super) fn fill(indices: &mut HashMap<Key, Self>, watches: &Watches) {
        for (key, _) in watches.elasti_services.all() {
            if let Some(index) = indices.get_mut(&key.sibling("")) {
                index.elasti_services.insert(key);
            }
        }
        for (key, _) in watches.services.all() {
            if let Some(index) = indices.get_mut(&key.sibling("")) {
                index.services.insert(key);
            }
        }
    }
}

/// What a view is read from.
pub(super) struct Sources<'a> {
    pub(super) namespace: &'a str,
    pub(super) index: &'a NamespaceIndex,
    pub(super) findings: &'a Findings,
    pub(super) watches: &'a Watches,
    pub(super) groups: &'a Feed<ElastiGroup>,
    pub(super) kinds: &'a Kinds,
}

pub(super) struct NamespaceView<'a> {
    pub(super) namespace: &'a str,
    pub(super) kinds: &'a Kinds,
    /// Those that are not being deleted, oldest first.
    pub(super) groups: Vec<(&'a str, Rc<ElastiGroup>)>,
    pub(super) workloads: Vec<Workload<'a>>,
    /// Those that are not ours.
    pub(super) services: Vec<(&'a str, Rc<Service>)>,
    pub(super) elasti_services: BTreeMap<&'a str, Rc<ElastiService>>,
    /// The names of the Services that an Ingress or a route leads to.
    pub(super) routed: HashSet<&'a str>,
    pub(super) jobs: Vec<JobFacts<'a>>,
    /// Why some of the namespace is missing from it. The members then have to stay as they are.
    pub(super) blind_spot: Option<GroupProblem>,
}

pub(super) struct Workload<'a> {
    pub(super) kind: &'a ApiResource,
    pub(super) name: &'a str,
    pub(super) candidate: &'a Candidate,
    /// The workload that has its pod template, which is itself unless it is a Rollout that borrows one.
    pub(super) template: &'a Candidate,
    /// The Rollout that borrows its template, as "Rollout NAME".
    pub(super) borrower: Option<String>,
    pub(super) recipe: Option<&'a Recipe>,
    /// The workload's autoscaler, and the name of that.
    pub(super) autoscaler: Option<(&'a str, &'a Autoscaler)>,
    /// The name of an ElastiService that someone has written for it.
    pub(super) users_elasti_service: Option<&'a str>,
}

impl Workload<'_> {
    /// The workload's kind and name.
    pub(super) fn owner(&self) -> (String, String) {
        (self.kind.kind.clone(), self.name.into())
    }

    /// The hashes of the labels that its recipe or its template gives its pods. A lent template's are the borrower's.
    pub(super) fn pod_labels(&self, namespace: &str) -> Vec<u64> {
        match self.recipe {
            Some(recipe) => recipe
                .pod_labels(self.name)
                .map(|(name, value)| label_hash(namespace, name, &value))
                .collect(),
            None if self.borrower.is_some() => Vec::new(),
            None => self.template.pod_label_hashes.to_vec(),
        }
    }

    /// The name of the ElastiService that manages it, or would.
    pub(super) fn elasti_service(&self) -> String {
        let generated = || group_member(&self.kind.kind, self.name);
        self.users_elasti_service.map_or_else(generated, Into::into)
    }
}

impl<'a> NamespaceView<'a> {
    /// There is none until the main feeds have been listed.
    pub(super) fn read(sources: &Sources<'a>) -> Option<Self> {
        let Sources {
            namespace,
            index,
            watches,
            ..
        } = *sources;
        let healths = [
            watches.elasti_services.health(namespace),
            watches.services.health(namespace),
        ];
        if !healths.iter().all(|health| health.synced) {
            return None;
        }

        let mut groups = named(&index.groups, sources.groups);
        groups.retain(|(_, group)| !group.deleting);
        groups.sort_by_key(|(name, group)| (group.created, *name));
        let mut services = named(&index.services, &watches.services);
        services.retain(|(_, service)| !service.is_ours);
        let mut view = Self {
            namespace,
            kinds: sources.kinds,
            groups,
            blind_spot: None,
            services,
            elasti_services: BTreeMap::from_iter(named(
                &index.elasti_services,
                &watches.elasti_services,
            )),
            workloads: Vec::new(),
            routed: HashSet::new(),
            jobs: Vec::new(),
        };
        let is_partial = sources.findings.is_partial
            || healths.iter().any(|health| health.is_partial)
            || view.services.len() > MAX_SERVICES;
        let over_limit = || GroupProblem::OverLimit(OVER_LIMIT.into());
        let forbidden = sources.findings.forbidden.first().cloned();
        view.blind_spot = is_partial
            .then(over_limit)
            .or(forbidden.map(|kind| GroupProblem::Forbidden { kind }))
            .or_else(|| view.stranded_member(sources.kinds));
        view.add_findings(sources);
        view.lend_templates();
        Some(view)
    }

    /// One that we may have stopped, and whose kind groups no longer take.
    fn stranded_member(&self, kinds: &Kinds) -> Option<GroupProblem> {
        let members = self
            .elasti_services
            .values()
            .filter(|object| object.group.is_some());
        let stopped = members.filter(|object| {
            object.our_finalizer.is_some() && object.status.phase != Some(Phase::Awake)
        });
        let mut targets =
            stopped.filter_map(|object| Some(&object.status.managed.as_ref()?.scale_target_ref));
        let target = targets.find(|target| !kinds.includes(target))?;
        Some(GroupProblem::MemberStranded {
            kind: target.kind.clone(),
            name: target.name.clone(),
        })
    }

    fn add_findings(&mut self, sources: &Sources<'a>) {
        let mut written = HashMap::new();
        for (name, object) in self
            .elasti_services
            .iter()
            .filter(|(_, object)| object.group.is_none())
        {
            let named = object.spec.as_ref().ok().map(named_by);
            if let Some(managed) = named.or(object.status.managed.clone()) {
                let target = managed.scale_target_ref;
                written
                    .entry(group_member(&target.kind, &target.name))
                    .or_insert(*name);
            }
        }

        // Autoscalers are listed before workloads. KEDA makes an HPA of its own, and comes after those.
        let mut autoscalers = HashMap::new();
        for (kind, object) in &sources.findings.objects {
            let name = &*object.name;
            match &object.finding {
                &Finding::Job {
                    began,
                    has_ready_pod,
                } => self.jobs.push(JobFacts {
                    name,
                    began: for_core(began),
                    is_running: has_ready_pod,
                }),
                Finding::Route(services) => self
                    .routed
                    .extend(services.iter().map(|service| &**service)),
                Finding::Autoscaler(autoscaler) => {
                    autoscalers.insert(
                        (&*autoscaler.target_kind, &*autoscaler.target_name),
                        (name, &**autoscaler),
                    );
                }
                Finding::Workload(candidate) => self.workloads.push(Workload {
                    kind,
                    name,
                    candidate,
                    template: candidate,
                    borrower: None,
                    recipe: sources.kinds.recipe(kind),
                    autoscaler: autoscalers.get(&(&*kind.kind, name)).copied(),
                    users_elasti_service: written.get(&group_member(&kind.kind, name)).copied(),
                }),
            }
        }
    }

    fn lend_templates(&mut self) {
        for borrower in 0..self.workloads.len() {
            let Some(name) = self.workloads[borrower].candidate.template_from.as_deref() else {
                continue;
            };
            let mut all = self.workloads.iter();
            if let Some(lender) =
                all.position(|workload| workload.kind.kind == "Deployment" && workload.name == name)
            {
                self.workloads[borrower].template = self.workloads[lender].candidate;
                let rollout = format!("Rollout {}", self.workloads[borrower].name);
                self.workloads[lender].borrower = Some(rollout);
            }
        }
    }
}

fn named<'a, V: Item>(keys: &'a BTreeSet<Key>, feed: &Feed<V>) -> Vec<(&'a str, Rc<V>)> {
    let items = keys.iter().map(|key| Some((key.name(), feed.get(key)?)));
    items.flatten().collect()
}
