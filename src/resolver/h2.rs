//! Cleartext HTTP/2, and so gRPC. Each stream is held by itself; a caller's streams share one connection to a pod.

use super::{
    admission::{Load, Ticket},
    connection::Caller,
    door::{Door, Place, Upstream},
    reply::{Refusal, Reply, is_navigation},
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
    cell::Cell, convert::Infallible, io::Cursor, net::IpAddr, pin::pin, rc::Rc, time::Duration,
};
use tokio::{
    io::AsyncReadExt,
    sync::Mutex,
    task::spawn_local,
    time::{Instant, timeout},
};

/// The buffers of a connection and its twin, and what a held stream adds.
const CONNECTION_BYTES: usize = 96 << 10;
const STREAM_BYTES: usize = 4 << 10;
/// How much of a body may be sent ahead, for one stream and for all.
const WINDOWS: (u32, u32) = (64 << 10, 1 << 20);
const STREAMS: u32 = 256;
const HEAD_BYTES: u32 = 64 << 10;
/// How long a connection may go without a request before it is told to go.
const IDLE: Duration = Duration::from_secs(620);

/// Runs hyper's tasks on this thread.
#[derive(Clone, Copy)]
pub struct Local;

impl<F: Future + 'static> hyper::rt::Executor<F> for Local {
    fn execute(&self, future: F) {
        spawn_local(future);
    }
}

type Link = (SendRequest<Incoming>, Rc<Place>);

struct Session {
    door: Rc<Door>,
    address: IpAddr,
    link: Mutex<Option<Link>>,
    used: Cell<bool>,
}

pub async fn serve(mut caller: Caller) {
    let route = caller.door.route.clone();
    let Some(_room) = Ticket::ask(
        &route,
        Load {
            bytes: CONNECTION_BYTES,
            ..Load::default()
        },
    ) else {
        return drop(Refusal::Full.reply());
    };
    let session = Rc::new(Session {
        door: caller.door.clone(),
        address: caller.address,
        link: Mutex::default(),
        used: Cell::new(false),
    });
    let (from, to) = caller.stream.split();
    let io = TokioIo::new(tokio::io::join(
        Cursor::new(std::mem::take(&mut caller.inbox)).chain(from),
        to,
    ));
    let mut builder = server::Builder::new(Local);
    builder
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .max_concurrent_streams(STREAMS)
        .max_header_list_size(HEAD_BYTES);
    builder
        .initial_stream_window_size(WINDOWS.0)
        .initial_connection_window_size(WINDOWS.1)
        .max_send_buf_size(WINDOWS.0 as usize);
    let mut connection =
        pin!(builder.serve_connection(io, service_fn(|request| session.clone().answer(request))));
    // A client that is sent away before its first request may come straight back, for as long as the slices overlap.
    let unwanted = async {
        while !(session.door.closed.get() || (session.used.get() && route.sends_away())) {
            let idle = timeout(IDLE, route.changed.notified()).await.is_err();
            if idle && !route.busy() {
                break;
            }
        }
    };
    tokio::select! {
        _ = connection.as_mut() => return,
        () = unwanted => connection.as_mut().graceful_shutdown(),
    }
    // Streams may last, but a peer that ignores the GOAWAY does not get to stay.
    while timeout(IDLE, connection.as_mut()).await.is_err() && route.busy() {}
}

