//! ElastiServices. Each is decoded by itself, so that a bad one cannot spoil a whole list.

use crate::{
    feed::Item,
    partial::{PartialObject, resource_version},
    text::brief,
};
use elasti_crds::{
    AWAKE_UNTIL, ElastiServiceSpec, ElastiServiceStatus, FINALIZER, SLEEP_ASKED, annotated_time,
};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, core::ApiResource};
use serde_json::Value;
use std::sync::Arc;

/// An ElastiService.
#[derive(Clone, Debug, PartialEq)]
pub struct ElastiService {
    /// Its UID, which tells it from an earlier object of the same name.
    pub uid: Arc<str>,
    /// Its `resourceVersion`.
    pub version: u64,
    /// Its `generation`, which grows with each change of the spec.
    pub generation: i64,
    /// When it was created, in seconds since 1970.
    pub created: i64,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// Whether it has any finalizer.
    pub has_finalizers: bool,
    /// The index of our finalizer among them.
    pub our_finalizer: Option<usize>,
    /// Its `awake-until` annotation.
    pub awake_until: Option<Timestamp>,
    /// Its `sleep-asked` annotation.
    pub sleep_asked: Option<Timestamp>,
    /// Its spec, or why that cannot be decoded.
    pub spec: Result<ElastiServiceSpec, String>,
    /// Its status. One that cannot be decoded counts as empty, and so gets rewritten.
    pub status: ElastiServiceStatus,
}

impl Item for ElastiService {}

impl ElastiService {
    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        ApiResource::erase::<elasti_crds::ElastiService>(&())
    }

    /// Reduces an object that the API server has returned.
    pub fn reduce(object: PartialObject<Value, Value>) -> Self {
        let time = |annotation| annotated_time(object.annotations(), annotation);
        Self {
            uid: object.uid().unwrap_or_default().into(),
            version: resource_version(&object.metadata),
            generation: object.metadata.generation.unwrap_or_default(),
            created: object
                .creation_timestamp()
                .map_or(0, |time| time.0.as_second()),
            deleting: object.metadata.deletion_timestamp.is_some(),
            has_finalizers: !object.finalizers().is_empty(),
            our_finalizer: object
                .finalizers()
                .iter()
                .position(|name| name == FINALIZER),
            awake_until: time(AWAKE_UNTIL),
            sleep_asked: time(SLEEP_ASKED),
            spec: match object.spec {
                Some(spec) => {
                    serde_json::from_value(spec).map_err(|error| brief(&error.to_string()))
                }
                None => Err("it is missing".into()),
            },
            status: object
                .status
                .and_then(|status| serde_json::from_value(status).ok())
                .unwrap_or_default(),
        }
    }
}
