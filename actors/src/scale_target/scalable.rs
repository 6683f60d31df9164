//! A workload with a scale subresource.

use super::{
    interface::{Scale, Target, TargetCall, TargetChange, TargetClients, TargetState},
    watches::WorkloadKind,
};
use crate::{
    cluster::{ApiClient, Error, patch_params},
    runtime::last_write::LastWrite,
};
use elasti_core::{
    TargetStep,
    snapshot::{Rollout, RunState},
};
use elasti_watch::{
    Fault, Key, Listener, PartialObject, Subscription, Workload,
    read::{Field, fields, request_for, whole},
    resource_version,
};
use futures_util::FutureExt;
use kube::{Resource, api::Patch, core::Request};
use serde_json::{Value, json};
use std::rc::Rc;

/// How often a wake reads the scale again after losing a race with another write.
const WAKE_ATTEMPTS: usize = 3;
/// What is kept of a scale subresource.
const SCALE: &[Field] = &[
    fields("metadata", &[whole("resourceVersion")]),
    fields("spec", &[whole("replicas")]),
];

pub(super) struct Scalable {
    kind: Rc<WorkloadKind>,
    workload: Subscription<Workload>,
    /// What the scale subresource last returned.
    last_scale: LastWrite<Scale>,
}

impl Scalable {
    pub(super) fn new(key: Key, kind: Rc<WorkloadKind>, listener: &Rc<dyn Listener>) -> Self {
        Self {
            workload: kind.watch.feed().subscribe(key, listener.clone()),
            kind,
            last_scale: LastWrite::default(),
        }
    }

    /// A custom kind may keep its count anywhere, so only its scale subresource is believed.
    fn scale(&self) -> Option<Scale> {
        let workload = self.workload.get()?;
        let watched = Scale {
            version: workload.version,
            replicas: workload.replicas,
        };
        match self.kind.is_builtin {
            true => Some(self.last_scale.or_watched(watched)),
            false => self.last_scale.get().copied(),
        }
    }

    fn subresource(&self, client: &ApiClient) -> Option<ScaleSubresource> {
        let key = self.workload.key();
        Some(ScaleSubresource {
            api: request_for(self.kind.watch.resource()?, key.namespace()),
            client: client.clone(),
            key: key.clone(),
        })
    }
}

impl Target for Scalable {
    fn observe(&mut self) -> TargetState {
        let health = self.workload.health();
        let object = self.workload.get();
        let scale = self.scale();
        let state = match scale {
            _ if health.fault == Some(Fault::UnknownKind) => RunState::Missing,
            Some(scale) => RunState::of_replicas(scale.replicas),
            None if health.synced && object.is_none() => RunState::Missing,
            None => RunState::Unknown,
        };
        TargetState {
            synced: health.has_been_tried(),
            state,
            scale_outdated: object
                .as_ref()
                .is_some_and(|object| scale.is_none_or(|scale| scale.version < object.version)),
            is_partial: health.is_partial,
            watch_fault: health.fault,
            rollout: match object.as_ref().filter(|_| self.kind.is_builtin) {
                Some(object) if object.has_old_revision => Rollout::Unfinished,
                Some(object) if !object.is_observed => Rollout::Unobserved,
                _ => Rollout::Complete,
            },
            object,
            ..TargetState::default()
        }
    }

    fn call(&self, step: TargetStep, clients: &TargetClients) -> Option<TargetCall> {
        let set = |replicas| {
            let (subresource, seen) = (self.subresource(clients.routine)?, self.scale()?);
            Some(
                async move { change(seen, subresource.write(seen, replicas).await?) }.boxed_local(),
            )
        };
        match step {
            TargetStep::ReadScale => {
                let subresource = self.subresource(clients.routine)?;
                Some(
                    async move { subresource.read().await.map(TargetChange::ScaleRead) }
                        .boxed_local(),
                )
            }
            TargetStep::ScaleUp(replicas) => {
                let (subresource, seen) = (self.subresource(clients.wakes)?, self.scale()?);
                Some(
                    async move { change(seen, subresource.raise(seen, replicas).await?) }
                        .boxed_local(),
                )
            }
            TargetStep::ScaleToZero => set(0),
            TargetStep::Resize(replicas) => set(replicas),
            TargetStep::PauseKeda
            | TargetStep::PinKeda
            | TargetStep::HoldKeda
            | TargetStep::ResumeKeda
            | TargetStep::AdoptKedaPause
            | TargetStep::RemoveMarker
            | TargetStep::ReleaseSwitch => None,
        }
    }

    fn remember(&mut self, change: &TargetChange) {
        if let TargetChange::ScaleRead(scale) | TargetChange::Scaled { to: scale, .. } = change {
            self.last_scale.remember(*scale);
        }
    }
}

/// A write that is accepted and changes nothing has been undone by a webhook.
fn change(seen: Scale, stored: Scale) -> Result<TargetChange, Error> {
    if stored.replicas == seen.replicas {
        return Err(Error::Altered);
    }
    Ok(TargetChange::Scaled {
        from: seen.replicas,
        to: stored,
    })
}

struct ScaleSubresource {
    client: ApiClient,
    api: Request,
    key: Key,
}

impl ScaleSubresource {
    async fn read(&self) -> Result<Scale, Error> {
        let request = self.api.get_subresource("scale", self.key.name());
        self.client.call_for(request, SCALE).await.map(reduce)
    }

    /// Sets the replicas, unless the workload has been written since `seen`.
    async fn write(&self, seen: Scale, replicas: i32) -> Result<Scale, Error> {
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": seen.version.to_string()},
            "spec": {"replicas": replicas},
        }));
        let request = self
            .api
            .patch_subresource("scale", self.key.name(), &patch_params(), &patch);
        self.client.call_for(request, SCALE).await.map(reduce)
    }

    /// Raises the replicas to at least `replicas`. It does not wait for the watch, which may lag.
    async fn raise(&self, mut seen: Scale, replicas: i32) -> Result<Scale, Error> {
        for _ in 0..WAKE_ATTEMPTS {
            match self.write(seen, replicas).await {
                Err(Error::Conflict) => seen = self.read().await?,
                outcome => return outcome,
            }
            if seen.replicas >= replicas {
                return Ok(seen);
            }
        }
        Err(Error::Conflict)
    }
}

fn reduce(scale: PartialObject<Value>) -> Scale {
    let replicas = scale.spec().and_then(|spec| spec["replicas"].as_i64());
    Scale {
        version: resource_version(scale.meta()),
        replicas: replicas
            .and_then(|count| count.try_into().ok())
            .unwrap_or(0),
    }
}
