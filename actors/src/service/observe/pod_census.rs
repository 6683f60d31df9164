//! Finds the pods of a workload that no EndpointSlices list in full.
//!
//! Pods are never watched. They are listed whenever the workload changes, and again and again for as
//! long as they are not what it asks for.

use crate::{
    cluster::{Api, Error, pods::PodQuery},
    runtime::job::Job,
    scale_target::{PodSource, TargetState},
};
use elasti_core::{
    Lane,
    pod_listing::{self, Awaited},
    snapshot::RunState,
};
use elasti_watch::{Endpoint, Listener, PodRef};
use k8s_openapi::api::core::v1::Pod;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// The most addresses that are kept.
const MAX_ENDPOINTS: usize = 128;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// How long a Job's pods are still listed after it has ended. A short Job may end before its pod has
/// been seen, and that pod's calls would then be taken for a user's.
const AFTER_JOB: Duration = Duration::from_secs(2);

pub(crate) struct PodCensus {
    last_jobs: Option<Jobs>,
    /// The latest listing to have succeeded.
    endpoints: Option<Rc<[Endpoint]>>,
    is_on_host_network: bool,
    /// Why the latest listing failed, if it did.
    error: Option<Rc<str>>,
    /// The version of the workload when the latest listing began, and since when it has had that.
    /// A change of its Jobs clears the version.
    version: Option<u64>,
    changed_at: Instant,
    listed_at: Option<Instant>,
    running: Option<Job<Result<Found, Error>>>,
}

#[derive(Default)]
struct Found {
    endpoints: Vec<Endpoint>,
    is_on_host_network: bool,
}

/// The Jobs of a CronJob that are running, or that ran last.
#[derive(PartialEq)]
struct Jobs {
    selector: Rc<str>,
    ended_at: Option<Instant>,
}

/// What the census knows.
pub(crate) struct CensusState {
    /// The pods, as a Service's slices would list them. There are none until they have been listed.
    pub(crate) endpoints: Option<Rc<[Endpoint]>>,
    /// Some of them have their nodes' addresses.
    pub(crate) is_on_host_network: bool,
    /// Why they cannot be listed.
    pub(crate) failure: Option<Rc<str>>,
    pub(crate) next_listing: Option<Instant>,
}

impl PodCensus {
    pub(crate) fn new() -> Self {
        Self {
            last_jobs: None,
            endpoints: None,
            error: None,
            is_on_host_network: false,
            version: None,
            changed_at: Instant::now(),
            listed_at: None,
            running: None,
        }
    }

    /// Takes in the running listing, and starts another if one is due.
    pub(crate) fn observe(
        &mut self,
        namespace: &str,
        target: &TargetState,
        api: &Api,
        listener: &Rc<dyn Listener>,
    ) -> CensusState {
        match Job::collect(&mut self.running) {
            Some(Ok(found)) => {
                (self.endpoints, self.error) = (Some(found.endpoints.into()), None);
                self.is_on_host_network = found.is_on_host_network;
            }
            Some(Err(error)) => self.error = Some(format!("listing them failed: {error}").into()),
            None => {}
        }
        let runs_jobs = matches!(target.pods, PodSource::Jobs(_));
        let Some(selector) = self.selector(target) else {
            *self = Self::new();
            return CensusState {
                endpoints: Some(Rc::default()),
                is_on_host_network: false,
                failure: (!runs_jobs).then(|| "it has no spec.selector".into()),
                next_listing: None,
            };
        };

        let version = target.object.as_ref().map(|object| object.version);
        let due = self.due(version, target).filter(|_| self.running.is_none());
        let is_due = due.is_some_and(|due| due <= Instant::now());
        if is_due {
            let query = PodQuery {
                namespace: namespace.into(),
                label_selector: selector.to_string(),
                includes_ended: runs_jobs,
            };
            self.list(query, api, listener);
            if std::mem::replace(&mut self.version, version) != version {
                self.changed_at = Instant::now();
            }
        }
        CensusState {
            endpoints: self.endpoints.clone(),
            is_on_host_network: self.is_on_host_network,
            failure: self.error.clone().filter(|_| self.endpoints.is_none()),
            next_listing: due.filter(|_| !is_due),
        }
    }

