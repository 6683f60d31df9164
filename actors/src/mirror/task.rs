//! The supervised task that owns the mirrored policies. It visits each namespace that has changed.

use super::{
    gatekeeper::Gatekeeper,
    plan::{Inputs, MirrorState, Rules, policies_of},
};
use crate::cluster::{ApiClient, network_policies};
use elasti_crds::Phase;
use elasti_watch::{ChangedKeys, Feed, FeedWriter, Key, NetworkPolicy, Workload, task::Task};
use k8s_openapi::api::networking::v1::NetworkPolicySpec;
use std::{
    collections::{BTreeMap, BTreeSet},
    rc::{Rc, Weak},
    time::Duration,
};
use tokio::{
    sync::Notify,
    task::yield_now,
    time::{sleep, timeout},
};

/// The least time between two rounds, which bounds the writes that one namespace can cause.
const PAUSE: Duration = Duration::from_millis(500);
/// How soon a namespace is visited again after a failure.
const RETRY: Duration = Duration::from_secs(2);

/// Starts it. The feed has a value for each ElastiService that has been visited.
pub(crate) fn start(inputs: Inputs, client: ApiClient) -> (Rc<Feed<MirrorState>>, Task) {
    let (inputs, states) = (Rc::new(inputs), Rc::new(FeedWriter::new(&[])));
    let feed = states.feed().clone();
    let task = Task::supervised("mirror", move |_| {
        let has_mail = Rc::new(Notify::new());
        let mirror = Mirror {
            inputs: inputs.clone(),
            client: client.clone(),
            states: states.clone(),
            mailbox: ChangedKeys::new(has_mail.clone()),
            has_mail,
            workload_feeds: Vec::new(),
            unfinished: BTreeSet::new(),
            gatekeeper: Gatekeeper::default(),
            wants_policies: None,
        };
        mirror.run()
    });
    (feed, task)
}

struct Mirror {
    inputs: Rc<Inputs>,
    client: ApiClient,
    states: Rc<FeedWriter<MirrorState>>,
    /// Whatever has changed. Only the keys' namespaces matter.
    mailbox: Rc<ChangedKeys>,
    has_mail: Rc<Notify>,
    /// Those that report to the mailbox.
    workload_feeds: Vec<Weak<Feed<Workload>>>,
    /// The namespaces to visit again.
    unfinished: BTreeSet<String>,
    gatekeeper: Gatekeeper,
    /// Whether the namespaces were to have their policies in the last round.
    wants_policies: Option<bool>,
}

impl Mirror {
    async fn run(mut self) {
        self.inputs.assignments.subscribe_to_all(&self.mailbox);
        self.inputs.watches.services.subscribe_to_all(&self.mailbox);
        self.inputs
            .watches
            .elasti_services
            .subscribe_to_all(&self.mailbox);
        self.inputs.policies.feed().subscribe_to_all(&self.mailbox);
        let mut is_at_rest = true;
        loop {
            if is_at_rest {
                self.has_mail.notified().await;
            } else {
                let _ = timeout(RETRY, self.has_mail.notified()).await;
            }
            is_at_rest = self.round().await;
            sleep(PAUSE).await;
        }
    }

    /// Visits the namespaces that have changed, and moves the gate on. Returns whether nothing is left to do.
    async fn round(&mut self) -> bool {
        let inputs = self.inputs.clone();
        let policies = inputs.policies.feed();
        // A policy made from part of the facts would shut out callers whom the stored one admits.
        if !policies.health(inputs.base.namespace()).has_been_tried()
            || !inputs.watches.elasti_services.is_synced()
        {
            return true;
        }
        let base = policies.get(&inputs.base);
        let wants_policies = |gatekeeper: &Gatekeeper| {
            let spec = base.as_ref().and_then(|base| base.spec.as_ref().ok());
            spec.is_some_and(|spec| gatekeeper.facts(&inputs, spec).wants_policies())
        };
        let wanted = wants_policies(&self.gatekeeper);
        let is_reversal = self.wants_policies.replace(wanted) != Some(wanted);
        if is_reversal {
            self.gatekeeper.unsettle();
        }

        let mut all_seen = true;
        for (namespace, keys) in self.take_changed(is_reversal) {
            keys.iter().for_each(|key| self.follow_workloads(key));
            let is_in_view = keys.iter().all(|key| inputs.is_in_view(key));
            all_seen &= is_in_view;
            if !is_in_view || !self.visit(&namespace, &keys, base.as_deref(), wanted).await {
                self.unfinished.insert(namespace);
            }
            yield_now().await;
        }
        self.gatekeeper.all_seen |= all_seen;

        // What these visits have found may call for the opposite, which the next round does.
        if wants_policies(&self.gatekeeper) != wanted {
            return false;
        }
        let is_done = self.unfinished.is_empty() && !self.would_shut_out_callers();
        let is_gate_at_rest = match &base {
            Some(base) => {
                self.gatekeeper
                    .advance(&inputs, &self.client, base, is_done)
                    .await
            }
            None => true,
        };
        is_gate_at_rest && self.unfinished.is_empty()
    }

