//! A spec, checked and made ready for use. It is parsed once for each generation.

use crate::{
    spec::{
        awake_hours, enabled_period,
        names::{is_deployment, named_by},
        recipe::Recipe,
    },
    trigger::{PodKind, Trigger, TriggerClients},
};
use elasti_core::{
    awake_hours::AwakeHours, connections, doze::Policy, latency::Bounds, window::Window,
};
use elasti_crds::{
    BadField, ElastiServiceSpec, Latency, MAX_TRIGGERS, Managed, SHORTEST_DOZE_AFTER, WakeProbe,
    duration, names_port,
    rules::{Compiled, Rules},
};
use elasti_watch::{ElastiService, Service, ServicePort, text::brief};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use std::time::Duration;

/// As many as the `Warning` condition lists.
const MAX_WARNINGS: usize = 8;
/// However short the cooldown, a tenant cannot have the agents asked more often.
const SHORTEST_POLLING_INTERVAL: Duration = Duration::from_secs(5);
/// The longest that a latency probe is waited for.
pub(super) const LONGEST_PROBE: Duration = Duration::from_secs(30);

pub(super) struct Settings {
    pub(super) generation: i64,
    /// The objects that the spec names, unless it cannot be decoded.
    pub(super) named: Option<Managed>,
    pub(super) min_replicas: i32,
    pub(super) cooldown: Duration,
    /// When it dozes, unless the spec cannot be followed.
    pub(super) doze: Option<Policy>,
    pub(super) wake_timeout: Option<Duration>,
    pub(super) triggers: Vec<Trigger>,
    /// The latency autoscaler, if there is a valid one.
    pub(super) latency: Option<LatencySettings>,
    pub(super) enabled_period: Option<Window>,
    pub(super) awake_hours: Vec<AwakeHours>,
    pub(super) early_release: bool,
    pub(super) has_waiting_page: bool,
    pub(super) ignores_heartbeats: bool,
    pub(super) wake_probe: Option<WakeProbe>,
    pub(super) restores_replicas: bool,
    /// Why the spec as a whole cannot be followed.
    pub(super) error: Option<String>,
    /// Why a trigger, or the latency autoscaler, cannot be used.
    pub(super) setting_error: Option<String>,
    /// Says so if its regular expressions are over their limit.
    pub(super) over_limit: Option<String>,
    pub(super) warnings: Vec<String>,
}

impl Settings {
    pub(super) fn parse(
        object: &ElastiService,
        clients: &TriggerClients,
        recipes: &[Recipe],
        now: Timestamp,
    ) -> Self {
        let blank = ElastiServiceSpec::default();
        let spec = object.spec.as_ref().unwrap_or(&blank);
        let Compiled {
            mut warnings,
            over_limit,
            ..
        } = Rules::compile(&spec.probe_response);

        let named = object.spec.as_ref().ok().map(named_by);
        let pods = match named.as_ref().map(|named| &named.scale_target_ref) {
            Some(target) if Recipe::cron_job().is_for(target) => PodKind::Jobs,
            Some(target) if recipes.iter().any(|recipe| recipe.is_for(target)) => PodKind::Operated,
            _ => PodKind::Replicas,
        };
        let triggers = clients.parse_all(spec, pods, &mut warnings);
        let trigger_error = triggers.iter().find_map(|trigger| match trigger {
            Trigger::Invalid(error) => Some(error.to_string()),
            _ => None,
        });

        let mut period = spec.enabled_period.as_deref();
        if triggers.is_empty() && period.take().is_some() {
            warnings.push("spec.enabledPeriod does nothing without a trigger; add one".into());
        }
        let window = period.map(enabled_period::parse).transpose();
        if let (Some(period), Ok(Some(window))) = (period, &window) {
            warnings.extend(enabled_period::warning(period, window, now).map(Into::into));
        }
        let awake_hours = awake_hours::parse(&spec.awake_hours);
        let cooldown = spec.cooldown();
        let doze_after = object.sleep().doze_after();
        let wake = spec.wake.clone().unwrap_or_default();
        if spec
            .wake_hold()
            .zip(spec.wake_timeout())
            .is_some_and(|(hold, timeout)| hold > timeout)
        {
            warnings.push(
                "spec.wake.hold does nothing, since spec.wake.timeout is shorter; raise that"
                    .into(),
            );
        }
        let is_switched = pods != PodKind::Replicas;
        let ignores_heartbeats = triggers
            .iter()
            .find_map(Trigger::connection_rules)
            .is_some_and(|rules| rules.ignores_heartbeats);
        let is_deployment = named
            .as_ref()
            .is_some_and(|named| is_deployment(&named.scale_target_ref));
        let sets_replicas = spec.min_replicas() > 1 || spec.latency_autoscaler().is_some();
        if is_switched && sets_replicas {
            warnings.push(
                "spec.minTargetReplicas and the latency autoscaler do nothing for a kind that \
                 is suspended and not scaled; remove them"
                    .into(),
            );
        }
        let latency = spec
            .latency_autoscaler()
            .filter(|_| !is_switched)
            .map(|latency| LatencySettings::parse(latency, spec.min_replicas()))
            .transpose();

        let error = match &object.spec {
            Err(error) => Some(error.clone()),
            Ok(spec) if spec.triggers.len() > MAX_TRIGGERS => Some(BadField::new(
                "spec.triggers",
                format!("has more than {MAX_TRIGGERS}; combine some"),
            )),
            Ok(spec) if spec.template.is_some() && !is_deployment => Some(BadField::new(
                "spec.template",
                "makes a Deployment; name one of apps/v1 in spec.scaleTargetRef",
            )),
            Ok(_) => window
                .as_ref()
                .err()
                .or(awake_hours.as_ref().err())
                .or(cooldown.as_ref().err())
                .or(doze_after.as_ref().err())
                .cloned(),
        };
        let (cooldown, doze_after) = (cooldown.unwrap_or_default(), doze_after.unwrap_or_default());
        let doze = Policy {
            after: doze_after.unwrap_or(cooldown.max(SHORTEST_DOZE_AFTER)),
            is_chosen: doze_after.is_some(),
        };

        Self {
            generation: object.generation,
            named,
            min_replicas: if is_switched { 1 } else { spec.min_replicas() },
            cooldown,
            doze: error.is_none().then_some(doze),
            wake_timeout: spec.wake_timeout(),
            triggers,
            error: error.map(|error| error.to_string()),
            setting_error: trigger_error.or(latency.as_ref().err().map(ToString::to_string)),
            latency: latency.unwrap_or_default(),
            enabled_period: window.unwrap_or_default(),
            awake_hours: awake_hours.unwrap_or_default(),
            early_release: wake.early_release.unwrap_or(true),
            has_waiting_page: wake.waiting_page == Some(true),
            wake_probe: wake.probe,
            ignores_heartbeats,
            restores_replicas: wake.restore_replicas == Some(true) && !is_switched,
            over_limit,
            warnings: warnings
                .iter()
                .take(MAX_WARNINGS)
                .map(|warning| brief(warning))
                .collect(),
        }
    }

