//! The words of the conditions. Each problem names the object, the cause and the fix.

use super::{ServiceActor, chores::Chore, observe::Sight, view::View};
use crate::{informer::Fault, trigger::traffic::MEASURING};
use elasti_core::{Duty, Keda, KeepAwake, Plan, Reason, Resolvers, Service, Step, Target};
use elasti_crds::{AWAKE_UNTIL, TriggerStatus};

pub(super) const READY: &str = "Ready";
pub(super) const ASLEEP: &str = "Asleep";
pub(super) const WARNING: &str = "Warning";
/// The one reason for not being Ready that needs no fix.
pub(super) const STARTING: &str = "Starting";

type Words = (&'static str, String);

/// A reason's name, and what it means.
pub(super) fn cause(reason: Reason) -> (&'static str, &'static str) {
    match reason {
        Reason::Unmanaged => ("Unmanaged", "nothing is managed; see the Ready condition"),
        Reason::Leaving => ("Leaving", "the workload is being woken and handed back"),
        Reason::NoTarget => (
            "NoTarget",
            "the workload cannot be found; see the Ready condition",
        ),
        Reason::NoService => ("NoService", "without its Service nothing could wake it"),
        Reason::Unsupported => (
            "UnsupportedService",
            "the Service's traffic cannot be held; see the Ready condition",
        ),
        Reason::NoResolver => (
            "NoResolver",
            "no resolver could hold its callers; see the Ready condition",
        ),
        Reason::Unreachable => (
            "PodsUnreachable",
            "a resolver could not reach its pods; see the Ready condition",
        ),
        Reason::Keda => (
            "KedaNotPausable",
            "KEDA cannot be paused; see the Ready condition",
        ),
        Reason::KeepAwake(KeepAwake::OutsidePeriod) => (
            "OutsidePeriod",
            "it may sleep only inside spec.enabledPeriod",
        ),
        Reason::KeepAwake(KeepAwake::Requested) => {
            ("KeptAwake", "someone asked for it to be awake")
        }
        Reason::KeepAwake(KeepAwake::InvalidSpec) => (
            "InvalidSpec",
            "the spec cannot be followed; see the Ready condition",
        ),
        Reason::Request => ("Request", "a caller woke it"),
        Reason::Busy => ("TriggerBusy", "a trigger is busy"),
        Reason::Unknown => (
            "TriggerUnknown",
            "a trigger has no usable answer, and unknown is never idle",
        ),
        Reason::NoTriggers => (
            "NoTriggers",
            "with no triggers it is woken, but never put to sleep",
        ),
        Reason::Cooldown => (
            "Cooldown",
            "it is idle, and sleeps once it has been so for the whole cooldownPeriod",
        ),
        Reason::Fight => (
            "ScaleFight",
            "something keeps undoing its sleep; see the Ready condition",
        ),
        Reason::Idle => ("Idle", "it has been idle for the whole cooldownPeriod"),
        Reason::AtZero => ("AtZero", "it has no replicas, and the next caller wakes it"),
        Reason::ScaledUp => ("ScaledUp", "someone else scaled it up"),
        Reason::Outage => (
            "NoReadyPod",
            "it has replicas but no ready pod, and callers are held",
        ),
    }
}

/// What a chore is for, to follow "cannot".
pub(super) fn task(chore: Chore) -> &'static str {
    match chore {
        Chore::Step(Step::AddFinalizer | Step::RemoveFinalizer) => "change the finalizer",
        Chore::Step(Step::Publish | Step::Withdraw) | Chore::DeleteKubeElastiSlice => {
            "write an EndpointSlice"
        }
        Chore::Step(Step::PauseKeda | Step::PinKeda | Step::ResumeKeda) | Chore::MarkPause => {
            "annotate the ScaledObject"
        }
        Chore::Step(Step::ScaleToZero | Step::ScaleUp(_)) | Chore::Resize(_) => {
            "scale the workload"
        }
        Chore::ReadScale => "read the workload's scale",
        Chore::PutPrivateService | Chore::DeletePrivateService => "write the private Service",
        Chore::Status => "write the status",
    }
}

