//! The server that the tests put to sleep.
//!
//! Ports: 8080 and 8081 speak HTTP/1 and h2c; 9000 answers with a count once the client has
//! half-closed; 9001 speaks first, and then echoes; 9002 sends without end. Environment: `APP` is
//! its name, `START_MS` its time until it listens, `READY_MS` the time until `/ready` passes,
//! `BACKLOG` its accept queue, and `PORTS` other HTTP ports, and `NEXT` the host that `/chain` calls.
#![expect(clippy::unwrap_used, reason = "a panic is the report")]

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{Path, Request, State, WebSocketUpgrade},
    http::{HeaderMap, HeaderValue, StatusCode},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::{any, get},
};
use futures_util::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use serde_json::{Map, Value, json};
use std::{
    convert::Infallible,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    signal::unix::{SignalKind, signal},
    sync::Mutex,
    time::sleep,
};

static READY: AtomicBool = AtomicBool::new(false);
static STOPPING: AtomicBool = AtomicBool::new(false);
static DROPPED: AtomicUsize = AtomicUsize::new(0);
/// The one worker, for which `/work` and `/ping` both queue.
static WORKER: Mutex<()> = Mutex::const_new(());
static AUTHORIZATION: Mutex<Option<HeaderValue>> = Mutex::const_new(None);
/// What has been sent to it as if it were Sentry.
static REPORTS: Mutex<String> = Mutex::const_new(String::new());
static BLOCK: [u8; 256 << 10] = [b'x'; 256 << 10];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok()?.parse().ok()
}

async fn pause(millis: u64) {
    sleep(Duration::from_millis(millis)).await;
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut terminate = signal(SignalKind::terminate()).unwrap();
    pause(setting("START_MS").unwrap_or(0)).await;
    println!("listening");
    match setting("READY_MS") {
        Some(delay) => drop(tokio::spawn(async move {
            pause(delay).await;
            READY.store(true, Relaxed);
        })),
        None => READY.store(true, Relaxed),
    }
    tokio::spawn(raw(listen(9000), async |mut socket| {
        let count = io::copy(&mut socket, &mut io::sink()).await?;
        socket.write_all(format!("{count} bytes").as_bytes()).await
    }));
    tokio::spawn(raw(listen(9001), async |mut socket| {
        socket.write_all(b"220 hello\r\n").await?;
        let (mut from, mut to) = socket.split();
        io::copy(&mut from, &mut to).await.map(drop)
    }));
    tokio::spawn(raw(listen(9002), async |mut socket| {
        loop {
            socket.write_all(&BLOCK).await?;
        }
    }));
    let more = std::env::var("PORTS").unwrap_or_default();
    for port in more
        .split(',')
        .filter_map(|port| port.parse().ok())
        .chain([8080, 8081])
    {
        tokio::spawn(axum::serve(listen(port), routes().with_state(port)).into_future());
    }
    terminate.recv().await;
    // As a careful server does, it asks busy kept-alive clients to leave before it goes.
    STOPPING.store(true, Relaxed);
    pause(600).await;
}

fn listen(port: u16) -> TcpListener {
    let socket = TcpSocket::new_v6().unwrap();
    socket.set_nodelay(true).unwrap();
    socket
        .bind((std::net::Ipv6Addr::UNSPECIFIED, port).into())
        .unwrap();
    socket
        .listen(setting("BACKLOG").unwrap_or(1024) as u32)
        .unwrap()
}

async fn raw<F: Future<Output = io::Result<()>> + Send + 'static>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F,
) {
    while let Ok((socket, _)) = listener.accept().await {
        tokio::spawn(serve(socket));
    }
}

