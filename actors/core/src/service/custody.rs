//! Which objects an ElastiService takes into its custody, and when it hands them back.
//!
//! Nothing new is taken until what was managed before has been woken and handed back. Otherwise an
//! edit of `spec.service` would leave the former workload asleep, with nothing to wake it.

use super::{
    snapshot::{Mode, Names, Snapshot},
    template,
};

/// What an ElastiService has to do with the objects that it manages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Duty {
    /// Put the workload to sleep and wake it.
    Manage,
    /// Change nothing, and tell when the workload would have slept.
    Observe,
    /// Wake the workload, and remove what we added.
    HandBack,
    /// Nothing, because it manages none.
    Nothing,
}

/// What becomes of the set of managed objects.
pub(crate) enum Custody {
    /// The set stays as it is.
    Keep(Duty),
    /// The set becomes the set that the spec names.
    Take,
    /// The set is dropped without being handed back.
    Abandon,
}

/// `is_observing` says that the managed objects were taken for a dry run.
pub(crate) fn custody(snapshot: &Snapshot, is_observing: bool) -> Custody {
    let managed = snapshot.managed.as_ref().map(|managed| &managed.names);

    // The workload goes too, and so may our Role. Handing it back would only delay the deletion.
    if snapshot.metadata.namespace_terminating {
        return match managed {
            Some(_) => Custody::Abandon,
            None => Custody::Keep(Duty::Nothing),
        };
    }

    // A spec that cannot be decoded changes nothing about what is managed.
    let wanted = snapshot
        .spec
        .names
        .as_ref()
        .or(managed)
        .filter(|_| may_manage(snapshot));

    // The finalizer is added before anything else is changed, and is removed last.
    let may_have_changes = !is_observing || snapshot.metadata.has_finalizer;
    let is_dry_run = snapshot.spec.mode == Mode::DryRun;

    match (managed, wanted) {
        (None, None) => Custody::Keep(Duty::Nothing),
        (None, Some(_)) if is_dry_run && snapshot.metadata.has_finalizer => {
            Custody::Keep(Duty::Nothing)
        }
        (Some(_), _) if !may_have_changes && managed != wanted => Custody::Abandon,
        (Some(_), _) if is_dry_run && may_have_changes => Custody::Keep(Duty::HandBack),
        (Some(_), _) if is_dry_run => Custody::Keep(Duty::Observe),
        (None, Some(_)) => Custody::Take,
        (Some(managed), Some(wanted)) if managed == wanted => Custody::Keep(Duty::Manage),
        (Some(managed), Some(wanted)) if only_adds(managed, wanted) => Custody::Take,
        (Some(_), _) => Custody::Keep(Duty::HandBack),
    }
}

/// Whether only the workload is being handed back, because the spec still names the same Services.
/// Our slices then stay, and go on holding callers for the next workload.
pub(crate) fn services_stay(snapshot: &Snapshot, managed: &Names) -> bool {
    let wanted = snapshot.spec.names.as_ref();
    may_manage(snapshot)
        && snapshot.spec.mode != Mode::DryRun
        && wanted.is_some_and(|wanted| wanted.services == managed.services)
}

fn may_manage(snapshot: &Snapshot) -> bool {
    !snapshot.metadata.deleting
        && !snapshot.installation.releasing
        && snapshot.spec.mode != Mode::Paused
        && snapshot.rival.is_none()
        && snapshot.no_room.is_none()
        && template::allows_custody(snapshot)
}

/// Naming a further Service, or a ScaledObject where there was none, leaves nothing behind. So it
/// needs no wake.
fn only_adds(managed: &Names, wanted: &Names) -> bool {
    let mut services = managed.services.iter();
    services.all(|service| wanted.services.contains(service))
        && managed.target == wanted.target
        && (managed.scaled_object.is_none() || managed.scaled_object == wanted.scaled_object)
}
