//! When the objects of `spec.template` are written, and what their state means for the rest.

pub use super::snapshot::template::{Fingerprint, History, ObjectNames, Outcome, Try};

use super::{
    snapshot::{Mode, RunState, Snapshot, template::Run},
    state::State,
    status::problem::Problem,
    step::Step,
};
use crate::time::Timer;

use std::time::Duration;

/// The longest pause before a missing object is made again. Callers wait or are refused meanwhile.
const PAUSE_WHILE_MISSING: Duration = Duration::from_secs(1);
/// How long proxies may go on sending callers to the former pods.
const PROXY_LAG: Duration = Duration::from_secs(5);

/// How [`Step::ApplyTemplate`] is to be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TemplateWrite {
    /// The replicas of a Deployment that has to be created.
    pub replicas: i32,
    /// What becomes of the objects of the names that the spec had before.
    pub former_objects: FormerObjects,
}

/// What a try does about the objects of the names that the spec had before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FormerObjects {
    /// There are none.
    None,
    /// There may be some, and callers may still be on their way to them.
    Keep,
    /// The objects are deleted, unless callers depend on their pods.
    Delete,
}

/// The write that the template needs now, if any.
pub(crate) fn step(snapshot: &Snapshot, timer: &mut Timer) -> Option<Step> {
    if !snapshot.template.is_enabled || snapshot.metadata.namespace_terminating {
        return None;
    }
    if !is_set(snapshot) {
        // A write that cannot be made must not block a deletion for ever.
        let mut retries = snapshot.writes.retrying.iter();
        let has_failed =
            retries.any(|retry| retry.step == Step::DisownObjects && retry.error.is_some());
        let gives_up = has_failed && snapshot.metadata.deleting;
        return (may_own_objects(snapshot) && !gives_up).then_some(Step::DisownObjects);
    }
    let is_wanted = snapshot.template.is_in_spec && may_apply(snapshot);
    (is_wanted && is_due(snapshot, timer)).then_some(Step::ApplyTemplate)
}

pub(crate) fn write(snapshot: &Snapshot, state: &State) -> TemplateWrite {
    let run = current_run(snapshot);
    // Until the former names have been handed back, callers may be held at the former Service.
    let replaced_at = run
        .and_then(|run| run.replaced_at)
        .filter(|_| manages_named_objects(snapshot));
    let starts_stopped = state.was_asleep || snapshot.spec.mode == Mode::Down;
    TemplateWrite {
        replicas: if starts_stopped {
            0
        } else {
            snapshot.spec.min_replicas
        },
        former_objects: if run.is_some_and(|run| run.last.outcome == Outcome::Applied) {
            FormerObjects::None
        } else if replaced_at.is_some_and(|at| snapshot.now >= at + PROXY_LAG) {
            FormerObjects::Delete
        } else {
            FormerObjects::Keep
        },
    }
}

/// A new spec is tried at once. It is tried again, after a pause, for as long as the objects differ from it.
fn is_due(snapshot: &Snapshot, timer: &mut Timer) -> bool {
    let Some(run) = current_run(snapshot) else {
        return true;
    };
    if run.last.outcome != Outcome::Applied {
        return timer.has_passed(run.ended_at + run.pause);
    }
    let watched = snapshot
        .managed
        .as_ref()
        .filter(|managed| managed.synced && manages_named_objects(snapshot));
    let Some(managed) = watched.filter(|_| snapshot.template.fingerprint != run.last.fingerprint)
    else {
        return false;
    };
    let pause = match snapshot.template.lacks_service || managed.workload.state == RunState::Missing
    {
        true => run.pause.min(PAUSE_WHILE_MISSING),
        false => run.pause,
    };
    timer.has_passed(run.ended_at + pause)
}

/// The tries for the present spec.
fn current_run<'a>(snapshot: &Snapshot<'a>) -> Option<&'a Run> {
    let run = snapshot.template.history?.run.as_ref()?;
    (run.last.fingerprint.generation == snapshot.template.fingerprint.generation).then_some(run)
}

/// How the last try for the objects that the spec names has ended.
fn outcome<'a>(snapshot: &Snapshot<'a>) -> Option<&'a Outcome> {
    let last = &snapshot.template.history?.run.as_ref()?.last;
    (last.objects == snapshot.spec.names.as_ref().map(ObjectNames::of)).then_some(&last.outcome)
}

fn manages_named_objects(snapshot: &Snapshot) -> bool {
    let managed = snapshot.managed.as_ref();
    managed.is_some_and(|managed| snapshot.spec.names.as_ref() == Some(&managed.names))
}

fn may_own_objects(snapshot: &Snapshot) -> bool {
    snapshot
        .template
        .history
        .is_some_and(History::may_own_objects)
}

/// A spec that cannot be read has not lost its template.
fn is_set(snapshot: &Snapshot) -> bool {
    snapshot.template.is_in_spec || (snapshot.spec.names.is_none() && may_own_objects(snapshot))
}

fn may_apply(snapshot: &Snapshot) -> bool {
    !snapshot.metadata.deleting
        && snapshot.spec.mode != Mode::Paused
        && snapshot.rival.is_none()
        && snapshot.no_room.is_none()
}

/// Whether the objects that the spec names may be managed. To scale someone else's Deployment would
/// be to change it, so they are not taken until they are known to be the template's.
pub(crate) fn allows_custody(snapshot: &Snapshot) -> bool {
    if !is_set(snapshot) {
        return true;
    }
    match outcome(snapshot) {
        Some(Outcome::Foreign { .. }) => false,
        Some(_) => true,
        None => snapshot.managed.as_ref().is_some_and(|managed| {
            let named = snapshot.spec.names.as_ref();
            named.is_none_or(|named| ObjectNames::of(named) == ObjectNames::of(&managed.names))
        }),
    }
}

/// Whether the garbage collector is about to delete the workload, so that a wake would be for nothing.
pub(crate) fn workload_goes_too(snapshot: &Snapshot) -> bool {
    let is_collected = snapshot.metadata.deleting && !snapshot.metadata.orphans_dependents;
    let owns_workload = snapshot
        .template
        .fingerprint
        .deployment_generation
        .is_some();
    is_collected && is_set(snapshot) && owns_workload
}

/// What needs fixing about the template.
pub(crate) fn problem<'a>(snapshot: &Snapshot<'a>) -> Option<Problem<'a>> {
    if !is_set(snapshot) || !may_apply(snapshot) {
        return None;
    }
    if !snapshot.template.is_enabled {
        return Some(Problem::TemplatesDisabled);
    }
    match outcome(snapshot)? {
        Outcome::Applied | Outcome::Waiting | Outcome::Replacing { awaits_pods: false } => None,
        Outcome::Replacing { awaits_pods: true } => Some(Problem::ReplacingObjects),
        Outcome::Foreign { kind, name } => Some(Problem::NotOurs { kind, name }),
        Outcome::NoPolicy => Some(Problem::NoTemplatePolicy),
        Outcome::NotAdmitted => Some(Problem::TemplateNotAdmitted),
        Outcome::Refused(why) => Some(Problem::TemplateRefused { why }),
    }
}

/// Whether the workload has to be up, so that it can take over from the one that the spec named before.
pub(crate) fn is_taking_over(snapshot: &Snapshot) -> bool {
    outcome(snapshot) == Some(&Outcome::Replacing { awaits_pods: true })
}

/// Whether an object that is missing is about to be created.
pub(crate) fn will_create(snapshot: &Snapshot) -> bool {
    is_set(snapshot)
        && may_apply(snapshot)
        && (problem(snapshot).is_none() || is_taking_over(snapshot))
}
