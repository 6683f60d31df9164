//! Finds what in a pod template or a Service would lose requests, slow a wake, or prevent sleep.

use elasti_core::headless::DNS_CACHE_TIME;
use elasti_crds::protocol::{Declared, is_metrics_port};
use elasti_watch::wake_probe;
use k8s_openapi::{
    api::core::v1::{ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use serde_json::Value;
use std::collections::BTreeSet;

/// A readiness probe with a longer period than this keeps callers waiting, or keeps traffic on the
/// resolver, for a noticeable time.
const SLOW_PERIOD_SECONDS: i64 = 5;
/// A workload that is given this long to start had better doze between uses.
const SLOW_START_SECONDS: i64 = 30;

/// A port with one of these numbers or names is taken for HTTP, unless it declares otherwise.
const HTTP_NUMBERS: [i32; 7] = [80, 443, 3000, 5000, 8000, 8080, 8443];
const HTTP_NAMES: [&str; 3] = ["web", "ui", "metrics"];

/// Warns of the first port that is not HTTP. It is worded to follow the Service's name.
pub(super) fn port_finding(service: &ServiceSpec) -> Option<String> {
    let is_http = |port: &ServicePort| {
        let name = port.name.as_deref().unwrap_or_default();
        match Declared::by(port.app_protocol.as_deref(), name) {
            Declared::Http | Declared::Tls => true,
            Declared::Tcp => false,
            Declared::Nothing => HTTP_NUMBERS.contains(&port.port) || HTTP_NAMES.contains(&name),
        }
    };
    let port = service.ports.iter().flatten().find(|port| !is_http(port))?;
    Some(format!(
        "has port {}, which is not HTTP. The traffic trigger cannot see a quiet session or a long \
         query, and sleep would cut it; use a prometheus trigger on the number of sessions",
        port.port
    ))
}

/// The names of the ports that only scrapers call, unless that would leave none to wake the workload.
pub(super) fn metrics_ports<'a>(
    services: impl Iterator<Item = &'a ServiceSpec>,
) -> BTreeSet<&'a str> {
    let ports = services.flat_map(|service| service.ports.iter().flatten());
    let names = ports.map(|port| port.name.as_deref().unwrap_or_default());
    let (metrics, others): (BTreeSet<_>, _) = names.partition(|name| is_metrics_port(name));
    if others.is_empty() { others } else { metrics }
}

/// The numbers of a Service's ports, and of those that they lead to.
pub(super) fn port_numbers(service: &ServiceSpec) -> impl Iterator<Item = u16> {
    let numbers = service
        .ports
        .iter()
        .flatten()
        .flat_map(|port| match port.target_port {
            Some(IntOrString::Int(target)) => [port.port, target],
            _ => [port.port; 2],
        });
    numbers.filter_map(|number| number.try_into().ok())
}

pub(super) fn is_headless(service: &ServiceSpec) -> bool {
    service.cluster_ip.as_deref() == Some("None")
}

/// For the pods of a headless Service. It is worded to follow the workload's name.
pub(super) fn dns_cache_finding(pod_spec: &Value) -> Option<String> {
    let cache = DNS_CACHE_TIME.as_secs();
    let is_short = |container: &Value| {
        let hook = &container["lifecycle"]["preStop"];
        let seconds = hook["sleep"]["seconds"].as_u64();
        hook.is_null() || seconds.is_some_and(|seconds| seconds < cache)
    };
    pod_spec["containers"].as_array()?.iter().all(is_short).then(|| {
        format!(
            "has a headless Service, whose callers may keep a pod's address for {cache} s after the pod \
             is told to stop; give it a preStop sleep of {cache} s, and a longer grace period"
        )
    })
}

/// How long a container's owner expects that it may take to start.
fn allowed_start_seconds(container: &Value) -> i64 {
    let field =
        |probe: &str, name: &str, default| container[probe][name].as_i64().unwrap_or(default);
    let probes = ["startupProbe", "readinessProbe", "livenessProbe"];
    let delay = probes
        .map(|probe| field(probe, "initialDelaySeconds", 0))
        .into_iter()
        .max();
    // The default of three tries says nothing about this program.
    let tries = field("startupProbe", "failureThreshold", 3);
    let probing = if tries > 3 {
        tries.saturating_mul(field("startupProbe", "periodSeconds", 10))
    } else {
        0
    };
    delay.unwrap_or(0).saturating_add(probing)
}

