//! Checks that an address in an EndpointSlice really belongs to a pod of the Service.
//!
//! A tenant can write a slice with Kubernetes' own label and any address. A pod's status is written
//! by its kubelet, so that is what we believe.

use crate::{
    feed::Feed,
    key::Key,
    objects::{service::Service, slice::PodRef},
    read::{Field, fields, read_object, request_for, whole},
    support::fair_queue::FairQueue,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt, api::GetParams, core::ApiResource};
use std::{cell::RefCell, collections::HashMap, net::IpAddr, rc::Rc, time::Duration};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

const SHAPE: &[Field] = &[
    fields(
        "metadata",
        &[
            whole("uid"),
            whole("deletionTimestamp"),
            whole("labels").at_most(64, 1024),
        ],
    ),
    fields("status", &[whole("phase"), whole("podIPs")]),
];
/// How long to cache a check that has passed. After its pod has gone, an address may be given to another.
const TRUST_TIME: Duration = Duration::from_secs(10);
/// How long to cache a failed check, or a stale result while the API server is away.
const RETRY_TIME: Duration = Duration::from_secs(1);
/// How long a lookup may take, and how long if there is an earlier pass to fall back on.
const DEADLINE: Duration = Duration::from_secs(10);
const RECHECK_DEADLINE: Duration = Duration::from_millis(250);
const MAX_VERDICTS: usize = 512;

/// Looks pods up, for all Services.
pub struct PodLookups {
    client: Client,
    services: Rc<Feed<Service>>,
    queue: FairQueue,
}

/// The checks for one Service.
pub struct PodCheck {
    lookups: Rc<PodLookups>,
    service: Key,
    /// Added to only by whoever has the one permit of `turn`.
    verdicts: RefCell<HashMap<(PodRef, IpAddr), CachedCheck>>,
    turn: Semaphore,
}

#[derive(Clone, Copy)]
struct CachedCheck {
    is_member: bool,
    expires: Instant,
}

impl PodLookups {
    /// `services` has the selectors.
    pub fn new(client: Client, services: Rc<Feed<Service>>) -> Rc<Self> {
        Rc::new(Self {
            client,
            services,
            queue: FairQueue::new(8, 2),
        })
    }

    /// There is no answer if the API server gives none.
    async fn is_member(&self, service: &Key, pod: &PodRef, address: IpAddr) -> Option<bool> {
        // A reference is not validated, and its name is about to become part of a URL.
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
        if pod.name.starts_with('.') || !pod.name.bytes().all(is_allowed) {
            return Some(false);
        }

        let _permit = self.queue.acquire(service.namespace()).await;
        let request = request_for(&ApiResource::erase::<Pod>(&()), service.namespace())
            .get(&pod.name, &GetParams::default());
        let found: Pod = match read_object(&self.client, request, SHAPE).await {
            Ok(found) => found.decode().ok()?,
            Err(kube::Error::Api(status)) if status.code == 404 => return Some(false),
            Err(kube::Error::Api(status)) if status.code == 403 => {
                tracing::warn!(%service, "RBAC does not allow reading pods, so no new pod is dialled; upgrade the Helm release to restore it");
                return None;
            }
            Err(_) => return None,
        };

        let is_selected = self.services.get(service).is_none_or(|service| {
            let mut terms = service.selector.iter();
            terms.all(|(name, value)| {
                found
                    .labels()
                    .get(&**name)
                    .is_some_and(|label| **label == **value)
            })
        });
        let status = found.status.unwrap_or_default();
        // A pod that has ended still shows its former address.
        let has_ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let mut addresses = status.pod_ips.iter().flatten();
        Some(
            is_selected
                && !has_ended
                && found.metadata.deletion_timestamp.is_none()
                && found.metadata.uid.as_deref() == Some(&pod.uid)
                && addresses.any(|assigned| assigned.ip.parse() == Ok(address)),
        )
    }
}

impl PodCheck {
    /// It knows nothing yet.
    pub fn new(lookups: Rc<PodLookups>, service: Key) -> Rc<Self> {
        Rc::new(Self {
            lookups,
            service,
            verdicts: RefCell::default(),
            turn: Semaphore::new(1),
        })
    }

    /// The Service.
    pub fn service(&self) -> &Key {
        &self.service
    }

    /// Whether an address may be dialled, since this pod of the Service has it.
    pub async fn allows(&self, pod: &PodRef, address: IpAddr) -> bool {
        let endpoint = (pod.clone(), address);
        let known = || self.verdicts.borrow().get(&endpoint).copied();
        let current = || known().filter(|verdict| Instant::now() < verdict.expires);
        if let Some(verdict) = current() {
            return verdict.is_member;
        }
        let _turn = self.turn.acquire().await;
        if let Some(verdict) = current() {
            return verdict.is_member;
        }

        let was_member = known().is_some_and(|verdict| verdict.is_member);
        let deadline = if was_member {
            RECHECK_DEADLINE
        } else {
            DEADLINE
        };
        let lookup = Box::pin(self.lookups.is_member(&self.service, pod, address));
        let answer = timeout(deadline, lookup).await.ok().flatten();
        let holds_for = if answer == Some(true) {
            TRUST_TIME
        } else {
            RETRY_TIME
        };
        let verdict = CachedCheck {
            is_member: answer.unwrap_or(was_member),
            expires: Instant::now() + holds_for,
        };

        let mut verdicts = self.verdicts.borrow_mut();
        if verdicts.len() >= MAX_VERDICTS {
            verdicts.clear();
        }
        verdicts.insert(endpoint, verdict);
        verdict.is_member
    }

    /// Frees what it knows, for a Service that has no pods left.
    pub fn forget_all(&self) {
        self.verdicts.take();
    }
}
