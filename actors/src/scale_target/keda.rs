//! A workload that KEDA scales, and whose ScaledObject must be paused for it to sleep.

use super::interface::{Target, TargetCall, TargetChange, TargetClients, TargetState};
use crate::{
    cluster::{ApiClient, patch_params},
    runtime::last_write::LastWrite,
};
use elasti_core::{
    TargetStep,
    keda::{InheritedPause, Keda},
};
use elasti_watch::{
    Fault, Key, KindWatch, Listener, ScaledObject, Subscription, read::request_for,
};
use futures_util::FutureExt;
use kube::api::Patch;
use serde_json::json;
use std::rc::Rc;

pub(super) struct WithKeda {
    workload: Box<dyn Target>,
    scaled_object: Subscription<ScaledObject>,
    last_write: LastWrite<Rc<ScaledObject>>,
    inherited_pause: InheritedPause,
    _watch: Rc<KindWatch<ScaledObject>>,
}

/// How far KEDA is held.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    /// Not at all. The annotations are deleted, since KEDA 2.12 takes `paused: "false"` as a pause.
    Off,
    /// KEDA leaves the workload as it is.
    On,
    /// KEDA keeps the workload at zero.
    AtZero,
}

impl WithKeda {
    pub(super) fn new(
        workload: Box<dyn Target>,
        key: Key,
        watch: Rc<KindWatch<ScaledObject>>,
        inherited_pause: InheritedPause,
        listener: &Rc<dyn Listener>,
    ) -> Self {
        Self {
            workload,
            scaled_object: watch.feed().subscribe(key, listener.clone()),
            last_write: LastWrite::default(),
            inherited_pause,
            _watch: watch,
        }
    }

    fn latest(&self) -> Option<Rc<ScaledObject>> {
        Some(self.last_write.or_watched(self.scaled_object.get()?))
    }

    fn annotate(&self, pause: Pause, client: &ApiClient) -> Option<TargetCall> {
        let paused = (pause != Pause::Off).then_some("true");
        let patch = Patch::Merge(json!({"metadata": {
            // This keeps us from marking, or undoing, a pause that a user has just made.
            "resourceVersion": self.latest()?.version.to_string(),
            "annotations": {
                ScaledObject::PAUSED: paused,
                ScaledObject::PAUSED_BY_US: paused,
                ScaledObject::PAUSED_REPLICAS: (pause == Pause::AtZero).then_some("0"),
            },
        }}));

        let (client, key) = (client.clone(), self.scaled_object.key().clone());
        let call = async move {
            let request = request_for(&ScaledObject::resource(), key.namespace()).patch(
                key.name(),
                &patch_params(),
                &patch,
            );
            let stored = client.call_for(request, ScaledObject::SHAPE).await?;
            Ok(TargetChange::Annotated(Rc::new(ScaledObject::reduce(
                stored,
            ))))
        };
        Some(call.boxed_local())
    }
}

impl Target for WithKeda {
    fn observe(&mut self) -> TargetState {
        let mut state = self.workload.observe();
        let health = self.scaled_object.health();
        state.synced &= health.has_been_tried();
        state.keda_unreadable = health
            .fault
            .is_some_and(|fault| fault != Fault::UnknownKind);
        let Some(object) = self.latest() else {
            return TargetState {
                keda: Keda::Unknown,
                ..state
            };
        };

        self.inherited_pause.follow(object.pause);
        state.keda_pause_inherited = self.inherited_pause.is_possible();
        state.keda = Keda::of(object.pause, self.inherited_pause);
        state.scaled_object = Some(object);
        state
    }

    fn call(&self, step: TargetStep, clients: &TargetClients) -> Option<TargetCall> {
        match step {
            TargetStep::PauseKeda => self.annotate(Pause::On, clients.routine),
            TargetStep::PinKeda | TargetStep::AdoptKedaPause => {
                self.annotate(Pause::AtZero, clients.routine)
            }
            TargetStep::HoldKeda => self.annotate(Pause::On, clients.wakes),
            TargetStep::ResumeKeda => self.annotate(Pause::Off, clients.wakes),
            other => self.workload.call(other, clients),
        }
    }

    fn remember(&mut self, change: &TargetChange) {
        match change {
            TargetChange::Annotated(object) => self.last_write.remember(object.clone()),
            other => self.workload.remember(other),
        }
    }
}
