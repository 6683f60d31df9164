//! Checks the frame reader, which takes a stream in pieces, against a plain reading of the whole
//! stream. The unit tests and the fuzz target both use this.

use super::frames::Frames;

/// A frame's length and stream, and whether it is data, a head, continued, a reset, and the last.
type Summary = (usize, u32, [bool; 5]);

/// Gives `bytes` to the reader in pieces of `piece` bytes, and returns how many frames it has found.
pub(super) fn check(bytes: &[u8], piece: usize) -> usize {
    let (mut reader, mut found) = (Frames::default(), Vec::new());
    for mut piece in bytes.chunks(piece) {
        while let Some(frame) = reader.next(&mut piece) {
            let marks = [
                frame.is_data(),
                frame.is_head(),
                frame.is_continued(),
                frame.is_reset(),
                frame.is_last(),
            ];
            found.push((frame.length, frame.stream, marks));
        }
        assert!(piece.is_empty(), "some bytes were left unread");
    }
    assert_eq!(found, read_whole(bytes));
    found.len()
}

/// The layout and the numbers are those of RFC 9113, sections 4.1 and 6.
fn read_whole(mut bytes: &[u8]) -> Vec<Summary> {
    let number = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(0, |sum, byte| sum * 256 + u32::from(*byte))
    };
    let mut frames = Vec::new();
    while let Some((header, rest)) = bytes.split_at_checked(9) {
        let (length, kind, flags) = (number(&header[..3]) as usize, header[3], header[4]);
        let (is_data, is_head, is_reset) = (kind == 0, kind == 1, kind == 3);
        let is_last = is_reset || (kind <= 1 && flags & 1 != 0);
        let marks = [
            is_data,
            is_head,
            is_head && flags & 4 == 0,
            is_reset,
            is_last,
        ];
        frames.push((length, number(&header[5..]) % (1 << 31), marks));
        bytes = rest.get(length..).unwrap_or_default();
    }
    frames
}
