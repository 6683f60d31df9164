//! What every outgoing HTTP call has in common.

use elasti_watch::text::{brief, root_cause};
use futures_util::{FutureExt, TryFutureExt, future::LocalBoxFuture};
use reqwest::{Certificate, ClientBuilder, RequestBuilder, Response, StatusCode, redirect::Policy};
use std::{rc::Rc, time::Duration};

/// A client that trusts `extra` and the compiled-in public roots. The image has no CA bundle.
pub fn client(extra: Vec<Certificate>) -> ClientBuilder {
    let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    let public = public.filter_map(|der| Certificate::from_der(der).ok());
    pod_client().tls_certs_only(public.chain(extra))
}

/// A client for pods' own addresses. It trusts no certificate, uses no proxy and follows no
/// redirect.
pub(crate) fn pod_client() -> ClientBuilder {
    reqwest::Client::builder()
        .redirect(Policy::none())
        .no_proxy()
        .user_agent(concat!("elasti/", env!("CARGO_PKG_VERSION")))
        .tls_certs_only([])
}

/// Why a call has failed, in words for a status.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum CallError {
    /// The root cause, without the URL, which may hold a password.
    #[error("{0}")]
    Transport(String),
    #[error("the answer is HTTP {0}")]
    Status(StatusCode),
    #[error("earlier calls are still waiting")]
    Queued,
    #[error("there was no answer in {0:?}")]
    Silence(Duration),
    #[error("its reply is over {} KiB", .0 >> 10)]
    TooLarge(usize),
    #[error("its reply cannot be read: {0}")]
    Malformed(String),
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        match error.status() {
            Some(status) => Self::Status(status),
            None => Self::Transport(root_cause(&error.without_url())),
        }
    }
}

impl From<serde_json::Error> for CallError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(brief(&error.to_string()))
    }
}

/// Sends requests to anything but the API server. Tests replace it, to run without sockets.
pub(crate) trait Network {
    fn send(&self, request: RequestBuilder)
    -> LocalBoxFuture<'static, Result<Response, CallError>>;
}

/// The real network.
pub(crate) fn sockets() -> Rc<dyn Network> {
    Rc::new(Sockets)
}

struct Sockets;

impl Network for Sockets {
    fn send(
        &self,
        request: RequestBuilder,
    ) -> LocalBoxFuture<'static, Result<Response, CallError>> {
        request.send().err_into().boxed_local()
    }
}

/// A response's body, unless it is longer than `limit`.
pub(crate) async fn limited_body(
    mut response: Response,
    limit: usize,
) -> Result<Vec<u8>, CallError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(CallError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
