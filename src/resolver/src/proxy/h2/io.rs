//! The sockets that the `h2` library is given. They keep it within the buffers that have been charged.

use super::{frames::Frames, meter::Meter};
use crate::socket::{self, BufferSizes};
use std::{
    io,
    pin::{Pin, pin},
    rc::Rc,
    task::{Context, Poll, ready},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::TcpStream,
    task::yield_now,
};

/// The library decodes all that it can read before it hands us any request. So after this many heads it
/// is made to wait, and they are charged or refused.
pub(super) const HEADS_PER_TURN: usize = 4;

/// A socket that is written in small pieces, and is not closed with bytes waiting in it.
pub(super) struct Paced(pub(super) Rc<TcpStream>);

/// Tries something on a socket until it does not have to wait.
fn when_ready<T>(
    mut poll_ready: impl FnMut() -> Poll<io::Result<()>>,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> Poll<io::Result<T>> {
    loop {
        ready!(poll_ready())?;
        match attempt() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return Poll::Ready(outcome),
        }
    }
}

impl AsyncRead for Paced {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        when_ready(
            || self.0.poll_read_ready(context),
            || self.0.try_read_buf(buffer).map(drop),
        )
    }
}

impl AsyncWrite for Paced {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let piece = &bytes[..bytes.len().min(BufferSizes::MEDIUM.piece)];
        when_ready(
            || self.0.poll_write_ready(context),
            || socket::try_send(&self.0, piece),
        )
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let check_sent = || {
            self.0
                .try_io(Interest::WRITABLE, || socket::check_sent(&self.0))
        };
        ready!(when_ready(|| self.0.poll_write_ready(context), check_sent))?;
        Poll::Ready(socket2::SockRef::from(&*self.0).shutdown(std::net::Shutdown::Write))
    }
}

impl Drop for Paced {
    fn drop(&mut self) {
        socket::discard_unsent(&self.0);
    }
}

/// A caller's socket, whose frames are shown to a [`Meter`].
pub(super) struct Metered {
    socket: Paced,
    meter: Rc<Meter>,
    /// What has been read from the socket, and not yet given to the library.
    withheld: Vec<u8>,
    incoming: Frames,
    outgoing: Frames,
    heads_this_turn: usize,
    /// The caller is not reading what we write.
    is_write_blocked: bool,
}

impl Metered {
    pub(super) fn new(socket: Paced, already_read: Vec<u8>, meter: Rc<Meter>) -> Self {
        Self {
            socket,
            meter,
            withheld: already_read,
            incoming: Frames::of_client(),
            outgoing: Frames::default(),
            heads_this_turn: 0,
            is_write_blocked: false,
        }
    }
}

impl AsyncRead for Metered {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.heads_this_turn >= HEADS_PER_TURN {
            this.heads_this_turn = 0;
            // Unlike a plain wake, this lets every other socket be heard before the next turn.
            let _ = pin!(yield_now()).poll(context);
            return Poll::Pending;
        }
        // Refusals that the caller does not read would pile up.
        if this.is_write_blocked && this.meter.is_refusing() {
            return Poll::Pending;
        }

        let start = buffer.filled().len();
        if this.withheld.is_empty() {
            ready!(Pin::new(&mut this.socket).poll_read(context, buffer))?;
        } else {
            let length = this.withheld.len().min(buffer.remaining());
            buffer.put_slice(this.withheld.drain(..length).as_slice());
        }

        let mut rest = &buffer.filled()[start..];
        while this.heads_this_turn < HEADS_PER_TURN
            && let Some(frame) = this.incoming.next(&mut rest)
        {
            // A large head takes long to decode, so it is a turn's work by itself.
            this.heads_this_turn += if frame.is_continued() {
                HEADS_PER_TURN
            } else {
                usize::from(frame.is_head())
            };
            if !this.meter.admit(frame) {
                return Poll::Ready(Err(io::ErrorKind::OutOfMemory.into()));
            }
        }
        this.withheld = [rest, &this.withheld].concat();
        buffer.set_filled(buffer.filled().len() - rest.len());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Metered {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let written = Pin::new(&mut this.socket).poll_write(context, bytes);
        if std::mem::replace(&mut this.is_write_blocked, written.is_pending()) && written.is_ready()
        {
            // Reading may have been waiting for this.
            context.waker().wake_by_ref();
        }

        let length = ready!(written)?;
        let mut rest = &bytes[..length];
        while let Some(frame) = this.outgoing.next(&mut rest) {
            this.meter.written(frame);
        }
        Poll::Ready(Ok(length))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
