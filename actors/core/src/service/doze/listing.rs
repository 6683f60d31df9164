//! The sizes of a workload's pods, as they were last listed or written. Pods are never watched.

use super::{
    obstacle::Obstacle,
    resource::{Amounts, Resource},
};
use crate::time::Time;
use std::time::Duration;

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Pods at rest are listed only to notice that someone else has resized them, or has added an HPA.
const PAUSE_AT_REST: Duration = Duration::from_mins(5);
/// A LimitRange may forbid a small request, and we may not read those. So after each refusal, the
/// next of these shares of the former request is the least that is tried.
const FLOORS: [f64; 5] = [0.0, 1.0 / 32.0, 1.0 / 8.0, 1.0 / 4.0, 1.0 / 2.0];

/// What a pod really uses, as its node's agent has measured it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// The pod's name.
    pub pod: Box<str>,
    /// Its CPU when idle, and its recent peak of memory.
    pub used: Amounts,
}

/// One listing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Listing {
    /// The workload's pods that have not been told to stop.
    pub pods: Vec<Pod>,
    /// The HPAs that scale the workload by its use of a resource, as a share of the request.
    pub hpas: Vec<(Resource, Box<str>)>,
}

/// A pod's size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pod {
    /// The pod's name.
    pub name: Box<str>,
    /// The pod's UID.
    pub uid: Box<str>,
    /// Whether it is ready.
    pub is_ready: bool,
    /// Its QoS class is Guaranteed, and a resize cannot change that.
    pub is_guaranteed: bool,
    /// It has requests as a whole, which override its containers'.
    pub has_pod_requests: bool,
    /// A VerticalPodAutoscaler sets its requests.
    pub has_vpa: bool,
    /// The requests of its containers and its sidecars.
    pub requests: Vec<Request>,
    /// Those of its largest init containers. The pod holds that much for life.
    pub init_requests: Amounts,
    /// Why the kubelet has not carried out the last resize.
    pub pending: Option<Pending>,
}

/// One container's request for one resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    /// The container's name.
    pub container: Box<str>,
    /// The resource.
    pub resource: Resource,
    /// The amount in the pod's spec.
    pub amount: u64,
    /// The amount that the kubelet has put in force.
    pub in_force: u64,
    /// The container's `resizePolicy` is `RestartContainer`.
    pub restarts: bool,
    /// The JSON pointer to the request in its pod.
    pub pointer: Box<str>,
    /// The amount as the spec has it, such as `1Gi`.
    pub quantity: Box<str>,
}

/// The reasons of the condition `PodResizePending`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pending {
    /// The node has no room now. The kubelet tries again when it has.
    Deferred,
    /// The kubelet will never do it.
    Infeasible,
}

/// What an actor knows of its pods' sizes. It lasts for one doze.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSizes {
    listing: Option<Listing>,
    /// When that listing began. It is absent after a failed write, which may have taken effect.
    listed_at: Option<Time>,
    /// When the last listing began, or the last write ended.
    tried_at: Time,
    /// When the first listing began, or the last write ended.
    changed_at: Option<Time>,
    /// Why the last listing failed.
    failure: Option<Box<str>>,
    refusals: [Refusal; 2],
}

/// What has come of lowering one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
enum Refusal {
    #[default]
    None,
    /// The API server has refused it so many times, the last with these words.
    ByServer(usize, Box<str>),
    ByKubelet,
    /// Someone else has changed the request.
    Contested,
}

impl Pod {
    pub(super) fn requests_for(
        &self,
        resource: Resource,
    ) -> impl Iterator<Item = &Request> + Clone {
        self.requests
            .iter()
            .filter(move |request| request.resource == resource)
    }

    /// Whether the kubelet has yet to lower a request.
    fn is_shrinking(&self, resource: Resource) -> bool {
        self.requests_for(resource)
            .any(|request| request.amount < request.in_force)
    }
}

impl PodSizes {
    /// Takes in a listing that began at `began`, or why it has failed.
    pub fn note_listing(&mut self, outcome: Result<Listing, Box<str>>, began: Time) {
        self.tried_at = began;
        self.changed_at.get_or_insert(began);
        self.failure = outcome.as_ref().err().cloned();
        let Ok(listing) = outcome else { return };

        let earlier = self.listing.take().filter(|_| self.listed_at.is_some());
        for pod in &listing.pods {
            let mut known = earlier.iter().flat_map(|earlier| &earlier.pods);
            let before = known.find(|before| before.uid == pod.uid);
            for resource in Resource::ALL {
                let amounts = |pod: &Pod| {
                    Vec::from_iter(pod.requests_for(resource).map(|request| request.amount))
                };
                if before.is_some_and(|before| amounts(before) != amounts(pod)) {
                    self.refusals[resource as usize] = Refusal::Contested;
                } else if pod.pending == Some(Pending::Infeasible) && pod.is_shrinking(resource) {
                    self.refusals[resource as usize] = Refusal::ByKubelet;
                }
            }
        }
        (self.listing, self.listed_at) = (Some(listing), Some(began));
    }

    /// Takes in a pod as a resize has left it.
    pub fn note_resize(&mut self, resized: Pod, now: Time) {
        (self.tried_at, self.changed_at) = (now, Some(now));
        let mut pods = self
            .listing
            .iter_mut()
            .flat_map(|listing| &mut listing.pods);
        if let Some(pod) = pods.find(|pod| pod.uid == resized.uid) {
            *pod = resized;
        }
    }

    /// Takes in a resize that has failed. `refusal` is given if the API server would not have a request lowered.
    pub fn note_failure(&mut self, refusal: Option<(Resource, &str)>, now: Time) {
        (self.tried_at, self.changed_at, self.listed_at) = (now, Some(now), None);
        if let Some((resource, words)) = refusal {
            self.refusals[resource as usize] =
                Refusal::ByServer(self.refusals_of(resource) + 1, words.into());
        }
    }

    pub(super) fn listing(&self) -> Option<&Listing> {
        self.listing.as_ref()
    }

    pub(super) fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// Whether the listing can be trusted, and is from `needed_at` or later.
    pub(super) fn is_current(&self, needed_at: Option<Time>) -> bool {
        self.listed_at.is_some() && self.listed_at >= needed_at
    }

    pub(super) fn next_listing(&self, needed_at: Option<Time>, is_settled: bool) -> Time {
        let waited = self
            .tried_at
            .saturating_sub(self.changed_at.unwrap_or_default());
        let pause = if self.failure.is_some() || self.listed_at.is_none() {
            waited.clamp(PAUSE_AFTER_FAILURE, LONGEST_PAUSE)
        } else if !self.is_current(needed_at) {
            SHORTEST_PAUSE
        } else if is_settled {
            PAUSE_AT_REST
        } else {
            (waited / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        };
        self.changed_at
            .map_or(Time::ZERO, |_| self.tried_at + pause)
    }

    fn refusals_of(&self, resource: Resource) -> usize {
        match self.refusals[resource as usize] {
            Refusal::ByServer(count, _) => count,
            _ => 0,
        }
    }

    /// The least share of a former request that is worth trying, unless nothing is.
    pub(super) fn floor(&self, resource: Resource) -> Result<f64, Obstacle<'_>> {
        match &self.refusals[resource as usize] {
            Refusal::None => Ok(FLOORS[0]),
            Refusal::ByServer(count, words) => {
                FLOORS.get(*count).copied().ok_or(Obstacle::Refused(words))
            }
            Refusal::ByKubelet => Err(Obstacle::Infeasible),
            Refusal::Contested => Err(Obstacle::Contested),
        }
    }
}
