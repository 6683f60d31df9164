//! A workload that sleeps by a patch: a CronJob, or a kind that has a sleep recipe.
//!
//! To the core it has one replica while it runs, and none while it is suspended.

use super::{
    interface::{PodSource, Target, TargetCall, TargetChange, TargetClients, TargetState},
    watches::{WatchedRecipe, WorkloadKind},
};
use crate::{
    cluster::{ApiClient, Error, json_patch, patch_params},
    runtime::last_write::LastWrite,
};
use elasti_core::{
    TargetStep,
    snapshot::{RunState, Suspension},
};
use elasti_crds::SUSPENDED_BY_US;
use elasti_watch::{
    ActiveJob, Fault, Key, Listener, Subscription, Switch, Workload, read::request_for,
};
use futures_util::FutureExt;
use kube::api::Patch;
use serde_json::{Value, json};
use std::rc::Rc;

/// The most Jobs of one CronJob whose pods are listed.
const MAX_JOBS: usize = 16;

pub(super) struct Switched {
    kind: Rc<WorkloadKind>,
    recipe: Rc<WatchedRecipe>,
    workload: Subscription<Workload>,
    jobs: Option<Subscription<ActiveJob>>,
    last_write: LastWrite<Rc<Workload>>,
}

fn replicas(switch: &Switch, recipe: &WatchedRecipe) -> i32 {
    (!recipe.recipe.is_asleep(&switch.fields())).into()
}

impl Switched {
    pub(super) fn new(
        key: Key,
        kind: Rc<WorkloadKind>,
        recipe: Rc<WatchedRecipe>,
        listener: &Rc<dyn Listener>,
    ) -> Self {
        Self {
            jobs: kind
                .jobs
                .as_ref()
                .map(|jobs| jobs.feed().subscribe(key.clone(), listener.clone())),
            workload: kind.watch.feed().subscribe(key, listener.clone()),
            kind,
            recipe,
            last_write: LastWrite::default(),
        }
    }

    fn pods(&self) -> PodSource {
        if let Some(selector) = self.recipe.recipe.pod_selector(self.workload.key().name()) {
            return PodSource::Selector(selector);
        }
        let jobs = self.jobs.iter().flat_map(Subscription::members);
        let mut names = Vec::from_iter(jobs.map(|job| job.name.clone()));
        names.sort();
        names.truncate(MAX_JOBS);
        let selector = format!("batch.kubernetes.io/job-name in ({})", names.join(","));
        PodSource::Jobs((!names.is_empty()).then_some(selector))
    }

    /// Sends a patch. `is_done` tells whether the stored workload, with its replicas, shows that.
    fn send(
        &self,
        patch: Patch<Value>,
        from: i32,
        client: &ApiClient,
        is_done: fn(&Switch, i32) -> bool,
    ) -> Option<TargetCall> {
        let key = self.workload.key();
        let api = request_for(self.kind.watch.resource()?, key.namespace());
        let request = api.patch(key.name(), &patch_params(), &patch);
        let (client, recipe) = (client.clone(), self.recipe.clone());
        let call = async move {
            let stored = Workload::reduce_switched(client.call_for(request, recipe.shape).await?);
            let stored = Rc::new(stored.ok_or(Error::Missing)?);
            let switch = stored.switch.as_deref().ok_or(Error::Missing)?;
            let to = replicas(switch, &recipe);
            match is_done(switch, to) {
                true => Ok(TargetChange::Switched { from, to, stored }),
                false => Err(Error::Altered),
            }
        };
        Some(call.boxed_local())
    }
}

impl Target for Switched {
    fn observe(&mut self) -> TargetState {
        // A CronJob is known only as well as its Jobs are.
        let of_jobs = self.jobs.as_ref().map(Subscription::health);
        let of_jobs = of_jobs.filter(|health| !health.synced || health.is_partial);
        let are_jobs_unlisted = of_jobs.as_ref().is_some_and(|health| !health.synced);
        let health = of_jobs.unwrap_or_else(|| self.workload.health());
        let object = self
            .workload
            .get()
            .map(|watched| self.last_write.catch_up(watched));
        let switch = object.as_ref().and_then(|object| object.switch.as_deref());
        let state = match switch {
            _ if health.fault == Some(Fault::UnknownKind) => RunState::Missing,
            _ if are_jobs_unlisted => RunState::Unknown,
            Some(switch) => RunState::of_replicas(replicas(switch, &self.recipe)),
            None if health.synced => RunState::Missing,
            None => RunState::Unknown,
        };
        TargetState {
            synced: health.has_been_tried(),
            state,
            suspension: match switch {
                Some(switch) if self.recipe.recipe.is_suspended_by_owner(switch) => {
                    Suspension::ByOwner
                }
                Some(switch) if switch.is_marked && state.is_running() => Suspension::StaleMarker,
                _ => Suspension::InOrder,
            },
            is_partial: health.is_partial,
            watch_fault: health.fault,
            pods: self.pods(),
            object,
            ..TargetState::default()
        }
    }

    fn call(&self, step: TargetStep, clients: &TargetClients) -> Option<TargetCall> {
        let (recipe, seen) = (
            &self.recipe.recipe,
            self.last_write.or_watched(self.workload.get()?),
        );
        let switch = seen.switch.as_deref()?;
        let (fields, from) = (switch.fields(), replicas(switch, &self.recipe));
        // Each patch but a wake fails if the workload has been written since it was observed. So we never
        // mark a suspension that its owner has just made.
        let version = seen.version.to_string();
        let merge = |mut patch: Value, marker: Option<String>, version: Option<&str>| {
            patch["metadata"]["annotations"][SUSPENDED_BY_US] = marker.into();
            if let Some(version) = version {
                patch["metadata"]["resourceVersion"] = version.into();
            }
            Patch::Merge(patch)
        };
        let is_awake = |switch: &Switch, replicas| replicas == 1 && !switch.is_marked;
        match step {
            TargetStep::ScaleToZero => {
                let patch = merge(
                    recipe.sleep.clone(),
                    Some(recipe.marker(&fields)),
                    Some(&version),
                );
                self.send(patch, from, clients.routine, |switch, replicas| {
                    replicas == 0 && switch.is_marked
                })
            }
            TargetStep::ScaleUp(_) => self.send(
                merge(recipe.wake_patch(&fields), None, None),
                from,
                clients.wakes,
                is_awake,
            ),
            TargetStep::RemoveMarker => self.send(
                merge(json!({}), None, Some(&version)),
                from,
                clients.routine,
                is_awake,
            ),
            TargetStep::ReleaseSwitch => {
                let patch = json_patch([
                    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}),
                    json!({"op": "remove", "path": format!("/metadata/managedFields/{}", switch.our_entry?)}),
                ]);
                self.send(patch, from, clients.routine, |switch, _| {
                    switch.our_entry.is_none()
                })
            }
            _ => None,
        }
    }

    fn remember(&mut self, change: &TargetChange) {
        if let TargetChange::Switched { stored, .. } = change {
            self.last_write.remember(stored.clone());
        }
    }
}
