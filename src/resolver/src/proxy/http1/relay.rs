//! Moves HTTP/1 messages in one direction: from a caller to a pod, or back.

use super::{
    body::Framing,
    head::{RequestHead, ResponseHead},
};
use crate::{
    admission::{Load, Ticket},
    hold::{buffers::Buffers, port::Port},
    proxy::buffer::read_more,
    socket::send_all,
};
use std::{cell::Cell, io, time::Duration};
use tokio::{
    net::tcp::{ReadHalf, WriteHalf},
    time::timeout,
};

/// How long an answer whose head is larger than its buffers waits for the room to read it.
const MEMORY_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Relay<'a> {
    /// What has been read and not yet passed on.
    pub(super) unsent: &'a mut Vec<u8>,
    pub(super) from: ReadHalf<'a>,
    pub(super) to: WriteHalf<'a>,
    /// Whether each of those connections has been reset. The kernel says so only once, to whichever
    /// direction asks first, and the other then sees a clean end.
    pub(super) sender_reset: &'a Cell<bool>,
    pub(super) receiver_reset: &'a Cell<bool>,
    pub(super) port: &'a Port,
    pub(super) caller: std::net::IpAddr,
    pub(super) buffers: &'a Buffers,
    /// The charge for a head that is larger than the buffers.
    pub(super) large_head: Option<Ticket>,
}

/// Why a message was not passed on in full.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Break {
    /// The sender finished sending before the message's end.
    SenderClosed,
    SenderReset,
    ReceiverGone,
    /// The body's end cannot be found. What has not been passed on is still in `unsent`.
    Unreadable,
}

impl Relay<'_> {
    pub(super) async fn read_response_head(
        &mut self,
        request: &RequestHead,
    ) -> Result<ResponseHead, Break> {
        loop {
            if !self.unsent.is_empty() {
                let parsed = ResponseHead::parse(self.unsent, request);
                if let Some(head) = parsed.map_err(|_| Break::Unreadable)? {
                    return Ok(head);
                }
                let more = Load::transfer(self.unsent.len());
                self.large_head = None;
                let ticket = Box::pin(self.await_ticket(more)).await;
                self.large_head = Some(ticket.ok_or(Break::Unreadable)?);
            }
            self.read_more().await?;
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
    pub(super) async fn pass_message(
        &mut self,
        mut head_length: usize,
        mut framing: Framing,
    ) -> Result<(), Break> {
        loop {
            let body_length = framing.advance(&self.unsent[head_length..]);
            let length = head_length + body_length.map_err(|_| Break::Unreadable)?;
            let piece = self.buffers.piece();
            if let Err(error) = send_all(self.to.as_ref(), &self.unsent[..length], piece).await {
                self.receiver_reset
                    .update(|was| was || error.kind() != io::ErrorKind::BrokenPipe);
                return Err(Break::ReceiverGone);
            }
            self.unsent.drain(..length);
            if framing.is_done() {
                return Ok(());
            }
            head_length = 0;
            self.read_more().await?;
            self.port.note_data(self.caller);
        }
    }

    async fn read_more(&mut self) -> Result<(), Break> {
        match read_more(self.unsent, &mut self.from, self.buffers.piece()).await {
            Ok(1..) => Ok(()),
            Ok(0) if !self.sender_reset.get() => Err(Break::SenderClosed),
            _ => Err(Break::SenderReset),
        }
    }
}
