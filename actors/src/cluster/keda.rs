//! A ScaledObject's pause annotations.

use super::{Cluster, Error, patching};
use crate::{
    informer::{Key, Lean},
    target::{PAUSED, PAUSED_BY_US, PAUSED_REPLICAS, ScaledObject},
};
use kube::{Api, api::Patch};
use serde::de::IgnoredAny;
use serde_json::json;

/// How far KEDA is held.
#[derive(Clone, Copy)]
pub(crate) enum Pause {
    /// Not at all. The annotations are deleted, since KEDA 2.12 takes `paused: "false"` as a pause.
    Off,
    /// It leaves the workload as it is.
    On,
    /// It keeps the workload at zero.
    AtZero,
}

impl Cluster {
    /// The precondition keeps us from marking, or undoing, a pause that a user has just made.
    pub(crate) async fn pause(
        &self,
        key: &Key,
        version: u64,
        pause: Pause,
    ) -> Result<ScaledObject, Error> {
        let (paused, replicas) = match pause {
            Pause::Off => (None, None),
            Pause::On => (Some("true"), None),
            Pause::AtZero => (Some("true"), Some("0")),
        };
        let patch = json!({"metadata": {"resourceVersion": version.to_string(),
            "annotations": {PAUSED: paused, PAUSED_BY_US: paused, PAUSED_REPLICAS: replicas}}});
        let api: Api<Lean<IgnoredAny, IgnoredAny>> = Api::namespaced_with(
            self.client.clone(),
            key.namespace(),
            &ScaledObject::resource(),
        );
        self.call(api.patch(key.name(), &patching(), &Patch::Merge(patch)))
            .await
            .map(ScaledObject::reduce)
    }
}
