//! The `latency` autoscaler: one replica more when the pods answer slowly, one fewer when they answer fast.

use crate::Time;
use std::{collections::VecDeque, time::Duration};

/// The median is over this many rounds of probes, and needs a third of them.
const ROUNDS: usize = 9;
/// How long a change is given to take effect before the next one up, or down.
const UP_AFTER: Duration = Duration::from_secs(15);
const DOWN_AFTER: Duration = Duration::from_secs(60);
/// A replica that is still not ready after this long is no longer waited for: overload may be what keeps it so.
const START_TIME: Duration = Duration::from_secs(120);
/// A removal that has to be taken back this soon was a mistake.
const REGRET: Duration = Duration::from_secs(300);
/// How long a mistake is not repeated for, under the same load. It doubles up to four times.
const LESSON: Duration = Duration::from_secs(1800);

/// The settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the spec's fields")]
pub struct Bounds {
    pub up_above: Duration,
    pub down_below: Duration,
    pub min_replicas: i32,
    pub max_replicas: i32,
}

/// The autoscaler's memory, for one stretch of being awake.
#[derive(Clone, Debug, Default)]
pub struct Scaler {
    /// The latest rounds since the size last changed. Nothing stands for a refusal or an error.
    rounds: VecDeque<Option<Duration>>,
    /// The replicas and ready pods, and since when.
    size: Option<((i32, usize), Time)>,
    fast_since: Option<Time>,
    /// The last removal: from how many replicas, at what latency, and when.
    removal: Option<(i32, Duration, Time)>,
    /// How often that removal has been a mistake.
    mistakes: u32,
    regretted: bool,
}

/// The median of some probes, unless half of them or more are unknown.
pub fn median(probes: impl ExactSizeIterator<Item = Option<Duration>>) -> Option<Duration> {
    let count = probes.len();
    let mut known: Vec<Duration> = probes.flatten().collect();
    known.sort();
    (known.len() * 2 > count).then(|| known[known.len() / 2])
}

impl Scaler {
    /// Records the median of one round of probes.
    pub fn record(&mut self, round: Option<Duration>) {
        if self.rounds.len() == ROUNDS {
            self.rounds.pop_front();
        }
        self.rounds.push_back(round);
    }

    /// The recent median.
    pub fn latency(&self) -> Option<Duration> {
        median(self.rounds.iter().copied()).filter(|_| self.rounds.len() >= ROUNDS / 3)
    }

    /// The replicas to change to, if any.
    pub fn resize(
        &mut self,
        bounds: &Bounds,
        replicas: i32,
        ready: usize,
        now: Time,
    ) -> Option<i32> {
        let (before, since) = *self.size.get_or_insert(((replicas, ready), now));
        if before != (replicas, ready) {
            self.changed(before.0, replicas, now);
            self.size = Some(((replicas, ready), now));
            return self.resize(bounds, replicas, ready, now);
        }
        if replicas > bounds.max_replicas {
            return Some(bounds.max_replicas);
        }
        let latency = self.latency();
        self.fast_since = latency
            .filter(|&it| it < bounds.down_below)
            .map(|_| self.fast_since.unwrap_or(now));
        let (latency, whole) = (latency?, ready >= replicas as usize);
        if latency > bounds.up_above {
            let rested = now >= since + if whole { UP_AFTER } else { START_TIME };
            return (rested && replicas < bounds.max_replicas).then_some(replicas + 1);
        }
        // Where one size is fast and the next smaller slow, the two rules alone would alternate for ever.
        let learnt = self.removal.is_some_and(|(from, then, at)| {
            self.regretted
                && replicas <= from
                && latency > then / 2
                && now < at + LESSON * (1 << (self.mistakes - 1).min(4))
        });
        (whole && !learnt && replicas > bounds.min_replicas && now >= self.fast_since? + DOWN_AFTER)
            .then_some(replicas - 1)
    }

    fn changed(&mut self, from: i32, to: i32, now: Time) {
        match self.removal {
            Some((before, _, at))
                if to > from && to == before && now < at + REGRET && !self.regretted =>
            {
                (self.mistakes, self.regretted) = (self.mistakes + 1, true);
            }
            earlier if to < from => {
                self.mistakes *= u32::from(earlier.is_some_and(|(before, ..)| before == from));
                (self.removal, self.regretted) =
                    (self.latency().map(|latency| (from, latency, now)), false);
            }
            _ => {}
        }
        (self.rounds, self.fast_since) = Default::default();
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

    /// Probes once a second, with pods that take five seconds to start, and returns each change with its time.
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
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn steady_load_settles_within_the_bounds(needed in 1..8_usize, start in 1..9_i32, min in 1..4_i32, room in 0..4_i32, easy in 1..200_u64) {
            let bounds = Bounds { min_replicas: min, max_replicas: min + room, ..BOUNDS };
            let changes = run(bounds, start.max(min), 1800, |_, ready| Some(if ready < needed { 900 } else { easy }));
            prop_assert!(changes.iter().all(|&(at, to)| at < 600 && (min..=min + room).contains(&to)), "{changes:?}");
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
}
