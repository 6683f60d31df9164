//! The four modes of an ElastiService or a group.
//!
//! - Enforce: the workload is put to sleep and woken.
//! - DryRun: it is only watched, to tell when it would have slept.
//! - Paused: it is handed back.
//! - Down: it is kept stopped.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What Elasti may do with a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum Mode {
    #[default]
    Enforce,
    DryRun,
    Paused,
    Down,
}
