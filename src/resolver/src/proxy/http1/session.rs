//! One caller's HTTP/1 connection: its requests are read, held and answered, one after another.
//!
//! A held connection costs as much memory as this task's largest state. That is why the parts that
//! run only once a pod is there are boxed.

use super::{
    body::Framing,
    exchange::{Ending, Exchange},
    head::{HeadError, RequestHead, RequestLine, last_value},
};
use crate::{
    admission::{Load, UNREAD_UPLOAD_BYTES},
    backends::Upstream,
    port::Waiter,
    proxy::{
        buffer::{HEAD_READ_BYTES, read_more},
        connection::Connection,
        reply::{Http1Options, Reply, is_navigation},
        tcp,
    },
    refusal::Refusal,
    socket::finished_sending,
};
use elasti_crds::rules::Rules;
use std::{io, ops::ControlFlow, time::Duration};
use tokio::{
    io::{AsyncWriteExt, Interest},
    time::{Instant, timeout, timeout_at},
};

/// How long a head may take from its first byte, and a reply of ours to be sent.
const HEAD_TIME: Duration = Duration::from_secs(5);
/// How long a connection may lie idle. It is longer than common clients' limits, so they close
/// first.
const IDLE_TIME: Duration = Duration::from_secs(620);
/// How long an idle connection to a pod is kept. It is shorter than common servers' limits, so we
/// close first.
const POD_IDLE_TIME: Duration = Duration::from_secs(1);
/// Closing with bytes unread resets the connection, which can lose the answer. So before closing,
/// they are read and discarded for this long.
const LINGER_TIME: Duration = Duration::from_secs(2);

/// Whether the connection takes another request.
type Next = ControlFlow<()>;
const KEEP_ALIVE: Next = ControlFlow::Continue(());
const CLOSE: Next = ControlFlow::Break(());

struct Session {
    connection: Connection,
    /// The connection to the pod that answered the previous request.
    upstream: Option<Upstream>,
    /// The first byte of the next answer has been sent already. See [`Session::hold`].
    first_byte_sent: bool,
}

struct Request {
    head: RequestHead,
    is_browser: bool,
    /// The answer of the probe rule that matches it.
    rule_reply: Option<Box<Reply>>,
}

pub(in crate::proxy) async fn serve(connection: Connection) {
    let mut session = Session {
        connection,
        upstream: None,
        first_byte_sent: false,
    };
    while session.answer_one().await == KEEP_ALIVE {}

    session.upstream = None;
    let Connection { stream, unsent, .. } = &mut session.connection;
    let _ = stream.shutdown().await;
    let discard = async {
        while let Ok(1..) = read_more(unsent, stream, HEAD_READ_BYTES).await {
            unsent.clear();
        }
    };
    let _ = timeout(LINGER_TIME, discard).await;
}

impl Session {
    async fn answer_one(&mut self) -> Next {
        let mut request = match self.read_request().await {
            Ok(Some(request)) => request,
            Ok(None) => return CLOSE,
            Err(refusal) => {
                return Box::pin(self.reply(Reply::refusing(refusal), None, Instant::now())).await;
            }
        };
        let began = Instant::now();
        if let Some(reply) = request.rule_reply.take() {
            return Box::pin(self.reply(*reply, Some(&request.head), began)).await;
        }

        let reused = self.upstream.take().filter(is_reusable);
        let is_reused = reused.is_some();
        let upstream = match reused {
            Some(upstream) => Ok(upstream),
            None => self.hold(&request).await?,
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
        Box::pin(self.reply(Reply::refusing(refusal), Some(&request.head), began)).await
    }

    /// Reads a request's head. There is none if the connection has ended.
    async fn read_request(&mut self) -> Result<Option<Request>, Refusal> {
        if self.connection.unsent.is_empty() && self.await_first_byte().await == CLOSE {
            return Ok(None);
        }

        let Connection {
            port,
            stream,
            unsent,
            ..
        } = &mut self.connection;
        let mut deadline = None;
        loop {
            if let Some(request) = parse(unsent, port.settings().active_rules())? {
                return Ok(Some(request));
            }
            // A large head takes memory before its request can be admitted.
            let _memory = port
                .account
                .try_take(Load::memory(unsent.capacity()))
                .ok_or(Refusal::Full)?;
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + HEAD_TIME);
            match timeout_at(deadline, read_more(unsent, stream, HEAD_READ_BYTES)).await {
                Ok(Ok(1..)) => {}
                Ok(_) => return Ok(None),
                Err(_) => return Err(Refusal::HeadTooSlow),
            }
        }
    }

