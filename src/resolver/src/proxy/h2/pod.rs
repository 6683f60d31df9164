//! The connection to a pod that one caller's streams share.

use super::{io::Paced, meter::Meter};
use crate::{
    admission::Load,
    hold::{
        backends::{Slot, Upstream},
        buffers::{Buffers, Traffic},
        port::Port,
        refusal::Refusal,
    },
    socket,
};
use bytes::Bytes;
use futures_util::FutureExt;
use h2::client::{Builder, SendRequest};
use std::{net::IpAddr, rc::Rc};
use tokio::{net::TcpStream, sync::Mutex, task::spawn_local};

/// How much of a body a pod may send ahead, on one stream and on all together.
pub(super) const POD_STREAM_WINDOW: u32 = 32 << 10;
const POD_WINDOW: u32 = 512 << 10;
/// The library takes one more frame of a body while it has less than this waiting to be written.
pub(super) const SEND_BUFFER_BYTES: usize = 16 << 10;
pub(super) const MAX_HEAD_BYTES: u32 = 64 << 10;
/// How many streams are opened before the pod has said how many it allows.
const FIRST_STREAMS: usize = 100;

/// One caller's way to a pod.
pub(super) struct PodLink {
    pub(super) port: Rc<Port>,
    pub(super) peer: IpAddr,
    /// The PROXY protocol header that the caller's connection began with, if any.
    pub(super) preamble: Box<[u8]>,
    pub(super) caller: Rc<TcpStream>,
    pub(super) meter: Rc<Meter>,
    /// The first stream that needs a pod connects while it has the lock, and the rest wait for it.
    pub(super) connection: Mutex<Option<PodConnection>>,
    /// Each stream that is being forwarded has a clone.
    pub(super) forwarded_streams: Rc<()>,
}

#[derive(Clone)]
pub(super) struct PodConnection {
    pub(super) sender: SendRequest<Bytes>,
    pub(super) slot: Rc<Slot>,
    /// The buffers include the caller's socket, which may outlast the pod's.
    _buffers: Rc<Buffers>,
}

impl PodConnection {
    /// A new handle is ready at once, unless the connection has failed or been told to go.
    pub(super) fn is_usable(&self) -> bool {
        let is_open = matches!(self.sender.clone().ready().now_or_never(), Some(Ok(_)));
        is_open && self.slot.pod_is_listed()
    }
}

impl PodLink {
    /// The connection, if one more stream can use it without waiting.
    pub(super) fn try_connect(&self, stream_load: Load) -> Option<PodConnection> {
        let open = self.connection.try_lock().ok()?.clone();
        open.filter(|pod| pod.is_usable() && self.has_room(stream_load))
    }

    /// A connection to a pod, once there is also room for one more stream on it.
    pub(super) async fn connect(&self, stream_load: Load) -> Result<PodConnection, Refusal> {
        let mut shared = self.connection.lock().await;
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

    pub(super) fn is_first_stream(&self) -> bool {
        Rc::strong_count(&self.forwarded_streams) == 1 && !self.meter.has_unwritten()
    }

    async fn dial(&self) -> Result<PodConnection, Refusal> {
        let Upstream {
            stream,
            slot,
            buffers,
        } = self.port.connect(Traffic::H2, self.peer).await;
        buffers.widen(&self.caller);
        // If this fails, so does the handshake.
        let _ = socket::send_all(&stream, &self.preamble, buffers.piece()).await;

        let handshake = Builder::new()
            .enable_push(false)
            .initial_max_send_streams(FIRST_STREAMS)
            .initial_window_size(POD_STREAM_WINDOW)
            .initial_connection_window_size(POD_WINDOW)
            .max_header_list_size(MAX_HEAD_BYTES)
            .max_send_buffer_size(SEND_BUFFER_BYTES)
            .handshake(Paced(Rc::new(stream)));
        let (sender, connection) = handshake.await.map_err(|_| Refusal::BadGateway)?;
        spawn_local(connection);
        Ok(PodConnection {
            sender,
            slot: Rc::new(slot),
            _buffers: Rc::new(buffers),
        })
    }
}
