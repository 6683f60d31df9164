//! What spans ElastiServices: claims and ports, in every short order of events.

use crate::{
    claims::{Claim, Claims, Conflict},
    ports::{Allocator, Grant, Request, Rotation, Shortage},
};
use stateright::{Checker, Model, Property};
use std::collections::HashSet;

/// Invariant 5. A state is its history, which is short enough to replay.
struct PortHistories;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PortEvent {
    Take,
    FreeNewest,
    /// A later cursor is stored, but the answer is lost.
    StoreUnheard,
    Restart,
}

impl Model for PortHistories {
    type State = Vec<PortEvent>;
    type Action = PortEvent;

    fn init_states(&self) -> Vec<Self::State> {
        vec![Vec::new()]
    }

    fn actions(&self, _: &Self::State, actions: &mut Vec<PortEvent>) {
        use PortEvent::*;
        actions.extend([Take, FreeNewest, StoreUnheard, Restart]);
    }

    fn next_state(&self, history: &Self::State, event: PortEvent) -> Option<Self::State> {
        (history.len() < 7).then(|| [history, &[event][..]].concat())
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let property = "no port is given twice in a rotation, or is Istio's";
        vec![Property::always(property, |_, history: &Self::State| {
            let given = ports_given(history);
            given.is_sorted_by(|earlier, later| earlier < later)
                && !given.iter().any(|port| (15_000..=15_100).contains(port))
        })]
    }
}

fn ports_given(history: &[PortEvent]) -> Vec<u16> {
    let range = 14_998..=15_600;
    let mut rotation = Rotation::new(range.clone(), None);
    let mut stored = None;
    let mut in_use = Vec::new();
    let mut given = Vec::new();

    for event in history {
        match event {
            PortEvent::Take => {
                let mut taken = rotation.take();
                while taken == Err(Shortage::Unreserved) {
                    stored = Some(rotation.reservation());
                    rotation.reserved();
                    taken = rotation.take();
                }
                in_use.push(taken.unwrap());
                given.push(taken.unwrap());
            }
            PortEvent::FreeNewest => {
                if let Some(port) = in_use.pop() {
                    rotation.free(port);
                }
            }
            PortEvent::StoreUnheard => stored = Some(rotation.reservation()),
            PortEvent::Restart => {
                rotation = Rotation::new(range.clone(), stored);
                in_use.retain(|&port| rotation.adopt(port));
            }
        }
    }
    given
}

#[test]
fn ports_rotate_through_any_restarts() {
    PortHistories
        .checker()
        .spawn_dfs()
        .join()
        .assert_properties();
}

type Ports = Allocator<&'static str>;

fn register(ports: &mut Ports, key: &'static str, uid: &str, recorded: &[u16]) {
    let grant = |&resolver_port| Grant {
        service: key,
        name: "http".into(),
        port: 80,
        resolver_port,
    };
    ports.register(&key, key, &uid.into(), recorded.iter().map(grant));
}

fn granted(ports: &Ports, key: &'static str) -> Vec<u16> {
    ports
        .grants(&key)
        .iter()
        .map(|grant| grant.resolver_port)
        .collect()
}

fn request(service: &'static &'static str, name: &'static str) -> Request<'static, &'static str> {
    Request {
        service,
        name,
        port: 80,
    }
}

#[test]
fn a_recorded_port_is_believed_once_and_only_if_it_is_free() {
    let mut ports = Ports::new(100..=199, 2);
    register(&mut ports, "old", "1", &[150]);
    register(&mut ports, "young", "2", &[150, 151]);
    register(&mut ports, "old", "1", &[160]);
    assert_eq!(
        [granted(&ports, "old"), granted(&ports, "young")],
        [[150], [151]]
    );

    // The name now belongs to another object, so the former one's port is free.
    register(&mut ports, "old", "3", &[160]);
    register(&mut ports, "third", "4", &[150]);
    assert_eq!(
        [granted(&ports, "old"), granted(&ports, "third")],
        [[160], [150]]
    );
}