    async fn await_first_byte(&mut self) -> Next {
        let Connection {
            port,
            stream,
            unsent,
            ..
        } = &mut self.connection;
        let next = |read: io::Result<usize>| {
            if matches!(read, Ok(1..)) {
                KEEP_ALIVE
            } else {
                CLOSE
            }
        };
        if self.upstream.is_some() {
            if let Ok(read) =
                timeout(POD_IDLE_TIME, read_more(unsent, stream, HEAD_READ_BYTES)).await
            {
                return next(read);
            }
            self.upstream = None;
            *unsent = Vec::new();
        }

        let port_closed = async {
            while !port.state.get().closed {
                port.state.changed().await;
            }
        };
        tokio::select! {
            biased;
            read = timeout(IDLE_TIME, read_more(unsent, stream, HEAD_READ_BYTES)) => read.map_or(CLOSE, next),
            () = port_closed => CLOSE,
        }
    }

    /// Waits for a pod. It breaks off if the caller hangs up.
    async fn hold(&mut self, request: &Request) -> ControlFlow<(), Result<Upstream, Refusal>> {
        self.connection.unsent.shrink_to_fit();
        let Connection {
            port,
            stream,
            unsent,
            ..
        } = &self.connection;
        let upload_bytes = match request.head.framing {
            Framing::Length(length) => length.min(UNREAD_UPLOAD_BYTES as u64) as usize,
            _ => UNREAD_UPLOAD_BYTES,
        };
        let waiter = Waiter {
            bytes: unsent.len() + upload_bytes,
            is_browser: request.is_browser,
        };

        // A caller that has hung up looks just like one that has half-closed and is waiting, until
        // something is sent to it. Every answer begins with the H of "HTTP", so that is sent early.
        // If the caller has gone, its machine answers with a reset.
        let hung_up = async {
            finished_sending(stream).await;
            self.first_byte_sent = stream.try_write(b"H").is_ok();
            if self.first_byte_sent {
                let _ = stream.ready(Interest::ERROR).await;
            }
        };
        tokio::select! {
            biased;
            held = port.hold(waiter, port.connect()) => ControlFlow::Continue(held),
            () = hung_up => ControlFlow::Break(()),
        }
    }

    /// Passes the request to a pod, and its answer back. `None` means that the pod gave no answer.
    async fn forward(
        &mut self,
        request: &RequestHead,
        mut upstream: Upstream,
        began: Instant,
    ) -> Option<Next> {
        let _forwarding = self.connection.port.account.take(Load::FORWARDING);
        let exchange = Exchange {
            request,
            began,
            first_byte_sent: &mut self.first_byte_sent,
        };
        match exchange.run(&mut self.connection, &mut upstream).await {
            Ending::KeepAlive => {
                self.upstream = Some(upstream);
                Some(KEEP_ALIVE)
            }
            Ending::Close => Some(CLOSE),
            Ending::Unanswered => None,
            Ending::Tunnel(answer) => {
                Box::pin(tcp::tunnel(&mut self.connection, &upstream, answer)).await;
                Some(CLOSE)
            }
        }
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
        let already_sent = usize::from(std::mem::take(&mut self.first_byte_sent));

        match timeout(HEAD_TIME, stream.write_all(&bytes[already_sent..])).await {
            Ok(Ok(())) if options.keep_alive => KEEP_ALIVE,
            _ => CLOSE,
        }
    }
}

/// A pod that has sent anything since its last answer has closed the connection, or is confused.
fn is_reusable(upstream: &Upstream) -> bool {
    let is_silent = || {
        upstream
            .stream
            .try_read(&mut [0])
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    };
    upstream.slot.pod_is_listed() && is_silent()
}

/// Reads the head at the start of `bytes`, unless more of it is to come.
fn parse(bytes: &[u8], rules: Option<&Rules>) -> Result<Option<Request>, Refusal> {
    let parsed = RequestHead::parse(bytes, |head, RequestLine { method, target }, headers| {
        let rule = rules.and_then(|rules| {
            let headers: Vec<_> = headers
                .iter()
                .map(|header| (header.name, header.value))
                .collect();
            rules.answer(method, target, &headers)
        });
        Request {
            head,
            is_browser: is_navigation(
                method,
                last_value(headers, "sec-fetch-mode"),
                last_value(headers, "accept"),
            ),
            rule_reply: rule.map(|answer| Box::new(Reply::from_rule(answer))),
        }
    });
    parsed.map_err(|error| match error {
        HeadError::Malformed => Refusal::Malformed,
        HeadError::TooLarge => Refusal::HeadTooLarge,
    })
}