impl Session {
    async fn answer(
        self: Rc<Self>,
        request: Request<Incoming>,
    ) -> Result<
        Response<impl Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>>>,
        Infallible,
    > {
        let (route, began, is_head) = (
            &self.door.route,
            Instant::now(),
            request.method() == Method::HEAD,
        );
        if !self.used.replace(true) && route.sends_away() {
            route.changed.notify_waiters();
        }
        let rule = route.settings().rules().and_then(|rules| {
            let mut headers: Vec<_> = request
                .headers()
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_bytes()))
                .collect();
            headers.extend(
                request
                    .uri()
                    .authority()
                    .map(|authority| ("host", authority.as_str().as_bytes())),
            );
            rules
                .answer(
                    request.method().as_str(),
                    request.uri().path_and_query()?.as_str(),
                    &headers,
                )
                .map(Reply::from)
        });
        let outcome = match rule {
            Some(reply) => Err(reply),
            None => self.forward(request).await.map_err(Refusal::reply),
        };
        let response = match outcome {
            // The ticket lasts as long as the body, so that a stream counts as activity until it ends.
            Ok((response, open)) => {
                response.map(|body| Either::Left(body.map_err(move |error| (error, &open).0)))
            }
            Err(reply) => local(reply, is_head).map(Either::Right),
        };
        route
            .series
            .answered(response.status().as_u16(), began.elapsed());
        Ok(response)
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
    ) -> Result<(Response<Incoming>, Ticket), Refusal> {
        let header = |name| request.headers().get(name).map(HeaderValue::as_bytes);
        let browser = is_navigation(
            request.method().as_str(),
            header("sec-fetch-mode"),
            header("accept"),
        );
        let bytes = STREAM_BYTES
            + if request.body().is_end_stream() {
                0
            } else {
                WINDOWS.0 as usize
            };
        self.add_forwarded(&mut request);
        for _ in 0..3 {
            let live = self
                .link
                .try_lock()
                .ok()
                .and_then(|link| link.clone())
                .filter(usable);
            let (mut sender, place) = match live {
                Some(link) => link,
                None => self.door.hold(bytes, browser, self.connect()).await??,
            };
            let open = Ticket::take(&self.door.route, Load::OPEN);
            match sender.try_send_request(request).await {
                Ok(response) => {
                    place.answered();
                    return Ok((response, open));
                }
                // It is given back only if it was never sent.
                Err(mut error) => request = error.take_message().ok_or(Refusal::BadGateway)?,
            }
        }
        Err(Refusal::BadGateway)
    }

    async fn connect(&self) -> Result<Link, Refusal> {
        let mut link = self.link.lock().await;
        if let Some(link) = link.clone().filter(usable) {
            return Ok(link);
        }
        let Upstream { stream, place } = self.door.connect().await;
        let mut builder = client::Builder::new(Local);
        builder
            .initial_stream_window_size(WINDOWS.0)
            .initial_connection_window_size(WINDOWS.1);
        builder
            .max_header_list_size(HEAD_BYTES)
            .max_send_buf_size(WINDOWS.0 as usize);
        let (sender, connection) = builder
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|_| Refusal::BadGateway)?;
        spawn_local(connection);
        Ok(link.insert((sender, Rc::new(place))).clone())
    }

    fn add_forwarded(&self, request: &mut Request<Incoming>) {
        let host = request
            .uri()
            .authority()
            .and_then(|authority| HeaderValue::from_str(authority.as_str()).ok());
        let (headers, address) = (request.headers_mut(), self.address.to_string());
        let chain: Vec<&[u8]> = headers
            .get_all("x-forwarded-for")
            .iter()
            .map(HeaderValue::as_bytes)
            .chain([address.as_bytes()])
            .collect();
        if let Ok(chain) = HeaderValue::from_bytes(&chain.join(&b", "[..])) {
            headers.insert("x-forwarded-for", chain);
        }
        if let Some(host) = host {
            headers.entry("x-forwarded-host").or_insert(host);
        }
    }
}

fn usable((sender, place): &Link) -> bool {
    !sender.is_closed() && place.listed()
}

fn local(reply: Reply, head_only: bool) -> Response<Full<Bytes>> {
    let mut response = Response::new(if head_only {
        Full::default()
    } else {
        Full::from(reply.body.into_owned())
    });
    *response.status_mut() = StatusCode::from_u16(reply.status).unwrap_or_default();
    for (name, value) in reply.headers {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static(value));
    }
    response
}
