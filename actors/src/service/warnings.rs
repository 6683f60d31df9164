//! The settings that have no effect on the objects that a spec names.

use super::{managed::ManagedState, settings::Settings};
use elasti_crds::{AutoscalerType, ElastiServiceSpec, names_port, protocol::Declared};
use elasti_watch::{ElastiService, Service, ServicePort, text::brief};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// All of an ElastiService's warnings, beginning with those about the spec by itself.
pub(super) fn collect(
    object: &ElastiService,
    settings: &Settings,
    managed: Option<&ManagedState>,
) -> Vec<String> {
    let mut warnings = settings.warnings.clone();
    let is_named = |managed: &&ManagedState| settings.named.as_ref() == Some(&managed.names);
    let (Ok(spec), Some(managed)) = (&object.spec, managed.filter(is_named)) else {
        return warnings;
    };

    warnings.extend(missing_hpa(spec, managed));
    for state in &managed.services {
        if let Some(service) = &state.public {
            warnings.extend(unreachable_rules(spec, state.key.name(), service));
            warnings.extend(unknown_ignored_port(spec, state.key.name(), service));
        }
    }
    warnings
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

fn unreachable_rules(spec: &ElastiServiceSpec, name: &str, service: &Service) -> Option<String> {
    let may_be_http = |port: &ServicePort| {
        let declared = Declared::by(port.app_protocol.as_deref(), &port.name);
        matches!(declared, Declared::Http | Declared::Nothing)
    };
    (!spec.probe_response.is_empty() && !service.ports.iter().any(may_be_http)).then(|| {
        format!(
            "spec.probeResponse answers only plain HTTP, and each port of Service {name} is named as \
             tcp or tls; begin the port's name with http, or give it the appProtocol http"
        )
    })
}

fn unknown_ignored_port(spec: &ElastiServiceSpec, name: &str, service: &Service) -> Option<String> {
    let exists = |reference: &IntOrString| {
        let mut ports = service.ports.iter();
        ports.any(|port| names_port(reference, &port.name, port.port))
    };
    let index = spec.ignore()?.ports.iter().position(|port| !exists(port))?;
    Some(format!(
        "spec.wake.ignore.ports[{index}] is no TCP port of Service {name}; \
         give the name or number of one"
    ))
}
