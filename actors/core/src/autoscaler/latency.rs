//! The `latency` autoscaler: one replica more when the pods answer slowly, and one fewer when they
//! answer fast.

use crate::time::Time;
use std::{collections::VecDeque, time::Duration};

/// The latency is the median of this many rounds of probes.
const ROUNDS: usize = 9;
/// With fewer rounds than this, it is unknown.
const MIN_ROUNDS: usize = 3;
/// How long a change is given to take effect before a replica is added.
const SCALE_UP_DELAY: Duration = Duration::from_secs(15);
/// How long the pods must answer fast before one is removed.
const SCALE_DOWN_DELAY: Duration = Duration::from_secs(60);
/// A replica that is still not ready after this long is no longer waited for, since overload may be
/// what keeps it unready.
const START_TIME: Duration = Duration::from_secs(120);
/// A removal that has to be taken back this soon was a mistake.
const MISTAKE_WINDOW: Duration = Duration::from_secs(300);
/// How long a mistaken removal is not tried again under the same load. It doubles with each repeat.
const FIRST_BACKOFF: Duration = Duration::from_secs(1800);
const MAX_DOUBLINGS: u32 = 4;

/// The autoscaler's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The latency above which a replica is added.
    pub up_above: Duration,
    /// The latency below which one is removed.
    pub down_below: Duration,
    /// The fewest replicas.
    pub min_replicas: i32,
    /// The most replicas.
    pub max_replicas: i32,
}

