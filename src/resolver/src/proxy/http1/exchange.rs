//! Passes one request to a pod and its answer back. Both run at once, since either side may speak
//! before the other has finished.

use super::{
    body::Framing,
    head::{RequestHead, ResponseHead},
};
use crate::{
    admission::{Load, Ticket},
    backends::{Slot, Upstream},
    buffers::{Buffers, Traffic},
    port::Port,
    proxy::{
        buffer::{HEAD_READ_BYTES, read_more},
        connection::Connection,
    },
    socket::{UNREAD_BYTES, flush, send_all},
};
use std::{io, mem::take, pin::pin, time::Duration};
use tokio::{
    io::AsyncWriteExt,
    net::tcp::{ReadHalf, WriteHalf},
    sync::SetOnce,
    time::{Instant, timeout},
};

/// How long an upload may go on after its answer has ended.
const UPLOAD_GRACE: Duration = Duration::from_secs(5);
/// How long an answer whose head is larger than its buffers waits for the room to read it.
const MEMORY_WAIT: Duration = Duration::from_secs(30);

/// What becomes of the caller's connection.
#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    KeepAlive,
    Close,
    /// The pod gave no final answer, and the caller is still owed one.
    Unanswered,
    /// It has become a tunnel, as for a WebSocket. This much has been read from the pod.
    Tunnel(Vec<u8>),
}

pub(super) struct Exchange<'a> {
    pub(super) request: &'a RequestHead,
    /// When the request's head had arrived.
    pub(super) began: Instant,
    /// Whether the caller has had the first byte of the answer already.
    pub(super) first_byte_sent: &'a mut bool,
}

/// How the sending of the request ended.
#[derive(PartialEq)]
enum Upload {
    Whole,
    BrokenOff,
}

/// One direction.
struct Relay<'a> {
    /// What has been read and not yet passed on.
    unsent: &'a mut Vec<u8>,
    from: ReadHalf<'a>,
    to: WriteHalf<'a>,
    port: &'a Port,
    buffers: &'a Buffers,
    /// The charge for a head that is larger than the buffers.
    large_head: Option<Ticket>,
}

impl Exchange<'_> {
    pub(super) async fn run(
        mut self,
        connection: &mut Connection,
        upstream: &mut Upstream,
    ) -> Ending {
        let Connection {
            stream,
            unsent,
            peer,
            port,
            ..
        } = connection;
        let head_length = self.request.add_forwarding_headers(unsent, *peer);
        let (from_caller, to_caller) = stream.split();
        let (from_pod, to_pod) = upstream.stream.split();
        let mut answer = Vec::new();
        let mut to_pod = Relay {
            unsent,
            from: from_caller,
            to: to_pod,
            port,
            buffers: &upstream.buffers,
            large_head: None,
        };
        let mut to_caller = Relay {
            unsent: &mut answer,
            from: from_pod,
            to: to_caller,
            port,
            buffers: &upstream.buffers,
            large_head: None,
        };

        let upload = SetOnce::new();
        let mut caller_gone = pin!(to_pod.send_request(head_length, self.request.framing, &upload));
        let ending = tokio::select! {
            biased;
            () = &mut caller_gone => return Ending::Close,
            ending = self.pass_answers(&mut to_caller, &upstream.slot) => ending.unwrap_or(Ending::Close),
        };

        if ending == Ending::KeepAlive && !upload.initialized() {
            tokio::select! {
                () = &mut caller_gone => {}
                _ = timeout(UPLOAD_GRACE, upload.wait()) => {}
            }
        }
        match ending {
            Ending::KeepAlive | Ending::Tunnel(_) if upload.get() != Some(&Upload::Whole) => {
                Ending::Close
            }
            ending => ending,
        }
    }

    /// Passes on any interim answers, such as `100 Continue`, and then the final one.
    async fn pass_answers(&mut self, relay: &mut Relay<'_>, slot: &Slot) -> io::Result<Ending> {
        loop {
            let Some(mut response) = relay.read_response_head(self.request).await else {
                return Ok(Ending::Unanswered);
            };
            slot.free();
            let opens_tunnel = response.opens_tunnel(self.request);
            // A pod may switch protocols only if it was asked to.
            if opens_tunnel && !self.request.may_upgrade {
                return Ok(Ending::Unanswered);
            }
            let is_final = opens_tunnel || response.status >= 200;
            if is_final {
                relay
                    .port
                    .account
                    .metrics
                    .count_answer(response.status, self.began.elapsed());
            }
            if is_final && !opens_tunnel && response.keep_alive && relay.port.sends_callers_away() {
                response.set_connection_close(relay.unsent);
            }
            if take(self.first_byte_sent) {
                relay.unsent.remove(0);
                response.length -= 1;
            }

            if opens_tunnel {
                return Ok(Ending::Tunnel(take(relay.unsent)));
            }
            relay
                .pass_message(response.length, response.framing)
                .await?;
            if is_final {
                let is_reusable =
                    response.keep_alive && self.request.keep_alive && relay.unsent.is_empty();
                return Ok(if is_reusable {
                    Ending::KeepAlive
                } else {
                    Ending::Close
                });
            }
        }
    }
}

