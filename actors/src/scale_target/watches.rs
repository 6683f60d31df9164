//! Shares the watches on workloads and autoscalers. Each runs while some ElastiService needs it.

use crate::spec::{names::builtin_kind, recipe::Recipe};
use elasti_crds::{Managed, ScaleTargetRef, names::is_api_version};
use elasti_watch::{
    ActiveJob, Fault, Feed, Hpa, KindWatch, ScaledObject, Scope, Switch, Workload, read::Field,
};
use kube::core::{ApiResource, GroupVersion};
use std::{
    collections::HashMap,
    rc::{Rc, Weak},
};

/// The most kinds that one namespace may name, besides the built-in ones. Each is looked for in
/// the API again and again until it is found.
const MAX_CUSTOM_KINDS: usize = 8;

/// The watch on one kind of workload.
pub(crate) struct WorkloadKind {
    api_version: String,
    kind: String,
    /// The kind's `spec.replicas` is the count that its scale subresource sets.
    pub(super) is_builtin: bool,
    /// How it sleeps, if not by its scale subresource.
    pub(crate) recipe: Option<Rc<WatchedRecipe>>,
    pub(crate) watch: KindWatch<Workload>,
    /// For CronJobs: the watch on their Jobs.
    pub(super) jobs: Option<KindWatch<ActiveJob>>,
}

/// A recipe, and the fields that have to be watched for it.
pub(crate) struct WatchedRecipe {
    pub(super) recipe: Recipe,
    pub(super) shape: &'static [Field],
}

impl WorkloadKind {
    fn start(scope: &Scope, target: &ScaleTargetRef, recipe: Option<Rc<WatchedRecipe>>) -> Self {
        let version = target.api_version.parse();
        let kind = version
            .unwrap_or_else(|_| GroupVersion::gv("", &target.api_version))
            .with_kind(&target.kind);
        let builtin = builtin_kind(target);
        Self {
            api_version: target.api_version.clone(),
            kind: target.kind.clone(),
            is_builtin: builtin.is_some(),
            recipe: recipe.clone(),
            jobs: Recipe::cron_job()
                .is_for(target)
                .then(|| KindWatch::active_jobs(scope)),
            watch: match (recipe, builtin) {
                (Some(watched), _) => KindWatch::switched_workloads(
                    scope,
                    ApiResource::from_gvk_with_plural(&kind, &watched.recipe.resource),
                    watched.shape,
                ),
                (None, Some(builtin)) => KindWatch::workloads(
                    scope,
                    ApiResource::from_gvk_with_plural(&kind, builtin.plural),
                ),
                (None, None) if is_api_version(&target.api_version) => {
                    KindWatch::discovered_workloads(scope, kind)
                }
                (None, None) => KindWatch::refused(scope, Fault::UnknownKind),
            },
        }
    }

    fn over_limit(scope: &Scope, target: &ScaleTargetRef) -> Self {
        let why = format!(
            "its namespace is over the limit of {MAX_CUSTOM_KINDS} custom kinds of workload; name fewer"
        );
        Self {
            api_version: target.api_version.clone(),
            kind: target.kind.clone(),
            is_builtin: false,
            recipe: None,
            jobs: None,
            watch: KindWatch::refused(scope, Fault::Other(why.into())),
        }
    }

    fn includes(&self, target: &ScaleTargetRef) -> bool {
        self.api_version == target.api_version && self.kind == target.kind
    }
}

/// The watches that one ElastiService needs. They run for as long as this is kept.
#[derive(Default)]
pub(crate) struct TargetWatches {
    workloads: Vec<Rc<WorkloadKind>>,
    scaled_objects: Option<Rc<KindWatch<ScaledObject>>>,
    hpas: Option<Rc<KindWatch<Hpa>>>,
}

impl TargetWatches {
    pub(crate) fn workloads(&self, target: &ScaleTargetRef) -> Option<Rc<WorkloadKind>> {
        self.workloads
            .iter()
            .find(|kind| kind.includes(target))
            .cloned()
    }

    /// The feeds of its kinds of workload.
    pub(crate) fn workload_feeds(&self) -> impl Iterator<Item = &Rc<Feed<Workload>>> {
        self.workloads.iter().map(|kind| kind.watch.feed())
    }

    pub(super) fn scaled_objects(&self) -> Option<Rc<KindWatch<ScaledObject>>> {
        self.scaled_objects.clone()
    }

    pub(crate) fn hpas(&self) -> Option<&Rc<KindWatch<Hpa>>> {
        self.hpas.as_ref()
    }
}

/// Two are equal if they have the very same watches.
impl PartialEq for TargetWatches {
    fn eq(&self, other: &Self) -> bool {
        self.workloads
            .iter()
            .map(Rc::as_ptr)
            .eq(other.workloads.iter().map(Rc::as_ptr))
            && self.scaled_objects.as_ref().map(Rc::as_ptr)
                == other.scaled_objects.as_ref().map(Rc::as_ptr)
            && self.hpas.as_ref().map(Rc::as_ptr) == other.hpas.as_ref().map(Rc::as_ptr)
    }
}

