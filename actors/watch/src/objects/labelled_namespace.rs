//! The namespaces that have the `sleep-after` label.

use crate::{
    feed::Item,
    partial::{METADATA, PartialObject},
    read::Field,
};
use elasti_crds::SLEEP_AFTER;
use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, core::ApiResource};

/// One that is not being deleted. Its key has the namespace as its name.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelledNamespace {
    /// The namespace's UID.
    pub uid: String,
    /// The label's value.
    pub sleep_after: String,
}

impl Item for LabelledNamespace {}

impl LabelledNamespace {
    pub(crate) const SHAPE: &[Field] = &[METADATA];

    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        ApiResource::erase::<Namespace>(&())
    }

    pub(crate) fn reduce(object: PartialObject) -> Option<Self> {
        let namespace = Self {
            uid: object.uid()?,
            sleep_after: object.labels().get(SLEEP_AFTER)?.clone(),
        };
        let is_deleted = object.metadata.deletion_timestamp.is_some();
        (!is_deleted).then_some(namespace)
    }
}
