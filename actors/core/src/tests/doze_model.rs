//! Model checking of a doze: every order of writes, listings and the kubelet's work, with crashes between them.

use super::fixture::{COOLDOWN, awake_snapshot};
use crate::{
    Decision, Phase, Recorded, State, Step, Time, Verdict, decide,
    doze::*,
    service::snapshot::{JointReading, PodId, Snapshot},
    triggers::Recheck,
};
use stateright::{Checker, Model, Property};
use std::time::Duration;

const MEBIBYTE: u64 = 1 << 20;
const OWNERS: [u64; 2] = [500, 1024 * MEBIBYTE];
const TICK: Duration = Duration::from_secs(30);
const HORIZON: Time = Time::from_secs(90);
const IS_RECORDED: &str = "what is lowered can be restored";

type Planner = for<'a> fn(&Snapshot<'a>, &mut State) -> Decision<'a>;

/// A workload with one pod, and its actor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct World {
    now: Time,
    /// The pod's CPU and memory: what its owner wants, what its spec has, and what is in force.
    owners: [u64; 2],
    spec: [u64; 2],
    in_force: [u64; 2],
    pod: u64,
    peak_memory: u64,
    last_use: Option<Time>,
    is_deleted: bool,
    is_released: bool,
    record: FormerRequests,
    status: Option<Phase>,
    state: State,
    sizes: Option<PodSizes>,
    disturbances_left: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    /// The actor decides, and makes its first write.
    Look,
    List,
    Kubelet,
    Tick,
    Disturb(Disturbance),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disturbance {
    Use,
    Crash,
    /// The write is made, and its answer is lost.
    LostAnswer,
    Refusal,
    /// The pod comes back under its name, with a new UID and no status of ours.
    Restore,
    /// A StatefulSet's rollout makes a pod of the same name and another size.
    Rollout,
    OwnerResizes,
    MemoryGrows,
    Delete,
}

impl World {
    fn new(disturbances_left: u8) -> Self {
        Self {
            now: Time::ZERO,
            owners: OWNERS,
            spec: OWNERS,
            in_force: OWNERS,
            pod: 1,
            peak_memory: 100 * MEBIBYTE,
            last_use: None,
            is_deleted: false,
            is_released: false,
            record: FormerRequests::default(),
            status: Some(Phase::Awake),
            state: State::default(),
            sizes: None,
            disturbances_left,
        }
    }

    fn listed_pod(&self) -> Pod {
        let request = |resource: Resource| Request {
            container: "app".into(),
            resource,
            amount: self.spec[resource as usize],
            in_force: self.in_force[resource as usize],
            restarts: false,
            pointer: "".into(),
            quantity: "".into(),
        };
        Pod {
            name: "web-0".into(),
            uid: self.pod.to_string().into(),
            is_ready: true,
            requests: Resource::ALL.map(request).into(),
            ..Pod::default()
        }
    }

    fn look(&mut self, planner: Planner, fault: Option<Disturbance>) {
        let (sizes, record) = (self.sizes.clone(), self.record.clone());
        let footprints = [Footprint {
            pod: "web-0".into(),
            used: Amounts {
                millicores: 1,
                bytes: self.peak_memory,
            },
        }];
        let mut snapshot = awake_snapshot();
        (snapshot.now, snapshot.metadata.deleting) = (self.now, self.is_deleted);
        snapshot.spec.depth = Depth::Doze;
        snapshot.spec.doze = Some(Policy {
            after: COOLDOWN,
            is_chosen: false,
        });
        snapshot.triggers.reading = Some(JointReading {
            verdict: Verdict::Idle,
            at: self.now,
            vouches_until: Some(self.now),
            last_use: None,
            recheck: Recheck::Never,
            active_at: self.last_use,
        });
        let workload = &mut snapshot.managed.as_mut().unwrap().workload;
        workload.ready_pods = vec![PodId(self.pod)];
        workload.former_requests = Some(&record).filter(|record| !record.is_empty());
        (workload.pod_sizes, workload.footprints) = (sizes.as_ref(), &footprints);

        let Decision::Run(plan) = planner(&snapshot, &mut self.state) else {
            self.is_released = true;
            return;
        };
        self.sizes = plan.doze.list_at.map(|_| sizes.clone().unwrap_or_default());
        match plan.steps.first() {
            Some(&Step::ResizePod {
                resource, lowers, ..
            }) => self.resize(&plan.doze.resizes[0], resource, lowers, fault),
            Some(Step::RecordRequests) if fault != Some(Disturbance::Refusal) => {
                self.record = plan.doze.record.unwrap()
            }
            _ => self.status = self.state.recorded().phase,
        }
    }

    fn resize(
        &mut self,
        resize: &Resize,
        resource: Resource,
        lowers: bool,
        fault: Option<Disturbance>,
    ) {
        let (request, amount) = resize.changes[0];
        let is_accepted = fault != Some(Disturbance::Refusal)
            && resize.pod.uid == self.listed_pod().uid
            && request.amount == self.spec[resource as usize];
        if is_accepted {
            self.spec[resource as usize] = amount;
        }

        let (pod, sizes) = (self.listed_pod(), self.sizes.as_mut().unwrap());
        match (is_accepted, fault) {
            (true, None) => sizes.note_resize(pod, self.now),
            _ => sizes.note_failure(
                (!is_accepted && lowers).then_some((resource, "no")),
                self.now,
            ),
        }
    }

    fn restart(&mut self) {
        let recorded = Recorded {
            phase: self.status,
            ..Recorded::default()
        };
        (self.state, self.sizes) = (State::new(recorded, self.now), None);
    }

