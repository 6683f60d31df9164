//! ElastiGroups. Each is decoded by itself, so that a bad one cannot spoil a whole list.

use crate::partial::decode_spec;
use crate::{
    feed::Item,
    partial::{METADATA, PartialObject, resource_version},
    read::{Field, whole},
};
use elasti_crds::{BadField, ElastiGroupSpec, ElastiGroupStatus, FROM_LABEL, Mode, UnknownMode};
use kube::{ResourceExt, core::ApiResource};
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;

/// The group's actor, and the index of its namespace.
const ACTOR_BYTES: usize = 6 << 10;

/// An ElastiGroup.
#[derive(Clone, Debug, PartialEq)]
pub struct ElastiGroup {
    /// The group's UID, which tells it from an earlier object of the same name.
    pub uid: Arc<str>,
    /// The group's `resourceVersion`.
    pub version: u64,
    /// The group's `generation`.
    pub generation: i64,
    /// When it was created, in seconds since 1970.
    pub created: i64,
    /// Whether it has a deletion timestamp.
    pub deleting: bool,
    /// The group's `mode` annotation.
    pub annotated_mode: Result<Option<Mode>, UnknownMode>,
    /// The group's `from-label` label, if it is kept for its namespace's label.
    pub from_label: Option<String>,
    /// The group's spec, or why that cannot be read.
    pub spec: Result<ElastiGroupSpec, BadField>,
    /// The group's status. One that cannot be decoded counts as empty, and so gets rewritten.
    pub status: ElastiGroupStatus,
    bytes: usize,
}

impl Item for ElastiGroup {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn is_essential(&self) -> bool {
        !self.status.members.is_empty()
    }
}

impl ElastiGroup {
    /// The fields that are kept. Its spec is copied into each entrance's ElastiService.
    pub const SHAPE: &[Field] = &[
        METADATA,
        whole("spec").at_most(32, 1024),
        whole("status").at_most(512, 8192),
    ];

    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        ApiResource::erase::<elasti_crds::ElastiGroup>(&())
    }

    /// A group that has only a spec, and is younger than any that is stored.
    pub fn unstored(spec: ElastiGroupSpec) -> Self {
        Self {
            uid: "".into(),
            version: 0,
            generation: 0,
            created: i64::MAX,
            deleting: false,
            annotated_mode: Ok(None),
            from_label: None,
            spec: Ok(spec),
            status: ElastiGroupStatus::default(),
            bytes: 0,
        }
    }

    /// Reduces an object that the API server has returned.
    pub fn reduce(object: PartialObject<Value, Value>) -> Self {
        let oversized = object.oversized.iter().find(|field| field.name == "spec");
        let spec = match (oversized, &object.spec) {
            (Some(limit), _) => Err(limit.error()),
            (None, None) => Ok(ElastiGroupSpec::default()),
            (None, Some(spec)) => decode_spec(spec),
        };
        let status = object.status.as_ref().map(ElastiGroupStatus::deserialize);
        let created = object.creation_timestamp();
        Self {
            uid: object.uid().unwrap_or_default().into(),
            version: resource_version(&object.metadata),
            generation: object.metadata.generation.unwrap_or_default(),
            created: created.map_or(0, |time| time.0.as_second()),
            deleting: object.metadata.deletion_timestamp.is_some(),
            annotated_mode: elasti_crds::annotated_mode(object.annotations()),
            from_label: object.labels().get(FROM_LABEL).cloned(),
            spec,
            status: status.and_then(Result::ok).unwrap_or_default(),
            bytes: size_of::<Self>() + ACTOR_BYTES + object.size.bytes + 96 * object.size.values,
        }
    }
}
