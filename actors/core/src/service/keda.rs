//! Whose the pause of a KEDA ScaledObject is. Only one of ours is ever undone.

/// The pause annotations of a ScaledObject.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pause {
    /// KEDA takes the `paused` annotation as a pause.
    pub is_paused: bool,
    /// The `paused-replicas` annotation: the count at which KEDA keeps the workload.
    pub pin: Option<Pin>,
    /// The ScaledObject has our marker.
    pub is_marked: bool,
}

/// The value of `paused-replicas`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pin {
    /// Exactly `0`, as we and KubeElasti write it.
    Zero,
    /// Anything else.
    Other,
}

/// What a workload's ScaledObject does with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Keda {
    /// There is no ScaledObject, or its user has paused it. Either way it is left alone.
    #[default]
    Inactive,
    /// The spec names one, but it is missing or unreadable.
    Unknown,
    /// KEDA is scaling the workload.
    Running,
    /// We have set `paused`.
    Paused,
    /// We have set both `paused` and `paused-replicas`.
    Pinned,
    /// The user has set `paused-replicas`, so KEDA would undo any scaling.
    PinnedByUser,
}

impl Keda {
    /// What a ScaledObject does. An inherited pause counts as ours.
    pub fn of(pause: Pause, inheritance: InheritedPause) -> Self {
        match (pause.is_marked || inheritance.is_possible(), pause.pin) {
            (true, Some(Pin::Zero)) => Self::Pinned,
            (_, Some(_)) => Self::PinnedByUser,
            (true, None) => Self::Paused,
            (false, None) if pause.is_paused => Self::Inactive,
            (false, None) => Self::Running,
        }
    }

    pub(crate) fn is_paused_by_us(self) -> bool {
        matches!(self, Self::Paused | Self::Pinned)
    }
}

/// Tells KubeElasti's pause from a user's. Neither has our marker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InheritedPause {
    /// KubeElasti left the workload asleep, and the ScaledObject has only been seen as it would leave it.
    Possible,
    /// No pause can be KubeElasti's.
    #[default]
    RuledOut,
}

impl InheritedPause {
    /// Takes in the ScaledObject's present annotations.
    pub fn follow(&mut self, pause: Pause) {
        if !pause.is_paused || pause.pin != Some(Pin::Zero) || pause.is_marked {
            *self = Self::RuledOut;
        }
    }

    /// Whether the pause that was last taken in is KubeElasti's.
    pub fn is_possible(self) -> bool {
        self == Self::Possible
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT_ZERO: Pause = Pause {
        is_paused: true,
        pin: Some(Pin::Zero),
        is_marked: false,
    };

    #[test]
    fn only_a_marked_pause_is_ours_and_a_users_pin_outranks_it() {
        for (pin, is_marked, expected) in [
            (None, false, Keda::Inactive),
            (None, true, Keda::Paused),
            (Some(Pin::Zero), false, Keda::PinnedByUser),
            (Some(Pin::Zero), true, Keda::Pinned),
            (Some(Pin::Other), true, Keda::PinnedByUser),
        ] {
            let pause = Pause {
                pin,
                is_marked,
                ..AT_ZERO
            };
            assert_eq!(Keda::of(pause, InheritedPause::RuledOut), expected);
        }
    }

    #[test]
    fn a_pause_is_not_kubeelastis_once_keda_has_been_seen_running() {
        let mut inheritance = InheritedPause::Possible;
        let states = [AT_ZERO, Pause::default(), AT_ZERO].map(|pause| {
            inheritance.follow(pause);
            Keda::of(pause, inheritance)
        });
        assert_eq!(states, [Keda::Pinned, Keda::Running, Keda::PinnedByUser]);
    }
}
