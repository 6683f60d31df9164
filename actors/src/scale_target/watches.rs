//! Shares the watches on workloads and autoscalers. Each runs while some ElastiService needs it.

use crate::names::builtin_kind;
use elasti_crds::{Managed, ScaleTargetRef};
use elasti_watch::{Hpa, KindWatch, ScaledObject, Scope, Workload};
use kube::core::{ApiResource, GroupVersion};
use std::rc::{Rc, Weak};

/// The watch on one kind of workload.
pub(crate) struct WorkloadKind {
    api_version: String,
    kind: String,
    /// Its `spec.replicas` is the count that its scale subresource sets.
    pub(super) is_builtin: bool,
    pub(super) watch: KindWatch<Workload>,
}

impl WorkloadKind {
    fn start(scope: &Scope, target: &ScaleTargetRef) -> Self {
        let version = target.api_version.parse();
        let kind = version
            .unwrap_or_else(|_| GroupVersion::gv("", &target.api_version))
            .with_kind(&target.kind);
        let builtin = builtin_kind(target);
        Self {
            api_version: target.api_version.clone(),
            kind: target.kind.clone(),
            is_builtin: builtin.is_some(),
            watch: match builtin {
                Some(builtin) => KindWatch::workloads(
                    scope,
                    ApiResource::from_gvk_with_plural(&kind, builtin.plural),
                ),
                None => KindWatch::discovered_workloads(scope, kind),
            },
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
    pub(super) fn workloads(&self, target: &ScaleTargetRef) -> Option<Rc<WorkloadKind>> {
        self.workloads
            .iter()
            .find(|kind| kind.includes(target))
            .cloned()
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
    workloads: Vec<Weak<WorkloadKind>>,
    scaled_objects: Weak<KindWatch<ScaledObject>>,
    hpas: Weak<KindWatch<Hpa>>,
}

impl KindWatches {
    pub(crate) fn new(scope: Scope) -> Self {
        Self {
            scope,
            workloads: Vec::new(),
            scaled_objects: Weak::new(),
            hpas: Weak::new(),
        }
    }

    /// Adds the watch on a workload's kind to `watches`.
    pub(crate) fn add_workload(&mut self, watches: &mut TargetWatches, target: &ScaleTargetRef) {
        if watches.workloads(target).is_some() {
            return;
        }
        let running = self
            .workloads
            .iter()
            .filter_map(Weak::upgrade)
            .find(|kind| kind.includes(target));
        let kind = running.unwrap_or_else(|| {
            let kind = Rc::new(WorkloadKind::start(&self.scope, target));
            self.workloads.retain(|earlier| earlier.strong_count() > 0);
            self.workloads.push(Rc::downgrade(&kind));
            kind
        });
        watches.workloads.reserve_exact(1);
        watches.workloads.push(kind);
    }

    /// Adds the watches on a workload's kind and on its ScaledObject, if it has one.
    pub(crate) fn add_managed(&mut self, watches: &mut TargetWatches, managed: &Managed) {
        self.add_workload(watches, &managed.scale_target_ref);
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

fn share<T>(slot: &mut Weak<T>, start: impl FnOnce() -> T) -> Rc<T> {
    let watch = slot.upgrade().unwrap_or_else(|| Rc::new(start()));
    *slot = Rc::downgrade(&watch);
    watch
}
