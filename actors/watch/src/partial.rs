//! An object of any kind, decoded no further than is needed.

use crate::{
    read::{Field, Oversized, Pruned, Size, fields, whole},
    support::text::brief,
};
use elasti_crds::BadField;
use elasti_crds::{
    AWAKE_UNTIL, FORMER_REPLICAS, FORMER_REQUESTS, FROM_LABEL, GROUP, MODE, SLEEP_AFTER,
    SLEEP_ASKED, SLEEP_FORCED, TEMPLATE_OF, names,
};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointPort, EndpointSlice};
use kube::{
    Resource,
    core::{ApiResource, DynamicResourceScope, ObjectMeta},
};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use std::borrow::Cow;

pub(crate) const ALL_LABELS: Field = whole("labels").at_most(16, 256);
pub(crate) const OWNERS: Field = whole("ownerReferences").at_most(16, 512);

/// What is kept of any object's metadata, if its kind needs no labels or annotations of its own.
pub(crate) const METADATA: Field = fields(
    "metadata",
    &[
        whole("name"),
        whole("namespace"),
        whole("uid"),
        whole("resourceVersion"),
        whole("generation"),
        whole("creationTimestamp"),
        whole("deletionTimestamp"),
        fields(
            "labels",
            &[
                whole(names::SERVICE_LABEL),
                whole(names::MANAGED_BY_LABEL),
                whole(names::NAMESPACE_LABEL),
                whole(names::NO_BACKUP_LABEL),
                whole(GROUP),
                whole(FROM_LABEL),
                whole(SLEEP_AFTER),
                whole(TEMPLATE_OF),
            ],
        ),
        fields(
            "annotations",
            &[
                whole(AWAKE_UNTIL),
                whole(SLEEP_ASKED),
                whole(SLEEP_FORCED),
                whole(MODE),
                whole(FORMER_REPLICAS),
                whole(FORMER_REQUESTS),
            ],
        )
        .at_most(112, 16),
        whole("finalizers").at_most(16, 256),
        OWNERS,
    ],
);

/// An object whose spec and status are decoded into the given types. By default both are skipped.
#[derive(Clone, Debug, Deserialize)]
pub struct PartialObject<Spec = IgnoredAny, Status = IgnoredAny> {
    pub(crate) metadata: ObjectMeta,
    pub(crate) spec: Option<Spec>,
    pub(crate) status: Option<Status>,
    /// An EndpointSlice has these two in place of a spec.
    pub(crate) endpoints: Option<Vec<Endpoint>>,
    pub(crate) ports: Option<Vec<EndpointPort>>,
    /// The fields that are missing because they were too large.
    #[serde(skip)]
    pub(crate) oversized: Vec<Oversized>,
    /// How much was kept.
    #[serde(skip)]
    pub(crate) size: Size,
}

impl<Spec: DeserializeOwned, Status: DeserializeOwned> TryFrom<&Pruned>
    for PartialObject<Spec, Status>
{
    type Error = kube::Error;

    fn try_from(pruned: &Pruned) -> kube::Result<Self> {
        let decoded: Self = pruned.decode()?;
        Ok(Self {
            size: pruned.size(),
            oversized: pruned.oversized.clone(),
            ..decoded
        })
    }
}

impl<Spec, Status> PartialObject<Spec, Status> {
    /// The object's spec, if it has one.
    pub fn spec(&self) -> Option<&Spec> {
        self.spec.as_ref()
    }

    /// The UID of the ElastiService that has made it for its own purposes, and owns it.
    pub(crate) fn owner_uid(&self) -> Option<Box<str>> {
        let owner = self.uid_of_owner("ElastiService");
        owner.filter(|_| self.template_of().is_none())
    }

    /// The UID of the ElastiService that has made it from a template, and owns it. In all else it is
    /// treated as a user's.
    pub(crate) fn template_of(&self) -> Option<Box<str>> {
        let labelled = self.metadata.labels.as_ref()?.get(TEMPLATE_OF)?;
        self.uid_of_owner("ElastiService")
            .filter(|uid| **uid == *labelled)
    }

    /// The kind and name of the object that owns it, unless that is an ElastiService. Not every operator
    /// marks itself as the controller.
    pub(crate) fn controller(&self) -> Option<Box<str>> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        let owner = owners.find(|owner| owner.kind != "ElastiService")?;
        Some(brief(&format!("{} {}", owner.kind, owner.name)).into())
    }

    /// The UID of its owner of one kind.
    pub(crate) fn uid_of_owner(&self, kind: &str) -> Option<Box<str>> {
        let mut owners = self.metadata.owner_references.iter().flatten();
        owners
            .find(|owner| owner.kind == kind)
            .map(|owner| owner.uid.as_str().into())
    }
}

impl From<EndpointSlice> for PartialObject {
    fn from(slice: EndpointSlice) -> Self {
        Self {
            metadata: slice.metadata,
            spec: None,
            status: None,
            endpoints: Some(slice.endpoints),
            ports: slice.ports,
            oversized: Vec::new(),
            size: Size::default(),
        }
    }
}

/// An object's `resourceVersion`, which grows with every write.
pub fn resource_version(metadata: &ObjectMeta) -> u64 {
    let text = metadata.resource_version.as_deref();
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

impl<Spec, Status> Resource for PartialObject<Spec, Status> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// Decodes the spec of one of our own kinds. An object whose spec is wrong is kept, so that its status can say so.
pub(crate) fn decode_spec<Spec: DeserializeOwned>(
    spec: &serde_json::Value,
) -> Result<Spec, BadField> {
    let unreadable =
        |error: serde_json::Error| format!("cannot be read: {}", brief(&error.to_string()));
    Spec::deserialize(spec).map_err(|error| BadField::new("spec", unreadable(error)))
}
