//! Deletes the ElastiServices of a group that has gone, which hands their workloads back.
//!
//! The garbage collector does so too, unless the deletion orphans them. With no group, nothing
//! would then wake a member that has no Service.

use crate::{
    cluster::{Identity, group},
    group::Inputs,
};
use elasti_watch::{ChangedKeys, ElastiService, task::Task};
use std::{rc::Rc, time::Duration};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

const PAUSE: Duration = Duration::from_secs(2);
/// A sweep is short, since a group of the same name may be made while it runs.
const DELETIONS_PER_SWEEP: usize = 32;

pub(super) fn start(inputs: Rc<Inputs>) -> Task {
    Task::supervised("orphans", move |_| run(inputs.clone()))
}

async fn run(inputs: Rc<Inputs>) {
    let has_changed = Rc::new(Notify::new());
    let changes = ChangedKeys::new(has_changed.clone());
    inputs.groups.subscribe_to_all(&changes);
    loop {
        sleep(PAUSE).await;
        changes.take();
        if !inputs.watches.is_synced() {
            continue;
        }
        let orphans = orphans(&inputs);
        if orphans.is_empty() {
            // Nothing announces that a failed watch works again.
            let _ = timeout(inputs.config.resync, has_changed.notified()).await;
        }
        for orphan in orphans {
            let client = &inputs.api.client;
            if let Err(error) = group::delete(client, ElastiService::resource(), &orphan).await {
                tracing::warn!(elastiservice = %orphan.key, %error, "cannot delete a member of a group that has gone");
            }
        }
    }
}

fn orphans(inputs: &Inputs) -> Vec<Identity> {
    let groups = &inputs.groups;
    let all = inputs.watches.elasti_services.all().into_iter();
    let orphans = all.filter_map(|(key, object)| {
        let group = key.sibling(object.group.as_ref().filter(|_| !object.deleting)?);
        let health = groups
            .get(&group)
            .is_none()
            .then(|| groups.health(key.namespace()))?;
        let uid = object.uid.clone();
        (health.is_current() && !health.is_partial).then_some(Identity { key, uid })
    });
    orphans.take(DELETIONS_PER_SWEEP).collect()
}
