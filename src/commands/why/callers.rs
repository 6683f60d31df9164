//! The callers in a status, in words.

use crate::commands::output::plain;
use elasti_crds::{CallerKind, CallerStatus, duration};
use k8s_openapi::jiff::Timestamp;

/// The lines that list those who counted, and then the heartbeats.
pub(super) fn describe(callers: &[CallerStatus], now: Timestamp) -> Vec<String> {
    let (heartbeats, uses): (Vec<_>, Vec<_>) = callers
        .iter()
        .partition(|caller| caller.kind == CallerKind::Heartbeat);
    let mut lines = Vec::new();
    for (heading, callers) in [
        ("Callers that counted:", uses),
        ("Heartbeats, which did not count:", heartbeats),
    ] {
        lines.extend(callers.first().map(|_| heading.into()));
        lines.extend(callers.iter().map(|caller| line(caller, now)));
    }
    lines
}

fn line(caller: &CallerStatus, now: Timestamp) -> String {
    let age = duration::brief(now.duration_since(caller.time.0).as_secs());
    let what = match caller.kind {
        CallerKind::Request => format!("{age} ago"),
        CallerKind::InFlight => format!("a request in flight, with its last data {age} ago"),
        CallerKind::Session => format!("an open session, with its last data {age} ago"),
        CallerKind::Stream => format!("a stream that only pings, with its last use {age} ago"),
        CallerKind::Heartbeat => {
            let period = duration::brief(caller.period_seconds.unwrap_or(0).into());
            format!("every {period}, since {age} ago")
        }
    };
    let (source, port) = (plain(&caller.source), plain(&caller.port));
    format!("  {source}, to port {port}: {what}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_caller_has_its_source_port_and_age() {
        let callers: Vec<CallerStatus> = serde_json::from_value(json!([
            {"source": "pod psql in shop", "port": "5432", "kind": "Session", "time": "2026-01-01T11:00:00Z"},
            {"source": "10.0.0.1", "port": "http", "kind": "Heartbeat", "time": "2026-01-01T11:50:00Z", "periodSeconds": 10},
            {"source": "a pod in ingress", "port": "http", "kind": "Request", "time": "2026-01-01T11:59:18Z"},
        ]))
        .unwrap();
        let now = "2026-01-01T12:00:00Z".parse().unwrap();
        assert_eq!(
            describe(&callers, now),
            [
                "Callers that counted:",
                "  pod psql in shop, to port 5432: an open session, with its last data 1h ago",
                "  a pod in ingress, to port http: 42s ago",
                "Heartbeats, which did not count:",
                "  10.0.0.1, to port http: every 10s, since 10m ago",
            ]
        );
        assert!(describe(&[], now).is_empty());
    }
}
