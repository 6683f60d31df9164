//! Ingresses, Gateway API routes and Traefik's routes, of which only the Services matter.

use crate::read::{Field, fields, whole};
use serde_json::Value;

/// Each kind's API group, version, name and plural.
pub(crate) const KINDS: [[&str; 4]; 8] = [
    ["networking.k8s.io", "v1", "Ingress", "ingresses"],
    [GATEWAY, "v1", "HTTPRoute", "httproutes"],
    [GATEWAY, "v1", "GRPCRoute", "grpcroutes"],
    [GATEWAY, "v1alpha2", "TCPRoute", "tcproutes"],
    [GATEWAY, "v1alpha2", "TLSRoute", "tlsroutes"],
    [TRAEFIK, "v1alpha1", "IngressRoute", "ingressroutes"],
    [TRAEFIK, "v1alpha1", "IngressRouteTCP", "ingressroutetcps"],
    [TRAEFIK, "v1alpha1", "TraefikService", "traefikservices"],
];
const GATEWAY: &str = "gateway.networking.k8s.io";
const TRAEFIK: &str = "traefik.io";

const REFERENCE: &[Field] = &[whole("name"), whole("namespace"), whole("kind")];
const BACKEND: &[Field] = &[fields("service", REFERENCE)];
const SERVICES: &[Field] = &[fields("services", REFERENCE)];
const RULE: &[Field] = &[
    fields("http", &[fields("paths", &[fields("backend", BACKEND)])]),
    fields("backendRefs", REFERENCE),
];

/// The places where any of the kinds refers to a Service.
pub(crate) const SHAPE: &[Field] = &[
    fields(
        "metadata",
        &[whole("name"), whole("namespace"), whole("resourceVersion")],
    ),
    fields(
        "spec",
        &[
            fields("defaultBackend", BACKEND),
            fields("rules", RULE),
            fields("routes", SERVICES),
            fields("weighted", SERVICES),
            fields("mirroring", REFERENCE),
        ],
    )
    .at_most(128, 8192),
];

/// Adds the Services of its own namespace that are referred to anywhere in what is kept of a spec.
pub(crate) fn add_services(value: &Value, namespace: &str, names: &mut Vec<Box<str>>) {
    let is = |field: &str, wanted: &str| value[field].as_str().is_none_or(|text| text == wanted);
    match value {
        Value::Object(_) if value["name"].is_string() => {
            let name = value["name"].as_str();
            let name = name.filter(|_| is("kind", "Service") && is("namespace", namespace));
            names.extend(name.map(Into::into));
        }
        Value::Object(fields) => {
            for field in fields.values() {
                add_services(field, namespace, names);
            }
        }
        Value::Array(items) => {
            for item in items {
                add_services(item, namespace, names);
            }
        }
        _ => {}
    }
}
