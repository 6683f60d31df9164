//! One caller's HTTP/2 connection. Each of its streams is charged, and then gets a task.

use super::{
    io::{Metered, Paced},
    messages::{head_bytes, send_reply},
    meter::Meter,
    pod::{MAX_HEAD_BYTES, PodLink, SEND_BUFFER_BYTES},
    refusal::refuse,
    stream::{STREAM_BYTES, Stream},
};
use crate::{
    admission::{Load, Ticket},
    hold::port::Port,
    proxy::{connection::Connection, reply::Reply},
    socket::{BufferSizes, UNREAD_BYTES},
};
use bytes::Bytes;
use h2::{
    RecvStream,
    server::{Builder, SendResponse},
};
use hyper::{Method, Request};
use std::{pin::pin, rc::Rc, time::Duration};
use tokio::{
    sync::{Mutex, SetOnce},
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

/// The library's buffers for a caller's connection, and the kernel's.
const CONNECTION_BYTES: usize = (64 << 10) + UNREAD_BYTES + BufferSizes::MEDIUM.piece;
/// How much of a body a caller may send ahead, on one stream and on all together.
const CALLER_STREAM_WINDOW: u32 = 64 << 10;
const CALLER_WINDOW: u32 = 1 << 20;
const MAX_STREAMS: u32 = 256;
/// How long a connection may go without a request before it is told to go.
const IDLE_TIME: Duration = Duration::from_secs(620);

pub(in crate::proxy) async fn serve(connection: Connection) {
    let load = Load::memory(CONNECTION_BYTES + connection.unsent.capacity());
    match connection.port.account.admit(load).await {
        // Boxed, so that a connection that is refused does not carry room for it.
        Some(ticket) => Box::pin(serve_streams(connection, ticket)).await,
        None => refuse(connection).await,
    }
}

async fn serve_streams(connection: Connection, ticket: Ticket) {
    let link = Rc::new(PodLink {
        port: connection.port,
        peer: connection.peer,
        preamble: connection.preamble,
        caller: Rc::new(connection.stream),
        meter: Meter::new(ticket),
        connection: Mutex::default(),
        forwarded_streams: Rc::default(),
    });
    let io = Metered::new(
        Paced(link.caller.clone()),
        connection.unsent,
        link.meter.clone(),
    );
    let handshake = Builder::new()
        .enable_connect_protocol()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES)
        .initial_window_size(CALLER_STREAM_WINDOW)
        .initial_connection_window_size(CALLER_WINDOW)
        .max_send_buffer_size(SEND_BUFFER_BYTES)
        .handshake(io);
    let Ok(Ok(mut caller)) = timeout(IDLE_TIME, handshake).await else {
        return;
    };

    let first_request = SetOnce::new();
    let mut should_leave = pin!(should_leave(&link.port, &first_request));
    loop {
        tokio::select! {
            biased;
            () = &mut should_leave => break,
            accepted = caller.accept() => match accepted {
                Some(Ok((request, respond))) => {
                    let _ = first_request.set(());
                    admit(&link, request, respond);
                }
                _ => return,
            },
        }
    }

    // Streams may last, but a peer that ignores the GOAWAY does not get to stay.
    caller.graceful_shutdown();
    loop {
        match timeout(IDLE_TIME, caller.accept()).await {
            Ok(Some(Ok((request, respond)))) => admit(&link, request, respond),
            Err(_) if link.port.account.has_callers() => {}
            _ => return,
        }
    }
}

/// Completes when the caller should be sent a GOAWAY.
async fn should_leave(port: &Port, first_request: &SetOnce<()>) {
    let (mut state, mut lifecycle) = (port.state.clone(), port.lifecycle.clone());
    loop {
        // A client that is sent away before its first request may come straight back, for as
        // long as our slices and the pods' overlap.
        let has_asked = first_request.initialized();
        if port.state.borrow().closed || (has_asked && port.sends_callers_away()) {
            return;
        }
        tokio::select! {
            Ok(()) = state.changed() => {}
            Ok(()) = lifecycle.changed() => {}
            _ = first_request.wait(), if !has_asked => {}
            () = sleep(IDLE_TIME) => if !port.account.has_callers() { return },
        }
    }
}

/// A request that there is no room for is answered and dropped here, before more are decoded.
fn admit(link: &Rc<PodLink>, request: Request<RecvStream>, mut respond: SendResponse<Bytes>) {
    let (head, body) = request.into_parts();
    let body_bytes = match body.is_end_stream() {
        true => 0,
        false => CALLER_STREAM_WINDOW as usize,
    };
    let account = &link.port.account;
    let bytes = STREAM_BYTES + head_bytes(&head) + body_bytes;
    let Some(charge) = link.meter.charge_stream(account, bytes) else {
        let reply = Reply {
            body: "".into(),
            ..Reply::refusing(link.port.no_room(), &link.port)
        };
        account.metrics.count_answer(reply.status, Duration::ZERO);
        return send_reply(&mut respond, reply);
    };

    let stream = Stream {
        link: link.clone(),
        respond,
        charge,
        began: Instant::now(),
        is_head: head.method == Method::HEAD,
    };
    spawn_local(stream.serve(Box::new(head), body));
}
