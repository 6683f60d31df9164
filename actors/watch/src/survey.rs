//! The watches from which groups learn what their namespaces contain. They run only while a group exists.

pub use crate::objects::candidate::Candidate;
use k8s_openapi::jiff::Timestamp;

use crate::{
    feed::{ChangedKeys, Fault, Health, Item},
    follow::Reduce,
    key::Key,
    kind::KindWatch,
    objects::{
        hpa::Hpa,
        job::{self, ActiveJob},
        route,
        scaled_object::ScaledObject,
    },
    partial::PartialObject,
    read::{Field, Objects, fields, whole},
    scope::Scope,
    support::text::brief,
};
use elasti_crds::AutoscalerType;
use kube::{
    ResourceExt,
    core::{ApiResource, GroupVersionKind},
};
use serde_json::Value;
use std::rc::Rc;

const NAMES: Field = fields(
    "metadata",
    &[
        whole("name"),
        whole("namespace"),
        whole("resourceVersion"),
        whole("creationTimestamp"),
    ],
);
const AUTOSCALER: &[Field] = &[
    NAMES,
    fields(
        "spec",
        &[
            whole("scaleTargetRef"),
            whole("minReplicas"),
            whole("minReplicaCount"),
            whole("idleReplicaCount"),
        ],
    )
    .at_most(2, 16),
];
const JOB: &[Field] = &[
    NAMES,
    fields("spec", &[whole("suspend")]),
    fields(
        "status",
        &[whole("ready"), whole("startTime"), job::CONDITIONS],
    ),
];

/// An object, in the group of its namespace.
#[derive(Debug, PartialEq)]
pub struct Surveyed {
    namespace: Key,
    /// The object's name.
    pub name: Box<str>,
    /// What it is.
    pub finding: Finding,
}

/// What a group wants to know of an object.
#[derive(Debug, PartialEq)]
pub enum Finding {
    /// The object is a workload.
    Workload(Box<Candidate>),
    /// The object leads from outside to these Services.
    Route(Box<[Box<str>]>),
    /// The object scales a workload.
    Autoscaler(Box<Autoscaler>),
    /// The object is a Job that has not ended, and is not suspended.
    Job {
        /// When it was created or resumed.
        began: Timestamp,
        /// One of its pods is ready.
        has_ready_pod: bool,
    },
}

/// A HorizontalPodAutoscaler or a ScaledObject.
#[derive(Debug, PartialEq)]
pub struct Autoscaler {
    /// Which of the two.
    pub type_: AutoscalerType,
    /// The kind of its workload.
    pub target_kind: String,
    /// The name of its workload.
    pub target_name: String,
    /// The fewest replicas that it allows, if that is given.
    pub min_replicas: Option<i32>,
    /// It may take its workload to zero.
    pub allows_zero: bool,
}

impl Item for Surveyed {
    fn group(&self) -> Option<&Key> {
        Some(&self.namespace)
    }

    fn bytes(&self) -> usize {
        let finding = match &self.finding {
            Finding::Workload(candidate) => size_of::<Candidate>() + candidate.bytes(),
            Finding::Route(names) => names.iter().map(|name| 32 + name.len()).sum(),
            Finding::Autoscaler(autoscaler) => {
                96 + autoscaler.target_kind.len() + autoscaler.target_name.len()
            }
            Finding::Job { .. } => 0,
        };
        size_of::<Self>() + self.namespace.as_str().len() + self.name.len() + finding
    }
}

impl Surveyed {
    fn of(object: &PartialObject<Value, Value>, finding: Finding) -> Option<Self> {
        let surveyed = Self {
            namespace: Key::new(&object.namespace()?, ""),
            name: object.name_any().into(),
            finding,
        };
        let is_deleted = object.metadata.deletion_timestamp.is_some();
        (!is_deleted).then_some(surveyed)
    }

    fn scalable(object: PartialObject<Value, Value>) -> Option<Self> {
        Self::of(&object, Finding::Workload(Box::new(Candidate::of(&object))))
    }

    fn switched(object: PartialObject<Value, Value>) -> Option<Self> {
        let candidate = Candidate::of_switched(&object);
        Self::of(&object, Finding::Workload(Box::new(candidate)))
    }

    fn route(object: PartialObject<Value, Value>) -> Option<Self> {
        let mut names = Vec::new();
        route::add_services(object.spec.as_ref()?, &object.namespace()?, &mut names);
        names.sort_unstable();
        names.dedup();
        Self::of(&object, Finding::Route(names.into()))
    }

    fn virtual_service(object: PartialObject<Value, Value>) -> Option<Self> {
        let gateways = object.spec.as_ref()?["gateways"].as_array()?;
        gateways.iter().find(|gateway| *gateway != "mesh")?;
        Self::route(object)
    }

