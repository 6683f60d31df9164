//! Finds where a body ends, without changing it: chunk sizes, extensions and trailers all pass as they came.

use std::io;

/// What is left of a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked(Chunk),
    UntilClose,
}

/// The place in a chunked body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chunk {
    /// In a size, with its value so far.
    Size(Option<u64>),
    /// In the rest of a size's line.
    Extension(u64),
    Data(u64),
    AfterData,
    /// In a trailer's line, with whether it is blank so far.
    Trailer(bool),
}

impl Framing {
    pub const CHUNKED: Self = Self::Chunked(Chunk::Size(None));

    pub fn done(self) -> bool {
        self == Self::Length(0)
    }

    /// Moves past those of `bytes` that belong to the body, and returns how many do.
    pub fn advance(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut used = 0;
        while used < bytes.len() && !self.done() {
            let mut skip = |left: u64| {
                let length = left.min((bytes.len() - used) as u64);
                used += length as usize;
                left - length
            };
            *self = match *self {
                Self::UntilClose => return Ok(bytes.len()),
                Self::Length(left) => Self::Length(skip(left)),
                Self::Chunked(Chunk::Data(left)) => Self::Chunked(match skip(left) {
                    0 => Chunk::AfterData,
                    left => Chunk::Data(left),
                }),
                Self::Chunked(chunk) => {
                    used += 1;
                    chunk
                        .after(bytes[used - 1])
                        .ok_or(io::ErrorKind::InvalidData)?
                }
            };
        }
        Ok(used)
    }
}

impl Chunk {
    fn after(self, byte: u8) -> Option<Framing> {
        Some(Framing::Chunked(match (self, byte) {
            (Self::Size(Some(0)) | Self::Extension(0), b'\n') => Self::Trailer(true),
            (Self::Size(Some(size)) | Self::Extension(size), b'\n') => Self::Data(size),
            (Self::Size(Some(size)), b'\r' | b';' | b' ' | b'\t') | (Self::Extension(size), _) => {
                Self::Extension(size)
            }
            (Self::Size(size), _) => Self::Size(Some(
                size.unwrap_or(0).checked_mul(16)? + u64::from(char::from(byte).to_digit(16)?),
            )),
            (Self::AfterData | Self::Trailer(_), b'\r') => self,
            (Self::AfterData, b'\n') => Self::Size(None),
            (Self::Trailer(true), b'\n') => return Some(Framing::Length(0)),
            (Self::Trailer(_), _) => Self::Trailer(byte == b'\n'),
            (Self::AfterData | Self::Data(_), _) => return None,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_chunked_body_ends_where_it_ends_however_it_is_split(
            chunks in vec(vec(any::<u8>(), 1..40), 0..5),
            trailer: bool,
            piece in 1..50_usize,
        ) {
            let mut body = Vec::new();
            for chunk in chunks {
                body.extend([format!("{:X};a=b\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat());
            }
            body.extend(if trailer { &b"0\r\nSum: 1\r\n\r\n"[..] } else { b"0\r\n\r\n" });
            let (stream, mut framing) = ([&body, &b"GET / HTTP/1.1\r\n\r\n"[..]].concat(), Framing::CHUNKED);
            let used: usize = stream.chunks(piece).map(|piece| framing.advance(piece).unwrap()).sum();
            prop_assert_eq!((used, framing.done()), (body.len(), true));
        }
    }

    #[test]
    fn a_broken_chunk_is_an_error() {
        for body in [
            "\r\n",
            "x\r\n",
            "-1\r\n",
            "1\r\nab",
            "10000000000000000\r\n",
        ] {
            assert!(
                { Framing::CHUNKED }.advance(body.as_bytes()).is_err(),
                "{body:?}"
            );
        }
    }
}
