//! An accepted connection, and the memory that it is charged with.

use super::buffer::{HEAD_READ_BYTES, read_more};
use crate::{
    admission::{Load, Ticket},
    hold::port::Port,
    socket::{UNREAD_BYTES, failure, finished_sending},
};
use std::{net::IpAddr, rc::Rc, time::Duration};
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};

const LINGER_TIME: Duration = Duration::from_secs(2);

pub(super) struct Connection {
    pub(super) stream: TcpStream,
    /// The caller's address.
    pub(super) peer: IpAddr,
    pub(super) port: Rc<Port>,
    /// The PROXY protocol header that it began with, if any. Each pod is sent that first.
    pub(super) preamble: Box<[u8]>,
    /// What has been read from the caller, and not yet passed on.
    pub(super) unsent: Vec<u8>,
    /// We have stopped reading although more may come, so the kernel's buffer may fill.
    pub(super) is_backed_up: bool,
    ticket: Ticket,
}

/// Why a waiting caller is given up.
#[derive(PartialEq)]
pub(super) enum Departure {
    /// The caller's connection has failed, or it has gone.
    Failed,
    /// There is no room for it, or for what it has sent.
    NoRoom,
}

impl Connection {
    pub(super) fn new(stream: TcpStream, peer: IpAddr, port: Rc<Port>, ticket: Ticket) -> Self {
        // A dual-stack listener shows an IPv4 caller as ::ffff:a.b.c.d.
        Self {
            stream,
            peer: peer.to_canonical(),
            port,
            preamble: Box::default(),
            unsent: Vec::new(),
            is_backed_up: false,
            ticket,
        }
    }

    /// Brings its charge up to date. Returns false if it has grown and there is no room.
    pub(super) async fn charge(&mut self) -> bool {
        let in_kernel = if self.is_backed_up { UNREAD_BYTES } else { 0 };
        let bytes =
            Load::connection(self.preamble.len() + self.unsent.capacity() + in_kernel).bytes();
        self.ticket.try_resize(bytes) || Box::pin(self.ticket.make_room_and_resize(bytes)).await
    }

    /// Takes in what a waiting caller goes on sending, and completes when it has finished sending.
    ///
    /// A little is read, so that most callers leave nothing with the kernel. One that sends more
    /// is charged with a full buffer there.
    pub(super) async fn absorb(&mut self) -> Result<(), Departure> {
        let enough = self.unsent.len() + HEAD_READ_BYTES;
        while !self.is_backed_up {
            let read = read_more(&mut self.unsent, &mut self.stream, HEAD_READ_BYTES).await;
            if read.map_err(|_| Departure::Failed)? == 0 {
                return Ok(());
            }
            self.is_backed_up = self.unsent.len() >= enough;
            if !self.charge().await {
                return Err(Departure::NoRoom);
            }
        }
        finished_sending(&self.stream).await;
        Ok(())
    }

    /// Finishes sending. Closing with bytes unread resets the connection, which can lose the
    /// answer, so what the caller still sends is read and discarded for a while.
    pub(super) async fn linger(&mut self) {
        let _ = self.stream.shutdown().await;
        let discard = async {
            loop {
                self.unsent = Vec::new();
                let read = read_more(&mut self.unsent, &mut self.stream, HEAD_READ_BYTES).await;
                if !matches!(read, Ok(1..)) {
                    return;
                }
            }
        };
        let _ = timeout(LINGER_TIME, discard).await;
    }

    /// For a caller who has finished sending, and may have gone or may be waiting for an answer.
    /// It completes once it has surely gone, or when its room is needed for one who surely has not.
    pub(super) async fn await_departure(&self) -> Departure {
        tokio::select! {
            () = failure(&self.stream) => Departure::Failed,
            () = self.port.account.dismissed() => Departure::NoRoom,
        }
    }
}
