//! Opaque TCP: the connection is held, and then its bytes are copied both ways.

#[cfg(target_os = "linux")]
mod pipe;

use super::{buffer::HEAD_READ_BYTES, connection::Connection};
use crate::{
    admission::{Budget, Load, UNREAD_UPLOAD_BYTES},
    backends::Upstream,
    metrics,
    port::Waiter,
    socket::finished_sending,
};
use socket2::SockRef;
use std::{io, mem::take, net::Shutdown};
use tokio::{io::Interest, net::TcpStream};

/// What a caller that has said little or nothing is expected to send before it gets an answer.
const GREETING_BYTES: usize = 8 << 10;

pub(super) async fn serve(mut connection: Connection) {
    connection.unsent.shrink_to_fit();
    let is_uploading = connection.unsent.len() >= HEAD_READ_BYTES;
    let waiter = Waiter {
        bytes: if is_uploading {
            UNREAD_UPLOAD_BYTES
        } else {
            GREETING_BYTES
        },
        is_browser: false,
    };
    let held = tokio::select! {
        held = connection.port.hold(waiter, connection.port.connect()) => held,
        () = hung_up(&connection) => return,
    };

    match held {
        Ok(upstream) => {
            let _forwarding = connection.port.account.take(Load::FORWARDING);
            // Boxed, so that a connection that is only waiting does not carry room for it.
            Box::pin(tunnel(&mut connection, &upstream, Vec::new())).await;
        }
        // There is no way to tell the caller why.
        Err(refusal) => metrics::count_refusal(refusal),
    }
}

/// A caller that has sent something may only have half-closed, and what it sent is owed to the pod.
async fn hung_up(Connection { stream, unsent, .. }: &Connection) {
    finished_sending(stream).await;
    let has_spoken =
        !unsent.is_empty() || stream.peek(&mut [0]).await.is_ok_and(|length| length > 0);
    if has_spoken {
        let _ = stream.ready(Interest::ERROR).await;
    }
}

/// Copies until both sides have finished, or one fails. `answer` has been read from the pod
/// already.
pub(super) async fn tunnel(connection: &mut Connection, upstream: &Upstream, answer: Vec<u8>) {
    let request = take(&mut connection.unsent);
    let (caller, pod) = (&connection.stream, &upstream.stream);
    let budget = &connection.port.account.budget;

    let to_pod = copy(request, caller, pod, budget);
    let to_caller = async {
        if answer.is_empty() {
            pod.readable().await?;
        }
        upstream.slot.free();
        copy(answer, pod, caller, budget).await
    };
    let _ = tokio::try_join!(to_pod, to_caller);
}

/// Sends `first`, and then all that `from` sends. Only a failure to read is an error: after a
/// failure to write, the other direction may still have an answer to pass on.
async fn copy(first: Vec<u8>, from: &TcpStream, to: &TcpStream, budget: &Budget) -> io::Result<()> {
    let mut chunk = Chunk::Bytes(first);
    loop {
        if chunk.write(to).await.is_err() {
            return Ok(());
        }
        chunk = from
            .async_io(Interest::READABLE, || Chunk::read(from, budget.read_size()))
            .await?;
        if chunk.is_empty() {
            let _ = SockRef::from(to).shutdown(Shutdown::Write);
            return Ok(());
        }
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
    fn read(from: &TcpStream, size: usize) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(mut pipe) = pipe::Pipe::borrow() {
            pipe.fill(from)?;
            return Ok(Self::Piped(pipe));
        }
        let mut bytes = vec![0; size];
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

    async fn write(self, to: &TcpStream) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => {
                let mut sent = 0;
                while sent < bytes.len() {
                    sent += to
                        .async_io(Interest::WRITABLE, || {
                            SockRef::from(to).send(&bytes[sent..])
                        })
                        .await?;
                }
            }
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
