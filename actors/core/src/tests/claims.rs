//! Which ElastiService gets a contested object, in every short order of events.

use crate::tenancy::claims::{Claim, Claims, Conflict};
use stateright::{Checker, Model, Property};
use std::collections::HashSet;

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
