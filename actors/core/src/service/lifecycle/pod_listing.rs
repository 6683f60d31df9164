//! How often a waking workload's pods are listed.
//!
//! A listing teaches two things: the probes that the resolvers may run, which callers are waiting
//! for, and why a start is stuck, which can wait a little. The pods are also listed when one
//! whose probes are not known gets an address, because the EndpointSlices announce that.

use std::time::Duration;

/// The time from the scale-up until the first listing, and the shortest between two.
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const SHORTEST_IDLE_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What the latest listing left to be learned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// The workload's controller has not created a pod yet.
    Pod,
    /// A pod has an address, and its probes can be run once its containers have started. Nothing
    /// announces that.
    Containers,
    /// Only a failure would be news.
    Nothing,
}

/// The pause before the next listing, when the wake has lasted for `waited`.
pub fn pause(awaited: Awaited, waited: Duration) -> Duration {
    let pause = match awaited {
        Awaited::Pod => waited,
        Awaited::Containers => waited / 4,
        Awaited::Nothing => (waited / 4).max(SHORTEST_IDLE_PAUSE),
    };
    pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_are_listed_often_only_while_callers_could_gain_by_it() {
        let pauses = |awaited| {
            [0, 2, 20, 600].map(|waited| pause(awaited, Duration::from_secs(waited)).as_millis())
        };
        assert_eq!(pauses(Awaited::Pod), [100, 2000, 20_000, 30_000]);
        assert_eq!(pauses(Awaited::Containers), [100, 500, 5000, 30_000]);
        assert_eq!(pauses(Awaited::Nothing), [3000, 3000, 5000, 30_000]);
    }
}
