//! The `dependents` trigger's entry in the status. The core reads the standing for itself.

use super::reading::Reading;
use elasti_core::needs::Standing;

pub(crate) fn reading(standing: Option<&Standing>) -> Reading {
    let Some(standing) = standing.filter(|standing| standing.has_dependents) else {
        return Reading::unknown(
            "NoDependents",
            "no ElastiService needs this one; name it in another's spec.needs, or use another trigger",
        );
    };
    match &standing.needed_by {
        Some(name) => Reading {
            reason: "DependentInUse",
            ..Reading::busy(format!("ElastiService {name} needs it, and is in use"))
        },
        None => Reading {
            reason: "DependentsIdle",
            ..Reading::idle("nothing that needs it is in use".into())
        },
    }
}
