//! Moves the body of an HTTP/2 stream in one direction, and passes a reset on with its reason.

use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream};
use std::future::poll_fn;

/// Why a body was not passed on in full.
pub(super) enum Break {
    /// The sender has reset the stream, or its connection has failed.
    Sender(Reason),
    /// The receiver has.
    Receiver(Reason),
}

/// The reason to pass on for a failed stream.
pub(super) fn reason(error: &h2::Error) -> Reason {
    let given = error.reason().filter(|_| error.is_reset());
    given.unwrap_or(Reason::INTERNAL_ERROR)
}

/// Passes on the data and trailers. `passed` is told the length of each piece.
///
/// The sender's window opens only as the receiver takes the data, so little of it is ever here.
pub(super) async fn relay(
    from: &mut RecvStream,
    to: &mut SendStream<Bytes>,
    passed: impl Fn(usize),
) -> Result<(), Break> {
    let sender = |error| Break::Sender(reason(&error));
    let receiver = |error| Break::Receiver(reason(&error));
    loop {
        let data = tokio::select! {
            biased;
            data = from.data() => data,
            reason = reset_of(to) => return Err(Break::Receiver(reason)),
        };
        let Some(data) = data.transpose().map_err(sender)? else {
            break;
        };
        let (length, is_last) = (data.len(), from.is_end_stream());
        if length > 0 {
            await_window(to).await?;
        }
        to.send_data(data, is_last).map_err(receiver)?;
        passed(length);
        let _ = from.flow_control().release_capacity(length);
        if is_last {
            return Ok(());
        }
    }

    match from.trailers().await.map_err(sender)? {
        Some(trailers) => to.send_trailers(trailers).map_err(receiver),
        None => to.send_data(Bytes::new(), true).map_err(receiver),
    }
}

/// Completes when the receiver has reset the stream, or its connection has failed.
pub(super) async fn reset_of(to: &mut SendStream<Bytes>) -> Reason {
    let reset = poll_fn(|context| to.poll_reset(context)).await;
    reset.unwrap_or(Reason::CANCEL)
}

/// Waits until the library can take one more piece. It then keeps what does not fit the window.
async fn await_window(to: &mut SendStream<Bytes>) -> Result<(), Break> {
    to.reserve_capacity(1);
    while to.capacity() == 0 {
        if !matches!(
            poll_fn(|context| to.poll_capacity(context)).await,
            Some(Ok(_))
        ) {
            return Err(Break::Receiver(reset_of(to).await));
        }
    }
    Ok(())
}
