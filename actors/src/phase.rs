//! Converts between the core's phases and those of the stored status.

use elasti_core::Phase;
use elasti_crds::Phase as Stored;

pub(crate) fn from_stored(phase: Stored) -> Phase {
    match phase {
        Stored::Awake => Phase::Awake,
        Stored::Settling => Phase::Settling,
        Stored::Asleep => Phase::Asleep,
        Stored::Waking => Phase::Waking,
    }
}

pub(crate) fn to_stored(phase: Phase) -> Stored {
    match phase {
        Phase::Awake => Stored::Awake,
        Phase::Settling => Stored::Settling,
        Phase::Asleep => Stored::Asleep,
        Phase::Waking => Stored::Waking,
    }
}
