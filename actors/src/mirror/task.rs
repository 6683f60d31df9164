//! The supervised task that owns the mirrored policies. It visits each namespace that has changed.

use super::plan::{Inputs, MirrorState, Rules};
use crate::cluster::{ApiClient, network_policies};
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
        loop {
            if self.unfinished.is_empty() {
                self.has_mail.notified().await;
            } else {
                let _ = timeout(RETRY, self.has_mail.notified()).await;
            }
            for (namespace, keys) in self.take_changed() {
                if !self.visit(&namespace, &keys).await {
                    self.unfinished.insert(namespace);
                }
                yield_now().await;
            }
            sleep(PAUSE).await;
        }
    }

    /// The namespaces to visit, each with its ElastiServices.
    fn take_changed(&mut self) -> BTreeMap<String, BTreeSet<Key>> {
        let changes = self.mailbox.take();
        let mut namespaces = std::mem::take(&mut self.unfinished);
        namespaces.extend(changes.keys.iter().map(|key| key.namespace().into()));
        // A change in our own namespace may be to the base, or to any of the mirrored policies.
        let home = self.inputs.base.namespace();
        let is_everything =
            changes.everything || changes.keys.contains(&NetworkPolicy::group_for(home));
        if is_everything {
            let ours = self
                .inputs
                .policies
                .feed()
                .members(&NetworkPolicy::group_for(home));
            let prefix = self.name_for("");
            namespaces.extend(
                ours.iter()
                    .filter_map(|policy| policy.name.strip_prefix(&prefix).map(String::from)),
            );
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

    fn name_for(&self, namespace: &str) -> String {
        format!("{}.{namespace}", self.inputs.base.name())
    }

    /// Brings one namespace's policy up to date. Returns false if that has to be tried again.
    async fn visit(&mut self, namespace: &str, keys: &BTreeSet<Key>) -> bool {
        keys.iter().for_each(|key| self.follow_workloads(key));
        let inputs = self.inputs.clone();
        let home_is_read = inputs
            .policies
            .feed()
            .health(inputs.base.namespace())
            .has_been_tried();
        // A policy made from part of the facts would shut out callers whom the stored one admits.
        if !(home_is_read
            && inputs.watches.elasti_services.is_synced()
            && keys.iter().all(|key| inputs.is_in_view(key)))
        {
            return false;
        }

        let outcome = self.mirror(namespace, keys).await;
        if let Err(why) = &outcome {
            for key in keys {
                let ports = self
                    .states
                    .feed()
                    .get(key)
                    .map(|earlier| earlier.ports.clone());
                let state = MirrorState {
                    ports: ports.unwrap_or_default(),
                    failure: Some(why.as_str().into()),
                };
                self.states.set(key.clone(), Some(state));
            }
        }
        outcome.is_ok()
    }

    async fn mirror(&self, namespace: &str, keys: &BTreeSet<Key>) -> Result<(), String> {
        let inputs = &self.inputs;
        let missing = || {
            format!(
                "NetworkPolicy {} is missing or unreadable; upgrade the Helm release to restore it",
                inputs.base
            )
        };
        let base = inputs
            .policies
            .feed()
            .get(&inputs.base)
            .ok_or_else(missing)?;
        let base_spec = base.spec.as_ref().map_err(|_| missing())?;

        // Without a readable set of policies there are no rules, and so its ports are closed.
        let policies = inputs.policies_of(namespace);
        let mut rules = Rules::default();
        let mut states = Vec::new();
        for (key, policies) in keys
            .iter()
            .filter_map(|key| Some((key, policies.as_ref().ok()?)))
        {
            states.push((key.clone(), inputs.add_rules(key, policies, &mut rules)));
            // Each may take a pass through many policies, and wakes must not wait for them all.
            yield_now().await;
        }
        self.store(namespace, rules.into_policy(base_spec), &base)
            .await?;

        for (key, state) in states {
            self.states.set(key, Some(state));
        }
        policies.map(drop)
    }

    async fn store(
        &self,
        namespace: &str,
        wanted: Option<NetworkPolicySpec>,
        base: &NetworkPolicy,
    ) -> Result<(), String> {
        let key = self.inputs.base.sibling(&self.name_for(namespace));
        let stored = self.inputs.policies.feed().get(&key);
        let is_right = |stored: &NetworkPolicy| {
            stored.spec.as_ref().ok() == wanted.as_ref()
                && stored.owner_uid.as_ref() == Some(&base.uid)
        };
        let written = match (&wanted, stored) {
            (None, None) => Ok(()),
            (Some(_), Some(stored)) if is_right(&stored) => Ok(()),
            (Some(spec), _) => network_policies::put(&self.client, &key, spec, base).await,
            (None, Some(_)) => network_policies::delete(&self.client, &key).await,
        };
        written.map_err(|error| format!("cannot write NetworkPolicy {key}: {error}"))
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
