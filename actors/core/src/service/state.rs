//! What one ElastiService's decisions remember from one to the next.

use super::{
    doze::state::Doze,
    lifecycle::{
        callers::OwnCallers,
        fight::FightDetector,
        outgoing_pods::OutgoingPods,
        stage::{Stage, Wake},
    },
    phase::Phase,
    status::next_sleep::IdleRun,
};
use crate::{autoscaler::latency::Scaler, time::Time};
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
    /// How many ports of its Services had a ready pod before the sleep, if it is in a group.
    pub served_ports: Option<u16>,
    /// The workload sleeps although a trigger is busy.
    pub overrules_triggers: bool,
    /// Present if the workload is only being watched.
    pub dry_run: Option<DryRun>,
}

/// What a dry run would have done with a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DryRun {
    /// The workload would be awake now.
    WouldBeAwake,
    /// The workload would be dozing now.
    WouldBeDozing,
    /// The workload would be asleep now.
    WouldBeAsleep,
}

/// The state machine's memory. It is safe to lose at any moment: the waits then start again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct State {
    /// There is none while nothing is managed.
    pub(crate) stage: Option<Stage>,
    pub(crate) cooldown: Cooldown,
    pub(crate) doze: Doze,
    /// See [`Recorded::start_failed`].
    pub(crate) start_failed: bool,
    /// See [`Recorded::overrules_triggers`].
    pub(crate) overrules_triggers: bool,
    /// See [`Recorded::dry_run`].
    pub(crate) dry_run: Option<DryRun>,

    /// Since when the resolvers have been forwarding something without a break.
    pub(crate) forwarding_since: Option<Time>,

    /// If the spec restores replicas: how many the workload last ran with.
    pub(crate) former_replicas: Option<i32>,
    /// Since when a group's member has been running while its zero is still recorded as ours.
    /// An actor that has just started cannot tell, and assumes that it has only just been raised.
    pub(crate) raised_at: Option<Time>,
    /// Since when a workload has been running by a patch whose fields are still ours.
    pub(crate) resumed_at: Option<Time>,
    /// See [`Recorded::served_ports`].
    pub(crate) served_ports: Option<u16>,
    pub(crate) own_callers: OwnCallers,
    /// Since when nothing in its group has had to stop before it.
    pub(crate) turn_since: Option<Time>,
    pub(crate) dns_caches: DnsCaches,
    /// Since when our slices have been complete, and have listed a listening resolver.
    pub(crate) published_since: Option<Time>,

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
    pub(crate) scaler: Option<Scaler>,
    /// The last phase that the workload had was Asleep. It has none while it is missing.
    pub(crate) was_asleep: bool,
}

/// What clients may still have cached of our stand-ins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DnsCaches {
    /// DNS listed a stand-in at the last decision.
    pub(crate) was_listed: bool,
    /// Until when clients may still dial one.
    pub(crate) stale_until: Option<Time>,
}

/// What the cooldown runs from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cooldown {
    /// When something other than a trigger last restarted the cooldown.
    pub(crate) quiet_since: Time,
    pub(crate) idle_run: Option<IdleRun>,
    /// The workload is up only for the rest of its application, so `quiet_since` does not hold it.
    pub(crate) is_waived: bool,
    /// A caller has come who may yet turn out to be a pod of the application. Until then that is use.
    pub(crate) has_doubtful_caller: bool,
}

impl Cooldown {
    /// Whether `quiet_since` keeps the workload awake.
    pub(crate) fn applies(&self) -> bool {
        !self.is_waived || self.has_doubtful_caller
    }
}

impl State {
    /// The state of an actor that has just started.
    pub fn new(recorded: Recorded, now: Time) -> Self {
        Self {
            stage: recorded.phase.map(|phase| match phase {
                Phase::Awake | Phase::Dozing => Stage::AWAKE,
                Phase::Settling => Stage::Settling,
                Phase::Asleep => Stage::Asleep,
                Phase::Waking => Stage::Waking(Wake {
                    is_outage: recorded.outage,
                    ..Wake::default()
                }),
            }),
            doze: match (recorded.phase, recorded.dry_run) {
                (Some(Phase::Dozing), _) | (_, Some(DryRun::WouldBeDozing)) => Doze::resumed(now),
                _ => Doze::default(),
            },
            start_failed: recorded.start_failed,
            former_replicas: recorded.former_replicas,
            served_ports: recorded.served_ports,
            overrules_triggers: recorded.overrules_triggers,
            dry_run: recorded.dry_run.map(|dry_run| match dry_run {
                DryRun::WouldBeDozing => DryRun::WouldBeAwake,
                other => other,
            }),
            cooldown: Cooldown {
                quiet_since: now,
                is_waived: recorded.phase == Some(Phase::Asleep),
                ..Cooldown::default()
            },
            replaced_at: Some(now),
            raised_at: (recorded.phase == Some(Phase::Awake)).then_some(now),
            ..Self::default()
        }
    }

    /// What the status should record.
    pub fn recorded(&self) -> Recorded {
        let is_dozing = self.doze.is_small && self.phase() == Some(Phase::Awake);
        Recorded {
            phase: match self.dry_run {
                None if is_dozing => Some(Phase::Dozing),
                _ => self.phase(),
            },
            outage: self.wake().is_some_and(|wake| wake.is_outage),
            start_failed: self.start_failed,
            overrules_triggers: self.overrules_triggers,
            dry_run: match self.dry_run {
                Some(DryRun::WouldBeAwake) if is_dozing => Some(DryRun::WouldBeDozing),
                other => other,
            },
            served_ports: self
                .served_ports
                .filter(|_| self.phase() != Some(Phase::Awake)),
            former_replicas: self
                .former_replicas
                .filter(|_| self.phase() != Some(Phase::Awake)),
        }
    }

    /// The phase in the cycle of sleep, unless nothing is managed. A dozing workload is Awake there.
    pub fn phase(&self) -> Option<Phase> {
        self.stage.map(Stage::phase)
    }

    /// The wake in progress.
    pub(crate) fn wake(&self) -> Option<Wake> {
        match self.stage? {
            Stage::Waking(wake) => Some(wake),
            _ => None,
        }
    }

    /// Just after a wake: until when our slices stay beside the new pods' endpoints.
    pub(crate) fn overlap_until(&self) -> Option<Time> {
        match self.stage? {
            Stage::Awake { overlap_until } => overlap_until,
            _ => None,
        }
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

    /// Forgets the workload.
    pub(crate) fn reset(&mut self, now: Time) {
        *self = Self {
            fulfilled_sleep_request: self.fulfilled_sleep_request,
            terminating_since: self.terminating_since,
            dns_caches: self.dns_caches,
            was_asleep: self.was_asleep,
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
        for (scaler, expected) in [(None, None), (Some(Scaler::default()), latency)] {
            let mut state = State {
                scaler,
                ..State::new(Recorded::default(), Time::from_secs(0))
            };
            (0..3).for_each(|_| state.record_latency(latency));
            assert_eq!(state.latency(), expected);
        }
    }
}
