//! `spec.sleep`. The decisions read it as it is stored, so a new field here needs no other form.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a sleep may cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sleep {
    /// True accepts that a sleep deletes the workload's volume claims, or empties a store that has no persistent
    /// volume. False keeps such a workload up. If it is absent, a group keeps both kinds up, and an ElastiService that
    /// you have written keeps up only the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discard_data: Option<bool>,
}
