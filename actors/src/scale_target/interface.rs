//! What a service actor needs from a workload, whatever its kind.

use crate::{
    cluster::{ApiClient, Error},
    runtime::last_write::Versioned,
};
use elasti_core::{
    TargetStep,
    snapshot::{Keda, Rollout, RunState, Suspension},
};
use elasti_watch::{Fault, ScaledObject, Workload};
use futures_util::future::LocalBoxFuture;
use std::rc::Rc;

/// A workload that can be put to sleep and woken.
pub(crate) trait Target {
    /// The workload's state: what the watch has, or what our own last write returned if that is newer.
    fn observe(&mut self) -> TargetState;

    /// The call for a step. There is none if the object that it concerns is gone.
    fn call(&self, step: TargetStep, clients: &TargetClients) -> Option<TargetCall>;

    /// Takes in what a call returned, so that the next decision need not wait for the watch.
    fn remember(&mut self, change: &TargetChange);
}

pub(crate) type TargetCall = LocalBoxFuture<'static, Result<TargetChange, Error>>;

/// The two connections to the API server.
pub(crate) struct TargetClients<'a> {
    pub(crate) routine: &'a ApiClient,
    /// Used for nothing else, so that other work cannot leave a wake to open a new connection.
    pub(crate) wakes: &'a ApiClient,
}

/// A workload, as it was observed.
#[derive(Default)]
pub(crate) struct TargetState {
    /// Every watch that it needs has been listed, or has failed.
    pub(crate) synced: bool,
    pub(crate) state: RunState,
    /// Some of the namespace's objects of its kind were dropped for want of room.
    pub(crate) is_partial: bool,
    /// `state` is out of date until [`TargetStep::ReadScale`] has run.
    pub(crate) scale_outdated: bool,
    pub(crate) watch_fault: Option<Fault>,
    pub(crate) object: Option<Rc<Workload>>,
    pub(crate) rollout: Rollout,
    pub(crate) pods: PodSource,
    pub(crate) suspension: Suspension,
    pub(crate) scaled_object: Option<Rc<ScaledObject>>,
    pub(crate) keda: Keda,
    /// The watch on its ScaledObject is failing, although the cluster has that kind.
    pub(crate) keda_unreadable: bool,
    pub(crate) keda_pause_inherited: bool,
}

/// How a workload's pods are found without a Service.
#[derive(Default)]
pub(crate) enum PodSource {
    /// By the selector in its spec, if it has one.
    #[default]
    OwnSelector,
    /// By this `labelSelector`.
    Selector(String),
    /// The workload is ready with no pods, and has some only while it runs Jobs. This finds those, if any run.
    Jobs(Option<String>),
}

impl TargetState {
    /// The `labelSelector` that finds its pods.
    pub(crate) fn pod_selector(&self) -> Option<&str> {
        match &self.pods {
            PodSource::OwnSelector => self.object.as_ref()?.selector.as_deref(),
            PodSource::Selector(selector) => Some(selector),
            PodSource::Jobs(selector) => selector.as_deref(),
        }
    }
}

/// What a call returned.
pub(crate) enum TargetChange {
    ScaleRead(Scale),
    Scaled {
        from: i32,
        to: Scale,
    },
    /// A workload that sleeps by a patch has had one.
    Switched {
        from: i32,
        to: i32,
        stored: Rc<Workload>,
    },
    Annotated(Rc<ScaledObject>),
}

/// The replicas that one version of a workload asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scale {
    pub(crate) version: u64,
    pub(crate) replicas: i32,
}

impl Versioned for Scale {
    fn version(&self) -> u64 {
        self.version
    }
}
