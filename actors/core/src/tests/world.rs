//! One workload, its actor, and everything that can happen to them. The actor sees each part late, by its own lag.

use crate::*;
use std::time::Duration;

const TICK: Duration = Duration::from_secs(30);
pub const POLICY: Policy = Policy {
    min_replicas: 1,
    cooldown: TICK,
    settle: TICK,
    reading_lifetime: Duration::from_secs(45),
    has_triggers: true,
};

pub type Decide = fn(&Policy, &Facts, &State, Time) -> Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    Tick,
    /// The actor decides, dropping what is left of its last plan.
    Look,
    RunStep,
    /// Pods start or stop, KEDA acts, and held callers are released.
    React,
    SeeWorkload,
    SeeEndpoints,
    SeeResolver,
    Poll,
    // The rest are disturbances.
    FailStep,
    Crash,
    Request,
    Scale(i32),
    Trigger(Verdict),
    ToggleResolver,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct World {
    pub now: Time,
    pub replicas: i32,
    /// The invariant that a step has broken.
    pub broken: Option<&'static str>,
    pod: bool,
    keda: Keda,
    resolver: bool,
    held: bool,
    trigger: Verdict,
    published: Option<Time>,
    finalizer: bool,
    deleting: bool,
    released: bool,
    /// What the actor has seen, and whether the workload has been written since.
    seen: Facts,
    outdated: bool,
    state: State,
    /// The rest of the plan, and whether the version that it was made from is outdated.
    steps: Vec<Step>,
    plan_outdated: bool,
    /// When the run of idle readings began.
    idle_since: Option<Time>,
}

impl World {
    pub fn new(asleep: bool, keda: bool) -> Self {
        let phase = if asleep { Phase::Asleep } else { Phase::Awake };
        let mut world = Self {
            now: Time::ZERO,
            replicas: (!asleep).into(),
            broken: None,
            pod: !asleep,
            keda: [[Keda::Inert; 2], [Keda::Running, Keda::Pinned]][usize::from(keda)]
                [usize::from(asleep)],
            resolver: true,
            held: false,
            trigger: Verdict::Idle,
            published: asleep.then_some(Time::ZERO),
            finalizer: true,
            deleting: false,
            released: false,
            seen: Facts::default(),
            outdated: false,
            state: State::new(Some(phase), false, Time::ZERO),
            steps: Vec::new(),
            plan_outdated: false,
            idle_since: None,
        };
        world.see_all();
        world
    }

    pub fn events(&self) -> Vec<Event> {
        use Event::*;
        let mut events = vec![
            Tick,
            Look,
            React,
            SeeWorkload,
            SeeEndpoints,
            SeeResolver,
            Poll,
            Crash,
            ToggleResolver,
            Delete,
        ];
        events.extend([
            Scale(0),
            Scale(2),
            Trigger(Verdict::Busy),
            Trigger(Verdict::Unknown),
            Trigger(Verdict::Idle),
        ]);
        events.extend((self.resolver && self.published.is_some()).then_some(Request));
        events.extend(
            [RunStep, FailStep]
                .into_iter()
                .filter(|_| !self.steps.is_empty()),
        );
        events
    }

    /// The actor's own writes are never late.
    pub fn facts(&self) -> Facts {
        let duty = [Duty::Manage, Duty::Leave, Duty::None]
            [usize::from(self.deleting) + usize::from(self.released)];
        let (published, listening) = (
            self.published.is_some(),
            self.seen.resolvers != Resolvers::None,
        );
        let drifted = published != listening;
        Facts {
            duty,
            finalizer: self.finalizer,
            service: Service::Usable,
            published,
            drifted,
            keda: self.keda,
            ..self.seen.clone()
        }
    }

    pub fn apply(&mut self, event: Event, decide: Decide) {
        match event {
            Event::Tick => self.now += TICK,
            Event::Look => self.look(decide),
            Event::RunStep => self.run_step(),
            Event::FailStep if self.steps[0] == Step::PauseKeda => self.steps.clear(),
            Event::FailStep => drop(self.steps.drain(..1)),
            Event::React => {
                match (self.keda, self.replicas) {
                    (Keda::Pinned, 1..) => self.write_replicas(0),
                    (Keda::Running, 0) => self.write_replicas(1),
                    _ => {}
                }
                self.pod = self.replicas > 0;
                self.held &= !self.pod;
            }
            Event::SeeWorkload => {
                (self.seen.target, self.outdated) = (Target::Replicas(self.replicas), false)
            }
            Event::SeeEndpoints => {
                self.seen.endpoints = self.pod.then_some(1).into_iter().collect()
            }
            Event::SeeResolver => {
                self.seen.resolvers = if self.resolver {
                    Resolvers::Listening(Reach::Yes)
                } else {
                    Resolvers::None
                };
                self.seen.held = self.held;
            }
            Event::Poll => self.seen.reading = Some((self.trigger, self.now)),
            Event::Crash => {
                (self.state, self.steps) =
                    (State::new(self.state.phase, false, self.now), Vec::new());
                (self.seen.reading, self.idle_since) = (None, None);
                self.see_all();
            }
            Event::Request => self.held = true,
            Event::Scale(replicas) => self.write_replicas(replicas),
            Event::Trigger(verdict) => self.trigger = verdict,
            Event::ToggleResolver => (self.resolver, self.held) = (!self.resolver, false),
            Event::Delete => self.deleting = true,
        }
    }

