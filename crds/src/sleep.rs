//! `spec.sleep`: how deeply a workload rests, and what that may cost.

use crate::{
    BadField, duration,
    spec::{COOLDOWN_ADVICE, LONGEST_COOLDOWN, cooldown_schema},
};
use elasti_core::doze::Depth;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The least that `dozeAfter` may be. Each doze costs several writes.
pub const SHORTEST_DOZE_AFTER: Duration = Duration::from_secs(5);

/// How deeply it rests, and what that may cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sleep {
    /// How long it must be quiet before its pods doze: they keep running, and give back their requests. Seconds, or a
    /// duration from 5s to 7d. If it is absent, it dozes after cooldownPeriod, and only if it cannot sleep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cooldown_schema")]
    pub doze_after: Option<IntOrString>,
    /// Zero, the default, stops its pods after cooldownPeriod. With Doze it keeps them, and only dozes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub depth: Option<Depth>,
    /// True accepts that a sleep deletes the workload's volume claims, or empties a store that has no persistent
    /// volume. False keeps such a workload up. If it is absent, a group keeps both kinds up, and an ElastiService that
    /// you have written keeps up only the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discard_data: Option<bool>,
    /// True lets it sleep while its pods use CPU or talk to other programs. Only callers and triggers then count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignore_work: Option<bool>,
}

impl Sleep {
    /// `dozeAfter` if it is given, or else why it cannot be used. Zero could mean never or at once.
    pub fn doze_after(&self) -> Result<Option<Duration>, BadField> {
        let time = match &self.doze_after {
            None => return Ok(None),
            Some(IntOrString::Int(seconds)) => {
                u64::try_from(*seconds).ok().map(Duration::from_secs)
            }
            Some(IntOrString::String(text)) => duration::parse_period(text),
        };
        match time.filter(|time| (SHORTEST_DOZE_AFTER..=LONGEST_COOLDOWN).contains(time)) {
            Some(time) => Ok(Some(time)),
            None => Err(BadField::new(
                "spec.sleep.dozeAfter",
                format!("is no time of at least 5s; remove it, or {COOLDOWN_ADVICE}"),
            )),
        }
    }
}
