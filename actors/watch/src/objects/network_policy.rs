//! NetworkPolicies, grouped by namespace.

use crate::{
    feed::Item,
    key::Key,
    partial::{METADATA, PartialObject},
    read::{Field, fields, whole},
};
use elasti_crds::BadField;
use k8s_openapi::api::networking::v1;
use kube::{ResourceExt, core::ApiResource};

/// What a field or list item takes once it is decoded. A map of labels is the worst.
const BYTES_PER_VALUE: usize = 200;

/// A NetworkPolicy.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkPolicy {
    /// The policy's name.
    pub name: String,
    /// The policy's UID.
    pub uid: String,
    /// The UID of its first owner.
    pub owner_uid: Option<String>,
    /// The policy's spec, or the limit that this is over.
    pub spec: Result<v1::NetworkPolicySpec, BadField>,
    namespace: Key,
    bytes: usize,
}

impl Item for NetworkPolicy {
    fn group(&self) -> Option<&Key> {
        Some(&self.namespace)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl NetworkPolicy {
    pub(crate) const SHAPE: &[Field] = &[
        METADATA,
        fields(
            "spec",
            &[
                whole("podSelector"),
                whole("policyTypes"),
                whole("ingress"),
                whole("egress"),
            ],
        )
        .at_most(256, 16_384),
    ];

    /// The group of a namespace's policies.
    pub fn group_for(namespace: &str) -> Key {
        Key::new(namespace, "")
    }

    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        ApiResource::erase::<v1::NetworkPolicy>(&())
    }

    pub(crate) fn reduce(object: PartialObject<v1::NetworkPolicySpec>) -> Option<Self> {
        let oversized = object.oversized.iter().find(|field| field.name == "spec");
        Some(Self {
            name: object.name_any(),
            uid: object.uid()?,
            owner_uid: object
                .owner_references()
                .first()
                .map(|owner| owner.uid.clone()),
            namespace: Self::group_for(&object.namespace()?),
            bytes: object.size.bytes + object.size.values * BYTES_PER_VALUE,
            spec: match oversized {
                Some(spec) => Err(spec.error()),
                None => Ok(object.spec.unwrap_or_default()),
            },
        })
    }
}
