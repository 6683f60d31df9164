//! Passes one request to a pod and its answer back. Both run at once, since either side may speak
//! before the other has finished.

use super::{
    first_byte::FirstByte,
    head::RequestHead,
    relay::{Break, Relay},
};
use crate::{
    admission::Load,
    hold::{
        backends::{Slot, Upstream},
        buffers::Traffic,
    },
    proxy::{
        buffer::{HEAD_READ_BYTES, read_more},
        connection::Connection,
    },
    socket::{UNREAD_BYTES, failure, flush},
};
use std::{cell::Cell, mem::take, pin::pin, time::Duration};
use tokio::{
    io::AsyncWriteExt,
    sync::SetOnce,
    time::{Instant, sleep, timeout},
};

/// How long an upload may go on after its answer has ended.
const UPLOAD_GRACE: Duration = Duration::from_secs(5);
/// How long a caller that has finished sending waits before we check that it is still there.
const DEPARTURE_CHECK: Duration = Duration::from_secs(1);

/// What becomes of the caller's connection.
#[derive(Debug, PartialEq)]
pub(super) enum Ending {
    KeepAlive,
    Close,
    /// One side has failed, and the other is to be reset.
    Reset,
    /// The pod gave no final answer, and the caller is still owed one.
    Unanswered,
    /// The exchange has become a tunnel: for a WebSocket, or for an answer that we cannot read and the caller
    /// may. This much has been read from the pod.
    Tunnel(Vec<u8>),
}

pub(super) struct Exchange<'a> {
    pub(super) request: &'a RequestHead,
    /// When the request's head had arrived.
    pub(super) began: Instant,
    pub(super) first_byte: &'a FirstByte,
}

/// How the sending of the request ended.
#[derive(PartialEq)]
enum Upload {
    Whole,
    BrokenOff,
}

impl Exchange<'_> {
    pub(super) async fn run(self, connection: &mut Connection, upstream: &mut Upstream) -> Ending {
        let Connection {
            stream,
            unsent,
            peer,
            preamble,
            port,
            ..
        } = connection;
        // Behind a PROXY header, our peer is only the load balancer.
        let head_length = match preamble.is_empty() {
            true => self.request.add_forwarding_headers(unsent, *peer),
            false => self.request.length,
        };
        let (caller_reset, pod_reset) = (Cell::new(false), Cell::new(false));
        let (from_caller, to_caller) = stream.split();
        let (from_pod, to_pod) = upstream.stream.split();
        let mut answer = Vec::new();
        let mut to_pod = Relay {
            unsent,
            from: from_caller,
            to: to_pod,
            sender_reset: &caller_reset,
            receiver_reset: &pod_reset,
            port,
            caller: *peer,
            buffers: &upstream.buffers,
            large_head: None,
        };
        let mut to_caller = Relay {
            unsent: &mut answer,
            from: from_pod,
            to: to_caller,
            sender_reset: &pod_reset,
            receiver_reset: &caller_reset,
            port,
            caller: *peer,
            buffers: &upstream.buffers,
            large_head: None,
        };

        let upload = SetOnce::new();
        let mut caller_gone = pin!(self.send_request(&mut to_pod, head_length, &upload));
        let ending = tokio::select! {
            biased;
            ending = &mut caller_gone => return ending,
            ending = self.pass_answers(&mut to_caller, &upstream.slot) => ending,
        };

        let goes_on = matches!(ending, Ending::KeepAlive | Ending::Tunnel(_));
        if goes_on && !upload.initialized() {
            tokio::select! {
                _ = &mut caller_gone => {}
                _ = timeout(UPLOAD_GRACE, upload.wait()) => {}
            }
        }
        if goes_on && upload.get() != Some(&Upload::Whole) {
            return Ending::Close;
        }
        ending
    }

    /// Passes on any interim answers, such as `100 Continue`, and then the final one.
    async fn pass_answers(&self, relay: &mut Relay<'_>, slot: &Slot) -> Ending {
        loop {
            let head = relay.read_response_head(self.request).await;
            slot.free();
            relay.port.note_data(relay.caller);
            let mut response = match head {
                Ok(response) => response,
                Err(Break::Unreadable) => {
                    relay
                        .unsent
                        .drain(..self.first_byte.begin_answer(relay.unsent));
                    return Ending::Tunnel(take(relay.unsent));
                }
                Err(_) => return Ending::Unanswered,
            };
            let opens_tunnel = response.opens_tunnel(self.request);
            // A pod may switch protocols only if it was asked to.
            if opens_tunnel && !self.request.may_upgrade {
                return Ending::Unanswered;
            }
            let is_final = opens_tunnel || response.status >= 200;
            if is_final {
                let metrics = &relay.port.account.metrics;
                metrics.count_answer(response.status, self.began.elapsed());
            }
            if is_final && !opens_tunnel && response.keep_alive && relay.port.sends_callers_away() {
                response.set_connection_close(relay.unsent);
            }
            let already_sent = self.first_byte.begin_answer(relay.unsent);
            relay.unsent.drain(..already_sent);
            if opens_tunnel {
                return Ending::Tunnel(take(relay.unsent));
            }

            let length = response.length - already_sent;
            match relay.pass_message(length, response.framing).await {
                Ok(()) => self.first_byte.end_answer(),
                Err(Break::Unreadable) => return Ending::Tunnel(take(relay.unsent)),
                Err(Break::SenderClosed) => return Ending::Close,
                Err(Break::SenderReset | Break::ReceiverGone) => {
                    flush(relay.to.as_ref()).await;
                    return Ending::Reset;
                }
            }
            if is_final {
                let is_reusable =
                    response.keep_alive && self.request.keep_alive && relay.unsent.is_empty();
                return if is_reusable {
                    Ending::KeepAlive
                } else {
                    Ending::Close
                };
            }
        }
    }

    /// Sends the request, says in `upload` how that ended, and then watches the caller. It
    /// completes only if the caller's connection fails, or there is no room for what it sends.
    async fn send_request(
        &self,
        relay: &mut Relay<'_>,
        head_length: usize,
        upload: &SetOnce<Upload>,
    ) -> Ending {
        let sent = relay.pass_message(head_length, self.request.framing).await;
        let _ = upload.set(sent.map_or(Upload::BrokenOff, |()| Upload::Whole));

        let has_finished = match sent {
            Err(Break::SenderReset) => return Ending::Reset,
            Err(_) => true,
            Ok(()) if !relay.unsent.is_empty() => false,
            Ok(()) => match read_more(relay.unsent, &mut relay.from, HEAD_READ_BYTES).await {
                Ok(length) => length == 0,
                Err(_) => return Ending::Reset,
            },
        };
        // The pod is told that the caller has finished, as it would be without us. It may still
        // answer.
        if has_finished {
            flush(relay.to.as_ref()).await;
            let _ = relay.to.shutdown().await;
            Box::pin(sleep(DEPARTURE_CHECK)).await;
            self.first_byte.send_early(relay.from.as_ref());
        }

        // A caller that sends its next request early is not read from until this one is answered.
        let is_unplanned = !has_finished && !relay.buffers.can_carry(Traffic::BothWays);
        let backlog = Load::memory(HEAD_READ_BYTES + UNREAD_BYTES);
        let _backlog = match is_unplanned.then(|| relay.port.account.try_take(backlog)) {
            Some(None) => return Ending::Close,
            ticket => ticket,
        };
        failure(relay.from.as_ref()).await;
        Ending::Reset
    }
}