fn first_trigger(
    triggers: &[TriggerStatus],
    wanted: impl Fn(&TriggerStatus) -> bool,
) -> Option<String> {
    let (index, trigger) = triggers
        .iter()
        .enumerate()
        .find(|(_, trigger)| wanted(trigger))?;
    Some(if trigger.message.starts_with("spec.") {
        trigger.message.clone()
    } else {
        format!("spec.triggers[{index}]: {}", trigger.message)
    })
}

impl ServiceActor {
    /// Why the workload is in its phase.
    pub(super) fn explain(&self, sight: &Sight, plan: &Plan, triggers: &[TriggerStatus]) -> Words {
        let (name, meaning) = cause(plan.reason);
        let detail = match plan.reason {
            Reason::Idle if sight.facts.sleep_asked => {
                return ("SleepAsked", "someone asked for it to sleep".into());
            }
            Reason::Busy => first_trigger(triggers, |it| it.verdict == "Busy"),
            Reason::Unknown if triggers.is_empty() => {
                return ("Starting", "the triggers have not been read yet".into());
            }
            Reason::Unknown => first_trigger(triggers, |it| it.verdict == "Unknown"),
            Reason::KeepAwake(KeepAwake::Requested) => sight
                .es
                .awake_until
                .map(|until| format!("the annotation {AWAKE_UNTIL} is {until}")),
            _ => None,
        };
        (
            name,
            detail.map_or_else(|| meaning.into(), |detail| format!("{meaning}; {detail}")),
        )
    }

    /// The first thing that needs fixing.
    pub(super) fn problem(
        &self,
        sight: &Sight,
        plan: &Plan,
        triggers: &[TriggerStatus],
    ) -> Option<Words> {
        if self.shared.releasing.get() {
            return Some((
                "Released",
                "Elasti has handed this workload back; it is managed again once an operator runs"
                    .into(),
            ));
        }
        if let Some(rival) = &sight.assignment.rival {
            let (name, object) = (&rival.name, &rival.object);
            return Some(match rival.leaving {
                true => (
                    STARTING,
                    format!("waiting for ElastiService {name} to hand back {object}"),
                ),
                false => (
                    "Conflict",
                    format!(
                        "the older ElastiService {name} also names {object}; delete or change one of the two"
                    ),
                ),
            });
        }
        let invalid = sight.settings.fault.as_ref().or(sight
            .settings
            .triggers
            .iter()
            .find_map(|it| it.as_ref().err()));
        let invalid = invalid.or(sight
            .settings
            .probing
            .as_ref()
            .and_then(|it| it.as_ref().err()));
        let failed = self
            .chores
            .failure()
            .map(|(chore, error)| ("WriteFailed", format!("cannot {}: {error}", task(chore))));
        let Some(view) = self
            .view
            .as_ref()
            .filter(|_| sight.facts.duty == Duty::Manage)
        else {
            let leaving = || {
                (
                    STARTING,
                    "the former workload and Service are being handed back".into(),
                )
            };
            return failed
                .or(invalid.map(|fault| ("InvalidSpec", fault.clone())))
                .or_else(|| Some(leaving()));
        };
        (invalid.map(|fault| ("InvalidSpec", fault.clone())))
            .or(failed)
            .or_else(|| target_problem(view, sight))
            .or_else(|| service_problem(view, sight))
            .or_else(|| self.resolver_problem(view, sight, plan))
            .or_else(|| {
                self.pods
                    .trouble
                    .clone()
                    .map(|trouble| ("WakeFailed", trouble))
            })
            .or_else(|| keda_problem(view, sight))
            .or_else(|| (plan.reason == Reason::Fight).then(|| fight(view)))
            .or_else(|| self.autoscaler.as_ref()?.trouble.clone())
            .or_else(|| {
                first_trigger(triggers, |it| {
                    it.verdict == "Unknown" && it.reason != MEASURING
                })
                .map(|message| ("TriggerUnknown", message))
            })
    }