    fn autoscaler(object: PartialObject<Value, Value>, type_: AutoscalerType) -> Option<Self> {
        let spec = object.spec.as_ref()?;
        let target = &spec["scaleTargetRef"];
        let minimum = spec["minReplicas"].as_i64();
        let minimum = minimum.or(spec["minReplicaCount"].as_i64());
        let autoscaler = Autoscaler {
            type_,
            target_kind: brief(target["kind"].as_str().unwrap_or("Deployment")),
            target_name: brief(target["name"].as_str()?),
            allows_zero: type_ == AutoscalerType::Keda
                && spec["idleReplicaCount"].as_i64().or(minimum).unwrap_or(0) == 0,
            min_replicas: minimum.and_then(|count| count.try_into().ok()),
        };
        Self::of(&object, Finding::Autoscaler(Box::new(autoscaler)))
    }

    fn job(object: PartialObject<Value, Value>) -> Option<Self> {
        let status = object.status.as_ref().unwrap_or(&Value::Null);
        let has_ended = job::has_ended(status);
        let is_suspended = object
            .spec
            .as_ref()
            .is_some_and(|spec| spec["suspend"] == true);
        let started = status["startTime"]
            .as_str()
            .and_then(|time| time.parse().ok());
        let job = Finding::Job {
            began: started.or(object.creation_timestamp().map(|time| time.0))?,
            has_ready_pod: status["ready"].as_u64() > Some(0),
        };
        Self::of(&object, job).filter(|_| !has_ended && !is_suspended)
    }
}

/// A kind of workload that groups take.
#[derive(Clone)]
pub struct WorkloadKind {
    /// Where the API server has it.
    pub resource: ApiResource,
    /// If it sleeps by a patch: its [`Switch::shape_for_groups`](crate::Switch::shape_for_groups).
    pub switch_shape: Option<&'static [Field]>,
}

/// The watches. They end when this is dropped.
pub struct Survey(Vec<KindWatch<Surveyed>>);

/// What the survey has found in one namespace.
#[derive(Default)]
pub struct Findings {
    /// Each object, with its kind. Their order depends only on which there are.
    pub objects: Vec<(Rc<ApiResource>, Rc<Surveyed>)>,
    /// Some objects were dropped for want of room.
    pub is_partial: bool,
    /// The kinds that we may not list, and so know nothing of.
    pub forbidden: Vec<String>,
}

impl Survey {
    /// Starts them.
    pub fn start(scope: &Scope, workloads: &[WorkloadKind]) -> Self {
        let watch = |kind: ApiResource, shape, reduce: Reduce<Value, Value, Surveyed>| {
            let is_built_in = !kind.group.contains('.') || kind.group == "networking.k8s.io";
            let objects = Objects {
                are_rare: !is_built_in,
                ..scope.objects(kind, shape)
            };
            KindWatch::known(scope, objects, reduce)
        };
        let resource = |[group, version, kind, plural]: [&str; 4]| {
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural)
        };

        let mut watches = vec![
            watch(ActiveJob::resource(), JOB, Surveyed::job),
            watch(
                resource(route::VIRTUAL_SERVICE),
                route::SHAPE,
                Surveyed::virtual_service,
            ),
            watch(Hpa::resource(), AUTOSCALER, |object| {
                Surveyed::autoscaler(object, AutoscalerType::Hpa)
            }),
            watch(ScaledObject::resource(), AUTOSCALER, |object| {
                Surveyed::autoscaler(object, AutoscalerType::Keda)
            }),
        ];
        watches
            .extend(route::KINDS.map(|kind| watch(resource(kind), route::SHAPE, Surveyed::route)));
        watches.extend(workloads.iter().map(|kind| match kind.switch_shape {
            Some(shape) => watch(kind.resource.clone(), shape, Surveyed::switched),
            None => watch(kind.resource.clone(), Candidate::SHAPE, Surveyed::scalable),
        }));
        Self(watches)
    }

    /// Tells `mailbox` of any change. Only the namespace of its keys means anything.
    pub fn subscribe(&self, mailbox: &Rc<ChangedKeys>) {
        for watch in &self.0 {
            watch.feed().subscribe_to_all(mailbox);
        }
    }

    /// What is in a namespace, once every kind has been listed. One that is not installed has no objects.
    pub fn findings(&self, namespace: &str) -> Option<Findings> {
        let is_known = |health: &Health| {
            health.synced || matches!(health.fault, Some(Fault::UnknownKind | Fault::Forbidden))
        };
        let mut findings = Findings::default();
        for watch in &self.0 {
            let health = Some(watch.feed().health(namespace)).filter(is_known)?;
            findings.is_partial |= health.is_partial;
            let mut objects = watch.feed().members(&Key::new(namespace, ""));
            objects.sort_by(|one, other| one.name.cmp(&other.name));
            let kind = Rc::new(watch.resource()?.clone());
            findings.forbidden.extend(
                (!health.synced && health.fault == Some(Fault::Forbidden))
                    .then(|| kind.kind.clone()),
            );
            let objects = objects.into_iter().map(|object| (kind.clone(), object));
            findings.objects.extend(objects);
        }
        Some(findings)
    }
}