    fn selector(&mut self, target: &TargetState) -> Option<Rc<str>> {
        match &target.pods {
            PodSource::Jobs(Some(selector)) => {
                let jobs = Some(Jobs {
                    selector: selector.as_str().into(),
                    ended_at: None,
                });
                if jobs != self.last_jobs {
                    (self.last_jobs, self.version) = (jobs, None);
                }
            }
            PodSource::Jobs(None) => {
                let ended_at = self.last_jobs.as_mut()?.ended_at.get_or_insert_with(|| {
                    self.version = None;
                    Instant::now()
                });
                if ended_at.elapsed() >= AFTER_JOB {
                    return None;
                }
            }
            _ => return target.pod_selector().map(Into::into),
        }
        Some(self.last_jobs.as_ref()?.selector.clone())
    }

    fn due(&self, version: Option<u64>, target: &TargetState) -> Option<Instant> {
        let Some(listed_at) = self.listed_at else {
            return Some(Instant::now());
        };
        if version != self.version {
            return Some(listed_at + SHORTEST_PAUSE);
        }
        let waited = listed_at.saturating_duration_since(self.changed_at);
        let pause = pod_listing::pause(Awaited::Containers, waited).max(SHORTEST_PAUSE);
        (!self.is_settled(target)).then_some(listed_at + pause)
    }

    /// Whether the pods will stay as they are until the workload itself changes.
    fn is_settled(&self, target: &TargetState) -> bool {
        let Some(pods) = self.endpoints.as_ref().filter(|_| self.error.is_none()) else {
            return false;
        };
        match target.state {
            _ if matches!(target.pods, PodSource::Jobs(_)) => false,
            RunState::Running(_) => !pods.is_empty() && pods.iter().all(|pod| pod.ready),
            _ => pods.is_empty(),
        }
    }

    fn list(&mut self, query: PodQuery, api: &Api, listener: &Rc<dyn Listener>) {
        let (client, lanes) = (api.client.clone(), api.lanes.clone());
        let list = async move {
            let _permit = lanes.acquire(Lane::Routine, &query.namespace).await;
            let mut found = Found::default();
            let add = |pod: Pod| {
                found.endpoints.extend(endpoints_of(&pod));
                found.endpoints.truncate(MAX_ENDPOINTS);
                found.is_on_host_network |=
                    pod.spec.is_some_and(|spec| spec.host_network == Some(true));
            };
            // Boxed, so that the many who wait for a permit do not each carry room for the call.
            Box::pin(query.for_each(&client, add)).await?;
            Ok(found)
        };
        self.listed_at = Some(Instant::now());
        self.running = Some(Job::spawn(list, listener));
    }
}

/// One for each of a pod's addresses.
fn endpoints_of(pod: &Pod) -> Vec<Endpoint> {
    let status = pod.status.clone().unwrap_or_default();
    let terminating = pod.metadata.deletion_timestamp.is_some();
    let mut conditions = status.conditions.iter().flatten();
    let is_ready =
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");

    let addresses = status.pod_ips.iter().flatten();
    let endpoint = |address: &str| {
        Some(Endpoint {
            address: address.parse().ok()?,
            ready: is_ready && !terminating,
            terminating,
            hostname: None,
            pod: Some(PodRef {
                name: pod.metadata.name.as_deref()?.into(),
                uid: pod.metadata.uid.as_deref()?.into(),
            }),
            node: pod
                .spec
                .as_ref()
                .and_then(|spec| Some(spec.node_name.as_deref()?.into())),
        })
    };
    addresses
        .filter_map(|address| endpoint(&address.ip))
        .collect()
}
