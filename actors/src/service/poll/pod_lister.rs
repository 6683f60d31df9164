//! Lists a waking workload's pods, to learn the probes that the resolvers may run, and why a wake
//! is stuck.

use super::pod_probes::{self, EarlyRelease};
use crate::{
    cluster::{Api, Error, pods::PodQuery},
    runtime::job::Job,
    service::observe::managed::ManagedState,
};
use elasti_core::{
    Lane,
    pod_listing::{self, Awaited},
};
use elasti_crds::StartingPod;
use elasti_watch::{Listener, PodRef, text::brief};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    rc::Rc,
};
use tokio::time::Instant;

/// The most pods whose probes go into the status.
const MAX_STARTING_PODS: usize = 4;
/// Reasons for a container to wait that are a normal part of starting.
const NORMAL_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// A container that has exited this often is failing, even at a moment when it runs. One that has
/// exited once or twice may only have started before its database.
const FAILING_RESTARTS: i32 = 3;

/// The lister exists for the length of one wake.
pub(crate) struct PodLister {
    pub(crate) starting_pods: Vec<StartingPod>,
    /// Why no pod becomes ready.
    pub(crate) start_failure: Option<Rc<str>>,
    /// Why a pod has no node yet.
    pub(crate) awaited_node: Option<Rc<str>>,
    wake_began: Instant,
    awaited: Awaited,
    next_listing: Instant,
    /// A hash of the pods that had an address at the latest listing.
    addressed_pods: u64,
    running: Option<Job<Result<Findings, Error>>>,
}

/// What to list, and how.
pub(crate) struct Listing<'a> {
    pub(crate) managed: &'a ManagedState,
    pub(crate) query: PodQuery,
    pub(crate) early_release: Option<EarlyRelease>,
    pub(crate) lane: Lane,
}

struct Findings {
    starting_pods: Vec<StartingPod>,
    failure: Option<String>,
    awaited_node: Option<String>,
    awaited: Awaited,
}

impl Findings {
    fn add(&mut self, pod: &Pod, early_release: Option<EarlyRelease>) {
        if pod.metadata.deletion_timestamp.is_some() {
            return;
        }
        self.failure = self.failure.take().or_else(|| start_failure(pod));
        self.awaited_node = self.awaited_node.take().or_else(|| awaited_node(pod));
        let starting = early_release.and_then(|settings| pod_probes::starting_pod(pod, settings));
        let awaits_containers = early_release.is_some()
            && starting.is_none()
            && pod_probes::is_starting_containers(pod);
        if self.starting_pods.len() < MAX_STARTING_PODS {
            self.starting_pods.extend(starting);
        }
        if awaits_containers {
            self.awaited = Awaited::Containers;
        } else if matches!(self.awaited, Awaited::Pod) {
            self.awaited = Awaited::Nothing;
        }
    }
}

impl PodLister {
    pub(crate) fn new(managed: &ManagedState) -> Self {
        Self {
            starting_pods: Vec::new(),
            start_failure: None,
            awaited_node: None,
            wake_began: Instant::now(),
            awaited: Awaited::Pod,
            next_listing: Instant::now() + pod_listing::SHORTEST_PAUSE,
            addressed_pods: addressed_pods(managed),
            running: None,
        }
    }

    /// Whether the probes are known of every pod that has an address.
    fn knows_all(&self, managed: &ManagedState) -> bool {
        let is_known = |pod: &PodRef| {
            self.starting_pods
                .iter()
                .any(|known| *known.uid == *pod.uid)
        };
        with_address(managed).all(is_known)
    }