/// Each finding is worded to follow the workload's name.
pub(super) fn findings(pod_spec: &Value) -> Vec<String> {
    let containers = pod_spec["containers"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let probes = containers
        .iter()
        .map(|container| &container["readinessProbe"]);
    let probes: Vec<&Value> = probes.filter(|probe| probe.is_object()).collect();
    let longest = |field: &str, default| {
        let values = probes
            .iter()
            .map(|probe| probe[field].as_i64().unwrap_or(default));
        values.max().unwrap_or(0)
    };

    let mut findings = Vec::new();
    if containers
        .iter()
        .all(|container| container["lifecycle"]["preStop"].is_null())
    {
        findings.push(
            "has no preStop hook, so a pod may stop before its last callers arrive; \
             add lifecycle.preStop.sleep.seconds: 3"
                .into(),
        );
    }
    if probes.is_empty() {
        findings.push(
            "has no readiness probe, so callers go to its pods before those can answer; add one"
                .into(),
        );
    }
    let period = longest("periodSeconds", 10);
    // With `wake.probe`, callers do not wait for the pod's own probe.
    let is_replaced = wake_probe(pod_spec).is_some();
    if !is_replaced && period > SLOW_PERIOD_SECONDS {
        findings.push(format!(
            "is probed every {period} s, so Kubernetes learns late that a pod is ready; \
             set periodSeconds to 1 or 2"
        ));
    }
    let delay = longest("initialDelaySeconds", 0);
    if !is_replaced && delay > 0 {
        findings.push(format!(
            "has an initialDelaySeconds of {delay}, which every wake waits out; \
             use a startupProbe in its place"
        ));
    }
    let start = containers
        .iter()
        .map(allowed_start_seconds)
        .max()
        .unwrap_or(0);
    if start >= SLOW_START_SECONDS {
        findings.push(format!(
"is given {start} s to start, and a wake takes as long as a start; to answer at once between uses, \
             add sleep.dozeAfter: 2m, and raise cooldownPeriod to 12h"
));
    }
    if pod_spec["hostNetwork"] == true {
        findings.push(
            "uses the host's network, which only Prometheus can measure; \
             use a prometheus trigger"
                .into(),
        );
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use elasti_crds::WakeProbe;
    use serde_json::json;

    #[test]
    fn a_workload_that_is_given_long_to_start_is_told_of_dozing() {
        let is_told = |container: Value| {
            findings(&json!({"containers": [container]}))
                .iter()
                .any(|finding| finding.contains("sleep.dozeAfter"))
        };
        assert!(is_told(json!({"startupProbe": {"failureThreshold": 30}})));
        assert!(is_told(
            json!({"livenessProbe": {"initialDelaySeconds": 60}})
        ));
        assert!(!is_told(
            json!({"startupProbe": {"periodSeconds": 10, "failureThreshold": 3}})
        ));
        assert!(!is_told(
            json!({"startupProbe": {"periodSeconds": 1, "failureThreshold": 20}})
        ));
    }

    #[test]
    fn a_databases_own_ping_is_recognised_however_a_chart_writes_it() {
        let probe_for = |name: &str, command: Value| {
            let container = json!({"name": name, "readinessProbe": {"exec": {"command": command}}});
            wake_probe(&json!({"containers": [{"name": "exporter"}, container]}))
        };
        let postgres = json!(["/bin/sh", "-c", "-e", "exec pg_isready -U postgres"]);
        assert_eq!(probe_for("db", postgres), Some(WakeProbe::Postgres));
        assert_eq!(
            probe_for("cache", json!(["redis-cli", "PING"])),
            Some(WakeProbe::Redis)
        );
        let script = json!(["sh", "-c", "/health/ping_readiness_local.sh 1"]);
        assert_eq!(probe_for("redis", script), Some(WakeProbe::Redis));
        assert_eq!(probe_for("db", json!(["mysqladmin", "ping"])), None);
    }
}
