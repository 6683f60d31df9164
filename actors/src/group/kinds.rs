//! The kinds of workload that groups take.

use crate::spec::{names::BUILTIN_KINDS, recipe::Recipe};
use elasti_crds::ScaleTargetRef;
use elasti_watch::{
    Scope, Switch,
    survey::{Survey, WorkloadKind},
};
use kube::core::{ApiResource, GroupVersion};

pub(super) struct Kinds {
    watched: Vec<WorkloadKind>,
    recipes: Vec<Recipe>,
}

impl Kinds {
    /// The built-in kinds, those of the administrator's recipes, and perhaps CronJobs.
    pub(super) fn new(recipes: &[Recipe], cron_jobs: bool) -> Self {
        let resource = |api_version: &str, kind: &str, plural: &str| {
            let version: GroupVersion = api_version.parse().ok()?;
            Some(ApiResource::from_gvk_with_plural(
                &version.with_kind(kind),
                plural,
            ))
        };
        let recipes: Vec<_> = recipes
            .iter()
            .cloned()
            .chain(cron_jobs.then(Recipe::cron_job))
            .collect();
        let scalable = BUILTIN_KINDS.iter().filter_map(|builtin| {
            Some(WorkloadKind {
                resource: resource(builtin.api_version, builtin.kind, builtin.plural)?,
                switch_shape: None,
            })
        });
        let switched = recipes.iter().filter_map(|recipe| {
            Some(WorkloadKind {
                resource: resource(&recipe.api_version, &recipe.kind, &recipe.resource)?,
                switch_shape: Some(Switch::shape_for_groups(&recipe.sleep)),
            })
        });
        Self {
            watched: scalable.chain(switched).collect(),
            recipes,
        }
    }

    pub(super) fn start_survey(&self, scope: &Scope) -> Survey {
        Survey::start(scope, &self.watched)
    }

    pub(super) fn includes(&self, target: &ScaleTargetRef) -> bool {
        let mut watched = self.watched.iter().map(|kind| &kind.resource);
        watched.any(|kind| kind.api_version == target.api_version && kind.kind == target.kind)
    }

    pub(super) fn has_name(&self, kind: &str) -> bool {
        self.watched
            .iter()
            .any(|watched| watched.resource.kind == kind)
    }

    pub(super) fn recipe(&self, kind: &ApiResource) -> Option<&Recipe> {
        let mut recipes = self.recipes.iter();
        recipes.find(|recipe| recipe.api_version == kind.api_version && recipe.kind == kind.kind)
    }
}
