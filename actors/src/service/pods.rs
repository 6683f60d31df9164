//! Reads a waking workload's pods, for the probes that the resolvers may run and for why a wake is stuck.
//!
//! Pods are listed only during a wake. Watching them all would cost more memory than everything else together.

mod probes;

use super::{
    ServiceActor,
    observe::{Sight, fingerprint},
};
use crate::{http::brief, turns::Lane};
use actix::{ActorFutureExt, AsyncContext, Context, SpawnHandle, fut::wrap_future};
use elasti_core::{Phase, Target};
use elasti_crds::StartingPod;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use std::time::Duration;
use tokio::time::Instant;

const MAX_STARTING: usize = 4;
/// The pause between two readings is a quarter of the time waited so far, within these.
const PAUSE: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(30));
/// Waits that are a normal part of starting.
const NORMAL: [&str; 2] = ["ContainerCreating", "PodInitializing"];

#[derive(Default)]
pub(super) struct Pods {
    pub(super) starting: Vec<StartingPod>,
    /// Why no pod becomes ready.
    pub(super) trouble: Option<String>,
    /// When the wake began, when to read next, and the endpoints at the last reading.
    wake: Option<(Instant, Instant, u64)>,
    running: Option<SpawnHandle>,
}

impl ServiceActor {
    pub(super) fn follow_pods(&mut self, sight: &Sight, context: &mut Context<Self>) {
        let waking = self.state.phase == Some(Phase::Waking)
            && matches!(sight.facts.target, Target::Replicas(1..));
        let Some(service) = sight
            .service
            .as_ref()
            .filter(|service| waking && !service.selector.is_empty())
        else {
            if let Some(handle) = std::mem::take(&mut self.pods).running {
                context.cancel_future(handle);
            }
            return;
        };
        let now = Instant::now();
        let endpoints = fingerprint(
            sight
                .own_endpoints()
                .map(|endpoint| endpoint.address)
                .collect::<Vec<_>>(),
        );
        let (began, due, seen) = *self
            .pods
            .wake
            .get_or_insert((now, now + PAUSE.0, endpoints));
        if self.pods.running.is_some() {
            return;
        }
        if now < due && seen == endpoints {
            return self.look_at(due, context);
        }
        self.pods.wake = Some((
            began,
            now + ((now - began) / 4).clamp(PAUSE.0, PAUSE.1),
            endpoints,
        ));
        let selector = service.label_selector();
        let (shared, key, early, awaited) = (
            self.shared.clone(),
            self.key.clone(),
            sight.settings.early_release,
            sight.facts.held,
        );
        let read = async move {
            let _turn = shared
                .turns
                .take(if awaited { Lane::Caller } else { Lane::Routine })
                .await;
            shared.cluster.pods(key.namespace(), &selector).await
        };
        self.pods.running = Some(context.spawn(wrap_future(read).map(
            move |pods, actor: &mut Self, _| {
                actor.pods.running = None;
                match pods {
                    Ok(pods) => actor.note_pods(pods, early),
                    Err(error) => {
                        tracing::debug!(elastiservice = %actor.key, %error, "cannot list pods")
                    }
                }
                actor.bell.ring();
            },
        )));
    }

    fn note_pods(&mut self, mut pods: Vec<Pod>, early_release: bool) {
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        self.pods.starting = pods
            .iter()
            .filter(|_| early_release)
            .filter_map(probes::of)
            .take(MAX_STARTING)
            .collect();
        let refused = self
            .view
            .as_ref()
            .and_then(|view| view.workload.get()?.failure.clone());
        let trouble = refused
            .map(|failure| format!("pods cannot be created: {failure}"))
            .or(pods.iter().find_map(trouble));
        // Kubernetes alternates between wordings, such as ErrImagePull and ImagePullBackOff. The first one stays.
        self.pods.trouble = trouble.map(|new| self.pods.trouble.take().unwrap_or(new));
    }
}

fn trouble(pod: &Pod) -> Option<String> {
    let (name, status) = (pod.name_any(), pod.status.as_ref()?);
    let unscheduled = status
        .conditions
        .iter()
        .flatten()
        .find(|it| it.type_ == "PodScheduled" && it.status == "False");
    if let Some(condition) = unscheduled {
        return Some(format!(
            "pod {name} cannot be scheduled: {}",
            brief(condition.message.as_deref().unwrap_or_default())
        ));
    }
    status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten()
        .find_map(|container| {
            let waiting = container.state.as_ref()?.waiting.as_ref();
            let stuck = waiting.and_then(|it| {
                Some((
                    it.reason
                        .as_deref()
                        .filter(|reason| !NORMAL.contains(reason))?,
                    it.message.as_deref(),
                ))
            });
            let crashed = (container.restart_count > 0 && !container.ready)
                .then_some(("CrashLoopBackOff", Some("it keeps exiting; read its log")));
            let (reason, message) = crashed.or(stuck)?;
            Some(format!(
                "container {} of pod {name} is in {reason}: {}",
                container.name,
                brief(message.unwrap_or_default())
            ))
        })
}
