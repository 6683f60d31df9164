//! Ingresses, and the routes of the Gateway API, Traefik, Istio and OpenShift, of which only the Services matter.

use crate::read::{Field, fields, whole};
use serde_json::Value;

/// Each kind's API group, version, name and plural.
pub(crate) const KINDS: [[&str; 4]; 11] = [
    ["networking.k8s.io", "v1", "Ingress", "ingresses"],
    [GATEWAY, "v1", "HTTPRoute", "httproutes"],
    [GATEWAY, "v1", "GRPCRoute", "grpcroutes"],
    [GATEWAY, "v1", "TCPRoute", "tcproutes"],
    [GATEWAY, "v1", "TLSRoute", "tlsroutes"],
    [GATEWAY, "v1alpha2", "TCPRoute", "tcproutes"],
    [GATEWAY, "v1alpha2", "TLSRoute", "tlsroutes"],
    [TRAEFIK, "v1alpha1", "IngressRoute", "ingressroutes"],
    [TRAEFIK, "v1alpha1", "IngressRouteTCP", "ingressroutetcps"],
    [TRAEFIK, "v1alpha1", "TraefikService", "traefikservices"],
    ["route.openshift.io", "v1", "Route", "routes"],
];
/// Unless one of these names a gateway, it only routes calls within the mesh.
pub(crate) const VIRTUAL_SERVICE: [&str; 4] = [
    "networking.istio.io",
    "v1beta1",
    "VirtualService",
    "virtualservices",
];
const GATEWAY: &str = "gateway.networking.k8s.io";
const TRAEFIK: &str = "traefik.io";

const REFERENCE: &[Field] = &[whole("name"), whole("namespace"), whole("kind")];
const BACKEND: &[Field] = &[fields("service", REFERENCE)];
const SERVICES: &[Field] = &[fields("services", REFERENCE)];
const DESTINATIONS: &[Field] = &[fields("route", &[fields("destination", &[whole("host")])])];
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
            whole("gateways"),
            fields("http", DESTINATIONS),
            fields("tcp", DESTINATIONS),
            fields("tls", DESTINATIONS),
            fields("to", REFERENCE),
            fields("alternateBackends", REFERENCE),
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
        // Istio's destination is `NAME`, or `NAME.NAMESPACE` and perhaps more.
        Value::Object(_) if value["host"].is_string() => {
            let mut labels = value["host"].as_str().unwrap_or_default().split('.');
            let name = labels
                .next()
                .filter(|_| labels.next().is_none_or(|label| label == namespace));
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
