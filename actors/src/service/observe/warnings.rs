//! What looks like a mistake in how a spec fits the objects that it names.

use super::managed::ManagedState;
use crate::service::settings::Settings;
use elasti_core::{data::Consent, headless::DNS_CACHE_TIME};
use elasti_crds::{AutoscalerType, Depth, ElastiServiceSpec, names_port, protocol::Declared};
use elasti_watch::{ElastiService, ServicePort, text::brief};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// All of an ElastiService's warnings, beginning with those about the spec by itself.
pub(crate) fn collect(
    object: &ElastiService,
    settings: &Settings,
    managed: Option<&ManagedState>,
) -> Vec<String> {
    let mut warnings = settings.warnings.clone();
    warnings.extend(object.annotated_mode.err().map(|error| error.to_string()));
    let is_named = |managed: &&ManagedState| settings.named.as_ref() == Some(&managed.names);
    let (Ok(spec), Some(managed)) = (&object.spec, managed.filter(is_named)) else {
        return warnings;
    };

    warnings.extend(missing_hpa(spec, managed));
    warnings.extend(discarded_data(object, managed));
    warnings.extend(controlled_target(managed));
    warnings.extend(short_pre_stop(managed));

    // Until all of the Services exist, a port that seems to be missing may yet come.
    let services = managed
        .named_services()
        .map(|state| state.public.as_deref());
    if let Some(services) = services.collect::<Option<Vec<_>>>() {
        let ports: Vec<_> = services.iter().flat_map(|service| &service.ports).collect();
        let names = managed.names.services().collect::<Vec<_>>().join(" or ");
        if ports.is_empty() {
            warnings.extend(settings_for_callers(spec));
        } else {
            warnings.extend(unreachable_rules(spec, &names, &ports));
            warnings.extend(unknown_ignored_port(spec, &names, &ports));
        }
    }
    warnings
}

fn discarded_data(object: &ElastiService, managed: &ManagedState) -> Option<String> {
    let (consent, target) = (
        Consent::of(object.sleep().discard_data, object.group.is_some()),
        &managed.names.scale_target_ref,
    );
    let risk = managed
        .data_risk()
        .filter(|_| object.sleep().depth != Some(Depth::Doze))?;
    (consent == Consent::Implied && consent.covers(risk)).then(|| {
        format!(
            "{} {} {risk}; set spec.sleep.discardData to true if that is fine, or to false to keep it up",
            target.kind, target.name
        )
    })
}

fn controlled_target(managed: &ManagedState) -> Option<String> {
    let controller = managed.target.object.as_ref()?.controller.as_ref()?;
    let target = &managed.names.scale_target_ref;
    Some(format!(
        "{} {} is controlled by {controller}, whose operator may undo each sleep; name that in \
         spec.scaleTargetRef, and give its kind a recipe in the Helm value sleepRecipes",
        target.kind, target.name
    ))
}

fn short_pre_stop(managed: &ManagedState) -> Option<String> {
    let headless = managed.headless.first()?.service.key.name();
    let seconds = managed.target.object.as_ref()?.pre_stop_seconds?;
    let cache = DNS_CACHE_TIME.as_secs();
    (u64::from(seconds) < cache).then(|| {
        format!(
            "a caller of the headless Service {headless} may keep a pod's address for {cache} s after the pod \
             is told to stop; give the pods a preStop sleep of {cache} s, and a longer grace period"
        )
    })
}

fn settings_for_callers(spec: &ElastiServiceSpec) -> Option<String> {
    let has_any = !spec.probe_response.is_empty() || spec.ignore().is_some();
    (has_any && spec.services().is_empty()).then(|| {
        "spec.probeResponse and spec.wake.ignore do nothing without a Service; name one".into()
    })
}

fn missing_hpa(spec: &ElastiServiceSpec, managed: &ManagedState) -> Option<String> {
    let autoscaler = spec.autoscaler.as_ref();
    let named = autoscaler.filter(|autoscaler| autoscaler.type_ == AutoscalerType::Hpa)?;
    let name = named.name.as_deref()?.trim();
    let target = &managed.names.scale_target_ref;
    let exists = managed.hpas.as_ref()?.iter().any(|hpa| hpa.name == name);
    (!exists).then(|| {
        format!(
            "no HorizontalPodAutoscaler {} scales {} {}; create it, or correct spec.autoscaler.name",
            brief(name),
            target.kind,
            target.name
        )
    })
}

fn unreachable_rules(
    spec: &ElastiServiceSpec,
    name: &str,
    ports: &[&ServicePort],
) -> Option<String> {
    let may_be_http = |port: &&ServicePort| {
        let declared = Declared::by(port.app_protocol.as_deref(), &port.name);
        matches!(declared, Declared::Http | Declared::Nothing)
    };
    (!spec.probe_response.is_empty() && !ports.iter().any(may_be_http)).then(|| {
        format!(
            "spec.probeResponse answers only plain HTTP, and each port of Service {name} is named as \
             tcp or tls; begin the port's name with http, or give it the appProtocol http"
        )
    })
}

fn unknown_ignored_port(
    spec: &ElastiServiceSpec,
    name: &str,
    ports: &[&ServicePort],
) -> Option<String> {
    let exists = |reference: &IntOrString| {
        let mut ports = ports.iter();
        ports.any(|port| names_port(reference, &port.name, port.port))
    };
    let index = spec.ignore()?.ports.iter().position(|port| !exists(port))?;
    Some(format!(
        "spec.wake.ignore.ports[{index}] is no TCP port of Service {name}; \
         give the name or number of one"
    ))
}
