//! Cleartext HTTP/2, and so gRPC. Each stream is held by itself, and one caller's streams share one
//! connection to a pod.

use super::{
    connection::Connection,
    reply::{Reply, is_navigation},
};
use crate::{
    admission::{Load, Ticket},
    backends::{Slot, Upstream},
    executor::LocalExecutor,
    metrics,
    port::{Port, Waiter},
    refusal::Refusal,
};
use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Body, Incoming},
    client::conn::http2::{self as client, SendRequest},
    header::HeaderValue,
    server::conn::http2 as server,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{
    convert::Infallible, error::Error, io::Cursor, net::IpAddr, pin::pin, rc::Rc, time::Duration,
};
use tokio::{
    io::AsyncReadExt,
    sync::{Mutex, SetOnce},
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

/// The buffers of a caller's connection and of ours to the pod.
const CONNECTION_BYTES: usize = 96 << 10;
/// What a held stream adds.
const STREAM_BYTES: usize = 4 << 10;
/// How much of a body may be sent ahead, on one stream and on all together.
const STREAM_WINDOW: u32 = 64 << 10;
const CONNECTION_WINDOW: u32 = 1 << 20;
const MAX_STREAMS: u32 = 256;
const MAX_HEAD_BYTES: u32 = 64 << 10;
/// How long a connection may go without a request before it is told to go.
const IDLE_TIME: Duration = Duration::from_secs(620);
/// How many connections to pods a request is offered, if each closes before it has been sent.
const ATTEMPTS: usize = 3;

/// One caller's connection.
struct Session {
    port: Rc<Port>,
    peer: IpAddr,
    /// The first stream that needs a pod connects while it has the lock, and the rest wait for it.
    pod: Mutex<Option<PodConnection>>,
    first_request: SetOnce<()>,
}

#[derive(Clone)]
struct PodConnection {
    sender: SendRequest<Incoming>,
    slot: Rc<Slot>,
}

impl PodConnection {
    fn is_usable(&self) -> bool {
        !self.sender.is_closed() && self.slot.pod_is_listed()
    }
}

pub(super) async fn serve(mut connection: Connection) {
    let port = connection.port.clone();
    let Some(_buffers) = port.account.try_take(Load::memory(CONNECTION_BYTES)) else {
        return metrics::count_refusal(Refusal::Full);
    };
    let session = Session {
        port,
        peer: connection.peer,
        pod: Mutex::default(),
        first_request: SetOnce::new(),
    };
    let session = Rc::new(session);

    let sniffed = Cursor::new(std::mem::take(&mut connection.unsent));
    let (from_caller, to_caller) = connection.stream.split();
    let io = TokioIo::new(tokio::io::join(sniffed.chain(from_caller), to_caller));
    let mut builder = server::Builder::new(LocalExecutor);
    builder
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_send_buf_size(STREAM_WINDOW as usize);
    let mut serving =
        pin!(builder.serve_connection(io, service_fn(|request| session.clone().answer(request))));

    tokio::select! {
        _ = serving.as_mut() => return,
        () = session.should_leave() => serving.as_mut().graceful_shutdown(),
    }
    // Streams may last, but a peer that ignores the GOAWAY does not get to stay.
    while timeout(IDLE_TIME, serving.as_mut()).await.is_err() && session.port.account.has_callers()
    {
    }
}

impl Session {
    /// Completes when the caller should be sent a GOAWAY.
    async fn should_leave(&self) {
        let port = &self.port;
        loop {
            // A client that is sent away before its first request may come straight back, for as
            // long as our slices and the pods' overlap.
            let has_asked = self.first_request.initialized();
            if port.state.get().closed || (has_asked && port.sends_callers_away()) {
                return;
            }
            tokio::select! {
                () = port.state.changed() => {}
                () = port.lifecycle.changed() => {}
                _ = self.first_request.wait(), if !has_asked => {}
                () = sleep(IDLE_TIME) => if !port.account.has_callers() { return },
            }
        }
    }

    async fn answer(
        self: Rc<Self>,
        request: Request<Incoming>,
    ) -> Result<
        Response<impl Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>>,
        Infallible,
    > {
        let began = Instant::now();
        let method = request.method().clone();
        let _ = self.first_request.set(());

        let forwarded = match self.rule_reply(&request) {
            Some(reply) => Err(reply),
            None => self.forward(request).await.map_err(Reply::refusing),
        };
        let response = match forwarded {
            Ok((response, ticket)) => response.map(|body| Either::Left(keep_with(body, ticket))),
            Err(reply) => own_response(reply, &method).map(Either::Right),
        };
        self.port
            .account
            .metrics
            .count_answer(response.status().as_u16(), began.elapsed());
        Ok(response)
    }

    fn rule_reply(&self, request: &Request<Incoming>) -> Option<Reply> {
        let settings = self.port.settings();
        let rules = settings.active_rules()?;
        let headers = request
            .headers()
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_bytes()));
        let host = request
            .uri()
            .authority()
            .map(|authority| ("host", authority.as_str().as_bytes()));
        let headers: Vec<_> = headers.chain(host).collect();
        let target = request.uri().path_and_query()?.as_str();
        rules
            .answer(request.method().as_str(), target, &headers)
            .map(Reply::from_rule)
    }

    /// The pod's answer, and the ticket that counts it as being forwarded.
    async fn forward(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<(Response<Incoming>, Ticket), Refusal> {
        self.add_forwarding_headers(&mut request);
        for _ in 0..ATTEMPTS {
            let open = self.pod.try_lock().ok().and_then(|pod| pod.clone());
            let mut pod = match open.filter(PodConnection::is_usable) {
                Some(pod) => pod,
                None => self.port.hold(waiter(&request), self.connect()).await??,
            };

            let ticket = self.port.account.take(Load::FORWARDING);
            match pod.sender.try_send_request(request).await {
                Ok(response) => {
                    pod.slot.free();
                    return Ok((response, ticket));
                }
                // hyper gives the request back only if it was never sent.
                Err(mut error) => request = error.take_message().ok_or(Refusal::BadGateway)?,
            }
        }
        Err(Refusal::BadGateway)
    }

    async fn connect(&self) -> Result<PodConnection, Refusal> {
        let mut shared = self.pod.lock().await;
        if let Some(pod) = shared.clone().filter(PodConnection::is_usable) {
            return Ok(pod);
        }

        let Upstream { stream, slot } = self.port.connect().await;
        let mut builder = client::Builder::new(LocalExecutor);
        builder
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEAD_BYTES)
            .max_send_buf_size(STREAM_WINDOW as usize);
        let handshake = builder.handshake(TokioIo::new(stream)).await;
        let (sender, connection) = handshake.map_err(|_| Refusal::BadGateway)?;
        spawn_local(connection);
        Ok(shared
            .insert(PodConnection {
                sender,
                slot: Rc::new(slot),
            })
            .clone())
    }

    /// Adds the caller to `X-Forwarded-For`, and an `X-Forwarded-Host` if there is none.
    fn add_forwarding_headers(&self, request: &mut Request<Incoming>) {
        let host = request
            .uri()
            .authority()
            .and_then(|authority| HeaderValue::from_str(authority.as_str()).ok());
        let headers = request.headers_mut();

        let peer = self.peer.to_string();
        let earlier = headers
            .get_all("x-forwarded-for")
            .iter()
            .map(HeaderValue::as_bytes);
        let chain: Vec<&[u8]> = earlier.chain([peer.as_bytes()]).collect();
        if let Ok(chain) = HeaderValue::from_bytes(&chain.join(&b", "[..])) {
            headers.insert("x-forwarded-for", chain);
        }
        if let Some(host) = host {
            headers.entry("x-forwarded-host").or_insert(host);
        }
    }
}

fn waiter(request: &Request<Incoming>) -> Waiter {
    let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
    let body_bytes = if request.body().is_end_stream() {
        0
    } else {
        STREAM_WINDOW as usize
    };
    Waiter {
        bytes: STREAM_BYTES + body_bytes,
        is_browser: is_navigation(
            request.method().as_str(),
            header("sec-fetch-mode"),
            header("accept"),
        ),
    }
}

/// Makes a ticket last as long as a body, so that a stream counts as activity until it ends.
fn keep_with(body: Incoming, ticket: Ticket) -> impl Body<Data = Bytes, Error = hyper::Error> {
    body.map_err(move |error| {
        let _owned_by_the_body = &ticket;
        error
    })
}

fn own_response(reply: Reply, method: &Method) -> Response<Full<Bytes>> {
    let body = if method == Method::HEAD {
        Full::default()
    } else {
        Full::from(reply.body.into_owned())
    };
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or_default();
    for (name, value) in reply.headers {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
