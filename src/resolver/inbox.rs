//! Bytes that have been read and not yet passed on. It has no buffer while it waits, so an idle connection is cheap.

use std::{
    cell::RefCell,
    future::poll_fn,
    io,
    pin::Pin,
    task::{Context, Poll},
};
use tokio::io::{AsyncRead, ReadBuf};

/// The most to read while looking for the end of a head. What is left of a body stays with the kernel.
pub const HEAD_READ: usize = 4 << 10;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; 64 << 10]);
}

/// Reads up to `limit` more bytes into `inbox`, and returns how many. 0 is the end of the stream.
pub fn fill(
    inbox: &mut Vec<u8>,
    from: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> impl Future<Output = io::Result<usize>> {
    poll_fn(move |context: &mut Context| {
        let read = SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(&mut scratch[..limit]);
            Pin::new(&mut *from)
                .poll_read(context, &mut buffer)
                .map_ok(|()| {
                    inbox.extend_from_slice(buffer.filled());
                    buffer.filled().len()
                })
        });
        if matches!(read, Poll::Pending) && inbox.is_empty() && inbox.capacity() > 1024 {
            *inbox = Vec::new();
        }
        read
    })
}