#[test]
fn a_port_keeps_its_grant_while_it_keeps_its_service_and_name() {
    let mut ports = Ports::new(100..=199, 2);
    ports.rotation().reserved();
    register(&mut ports, "web", "1", &[150]);

    ports
        .grant(&"web", &[request(&"web", "admin"), request(&"web", "http")])
        .unwrap();
    assert_eq!(granted(&ports, "web"), [100, 150]);
    ports.grant(&"web", &[request(&"other", "http")]).unwrap();
    assert_eq!(granted(&ports, "web"), [101]);
}

#[test]
fn one_that_lacks_a_port_asks_again_when_that_may_help() {
    let mut ports = Ports::new(100..=100, 2);
    let wanted = [request(&"late", "http")];
    register(&mut ports, "web", "1", &[100]);
    register(&mut ports, "late", "2", &[]);
    assert_eq!(ports.grant(&"late", &wanted), Err(Shortage::Exhausted));
    assert!(ports.take_retries().is_empty());

    ports.remove(&"web");
    assert_eq!(ports.take_retries(), ["late"].into());
    assert_eq!(ports.grant(&"late", &wanted), Err(Shortage::Unreserved));

    ports.rotation().reserved();
    ports.allow_retries();
    assert_eq!(ports.take_retries(), ["late"].into());
    assert_eq!(ports.grant(&"late", &wanted), Ok(()));
    ports.allow_retries();
    assert!(ports.take_retries().is_empty());
}

/// Three ElastiServices that may each want one object. The first two have one creation time.
struct ClaimHistories;

const CREATED: [i64; 3] = [5, 5, 1];
const OBJECT: &str = "Service web";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum ClaimEvent {
    /// Its spec starts or stops naming the object.
    Edit(usize),
    /// Its actor takes the object if it may, and otherwise hands it back.
    Act(usize),
}

#[derive(Default)]
struct Contest {
    claims: Claims<usize, &'static str>,
    wants: [bool; 3],
    holds: [bool; 3],
    /// A conflict changed for an ElastiService that the update did not name as affected.
    missed_a_change: bool,
}

impl Contest {
    fn after(history: &[ClaimEvent]) -> Self {
        let mut contest = Self::default();
        for event in history {
            contest.apply(*event);
        }
        contest
    }

    fn apply(&mut self, event: ClaimEvent) {
        let (ClaimEvent::Edit(key) | ClaimEvent::Act(key)) = event;
        match event {
            ClaimEvent::Edit(_) => self.wants[key] ^= true,
            ClaimEvent::Act(_) => {
                self.holds[key] = self.wants[key] && self.claims.conflict(&key).is_none()
            }
        }

        let before = [0, 1, 2].map(|key| self.claims.conflict(&key));
        let affected = self.claims.update(
            &key,
            Some(claim(CREATED[key], self.wants[key], self.holds[key])),
        );
        self.missed_a_change |= (0..3).any(|other| {
            other != key
                && self.claims.conflict(&other) != before[other]
                && !affected.contains(&other)
        });
    }

    fn holders(&self) -> Vec<usize> {
        (0..3).filter(|key| self.holds[*key]).collect()
    }

    /// Whether, once every actor has had time to act, an oldest claimant has the object.
    fn settles_on_the_oldest(mut self) -> bool {
        for key in [0, 1, 2, 0, 1, 2] {
            self.apply(ClaimEvent::Act(key));
        }
        let oldest = (0..3)
            .filter(|key| self.wants[*key])
            .map(|key| CREATED[key])
            .min();
        self.holders().first().map(|key| CREATED[*key]) == oldest
    }
}

fn claim(created: i64, wants: bool, holds: bool) -> Claim<&'static str> {
    let objects = |present: bool| present.then_some(OBJECT).into_iter().collect();
    Claim {
        uid: "uid".into(),
        created,
        wants: objects(wants),
        holds: objects(holds),
    }
}

impl Model for ClaimHistories {
    type State = Vec<ClaimEvent>;
    type Action = ClaimEvent;

    fn init_states(&self) -> Vec<Self::State> {
        vec![Vec::new()]
    }

