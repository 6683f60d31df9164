//! One caller's HTTP/1 connection: its requests are read, held and answered, one after another.
//!
//! A held connection costs as much memory as this task's largest state. That is why the parts that
//! run only once a pod is there are boxed.

use super::{
    exchange::{Ending, Exchange},
    first_byte::FirstByte,
    head::RequestHead,
    request::Request,
};
use crate::{
    admission::Load,
    hold::{backends::Upstream, buffers::Traffic, port::Waiter, refusal::Refusal},
    proxy::{
        buffer::{HEAD_READ_BYTES, read_more},
        connection::{Connection, Departure},
        reply::{Http1Options, Reply},
        tcp::{self, TunnelEnd},
    },
    socket::{self, BufferSizes, UNREAD_BYTES},
};
use futures_util::future::poll_immediate;
use std::{io, ops::ControlFlow, pin::pin, time::Duration};
use tokio::time::{Instant, timeout, timeout_at};

/// How long a head may take from its first byte, and a reply of ours to be sent.
const HEAD_TIME: Duration = Duration::from_secs(5);
/// How long a connection may lie idle. It is longer than common clients' limits, so they close
/// first.
const IDLE_TIME: Duration = Duration::from_secs(620);
/// How long an idle connection to a pod is kept. It is shorter than common servers' limits, so we
/// close first.
const POD_IDLE_TIME: Duration = Duration::from_secs(1);
/// An upload that has waited this long may have been given up, with its end still on the way.
const STALE_UPLOAD: Duration = Duration::from_secs(1);
/// How long its caller's machine is given to say so.
const RESET_TIME: Duration = Duration::from_millis(50);

/// Whether the connection takes another request.
type Next = ControlFlow<()>;
const KEEP_ALIVE: Next = ControlFlow::Continue(());
const CLOSE: Next = ControlFlow::Break(());

struct Session {
    connection: Connection,
    /// The connection to the pod that answered the previous request.
    upstream: Option<Upstream>,
    first_byte: FirstByte,
    /// The session has to end at once, to make room for other callers or to pass on a reset.
    is_dismissed: bool,
}

pub(in crate::proxy) async fn serve(connection: Connection) {
    let mut session = Session {
        connection,
        upstream: None,
        first_byte: FirstByte::default(),
        is_dismissed: false,
    };
    while session.answer_one().await == KEEP_ALIVE {}

    if session.is_dismissed {
        return;
    }
    session.release_upstream().await;
    session.connection.linger().await;
}

impl Session {
    async fn answer_one(&mut self) -> Next {
        let mut request = match self.read_request().await {
            Ok(Some(request)) => request,
            Ok(None) => return CLOSE,
            Err(refusal) => {
                let reply = Reply::refusing(refusal, &self.connection.port);
                return Box::pin(self.reply(reply, None, Instant::now())).await;
            }
        };
        let began = Instant::now();
        if let Some(reply) = request.own_reply.take() {
            return Box::pin(self.reply(*reply, Some(&request.head), began)).await;
        }

        let traffic = request.traffic(&self.connection.unsent);
        let reused = self
            .upstream
            .take_if(|upstream| is_reusable(upstream, traffic));
        let is_reused = reused.is_some();
        let upstream = match reused {
            Some(upstream) => Ok(upstream),
            None => self.hold(&mut request, traffic, began).await?,
        };
        let refusal = match upstream {
            Err(refusal) => refusal,
            Ok(upstream) => match Box::pin(self.forward(&request.head, upstream, began)).await {
                Some(next) => return next,
                // The pod has closed a kept-alive connection. So do we, and the client knows what
                // it may safely repeat.
                None if is_reused => return CLOSE,
                None => Refusal::BadGateway,
            },
        };
        request.head.keep_alive = false;
        let reply = Reply::refusing_held(refusal, &self.connection.port, request.client);
        Box::pin(self.reply(reply, Some(&request.head), began)).await
    }

