//! The types that both the spec and the status use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most Services that a workload may have besides its first.
pub const MAX_OTHER_SERVICES: usize = 16;

/// A workload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScaleTargetRef {
    /// Its API version, such as apps/v1 or argoproj.io/v1alpha1.
    pub api_version: String,
    /// Deployment, StatefulSet, Rollout, CronJob, a kind that has a sleep recipe, or any kind with a scale subresource
    /// that the Helm value `elastiController.extraScaleTargets` names. The plurals deployments and rollouts also work.
    pub kind: String,
    /// Its name.
    pub name: String,
}

/// The kinds of trigger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum TriggerType {
    Prometheus,
    Traffic,
    Dependents,
    Connections,
    #[serde(rename = "metrics-api")]
    MetricsApi,
}

impl TriggerType {
    /// The name that a spec has for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prometheus => "prometheus",
            Self::Traffic => "traffic",
            Self::Dependents => "dependents",
            Self::Connections => "connections",
            Self::MetricsApi => "metrics-api",
        }
    }
}
