//! Turns a whole HTTP/2 connection away by hand, when there is no room even for the library.

use super::frames::Frames;
use crate::{
    metrics,
    proxy::{
        buffer::{HEAD_READ_BYTES, read_more},
        connection::Connection,
    },
};
use std::time::Duration;
use tokio::time::timeout;

/// How long a caller has to send its first request, so that this can be answered.
const REQUEST_TIME: Duration = Duration::from_secs(1);
/// The most requests that get a 503. The GOAWAY tells the caller that the rest were not looked at.
const MAX_ANSWERS: usize = 64;

const EMPTY_SETTINGS: [u8; 9] = [0, 0, 0, 4, 0, 0, 0, 0, 0];
/// A frame's length, type and flags. Its stream follows.
const WHOLE_ANSWER: [u8; 5] = [0, 0, 5, 1, 0x5];
/// `:status: 503` in HPACK, with no use of its table.
const STATUS_503: &[u8; 5] = b"\x08\x03503";
/// A frame's whole header. The last stream that was looked at follows, and an error code.
const GOAWAY: [u8; 9] = [0, 0, 8, 7, 0, 0, 0, 0, 0];

pub(super) async fn refuse(mut connection: Connection) {
    metrics::count_refusal(connection.port.no_room());
    let Connection { stream, unsent, .. } = &mut connection;
    let first_request = async {
        while streams_in(unsent).is_empty() && unsent.len() < HEAD_READ_BYTES {
            if !matches!(read_more(unsent, stream, HEAD_READ_BYTES).await, Ok(1..)) {
                return;
            }
        }
    };
    let _ = timeout(REQUEST_TIME, first_request).await;
    let _ = stream.writable().await;
    let _ = stream.try_write(&refusal(unsent));
    connection.linger().await;
}

/// What to send to a caller who has sent these first bytes.
pub(in crate::proxy) fn refusal(sent: &[u8]) -> Vec<u8> {
    let streams = streams_in(sent);
    let mut bytes = EMPTY_SETTINGS.to_vec();
    for stream in &streams {
        bytes.extend([&WHOLE_ANSWER[..], &stream.to_be_bytes(), STATUS_503].concat());
    }
    let last = streams.last().copied().unwrap_or(0);
    bytes.extend([&GOAWAY[..], &last.to_be_bytes(), &[0; 4]].concat());
    bytes
}

fn streams_in(mut sent: &[u8]) -> Vec<u32> {
    let mut frames = Frames::of_client();
    let heads = std::iter::from_fn(|| frames.next(&mut sent)).filter(|frame| frame.is_head());
    let mut streams: Vec<_> = heads.map(|head| head.stream).take(MAX_ANSWERS).collect();
    // Trailers are a second head on the same stream.
    streams.sort_unstable();
    streams.dedup();
    streams
}
