//! The `traffic` trigger: how much a pod receives beyond its probes, from two readings of its byte
//! counter.

use super::verdict::Verdict;
use std::time::Duration;

/// A reading of a pod's received bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    /// When the node took it, by the node's clock.
    pub at: Duration,
    /// The bytes received so far.
    pub bytes: u64,
}

/// A probe that the pod receives whether or not anyone uses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The time between two tries.
    pub period: Duration,
    /// What one try makes the pod receive.
    pub bytes: u64,
}

/// What is known of one pod.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Meter {
    last: Option<Counter>,
    rate: Option<f64>,
}

impl Meter {
    /// Takes a reading, and returns the bytes a second that probes do not account for. That is
    /// unknown until there are two readings, and again after the counter has been reset.
    pub fn read(&mut self, counter: Counter, probes: &[Probe]) -> Option<f64> {
        match self.last.replace(counter) {
            // Nodes refresh their counters less often than they may be asked.
            Some(last) if last == counter => {}
            Some(last) if last.at < counter.at && last.bytes <= counter.bytes => {
                let span = (counter.at - last.at).as_secs_f64();
                // The span may have caught one more try than it has room for.
                let tries =
                    |probe: &Probe| (span / probe.period.as_secs_f64().max(1.0)).floor() as u64 + 1;
                let expected: u64 = probes.iter().map(|probe| tries(probe) * probe.bytes).sum();
                self.rate =
                    Some((counter.bytes - last.bytes).saturating_sub(expected) as f64 / span);
            }
            _ => self.rate = None,
        }
        self.rate
    }
}

/// What all of a workload's pods receive together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Judgement {
    /// The trigger's verdict.
    pub verdict: Verdict,
    /// The sum of the rates that are known.
    pub bytes_per_second: f64,
}

/// Judges the pods' rates. One that is unknown prevents `Idle`, but not `Busy`.
pub fn judge(rates: &[Option<f64>], threshold: f64) -> Judgement {
    // `sum` would start from -0.0, which prints as "-0".
    let bytes_per_second = rates.iter().flatten().fold(0.0, |sum, rate| sum + rate);
    let all_known = !rates.is_empty() && rates.iter().all(Option::is_some);
    let verdict = if bytes_per_second >= threshold {
        Verdict::Busy
    } else if all_known {
        Verdict::Idle
    } else {
        Verdict::Unknown
    };
    Judgement {
        verdict,
        bytes_per_second,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn counter(millis: u64, bytes: u64) -> Counter {
        Counter {
            at: Duration::from_millis(millis),
            bytes,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn probes_alone_read_as_nothing_and_hide_little(
            period in 1..30_u64,
            start in 0..60_000_u64,
            span in 10_000..60_000_u64,
            rate in 0..2000_u64,
        ) {
            let probes = [Probe { period: Duration::from_secs(period), bytes: 500 }];
            let received = |millis: u64| millis / (period * 1000) * 500 + millis * rate / 1000;
            let at = |millis| counter(millis, received(millis));
            let mut meter = Meter::default();
            prop_assert_eq!(meter.read(at(start), &probes), None);
            let measured = meter.read(at(start + span), &probes).unwrap();
            prop_assert!((-50.1..=0.1).contains(&(measured - rate as f64)), "{measured}");
        }
    }

    #[test]
    fn a_reset_or_a_missing_pod_is_unknown_unless_the_rest_are_busy() {
        let mut meter = Meter::default();
        let rates = [(0, 900), (1000, 900), (1000, 900), (2000, 10), (3000, 20)]
            .map(|(at, bytes)| meter.read(counter(at, bytes), &[]));
        assert_eq!(rates, [None, Some(0.0), Some(0.0), None, Some(10.0)]);
        let verdicts = [
            &[][..],
            &[Some(0.0), None],
            &[Some(100.0), None],
            &[Some(40.0); 2],
            &[Some(50.0); 2],
        ]
        .map(|rates| judge(rates, 100.0).verdict);
        assert_eq!(
            verdicts,
            [
                Verdict::Unknown,
                Verdict::Unknown,
                Verdict::Busy,
                Verdict::Idle,
                Verdict::Busy
            ]
        );
    }

    #[test]
    fn two_counts_for_one_moment_give_no_rate() {
        let mut meter = Meter::default();
        meter.read(counter(1000, 10), &[]);
        assert_eq!(meter.read(counter(1000, 20), &[]), None);
    }
}
