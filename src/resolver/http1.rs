//! HTTP/1: each request is held as a bare socket, and then passed on as the bytes that came.
//!
//! hyper would take 14 KiB for each held connection, so this only parses heads and finds where bodies end. A caller
//! has its own connection to the pod, so no request can be taken for another caller's.

mod body;
mod exchange;
mod head;

use super::{
    admission::{Load, Ticket, UNREAD_BYTES},
    connection::Caller,
    door::Upstream,
    inbox::{HEAD_READ, fill},
    reply::{Refusal, Reply},
    tunnel,
};
use body::Framing;
use exchange::{Ending, exchange};
use head::Request;
use hyper::StatusCode;
use std::{io::Write, time::Duration};
use tokio::{
    io::{AsyncWriteExt, Interest},
    time::{Instant, timeout, timeout_at},
};

/// How long a head may take from its first byte.
const HEAD_TIME: Duration = Duration::from_secs(5);
/// How long a connection may lie idle. It is longer than any common client's own limit, so the client closes first.
const IDLE: Duration = Duration::from_secs(620);
/// How long an idle connection to a pod is kept. It is shorter than any common server's limit, so we close first.
const POD_IDLE: Duration = Duration::from_secs(1);
/// Closing with bytes unread resets the connection, and can lose the answer. So they are read for this long.
const LINGER: Duration = Duration::from_secs(2);

struct Session {
    caller: Caller,
    upstream: Option<Upstream>,
    /// The first byte of the next answer has been sent already.
    begun: bool,
}

pub async fn serve(caller: Caller) {
    let mut session = Session {
        caller,
        upstream: None,
        begun: false,
    };
    while session.answer_one().await {}
    session.upstream = None;
    let Caller { stream, inbox, .. } = &mut session.caller;
    let _ = stream.shutdown().await;
    let discard = async {
        while let Ok(1..) = fill(inbox, stream, HEAD_READ).await {
            inbox.clear();
        }
    };
    let _ = timeout(LINGER, discard).await;
}

impl Session {
    /// Returns whether the connection can take another request.
    async fn answer_one(&mut self) -> bool {
        let mut request = match self.read_request().await {
            Ok(Some(read)) => read,
            Ok(None) => return false,
            Err(refusal) => {
                return Box::pin(self.reply(refusal.reply(), None, Instant::now())).await;
            }
        };
        let began = Instant::now();
        if let Some(reply) = request.rule.take() {
            return Box::pin(self.reply(*reply, Some(&request), began)).await;
        }
        let quiet = |upstream: &Upstream| {
            upstream
                .stream
                .try_read(&mut [0])
                .is_err_and(|it| it.kind() == std::io::ErrorKind::WouldBlock)
        };
        let reused = self
            .upstream
            .take()
            .filter(|upstream| upstream.place.listed() && quiet(upstream));
        let (fresh, held) = (
            reused.is_none(),
            if let Some(upstream) = reused {
                Some(Ok(upstream))
            } else {
                self.hold(&request).await
            },
        );
        let refusal = match held {
            None => return false,
            Some(Err(refusal)) => refusal,
            Some(Ok(mut upstream)) => {
                let _open = Ticket::take(&self.caller.door.route, Load::OPEN);
                match Box::pin(exchange(
                    &mut self.caller,
                    &mut upstream,
                    &request,
                    &mut self.begun,
                    began,
                ))
                .await
                {
                    Ending::KeepAlive => return self.upstream.replace(upstream).is_none(),
                    Ending::Unanswered if fresh => Refusal::BadGateway,
                    // The pod closed a kept-alive connection. So do we, and the client knows what it may safely repeat.
                    Ending::Unanswered | Ending::Close => return false,
                    Ending::Tunnel(answer) => {
                        Box::pin(tunnel::join(&mut self.caller, &upstream, answer)).await;
                        return false;
                    }
                }
            }
        };
        request.keep_alive = false;
        Box::pin(self.reply(refusal.reply(), Some(&request), began)).await
    }

