//! What every outgoing HTTP client has in common.

use reqwest::{Certificate, ClientBuilder, redirect::Policy};
use std::error::Error;

/// A client that follows no redirect, and trusts `extra` and the compiled-in public roots: the image has no bundle.
pub fn client(extra: Vec<Certificate>) -> ClientBuilder {
    let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS
        .iter()
        .filter_map(|der| Certificate::from_der(der).ok());
    pod_client().tls_certs_only(public.chain(extra))
}

/// A client for pods' own addresses, which trusts no certificate and uses no proxy.
pub fn pod_client() -> ClientBuilder {
    let agent = concat!("elasti/", env!("CARGO_PKG_VERSION"));
    reqwest::Client::builder()
        .redirect(Policy::none())
        .no_proxy()
        .user_agent(agent)
        .tls_certs_only([])
}

/// The innermost cause of an error, which is the part that says what to fix.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

/// Someone else's text, made short enough for a status or an Event.
pub(crate) fn brief(text: &str) -> String {
    const LIMIT: usize = 400;
    let mut short: String = text
        .chars()
        .take(LIMIT)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    if text.chars().nth(LIMIT).is_some() {
        short.push('…');
    }
    short
}

/// A response's body, unless it is longer than `limit`.
pub(crate) async fn body(
    mut response: reqwest::Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