    fn apply(&mut self, event: Event, planner: Planner) {
        use Disturbance::*;
        match event {
            Event::Look if !self.is_released => self.look(planner, None),
            Event::Disturb(fault @ (LostAnswer | Refusal)) if !self.is_released => {
                self.look(planner, Some(fault))
            }
            Event::Look | Event::Disturb(LostAnswer | Refusal) => {}
            Event::List => {
                let listing = Listing {
                    pods: vec![self.listed_pod()],
                    hpas: Vec::new(),
                };
                if let Some(sizes) = &mut self.sizes {
                    sizes.note_listing(Ok(listing), self.now);
                }
            }
            Event::Kubelet => self.in_force = self.spec,
            Event::Tick => self.now += TICK,
            Event::Disturb(Use) => self.last_use = Some(self.now),
            Event::Disturb(Crash) => self.restart(),
            Event::Disturb(Restore) => {
                (self.pod, self.in_force, self.status) = (self.pod + 1, self.spec, None);
                self.restart();
            }
            Event::Disturb(Rollout) => {
                (self.pod, self.owners) = (self.pod + 1, [300, 512 * MEBIBYTE]);
                (self.spec, self.in_force) = (self.owners, self.owners);
            }
            Event::Disturb(OwnerResizes) => (self.owners[0], self.spec[0]) = (200, 200),
            Event::Disturb(MemoryGrows) => self.peak_memory += 60 * MEBIBYTE,
            Event::Disturb(Delete) => self.is_deleted = true,
        }
    }

    /// The world after some ticks in which everything gets its turn.
    fn after_ticks(mut self, ticks: usize, is_used: bool) -> Self {
        for _ in 0..ticks {
            self.now += TICK;
            self.last_use = if is_used {
                Some(self.now)
            } else {
                self.last_use
            };
            for event in [Event::Look, Event::Kubelet, Event::List].repeat(8) {
                self.apply(event, decide);
            }
        }
        self
    }

    fn is_recorded(&self) -> bool {
        let record = serde_json::to_value(&self.record).unwrap();
        Resource::ALL
            .iter()
            .zip(self.spec)
            .zip(self.owners)
            .all(|((resource, amount), owners)| {
                let entry = &record[format!("web-0/app/{}", resource.key())];
                let lowered = entry["lowered"].as_array();
                amount == owners
                    || (!self.is_released
                        && entry["former"] == owners
                        && lowered.unwrap().contains(&amount.into()))
            })
    }
}

struct Dozes {
    planner: Planner,
    disturbances: u8,
}

impl Model for Dozes {
    type State = World;
    type Action = Event;

    fn init_states(&self) -> Vec<World> {
        let mut world = World::new(self.disturbances);
        world.apply(Event::Look, self.planner);
        world.apply(Event::Tick, self.planner);
        vec![world]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Event>) {
        use Disturbance::*;
        actions.extend([Event::Look, Event::List, Event::Kubelet, Event::Tick]);
        if world.disturbances_left > 0 {
            let all = [
                Use,
                Crash,
                LostAnswer,
                Refusal,
                Restore,
                Rollout,
                OwnerResizes,
                MemoryGrows,
                Delete,
            ];
            actions.extend(all.map(Event::Disturb));
        }
    }

    fn next_state(&self, world: &World, event: Event) -> Option<World> {
        let mut next = world.clone();
        next.disturbances_left -= u8::from(matches!(event, Event::Disturb(_)));
        next.apply(event, self.planner);
        (next.now < HORIZON).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(IS_RECORDED, |_, world: &World| world.is_recorded()),
            Property::always(
                "use brings the owner's requests back",
                |_, world: &World| {
                    let used = world.clone().after_ticks(1, true);
                    used.in_force == used.owners
                        && (used.is_released || used.status == Some(Phase::Awake))
                },
            ),
            Property::sometimes("both requests are given back", |_, world: &World| {
                world.status == Some(Phase::Dozing) && world.in_force == [5, 141 * MEBIBYTE]
            }),
            Property::sometimes("memory follows its peak up", |_, world: &World| {
                world.in_force == [5, 216 * MEBIBYTE]
            }),
        ]
    }
}

#[test]
fn the_owners_requests_come_back_through_any_two_disturbances() {
    let model = Dozes {
        planner: decide,
        disturbances: 2,
    };
    let checker = model.checker().threads(2).spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    checker.assert_properties();
}

#[test]
fn a_planner_that_forgets_a_small_pod_is_caught() {
    let careless: Planner = |snapshot, state| {
        let mut decision = decide(snapshot, state);
        if let Decision::Run(plan) = &mut decision
            && !plan.doze.is_wanted
        {
            (plan.steps, plan.doze.record) =
                (vec![Step::RecordRequests], Some(FormerRequests::default()));
        }
        decision
    };
    let checker = Dozes {
        planner: careless,
        disturbances: 1,
    }
    .checker()
    .spawn_bfs()
    .join();
    assert!(checker.discovery(IS_RECORDED).is_some());
}

#[test]
fn a_doze_comes_to_rest_and_a_restart_does_not_end_it() {
    let mut world = World::new(0).after_ticks(3, false);
    let dozing = (world.spec, world.record.clone(), world.status);
    assert_eq!(
        (dozing.0, dozing.2),
        ([5, 141 * MEBIBYTE], Some(Phase::Dozing))
    );

    world.restart();
    for event in [Event::Look, Event::List, Event::Look, Event::Tick].repeat(20) {
        world.apply(event, decide);
        assert_eq!((world.spec, world.record.clone(), world.status), dozing);
    }
    let used = world.after_ticks(12, true);
    assert!(used.spec == OWNERS && used.record.is_empty() && used.sizes.is_none());
}
