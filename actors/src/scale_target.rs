//! The kinds of workload, behind one interface: [`Target`].

mod interface;
mod keda;
mod scalable;
mod watches;

pub(crate) use interface::{Target, TargetChange, TargetClients, TargetState};
pub(crate) use watches::{KindWatches, TargetWatches};

use crate::kubeelasti::InheritedPause;
use elasti_crds::Managed;
use elasti_watch::{Key, Listener};
use std::rc::Rc;

/// Subscribes to the workload that `managed` names, in the namespace of `owner`.
///
/// It returns nothing if the registry has not provided the watches for it yet.
pub(crate) fn open(
    owner: &Key,
    managed: &Managed,
    watches: &TargetWatches,
    inherited_pause: InheritedPause,
    listener: &Rc<dyn Listener>,
) -> Option<Box<dyn Target>> {
    let reference = &managed.scale_target_ref;
    let workload = scalable::Scalable::new(
        owner.sibling(&reference.name),
        watches.workloads(reference)?,
        listener,
    );

    Some(match &managed.scaled_object {
        None => Box::new(workload),
        Some(name) => {
            let watch = watches.scaled_objects()?;
            Box::new(keda::WithKeda::new(
                workload,
                owner.sibling(name),
                watch,
                inherited_pause,
                listener,
            ))
        }
    })
}
