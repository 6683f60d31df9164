//! Opaque TCP: the connection is held, and then its bytes are copied both ways.

#[cfg(target_os = "linux")]
mod pipe;

use super::connection::{Connection, Departure};
use crate::{
    admission::Load,
    backends::Upstream,
    buffers::{Buffers, Traffic},
    metrics,
    port::Waiter,
    refusal::Refusal,
    socket::{flush, send_all},
};
use socket2::SockRef;
use std::{io, mem::take, net::Shutdown};
use tokio::{io::Interest, net::TcpStream};

pub(super) async fn serve(mut connection: Connection) {
    let port = connection.port.clone();
    let waiter = Waiter {
        is_browser: false,
        is_stream: false,
    };
    let held = tokio::select! {
        biased;
        held = port.hold(waiter, port.connect(Traffic::BothWays)) => held,
        departure = departure(&mut connection) => match departure {
            Departure::Failed => return,
            Departure::NoRoom => Err(Refusal::Full),
        },
    };

    match held {
        Ok(upstream) => {
            let _forwarding = port.account.take(Load::FORWARDING);
            upstream.buffers.widen(&connection.stream);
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

/// Copies until both sides have finished, or one fails. `answer` has been read from the pod
/// already.
pub(super) async fn tunnel(connection: &mut Connection, upstream: &Upstream, answer: Vec<u8>) {
    let request = take(&mut connection.unsent);
    let (caller, pod, buffers) = (&connection.stream, &upstream.stream, &upstream.buffers);

    let to_pod = copy(request, caller, pod, buffers);
    let to_caller = async {
        if answer.is_empty() {
            pod.readable().await?;
        }
        upstream.slot.free();
        copy(answer, pod, caller, buffers).await
    };
    let _ = tokio::try_join!(to_pod, to_caller);
}

/// Sends `first`, and then all that `from` sends. Only a failure to read is an error: after a
/// failure to write, the other direction may still have an answer to pass on.
async fn copy(
    first: Vec<u8>,
    from: &TcpStream,
    to: &TcpStream,
    buffers: &Buffers,
) -> io::Result<()> {
    let mut chunk = Chunk::Bytes(first);
    loop {
        if chunk.write(to, buffers).await.is_err() {
            return Ok(());
        }
        let read = from.async_io(Interest::READABLE, || Chunk::read(from, buffers));
        chunk = match read.await {
            Ok(chunk) if !chunk.is_empty() => chunk,
            end => {
                flush(to).await;
                let _ = SockRef::from(to).shutdown(Shutdown::Write);
                return end.map(drop);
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
