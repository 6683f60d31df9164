//! Tells a caller that its service has not started yet, and when to try again, in a form that it reads.

use super::{
    reply::{NO_STORE, Reply, header},
    waiting_page::is_from_browser,
};
use crate::{hold::port::Client, settings::Settings};
use serde_json::json;

/// For a first wake, and for one that has outlasted the wake before.
const UNKNOWN_WAIT_SECONDS: u64 = 5;
const LONGEST_WAIT_SECONDS: u64 = 3600;
const GRPC_UNAVAILABLE: &str = "14";

/// What an HTTP request can be told. `header` gives the value for a name.
pub(super) fn client_of<'a>(method: &str, header: impl Fn(&str) -> Option<&'a [u8]>) -> Client {
    let text = |name: &str| String::from_utf8_lossy(header(name).unwrap_or_default());
    if is_from_browser(method, &header) {
        Client::Browser
    } else if text("content-type").split('+').next() == Some("application/grpc") {
        Client::Grpc
    } else if text("accept").to_lowercase().contains("json") {
        Client::Json
    } else {
        Client::Http
    }
}

/// Anyone may call, so it never gives the cause of a failure.
pub(super) fn reply(settings: &Settings, client: Client) -> Reply {
    let waited = settings.waking_for().unwrap_or_default().as_secs();
    let left = settings
        .last_wake_seconds()
        .map(|last| last.saturating_sub(waited));
    let seconds = left
        .filter(|left| *left > 0)
        .unwrap_or(UNKNOWN_WAIT_SECONDS)
        .min(LONGEST_WAIT_SECONDS);
    let (code, message) = match settings.start_is_failing() {
        true => (
            "failing",
            "This service has been failing to start. Its ElastiService says why.".into(),
        ),
        false => (
            "starting",
            format!("This service is starting. Try again in {seconds} s."),
        ),
    };

    let mut headers = vec![NO_STORE, ("retry-after", seconds.to_string().into())];
    let (status, content_type, body) = match client {
        Client::Grpc => {
            headers.extend([
                header("grpc-status", GRPC_UNAVAILABLE),
                ("grpc-message", message.into()),
                (
                    "grpc-retry-pushback-ms",
                    (seconds * 1000).to_string().into(),
                ),
            ]);
            (200, "application/grpc", String::new())
        }
        Client::Json => {
            let error = json!({"code": code, "message": message, "retryAfterSeconds": seconds});
            (
                503,
                "application/json",
                format!("{}\n", json!({"error": error})),
            )
        }
        _ => (503, "text/plain; charset=utf-8", format!("{message}\n")),
    };
    headers.push(header("content-type", content_type));
    Reply {
        status,
        headers,
        body: body.into(),
    }
}
