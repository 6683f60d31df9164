//! Subscriptions to the objects in our care, with our own writes laid over them until the watches catch up.

use crate::{
    cluster::Scale,
    informer::{Fault, Key, Listener, Service, Slice, Subscription},
    operator::Shared,
    target::{Kind, ScaledObject, Workload},
};
use elasti_core::{Keda, Target};
use elasti_crds::{Managed, names};
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// A slice that a working watch has not shown after this long was deleted before it could.
const SLICE_LAG: Duration = Duration::from_secs(5);

pub(super) struct View {
    pub(super) managed: Managed,
    /// KubeElasti left it asleep, so an unmarked pause of KEDA is not a user's.
    inherited: bool,
    pub(super) service: Subscription<Service>,
    pub(super) private: Subscription<Service>,
    pub(super) slices: Subscription<Slice>,
    pub(super) workload: Subscription<Workload>,
    pub(super) kind: Rc<Kind<Workload>>,
    pub(super) keda: Option<(Subscription<ScaledObject>, Rc<Kind<ScaledObject>>)>,
    pub(super) known_scale: Option<Scale>,
    pub(super) written_pause: Option<Rc<ScaledObject>>,
    /// Each with whether it was deleted, and when.
    written_slices: Vec<(Rc<Slice>, bool, Instant)>,
}

impl View {
    pub(super) fn new(
        shared: &Shared,
        key: &Key,
        managed: Managed,
        inherited: bool,
        bell: Rc<dyn Listener>,
    ) -> Self {
        let (service, target) = (key.sibling(&managed.service), &managed.scale_target_ref);
        let kind = shared.kinds.workloads(&target.api_version, &target.kind);
        Self {
            inherited,
            service: shared.services.subscribe(service.clone(), bell.clone()),
            private: shared.services.subscribe(
                key.sibling(&names::private_service(&managed.service)),
                bell.clone(),
            ),
            slices: shared.slices.subscribe(service, bell.clone()),
            workload: kind.feed.subscribe(key.sibling(&target.name), bell.clone()),
            kind,
            keda: managed.scaled_object.as_ref().map(|name| {
                let kind = shared.kinds.scaled_objects();
                (kind.feed.subscribe(key.sibling(name), bell), kind)
            }),
            known_scale: None,
            written_pause: None,
            written_slices: Vec::new(),
            managed,
        }
    }

    /// Whether every subscription has been read, or, for a kind that may not be installed, has failed.
    pub(super) fn ready(&self) -> bool {
        let keda = self
            .keda
            .as_ref()
            .is_none_or(|(keda, _)| keda.health().tried());
        self.service.health().synced
            && self.slices.health().synced
            && self.workload.health().tried()
            && keda
    }

    /// Whether the watches that a sleep depends on are up to date.
    pub(super) fn current(&self) -> bool {
        self.service.health().current() && self.slices.health().current()
    }

    pub(super) fn scale(&self) -> Option<Scale> {
        let workload = self.workload.get()?;
        let watched = Scale {
            version: workload.version,
            replicas: workload.replicas,
        };
        let known = self
            .known_scale
            .filter(|known| !self.kind.transparent || known.version > watched.version);
        known.or(self.kind.transparent.then_some(watched))
    }

    /// Whether the workload has changed, and only its scale subresource can say how.
    pub(super) fn scale_outdated(&self) -> bool {
        let workload = self.workload.get().filter(|_| !self.kind.transparent);
        workload.is_some_and(|workload| {
            self.known_scale
                .is_none_or(|known| known.version < workload.version)
        })
    }

    pub(super) fn target(&self) -> Target {
        let health = self.workload.health();
        match self.scale() {
            _ if health.fault == Some(Fault::Absent) => Target::Missing,
            Some(scale) => Target::Replicas(scale.replicas),
            None if health.synced && self.workload.get().is_none() => Target::Missing,
            None => Target::Unknown,
        }
    }

    pub(super) fn scaled_object(&self) -> Option<Rc<ScaledObject>> {
        let watched = self.keda.as_ref()?.0.get()?;
        Some(
            self.written_pause
                .clone()
                .filter(|written| written.version > watched.version)
                .unwrap_or(watched),
        )
    }

    pub(super) fn keda(&mut self) -> Keda {
        let object = self.scaled_object();
        self.inherited &= object
            .as_ref()
            .is_none_or(|object| object.paused_as_by_kubeelasti());
        match (&self.keda, object) {
            (None, _) => Keda::Inert,
            (_, None) => Keda::Unknown,
            (_, Some(object)) => object.state(self.inherited),
        }
    }

    /// Whether KubeElasti's pause still lacks our marker.
    pub(super) fn pause_unmarked(&self) -> bool {
        self.inherited && self.scaled_object().is_some()
    }

    pub(super) fn wrote_slice(&mut self, slice: Rc<Slice>, deleted: bool) {
        self.written_slices
            .retain(|(earlier, ..)| earlier.name != slice.name);
        self.written_slices.push((slice, deleted, Instant::now()));
    }

    /// The Service's slices, and when to look again at those that the watch has yet to confirm.
    pub(super) fn all_slices(&mut self) -> (Vec<Rc<Slice>>, Option<Instant>) {
        let (mut slices, current) = (self.slices.members(), self.current());
        self.written_slices.retain(|(written, deleted, at)| {
            let seen = slices
                .iter()
                .find(|slice| slice.name == written.name)
                .map(|slice| slice.version);
            let confirmed = if *deleted {
                seen > Some(written.version)
            } else {
                seen >= Some(written.version)
            };
            !confirmed && (!current || at.elapsed() < SLICE_LAG)
        });
        self.written_slices.shrink_to_fit();
        for (written, deleted, _) in &self.written_slices {
            slices.retain(|slice| slice.name != written.name);
            slices.extend((!deleted).then(|| written.clone()));
        }
        (
            slices,
            self.written_slices
                .first()
                .filter(|_| current)
                .map(|(.., at)| *at + SLICE_LAG),
        )
    }
}
