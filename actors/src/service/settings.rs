//! A spec, checked and made ready for use.

use super::latency::Probing;
use crate::{
    informer::Es,
    operator::Shared,
    target::normalise,
    trigger::{Trigger, traffic_threshold},
};
use elasti_core::{Policy, window::Window};
use elasti_crds::{
    AutoscalerType, ElastiServiceSpec, EnabledPeriod, Managed, TriggerType, duration, rules::Rules,
};
use std::time::Duration;

const MAX_TRIGGERS: usize = 16;
/// What a poll may take on top of its interval: a query and an uptime check, each with its wait for a turn.
const POLL_TIME: Duration = Duration::from_secs(20);

pub(crate) struct Settings {
    pub(super) generation: i64,
    /// The objects that the spec names, unless it cannot be read.
    pub(super) named: Option<Managed>,
    pub(super) policy: Policy,
    /// Each trigger, or why it cannot be used.
    pub(super) triggers: Vec<Result<Source, String>>,
    /// The latency autoscaler, or why it cannot be used.
    pub(super) probing: Option<Result<Box<Probing>, String>>,
    pub(super) window: Option<Box<Window>>,
    pub(super) early_release: bool,
    /// Why the spec cannot be followed. The workload is then kept awake.
    pub(super) fault: Option<String>,
    pub(super) warnings: Vec<String>,
}

/// A trigger.
pub(super) enum Source {
    Prometheus(Box<Trigger>),
    Traffic { threshold: f64 },
}

/// The objects that a spec names.
pub(crate) fn named_by(spec: &ElastiServiceSpec) -> Managed {
    let keda = spec
        .autoscaler
        .as_ref()
        .filter(|autoscaler| autoscaler.type_ == AutoscalerType::Keda);
    Managed {
        service: spec.service.trim().into(),
        scale_target_ref: normalise(&spec.scale_target_ref),
        scaled_object: keda
            .map(|autoscaler| autoscaler.name.as_deref().unwrap_or_default().trim().into()),
    }
}

impl Settings {
    pub(super) fn new(es: &Es, shared: &Shared) -> Self {
        let blank = ElastiServiceSpec::default();
        let spec = es.spec.as_ref().unwrap_or(&blank);
        let mut warnings = Rules::compile(&spec.probe_response).1;
        let trigger = |(index, trigger): (usize, &elasti_crds::Trigger)| {
            let path = format!("spec.triggers[{index}].metadata");
            if trigger.type_ == TriggerType::Traffic {
                return traffic_threshold(&path, &trigger.metadata, &mut warnings)
                    .map(|threshold| Source::Traffic { threshold });
            }
            let trigger = Trigger::parse(&path, &trigger.metadata, &mut warnings)?;
            shared
                .prometheus
                .admit(&trigger)
                .map_err(|error| format!("{path}.serverAddress {error}"))?;
            Ok(Source::Prometheus(trigger.into()))
        };
        let triggers: Vec<_> = spec
            .triggers
            .iter()
            .take(MAX_TRIGGERS)
            .enumerate()
            .map(trigger)
            .collect();
        if triggers.is_empty() && spec.enabled_period.is_some() {
            warnings.push("spec.enabledPeriod does nothing without a trigger; add one".into());
        }
        let window = spec
            .enabled_period
            .as_ref()
            .filter(|_| !triggers.is_empty())
            .map(window)
            .transpose();
        let fault = (es
            .spec
            .as_ref()
            .err()
            .map(|error| format!("spec cannot be read: {error}")))
        .or((spec.triggers.len() > MAX_TRIGGERS)
            .then(|| format!("spec.triggers has more than {MAX_TRIGGERS}; combine some")))
        .or(window.as_ref().err().cloned());
        let latency = spec
            .autoscaler
            .as_ref()
            .filter(|it| it.type_ == AutoscalerType::Latency)
            .and_then(|it| it.latency.as_ref());
        Self {
            probing: latency
                .map(|latency| Probing::new(latency, spec.min_replicas()).map(Box::new)),
            generation: es.generation,
            named: es.spec.as_ref().ok().map(named_by),
            policy: Policy {
                min_replicas: spec.min_replicas(),
                cooldown: spec.cooldown(),
                settle: shared.config.settle,
                reading_lifetime: shared.config.polling_interval * 2 + POLL_TIME,
                has_triggers: !triggers.is_empty(),
            },
            triggers,
            window: window.ok().flatten().map(Box::new),
            early_release: spec
                .wake
                .as_ref()
                .and_then(|wake| wake.early_release)
                .unwrap_or(true),
            fault,
            warnings,
        }
    }
}

fn window(period: &EnabledPeriod) -> Result<Window, String> {
    let length = period
        .duration
        .as_deref()
        .filter(|text| !text.trim().is_empty())
        .unwrap_or("24h");
    let length =
        duration::parse(length).map_err(|error| format!("spec.enabledPeriod.duration {error}"))?;
    let (schedule, zone) = (
        period.schedule.as_deref().unwrap_or_default(),
        period.time_zone.as_deref().unwrap_or_default(),
    );
    Window::new(schedule, zone, length).map_err(|error| crate::http::brief(&error.to_string()))
}
