//! KEDA's ScaledObjects, of which only the pause annotations and the lower limits matter.

use crate::{
    feed::Item,
    partial::{PartialObject, resource_version},
    read::{Field, fields, whole},
};
use elasti_core::keda::{Pause, Pin};
use kube::{
    ResourceExt,
    core::{ApiResource, GroupVersionKind},
};
use serde_json::Value;

/// A ScaledObject.
#[derive(Clone, Debug, PartialEq)]
pub struct ScaledObject {
    /// The ScaledObject's `resourceVersion`.
    pub version: u64,
    /// The ScaledObject's pause annotations.
    pub pause: Pause,
    /// The ScaledObject's `minReplicaCount`, which is 0 by default.
    pub min_replicas: i32,
    /// The ScaledObject's `idleReplicaCount`: the count while its triggers are inactive, if that is lower still.
    pub idle_replicas: Option<i32>,
}

impl Item for ScaledObject {}

impl ScaledObject {
    /// The annotation that stops KEDA from scaling.
    pub const PAUSED: &str = "autoscaling.keda.sh/paused";
    /// The annotation that makes KEDA keep the workload at a given count.
    pub const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";
    /// The annotation that marks a pause as ours. No other pause is ever undone.
    pub const PAUSED_BY_US: &str = "elasti.truefoundry.com/paused";

    /// The fields that are kept.
    pub const SHAPE: &[Field] = &[
        fields(
            "metadata",
            &[
                whole("name"),
                whole("namespace"),
                whole("resourceVersion"),
                fields(
                    "annotations",
                    &[
                        whole(Self::PAUSED),
                        whole(Self::PAUSED_REPLICAS),
                        whole(Self::PAUSED_BY_US),
                    ],
                )
                .at_most(1, 8),
            ],
        ),
        fields(
            "spec",
            &[whole("minReplicaCount"), whole("idleReplicaCount")],
        )
        .at_most(1, 4),
    ];

    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        let kind = GroupVersionKind::gvk("keda.sh", "v1alpha1", "ScaledObject");
        ApiResource::from_gvk_with_plural(&kind, "scaledobjects")
    }

    /// Reduces an object that the API server has returned.
    pub fn reduce(object: PartialObject<Value>) -> Self {
        // KEDA reads it with Go's ParseBool, and takes whatever does not parse as a pause.
        const FALSE: [&str; 6] = ["0", "f", "F", "false", "FALSE", "False"];
        let annotation = |name| object.annotations().get(name).map(String::as_str);
        let count = |field| object.spec.as_ref()?[field].as_i64()?.try_into().ok();
        Self {
            min_replicas: count("minReplicaCount").unwrap_or(0),
            idle_replicas: count("idleReplicaCount"),
            version: resource_version(&object.metadata),
            pause: Pause {
                is_paused: annotation(Self::PAUSED).is_some_and(|value| !FALSE.contains(&value)),
                pin: annotation(Self::PAUSED_REPLICAS)
                    .map(|count| if count == "0" { Pin::Zero } else { Pin::Other }),
                is_marked: annotation(Self::PAUSED_BY_US).is_some(),
            },
        }
    }
}
