//! Finds the frames in an HTTP/2 byte stream, and reads no more of them than their headers.

const HEADER_BYTES: usize = 9;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;

/// The header of one frame.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub(super) length: usize,
    pub(super) stream: u32,
    kind: u8,
    flags: u8,
}

impl Frame {
    pub(super) fn is_data(self) -> bool {
        self.kind == DATA
    }

    /// Whether it begins a head, or trailers.
    pub(super) fn is_head(self) -> bool {
        self.kind == HEADERS
    }

    /// Whether further frames have the rest of that head.
    pub(super) fn is_continued(self) -> bool {
        self.is_head() && self.flags & END_HEADERS == 0
    }

    pub(super) fn is_reset(self) -> bool {
        self.kind == RST_STREAM
    }

    /// Whether its sender will send no more on the stream.
    pub(super) fn is_last(self) -> bool {
        self.is_reset() || (matches!(self.kind, DATA | HEADERS) && self.flags & END_STREAM != 0)
    }
}

/// A place in the bytes that one side sends.
#[derive(Default)]
pub(super) struct Frames {
    /// What is left of the frame whose header was found last.
    payload_left: usize,
    header: [u8; HEADER_BYTES],
    header_length: usize,
}

impl Frames {
    /// For a client, whose first frame follows a fixed preface.
    pub(super) fn of_client() -> Self {
        Self {
            payload_left: b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".len(),
            ..Self::default()
        }
    }

    /// Moves `bytes` on past the next frame's header, and returns that, or else to its end.
    pub(super) fn next(&mut self, bytes: &mut &[u8]) -> Option<Frame> {
        let skipped = self.payload_left.min(bytes.len());
        self.payload_left -= skipped;
        let rest = &bytes[skipped..];
        let (part, rest) = rest.split_at(rest.len().min(HEADER_BYTES - self.header_length));
        *bytes = rest;
        self.header[self.header_length..][..part.len()].copy_from_slice(part);
        self.header_length += part.len();
        if self.header_length < HEADER_BYTES {
            return None;
        }

        let [a, b, c, kind, flags, stream @ ..] = self.header;
        self.header_length = 0;
        self.payload_left = u32::from_be_bytes([0, a, b, c]) as usize;
        let stream = u32::from_be_bytes(stream) & !(1 << 31);
        Some(Frame {
            length: self.payload_left,
            stream,
            kind,
            flags,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proxy::h2::against_whole::check;

    #[test]
    fn every_frame_is_found_however_the_stream_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (count, mut bytes) = (random.usize(..8), Vec::new());
            for _ in 0..count {
                let length = [0, 1, 9, 300, 70_000][random.usize(..5)];
                bytes.extend(&u32::to_be_bytes(length)[1..]);
                bytes.extend([random.u8(..10), random.u8(..)]);
                bytes.extend(random.u32(..).to_be_bytes());
                bytes.resize(bytes.len() + length as usize, random.u8(..));
            }
            for piece in [random.usize(1..30), 4096] {
                assert_eq!(check(&bytes, piece), count);
            }
        }
    }

    #[test]
    fn a_clients_preface_is_no_frame() {
        let mut bytes: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x01\x05\0\0\0\x07";
        let frame = Frames::of_client().next(&mut bytes).unwrap();
        assert!(frame.is_head() && frame.is_last() && frame.stream == 7);
    }
}
