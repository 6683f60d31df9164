//! Remembers how the last try to apply a template went, and so knows when another is due.

use super::{managed::ManagedState, settings::Settings};
use crate::template::{Fingerprint, FormerObjects, Outcome, Written};
use elasti_core::Phase;
use elasti_crds::{Managed, Mode, ScaleTargetRef};
use elasti_watch::{ElastiService, backoff::Backoff};
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// The pause between tries for one spec doubles from this, so a fight with another controller is slow.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Callers are waiting or being refused meanwhile.
const PAUSE_WHILE_MISSING: Duration = Duration::from_secs(1);

/// How long proxies may go on sending callers to the former pods.
const PROXY_LAG: Duration = Duration::from_secs(5);

/// It takes no memory until the ElastiService has a template.
#[derive(Default)]
pub(super) struct TemplateTracker(Option<Box<History>>);

struct History {
    last: Option<Try>,
    pauses: Backoff,
    /// The objects have been let go since the spec last had a template.
    is_disowned: bool,
    /// The last phase that the workload had. It has none while its Deployment is missing.
    was_asleep: bool,
    /// Since when the former objects have been all that is left to deal with.
    replaced_at: Option<Instant>,
}

struct Try {
    outcome: Rc<Outcome>,
    fingerprint: Fingerprint,
    /// The objects that it was for.
    names: Option<Managed>,
    ended_at: Instant,
    next_at: Instant,
}

/// What one look knows of the template.
#[derive(Default)]
pub(super) struct TemplateState {
    pub(super) is_set: bool,
    pub(super) may_own_objects: bool,
    pub(super) owns_workload: bool,
    pub(super) is_due: bool,
    pub(super) outcome: Option<Rc<Outcome>>,
    /// For a Deployment that has to be created.
    pub(super) replicas: i32,
    pub(super) former_objects: FormerObjects,
    pub(super) look_again: Option<Instant>,
}

impl TemplateTracker {
    pub(super) fn applied(&mut self, written: Written, names: Option<Managed>) {
        if let Some(history) = &mut self.0 {
            history.applied(written, names);
        }
    }

    pub(super) fn disowned(&mut self) {
        if let Some(history) = &mut self.0 {
            (history.last, history.is_disowned) = (None, true);
        }
    }

    pub(super) fn observe(
        &mut self,
        object: &ElastiService,
        settings: &Settings,
        managed: Option<&ManagedState>,
        phase: Option<Phase>,
    ) -> TemplateState {
        if self.0.is_none() && !(object.has_template() || object.status.has_template) {
            return TemplateState::default();
        }
        let history = self.0.get_or_insert_with(|| Box::new(History::new()));
        history.observe(object, settings, managed, phase)
    }
}

impl History {
    fn new() -> Self {
        Self {
            last: None,
            pauses: Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE),
            is_disowned: false,
            was_asleep: false,
            replaced_at: None,
        }
    }

    fn applied(&mut self, written: Written, names: Option<Managed>) {
        let is_same_run = self.last.as_ref().is_some_and(|last| {
            last.fingerprint.generation == written.fingerprint.generation
                && (last.ended_at.elapsed() < 2 * LONGEST_PAUSE)
        });
        if !is_same_run {
            self.pauses.reset();
        }
        let is_replaced = written.outcome == Outcome::Replacing { awaits_pods: false };
        let earlier = self.replaced_at.filter(|_| is_same_run);
        self.replaced_at = is_replaced.then(|| earlier.unwrap_or_else(Instant::now));
        self.last = Some(Try {
            outcome: Rc::new(written.outcome),
            fingerprint: written.fingerprint,
            names,
            ended_at: Instant::now(),
            next_at: Instant::now() + self.pauses.next_delay(),
        });
    }

    fn observe(
        &mut self,
        object: &ElastiService,
        settings: &Settings,
        managed: Option<&ManagedState>,
        phase: Option<Phase>,
    ) -> TemplateState {
        self.was_asleep = phase.map_or(self.was_asleep, |phase| phase == Phase::Asleep);
        self.is_disowned &= !object.has_template();
        let seen = managed.map(|managed| fingerprint_of(object, managed));
        let is_named = managed.is_some_and(|own| settings.named.as_ref() == Some(&own.names));
        let is_watched = is_named && managed.is_some_and(|managed| managed.synced);

        let last = self.last.as_ref();
        let current = last.filter(|last| last.fingerprint.generation == object.generation);
        let is_applied = current.is_some_and(|last| *last.outcome == Outcome::Applied);
        let has_drifted = is_watched && seen != current.map(|last| last.fingerprint);
        let is_missing = has_drifted && is_applied && managed.is_some_and(lacks_object);
        let next_at = current.map(|last| match is_missing {
            true => last.next_at.min(last.ended_at + PAUSE_WHILE_MISSING),
            false => last.next_at,
        });
        let next_at = next_at.filter(|_| !is_applied || has_drifted);

        let is_due = current.is_none() || next_at.is_some_and(|at| at <= Instant::now());
        // Until the former names have been handed back, callers may be held at the former Service.
        let is_past_proxies =
            current.is_some() && self.replaced_at.is_some_and(|at| at.elapsed() >= PROXY_LAG);
        let is_down = self.was_asleep || object.mode() == Mode::Down;
        TemplateState {
            // A spec that cannot be read has not lost its template, and changes nothing.
            is_set: object.has_template() || (object.spec.is_err() && !self.is_disowned),
            may_own_objects: !self.is_disowned,
            owns_workload: seen.is_some_and(|seen| seen.deployment_generation.is_some()),
            is_due: is_due && object.spec.is_ok(),
            outcome: last
                .filter(|last| objects_of(&last.names) == objects_of(&settings.named))
                .map(|last| last.outcome.clone()),
            replicas: if is_down { 0 } else { settings.min_replicas },
            former_objects: match (is_applied, is_named && is_past_proxies) {
                (true, _) => FormerObjects::None,
                (false, false) => FormerObjects::Keep,
                (false, true) => FormerObjects::Delete,
            },
            look_again: next_at.filter(|at| *at > Instant::now()),
        }
    }
}

/// Of all that a spec names, the two that a template makes.
fn objects_of(names: &Option<Managed>) -> Option<(&str, &ScaleTargetRef)> {
    let names = names.as_ref()?;
    Some((&names.service, &names.scale_target_ref))
}

fn lacks_object(managed: &ManagedState) -> bool {
    let mut services = managed.named_services();
    let lacks_service =
        services.any(|own| own.key.name() == managed.names.service && own.public.is_none());
    lacks_service || managed.target.object.is_none()
}

fn fingerprint_of(object: &ElastiService, managed: &ManagedState) -> Fingerprint {
    let is_ours = |uid: &Option<Box<str>>| uid.as_deref() == Some(&*object.uid);
    let deployment = managed.target.object.as_ref();
    let services = managed
        .named_services()
        .filter_map(|own| own.public.as_ref());
    let mut services = services.filter(|service| is_ours(&service.template_of));
    Fingerprint {
        generation: object.generation,
        deployment_generation: deployment
            .filter(|own| is_ours(&own.template_of))
            .map(|own| own.generation),
        service_version: services.next().map(|service| service.version),
    }
}
