//! What each event does to the simulated world.

use super::{
    events::{Disturbance, Event},
    parts::{Custody, Pending, Write},
    state::World,
};
use crate::{
    Decision, Phase, State, Step, TargetStep, Verdict, decide,
    service::snapshot::*,
    tests::fixture::{READING_LIFETIME, SETTLE_TIME},
};
use std::time::Duration;

pub const TICK: Duration = Duration::from_secs(30);

/// The planner under test.
pub type Planner = fn(&Snapshot<'static>, &mut State) -> Decision<'static>;
pub const REAL_PLANNER: Planner = decide;

impl World {
    /// `phase` is Awake or Asleep. `keda` is the state of the ScaledObject.
    pub fn new(phase: Phase, keda: Keda) -> Self {
        let mut world = Self::unseen(phase, keda);
        world.catch_up();
        world
    }

    /// What can happen next.
    pub fn events(&self) -> Vec<Event> {
        use {Disturbance::*, Event::*};
        let mut events = vec![Tick, Look, React, SeeWorkload, SeePods, SeeResolver, Poll];
        let disturbances = [
            Crash,
            Scale(0),
            Scale(2),
            Trigger(Verdict::Busy),
            Trigger(Verdict::Unknown),
            Trigger(Verdict::Idle),
            ToggleResolver,
            Delete,
            ToggleSpecTarget,
            ToggleSpecWorkload,
            RenamePort,
            MovePort,
            ToggleSpecError,
            ToggleServiceSupport,
            ToggleRival,
        ];
        events.extend(disturbances.map(Disturb));
        if self.cluster.has_resolver && self.cluster.published_at.is_some() {
            events.push(Disturb(Request));
        }
        if !self.pending.steps.is_empty() {
            events.extend([RunStep, Disturb(FailStep)]);
        }
        events
    }

    pub fn apply(&mut self, event: Event, planner: Planner) {
        match event {
            Event::Tick => self.now += TICK,
            Event::Look => self.look(planner),
            Event::RunStep => self.run_step(),
            Event::React => self.react(),
            Event::SeeWorkload => self.see_workload(),
            Event::SeePods => self.seen.has_ready_pod = self.cluster.has_ready_pod,
            Event::SeeResolver => {
                self.seen.has_resolver = self.cluster.has_resolver;
                self.seen.port_moved = self.cluster.port.moved;
                self.seen.caller_held = self.cluster.caller_held;
            }
            Event::Poll => {
                self.seen.reading = Some(JointReading {
                    active_at: None,
                    verdict: self.cluster.trigger,
                    at: self.now,
                    vouches_until: Some(self.now),
                    recheck: crate::triggers::Recheck::Never,
                    last_use: None,
                })
            }
            Event::Disturb(disturbance) => self.disturb(disturbance),
        }
    }

    fn disturb(&mut self, disturbance: Disturbance) {
        let cluster = &mut self.cluster;
        match disturbance {
            Disturbance::FailStep => {
                self.pending.steps.remove(0);
            }
            Disturbance::Crash => {
                self.state = State::new(self.state.recorded(), self.now);
                self.seen.reading = None;
                self.idle_since = None;
                self.catch_up();
            }
            Disturbance::Request => cluster.caller_held = true,
            Disturbance::Scale(replicas) => self.write_replicas(replicas),
            Disturbance::Trigger(verdict) => cluster.trigger = verdict,
            Disturbance::ToggleResolver => {
                cluster.has_resolver ^= true;
                cluster.caller_held = false;
            }
            Disturbance::Delete => cluster.deleting = true,
            Disturbance::ToggleSpecTarget => cluster.spec_names_other ^= true,
            Disturbance::ToggleSpecError => cluster.spec_invalid ^= true,
            Disturbance::ToggleServiceSupport => cluster.service_unsupported ^= true,
            Disturbance::ToggleRival => cluster.has_rival ^= true,
            Disturbance::ToggleSpecWorkload => cluster.spec_names_other_workload ^= true,
            Disturbance::RenamePort => cluster.port.renamed ^= true,
            Disturbance::MovePort => cluster.port.moved ^= true,
        }
        if self.cluster.is_leaving() {
            self.leaving_since.get_or_insert(self.now);
        }
    }

    pub(super) fn react(&mut self) {
        match (self.cluster.keda, self.cluster.replicas) {
            (Keda::Pinned, 1..) => self.write_replicas(0),
            (Keda::Running, 0) => self.write_replicas(1),
            _ => {}
        }
        self.cluster.has_ready_pod = self.cluster.replicas > 0;
        self.cluster.caller_held &= !self.cluster.has_ready_pod;
    }

    fn see_workload(&mut self) {
        self.seen.replicas = self.cluster.replicas;
        self.seen.workload_outdated = false;
    }

    /// Drops the rest of the plan, and lets every watch catch up.
    pub fn catch_up(&mut self) {
        self.pending = Pending::default();
        for event in [Event::SeeWorkload, Event::SeePods, Event::SeeResolver] {
            self.apply(event, REAL_PLANNER);
        }
    }

    fn write_replicas(&mut self, replicas: i32) {
        if self.cluster.replicas != replicas {
            self.cluster.replicas = replicas;
            self.seen.workload_outdated = true;
            self.pending.workload_outdated = true;
        }
    }

    pub(super) fn look(&mut self, planner: Planner) {
        let is_idle = |reading: &JointReading| {
            reading.verdict == Verdict::Idle && self.now < reading.at + READING_LIFETIME
        };
        let idle = self.seen.reading.filter(is_idle);
        self.idle_since = idle.map(|reading| self.idle_since.unwrap_or(reading.at));

        // At most: release the old objects, take the new ones, and plan for them.
        for _ in 0..3 {
            match planner(&self.snapshot(), &mut self.state) {
                Decision::Run(plan) => {
                    self.check_plan(&plan);
                    // The status and the scale-down that waits for KEDA are planned again later.
                    let steps = plan
                        .runnable_steps()
                        .filter(|step| *step != Step::WriteStatus);
                    self.pending = Pending {
                        steps: steps.collect(),
                        slice_write: Write::of(&plan),
                        workload_outdated: self.seen.workload_outdated,
                    };
                    return;
                }
                Decision::TakeCustody => {
                    let keeps_service =
                        self.custody.names().services == self.named().names().services;
                    let is_restored = self.custody != Custody::Web
                        || (self.seen.replicas > 0 && !self.cluster.keda.is_paused_by_us());
                    self.require(
                        self.custody == Custody::Nothing || (keeps_service && is_restored),
                        "the old objects go before the new come",
                    );
                    self.require(
                        !self.cluster.has_rival,
                        "nothing is taken against a better claim",
                    );
                    self.custody = self.named();
                }
                Decision::ReleaseCustody => {
                    let restored = self.custody != Custody::Web || self.seen.replicas > 0;
                    self.require(restored && self.is_untouched(), "6: we leave as we came");
                    self.custody = Custody::Nothing;
                }
                Decision::AwaitWatches => unreachable!("the simulated watches are always synced"),
            }
        }
        self.require(false, "a look ends in a plan");
    }

    pub(super) fn run_step(&mut self) {
        match self.pending.steps.remove(0) {
            Step::AddFinalizer => self.cluster.has_finalizer = true,
            Step::RemoveFinalizer => {
                self.require(self.is_untouched(), "6: we leave as we came");
                self.cluster.has_finalizer = false;
            }
            Step::Publish | Step::Withdraw => {
                (self.cluster.slice, self.cluster.published_at) = match self.pending.slice_write {
                    Write::Ready(port) => (Some(port), Some(self.now)),
                    Write::Terminating(port) => (Some(port), None),
                    Write::Delete => (None, None),
                };
            }
            Step::Target(TargetStep::PauseKeda) => self.cluster.keda = Keda::Paused,
            Step::Target(TargetStep::PinKeda) => self.cluster.keda = Keda::Pinned,
            Step::Target(TargetStep::ResumeKeda) => self.cluster.keda = Keda::Running,
            // The API server refuses it, because of its precondition.
            Step::Target(TargetStep::ScaleToZero) if self.pending.workload_outdated => {}
            Step::Target(TargetStep::ScaleToZero) => {
                let settled = self
                    .cluster
                    .published_at
                    .is_some_and(|since| since + SETTLE_TIME <= self.now);
                self.require(settled, "1: published for the settle time");
                self.require(
                    self.cluster.keda != Keda::Running,
                    "KEDA is paused before a scale-down",
                );
                self.write_replicas(0);
                self.see_workload();
            }
            Step::Target(TargetStep::ScaleUp(replicas)) => {
                self.write_replicas(self.cluster.replicas.max(replicas));
                self.see_workload();
            }
            other => unreachable!("nothing in this world calls for {other:?}"),
        }
    }
}