fn routes() -> Router<u16> {
    let ready = async || {
        if READY.load(Relaxed) {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        }
    };
    let work = async |Path(millis)| {
        let _worker = WORKER.lock().await;
        pause(millis).await;
    };
    Router::new()
        .route("/ready", get(ready))
        .route(
            "/ready/{on}",
            get(async |Path(on)| READY.store(on, Relaxed)),
        )
        .route("/metrics", get(async || ""))
        .route("/chain", get(chain))
        .route("/small", get(async || "hello\n"))
        .route(
            "/page",
            get(async || axum::response::Html("<title>The app</title><h1>The app</h1>")),
        )
        .route("/work/{millis}", get(work))
        .route(
            "/poll/{millis}",
            any(async |Path(millis)| pause(millis).await),
        )
        .route("/ping", get(async || drop(WORKER.lock().await)))
        .route(
            "/moved",
            get(async || {
                (
                    StatusCode::FOUND,
                    [("location", "/elsewhere"), ("x-custom", "kept")],
                    "moved",
                )
            }),
        )
        .route("/bytes/{count}", get(bytes))
        .route("/count", any(count))
        .route("/echo", any(echo))
        .route("/events", get(async || events(100)))
        .route("/pings", get(async || events(1000)))
        .route("/socket", get(socket))
        .route("/drop", any(drop_connection))
        .route("/{prefix}/api/v1/query", any(query))
        .route(
            "/authorization",
            get(async || format!("{:?}", AUTHORIZATION.lock().await)),
        )
        .route(
            "/api/1/envelope/",
            any(async |report: String| REPORTS.lock().await.push_str(&report)),
        )
        .route("/reports", get(async || REPORTS.lock().await.clone()))
        .fallback(describe)
        .layer(map_response(async |mut response: Response| {
            if STOPPING.load(Relaxed) {
                response
                    .headers_mut()
                    .insert("connection", HeaderValue::from_static("close"));
            }
            response
        }))
}

/// Answers once the next server has, and with its answer.
async fn chain() -> String {
    let Ok(next) = std::env::var("NEXT") else {
        return "the end".into();
    };
    let mut stream = TcpStream::connect((next, 80)).await.unwrap();
    stream
        .write_all(b"GET /chain HTTP/1.0\r\n\r\n")
        .await
        .unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

async fn describe(State(port): State<u16>, request: Request) -> Json<Value> {
    let header = |(name, value): (&hyper::header::HeaderName, &HeaderValue)| {
        (name.to_string(), value.to_str().unwrap().into())
    };
    Json(json!({
        "app": std::env::var("APP").ok(),
        "pod": std::env::var("HOSTNAME").ok(),
        "port": port,
        "uri": request.uri().to_string(),
        "version": format!("{:?}", request.version()),
        "headers": request.headers().iter().map(header).collect::<Map<_, _>>(),
        "ready": READY.load(Relaxed),
        "dropped": DROPPED.load(Relaxed),
    }))
}

async fn bytes(Path(count): Path<usize>) -> Body {
    let blocks = (0..count)
        .step_by(BLOCK.len())
        .map(move |sent| Bytes::from_static(&BLOCK[..BLOCK.len().min(count - sent)]));
    Body::from_stream(stream::iter(blocks).map(Ok::<_, Infallible>))
}

async fn count(body: Body) -> String {
    body.into_data_stream()
        .fold(0, async |count, data| {
            count + data.map_or(0, |data| data.len())
        })
        .await
        .to_string()
}

/// Sends back each piece of the body as it comes, and then a trailer.
async fn echo(body: Body) -> impl IntoResponse {
    let trailers =
        HeaderMap::from_iter([("x-end".parse().unwrap(), HeaderValue::from_static("whole"))]);
    let frames = body
        .into_data_stream()
        .map(|data| data.map(Frame::data))
        .chain(stream::iter([Ok(Frame::trailers(trailers))]));
    ([("trailer", "x-end")], Body::new(StreamBody::new(frames)))
}

/// Sends one every so many milliseconds, and never ends.
fn events(period: u64) -> impl IntoResponse {
    let events = stream::iter(0..).then(move |number| async move {
        pause(period).await;
        Ok::<_, Infallible>(format!("data: {number}\n\n"))
    });
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(events),
    )
}

async fn socket(upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async |mut socket| {
        while let Some(Ok(message)) = socket.recv().await {
            let _ = socket.send(message).await;
        }
    })
}

/// Takes a request, and closes the connection without a word.
async fn drop_connection() -> StatusCode {
    DROPPED.fetch_add(1, Relaxed);
    std::panic::resume_unwind(Box::new(()))
}

/// Stands in for a Prometheus that misbehaves in the way that its path prefix names.
async fn query(Path(prefix): Path<String>, headers: HeaderMap) -> Response {
    *AUTHORIZATION.lock().await = headers.get("authorization").cloned();
    let tenant = headers
        .get("x-scope-orgid")
        .is_some_and(|tenant| tenant == "team");
    match prefix.as_str() {
        "hang" => std::future::pending().await,
        "garbage" => "<html>".into_response(),
        "endless" => bytes(Path(usize::MAX)).await.into_response(),
        "redirect" => (StatusCode::FOUND, [("location", "/idle/api/v1/query")]).into_response(),
        "tenant" if !tenant => StatusCode::UNAUTHORIZED.into_response(),
        _ => {
            Json(json!({"status": "success", "data": {"resultType": "scalar", "result": [0, "0"]}}))
                .into_response()
        }
    }
}
