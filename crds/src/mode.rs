//! The annotation that overrides `spec.mode`.

use crate::metadata::MODE;
use elasti_core::Mode;
use std::collections::BTreeMap;

/// The annotation names no mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the annotation {MODE} is ignored, since it is none of Enforce, DryRun, Paused and Down; correct it"
)]
pub struct UnknownMode;

/// The mode that an object's annotations ask for, if they ask for any.
pub fn annotated_mode(annotations: &BTreeMap<String, String>) -> Result<Option<Mode>, UnknownMode> {
    let Some(text) = annotations.get(MODE) else {
        return Ok(None);
    };
    match text.trim().replace('-', "").to_lowercase().as_str() {
        "" => Ok(None),
        "enforce" => Ok(Some(Mode::Enforce)),
        "dryrun" => Ok(Some(Mode::DryRun)),
        "paused" => Ok(Some(Mode::Paused)),
        "down" => Ok(Some(Mode::Down)),
        _ => Err(UnknownMode),
    }
}

/// The mode in force, given the annotation and `spec.mode`.
pub fn mode_in_force(annotated: Result<Option<Mode>, UnknownMode>, in_spec: Option<Mode>) -> Mode {
    annotated
        .unwrap_or_default()
        .or(in_spec)
        .unwrap_or_default()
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
            let annotated = annotated_mode(&[(MODE.into(), text.into())].into());
            assert_eq!(annotated.is_err(), text == "off");
            assert_eq!(mode_in_force(annotated, Some(Mode::Down)), mode);
        }
    }
}
