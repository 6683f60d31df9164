//! What a spec says of dozing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How deeply an idle workload may rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum Depth {
    #[default]
    Zero,
    Doze,
}

/// When a workload dozes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    /// How long it must have been quiet: `sleep.dozeAfter`, or else the cooldown.
    pub after: Duration,
    /// The spec has `sleep.dozeAfter`. Without that, it dozes only where it cannot sleep.
    pub is_chosen: bool,
}
