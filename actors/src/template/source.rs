//! An ElastiService's template, with the names that the admission policy guards beside it.

use crate::cluster::{ApiClient, Error, Identity};
use elasti_crds::{ScaleTargetRef, names};
use elasti_watch::{
    ElastiService, Key,
    read::{Field, fields, request_for, whole},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::GetParams;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub(super) const SHAPE: &[Field] = &[
    fields(
        "metadata",
        &[
            whole("name"),
            whole("namespace"),
            whole("uid"),
            whole("generation"),
            whole("creationTimestamp"),
            whole("deletionTimestamp"),
        ],
    ),
    fields(
        "spec",
        &[
            whole("service").at_most(1, 1),
            whole("scaleTargetRef").at_most(2, 8),
            whole("template").at_most(128, 8192),
        ],
    ),
];

#[derive(Deserialize)]
pub(super) struct Source {
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    pub(super) spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    service: Option<String>,
    scale_target_ref: Option<ScaleTargetRef>,
    /// The template is null if it is over its limit.
    #[serde(deserialize_with = "even_if_null")]
    pub(super) template: Option<Value>,
}

fn even_if_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

impl Source {
    /// Reads it, unless the name now belongs to another object.
    pub(super) async fn read(client: &ApiClient, owner: &Identity) -> Result<Self, Error> {
        let api = request_for(&ElastiService::resource(), owner.key.namespace());
        let request = api.get(owner.key.name(), &GetParams::default());
        let source: Self = client.call_decoded(request, SHAPE).await?;
        match source.metadata.uid.as_deref() == Some(&owner.uid) {
            true => Ok(source),
            false => Err(Error::Missing),
        }
    }

    pub(super) fn identity(&self) -> Identity {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        Identity {
            key: Key::new(&text(&self.metadata.namespace), &text(&self.metadata.name)),
            uid: text(&self.metadata.uid).into(),
        }
    }

    pub(super) fn target(&self) -> ScaleTargetRef {
        crate::spec::names::normalise(&self.spec.scale_target_ref.clone().unwrap_or_default())
    }

    /// `otherServices` never stands in for it, since the policy lets anyone change those.
    pub(super) fn service(&self) -> Option<&str> {
        let name = self.spec.service.as_deref()?.trim();
        Some(name).filter(|name| !name.is_empty())
    }

    /// A hash of the object's identity, and of just what the policy guards.
    pub(super) fn digest(&self) -> String {
        let Spec {
            service,
            scale_target_ref,
            template,
        } = &self.spec;
        let guarded = json!([self.metadata.uid, service, scale_target_ref, template]);
        names::long_hash(&guarded.to_string())
    }
}
