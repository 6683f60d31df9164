//! A simulated application: three workloads with their real planners, and the real graph.
//!
//! Actors and the registry take their turns in any order. They are far quicker than pods, so all
//! have caught up before time moves on. Every pod, even a terminating one, calls every other
//! workload all the time.

use super::fixture::{self, COOLDOWN, RESOLVER};
use crate::{
    Decision, Phase, Recorded, State, Step, TargetStep, Time, Verdict,
    application::needs::{Graph, Group, GroupMember, Need, Standing, Tier},
    service::snapshot::*,
};
use std::{net::IpAddr, time::Duration};

pub const TICK: Duration = Duration::from_secs(30);
const NAMES: [&str; 3] = ["a", "b", "c"];
/// In a group: each member's tier, and the replicas that it runs with.
const TIERS: [Tier; 3] = [Tier::Worker, Tier::Entrance, Tier::Store];
const GROUP_REPLICAS: i32 = 2;
const OUTSIDER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));

/// The planner under test.
pub type Planner = for<'a> fn(&Snapshot<'a>, &mut State) -> Decision<'a>;

/// Who needs whom. The first `entrances` members have a trigger of their own, and the rest follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub needs: &'static [(usize, usize)],
    pub wait: bool,
    pub entrances: usize,
    /// The members are a group.
    pub is_group: bool,
    /// The pairs of a dependent and what it needs, however indirectly, outside a cycle.
    pub order: &'static [(usize, usize)],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// One actor decides, acts and reports.
    Look(usize),
    /// The registry publishes the standings.
    Judge,
    /// Everyone catches up, half a minute passes, and pods start, end and call.
    Tick,
    /// Someone outside calls a member.
    Request(usize),
    /// Another operator takes over.
    Failover,
    /// A Job starts, and runs for two ticks.
    Job,
    /// A member that is at zero is deleted, and a copy of it comes at the next tick.
    Replace(usize),
    /// The same, and its ElastiService comes back with no status.
    Restore(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Application {
    pub now: Time,
    pub broken: Option<&'static str>,
    shape: Shape,
    graph: Graph,
    members: [Member; 3],
    job_ends: Option<Time>,
    /// Until when the registry has had the means to know that the application is in use.
    in_use_until: Time,
}

/// How far the news of an outside caller has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum News {
    AtResolver,
    Reported,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Member {
    state: State,
    standing: Standing,
    replicas: i32,
    /// The number of its running pod, which is terminating if there are no replicas.
    pod: Option<u8>,
    pods_started: u8,
    /// Its terminating pod is in its second and last tick, and so outlasts a settle time.
    has_drained: bool,
    slice: Option<EndpointState>,
    /// A held call stays, even after the calling pod has gone.
    sources: Vec<Source>,
    news: Option<News>,
    /// The annotation `former-replicas`.
    record: Option<i32>,
    is_missing: bool,
}

impl Shape {
    fn replicas(&self) -> i32 {
        if self.is_group { GROUP_REPLICAS } else { 1 }
    }
}

fn address(member: usize, pod: u8) -> IpAddr {
    IpAddr::from([10, 2, member as u8, pod])
}

impl Application {
    /// Every member is Awake, or every member is Asleep.
    pub fn new(shape: Shape, phase: Phase) -> Self {
        let is_awake = phase == Phase::Awake;
        let recorded = Recorded {
            phase: Some(phase),
            ..Recorded::default()
        };
        let member = Member {
            state: State::new(recorded, Time::ZERO),
            standing: Standing::default(),
            replicas: if is_awake { shape.replicas() } else { 0 },
            record: (shape.is_group && !is_awake).then_some(GROUP_REPLICAS),
            news: None,
            is_missing: false,
            pod: is_awake.then_some(0),
            pods_started: 1,
            has_drained: false,
            slice: (!is_awake).then_some(EndpointState::Ready),
            sources: Vec::new(),
        };
        let mut application = Self {
            now: Time::ZERO,
            broken: None,
            shape,
            job_ends: None,
            in_use_until: Time::ZERO,
            graph: Graph::default(),
            members: [member.clone(), member.clone(), member],
        };
        application.fail_over();
        application
    }

    pub fn apply(&mut self, event: Event, planner: Planner) {
        match event {
            Event::Look(member) => self.look(member, planner),
            Event::Judge => self.judge(),
            Event::Tick => self.tick(planner),
            Event::Request(member) => self.call(member, OUTSIDER),
            Event::Failover => self.fail_over(),
            Event::Job => self.job_ends = Some(self.now + TICK * 2),
            Event::Replace(member) | Event::Restore(member) => {
                let member = &mut self.members[member];
                member.is_missing = member.replicas == 0 && member.pod.is_none();
                if member.is_missing && matches!(event, Event::Restore(_)) {
                    member.state = State::new(Recorded::default(), self.now);
                }
            }
        }
    }

    pub fn is_group(&self) -> bool {
        self.shape.is_group
    }

    pub fn has_pods(&self) -> bool {
        let mut members = self.members.iter();
        members.any(|member| member.replicas > 0 || member.pod.is_some())
    }

    pub fn holds_outsider(&self) -> bool {
        let mut sources = self.members.iter().flat_map(|member| &member.sources);
        sources.any(|source| source.held && source.address == Some(OUTSIDER))
    }

    fn fail_over(&mut self) {
        self.graph = Graph::default();
        for (index, member) in self.members.iter_mut().enumerate() {
            member.state = State::new(member.state.recorded(), self.now);
            let own = self.shape.needs.iter().filter(|(from, _)| *from == index);
            let needs = own.map(|(_, to)| Need {
                name: NAMES[*to].into(),
                wait: self.shape.wait,
            });
            self.graph.put(NAMES[index].into(), 0, needs.collect());
        }
        self.judge();
    }

    fn judge(&mut self) {
        let job_ends = self.job_ends.filter(|end| self.now < *end);
        if self.shape.is_group {
            let member = |(name, tier): (&str, Tier)| GroupMember {
                name: name.into(),
                tier,
                is_entrance: tier == Tier::Entrance,
            };
            self.graph.set_groups(vec![Group {
                dozers: Vec::new(),
                members: NAMES.into_iter().zip(TIERS).map(member).collect(),
                running_job: job_ends.map(|_| "job".into()),
            }]);
        }
        self.in_use_until = self.in_use_until.max(job_ends.unwrap_or_default());
        for member in &mut self.members {
            if member
                .news
                .take_if(|news| *news == News::Reported)
                .is_some()
            {
                self.in_use_until = self.in_use_until.max(self.now + COOLDOWN);
            }
        }
        for (member, (_, standing)) in self.members.iter_mut().zip(self.graph.judge(self.now)) {
            member.standing = standing;
        }
    }

    /// A call reaches a resolver only while our slice lists one.
    fn call(&mut self, member: usize, from: IpAddr) {
        let member = &mut self.members[member];
        if member.slice == Some(EndpointState::Ready) {
            if from == OUTSIDER && self.shape.is_group {
                member.news = Some(News::AtResolver);
            }
            member.sources.retain(|source| source.address != Some(from));
            member.sources.push(Source {
                address: Some(from),
                held: member.replicas == 0 || member.pod.is_none(),
                open: 0,
                last_activity: Some(self.now),
            });
        }
    }

    fn catch_up(&mut self, planner: Planner) {
        for _ in 0..20 {
            let before = self.clone();
            (0..3).for_each(|member| self.look(member, planner));
            self.judge();
            if *self == before {
                return;
            }
        }
        self.broken.get_or_insert("the actors come to rest");
    }

    fn tick(&mut self, planner: Planner) {
        self.catch_up(planner);
        for (caller, called) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
            if let Some(pod) = self.members[caller].pod {
                self.call(called, address(caller, pod));
            }
        }
        self.catch_up(planner);
        let is_stopped = |member: &Member| member.replicas == 0 && !member.is_missing;
        if self.now < self.in_use_until && self.members.iter().any(is_stopped) {
            self.broken
                .get_or_insert("12: a group that is in use has all of its members");
        }
        self.now += TICK;
        for member in &mut self.members {
            member.is_missing = false;
            let has_drained = std::mem::take(&mut member.has_drained);
            if member.replicas == 0 {
                member.pod = member.pod.filter(|_| !has_drained);
                member.has_drained = member.pod.is_some();
                continue;
            }
            if member.pod.is_none() {
                member.pod = Some(member.pods_started);
                member.pods_started += 1;
            }
            for source in &mut member.sources {
                source.held = false;
            }
        }
    }

    fn snapshot(&self, index: usize) -> Snapshot<'_> {
        let member = &self.members[index];
        let mut snapshot: Snapshot = fixture::awake_snapshot();
        snapshot.now = self.now;
        snapshot.standing = Some(&member.standing);
        snapshot.spec.has_triggers = index < self.shape.entrances;
        snapshot.spec.follows_dependents = !snapshot.spec.has_triggers;
        snapshot.triggers.reading = snapshot.spec.has_triggers.then_some(JointReading {
            active_at: None,
            verdict: Verdict::Idle,
            at: self.now,
            vouches_until: Some(self.now),
            recheck: crate::triggers::Recheck::Never,
            last_use: None,
        });
        snapshot.spec.is_in_group = self.shape.is_group;
        snapshot.spec.restores_replicas = self.shape.is_group;
        snapshot.resolvers.sources.clone_from(&member.sources);

        let managed = snapshot.managed.as_mut().unwrap();
        let workload = &mut managed.workload;
        let serving = member.pod.filter(|_| member.replicas > 0);
        workload.state = match (member.replicas, member.pod) {
            _ if member.is_missing => RunState::Missing,
            (0, Some(_)) => RunState::Stopping,
            (replicas, _) => RunState::of_replicas(replicas),
        };
        workload.recorded_replicas = member.record;
        workload.ready_pods = Vec::from_iter(serving.map(|pod| PodId(pod.into())));

        workload.pod_addresses = Vec::from_iter(member.pod.map(|pod| address(index, pod)));
        managed.services[0].slices.extend(member.slice.map(|state| {
            let mut slice = fixture::slice(&[RESOLVER]);
            slice.endpoints[0].state = state;
            slice
        }));
        snapshot
    }

    fn look(&mut self, index: usize, planner: Planner) {
        let mut state = self.members[index].state.clone();
        let Decision::Run(plan) = planner(&self.snapshot(index), &mut state) else {
            unreachable!("its custody never changes");
        };
        let (steps, usage, refused) = (plan.steps, plan.usage.unwrap(), plan.refused_callers);
        self.graph.report(NAMES[index], 0, usage);

        let order = self.shape.order.iter();
        let mut dependents = order.filter(|(_, needed)| *needed == index);
        let is_needed = dependents.any(|(dependent, _)| self.members[*dependent].pod.is_some());
        let is_in_use = self.now < self.in_use_until;
        // A caller who has only just come may have called a sleep off already.
        let is_open_to_callers =
            |member: &Member| member.replicas > 0 && member.slice != Some(EndpointState::Ready);
        let is_early = self.shape.is_group
            && self.members.iter().any(is_open_to_callers)
            && self.members.iter().all(|member| member.news.is_none());
        let member = &mut self.members[index];
        member.state = state;
        // The caller of a missing workload is held, and wakes the group once that is back.
        if !member.is_missing {
            member.news = member.news.map(|_| News::Reported);
        }
        for source in &mut member.sources {
            source.held &= !source
                .address
                .is_some_and(|address| refused.contains(&address));
        }
        for step in steps {
            match (step, member.slice) {
                (Step::Target(TargetStep::ScaleToZero), _) if is_needed => {
                    self.broken
                        .get_or_insert("9: what a workload needs sleeps after it");
                }
                (Step::Target(TargetStep::ScaleToZero), _) if is_in_use => {
                    self.broken
                        .get_or_insert("11: no member is stopped while any is in use");
                }
                (Step::Target(TargetStep::ScaleToZero), _) if is_early => {
                    self.broken
                        .get_or_insert("every Service is intercepted before any member stops");
                }
                (Step::Target(TargetStep::ScaleToZero), _) => member.replicas = 0,
                (Step::Target(TargetStep::ScaleUp(replicas)), _)
                    if replicas != self.shape.replicas() =>
                {
                    self.broken
                        .get_or_insert("12: a wake restores the replicas");
                }
                (Step::RecordReplicas(count), _) => member.record = count,
                (Step::Target(TargetStep::ScaleUp(replicas)), _) => {
                    // A pod that has been told to stop does not come back.
                    (member.replicas, member.pod) = (replicas, None);
                }
                (Step::Publish, _) => member.slice = Some(EndpointState::Ready),
                (Step::Withdraw, Some(EndpointState::Ready)) => {
                    member.slice = Some(EndpointState::Terminating);
                }
                (Step::Withdraw, _) => member.slice = None,
                _ => {}
            }
        }
    }
}
