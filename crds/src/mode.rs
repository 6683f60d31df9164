//! `spec.mode`, and the annotation that overrides it.

use crate::metadata::MODE;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What Elasti may do with a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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

/// The annotation names no mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the annotation {MODE} is ignored, since it is none of Enforce, DryRun, Paused and Down; correct it"
)]
pub struct UnknownMode;

impl Mode {
    /// The mode that an object's annotations ask for, if they ask for any.
    pub fn annotated(annotations: &BTreeMap<String, String>) -> Result<Option<Self>, UnknownMode> {
        let Some(text) = annotations.get(MODE) else {
            return Ok(None);
        };
        match text.trim().replace('-', "").to_lowercase().as_str() {
            "" => Ok(None),
            "enforce" => Ok(Some(Self::Enforce)),
            "dryrun" => Ok(Some(Self::DryRun)),
            "paused" => Ok(Some(Self::Paused)),
            "down" => Ok(Some(Self::Down)),
            _ => Err(UnknownMode),
        }
    }

    /// The mode in force, given the annotation and `spec.mode`.
    pub fn in_force(annotated: Result<Option<Self>, UnknownMode>, in_spec: Option<Self>) -> Self {
        annotated
            .unwrap_or_default()
            .or(in_spec)
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_annotation_wins_however_it_is_typed_unless_it_names_no_mode() {
        for (text, mode) in [
            (" paused ", Mode::Paused),
            ("dry-run", Mode::DryRun),
            ("ENFORCE", Mode::Enforce),
            ("", Mode::Down),
            ("off", Mode::Down),
        ] {
            let annotated = Mode::annotated(&[(MODE.into(), text.into())].into());
            assert_eq!(annotated.is_err(), text == "off");
            assert_eq!(Mode::in_force(annotated, Some(Mode::Down)), mode);
        }
    }
}