    /// Reads a head. Nothing means that the connection has ended.
    async fn read_request(&mut self) -> Result<Option<Request>, Refusal> {
        if self.caller.inbox.is_empty() && !self.await_request().await {
            return Ok(None);
        }
        let (
            Caller {
                door,
                stream,
                inbox,
                ..
            },
            mut deadline,
        ) = (&mut self.caller, None);
        loop {
            if let Some(read) = Request::parse(inbox, door.route.settings().rules())? {
                return Ok(Some(read));
            }
            // A large head takes memory before its request can be admitted.
            let _room = Ticket::ask(
                &door.route,
                Load {
                    bytes: inbox.capacity(),
                    ..Load::default()
                },
            )
            .ok_or(Refusal::Full)?;
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + HEAD_TIME);
            if !matches!(
                timeout_at(deadline, fill(inbox, stream, HEAD_READ))
                    .await
                    .map_err(|_| Refusal::HeadTooSlow)?,
                Ok(1..)
            ) {
                return Ok(None);
            }
        }
    }

    async fn await_request(&mut self) -> bool {
        let Caller {
            door,
            stream,
            inbox,
            ..
        } = &mut self.caller;
        if self.upstream.is_some() {
            match timeout(POD_IDLE, fill(inbox, stream, HEAD_READ)).await {
                Ok(read) => return matches!(read, Ok(1..)),
                Err(_) => (self.upstream, *inbox) = (None, Vec::new()),
            }
        }
        // Once its door has closed, nobody would hear of a request that had to be held.
        let closed = async {
            while !door.closed.get() {
                door.route.changed.notified().await;
            }
        };
        tokio::select! {
            biased;
            read = timeout(IDLE, fill(inbox, stream, HEAD_READ)) => matches!(read, Ok(Ok(1..))),
            () = closed => false,
        }
    }

    /// Waits for a pod. Nothing means that the caller has hung up.
    async fn hold(&mut self, request: &Request) -> Option<Result<Upstream, Refusal>> {
        self.caller.inbox.shrink_to_fit();
        let (
            Caller {
                door,
                stream,
                inbox,
                ..
            },
            begun,
        ) = (&self.caller, &mut self.begun);
        let upload = match request.framing {
            Framing::Length(length) => length.min(UNREAD_BYTES as u64) as usize,
            _ => UNREAD_BYTES,
        };
        // Hanging up and half-closing look the same until something is sent, and every answer begins with an H.
        let hung_up = async {
            tunnel::finished_sending(stream).await;
            *begun = stream.try_write(b"H").is_ok();
            if *begun {
                let _ = stream.ready(Interest::ERROR).await;
            }
        };
        tokio::select! {
            biased;
            held = door.hold(inbox.len() + upload, request.navigation, door.connect()) => Some(held),
            () = hung_up => None,
        }
    }

    /// Answers by itself. A request's body is never read for that, so a request with one ends the connection.
    async fn reply(&mut self, reply: Reply, request: Option<&Request>, began: Instant) -> bool {
        let route = &self.caller.door.route;
        route.series.answered(reply.status, began.elapsed());
        let kept = request
            .filter(|request| request.keep_alive && request.framing.done() && !route.sends_away());
        self.caller
            .inbox
            .drain(..kept.map_or(0, |request| request.length));
        let bytes = encode(
            &reply,
            kept.is_none(),
            request.is_some_and(|request| request.is_head),
        );
        let unsent = &bytes[usize::from(std::mem::take(&mut self.begun))..];
        matches!(
            timeout(HEAD_TIME, self.caller.stream.write_all(unsent)).await,
            Ok(Ok(()))
        ) && kept.is_some()
    }
}

/// A reply as it goes on the wire.
pub fn encode(reply: &Reply, close: bool, head_only: bool) -> Vec<u8> {
    let phrase = StatusCode::from_u16(reply.status)
        .ok()
        .and_then(|status| status.canonical_reason())
        .unwrap_or_default();
    let length = reply.body.len().to_string();
    let framing = [
        ("connection", if close { "close" } else { "keep-alive" }),
        ("content-length", &length),
    ];
    let mut bytes = format!("HTTP/1.1 {} {phrase}\r\n", reply.status).into_bytes();
    for (name, value) in reply
        .headers
        .iter()
        .chain(&framing[..if reply.status == 204 { 1 } else { 2 }])
    {
        let _ = write!(bytes, "{name}: {value}\r\n");
    }
    let _ = write!(bytes, "\r\n{}", if head_only { "" } else { &reply.body });
    bytes
}