/// The autoscaler's memory, for one stretch of being awake.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scaler {
    /// The latest rounds since the size last changed. `None` is a refusal or an error.
    rounds: VecDeque<Option<Duration>>,
    size: Option<Size>,
    fast_since: Option<Time>,
    last_removal: Option<Removal>,
    /// How many times in a row a removal from that size has been a mistake.
    mistakes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Size {
    replicas: i32,
    ready_pods: usize,
    since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Removal {
    from_replicas: i32,
    /// The latency just before it.
    latency: Duration,
    at: Time,
    taken_back: bool,
}

/// The median of some probes, unless half of them or more measured nothing.
pub fn median(probes: impl ExactSizeIterator<Item = Option<Duration>>) -> Option<Duration> {
    let count = probes.len();
    let mut known: Vec<Duration> = probes.flatten().collect();
    known.sort();
    (known.len() * 2 > count).then(|| known[known.len() / 2])
}

impl Scaler {
    /// Records the median of one round of probes.
    pub(crate) fn record(&mut self, round: Option<Duration>) {
        if self.rounds.len() == ROUNDS {
            self.rounds.pop_front();
        }
        self.rounds.push_back(round);
    }

    /// The median of the recent rounds.
    pub(crate) fn latency(&self) -> Option<Duration> {
        median(self.rounds.iter().copied()).filter(|_| self.rounds.len() >= MIN_ROUNDS)
    }

    /// The replicas to change to, if any.
    pub(crate) fn resize(
        &mut self,
        bounds: &Bounds,
        replicas: i32,
        ready_pods: usize,
        now: Time,
    ) -> Option<i32> {
        let unchanged_since = self.follow_size(Size {
            replicas,
            ready_pods,
            since: now,
        });
        if replicas > bounds.max_replicas {
            return Some(bounds.max_replicas);
        }

        let latency = self.latency();
        let is_fast = latency.is_some_and(|latency| latency < bounds.down_below);
        self.fast_since = is_fast.then(|| self.fast_since.unwrap_or(now));
        let latency = latency?;
        let all_ready = ready_pods >= replicas as usize;

        if latency > bounds.up_above {
            let delay = if all_ready {
                SCALE_UP_DELAY
            } else {
                START_TIME
            };
            let may_add = now >= unchanged_since + delay && replicas < bounds.max_replicas;
            return may_add.then_some(replicas + 1);
        }

        let may_remove = all_ready
            && replicas > bounds.min_replicas
            && now >= self.fast_since? + SCALE_DOWN_DELAY
            && !self.would_repeat_mistake(replicas, latency, now);
        may_remove.then_some(replicas - 1)
    }

    /// Where one size is fast and the next smaller one is slow, the two thresholds alone would
    /// alternate for ever.
    fn would_repeat_mistake(&self, replicas: i32, latency: Duration, now: Time) -> bool {
        let Some(mistake) = self.last_removal.filter(|removal| removal.taken_back) else {
            return false;
        };
        let backoff = FIRST_BACKOFF * 2_u32.pow((self.mistakes - 1).min(MAX_DOUBLINGS));
        let same_load = latency > mistake.latency / 2;
        replicas <= mistake.from_replicas && same_load && now < mistake.at + backoff
    }

    /// Takes in the size as it is now, and returns when it last changed.
    fn follow_size(&mut self, size: Size) -> Time {
        let before = *self.size.get_or_insert(size);
        if (before.replicas, before.ready_pods) == (size.replicas, size.ready_pods) {
            return before.since;
        }

        if size.replicas < before.replicas {
            self.note_removal(before.replicas, size.since);
        } else if size.replicas > before.replicas {
            self.note_addition(size.replicas, size.since);
        }
        // What was measured at another size says nothing of this one.
        self.rounds.clear();
        self.fast_since = None;
        self.size = Some(size);
        size.since
    }

    fn note_removal(&mut self, from_replicas: i32, now: Time) {
        if self
            .last_removal
            .is_none_or(|earlier| earlier.from_replicas != from_replicas)
        {
            self.mistakes = 0;
        }
        self.last_removal = self.latency().map(|latency| Removal {
            from_replicas,
            latency,
            at: now,
            taken_back: false,
        });
    }

    fn note_addition(&mut self, to_replicas: i32, now: Time) {
        if let Some(removal) = &mut self.last_removal
            && removal.from_replicas == to_replicas
            && now < removal.at + MISTAKE_WINDOW
            && !removal.taken_back
        {
            removal.taken_back = true;
            self.mistakes += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const BOUNDS: Bounds = Bounds {
        up_above: Duration::from_millis(300),
        down_below: Duration::from_millis(50),
        min_replicas: 1,
        max_replicas: 5,
    };

    /// Probes once a second, with pods that take five seconds to start, and returns each change
    /// with its time.
    fn run(
        bounds: Bounds,
        mut replicas: i32,
        seconds: u64,
        latency: impl Fn(u64, usize) -> Option<u64>,
    ) -> Vec<(u64, i32)> {
        let (mut scaler, mut changes, mut ready) = (
            Scaler::default(),
            Vec::<(u64, i32)>::new(),
            replicas as usize,
        );
        for now in 0..seconds {
            if changes
                .last()
                .is_some_and(|&(at, to)| now == at + 5 || (to as usize) < ready)
            {
                ready = replicas as usize;
            }
            scaler.record(latency(now, ready).map(Duration::from_millis));
            if let Some(to) = scaler.resize(&bounds, replicas, ready, Time::from_secs(now)) {
                replicas = to;
                changes.push((now, to));
            }
        }
        changes
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn steady_load_settles_within_the_bounds(
            needed in 1..8_usize,
            start in 1..9_i32,
            min in 1..4_i32,
            room in 0..4_i32,
            easy in 1..200_u64,
        ) {
            let bounds = Bounds { min_replicas: min, max_replicas: min + room, ..BOUNDS };
            let latency = |_, ready| Some(if ready < needed { 900 } else { easy });
            let changes = run(bounds, start.max(min), 1800, latency);
            for (at, to) in &changes {
                prop_assert!(*at < 600 && (min..=min + room).contains(to), "{changes:?}");
            }
            let last = changes.last().map_or(start.max(min), |change| change.1);
            prop_assert!(last >= (needed as i32).min(min + room));
        }
    }

    #[test]
    fn it_waits_for_each_change_to_take_effect() {
        let changes = run(BOUNDS, 1, 400, |now, ready| {
            Some(if now < 80 && ready < 3 { 900 } else { 5 })
        });
        assert_eq!(changes, [(15, 2), (35, 3), (103, 2), (167, 1)]);
    }

    #[test]
    fn a_mistaken_removal_is_tried_again_once_the_load_has_fallen() {
        let changes = run(BOUNDS, 2, 700, |now, ready| {
            Some(if now >= 600 { 5 } else { [900, 40][ready - 1] })
        });
        assert_eq!(
            changes.iter().map(|change| change.1).collect::<Vec<_>>(),
            [1, 2, 1]
        );
        assert!(changes[2].0 >= 600);
    }

    #[test]
    fn unknown_changes_nothing() {
        assert_eq!(
            run(BOUNDS, 3, 600, |now, _| (now % 3 == 0).then_some(900)),
            []
        );
    }

    #[test]
    fn a_latency_right_at_either_threshold_changes_nothing() {
        for millis in [50, 300] {
            assert_eq!(run(BOUNDS, 3, 600, |_, _| Some(millis)), []);
        }
    }

    #[test]
    fn the_pause_after_a_mistaken_removal_doubles_up_to_eight_hours() {
        let changes = run(BOUNDS, 2, 90_000, |_, ready| Some([900, 40][ready - 1]));
        let removals: Vec<u64> = changes
            .iter()
            .filter_map(|&(at, to)| (to == 1).then_some(at))
            .collect();
        let pauses: Vec<u64> = removals.windows(2).map(|pair| pair[1] - pair[0]).collect();
        // A removal is timed from when it is seen, a second after it is asked for.
        let expected = [30, 60, 120, 240, 480, 480].map(|minutes| minutes * 60 + 1);
        assert_eq!(pauses, expected);
    }

    #[test]
    fn a_removal_is_no_mistake_if_more_load_comes_much_later() {
        let changes = run(BOUNDS, 2, 700, |now, ready| {
            Some(if (400..440).contains(&now) && ready < 2 {
                900
            } else {
                40
            })
        });
        assert_eq!(
            changes.iter().map(|change| change.1).collect::<Vec<_>>(),
            [1, 2, 1]
        );
    }
}
