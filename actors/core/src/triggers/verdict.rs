//! What a trigger says.

/// A trigger's judgement. The variants are ordered so that the joint verdict is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    /// The reading is below the threshold.
    Idle,
    /// There is no usable reading.
    Unknown,
    /// The reading is at or above the threshold.
    Busy,
}

impl Verdict {
    /// The verdict's name in the status and in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "Idle",
            Self::Unknown => "Unknown",
            Self::Busy => "Busy",
        }
    }

    /// The verdict that has this name.
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Idle, Self::Unknown, Self::Busy];
        all.into_iter().find(|verdict| verdict.name() == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_in_a_stored_status_are_read_back() {
        for (name, verdict) in [
            ("Idle", Verdict::Idle),
            ("Unknown", Verdict::Unknown),
            ("Busy", Verdict::Busy),
        ] {
            assert_eq!(
                (verdict.name(), Verdict::named(name)),
                (name, Some(verdict))
            );
        }
        assert_eq!(Verdict::named("idle"), None);
    }
}
