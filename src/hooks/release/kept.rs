//! What an installation will still serve after an upgrade.

use crate::installation::Installation;
use clap::Args;
use elasti_actors::{Recipe, is_builtin};
use elasti_crds::{ScaleTargetRef, names::is_api_version};
use kube::{core::GroupVersion, discovery};
use serde::Deserialize;

/// With either flag, only what the upgrade drops is released. The chart runs that before an upgrade.
#[derive(Args)]
pub struct Kept {
    /// Leave these namespaces as they are, separated by commas
    #[arg(long = "except", value_name = "LIST", value_delimiter = ',')]
    kept_namespaces: Option<Vec<String>>,
    /// Leave Deployments, StatefulSets, Rollouts and these kinds as they are. The chart writes it
    #[arg(long = "except-kinds", value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Kinds>(text))]
    kinds: Option<Kinds>,
}

/// The Helm values that say which kinds of workload the operator may stop and start.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kinds {
    cron_jobs: bool,
    sleep_recipes: Vec<Recipe>,
    extra_scale_targets: Vec<ScaledKind>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScaledKind {
    api_group: Option<String>,
    resource: String,
}

impl Kept {
    pub(super) fn is_given(&self) -> bool {
        self.kept_namespaces.is_some() || self.kinds.is_some()
    }

    pub(super) fn has_namespace(&self, installation: &Installation, namespace: &str) -> bool {
        let is_listed = |kept: &Vec<String>| kept.iter().any(|kept| kept.trim() == namespace);
        namespace == installation.namespace || self.kept_namespaces.as_ref().is_none_or(is_listed)
    }

    /// Whether the next operator could undo a sleep of this kind of workload, which the running one
    /// has begun with these `recipes`.
    pub(super) async fn has_kind(
        &self,
        installation: &Installation,
        recipes: &[Recipe],
        target: &ScaleTargetRef,
    ) -> bool {
        let Some(kinds) = &self.kinds else {
            return true;
        };
        let [before, after] = [recipes, &kinds.sleep_recipes]
            .map(|all| all.iter().find(|recipe| recipe.is_for(target)));
        if before.is_some() || after.is_some() {
            before == after
        } else if Recipe::cron_job().is_for(target) {
            kinds.cron_jobs
        } else {
            is_builtin(target) || kinds.scales(installation, target).await
        }
    }
}

impl Kinds {
    /// A kind that cannot be looked up counts as dropped, since a needless wake loses nothing.
    async fn scales(&self, installation: &Installation, target: &ScaleTargetRef) -> bool {
        // A tenant can write a status, and this goes into an address.
        let (true, Ok(version)) = (
            is_api_version(&target.api_version),
            target.api_version.parse::<GroupVersion>(),
        ) else {
            return false;
        };
        let found =
            discovery::pinned_kind(&installation.client, &version.with_kind(&target.kind)).await;
        found.is_ok_and(|(resource, _)| {
            let mut allowed = self.extra_scale_targets.iter();
            allowed.any(|kind| {
                kind.api_group.as_deref().unwrap_or_default() == resource.group
                    && kind.resource == resource.plural
            })
        })
    }
}
