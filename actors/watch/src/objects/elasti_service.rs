//! ElastiServices. Each is decoded by itself, so that a bad one cannot spoil a whole list.

use crate::partial::decode_spec;
use crate::{
    cache::Overhead,
    feed::Item,
    partial::{METADATA, PartialObject, resource_version},
    read::{Field, fields, whole},
};
use elasti_core::doze::FormerRequests;
use elasti_crds::{
    AWAKE_UNTIL, BadField, CallerKind, ElastiServiceSpec, ElastiServiceStatus, FINALIZER,
    FORMER_REPLICAS, FORMER_REQUESTS, GROUP, Mode, Phase, SLEEP_ASKED, SLEEP_FORCED,
    ScaleTargetRef, Sleep, UnknownMode, annotated_time,
};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, core::ApiResource};
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;

/// The longest name that Kubernetes gives anything, and room for spaces around it.
const MAX_NAME_BYTES: usize = 512;
/// A JSON map takes a whole node of a B-tree, however few its entries.
const MAP_BYTES: usize = 700;
/// The subscriptions, or the route, for each Service or stand-in besides the first.
const SERVICE_BYTES: usize = 2 << 10;
const NEED_BYTES: usize = 160;
/// An entry of `former-requests`, and its request in the listing of the pods.
const LOWERED_BYTES: usize = 512;

/// Every field of the spec. Of the template, only that it is there.
const SPEC: &[Field] = &[
    whole("service"),
    whole("otherServices"),
    whole("scaleTargetRef"),
    fields("template", &[]),
    whole("minTargetReplicas"),
    whole("cooldownPeriod"),
    whole("triggers"),
    whole("needs"),
    whole("autoscaler"),
    whole("enabledPeriod"),
    whole("awakeHours"),
    whole("probeResponse"),
    whole("sleep"),
    whole("wake"),
    whole("mode"),
];

/// An ElastiService.
#[derive(Clone, Debug, PartialEq)]
pub struct ElastiService {
    /// The ElastiService's UID, which tells it from an earlier object of the same name.
    pub uid: Arc<str>,
    /// The ElastiService's `resourceVersion`.
    pub version: u64,
    /// The ElastiService's `generation`, which grows with each change of the spec.
    pub generation: i64,
    /// When it was created, in seconds since 1970.
    pub created: i64,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// Whether its deletion is to leave the objects that it owns.
    pub orphans_dependents: bool,
    /// Whether it has any finalizer, unless their list is too long to read.
    pub has_finalizers: Option<bool>,
    /// The index of our finalizer among them.
    pub our_finalizer: Option<usize>,
    /// The ElastiService's `awake-until` annotation.
    pub awake_until: Option<Timestamp>,
    /// The ElastiService's `sleep-asked` annotation.
    pub sleep_asked: Option<Timestamp>,
    /// Whether its `sleep-forced` annotation has that same time.
    pub sleep_forced: bool,
    /// The ElastiService's `former-replicas` annotation.
    pub former_replicas: Option<i32>,
    /// The ElastiService's `former-requests` annotation, if that has any entry.
    pub former_requests: Option<Box<FormerRequests>>,
    /// The ElastiService's `mode` annotation.
    pub annotated_mode: Result<Option<Mode>, UnknownMode>,
    /// The name of the ElastiGroup that has made it.
    pub group: Option<Box<str>>,
    /// The ElastiService's spec, or why that cannot be decoded.
    pub spec: Result<ElastiServiceSpec, BadField>,
    /// The ElastiService's status. One that cannot be decoded counts as empty, and so gets rewritten.
    pub status: ElastiServiceStatus,
    /// The limit that it is over, if any.
    pub over_limit: Option<Box<str>>,
    bytes: usize,
}

impl Item for ElastiService {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn overhead(&self, rates: Overhead) -> usize {
        rates.per_elasti_service + rates.per_member * usize::from(self.status.in_application)
    }

    fn is_essential(&self) -> bool {
        self.status.phase.is_some_and(|phase| phase != Phase::Awake)
    }
}

impl ElastiService {
    /// `spec.sleep`, or its default.
    pub fn sleep(&self) -> Sleep {
        let spec = self.spec.as_ref().ok();
        spec.and_then(|spec| spec.sleep.clone()).unwrap_or_default()
    }

