//! The setting that would keep a monitor from ending each sleep.

use elasti_crds::{
    ElastiService, LastWake, names_port,
    report::RequestSummary,
    rules::Rules,
    user_agents::{is_browser, is_monitor},
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// A caller who has ended this many sleeps in a row early may be a machine.
const EARLY_WAKES: i32 = 2;

/// A part of a spec, if what looks like a monitor keeps waking the workload, and still could.
pub(super) fn rule_for(object: &ElastiService) -> Option<Value> {
    let wake = object.status.as_ref()?.last_wake.as_deref()?;
    if wake.early_wakes? < EARLY_WAKES {
        return None;
    }
    match wake
        .request
        .as_deref()
        .and_then(|request| request.split_once(' '))
    {
        Some((method, path)) => for_request(object, wake, method, path),
        None => for_port(object, wake.port.as_ref()?),
    }
}

/// To ignore the only port that wakes a workload would strand it.
fn for_port(object: &ElastiService, port: &str) -> Option<Value> {
    let (reference, ports) = (
        IntOrString::String(port.into()),
        object.status.as_ref()?.ports.iter(),
    );
    let waking = ports.filter(|port| !object.spec.ignores_port(&port.name, port.port));
    let (named, others): (Vec<_>, Vec<_>) =
        waking.partition(|port| names_port(&reference, &port.name, port.port));
    (!named.is_empty() && !others.is_empty())
        .then(|| json!({"wake": {"ignore": {"ports": [port]}}}))
}

/// A rule fakes an answer, so it is only for a request that reads, and that no person has made.
fn for_request(object: &ElastiService, wake: &LastWake, method: &str, path: &str) -> Option<Value> {
    let user_agent = wake.user_agent.as_deref().unwrap_or_default().as_bytes();
    let rules = Rules::compile(&object.spec.probe_response).rules;
    let is_answered = rules
        .answer(method, path, &[("user-agent", user_agent)])
        .is_some()
        || (is_monitor(user_agent) && object.spec.ignores_monitors(object.status.as_ref()?));
    if is_answered || !matches!(method, "GET" | "HEAD") || is_browser(user_agent) {
        return None;
    }

    let is_whole = |text: &&str| !text.ends_with(RequestSummary::CUT);
    let path = percent_decode_str(Some(path).filter(is_whole)?).decode_utf8_lossy();
    let mut rule = json!({"method": method, "path": {"type": "Exact", "value": path}, "response": {"body": "ok"}});
    // People may ask for the same path, and must still wake it.
    if let Some(agent) = wake.user_agent.as_deref().filter(is_whole) {
        rule["headers"] = json!([{"name": "User-Agent", "value": agent}]);
    }
    Some(json!({"probeResponse": [rule]}))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(wake: Value, spec: Value) -> Option<Value> {
        let mut object = json!({
            "metadata": {},
            "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
            "status": {"ignoresHeartbeats": true, "lastWake": wake, "ports": [
                {"name": "http", "port": 80, "resolverPort": 1}, {"name": "stats", "port": 81, "resolverPort": 2}]},
        });
        let extend = |map: &mut Value, more: Value| {
            map.as_object_mut()
                .unwrap()
                .extend(more.as_object().cloned().unwrap())
        };
        extend(&mut object["spec"], spec);
        extend(
            &mut object["status"]["lastWake"],
            json!({"time": "2026-01-01T00:00:00Z", "cause": "Request", "earlyWakes": 2}),
        );
        rule_for(&serde_json::from_value(object).unwrap())
    }

    #[test]
    fn advice_is_only_for_what_looks_like_a_monitor() {
        let for_request =
            |line, agent| advice(json!({"request": line, "userAgent": agent}), json!({}));
        assert!(for_request("GET /up", "monitor/1").is_some());
        assert_eq!(
            for_request("POST /v1/completions", "python-requests/2"),
            None
        );
        assert_eq!(for_request("GET /", "Mozilla/5.0 (X11) Firefox/140"), None);
        assert_eq!(for_request("GET /up", "Uptime-Kuma/2"), None);
    }

    #[test]
    fn advice_ends_once_it_has_been_followed_and_never_closes_the_last_port() {
        for wake in [
            json!({"request": "GET /up", "userAgent": "monitor/1"}),
            json!({"port": "stats"}),
        ] {
            let spec = advice(wake.clone(), json!({})).unwrap();
            assert_eq!(advice(wake, spec), None);
        }
        assert_eq!(
            advice(
                json!({"port": "http"}),
                json!({"wake": {"ignore": {"ports": [81]}}})
            ),
            None
        );
    }
}
