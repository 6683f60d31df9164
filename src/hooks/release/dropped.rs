//! Has the running operator wake the workloads that an upgrade is about to drop.

use super::{is_managed, kept::Kept};
use crate::{connect, fatal::Fatal, installation::Installation};
use elasti_actors::Recipe;
use elasti_crds::{AWAKE_UNTIL, ElastiService, Phase};
use elasti_watch::{CacheBudget, Key, Watches, text::root_cause};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use std::{collections::BTreeSet, time::Duration};
use tokio::time::{Instant, sleep};

/// How long the workloads are kept awake, if the upgrade goes no further.
const HOLD: Duration = Duration::from_mins(10);
/// How long their pods are waited for. One that takes longer is waited for again, as in any release.
const WAKE_TIME: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(250);

/// Returns the ElastiServices that are `served`, manage a workload, and are not `kept`.
pub(super) async fn wake(
    installation: &Installation,
    served: &str,
    recipes: &[Recipe],
    kept: &Kept,
) -> Result<BTreeSet<Key>, Fatal> {
    let Installation {
        client, namespace, ..
    } = installation;
    let scope = connect::scope(client.clone(), served, namespace, CacheBudget::unlimited());
    let watches = Watches::start(&scope);
    let objects = &watches.elasti_services;
    while !objects.is_synced() && !objects.kind_is_unknown() {
        if Instant::now() >= installation.deadline {
            return Err(Fatal(
                "ElastiServices cannot be listed; check your permissions".into(),
            ));
        }
        sleep(POLL).await;
    }

    let mut dropped = BTreeSet::new();
    for (key, object) in objects
        .all()
        .into_iter()
        .filter(|(_, object)| is_managed(object))
    {
        // Without our finalizer nothing has been changed, as for a kind that is forbidden already.
        let changed = object
            .status
            .managed
            .as_ref()
            .filter(|_| object.our_finalizer.is_some());
        let is_kind_kept = match changed {
            Some(managed) => {
                kept.has_kind(installation, recipes, &managed.scale_target_ref)
                    .await
            }
            None => true,
        };
        if !is_kind_kept || !kept.has_namespace(installation, key.namespace()) {
            dropped.insert(key);
        }
    }
    for key in &dropped {
        hold_awake(installation, key).await?;
    }

    let give_up_at = Instant::now() + WAKE_TIME;
    let is_down = |key: &Key| {
        let phase = objects.get(key).and_then(|object| object.status.phase);
        phase.is_some_and(Phase::is_proxied)
    };
    while dropped.iter().any(is_down) && Instant::now() < give_up_at {
        sleep(POLL).await;
    }
    Ok(dropped)
}

async fn hold_awake(installation: &Installation, key: &Key) -> Result<(), Fatal> {
    let until = format!("{:.0}", Timestamp::now() + HOLD);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {AWAKE_UNTIL: until}}}));
    let api = Api::<ElastiService>::namespaced(installation.client.clone(), key.namespace());
    match api
        .patch_metadata(key.name(), &PatchParams::default(), &patch)
        .await
    {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        Err(error) => Err(Fatal(format!("cannot wake {key}: {}", root_cause(&error)))),
    }
}
