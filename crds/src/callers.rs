//! Who has called a workload, as the `connections` trigger records it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The ConfigMap that an installation has if it runs the node agent. Any user may read it.
pub const AGENT_CONFIG_MAP: &str = "elasti-agent";

/// The `source` of a caller who came through `kubectl port-forward`.
pub const PORT_FORWARD: &str = "a port-forward";

/// A caller of the workload's pods.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallerStatus {
    /// Its pod, or only its namespace if that is another, or else its address, or a port-forward.
    pub source: String,
    /// The name or number of the port that it called.
    pub port: String,
    /// Request, InFlight (not fully answered), Session (an open connection), Stream (one that only pings) or
    /// Heartbeat, which does not count.
    pub kind: CallerKind,
    /// When it last sent or was sent data. For a heartbeat: when that began.
    pub time: Time,
    /// For a heartbeat: its period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period_seconds: Option<i32>,
}

/// What a caller did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum CallerKind {
    Request,
    InFlight,
    Session,
    Stream,
    Heartbeat,
}
