//! When the objects of `spec.template` are written, and what their state means for the rest.

use crate::{
    problem::Problem,
    snapshot::{Mode, Snapshot, Template, TemplateResult},
    step::Step,
};

/// The write that the template needs now, if any.
pub(crate) fn step(snapshot: &Snapshot) -> Option<Step> {
    let template = &snapshot.template;
    if !template.is_enabled || snapshot.metadata.namespace_terminating {
        return None;
    }
    if !template.is_set {
        // A write that cannot be made must not block a deletion for ever.
        let mut retries = snapshot.writes.retrying.iter();
        let has_failed = retries.any(|own| own.step == Step::DisownObjects && own.error.is_some());
        let gives_up = has_failed && snapshot.metadata.deleting;
        return (template.may_own_objects && !gives_up).then_some(Step::DisownObjects);
    }
    (template.is_due && may_apply(snapshot)).then_some(Step::ApplyTemplate)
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
    let Template { is_set, result, .. } = snapshot.template;
    let managed = snapshot.managed.as_ref().map(|managed| &managed.names);
    let is_managed = managed.is_some_and(|own| {
        snapshot.spec.names.as_ref().is_none_or(|named| {
            own.target == named.target && own.services.first() == named.services.first()
        })
    });
    match result {
        _ if !is_set => true,
        Some(TemplateResult::Foreign { .. }) => false,
        Some(_) => true,
        None => is_managed,
    }
}

/// Whether the garbage collector is about to delete the workload, so that a wake would be for nothing.
pub(crate) fn workload_goes_too(snapshot: &Snapshot) -> bool {
    let (metadata, template) = (&snapshot.metadata, &snapshot.template);
    let is_collected = metadata.deleting && !metadata.orphans_dependents;
    is_collected && template.is_set && template.owns_workload
}

/// What needs fixing about the template.
pub(crate) fn problem<'a>(snapshot: &Snapshot<'a>) -> Option<Problem<'a>> {
    let template = &snapshot.template;
    if !template.is_set || !may_apply(snapshot) {
        return None;
    }
    match template.result {
        _ if !template.is_enabled => Some(Problem::TemplatesDisabled),
        Some(TemplateResult::Replacing { awaits_pods: true }) => Some(Problem::ReplacingObjects),
        None
        | Some(
            TemplateResult::Applied | TemplateResult::Waiting | TemplateResult::Replacing { .. },
        ) => None,
        Some(TemplateResult::Foreign { kind, name }) => Some(Problem::NotOurs { kind, name }),
        Some(TemplateResult::NoPolicy) => Some(Problem::NoTemplatePolicy),
        Some(TemplateResult::NotAdmitted) => Some(Problem::TemplateNotAdmitted),
        Some(TemplateResult::Refused { why }) => Some(Problem::TemplateRefused { why }),
    }
}

/// Whether the workload has to be up, so that it can take over from the one that the spec named before.
pub(crate) fn is_taking_over(snapshot: &Snapshot) -> bool {
    snapshot.template.result == Some(TemplateResult::Replacing { awaits_pods: true })
}

/// Whether an object that is missing is about to be created.
pub(crate) fn will_create(snapshot: &Snapshot) -> bool {
    let template = &snapshot.template;
    template.is_set
        && may_apply(snapshot)
        && (problem(snapshot).is_none() || is_taking_over(snapshot))
}
