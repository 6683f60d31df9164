//! A simulated cluster: one workload, its actor, and everything that can happen to them.
//!
//! The actor sees the workload, its pods and the resolver late, each with its own lag. It sees its
//! own writes, and edits of its spec and Service, at once.

mod events;
mod parts;

pub use events::{Disturbance, Event};

use super::fixture::{self, COOLDOWN, PORT, READING_LIFETIME, RESOLVER, RIVAL, SETTLE_TIME};
use crate::{
    Decision, Duty, Phase, Plan, Problem, Recorded, State, Step, TargetStep, Time, Verdict, decide,
    snapshot::*,
};
use parts::{Cluster, Custody, Pending, Port, Seen, Write};
use std::time::Duration;

const TICK: Duration = Duration::from_secs(30);
/// How long a hand-back waits for a pod.
const POD_WAIT: Duration = Duration::from_secs(60);

/// The planner under test.
pub type Planner = fn(&Snapshot<'static>, &mut State) -> Decision<'static>;
pub const REAL_PLANNER: Planner = decide;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub now: Time,
    /// The first invariant that has been broken.
    pub broken: Option<&'static str>,
    cluster: Cluster,
    seen: Seen,
    custody: Custody,
    state: State,
    pending: Pending,
    /// When the actor's run of idle readings began.
    idle_since: Option<Time>,
    /// When the simulated workload first had to be handed back.
    leaving_since: Option<Time>,
}

