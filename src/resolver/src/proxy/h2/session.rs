//! One caller's HTTP/2 connection: its streams are charged, held and forwarded.

use super::{
    io::{Metered, Paced},
    messages::{add_forwarding_headers, field_bytes, own_response, rule_reply, waiter},
    meter::{Meter, StreamCharge},
    refusal::refuse,
};
use crate::{
    admission::{Load, Ticket},
    backends::{Slot, Upstream},
    buffers::{Buffers, Traffic},
    executor::LocalExecutor,
    port::Port,
    proxy::{connection::Connection, reply::Reply},
    refusal::Refusal,
    socket::{BufferSizes, UNREAD_BYTES},
};
use bytes::Bytes;
use http_body_util::{BodyExt, Either, combinators::MapFrame};
use hyper::{
    Method, Request, Response,
    body::{Body, Frame, Incoming},
    client::conn::http2::{self as client, SendRequest},
    server::conn::http2 as server,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{convert::Infallible, error::Error, net::IpAddr, pin::pin, rc::Rc, time::Duration};
use tokio::{
    net::TcpStream,
    sync::{Mutex, SetOnce},
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

/// hyper's buffers for a caller's connection, and the kernel's.
const CONNECTION_BYTES: usize = (64 << 10) + UNREAD_BYTES + BufferSizes::MEDIUM.piece;
/// A stream's task and state.
const STREAM_BYTES: usize = 4 << 10;
/// How much of a body a caller may send ahead, on one stream and on all together.
const CALLER_STREAM_WINDOW: u32 = 64 << 10;
const CALLER_WINDOW: u32 = 1 << 20;
/// The same for a pod.
const POD_STREAM_WINDOW: u32 = 32 << 10;
const POD_WINDOW: u32 = 512 << 10;
/// hyper takes one more frame of a body while it has less than this waiting to be written.
const SEND_BUFFER_BYTES: usize = 16 << 10;
const FRAME_BYTES: usize = 16 << 10;
const MAX_STREAMS: u32 = 256;
const MAX_HEAD_BYTES: u32 = 64 << 10;
/// How long a connection may go without a request before it is told to go.
const IDLE_TIME: Duration = Duration::from_secs(620);
/// How many connections to pods a request is offered, if each closes before it has been sent.
const ATTEMPTS: usize = 3;

/// A request's body, which tells the meter as it is passed on.
type Upload = MapFrame<Incoming, Box<dyn FnMut(Frame<Bytes>) -> Frame<Bytes>>>;

/// One caller's connection.
struct Session {
    port: Rc<Port>,
    peer: IpAddr,
    socket: Rc<TcpStream>,
    meter: Rc<Meter>,
    /// The first stream that needs a pod connects while it has the lock, and the rest wait for it.
    pod: Mutex<Option<PodConnection>>,
    first_request: SetOnce<()>,
    /// Each stream that is being forwarded has a clone.
    forwarded_streams: Rc<()>,
}

/// Counts a stream as being forwarded, until this is dropped.
struct Forwarding {
    _activity: Ticket,
    _counted: Rc<()>,
}

#[derive(Clone)]
struct PodConnection {
    sender: SendRequest<Upload>,
    slot: Rc<Slot>,
    /// They include the caller's socket, which may outlast the pod's.
    _buffers: Rc<Buffers>,
}

impl PodConnection {
    fn is_usable(&self) -> bool {
        !self.sender.is_closed() && self.slot.pod_is_listed()
    }
}

pub(in crate::proxy) async fn serve(connection: Connection) {
    let load = Load::memory(CONNECTION_BYTES + connection.unsent.capacity());
    match connection.port.account.admit(load).await {
        // Boxed, so that a connection that is refused does not carry room for it.
        Some(ticket) => Box::pin(serve_streams(connection, ticket)).await,
        None => refuse(connection).await,
    }
}

async fn serve_streams(connection: Connection, ticket: Ticket) {
    let session = Rc::new(Session {
        port: connection.port,
        peer: connection.peer,
        socket: Rc::new(connection.stream),
        meter: Meter::new(ticket),
        pod: Mutex::default(),
        first_request: SetOnce::new(),
        forwarded_streams: Rc::default(),
    });
    let io = Metered::new(
        Paced(session.socket.clone()),
        connection.unsent,
        session.meter.clone(),
    );
    let mut builder = server::Builder::new(LocalExecutor);
    builder
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES)
        .initial_stream_window_size(CALLER_STREAM_WINDOW)
        .initial_connection_window_size(CALLER_WINDOW)
        .max_send_buf_size(SEND_BUFFER_BYTES);
    // A request that there is no room for is dropped here, before hyper decodes more.
    let service = service_fn(|request| session.clone().answer(session.admit(request)));
    let mut serving = pin!(builder.serve_connection(TokioIo::new(io), service));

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

    fn admit(&self, request: Request<Incoming>) -> Option<(Box<Request<Incoming>>, StreamCharge)> {
        let _ = self.first_request.set(());
        let target_bytes = request
            .uri()
            .path_and_query()
            .map_or(0, |target| target.as_str().len());
        let host_bytes = request
            .uri()
            .authority()
            .map_or(0, |host| host.as_str().len());
        let head_bytes = field_bytes(request.headers())
            + 2 * (request.method().as_str().len() + target_bytes + 2 * host_bytes);
        let body_bytes = if request.body().is_end_stream() {
            0
        } else {
            CALLER_STREAM_WINDOW as usize
        };
        let charge = self
            .meter
            .charge_stream(&self.port.account, STREAM_BYTES + head_bytes + body_bytes)?;
        Some((Box::new(request), charge))
    }

    async fn answer(
        self: Rc<Self>,
        admitted: Option<(Box<Request<Incoming>>, StreamCharge)>,
    ) -> Result<
        Response<impl Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>>,
        Infallible,
    > {
        let began = Instant::now();
        let (outcome, mut charge, is_head) = match admitted {
            Some((request, mut charge)) => {
                let is_head = request.method() == Method::HEAD;
                (
                    Box::pin(self.resolve(*request, &mut charge)).await,
                    Some(charge),
                    is_head,
                )
            }
            None => (Err(Reply::refusing(self.port.no_room())), None, false),
        };

        let (response, forwarding) = match outcome {
            Ok((response, forwarding)) => (response.map(Either::Left), Some(forwarding)),
            Err(reply) => (
                own_response(self.fit(reply, is_head, charge.as_mut())).map(Either::Right),
                None,
            ),
        };
        self.port
            .account
            .metrics
            .count_answer(response.status().as_u16(), began.elapsed());
        // A stream is charged, and counts as activity, until its body has ended.
        Ok(response.map(|body| {
            body.map_err(move |error| {
                let _owned_by_the_body = (&charge, &forwarding);
                error
            })
        }))
    }

    /// Leaves out the body of our own reply if it is not wanted, or there is no room for it. The
    /// caller's window may keep a body here for ever, and cannot keep a head.
    fn fit(&self, mut reply: Reply, is_head: bool, charge: Option<&mut StreamCharge>) -> Reply {
        let has_room = charge.is_some_and(|charge| {
            reply.body.len() <= STREAM_BYTES / 2
                || charge.add(&self.port.account, Load::memory(reply.body.len()))
        });
        if is_head || !has_room {
            reply.body = "".into();
        }
        reply
    }

    /// The pod's answer, or else our own reply.
    async fn resolve(
        &self,
        mut request: Request<Incoming>,
        charge: &mut StreamCharge,
    ) -> Result<(Response<Incoming>, Forwarding), Reply> {
        if let Some(reply) = self
            .port
            .settings()
            .active_rules()
            .and_then(|rules| rule_reply(&request, rules))
        {
            return Err(reply);
        }
        add_forwarding_headers(&mut request, self.peer);
        let meter = self.meter.clone();
        let count = move |frame: Frame<Bytes>| {
            frame.data_ref().inspect(|data| meter.passed_on(data.len()));
            frame
        };
        let request = request.map(|body| body.map_frame(Box::new(count) as Box<dyn FnMut(_) -> _>));
        self.forward(request, charge).await.map_err(Reply::refusing)
    }

    async fn forward(
        &self,
        mut request: Request<Upload>,
        charge: &mut StreamCharge,
    ) -> Result<(Response<Incoming>, Forwarding), Refusal> {
        let account = &self.port.account;
        let directions = if request.body().is_end_stream() { 1 } else { 2 };
        let load = Load::transfer(
            POD_STREAM_WINDOW as usize + directions * (SEND_BUFFER_BYTES + FRAME_BYTES),
        );

        for _ in 0..ATTEMPTS {
            let open = self.pod.try_lock().ok().and_then(|pod| pod.clone());
            let mut pod = match open.filter(|pod| pod.is_usable() && self.has_room(load)) {
                Some(pod) => pod,
                None => {
                    self.port
                        .hold(waiter(&request), self.connect(load))
                        .await??
                }
            };

            // Even the first takes a ticket, since its return is what wakes the streams that wait.
            let charged = if self.is_first_stream() {
                Load::transfer(STREAM_BYTES)
            } else {
                load
            };
            charge.tickets.push(account.take(charged));
            let forwarding = Forwarding {
                _activity: account.take(Load::FORWARDING),
                _counted: self.forwarded_streams.clone(),
            };
            match pod.sender.try_send_request(request).await {
                Ok(response) => {
                    pod.slot.free();
                    // The request cannot be taken back, so a large head is charged, room or not.
                    let head_bytes = field_bytes(response.headers()).saturating_sub(FRAME_BYTES);
                    charge
                        .tickets
                        .push(account.take(Load::transfer(head_bytes)));
                    return Ok((response, forwarding));
                }
                // hyper gives the request back only if it was never sent.
                Err(mut error) => request = error.take_message().ok_or(Refusal::BadGateway)?,
            }
            charge.tickets.pop();
        }
        Err(Refusal::BadGateway)
    }

    /// A connection to a pod, once there is also room for one more stream on it.
    async fn connect(&self, stream_load: Load) -> Result<PodConnection, Refusal> {
        let mut shared = self.pod.lock().await;
        loop {
            match shared.clone().filter(PodConnection::is_usable) {
                Some(pod) if self.has_room(stream_load) => return Ok(pod),
                Some(_) => self.port.account.await_refund().await,
                None => return Ok(shared.insert(Box::pin(self.dial()).await?).clone()),
            }
        }
    }

    /// A connection's first stream is paid for with its buffers. Otherwise a crowd of connections
    /// could take all the memory, and each wait for the others to give some back.
    fn has_room(&self, stream_load: Load) -> bool {
        self.is_first_stream() || self.port.account.has_room(stream_load)
    }

    fn is_first_stream(&self) -> bool {
        Rc::strong_count(&self.forwarded_streams) == 1 && !self.meter.has_unwritten()
    }

    async fn dial(&self) -> Result<PodConnection, Refusal> {
        let Upstream {
            stream,
            slot,
            buffers,
        } = self.port.connect(Traffic::H2).await;
        buffers.widen(&self.socket);
        let mut builder = client::Builder::new(LocalExecutor);
        builder
            .initial_stream_window_size(POD_STREAM_WINDOW)
            .initial_connection_window_size(POD_WINDOW)
            .max_header_list_size(MAX_HEAD_BYTES)
            .max_send_buf_size(SEND_BUFFER_BYTES);
        let handshake = builder
            .handshake(TokioIo::new(Paced(Rc::new(stream))))
            .await;
        let (sender, connection) = handshake.map_err(|_| Refusal::BadGateway)?;
        spawn_local(connection);
        Ok(PodConnection {
            sender,
            slot: Rc::new(slot),
            _buffers: Rc::new(buffers),
        })
    }
}
