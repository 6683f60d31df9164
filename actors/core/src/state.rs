//! What one ElastiService's decisions remember from one to the next.

use crate::{
    fight::FightDetector, latency::Scaler, next_sleep::IdleRun, outgoing_pods::OutgoingPods,
    phase::Phase, reason::Reason, time::Time,
};
use jiff::Timestamp;
use std::time::Duration;

/// The part of the state that the status records, and so survives a restart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recorded {
    /// The phase, unless nothing is managed.
    pub phase: Option<Phase>,
    /// While Waking: the workload lost its pods without having been asleep.
    pub outage: bool,
    /// The last start gave no ready pod within the wake timeout.
    pub start_failed: bool,
    /// The replicas to restore. An Awake workload has none recorded, since they are its present ones.
    pub former_replicas: Option<i32>,
    /// It sleeps although a trigger is busy.
    pub overrules_triggers: bool,
    /// Present if the workload is only being watched.
    pub dry_run: Option<DryRun>,
}

/// What a dry run would have done with a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DryRun {
    /// It would be awake now.
    WouldBeAwake,
    /// It would be asleep now.
    WouldBeAsleep,
}

/// The state machine's memory. It is safe to lose at any moment: the waits then start again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    pub(crate) phase: Option<Phase>,
    /// While Waking: why the wake began.
    pub(crate) wake_reason: Option<Reason>,
    /// See [`Recorded::outage`].
    pub(crate) outage: bool,
    /// See [`Recorded::start_failed`].
    pub(crate) start_failed: bool,
    /// See [`Recorded::overrules_triggers`].
    pub(crate) overrules_triggers: bool,
    /// See [`Recorded::dry_run`].
    pub(crate) dry_run: Option<DryRun>,
    /// While Waking: since when the workload has had replicas and no ready pod.
    pub(crate) starting_since: Option<Time>,
    /// Since when the resolvers have been forwarding something without a break.
    pub(crate) forwarding_since: Option<Time>,
    /// When something other than a trigger last restarted the cooldown.
    pub(crate) quiet_since: Time,
    pub(crate) idle_run: Option<IdleRun>,
    /// The workload is up only for the rest of its application, so `quiet_since` does not hold it.
    pub(crate) cooldown_waived: bool,
    /// It has had a caller that may yet turn out to be a pod of its application. Until then that is use.
    pub(crate) has_doubtful_caller: bool,
    /// If the spec restores replicas: how many the workload last ran with.
    pub(crate) former_replicas: Option<i32>,
    /// Since when a wake has been waiting for a dependency, with no replicas yet.
    pub(crate) awaiting_need_since: Option<Time>,
    /// Whether DNS listed a stand-in at the last decision, and until when clients may still dial one.
    pub(crate) dns_was_listed: bool,
    pub(crate) dns_cached_until: Option<Time>,
    /// Since when our slices have been complete, and have listed a listening resolver.
    pub(crate) published_since: Option<Time>,
    /// After a wake: until when our slices stay beside the new pods' endpoints.
    pub(crate) overlap_until: Option<Time>,
    /// During a withdrawal: since when all of our endpoints have been terminating.
    pub(crate) terminating_since: Option<Time>,
    /// When the Services passed from another workload to this one, until this one has been seen.
    /// An actor that has just started cannot tell, and assumes that they just have.
    pub(crate) replaced_at: Option<Time>,
    pub(crate) no_resolver_since: Option<Time>,
    pub(crate) handing_back_since: Option<Time>,
    /// The last time that it was Settling, a resolver could not connect to the pods.
    pub(crate) pods_unreachable: bool,
    pub(crate) fight: FightDetector,
    pub(crate) outgoing_pods: OutgoingPods,
    /// The value of the `sleep-asked` annotation that has had its sleep.
    pub(crate) fulfilled_sleep_request: Option<Timestamp>,
    /// While the latency autoscaler is probing: its memory.
    pub(crate) scaler: Option<Box<Scaler>>,
}

impl State {
    /// The state of an actor that has just started.
    pub fn new(recorded: Recorded, now: Time) -> Self {
        Self {
            phase: recorded.phase,
            outage: recorded.outage,
            start_failed: recorded.start_failed,
            former_replicas: recorded.former_replicas,
            overrules_triggers: recorded.overrules_triggers,
            dry_run: recorded.dry_run,
            cooldown_waived: recorded.phase == Some(Phase::Asleep),
            quiet_since: now,
            replaced_at: Some(now),
            ..Self::default()
        }
    }

    /// What the status should record.
    pub fn recorded(&self) -> Recorded {
        Recorded {
            phase: self.phase,
            outage: self.outage,
            start_failed: self.start_failed,
            overrules_triggers: self.overrules_triggers,
            dry_run: self.dry_run,
            former_replicas: self
                .former_replicas
                .filter(|_| self.phase != Some(Phase::Awake)),
        }
    }

    /// The phase, unless nothing is managed.
    pub fn phase(&self) -> Option<Phase> {
        self.phase
    }

    /// Takes in one round of the latency autoscaler's probes: their median, if they have one.
    pub fn record_latency(&mut self, round: Option<Duration>) {
        if let Some(scaler) = &mut self.scaler {
            scaler.record(round);
        }
    }

    /// The median of the latency autoscaler's recent rounds.
    pub fn latency(&self) -> Option<Duration> {
        self.scaler.as_ref()?.latency()
    }

    /// The replicas that a wake asks for.
    pub fn wake_replicas(&self, min_replicas: i32) -> i32 {
        min_replicas.max(self.former_replicas.unwrap_or(0))
    }

    /// Whether `quiet_since` keeps the workload awake for a cooldown.
    pub(crate) fn has_own_cooldown(&self) -> bool {
        !self.cooldown_waived || self.has_doubtful_caller
    }

    /// Forgets the workload.
    pub(crate) fn reset(&mut self, now: Time) {
        *self = Self {
            fulfilled_sleep_request: self.fulfilled_sleep_request,
            terminating_since: self.terminating_since,
            dns_was_listed: self.dns_was_listed,
            dns_cached_until: self.dns_cached_until,
            replaced_at: None,
            ..Self::new(Recorded::default(), now)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latency_is_known_only_while_the_autoscaler_runs() {
        let latency = Some(Duration::from_millis(40));
        for (scaler, expected) in [(None, None), (Some(Box::default()), latency)] {
            let mut state = State {
                scaler,
                ..State::new(Recorded::default(), Time::from_secs(0))
            };
            (0..3).for_each(|_| state.record_latency(latency));
            assert_eq!(state.latency(), expected);
        }
    }
}
