//! Keeps an ElastiGroup named `default` in each namespace that has the `sleep-after` label.

use crate::{
    cluster::{Error, Identity, group},
    group::Inputs,
};
use elasti_core::Lane;
use elasti_crds::{BadLabel, DEFAULT_GROUP, ElastiGroupSpec, SLEEP_AFTER, label_cooldown, names};
use elasti_watch::{
    ChangedKeys, ElastiGroup, Feed, Key, KindWatch, LabelledNamespace, Scope, task::Task,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;
use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
    time::Duration,
};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

/// Lets the changes of one moment be taken together.
const PAUSE: Duration = Duration::from_millis(500);
/// How soon a namespace whose group could not be written is tried again.
const RETRY: Duration = Duration::from_secs(15);

pub(super) fn start(inputs: Rc<Inputs>, scope: &Scope) -> Task {
    let watch = KindWatch::labelled_namespaces(scope);
    Task::supervised("enrolment", move |_| {
        let enrolment = Enrolment {
            inputs: inputs.clone(),
            namespaces: watch.feed().clone(),
            warnings: HashMap::new(),
        };
        enrolment.run()
    })
}

struct Enrolment {
    inputs: Rc<Inputs>,
    namespaces: Rc<Feed<LabelledNamespace>>,
    /// The warning that each namespace has been given an Event for, while that still applies.
    warnings: HashMap<String, String>,
}

impl Enrolment {
    async fn run(mut self) {
        let groups = self.inputs.groups.clone();
        let has_changed = Rc::new(Notify::new());
        let changes = ChangedKeys::new(has_changed.clone());
        self.namespaces.subscribe_to_all(&changes);
        groups.subscribe_to_all(&changes);

        let mut pending = HashSet::new();
        loop {
            let _ = timeout(RETRY, has_changed.notified()).await;
            sleep(PAUSE).await;
            if !self.namespaces.is_synced() || !groups.has_been_tried() {
                continue;
            }
            let mut changed = changes.take();
            if changed.everything {
                changed
                    .keys
                    .extend(self.namespaces.all().into_iter().map(|(key, _)| key));
                changed
                    .keys
                    .extend(groups.all().into_iter().map(|(key, _)| key));
            }
            pending.extend(changed.keys.iter().map(|key| match key.namespace() {
                "" => key.name().to_owned(),
                namespace => namespace.to_owned(),
            }));
            for namespace in std::mem::take(&mut pending) {
                if !self.enrol(&namespace).await {
                    pending.insert(namespace);
                }
            }
        }
    }

    /// Makes a namespace's group agree with its label. Returns whether it then does.
    async fn enrol(&mut self, namespace: &str) -> bool {
        let labelled = self.namespaces.get(&Key::new("", namespace));
        let wanted = labelled
            .as_ref()
            .map(|labelled| self.spec(namespace, &labelled.sleep_after));
        let (spec, refusal) = match wanted.transpose() {
            Ok(spec) => (spec, None),
            Err(why) => (None, Some(why.to_string())),
        };
        let outcome = self.write(&Key::new(namespace, DEFAULT_GROUP), spec).await;
        let failure = outcome.as_ref().err();
        let failure =
            failure.map(|error| format!("cannot write ElastiGroup {DEFAULT_GROUP}: {error}"));

        let earlier = self.warnings.remove(namespace);
        if let (Some(labelled), Some(why)) = (labelled, refusal.or(failure)) {
            if earlier.as_ref() != Some(&why) {
                // The Event is in the namespace itself, where its tenants can read it.
                let about = Identity {
                    key: Key::new(namespace, namespace),
                    uid: labelled.uid.as_str().into(),
                };
                let events = &self.inputs.api.events;
                events.warning_for(LabelledNamespace::resource(), &about, "NotEnrolled", &why);
            }
            self.warnings.insert(namespace.into(), why);
        }
        outcome.is_ok()
    }

    /// The spec that a label's value stands for, or why the namespace is to have no group.
    fn spec(&self, namespace: &str, value: &str) -> Result<ElastiGroupSpec, NotEnrolled> {
        let config = &self.inputs.config;
        if config.is_protected(namespace) {
            return Err(NotEnrolled::Protected);
        }
        Ok(ElastiGroupSpec {
            cooldown_period: Some(IntOrString::Int(label_cooldown(value)?)),
            ..config.group_defaults.clone()
        })
    }

    async fn write(&self, key: &Key, wanted: Option<ElastiGroupSpec>) -> Result<(), Error> {
        let api = &self.inputs.api;
        let mut stored = self.inputs.groups.get(key);
        // A group that someone has just written, and that the watch has yet to show, must not be overwritten.
        if stored.is_none() && wanted.is_some() {
            let _permit = api.lanes.acquire(Lane::Routine, key.namespace()).await;
            stored = match group::get(&api.client, key).await {
                Err(Error::Missing) => None,
                outcome => Some(Rc::new(outcome?)),
            };
        }

        match (stored, wanted) {
            (Some(stored), Some(_)) if stored.from_label.is_none() => Err(Error::Other(
                "someone has written one of that name, which wins; delete it, or remove the label"
                    .into(),
            )),
            (stored, Some(spec)) => {
                let hash = names::hash(&json!(spec).to_string());
                if stored.is_some_and(|stored| has_spec(&stored, &spec, &hash)) {
                    return Ok(());
                }
                let _permit = api.lanes.acquire(Lane::Routine, key.namespace()).await;
                group::apply_for_label(&api.client, key, &spec, &hash).await
            }
            (Some(stored), None) if stored.from_label.is_some() && !stored.deleting => {
                let identity = Identity {
                    key: key.clone(),
                    uid: stored.uid.clone(),
                };
                group::delete(&api.client, ElastiGroup::resource(), &identity).await
            }
            (_, None) => Ok(()),
        }
    }
}

/// Whether a group has been given this spec, and still has all of it. Tenants may add to it.
fn has_spec(stored: &ElastiGroup, spec: &ElastiGroupSpec, hash: &str) -> bool {
    let is_kept = |stored_spec: &ElastiGroupSpec| {
        let mut merged = json!(stored_spec);
        json_patch::merge(&mut merged, &json!(spec));
        merged == json!(stored_spec)
    };
    stored.from_label.as_deref() == Some(hash) && stored.spec.as_ref().map_or(true, is_kept)
}

/// Why a labelled namespace gets no group.
#[derive(Debug, thiserror::Error)]
enum NotEnrolled {
    #[error("this namespace never sleeps; remove the label {SLEEP_AFTER}")]
    Protected,
    #[error(transparent)]
    BadLabel(#[from] BadLabel),
}