    /// Reads a request's head. There is none if the connection has ended.
    async fn read_request(&mut self) -> Result<Option<Request>, Refusal> {
        // Some clients send a line end after a body. It is not the start of another request.
        let is_line_end = |byte: &u8| b"\r\n".contains(byte);
        while self.connection.unsent.iter().all(is_line_end) {
            self.connection.unsent.clear();
            if self.await_first_byte().await == CLOSE {
                return Ok(None);
            }
        }

        let mut deadline = None;
        loop {
            if !self.connection.charge().await {
                return Err(self.connection.port.no_room());
            }
            let Connection {
                port,
                stream,
                unsent,
                ..
            } = &mut self.connection;
            if let Some(request) = Request::parse(unsent, port)? {
                return Ok(Some(request));
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + HEAD_TIME);
            match timeout_at(deadline, read_more(unsent, stream, HEAD_READ_BYTES)).await {
                Ok(Ok(1..)) => {}
                Ok(_) => return Ok(None),
                Err(_) => return Err(Refusal::HeadTooSlow),
            }
        }
    }

    async fn await_first_byte(&mut self) -> Next {
        let next = |read: io::Result<usize>| {
            if matches!(read, Ok(1..)) {
                KEEP_ALIVE
            } else {
                CLOSE
            }
        };
        let Connection {
            stream,
            unsent,
            is_backed_up,
            ..
        } = &mut self.connection;
        *is_backed_up = false;
        if let Ok(read) = timeout(POD_IDLE_TIME, read_more(unsent, stream, HEAD_READ_BYTES)).await {
            return next(read);
        }

        self.release_upstream().await;
        self.connection.unsent = Vec::new();
        self.connection.charge().await;
        let Connection {
            port,
            stream,
            unsent,
            ..
        } = &mut self.connection;
        let port_closed = port.until(|| port.state.borrow().closed);
        tokio::select! {
            biased;
            read = timeout(IDLE_TIME, read_more(unsent, stream, HEAD_READ_BYTES)) => read.map_or(CLOSE, next),
            () = port_closed => CLOSE,
            () = port.account.dismissed() => {
                self.is_dismissed = true;
                CLOSE
            }
        }
    }

    /// Closes the connection to the pod. Its buffers stay charged until the caller has had it all.
    async fn release_upstream(&mut self) {
        let Some(Upstream {
            stream, buffers, ..
        }) = self.upstream.take()
        else {
            return;
        };
        socket::discard_unsent(&stream);
        drop(stream);
        // The caller is not read from meanwhile.
        let _unread = self
            .connection
            .port
            .account
            .take(Load::memory(UNREAD_BYTES));
        Box::pin(buffers.release(&self.connection.stream)).await;
    }

    /// Waits for a pod. It breaks off if the caller hangs up.
    async fn hold(
        &mut self,
        request: &mut Request,
        traffic: Traffic,
        began: Instant,
    ) -> ControlFlow<(), Result<Upstream, Refusal>> {
        self.release_upstream().await;
        let (port, peer) = (self.connection.port.clone(), self.connection.peer);
        let waiter = Waiter {
            address: peer,
            client: request.client,
            is_stream: false,
            request: request.summary.take(),
        };

        let departure = async {
            if let Err(departure) = self.connection.absorb().await {
                return departure;
            }
            let is_cut_short = request.has_arrived(&self.connection.unsent) == Some(false);
            if is_cut_short && !self.connection.is_backed_up {
                return Departure::Failed;
            }
            self.first_byte.send_early(&self.connection.stream);
            self.connection.await_departure().await
        };
        let held = tokio::select! {
            biased;
            held = port.hold(waiter, port.connect(traffic, peer)) => held,
            departure = departure => match departure {
                Departure::Failed => return ControlFlow::Break(()),
                Departure::NoRoom => Err(Refusal::Full),
            },
        };
        match &held {
            Ok(upstream) => Box::pin(self.prepare(upstream, began)).await?,
            Err(Refusal::Full) => return ControlFlow::Continue(Err(port.no_room())),
            Err(_) => {}
        }
        ControlFlow::Continue(held)
    }

