//! Reads from a socket without owning a buffer while it waits, so that an idle connection is cheap.

use std::{
    cell::RefCell,
    future::poll_fn,
    io,
    pin::Pin,
    task::{Context, Poll},
};
use tokio::io::{AsyncRead, ReadBuf};

/// The most to read at a time while looking for the end of a head. Most of a body then stays with
/// the kernel until a pod can take it.
pub(super) const HEAD_READ_BYTES: usize = 4 << 10;

thread_local! {
    /// Every read lands here first, and is copied out before anything else runs.
    static SCRATCH: RefCell<Vec<u8>> = RefCell::new(vec![0; 64 << 10]);
}

/// Reads up to `limit` more bytes into `unsent`, and returns how many. 0 is the end of the stream.
pub(super) fn read_more(
    unsent: &mut Vec<u8>,
    from: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> impl Future<Output = io::Result<usize>> {
    poll_fn(move |context: &mut Context| {
        let read = SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(&mut scratch[..limit]);
            Pin::new(&mut *from)
                .poll_read(context, &mut buffer)
                .map_ok(|()| {
                    // Its capacity is charged, so it is not left to double.
                    unsent.reserve_exact(buffer.filled().len());
                    unsent.extend_from_slice(buffer.filled());
                    buffer.filled().len()
                })
        });
        if matches!(read, Poll::Pending) && unsent.is_empty() && unsent.capacity() > 1024 {
            *unsent = Vec::new();
        }
        read
    })
}