    /// The rules by which the agents' reports are judged, if any trigger asks for those.
    pub(super) fn agent_rules(&self) -> Option<&connections::Rules> {
        self.triggers.iter().find_map(Trigger::agent_rules)
    }

    /// The pause between polls. Where the cooldown runs from the very last use, a poll has to find
    /// the workload idle before that is over.
    pub(super) fn polling_interval(&self, usual: Duration) -> Duration {
        let mut polled = self.triggers.iter().filter(|trigger| trigger.is_polled());
        let shortest_wait = self
            .doze
            .map_or(self.cooldown, |doze| doze.after.min(self.cooldown));
        match polled.all(|trigger| trigger.agent_rules().is_some()) {
            true => usual.min((shortest_wait / 2).max(SHORTEST_POLLING_INTERVAL)),
            false => usual,
        }
    }
}

/// `spec.autoscaler.latency`, checked.
pub(super) struct LatencySettings {
    pub(super) bounds: Bounds,
    /// Without its leading slash.
    pub(super) path: String,
    port: Option<IntOrString>,
}

impl LatencySettings {
    fn parse(spec: &Latency, min_replicas: i32) -> Result<Self, BadField> {
        let threshold = |field: &str, text: &str| {
            duration::parse(text)
                .map_err(|error| BadField::new(format!("spec.autoscaler.latency.{field}"), error))
        };
        let bounds = Bounds {
            up_above: threshold("scaleUpAbove", &spec.scale_up_above)?,
            down_below: threshold("scaleDownBelow", &spec.scale_down_below)?,
            min_replicas,
            max_replicas: spec.max_replicas,
        };
        if bounds.down_below >= bounds.up_above || bounds.up_above >= LONGEST_PROBE {
            return Err(BadField::new(
                "spec.autoscaler.latency",
                "needs scaleDownBelow below scaleUpAbove, and both below 30s",
            ));
        }
        if bounds.max_replicas < min_replicas {
            return Err(BadField::new(
                "spec.autoscaler.latency.maxReplicas",
                "is below spec.minTargetReplicas; raise it",
            ));
        }
        let path = spec.path.as_deref().unwrap_or_default();
        Ok(Self {
            bounds,
            path: path.trim().trim_start_matches('/').into(),
            port: spec.port.clone(),
        })
    }

    /// The port to probe: the one that the spec names, or else the Service's first.
    pub(super) fn port_of<'a>(&self, service: &'a Service) -> Option<&'a ServicePort> {
        service.ports.iter().find(|port| {
            let wanted = self.port.as_ref();
            wanted.is_none_or(|wanted| names_port(wanted, &port.name, port.port))
        })
    }
}