    /// Readies a new connection to a pod for a request. It breaks off if the caller has gone.
    async fn prepare(&self, upstream: &Upstream, began: Instant) -> Next {
        let Connection {
            stream,
            preamble,
            is_backed_up,
            ..
        } = &self.connection;
        // The news that such a caller has closed is stuck behind the rest of its upload. The pod
        // would start on the request, and get half a body.
        if *is_backed_up && began.elapsed() > STALE_UPLOAD {
            self.first_byte.send_early(stream);
            if timeout(RESET_TIME, socket::failure(stream)).await.is_ok() {
                return CLOSE;
            }
        }
        upstream.buffers.widen(stream);
        // If this fails, so does the request that follows.
        let _ = socket::send_all(&upstream.stream, preamble, upstream.buffers.piece()).await;
        KEEP_ALIVE
    }

    /// Passes the request to a pod, and its answer back. `None` means that the pod gave no answer.
    async fn forward(
        &mut self,
        request: &RequestHead,
        mut upstream: Upstream,
        began: Instant,
    ) -> Option<Next> {
        let _forwarding = self.connection.port.count_forwarding(self.connection.peer);
        let exchange = Exchange {
            request,
            began,
            first_byte: &self.first_byte,
        };
        let next = match exchange.run(&mut self.connection, &mut upstream).await {
            Ending::KeepAlive => Some(KEEP_ALIVE),
            Ending::Close => Some(CLOSE),
            Ending::Unanswered => None,
            Ending::Reset => {
                socket::reset_on_close(&self.connection.stream);
                socket::reset_on_close(&upstream.stream);
                self.is_dismissed = true;
                Some(CLOSE)
            }
            Ending::Tunnel(answer) => {
                Box::pin(self.tunnel(&upstream, answer)).await;
                Some(CLOSE)
            }
        };
        self.upstream = Some(upstream);
        next
    }

    async fn tunnel(&mut self, upstream: &Upstream, answer: Vec<u8>) {
        // Buffers for a download have no room for what the caller goes on to send.
        let is_unplanned = !upstream.buffers.can_carry(Traffic::BothWays);
        let load = Load::transfer(UNREAD_BYTES + 2 * upstream.buffers.piece());
        let _upload = is_unplanned.then(|| self.connection.port.account.take(load));
        let end = tcp::tunnel(&mut self.connection, upstream, answer).await;
        self.is_dismissed = end == TunnelEnd::Reset;
    }

    /// Sends an answer of our own. No body is read for that, so a request with one ends the
    /// connection.
    async fn reply(&mut self, reply: Reply, request: Option<&RequestHead>, began: Instant) -> Next {
        let Connection {
            port,
            stream,
            unsent,
            ..
        } = &mut self.connection;
        port.account
            .metrics
            .count_answer(reply.status, began.elapsed());

        let kept = request.filter(|request| {
            request.keep_alive && request.framing.is_done() && !port.sends_callers_away()
        });
        if let Some(request) = kept {
            unsent.drain(..request.length);
        }
        let options = Http1Options {
            keep_alive: kept.is_some(),
            omit_body: request.is_some_and(|request| request.is_head),
        };
        let bytes = reply.to_http1(options);
        let already_sent = self.first_byte.begin_answer(&bytes);
        self.first_byte.end_answer();

        let piece = BufferSizes::NARROW.piece;
        let mut send = pin!(async {
            socket::send_all(stream, &bytes[already_sent..], piece).await?;
            socket::flush(stream).await;
            io::Result::Ok(())
        });

        // Nearly every reply goes at once. One that has to wait takes memory, and so does what the
        // caller sends meanwhile.
        let load = Load::memory(2 * bytes.len() + BufferSizes::NARROW.most_unsent() + UNREAD_BYTES);
        let sent = match poll_immediate(&mut send).await {
            Some(sent) => Some(sent),
            None => match port.account.try_take(load) {
                Some(_ticket) => timeout(HEAD_TIME, send).await.ok(),
                None => None,
            },
        };
        match sent {
            Some(Ok(())) if options.keep_alive => KEEP_ALIVE,
            Some(Ok(())) => CLOSE,
            _ => {
                socket::discard_unsent(stream);
                self.is_dismissed = true;
                CLOSE
            }
        }
    }
}

/// A pod that has sent anything since its last answer has closed the connection, or is confused.
fn is_reusable(upstream: &Upstream, traffic: Traffic) -> bool {
    let is_silent = || {
        upstream
            .stream
            .try_read(&mut [0])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    };
    upstream.slot.pod_is_listed() && upstream.buffers.can_carry(traffic) && is_silent()
}
