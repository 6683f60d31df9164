//! Opaque TCP: the connection is held, and then its bytes are copied both ways.

#[cfg(target_os = "linux")]
mod pipe;
mod quiet;

use super::connection::{Connection, Departure};
use crate::{
    hold::{
        backends::Upstream,
        buffers::{Buffers, Traffic},
        port::{Client, Waiter},
        refusal::Refusal,
    },
    metrics,
    socket::{failure, flush, reset_on_close, send_all},
};
use quiet::{Activity, Side};
use socket2::SockRef;
use std::{cell::Cell, io, mem::take, net::Shutdown};
use tokio::{io::Interest, net::TcpStream};

pub(super) async fn serve(mut connection: Connection) {
    let port = connection.port.clone();
    let peer = connection.peer;
    let waiter = Waiter {
        address: peer,
        client: Client::Opaque,
        is_stream: false,
        request: None,
    };
    let held = tokio::select! {
        biased;
        held = port.hold(waiter, port.connect(Traffic::BothWays, peer)) => held,
        departure = departure(&mut connection) => match departure {
            Departure::Failed => return,
            Departure::NoRoom => Err(Refusal::Full),
        },
    };

    match held {
        Ok(upstream) => {
            let _forwarding = port.count_forwarding(peer);
            upstream.buffers.widen(&connection.stream);
            connection
                .unsent
                .splice(..0, take(&mut connection.preamble));
            // Boxed, so that a connection that is only waiting does not carry room for it.
            Box::pin(tunnel(&mut connection, &upstream, Vec::new())).await;
        }
        // There is no way to tell the caller why.
        Err(Refusal::Full) => metrics::count_refusal(port.no_room()),
        Err(refusal) => metrics::count_refusal(refusal),
    }
}

/// A caller that has sent something may only have half-closed, and what it sent is owed to the pod.
async fn departure(connection: &mut Connection) -> Departure {
    if !connection.charge().await {
        return Departure::NoRoom;
    }
    match connection.absorb().await {
        Err(departure) => departure,
        Ok(()) if connection.unsent.is_empty() => Departure::Failed,
        Ok(()) => connection.await_departure().await,
    }
}

/// How a tunnel ended.
#[derive(PartialEq)]
pub(super) enum TunnelEnd {
    Closed,
    /// One side failed. Closing the other will reset it, so that half a message does not look whole.
    Reset,
}

/// One side's socket.
struct End<'a> {
    side: Side,
    stream: &'a TcpStream,
    /// A write has found it reset. The kernel says that once, and a later read sees a clean end.
    was_reset: Cell<bool>,
}

/// Copies until both sides have finished, or one fails. `answer` has been read from the pod
/// already.
pub(super) async fn tunnel(
    connection: &mut Connection,
    upstream: &Upstream,
    answer: Vec<u8>,
) -> TunnelEnd {
    let request = take(&mut connection.unsent);
    let end = |side, stream| End {
        side,
        stream,
        was_reset: Cell::new(false),
    };
    let caller = end(Side::Caller, &connection.stream);
    let pod = end(Side::Pod, &upstream.stream);
    let (activity, buffers) = (
        Activity::new(&connection.port, connection.peer),
        &upstream.buffers,
    );

    let upload_ended = Cell::new(false);
    let download_ended = Cell::new(false);
    let to_pod = async {
        copy(request, &caller, &pod, buffers, &activity).await?;
        upload_ended.set(true);
        // A caller that has gone altogether is noticed when the kernel's keepalive is refused.
        if !download_ended.get() {
            failure(caller.stream).await;
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        io::Result::Ok(())
    };
    let to_caller = async {
        if answer.is_empty() {
            pod.stream.readable().await?;
        }
        upstream.slot.free();
        copy(answer, &pod, &caller, buffers, &activity).await?;
        download_ended.set(true);
        if !upload_ended.get() {
            std::future::pending().await
        }
        io::Result::Ok(())
    };

    let outcome = tokio::select! {
        biased;
        outcome = to_caller => outcome,
        outcome = to_pod => outcome,
        () = activity.time_to_close() => Ok(()),
    };
    if outcome.is_ok() {
        return TunnelEnd::Closed;
    }
    reset_on_close(caller.stream);
    reset_on_close(pod.stream);
    TunnelEnd::Reset
}

/// Sends `first`, and then all that `from` sends. Only a failure of `from` is an error: after a
/// failure to write, the other direction may still have an answer to pass on.
async fn copy(
    first: Vec<u8>,
    from: &End<'_>,
    to: &End<'_>,
    buffers: &Buffers,
    activity: &Activity<'_>,
) -> io::Result<()> {
    let mut chunk = Chunk::Bytes(first);
    loop {
        let transfer = (!chunk.is_empty()).then(|| activity.transfer_from(from.side));
        if let Err(error) = chunk.write(to.stream, buffers).await {
            to.was_reset.set(error.kind() != io::ErrorKind::BrokenPipe);
            return Ok(());
        }
        drop(transfer);

        let read = || Chunk::read(from.stream, buffers);
        chunk = match from.stream.async_io(Interest::READABLE, read).await {
            Ok(chunk) if !chunk.is_empty() => chunk,
            end => {
                flush(to.stream).await;
                end?;
                if from.was_reset.get() {
                    return Err(io::ErrorKind::ConnectionReset.into());
                }
                let _ = SockRef::from(to.stream).shutdown(Shutdown::Write);
                return Ok(());
            }
        };
    }
}

/// Bytes on their way from one socket to the other.
enum Chunk {
    Bytes(Vec<u8>),
    #[cfg(target_os = "linux")]
    Piped(pipe::Pipe),
}

impl Chunk {
    /// Reads without waiting. An empty chunk is the end of the stream.
    fn read(from: &TcpStream, buffers: &Buffers) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if buffers.is_wide()
            && let Some(mut pipe) = pipe::Pipe::borrow()
        {
            pipe.fill(from)?;
            return Ok(Self::Piped(pipe));
        }
        let mut bytes = vec![0; buffers.piece()];
        let length = io::Read::read(&mut &*SockRef::from(from), &mut bytes)?;
        bytes.truncate(length);
        Ok(Self::Bytes(bytes))
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Bytes(bytes) => bytes.is_empty(),
            #[cfg(target_os = "linux")]
            Self::Piped(pipe) => pipe.is_empty(),
        }
    }

    async fn write(self, to: &TcpStream, buffers: &Buffers) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => send_all(to, &bytes, buffers.piece()).await?,
            #[cfg(target_os = "linux")]
            Self::Piped(mut pipe) => {
                while !pipe.is_empty() {
                    to.async_io(Interest::WRITABLE, || pipe.drain(to)).await?;
                }
            }
        }
        Ok(())
    }
}