    /// The fields that are kept.
    pub const SHAPE: &[Field] = &[
        METADATA,
        fields("spec", SPEC).at_most(256, 8192),
        whole("status").at_most(256, 8192),
    ];

    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        ApiResource::erase::<elasti_crds::ElastiService>(&())
    }

    /// Whether its spec has a template. What that says is not kept.
    pub fn has_template(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.template.is_some())
    }

    /// The mode in force.
    pub fn mode(&self) -> Mode {
        let in_spec = self.spec.as_ref().ok().and_then(|spec| spec.mode);
        elasti_crds::mode_in_force(self.annotated_mode, in_spec)
    }

    /// Reduces an object that the API server has returned.
    pub fn reduce(object: PartialObject<Value, Value>) -> Self {
        let time = |annotation| annotated_time(object.annotations(), annotation);
        let is_oversized = |name| object.oversized.iter().any(|field| field.name == name);
        // A status is ours to replace, and we do not use the owners.
        let oversized = object
            .oversized
            .iter()
            .find(|field| !["status", "ownerReferences"].contains(&field.name));
        let mut over_limit = oversized.map(|field| field.error().to_string());

        let mut spec: Result<ElastiServiceSpec, _> = match &object.spec {
            Some(spec) => decode_spec(spec),
            None => Err(BadField::new("spec", "cannot be read: it is missing")),
        };
        if spec.as_ref().is_ok_and(|spec| {
            let autoscaler = spec.autoscaler.as_ref().and_then(|it| it.name.as_deref());
            has_long_name(spec.services(), &spec.scale_target_ref, autoscaler)
        }) {
            let problem =
                format!("has a name that is over the limit of {MAX_NAME_BYTES} bytes; correct it");
            let error = BadField::new("spec", problem);
            over_limit = Some(error.to_string());
            spec = Err(error);
        }

        let status = object.status.as_ref().map(ElastiServiceStatus::deserialize);
        let mut status = status.and_then(Result::ok).unwrap_or_default();
        status.managed.take_if(|managed| {
            has_long_name(
                managed.services().collect(),
                &managed.scale_target_ref,
                managed.scaled_object.as_deref(),
            )
        });
        status
            .stand_ins
            .retain(|stand_in| stand_in.name.len().max(stand_in.service.len()) <= MAX_NAME_BYTES);

        let former_requests = object.annotations().get(FORMER_REQUESTS);
        let former_requests =
            former_requests.and_then(|text| serde_json::from_str::<Box<FormerRequests>>(text).ok());
        let former_requests = former_requests.filter(|record| !record.is_empty());
        let lowered = former_requests.as_ref().map_or(0, |record| record.len());

        // The text counts twice, since triggers and probe rules are copied to be used.
        let triggers = spec.iter().flat_map(|spec| &spec.triggers);
        let (named, needs) = spec
            .as_ref()
            .map_or((0, 0), |spec| (spec.services().len(), spec.needs.len()));
        let bytes = size_of::<Self>()
            + SERVICE_BYTES * named.max(status.services().count()).saturating_sub(1)
            + NEED_BYTES * needs
            + LOWERED_BYTES * lowered
            + 2 * object.size.bytes
            + 16 * object.size.values
            + MAP_BYTES
                * triggers
                    .map(|trigger| count_maps(&trigger.metadata))
                    .sum::<usize>();
        Self {
            uid: object.uid().unwrap_or_default().into(),
            version: resource_version(&object.metadata),
            generation: object.metadata.generation.unwrap_or_default(),
            created: object
                .creation_timestamp()
                .map_or(0, |time| time.0.as_second()),
            deleting: object.metadata.deletion_timestamp.is_some(),
            orphans_dependents: object.finalizers().iter().any(|name| name == "orphan"),
            has_finalizers: (!is_oversized("finalizers")).then(|| !object.finalizers().is_empty()),
            our_finalizer: object
                .finalizers()
                .iter()
                .position(|name| name == FINALIZER),
            awake_until: time(AWAKE_UNTIL),
            sleep_asked: time(SLEEP_ASKED),
            sleep_forced: time(SLEEP_FORCED) == time(SLEEP_ASKED),
            former_replicas: object
                .annotations()
                .get(FORMER_REPLICAS)
                .and_then(|count| count.trim().parse().ok())
                .filter(|count| *count > 0),
            former_requests,
            annotated_mode: elasti_crds::annotated_mode(object.annotations()),
            group: object.labels().get(GROUP).map(|name| name.as_str().into()),
            spec,
            status,
            over_limit: over_limit.map(Into::into),
            bytes,
        }
    }

    /// Reduces it further, for a resolver: without what only decides on a sleep, or is there for
    /// people to read. It is still charged in full.
    pub(crate) fn reduce_for_routing(object: PartialObject<Value, Value>) -> Self {
        let mut reduced = Self::reduce(object);
        if let Ok(spec) = &mut reduced.spec {
            spec.triggers = Vec::new();
            spec.needs = Vec::new();
            spec.awake_hours = Vec::new();
        }
        reduced.former_requests = None;
        let callers = std::mem::take(&mut reduced.status.callers).into_iter();
        let streams = callers.filter(|caller| caller.kind == CallerKind::Stream);
        reduced.status = ElastiServiceStatus {
            conditions: Vec::new(),
            triggers: Vec::new(),
            callers: streams.take(1).collect(),
            watched_pods: Vec::new(),
            pods: Vec::new(),
            savings: None,
            dry_run: None,
            doze_savings: None,
            dry_run_doze: None,
            last_wake: None,
            ..reduced.status
        };
        reduced
    }
}

/// Names are copied into conditions and metrics.
fn has_long_name(services: Vec<&str>, target: &ScaleTargetRef, autoscaler: Option<&str>) -> bool {
    let names = [
        &target.api_version,
        &target.kind,
        &target.name,
        autoscaler.unwrap_or_default(),
    ];
    names
        .iter()
        .chain(&services)
        .any(|name| name.len() > MAX_NAME_BYTES)
}

fn count_maps(value: &Value) -> usize {
    match value {
        Value::Object(fields) => {
            1 + fields.len() / 6 + fields.values().map(count_maps).sum::<usize>()
        }
        Value::Array(items) => items.len() / 16 + items.iter().map(count_maps).sum::<usize>(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kube::CustomResourceExt;

    #[test]
    fn every_field_of_the_spec_is_kept() {
        let crd = serde_json::json!(elasti_crds::ElastiService::crd());
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let fields = schema["properties"]["spec"]["properties"].as_object();
        let kept = format!("{SPEC:?}");
        for name in fields.unwrap().keys() {
            assert!(kept.contains(&format!("{name:?}")), "add {name} to SPEC");
        }
    }
}
