//! A workload that sleeps by a patch: a CronJob, or a kind that has a sleep recipe.
//!
//! To the core it has one replica while it runs, and none while it is suspended.

use super::{
    interface::{PodSource, Scale, Target, TargetCall, TargetChange, TargetClients, TargetState},
    watches::{WatchedRecipe, WorkloadKind},
};
use crate::{
    cluster::{ApiClient, Error, patch_params},
    runtime::last_write::{LastWrite, Versioned},
};
use elasti_core::{
    TargetStep,
    snapshot::{RunState, Suspension},
};
use elasti_crds::SUSPENDED_BY_US;
use elasti_watch::{Fault, Key, Listener, Subscription, Workload, read::request_for};
use futures_util::FutureExt;
use kube::api::Patch;
use serde_json::{Value, json};
use std::rc::Rc;

pub(super) struct Switched {
    kind: Rc<WorkloadKind>,
    recipe: Rc<WatchedRecipe>,
    workload: Subscription<Workload>,
    last_write: LastWrite<Position>,
}

/// The state of one version of the workload.
#[derive(Clone, Copy)]
struct Position {
    scale: Scale,
    is_marked: bool,
}

impl Versioned for Position {
    fn version(&self) -> u64 {
        self.scale.version
    }
}

impl Position {
    fn of(workload: &Workload, recipe: &WatchedRecipe) -> Option<Self> {
        let switch = workload.switch.as_ref()?;
        Some(Self {
            scale: Scale {
                version: workload.version,
                replicas: (!recipe.recipe.is_asleep(&switch.fields())).into(),
            },
            is_marked: switch.is_marked,
        })
    }
}

impl Switched {
    pub(super) fn new(
        key: Key,
        kind: Rc<WorkloadKind>,
        recipe: Rc<WatchedRecipe>,
        listener: &Rc<dyn Listener>,
    ) -> Self {
        Self {
            workload: kind.watch.feed().subscribe(key, listener.clone()),
            kind,
            recipe,
            last_write: LastWrite::default(),
        }
    }

    fn position(&self) -> Option<Position> {
        let watched = Position::of(&*self.workload.get()?, &self.recipe)?;
        Some(self.last_write.or_watched(watched))
    }

    fn pods(&self) -> PodSource {
        if let Some(selector) = self.recipe.recipe.pod_selector(self.workload.key().name()) {
            return PodSource::Selector(selector);
        }
        let workload = self.workload.get();
        let switch = workload
            .as_ref()
            .and_then(|workload| workload.switch.as_ref());
        let jobs = switch.map(|switch| &switch.active_jobs);
        let jobs = jobs.filter(|jobs| !jobs.is_empty());
        PodSource::Jobs(
            jobs.map(|jobs| format!("batch.kubernetes.io/job-name in ({})", jobs.join(","))),
        )
    }

    /// Sends a patch that should leave the workload with `replicas`, and marked if that is none.
    fn patch(&self, mut patch: Value, replicas: i32, client: &ApiClient) -> Option<TargetCall> {
        patch["metadata"]["annotations"][SUSPENDED_BY_US] =
            (replicas == 0).then_some("true").into();
        let key = self.workload.key();
        let api = request_for(self.kind.watch.resource()?, key.namespace());
        let request = api.patch(key.name(), &patch_params(), &Patch::Merge(patch));

        let (client, recipe) = (client.clone(), self.recipe.clone());
        let from = self.position()?.scale.replicas;
        let call = async move {
            let stored = Workload::reduce_switched(client.call_for(request, recipe.shape).await?);
            let position = stored.and_then(|stored| Position::of(&stored, &recipe));
            let Position { scale, is_marked } = position.ok_or(Error::Missing)?;
            if scale.replicas != replicas || is_marked != (replicas == 0) {
                Err(Error::Altered)
            } else if from == replicas {
                Ok(TargetChange::ScaleRead(scale))
            } else {
                Ok(TargetChange::Scaled { from, to: scale })
            }
        };
        Some(call.boxed_local())
    }

    /// The same patch, but it fails if the workload has been written since it was observed. So we
    /// never mark a suspension that its owner has just made.
    fn if_unchanged(&self, mut patch: Value) -> Option<Value> {
        patch["metadata"]["resourceVersion"] = self.position()?.scale.version.to_string().into();
        Some(patch)
    }
}

impl Target for Switched {
    fn observe(&mut self) -> TargetState {
        let health = self.workload.health();
        let position = self.position();
        TargetState {
            synced: health.has_been_tried(),
            state: match position {
                _ if health.fault == Some(Fault::UnknownKind) => RunState::Missing,
                Some(position) => RunState::of_replicas(position.scale.replicas),
                None if health.synced => RunState::Missing,
                None => RunState::Unknown,
            },
            suspension: match position.map(|position| (position.scale.replicas, position.is_marked))
            {
                Some((0, false)) => Suspension::ByOwner,
                Some((1, true)) => Suspension::StaleMarker,
                _ => Suspension::InOrder,
            },
            is_partial: health.is_partial,
            watch_fault: health.fault,
            object: self.workload.get(),
            pods: self.pods(),
            ..TargetState::default()
        }
    }

    fn call(&self, step: TargetStep, clients: &TargetClients) -> Option<TargetCall> {
        let recipe = &self.recipe.recipe;
        match step {
            TargetStep::ScaleToZero => {
                self.patch(self.if_unchanged(recipe.sleep.clone())?, 0, clients.routine)
            }
            TargetStep::ScaleUp(_) => self.patch(recipe.wake.clone(), 1, clients.wakes),
            TargetStep::RemoveMarker => {
                self.patch(self.if_unchanged(json!({}))?, 1, clients.routine)
            }
            _ => None,
        }
    }

    fn remember(&mut self, change: &TargetChange) {
        if let TargetChange::ScaleRead(scale) | TargetChange::Scaled { to: scale, .. } = change {
            // A patch of ours leaves the marker if, and only if, it suspends the workload.
            self.last_write.remember(Position {
                scale: *scale,
                is_marked: scale.replicas == 0,
            });
        }
    }
}