    /// Takes in the running listing, if it has ended.
    pub(crate) fn collect(&mut self) {
        match Job::collect(&mut self.running) {
            None => return,
            Some(Err(error)) => tracing::debug!(%error, "cannot list a waking workload's pods"),
            Some(Ok(findings)) => {
                self.starting_pods = findings.starting_pods;
                self.awaited = findings.awaited;
                // Kubernetes alternates between wordings, such as ErrImagePull and
                // ImagePullBackOff. The first one stays, so that the status does not flap.
                let keep_first = |earlier: &mut Option<Rc<str>>, latest: Option<String>| {
                    *earlier = latest.map(|latest| earlier.take().unwrap_or(latest.into()));
                };
                keep_first(&mut self.start_failure, findings.failure);
                keep_first(&mut self.awaited_node, findings.awaited_node);
            }
        }
        self.next_listing =
            Instant::now() + pod_listing::pause(self.awaited, self.wake_began.elapsed());
    }

    /// Starts a listing if one is due. Otherwise returns when one will be.
    pub(crate) fn advance(
        &mut self,
        listing: Listing,
        api: &Api,
        listener: &Rc<dyn Listener>,
    ) -> Option<Instant> {
        if self.running.is_some() {
            return None;
        }
        let addressed = addressed_pods(listing.managed);
        // A listing would teach nothing about a pod whose probes are known, and would compete with the
        // resolver's check of that pod, for which a caller is waiting.
        let is_news = addressed != self.addressed_pods && !self.knows_all(listing.managed);
        if !is_news && Instant::now() < self.next_listing {
            return Some(self.next_listing);
        }
        self.addressed_pods = addressed;

        let Listing {
            managed,
            query,
            early_release,
            lane,
        } = listing;
        let workload = managed.target.object.clone();
        let (client, lanes) = (api.client.clone(), api.lanes.clone());
        let list = async move {
            let _permit = lanes.acquire(lane, &query.namespace).await;
            let refusal = workload
                .as_ref()
                .and_then(|workload| workload.creation_failure.as_ref());
            let mut findings = Findings {
                starting_pods: Vec::new(),
                failure: refusal.map(|why| format!("pods cannot be created: {why}")),
                awaited_node: None,
                awaited: Awaited::Pod,
            };
            // Boxed, so that the many wakes that wait for a permit do not each carry room for the call.
            Box::pin(query.first_page(&client, |pod| findings.add(&pod, early_release))).await?;
            Ok(findings)
        };
        self.running = Some(Job::spawn(list, listener));
        None
    }
}

fn with_address(managed: &ManagedState) -> impl Iterator<Item = &PodRef> {
    let endpoints = managed
        .pod_endpoints()
        .filter(|endpoint| !endpoint.terminating);
    endpoints.filter_map(|endpoint| endpoint.pod.as_ref())
}

fn addressed_pods(managed: &ManagedState) -> u64 {
    let pods: BTreeSet<_> = with_address(managed).collect();
    BuildHasherDefault::<DefaultHasher>::default().hash_one(pods)
}

fn awaited_node(pod: &Pod) -> Option<String> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let unscheduled = conditions
        .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")?;
    let why = brief(unscheduled.message.as_deref().unwrap_or_default());
    Some(format!(
        "pod {} is waiting for a node: {why}",
        pod.name_any()
    ))
}

fn start_failure(pod: &Pod) -> Option<String> {
    let (name, status) = (pod.name_any(), pod.status.as_ref()?);
    let mut containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    containers.find_map(|container| {
        let state = stuck_state(container)?;
        Some(format!(
            "container {} of pod {name} is in {state}",
            container.name
        ))
    })
}

/// The state in which a container is stuck, and why.
fn stuck_state(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref()?;
    let failing_restarts = if state.running.is_some() {
        FAILING_RESTARTS
    } else {
        1
    };
    if container.restart_count >= failing_restarts && !container.ready {
        return Some("CrashLoopBackOff: it keeps exiting; read its log".into());
    }
    let waiting = state.waiting.as_ref()?;
    let reason = waiting
        .reason
        .as_deref()
        .filter(|reason| !NORMAL_WAITS.contains(reason))?;
    Some(format!(
        "{reason}: {}",
        brief(waiting.message.as_deref().unwrap_or_default())
    ))
}