    fn resolver_problem(&self, view: &View, sight: &Sight, plan: &Plan) -> Option<Words> {
        let (roster, service) = (self.shared.resolvers.roster(), &view.managed.service);
        let usable: Vec<_> = roster
            .resolvers
            .iter()
            .filter(|resolver| resolver.usable)
            .collect();
        let mut families = sight
            .service
            .iter()
            .flat_map(|service| &service.addresses)
            .map(|address| address.is_ipv6());
        let unserved = |ipv6| {
            !usable
                .iter()
                .any(|it| it.addresses.iter().any(|address| address.is_ipv6() == ipv6))
        };
        let resolvers = &self.shared.config.resolver_service;
        match sight.facts.resolvers {
            Resolvers::None if usable.is_empty() => Some((
                "NoResolver",
                format!(
                    "no resolver is ready and heard from, so the workload is kept awake; look at the pods of Service {resolvers}"
                ),
            )),
            Resolvers::None if families.any(unserved) => Some((
                "NoResolver",
                format!(
                    "Service {service} has an address family that the resolvers lack; make Service {resolvers} dual-stack"
                ),
            )),
            Resolvers::None | Resolvers::Unknown => Some((
                STARTING,
                "waiting for a resolver to listen on its ports".into(),
            )),
            Resolvers::Listening(_) => (plan.reason == Reason::Unreachable).then(|| {
                let fix = format!(
                    "if a NetworkPolicy covers them, let it admit the resolvers in namespace {}",
                    resolvers.namespace()
                );
                (
                    "PodsUnreachable",
                    format!(
                        "a resolver cannot connect to the ready pods of Service {service}; {fix}"
                    ),
                )
            }),
        }
    }
}

fn target_problem(view: &View, sight: &Sight) -> Option<Words> {
    let target = &view.managed.scale_target_ref;
    let (kind, name, version) = (&target.kind, &target.name, &target.api_version);
    Some(match (sight.facts.target, view.workload.health().fault) {
        (Target::Replicas(_), _) => return None,
        (_, Some(Fault::Absent)) => (
            "TargetNotFound",
            format!(
                "the cluster has no kind {kind} in {version} with a scale subresource; install its CRD, or correct spec.scaleTargetRef"
            ),
        ),
        (Target::Missing, _) => (
            "TargetNotFound",
            format!("{kind} {name} does not exist; create it, or correct spec.scaleTargetRef"),
        ),
        (_, Some(Fault::Forbidden)) => (
            "TargetForbidden",
            format!(
                "the operator may not watch the kind {kind}; add it to the Helm value elastiController.extraScaleTargets"
            ),
        ),
        (_, Some(Fault::Other(error))) => (
            "TargetUnreadable",
            format!("{kind} {name} cannot be read: {error}"),
        ),
        (_, None) => (STARTING, format!("reading {kind} {name}")),
    })
}

fn service_problem(view: &View, sight: &Sight) -> Option<Words> {
    let name = &view.managed.service;
    match (
        sight.facts.service,
        sight
            .service
            .as_ref()
            .and_then(|service| service.unsupported),
    ) {
        (Service::Missing, _) => Some((
            "ServiceNotFound",
            format!("Service {name} does not exist; create it, or correct spec.service"),
        )),
        (_, Some(why)) => Some((
            "UnsupportedService",
            format!("Service {name} cannot be intercepted: {why}"),
        )),
        _ => sight.assignment.shortage.as_ref().map(|why| {
            (
                "NoResolverPort",
                format!("Service {name} has no resolver port: {why}"),
            )
        }),
    }
}

fn keda_problem(view: &View, sight: &Sight) -> Option<Words> {
    let name = view.managed.scaled_object.as_ref()?;
    let cause = match sight.facts.keda {
        Keda::Unknown => "cannot be found; create it, or correct spec.autoscaler",
        Keda::PinnedByUser => {
            "has a paused-replicas annotation that is not ours, so KEDA would undo any scaling; remove it"
        }
        _ => return None,
    };
    Some(("KedaNotPausable", format!("ScaledObject {name} {cause}")))
}

fn fight(view: &View) -> Words {
    let target = &view.managed.scale_target_ref;
    let fix = "take `replicas` out of the manifest in Git, or, in Argo CD, ignore /spec/replicas with RespectIgnoreDifferences=true";
    (
        "ScaleFight",
        format!(
            "something scales {} {} back up after each sleep, so the next is put off; {fix}",
            target.kind, target.name
        ),
    )
}