    /// Whether a workload that cannot be mirrored, and so is being woken, still has callers at the resolvers.
    fn would_shut_out_callers(&self) -> bool {
        let mut states = self.states.feed().all().into_iter();
        states.any(|(key, state)| {
            let object = || self.inputs.watches.elasti_services.get(&key);
            state.failure.is_some()
                && object()
                    .and_then(|object| object.status.phase)
                    .is_some_and(Phase::is_proxied)
        })
    }

    /// The namespaces to visit, each with its ElastiServices.
    fn take_changed(&mut self, is_reversal: bool) -> BTreeMap<String, BTreeSet<Key>> {
        let changes = self.mailbox.take();
        let mut namespaces = std::mem::take(&mut self.unfinished);
        namespaces.extend(changes.keys.iter().map(|key| key.namespace().into()));
        // A change in our own namespace may be to the base, or to any of the mirrored policies.
        let home = self.inputs.base.namespace();
        let is_everything = is_reversal
            || changes.everything
            || changes.keys.contains(&NetworkPolicy::group_for(home));
        if is_everything {
            namespaces.extend(self.inputs.mirrored_namespaces());
            namespaces.extend(self.gatekeeper.restricted.iter().cloned());
        }

        let mut changed: BTreeMap<_, _> = namespaces
            .into_iter()
            .map(|name| (name, BTreeSet::new()))
            .collect();
        for (key, _) in self.inputs.watches.elasti_services.all() {
            if is_everything || changed.contains_key(key.namespace()) {
                changed
                    .entry(key.namespace().into())
                    .or_default()
                    .insert(key);
            }
        }
        for key in changes
            .keys
            .into_iter()
            .filter(|key| self.inputs.assignments.get(key).is_none())
        {
            self.states.set(key, None);
        }
        changed
    }

    /// Brings one namespace's policy up to date. Returns false if that has to be tried again.
    async fn visit(
        &mut self,
        namespace: &str,
        keys: &BTreeSet<Key>,
        base: Option<&NetworkPolicy>,
        wants_policy: bool,
    ) -> bool {
        let inputs = self.inputs.clone();
        let no_base = NetworkPolicySpec::default();
        let base_spec = base.and_then(|base| base.spec.as_ref().ok());
        // Without a readable set of policies there are no rules, and so its ports are closed.
        let policies = policies_of(inputs.policies.feed(), namespace);
        let mut rules = Rules::default();
        let mut states = Vec::new();
        for (key, policies) in keys
            .iter()
            .filter_map(|key| Some((key, policies.as_ref().ok()?)))
        {
            states.push((
                key,
                inputs.add_rules(key, policies, base_spec.unwrap_or(&no_base), &mut rules),
            ));
            // Each may take a pass through many policies, and wakes must not wait for them all.
            yield_now().await;
        }
        let is_restricted = rules.any_restricted || (policies.is_err() && !keys.is_empty());
        match is_restricted {
            true => self.gatekeeper.restricted.insert(namespace.into()),
            false => self.gatekeeper.restricted.remove(namespace),
        };

        let stored = match base.zip(base_spec) {
            // Its ports count as mirrored only once the gate is there, which the next round sees to.
            Some(_) if is_restricted && !wants_policy && policies.is_ok() => {
                return self.await_gate(keys);
            }
            Some((base, spec)) => {
                let (key, wanted) = (
                    inputs.policy_for(namespace),
                    rules.into_policy(spec).filter(|_| wants_policy),
                );
                let written = network_policies::store(
                    &self.client,
                    inputs.policies.feed(),
                    &key,
                    wanted,
                    base,
                )
                .await;
                written.map_err(|error| format!("cannot write NetworkPolicy {key}: {error}"))
            }
            None if is_restricted => Err(format!(
                "NetworkPolicy {} is missing or unreadable; upgrade the Helm release to restore it",
                inputs.base
            )),
            None => Ok(()),
        };
        match policies.map_err(|error| error.to_string()).and(stored) {
            Ok(()) => {
                for (key, state) in states {
                    self.states.set(key.clone(), Some(state));
                }
                true
            }
            Err(why) => {
                self.report_failure(keys, &why);
                false
            }
        }
    }

    fn await_gate(&self, keys: &BTreeSet<Key>) -> bool {
        match &self.gatekeeper.failure {
            Some(why) => self.report_failure(keys, why),
            None => keys
                .iter()
                .for_each(|key| self.states.set(key.clone(), None)),
        }
        false
    }

    fn report_failure(&self, keys: &BTreeSet<Key>, why: &str) {
        for key in keys {
            let earlier = self.states.feed().get(key).unwrap_or_default();
            let state = MirrorState {
                ports: earlier.ports.clone(),
                failure: Some(why.into()),
            };
            self.states.set(key.clone(), Some(state));
        }
    }

    /// Subscribes to the kinds of workload that an ElastiService uses, unless that has been done.
    fn follow_workloads(&mut self, key: &Key) {
        let Some(assignment) = self.inputs.assignments.get(key) else {
            return;
        };
        for feed in assignment.watches.workload_feeds() {
            if !self
                .workload_feeds
                .iter()
                .any(|known| known.ptr_eq(&Rc::downgrade(feed)))
            {
                feed.subscribe_to_all(&self.mailbox);
                self.workload_feeds.retain(|known| known.strong_count() > 0);
                self.workload_feeds.push(Rc::downgrade(feed));
            }
        }
    }
}
