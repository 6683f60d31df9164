//! Workloads and their autoscalers: kinds that are watched only while an ElastiService needs them.

use crate::{
    http::brief,
    informer::{Backoff, Fault, Feed, Item, Key, Lean, Scope, Task, follow, version},
    requests::{Requests, Template},
};
use elasti_crds::ScaleTargetRef;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::{
    ResourceExt,
    core::{ApiResource, GroupVersion, GroupVersionKind},
    discovery,
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    fmt::Debug,
    rc::{Rc, Weak},
    time::Duration,
};
use tokio::time::{sleep, timeout};

pub(crate) const PAUSED: &str = "autoscaling.keda.sh/paused";
pub(crate) const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
/// Marks a pause as ours. No other is ever undone.
pub(crate) const PAUSED_BY_US: &str = "elasti.truefoundry.com/paused";

/// The kinds that KubeElasti knows. They keep their count in `spec.replicas`; any other is asked through `/scale`.
const KNOWN: [(&str, &str, &str); 3] = [
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("argoproj.io/v1alpha1", "Rollout", "rollouts"),
];

/// Spells a reference one way. KubeElasti takes plurals, and goes by the kind when the API version belongs to another.
pub(crate) fn normalise(target: &ScaleTargetRef) -> ScaleTargetRef {
    let (api_version, kind) = (target.api_version.trim(), target.kind.trim());
    let known = KNOWN
        .iter()
        .find(|(_, name, plural)| {
            kind.eq_ignore_ascii_case(name) || kind.eq_ignore_ascii_case(plural)
        })
        .filter(|_| KNOWN.iter().any(|(known, ..)| *known == api_version));
    let (api_version, kind) = known.map_or((api_version, kind), |&(api_version, kind, _)| {
        (api_version, kind)
    });
    ScaleTargetRef {
        api_version: api_version.into(),
        kind: kind.into(),
        name: target.name.trim().into(),
    }
}

/// A workload.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Workload {
    pub(crate) version: u64,
    pub(crate) replicas: i32,
    pub(crate) requests: Requests,
    /// Why it cannot create pods.
    pub(crate) failure: Option<Box<str>>,
}

impl Item for Workload {}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct WorkloadSpec {
    #[serde(default)]
    replicas: Value,
    template: Option<Template>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct WorkloadStatus {
    #[serde(default)]
    conditions: Value,
}

impl Workload {
    fn reduce(object: Lean<WorkloadSpec, WorkloadStatus>) -> Option<Self> {
        let conditions = object
            .status
            .as_ref()
            .and_then(|status| status.conditions.as_array());
        let failure = conditions
            .into_iter()
            .flatten()
            .find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True");
        object.metadata.deletion_timestamp.is_none().then(|| Self {
            version: version(&object.metadata),
            requests: object
                .spec
                .as_ref()
                .and_then(|spec| spec.template.as_ref())
                .map(Template::requests)
                .unwrap_or_default(),
            replicas: object
                .spec
                .and_then(|spec| spec.replicas.as_i64()?.try_into().ok())
                .unwrap_or(1),
            failure: failure
                .and_then(|it| it["message"].as_str())
                .map(|message| brief(message).into()),
        })
    }
}

/// A ScaledObject's pause.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScaledObject {
    pub(crate) version: u64,
    marked: bool,
    paused: bool,
    /// Whether `paused-replicas` is 0, if it is set.
    pinned_at_zero: Option<bool>,
}

impl Item for ScaledObject {}

impl ScaledObject {
    pub(crate) fn resource() -> ApiResource {
        ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk("keda.sh", "v1alpha1", "ScaledObject"),
            "scaledobjects",
        )
    }

    pub(crate) fn reduce(object: Lean<IgnoredAny, IgnoredAny>) -> Self {
        let annotations = object.annotations();
        // KEDA reads it with Go's ParseBool, and takes what does not parse as a pause.
        let unpaused =
            |value: &String| ["0", "f", "F", "false", "FALSE", "False"].contains(&value.as_str());
        Self {
            version: version(&object.metadata),
            marked: annotations.contains_key(PAUSED_BY_US),
            paused: annotations
                .get(PAUSED)
                .is_some_and(|value| !unpaused(value)),
            pinned_at_zero: annotations.get(PAUSED_REPLICAS).map(|value| value == "0"),
        }
    }

    /// Whether it is paused just as KubeElasti pauses it, which is without a marker.
    pub(crate) fn paused_as_by_kubeelasti(&self) -> bool {
        !self.marked && self.paused && self.pinned_at_zero == Some(true)
    }

    pub(crate) fn state(&self, adopt: bool) -> elasti_core::Keda {
        use elasti_core::Keda;
        match (
            self.marked || (adopt && self.paused_as_by_kubeelasti()),
            self.paused,
            self.pinned_at_zero,
        ) {
            (true, _, Some(true)) => Keda::Pinned,
            (_, _, Some(_)) => Keda::PinnedByUser,
            (true, _, None) => Keda::Paused,
            (false, true, None) => Keda::Inert,
            (false, false, None) => Keda::Running,
        }
    }
}

/// A HorizontalPodAutoscaler, known by its target.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hpa {
    pub(crate) name: String,
    target: Key,
}