impl Relay<'_> {
    /// Sends the request, says in `upload` how that ended, and then watches the caller. It
    /// completes only if the caller's connection fails, or there is no room for what it sends.
    async fn send_request(
        &mut self,
        head_length: usize,
        framing: Framing,
        upload: &SetOnce<Upload>,
    ) {
        let is_whole = self.pass_message(head_length, framing).await.is_ok();
        let _ = upload.set(if is_whole {
            Upload::Whole
        } else {
            Upload::BrokenOff
        });

        let has_finished = if !is_whole {
            true
        } else if self.unsent.is_empty() {
            match read_more(self.unsent, &mut self.from, HEAD_READ_BYTES).await {
                Ok(length) => length == 0,
                Err(_) => return,
            }
        } else {
            false
        };
        // The pod is told that the caller has finished, as it would be without us. It may still
        // answer.
        if has_finished {
            flush(self.to.as_ref()).await;
            let _ = self.to.shutdown().await;
        }

        // A caller that sends its next request early is not read from until this one is answered.
        let is_unplanned = !has_finished && !self.buffers.can_carry(Traffic::BothWays);
        let backlog = || {
            self.port
                .account
                .try_take(Load::memory(HEAD_READ_BYTES + UNREAD_BYTES))
        };
        let _backlog = match is_unplanned.then(backlog) {
            Some(None) => return,
            ticket => ticket,
        };
        std::future::pending().await
    }

    /// There is none if the pod closes the connection, or sends something that is not HTTP.
    async fn read_response_head(&mut self, request: &RequestHead) -> Option<ResponseHead> {
        loop {
            if !self.unsent.is_empty()
                && let Some(head) = ResponseHead::parse(self.unsent, request).ok()?
            {
                return Some(head);
            }
            if !self.unsent.is_empty() {
                let more = Load::transfer(self.unsent.len());
                self.large_head = None;
                self.large_head = Some(Box::pin(self.await_ticket(more)).await?);
            }
            self.read_more().await.ok()?;
        }
    }

    /// A transfer that cannot go on without more memory may wait for others to end, but not for
    /// ever, since they may all be waiting too.
    async fn await_ticket(&self, load: Load) -> Option<Ticket> {
        let account = &self.port.account;
        let _ = timeout(MEMORY_WAIT, account.await_room(load)).await;
        account.try_take(load)
    }

    /// Passes on a head that has been read already, and the body after it.
    async fn pass_message(
        &mut self,
        mut head_length: usize,
        mut framing: Framing,
    ) -> io::Result<()> {
        loop {
            let length = head_length + framing.advance(&self.unsent[head_length..])?;
            send_all(
                self.to.as_ref(),
                &self.unsent[..length],
                self.buffers.piece(),
            )
            .await?;
            self.unsent.drain(..length);
            if framing.is_done() {
                return Ok(());
            }
            head_length = 0;
            self.read_more().await?;
        }
    }

    /// The end of the stream is an error.
    async fn read_more(&mut self) -> io::Result<()> {
        match read_more(self.unsent, &mut self.from, self.buffers.piece()).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}