impl World {
    /// `phase` is Awake or Asleep. `keda` is the state of the ScaledObject.
    pub fn new(phase: Phase, keda: Keda) -> Self {
        let awake = phase == Phase::Awake;
        let mut world = Self {
            now: Time::ZERO,
            broken: None,
            cluster: Cluster {
                replicas: awake.into(),
                has_ready_pod: awake,
                keda,
                has_resolver: true,
                caller_held: false,
                trigger: Verdict::Idle,
                published_at: (!awake).then_some(Time::ZERO),
                slice: (!awake).then(Port::default),
                port: Port::default(),
                has_finalizer: true,
                deleting: false,
                spec_names_other: false,
                spec_names_other_workload: false,
                spec_invalid: false,
                service_unsupported: false,
                has_rival: false,
            },
            seen: Seen::default(),
            custody: Custody::Web,
            state: State::new(
                Recorded {
                    phase: Some(phase),
                    ..Recorded::default()
                },
                Time::ZERO,
            ),
            pending: Pending::default(),
            idle_since: None,
            leaving_since: None,
        };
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
                self.seen.reading = Some(Reading {
                    verdict: self.cluster.trigger,
                    at: self.now,
                    vouches_until: Some(self.now),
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

    fn react(&mut self) {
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

    fn snapshot(&self) -> Snapshot<'static> {
        let (cluster, seen) = (&self.cluster, &self.seen);
        let mut snapshot = fixture::awake_snapshot();
        snapshot.now = self.now;
        snapshot.metadata.deleting = cluster.deleting;
        snapshot.metadata.has_finalizer = cluster.has_finalizer;
        snapshot.spec.error = cluster.spec_invalid.then_some("it is invalid");
        snapshot.rival = cluster.has_rival.then_some(RIVAL);
        snapshot.triggers.reading = seen.reading;
        snapshot.resolvers.callers.held = seen.caller_held;
        snapshot.resolvers.pods.retain(|_| seen.has_resolver);
        for report in snapshot
            .resolvers
            .pods
            .iter_mut()
            .flat_map(|pod| &mut pod.report)
        {
            report.ports = if seen.port_moved {
                &[PORT.resolver_port + 1]
            } else {
                &[PORT.resolver_port]
            };
        }
        snapshot.spec.names = Some(self.named().names());

        match (self.custody, &mut snapshot.managed) {
            (Custody::Web, Some(managed)) => self.describe_web(managed),
            (Custody::OtherWorkload, Some(managed)) => {
                self.describe_web(managed);
                managed.names = self.custody.names();
                managed.workload.replicas = Replicas::Missing;
                managed.workload.keda = Keda::Inactive;
            }
            (Custody::Other, Some(managed)) => {
                managed.names = fixture::names("other");
                managed.workload = Workload::default();
                managed.services[0] = Service::default();
            }
            _ => snapshot.managed = None,
        }
        snapshot
    }

    /// The objects that the spec names.
    fn named(&self) -> Custody {
        if self.cluster.spec_names_other {
            Custody::Other
        } else if self.cluster.spec_names_other_workload {
            Custody::OtherWorkload
        } else {
            Custody::Web
        }
    }

    fn describe_web(&self, managed: &mut Managed<'static>) {
        managed.workload.replicas = Replicas::Count(self.seen.replicas);
        managed
            .workload
            .ready_pods
            .retain(|_| self.seen.has_ready_pod);
        managed.workload.keda = self.cluster.keda;

        let service = &mut managed.services[0];
        *service = fixture::service("web", self.cluster.port.grant());
        if let Some(port) = self.cluster.slice {
            let mut slice = fixture::slice(&[RESOLVER]);
            slice.ports = vec![port.grant()];
            if self.cluster.published_at.is_none() {
                slice.endpoints[0].state = EndpointState::Terminating;
            }
            service.slices.push(slice);
        }
        if let Some(spec) = service
            .spec
            .as_mut()
            .filter(|_| self.cluster.service_unsupported)
        {
            spec.unsupported = Some(Unsupported {
                why: "it has a UDP port",
                can_hold: true,
            });
        }
    }

    fn require(&mut self, holds: bool, invariant: &'static str) {
        if !holds {
            self.broken.get_or_insert(invariant);
        }
    }

    fn look(&mut self, planner: Planner) {
        let is_idle = |reading: &Reading| {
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

    fn is_untouched(&self) -> bool {
        self.cluster.slice.is_none() && matches!(self.cluster.keda, Keda::Inactive | Keda::Running)
    }

    fn check_plan(&mut self, plan: &Plan) {
        let (cluster, seen) = (self.cluster.clone(), self.seen.clone());
        let position = |step: Step| plan.steps.iter().position(|planned| *planned == step);
        let plans = |step: Step| position(step).is_some();

        if plans(TargetStep::ScaleToZero.into()) {
            let idle_long_enough = self
                .idle_since
                .is_some_and(|since| since + COOLDOWN <= self.now);
            let free = !cluster.is_leaving();
            self.require(seen.has_resolver, "1: a resolver is listening");
            self.require(!seen.caller_held, "2: nothing that is held is put to sleep");
            self.require(idle_long_enough, "3: unknown is never idle");
            self.require(
                cluster.has_finalizer,
                "6: the finalizer is there before a sleep",
            );
            self.require(free, "only a workload that we may keep is put to sleep");
            self.require(
                !cluster.spec_invalid && !cluster.service_unsupported,
                "what is broken stays awake",
            );
        }
        if plans(TargetStep::PinKeda.into()) {
            self.require(
                seen.replicas == 0,
                "4: KEDA is never made to scale down for us",
            );
        }
        for step in &plan.steps {
            if let Step::Target(TargetStep::ScaleUp(replicas)) = step {
                self.require(*replicas > seen.replicas, "4: a wake never lowers replicas");
            }
        }

        if self.custody == Custody::Web && seen.replicas == 0 {
            let raise = position(TargetStep::ScaleUp(1).into());
            let published = cluster.published_at.is_some() || plans(Step::Publish);
            let can_publish = seen.has_resolver && seen.port_moved == cluster.port.moved;
            let withdraws_first = position(Step::Withdraw)
                .is_some_and(|withdraw| raise.is_none_or(|raise| withdraw < raise));
            self.require(
                !withdraws_first,
                "7: the resolvers stay until the workload is raised",
            );
            self.require(
                raise.is_some() || published || !can_publish,
                "7: what stays at zero is published",
            );
        }

        let takes_away = plan.slice_write.is_some() && !matches!(Write::of(plan), Write::Ready(_));
        if takes_away && cluster.published_at.is_some() && seen.has_resolver && !seen.has_ready_pod
        {
            let has_given_up = self
                .leaving_since
                .is_some_and(|since| since + POD_WAIT <= self.now);
            // Its old port leads nowhere then, and its new one is not open yet.
            let is_replaced = seen.port_moved != cluster.port.moved
                && cluster
                    .slice
                    .is_some_and(|port| port.renamed != cluster.port.renamed);
            self.require(
                has_given_up || is_replaced,
                "7: the resolvers stay until a pod is ready",
            );
        }

        let all_well = plan.duty == Duty::Manage
            && self.custody == Custody::Web
            && seen.has_resolver
            && seen.port_moved == cluster.port.moved
            && !(cluster.spec_invalid || cluster.service_unsupported);
        let problem = plan.conditions.problem;
        let ready = problem.is_none_or(|problem| {
            matches!(
                problem,
                Problem::ScaleFight(_) | Problem::WakeLoop(_) | Problem::StartFailed { .. }
            )
        });
        self.require(
            ready == all_well,
            "Ready is true just when nothing needs fixing",
        );
    }

    fn run_step(&mut self) {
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

    /// Plans with everything in view, runs the plan, and returns its steps.
    fn plan_and_run(&mut self) -> Vec<Step> {
        self.catch_up();
        self.look(REAL_PLANNER);
        let steps = self.pending.steps.clone();
        while !self.pending.steps.is_empty() {
            self.run_step();
        }
        steps
    }

    /// Half a minute in which nothing goes wrong.
    pub fn fair_round(&mut self) {
        self.apply(Event::Poll, REAL_PLANNER);
        self.plan_and_run();
        self.react();
        self.plan_and_run();
        self.now += TICK;
    }

    /// Checks that planning again after a plan has run adds only steps that waited for its result.
    pub fn check_replanning(mut self) -> Result<(), &'static str> {
        let first = self.plan_and_run();
        let leaving = self.cluster.is_leaving();
        let waited = |step: &Step| match step {
            Step::Target(TargetStep::ScaleToZero) => first.contains(&TargetStep::PauseKeda.into()),
            Step::Target(TargetStep::PinKeda) => first.contains(&TargetStep::ScaleToZero.into()),
            Step::Withdraw | Step::RemoveFinalizer => leaving && !first.contains(step),
            _ => false,
        };
        if self.plan_and_run().iter().all(waited) {
            Ok(())
        } else {
            Err("planning again changes nothing")
        }
    }

    /// Checks what must come true once nothing more goes wrong.
    pub fn check_outcome(mut self) -> Result<(), &'static str> {
        let start = self.cluster.clone();
        let leaving = start.is_leaving();
        // Once it has been handed back, whoever scales it down is on their own.
        let owed_a_wake = self.custody == Custody::Web && start.replicas == 0;

        self.fair_round();
        self.require(
            leaving || !self.cluster.caller_held,
            "2: anything held leads to a wake",
        );
        for _ in 0..5 {
            self.fair_round();
        }

        let end = self.cluster.clone();
        if leaving {
            self.require(self.custody != Custody::Web, "6: it is handed back");
            self.require(
                !owed_a_wake || end.replicas > 0,
                "6: it is handed back awake",
            );
            self.require(!(start.deleting && end.has_finalizer), "6: a deletion ends");
        } else if end.replicas == 0 {
            self.require(end.has_resolver, "6: having no resolver wakes it");
            self.require(
                end.published_at.is_some() && end.slice == Some(end.port),
                "7: what stays at zero is published",
            );
        }
        self.broken.map_or(Ok(()), Err)
    }
}
