//! What every outgoing HTTP call has in common.

use elasti_watch::text::root_cause;
use futures_util::{FutureExt, future::LocalBoxFuture};
use reqwest::{Certificate, ClientBuilder, RequestBuilder, Response, redirect::Policy};
use std::rc::Rc;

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

/// Sends requests to anything but the API server. Tests replace it, to run without sockets.
pub(crate) trait Network {
    /// The error is the cause of the failure, in words for a status.
    fn send(&self, request: RequestBuilder) -> LocalBoxFuture<'static, Result<Response, String>>;
}

/// The real network.
pub(crate) fn sockets() -> Rc<dyn Network> {
    Rc::new(Sockets)
}

struct Sockets;

impl Network for Sockets {
    fn send(&self, request: RequestBuilder) -> LocalBoxFuture<'static, Result<Response, String>> {
        request
            .send()
            .map(|outcome| outcome.map_err(cause))
            .boxed_local()
    }
}

/// Why a call failed. It leaves out the URL, which may hold a password.
pub(crate) fn cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

/// A response's body, unless it is longer than `limit`.
pub(crate) async fn limited_body(
    mut response: Response,
    limit: usize,
) -> Result<Option<Vec<u8>>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