    fn actions(&self, _: &Self::State, actions: &mut Vec<ClaimEvent>) {
        actions.extend((0..3).flat_map(|key| [ClaimEvent::Edit(key), ClaimEvent::Act(key)]));
    }

    fn next_state(&self, history: &Self::State, event: ClaimEvent) -> Option<Self::State> {
        (history.len() < 6).then(|| [history, &[event][..]].concat())
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("at most one holds it", |_, history: &Self::State| {
                Contest::after(history).holders().len() <= 1
            }),
            Property::always("each change is announced", |_, history: &Self::State| {
                !Contest::after(history).missed_a_change
            }),
            Property::always("the oldest gets it", |_, history: &Self::State| {
                Contest::after(history).settles_on_the_oldest()
            }),
        ]
    }
}

#[test]
fn an_object_has_one_manager_in_every_order_of_events() {
    ClaimHistories
        .checker()
        .spawn_dfs()
        .join()
        .assert_properties();
}

#[test]
fn of_two_from_one_second_the_holder_wins_and_otherwise_the_first_seen() {
    use ClaimEvent::*;
    let conflict = |rival, rival_is_leaving| {
        Some(Conflict {
            rival,
            object: OBJECT,
            rival_is_leaving,
        })
    };

    let first_seen = Contest::after(&[Edit(1), Edit(0), Edit(1), Edit(1)]);
    assert_eq!(first_seen.claims.conflict(&0), conflict(1, false));
    let holder = Contest::after(&[Act(0), Edit(1), Act(1), Edit(0)]);
    assert_eq!(holder.claims.conflict(&0), conflict(1, false));
    let leaving = Contest::after(&[Edit(0), Act(0), Edit(2)]);
    assert_eq!(leaving.claims.conflict(&2), conflict(0, true));
}

#[test]
fn a_claimant_that_is_gone_leaves_nothing_behind() {
    let mut contest = Contest::after(&[ClaimEvent::Edit(0), ClaimEvent::Edit(2)]);
    let affected: HashSet<_> = contest.claims.update(&2, None).into_iter().collect();
    assert_eq!(affected, [0].into());
    assert_eq!(contest.claims.conflict(&0), None);
    contest.claims.update(&0, None);
    assert!(contest.claims.interested_in(&OBJECT).is_empty());
}

#[test]
fn a_holder_is_not_held_up_by_a_copy_of_its_status_in_one_that_is_leaving() {
    let mut claims = Claims::default();
    claims.update(&0, Some(claim(0, true, true)));
    claims.update(&1, Some(claim(1, false, true)));
    assert_eq!(claims.conflict(&0), None);
}

#[test]
fn a_namespace_cannot_take_the_last_ports_from_another() {
    let mut ports = Ports::new(100..=115, 2);
    let names = "abcdefghijklmnopqrst";
    let mut ask = |key: &'static &'static str, count| {
        register(&mut ports, key, key, &[]);
        let requests: Vec<_> = (0..count).map(|at| request(key, &names[at..=at])).collect();
        loop {
            match ports.grant(key, &requests) {
                Err(Shortage::Unreserved) => ports.rotation().reserved(),
                _ if ports.rotation().clone().take() == Err(Shortage::Unreserved) => {
                    ports.rotation().reserved();
                }
                outcome => return (ports.grants(key).len(), outcome),
            }
        }
    };
    assert_eq!(ask(&"greedy", 20), (14, Err(Shortage::OverShare)));
    assert_eq!(ask(&"modest", 2), (2, Ok(())));
    assert_eq!(ask(&"greedy", 14), (14, Ok(())), "it keeps what it has");
    assert_eq!(ask(&"late", 1), (0, Err(Shortage::Exhausted)));
}

#[test]
fn one_more_claim_to_a_contested_object_troubles_none_of_the_others() {
    let mut claims = Claims::default();
    let mut claim = |number: i64| {
        let claim = Claim {
            uid: "".into(),
            created: number,
            wants: ["web"].into(),
            holds: [].into(),
        };
        claims.update(&number, Some(claim)).len()
    };
    assert_eq!((1..=100).map(&mut claim).sum::<usize>(), 0);
    assert_eq!(claim(0), 100, "an older one changes everyone's rival");
}
