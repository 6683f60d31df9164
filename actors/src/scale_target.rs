//! The kinds of workload, behind one interface: [`Target`].

mod interface;
mod keda;
mod scalable;
mod switched;
mod watches;

pub(crate) use interface::{PodSource, Target, TargetChange, TargetClients, TargetState};
pub(crate) use watches::{KindWatches, TargetWatches};

use elasti_core::keda::InheritedPause;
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
    let (key, kind) = (
        owner.sibling(&reference.name),
        watches.workloads(reference)?,
    );
    let workload: Box<dyn Target> = match kind.recipe.clone() {
        Some(recipe) => Box::new(switched::Switched::new(key, kind, recipe, listener)),
        None => Box::new(scalable::Scalable::new(key, kind, listener)),
    };

    Some(match &managed.scaled_object {
        None => workload,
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
