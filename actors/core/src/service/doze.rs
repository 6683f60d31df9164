//! Dozing: an idle workload keeps its pods, and those give back their requests in place.
//!
//! A dozing pod stays ready and stays in its endpoints, so to the cycle of sleep the workload is Awake.
//! Dozing runs beside that cycle. [`rest`] decides whether to doze, and [`sizing`] what to write to the pods.

pub(crate) mod listing;
pub(crate) mod obstacle;
pub(crate) mod policy;
pub(crate) mod record;
pub(crate) mod resource;
mod rest;
mod sizing;
pub(crate) mod state;

pub use listing::{Footprint, Listing, Pending, Pod, PodSizes, Request};
pub use obstacle::{Note, Obstacle};
pub use policy::{Depth, Policy};
pub use record::FormerRequests;
pub use resource::{Amounts, MAX_REQUESTS, Resource};
pub use sizing::Resize;

use super::{
    custody::Duty, lifecycle::Facts, lifecycle::outcome::Outcome, state::State, step::Step,
};
use crate::{
    application::needs::Rest,
    time::{Time, Timer},
};
use sizing::{Goal, Sizer};
use state::Doze;
use std::time::Duration;

/// How long a record that an earlier actor wrote is kept, although no pod matches it. A backup's pods
/// may be restored after their ElastiService, and that actor's last write may be on its way.
const INHERITED_FOR: Duration = Duration::from_mins(5);

/// The part of a plan that concerns dozing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DozePlan<'a> {
    /// What the plan's [`Step::RecordRequests`] writes.
    pub record: Option<FormerRequests>,
    /// What each of its [`Step::ResizePod`] writes.
    pub resizes: Vec<Resize<'a>>,
    /// When the pods' sizes are next to be listed. Without a time, the listing is dropped.
    pub list_at: Option<Time>,
    /// The pods are meant to be small, so their next caller must be noticed at once.
    pub is_wanted: bool,
    /// A dozing pod has been lost, and the workload is on its way to sleep. The probes and the start of its
    /// replacement would look like use. So the agents are asked only about the pods that a caller can reach.
    pub skips_unready_pods: bool,
    /// What the pods have given back or, in a dry run, would have. It is absent until they have been listed.
    pub given_back: Option<Amounts>,
    /// What the conditions say of it.
    pub(crate) note: Note<'a>,
}

impl DozePlan<'_> {
    /// The record comes after the resizes, since each of those is in the stored one already.
    pub(crate) fn steps(&self) -> impl Iterator<Item = Step> {
        let resizes = self.resizes.iter().map(Resize::step);
        resizes.chain(self.record.as_ref().map(|_| Step::RecordRequests))
    }
}

/// Moves the doze on, after the cycle has come to its `outcome`. Returns what the workload reports of itself too.
pub(crate) fn advance<'a>(
    duty: Duty,
    facts: &Facts<'_, 'a>,
    outcome: &Outcome,
    state: &mut State,
    timer: &mut Timer,
) -> (Rest, DozePlan<'a>) {
    let own = rest::of_workload(duty, facts, outcome, state, timer);
    let goal = rest::goal(duty, own, facts, state);

    let (doze, now) = (&mut state.doze, timer.now());
    doze.wanted_since = match goal {
        Goal::Shrink => doze.wanted_since.or(Some(now)),
        Goal::Keep => doze.wanted_since,
        Goal::Restore | Goal::Forget => None,
    };
    if !doze.is_wanted() {
        doze.quiet.evicted_at = None;
    }
    (own, plan(duty, goal, facts, doze, timer))
}

fn plan<'a>(
    duty: Duty,
    goal: Goal,
    facts: &Facts<'_, 'a>,
    doze: &mut Doze,
    timer: &mut Timer,
) -> DozePlan<'a> {
    let workload = &facts.managed.workload;
    let mut plan = DozePlan {
        is_wanted: doze.is_wanted(),
        skips_unready_pods: doze.has_lost_pod(),
        ..DozePlan::default()
    };
    let is_inherited = workload.former_requests.is_some()
        && !timer.has_passed(
            *doze
                .inherited_until
                .get_or_insert(timer.now() + INHERITED_FOR),
        );
    if workload.former_requests.is_none() {
        doze.inherited_until = Some(Time::ZERO);
    }

    // A CronJob has no pods to resize, and the operator of any other kind with a recipe would undo it.
    let may_shrink = plan.is_wanted && !workload.has_switch;
    if !may_shrink && workload.former_requests.is_none() {
        let is_operated = plan.is_wanted && !facts.has_no_service();
        plan.note.obstacles = [is_operated.then_some(Obstacle::Operated); 2];
        (plan.given_back, doze.is_small) = (Some(Amounts::default()), false);
        return plan;
    }

    let needed_at = doze.wanted_since.max(doze.quiet.pods_changed_at);
    let sizes = workload.pod_sizes;
    let Some((sizes, listing)) = sizes.and_then(|sizes| Some((sizes, sizes.listing()?))) else {
        plan.list_at = Some(sizes.map_or(Time::ZERO, |sizes| sizes.next_listing(needed_at, false)));
        plan.note.obstacles = [sizes.and_then(PodSizes::failure).map(Obstacle::Unlisted); 2];
        plan.note.is_provisional = plan.note.obstacles[0].is_none();
        return plan;
    };

    let is_dry_run = duty == Duty::Observe;
    let is_current = sizes.is_current(needed_at);
    let may_lower = is_dry_run || (is_current && facts.snapshot.metadata.has_finalizer);
    let sizing = Sizer {
        goal: match goal {
            Goal::Shrink | Goal::Keep if !may_shrink => Goal::Restore,
            Goal::Keep if is_dry_run => Goal::Shrink,
            Goal::Shrink if !may_lower => Goal::Keep,
            goal => goal,
        },
        sizes,
        listing,
        record: workload.former_requests,
        footprints: workload.footprints,
        has_data_at_risk: workload.data_risk.is_some()
            && facts.snapshot.spec.discards_data != Some(true),
        keeps_entries: !is_current || (is_inherited && duty != Duty::HandBack),
        awaits_kubelet: duty != Duty::HandBack,
    }
    .plan();

    let given_back = if is_dry_run {
        sizing.planned
    } else {
        sizing.given_back
    };
    doze.is_small = plan.is_wanted && given_back != Amounts::default();
    plan.given_back = Some(given_back);
    plan.note = Note {
        is_dozing: doze.is_small,
        ..sizing.note
    };
    let is_settled = sizing.is_settled && plan.is_wanted;
    plan.list_at = Some(sizes.next_listing(needed_at, is_settled));
    if !is_dry_run {
        if !sizing.resizes.is_empty() {
            doze.inherited_until = Some(Time::ZERO);
        }
        (plan.resizes, plan.record) = (sizing.resizes, sizing.record);
    }
    plan
}