    fn see_all(&mut self) {
        [Event::SeeWorkload, Event::SeeEndpoints, Event::SeeResolver]
            .into_iter()
            .for_each(|event| self.apply(event, decide));
    }

    fn write_replicas(&mut self, replicas: i32) {
        if self.replicas != replicas {
            (self.replicas, self.outdated, self.plan_outdated) = (replicas, true, true);
        }
    }

    fn require(&mut self, holds: bool, invariant: &'static str) {
        self.broken = self.broken.or((!holds).then_some(invariant));
    }

    fn look(&mut self, decide: Decide) {
        let facts = self.facts();
        let idle = facts.reading.filter(|&(verdict, at)| {
            verdict == Verdict::Idle && self.now < at + POLICY.reading_lifetime
        });
        self.idle_since = idle.map(|(_, at)| self.idle_since.unwrap_or(at));
        let plan = decide(&POLICY, &facts, &self.state, self.now);
        if plan.steps.contains(&Step::ScaleToZero) {
            self.require(
                matches!(facts.resolvers, Resolvers::Listening(_)),
                "1: a resolver is listening",
            );
            self.require(!facts.held, "2: nothing that is held is put to sleep");
            self.require(
                self.idle_since
                    .is_some_and(|since| since + POLICY.cooldown <= self.now),
                "3: unknown is never idle",
            );
        }
        let pins = plan.steps.contains(&Step::PinKeda);
        self.require(
            !pins || facts.target == Target::Replicas(0),
            "4: KEDA is never made to scale down for us",
        );
        let lowers = |step: &Step| matches!((step, facts.target), (Step::ScaleUp(to), Target::Replicas(from)) if *to <= from);
        self.require(
            !plan.steps.iter().any(lowers),
            "4: a wake never lowers replicas",
        );
        self.released |= plan.released;
        (self.state, self.steps, self.plan_outdated) = (plan.state, plan.steps, self.outdated);
    }

    fn run_step(&mut self) {
        match self.steps.remove(0) {
            Step::AddFinalizer => self.finalizer = true,
            Step::RemoveFinalizer => {
                self.require(
                    self.published.is_none() && matches!(self.keda, Keda::Inert | Keda::Running),
                    "6: we leave as we came",
                );
                self.finalizer = false;
            }
            Step::Publish => {
                self.published = (self.seen.resolvers != Resolvers::None).then_some(self.now)
            }
            Step::Withdraw => self.published = None,
            Step::PauseKeda => self.keda = Keda::Paused,
            Step::PinKeda => self.keda = Keda::Pinned,
            Step::ResumeKeda => self.keda = Keda::Running,
            // The API server refuses it: that is its precondition.
            Step::ScaleToZero if self.plan_outdated => {}
            Step::ScaleToZero => {
                self.require(
                    self.published
                        .is_some_and(|since| since + POLICY.settle <= self.now),
                    "1: published for the settle time",
                );
                self.require(
                    self.keda != Keda::Running,
                    "KEDA is paused before a scale-down",
                );
                self.write_replicas(0);
                self.apply(Event::SeeWorkload, decide);
            }
            Step::ScaleUp(replicas) => {
                self.write_replicas(self.replicas.max(replicas));
                self.apply(Event::SeeWorkload, decide);
            }
        }
    }

    /// Plans with everything in view, runs the plan, and returns it.
    fn plan_and_run(&mut self) -> Vec<Step> {
        self.see_all();
        self.look(decide);
        let steps = self.steps.clone();
        steps.iter().for_each(|_| self.run_step());
        steps
    }

    /// Half a minute in which nothing goes wrong. Returns the first plan.
    pub fn fair_round(&mut self) -> Vec<Step> {
        self.apply(Event::Poll, decide);
        let steps = self.plan_and_run();
        self.apply(Event::React, decide);
        self.plan_and_run();
        self.now += TICK;
        steps
    }

    /// Whether planning again after a plan has run changes nothing, but for steps that have to wait for its result.
    pub fn plans_once(mut self) -> bool {
        let (first, leaving) = (self.plan_and_run(), self.deleting);
        self.plan_and_run().iter().all(|step| match step {
            Step::PinKeda => first.contains(&Step::ScaleToZero),
            Step::Withdraw | Step::RemoveFinalizer => leaving && !first.contains(step),
            _ => false,
        })
    }

    /// What must come true once nothing more goes wrong.
    pub fn outcome(mut self) -> Result<(), &'static str> {
        let (managed, stranded) = (!self.deleting, !self.resolver);
        // Once it has been handed back, whoever scales it down is on their own.
        let owed = !self.released
            && self.seen.target == Target::Replicas(self.replicas)
            && self.replicas == 0;
        self.fair_round();
        if managed && self.held {
            return Err("2: anything held leads to a wake");
        }
        (0..5).for_each(|_| drop(self.fair_round()));
        if (!managed && (self.finalizer || (owed && self.replicas == 0)))
            || (managed && stranded && self.replicas == 0)
        {
            return Err("6: deleting it, or having no resolver, wakes it");
        }
        self.broken.map_or(Ok(()), Err)
    }
}
