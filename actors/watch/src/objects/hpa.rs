//! HorizontalPodAutoscalers, grouped by the workload that they scale.

use crate::{
    feed::Item,
    key::Key,
    partial::{METADATA, PartialObject},
    read::{Field, fields, whole},
};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::{ResourceExt, core::ApiResource};
use serde_json::Value;

/// A HorizontalPodAutoscaler.
#[derive(Clone, Debug, PartialEq)]
pub struct Hpa {
    /// The HPA's name.
    pub name: String,
    /// The HPA's `minReplicas`.
    pub min_replicas: i32,
    target: Key,
}

impl Item for Hpa {
    fn group(&self) -> Option<&Key> {
        Some(&self.target)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len() + self.target.as_str().len()
    }
}

impl Hpa {
    pub(crate) const SHAPE: &[Field] = &[
        METADATA,
        fields("spec", &[whole("scaleTargetRef"), whole("minReplicas")]).at_most(2, 16),
    ];

    /// The group of the HPAs that scale one workload.
    pub fn group_for(namespace: &str, kind: &str, name: &str) -> Key {
        Key::new(namespace, &format!("{kind} {name}"))
    }

    pub(crate) fn resource() -> ApiResource {
        ApiResource::erase::<HorizontalPodAutoscaler>(&())
    }

    pub(crate) fn reduce(object: PartialObject<Value>) -> Option<Self> {
        let spec = object.spec.as_ref()?;
        let (target, minimum) = (&spec["scaleTargetRef"], spec["minReplicas"].as_i64());
        Some(Self {
            name: object.name_any(),
            min_replicas: minimum.unwrap_or(1).try_into().ok()?,
            target: Self::group_for(
                &object.namespace()?,
                target["kind"].as_str()?,
                target["name"].as_str()?,
            ),
        })
    }
}