/// Finds the running watch on a kind, or starts one. The registry owns it.
pub(crate) struct KindWatches {
    scope: Scope,

    recipes: Vec<Rc<WatchedRecipe>>,
    workloads: Vec<Weak<WorkloadKind>>,
    /// The custom kinds that each namespace has named.
    custom_kinds: HashMap<Box<str>, Vec<Weak<WorkloadKind>>>,
    refused: Vec<Weak<WorkloadKind>>,
    scaled_objects: Weak<KindWatch<ScaledObject>>,
    hpas: Weak<KindWatch<Hpa>>,
}

impl KindWatches {
    pub(crate) fn new(scope: Scope, recipes: &[Recipe]) -> Self {
        let watched = |recipe: Recipe| {
            let shape = Switch::shape(&recipe.sleep);
            Rc::new(WatchedRecipe { recipe, shape })
        };
        let recipes = recipes.iter().cloned().chain([Recipe::cron_job()]);
        Self {
            scope,
            recipes: recipes.map(watched).collect(),
            workloads: Vec::new(),
            custom_kinds: HashMap::new(),
            refused: Vec::new(),
            scaled_objects: Weak::new(),
            hpas: Weak::new(),
        }
    }

    /// Adds the watch on a workload's kind to `watches`.
    pub(crate) fn add_workload(
        &mut self,
        watches: &mut TargetWatches,
        namespace: &str,
        target: &ScaleTargetRef,
    ) {
        if watches.workloads(target).is_some() {
            return;
        }
        let kind = if builtin_kind(target).is_some() || self.recipe(target).is_some() {
            self.running_or_new(target)
        } else {
            self.custom_kind(namespace, target)
        };
        watches.workloads.reserve_exact(1);
        watches.workloads.push(kind);
    }

    fn recipe(&self, target: &ScaleTargetRef) -> Option<Rc<WatchedRecipe>> {
        let mut recipes = self.recipes.iter();
        recipes
            .find(|watched| watched.recipe.is_for(target))
            .cloned()
    }

    fn custom_kind(&mut self, namespace: &str, target: &ScaleTargetRef) -> Rc<WorkloadKind> {
        self.custom_kinds.retain(|_, named| {
            named.retain(|kind| kind.strong_count() > 0);
            !named.is_empty()
        });
        let named = self
            .custom_kinds
            .get(namespace)
            .map_or(&[][..], Vec::as_slice);
        if let Some(kind) = find(named, target) {
            return kind;
        }
        if named.len() >= MAX_CUSTOM_KINDS {
            // An assignment that differed each time would make its actor look again each time.
            return find(&self.refused, target).unwrap_or_else(|| {
                let kind = Rc::new(WorkloadKind::over_limit(&self.scope, target));
                self.refused.retain(|earlier| earlier.strong_count() > 0);
                self.refused.push(Rc::downgrade(&kind));
                kind
            });
        }
        let kind = self.running_or_new(target);
        self.custom_kinds
            .entry(namespace.into())
            .or_default()
            .push(Rc::downgrade(&kind));
        kind
    }

    fn running_or_new(&mut self, target: &ScaleTargetRef) -> Rc<WorkloadKind> {
        find(&self.workloads, target).unwrap_or_else(|| {
            let recipe = self.recipe(target);
            let kind = Rc::new(WorkloadKind::start(&self.scope, target, recipe));
            self.workloads.retain(|earlier| earlier.strong_count() > 0);
            self.workloads.push(Rc::downgrade(&kind));
            kind
        })
    }

    /// Adds the watches on a workload's kind and on its ScaledObject, if it has one.
    pub(crate) fn add_managed(
        &mut self,
        watches: &mut TargetWatches,
        namespace: &str,
        managed: &Managed,
    ) {
        self.add_workload(watches, namespace, &managed.scale_target_ref);
        if managed.scaled_object.is_some() {
            watches.scaled_objects = Some(share(&mut self.scaled_objects, || {
                KindWatch::scaled_objects(&self.scope)
            }));
        }
    }

    /// Adds the watch on HorizontalPodAutoscalers.
    pub(crate) fn add_hpas(&mut self, watches: &mut TargetWatches) {
        watches.hpas = Some(share(&mut self.hpas, || KindWatch::hpas(&self.scope)));
    }
}

fn find(kinds: &[Weak<WorkloadKind>], target: &ScaleTargetRef) -> Option<Rc<WorkloadKind>> {
    kinds
        .iter()
        .filter_map(Weak::upgrade)
        .find(|kind| kind.includes(target))
}

fn share<T>(slot: &mut Weak<T>, start: impl FnOnce() -> T) -> Rc<T> {
    let watch = slot.upgrade().unwrap_or_else(|| Rc::new(start()));
    *slot = Rc::downgrade(&watch);
    watch
}
