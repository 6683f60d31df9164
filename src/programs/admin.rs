//! The small HTTP server behind `/metrics`, the health checks and the other admin routes.

mod connections;
mod scrape;

use crate::fatal::Fatal;
use bytes::Bytes;
use connections::Connections;
use elasti_watch::task::Task;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, LocalBoxStream},
};
use http_body_util::{Either, Full, StreamBody};
use hyper::{
    Request, StatusCode, Uri,
    body::{Frame, Incoming},
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use std::{convert::Infallible, io, net::SocketAddr, rc::Rc, time::Duration};
use tokio::net::TcpListener;

/// The size asked for each connection's send buffer.
const SOCKET_BYTES: usize = 16 << 10;
/// How long a connection may take over a request's head, or lie idle.
const HEAD_TIME: Duration = Duration::from_secs(10);

type Stream = StreamBody<LocalBoxStream<'static, io::Result<Frame<Bytes>>>>;
pub type Response = hyper::Response<Either<Full<Bytes>, Stream>>;

/// Marks a response whose connection is never closed to make way for another.
#[derive(Clone)]
pub struct Protected;

/// Listens on an address written as `host:port` or `:port`.
pub async fn bind(address: &str) -> Result<TcpListener, Fatal> {
    let listener = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => elasti_resolver::socket::listen(None, port),
        None => TcpListener::bind(address).await,
    };
    listener.map_err(|error| {
        Fatal(format!(
            "cannot listen on {address}: {error}; give a free address, as in :8081"
        ))
    })
}

/// Answers requests in the background, until the result is dropped.
#[must_use]
pub fn serve(
    listener: TcpListener,
    answer: impl AsyncFn(Request<Incoming>, SocketAddr) -> Response + Clone + 'static,
) -> Task {
    let listener = Rc::new(listener);
    Task::supervised("admin", move |_| accept(listener.clone(), answer.clone()))
}

async fn accept(
    listener: Rc<TcpListener>,
    answer: impl AsyncFn(Request<Incoming>, SocketAddr) -> Response + Clone + 'static,
) {
    let mut connections = Connections::default();
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        // Left to itself, the kernel would keep megabytes for a peer that does not read.
        let options = SockRef::from(&socket);
        let _ = options
            .set_recv_buffer_size(SOCKET_BYTES / 4)
            .and(options.set_send_buffer_size(SOCKET_BYTES));

        let answer = answer.clone();
        connections.start(peer.ip(), async move |is_protected| {
            let service = service_fn(|request| async {
                let response = answer(request, peer).await;
                is_protected.set(response.extensions().get::<Protected>().is_some());
                Ok::<_, Infallible>(response)
            });
            let mut server = http1::Builder::new();
            server
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIME)
                .max_buf_size(16 << 10);
            let _ = server.serve_connection(TokioIo::new(socket), service).await;
        });
        // A request that has arrived is answered before a flood can push its connection out.
        tokio::task::yield_now().await;
    }
}

/// The routes that every admin port has. `unready` is why the process should get no traffic yet.
pub fn common(path: &str, unready: Option<&str>) -> Response {
    match path {
        "/metrics" => streamed(prometheus::TEXT_FORMAT, scrape::start()),
        _ => health(path, unready),
    }
}

/// The routes for the kubelet's probes.
pub fn health(path: &str, unready: Option<&str>) -> Response {
    match (path, unready) {
        ("/readyz", Some(why)) => text(StatusCode::SERVICE_UNAVAILABLE, why),
        ("/healthz" | "/readyz", _) => text(StatusCode::OK, "ok"),
        _ => text(StatusCode::NOT_FOUND, "no such route"),
    }
}

/// A query parameter, or "".
pub fn parameter(uri: &Uri, wanted: &str) -> String {
    let mut parameters = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let (_, value) = parameters
        .find(|(name, _)| name == wanted)
        .unwrap_or_default();
    value.into_owned()
}

pub fn bearer_token(request: &Request<Incoming>) -> Option<&str> {
    let authorization = request.headers().get(AUTHORIZATION)?;
    authorization.to_str().ok()?.strip_prefix("Bearer ")
}

pub fn text(status: StatusCode, body: &str) -> Response {
    respond(
        status,
        "text/plain; charset=utf-8",
        Either::Left(Full::from(body.to_owned())),
    )
}

pub fn json(body: &serde_json::Value) -> Response {
    respond(
        StatusCode::OK,
        "application/json",
        Either::Left(Full::from(body.to_string())),
    )
}

pub fn streamed(
    content_type: &'static str,
    body: impl stream::Stream<Item = io::Result<Bytes>> + 'static,
) -> Response {
    respond(
        StatusCode::OK,
        content_type,
        Either::Right(StreamBody::new(body.map_ok(Frame::data).boxed_local())),
    )
}

fn respond(
    status: StatusCode,
    content_type: &'static str,
    body: Either<Full<Bytes>, Stream>,
) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