impl Item for Hpa {
    fn group(&self) -> Option<&Key> {
        Some(&self.target)
    }
}

impl Hpa {
    /// The key of the HPAs of a target in the same namespace as `neighbour`.
    pub(crate) fn key(neighbour: &Key, kind: &str, name: &str) -> Key {
        neighbour.sibling(&format!("{kind} {name}"))
    }

    fn reduce(object: Lean<Value, IgnoredAny>) -> Option<Self> {
        let target = &object.spec.as_ref()?["scaleTargetRef"];
        Some(Self {
            name: object.name_any(),
            target: Self::key(
                &Key::of(&object.metadata),
                target["kind"].as_str()?,
                target["name"].as_str()?,
            ),
        })
    }
}

/// The shared watch on one kind. It ends when the last user drops it.
pub(crate) struct Kind<V> {
    pub(crate) feed: Rc<Feed<V>>,
    /// Set before the feed has anything in it.
    pub(crate) resource: Rc<OnceCell<ApiResource>>,
    /// Whether `spec.replicas` is the count that `/scale` sets.
    pub(crate) transparent: bool,
    _watch: Task,
}

/// Hands out the shared watches.
pub(crate) struct Kinds {
    scope: Scope,
    workloads: RefCell<HashMap<String, Weak<Kind<Workload>>>>,
    scaled_objects: RefCell<Weak<Kind<ScaledObject>>>,
    hpas: RefCell<Weak<Kind<Hpa>>>,
}

impl Kinds {
    pub(crate) fn new(scope: Scope) -> Self {
        Self {
            scope,
            workloads: RefCell::default(),
            scaled_objects: RefCell::default(),
            hpas: RefCell::default(),
        }
    }

    /// The watch for a normalised kind.
    pub(crate) fn workloads(&self, api_version: &str, kind: &str) -> Rc<Kind<Workload>> {
        let (mut watches, name) = (self.workloads.borrow_mut(), format!("{api_version} {kind}"));
        watches.retain(|_, watch| watch.strong_count() > 0);
        watches
            .get(&name)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let gvk = api_version
                    .parse()
                    .unwrap_or_else(|_| GroupVersion::gv("", api_version))
                    .with_kind(kind);
                let known = KNOWN
                    .iter()
                    .find(|known| (known.0, known.1) == (api_version, kind));
                let resource =
                    known.map(|(.., plural)| ApiResource::from_gvk_with_plural(&gvk, plural));
                let watch = self.start(resource.ok_or(gvk), Workload::reduce);
                watches.insert(name, Rc::downgrade(&watch));
                watch
            })
    }

    pub(crate) fn scaled_objects(&self) -> Rc<Kind<ScaledObject>> {
        shared(&self.scaled_objects, || {
            self.start(Ok(ScaledObject::resource()), |object| {
                Some(ScaledObject::reduce(object))
            })
        })
    }

    pub(crate) fn hpas(&self) -> Rc<Kind<Hpa>> {
        shared(&self.hpas, || {
            self.start(
                Ok(ApiResource::erase::<HorizontalPodAutoscaler>(&())),
                Hpa::reduce,
            )
        })
    }

    fn start<V: Item, Spec, Status>(
        &self,
        known: Result<ApiResource, GroupVersionKind>,
        reduce: fn(Lean<Spec, Status>) -> Option<V>,
    ) -> Rc<Kind<V>>
    where
        Lean<Spec, Status>: Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let (feed, resource) = (Feed::new(&self.scope.namespaces), Rc::new(OnceCell::new()));
        let transparent = known.is_ok();
        let watch = Task::spawn({
            let (client, feed, cell) = (self.scope.client.clone(), feed.clone(), resource.clone());
            async move {
                let resource = match known {
                    Ok(resource) => resource,
                    Err(gvk) => discover(&client, &gvk, &feed).await,
                };
                follow(client, cell.get_or_init(|| resource).clone(), feed, reduce).await;
            }
        });
        Rc::new(Kind {
            feed,
            resource,
            transparent,
            _watch: watch,
        })
    }
}

fn shared<T>(slot: &RefCell<Weak<T>>, start: impl FnOnce() -> Rc<T>) -> Rc<T> {
    let watch = slot.borrow().upgrade().unwrap_or_else(start);
    slot.replace(Rc::downgrade(&watch));
    watch
}

/// Waits until the API server has the kind, with a scale subresource.
async fn discover<V: Item>(
    client: &kube::Client,
    gvk: &GroupVersionKind,
    feed: &Feed<V>,
) -> ApiResource {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
    loop {
        let fault =
            match timeout(Duration::from_secs(10), discovery::pinned_kind(client, gvk)).await {
                Ok(Ok((resource, abilities))) => {
                    let scales = abilities
                        .subresources
                        .iter()
                        .any(|(subresource, _)| subresource.plural == "scale");
                    if scales && abilities.scope == discovery::Scope::Namespaced {
                        return resource;
                    }
                    Fault::Absent
                }
                Ok(Err(kube::Error::Discovery(_))) => Fault::Absent,
                Ok(Err(error)) => Fault::of(&error),
                Err(_) => Fault::Other("the API server did not answer".into()),
            };
        for source in feed.sources() {
            feed.fail(&source, fault.clone());
        }
        sleep(backoff.next()).await;
    }
}
