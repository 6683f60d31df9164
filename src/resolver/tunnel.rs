//! Opaque TCP: held, and then copied both ways.

use super::{
    admission::{Load, Ticket, UNREAD_BYTES},
    connection::Caller,
    door::Upstream,
    inbox::HEAD_READ,
};
use std::{io, mem::take, net::Shutdown};
use tokio::{io::Interest, net::TcpStream};

/// What a caller that has said little or nothing is expected to send before it gets an answer.
const GREETING_BYTES: usize = 8 << 10;

pub async fn serve(mut caller: Caller) {
    caller.inbox.shrink_to_fit();
    let bytes = if caller.inbox.len() >= HEAD_READ {
        UNREAD_BYTES
    } else {
        GREETING_BYTES
    };
    let held = tokio::select! {
        held = caller.door.hold(bytes, false, caller.door.connect()) => held,
        () = hung_up(&caller.stream, !caller.inbox.is_empty()) => return,
    };
    match held {
        Ok(upstream) => {
            let _open = Ticket::take(&caller.door.route, Load::OPEN);
            Box::pin(join(&mut caller, &upstream, Vec::new())).await;
        }
        // There is no way to say why, but it is counted.
        Err(refusal) => drop(refusal.reply()),
    }
}

/// Completes when the peer has stopped sending, without reading what it sent.
pub async fn finished_sending(stream: &TcpStream) {
    // On Linux this interest also reports a closed read half, and, unlike READABLE, not pending data.
    #[cfg(target_os = "linux")]
    while stream
        .ready(Interest::PRIORITY)
        .await
        .is_ok_and(|ready| !ready.is_read_closed())
    {
        let _ = stream.try_io(Interest::PRIORITY, || {
            Err::<(), _>(io::ErrorKind::WouldBlock.into())
        });
    }
    #[cfg(not(target_os = "linux"))]
    let _ = stream.ready(Interest::ERROR).await;
}

/// A caller that has sent something may only have half-closed, and what it sent is owed to the pod.
async fn hung_up(stream: &TcpStream, spoke: bool) {
    finished_sending(stream).await;
    if spoke || stream.peek(&mut [0]).await.is_ok_and(|length| length > 0) {
        let _ = stream.ready(Interest::ERROR).await;
    }
}

/// Copies until both sides have finished, or one fails. `answer` has been read from the pod already.
pub async fn join(caller: &mut Caller, upstream: &Upstream, answer: Vec<u8>) {
    let (request, budget) = (take(&mut caller.inbox), &caller.door.route.hub.budget);
    let up = copy(request, &caller.stream, &upstream.stream, || {
        budget.read_size()
    });
    let down = async {
        if answer.is_empty() {
            upstream.stream.readable().await?;
        }
        upstream.place.answered();
        copy(answer, &upstream.stream, &caller.stream, || {
            budget.read_size()
        })
        .await
    };
    let _ = tokio::try_join!(up, down);
}

/// Only a failure to read is an error. After a failure to write, the other direction may still have an answer to pass.
async fn copy(
    mut pending: Vec<u8>,
    from: &TcpStream,
    to: &TcpStream,
    read_size: impl Fn() -> usize,
) -> io::Result<()> {
    loop {
        let mut sent = 0;
        while sent < pending.len() {
            match to
                .async_io(Interest::WRITABLE, || {
                    socket2::SockRef::from(to).send(&pending[sent..])
                })
                .await
            {
                Ok(length) => sent += length,
                Err(_) => return Ok(()),
            }
        }
        pending = Vec::new();
        match from
            .async_io(Interest::READABLE, || Chunk::read(from, read_size()))
            .await?
        {
            Chunk::Bytes(bytes) if bytes.is_empty() => break,
            Chunk::Bytes(bytes) => pending = bytes,
            #[cfg(target_os = "linux")]
            Chunk::Piped(mut pipe) => {
                while !pipe.is_empty() {
                    if to
                        .async_io(Interest::WRITABLE, || pipe.drain(to))
                        .await
                        .is_err()
                    {
                        return Ok(());
                    }
                }
            }
        }
    }
    let _ = socket2::SockRef::from(to).shutdown(Shutdown::Write);
    Ok(())
}

enum Chunk {
    Bytes(Vec<u8>),
    #[cfg(target_os = "linux")]
    Piped(pipe::Pipe),
}

impl Chunk {
    fn read(from: &TcpStream, size: usize) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if let Some(mut pipe) = pipe::Pipe::borrow() {
            return Ok(if pipe.fill(from)? == 0 {
                Self::Bytes(Vec::new())
            } else {
                Self::Piped(pipe)
            });
        }
        let mut bytes = vec![0; size];
        let length = io::Read::read(&mut &*socket2::SockRef::from(from), &mut bytes)?;
        bytes.truncate(length);
        Ok(Self::Bytes(bytes))
    }
}

#[cfg(target_os = "linux")]
mod pipe;
