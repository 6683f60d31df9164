//! The header of the PROXY protocol, which a load balancer puts before all that its caller sends.

const V1_SIGNATURE: &[u8] = b"PROXY ";
/// The longest header of version 1, which is one line of text.
const V1_MAX_BYTES: usize = 107;
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
/// A header of version 2 begins with this many bytes. The last two give the length of the rest.
const V2_FIXED_BYTES: usize = 16;

/// What a connection's first bytes say.
#[derive(Debug, PartialEq)]
pub(super) enum Preamble {
    Absent,
    /// More bytes are needed.
    Incomplete,
    Length(usize),
}

pub(super) fn find(start: &[u8]) -> Preamble {
    let length = if start.starts_with(V1_SIGNATURE) {
        let line = &start[..start.len().min(V1_MAX_BYTES)];
        match line.windows(2).position(|pair| pair == b"\r\n") {
            None if line.len() == V1_MAX_BYTES => return Preamble::Absent,
            end => end.map(|end| end + 2),
        }
    } else if start.starts_with(V2_SIGNATURE) {
        let fixed = start.first_chunk::<V2_FIXED_BYTES>();
        fixed.map(|[.., high, low]| V2_FIXED_BYTES + usize::from(u16::from_be_bytes([*high, *low])))
    } else if V1_SIGNATURE.starts_with(start) || V2_SIGNATURE.starts_with(start) {
        None
    } else {
        return Preamble::Absent;
    };
    length
        .filter(|length| *length <= start.len())
        .map_or(Preamble::Incomplete, Preamble::Length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_found_only_once_it_has_all_arrived() {
        let v2 = [V2_SIGNATURE, b"\x21\x11\0\x0c", &[7; 12]].concat();
        for header in [&b"PROXY TCP4 192.0.2.1 192.0.2.2 5 80\r\n"[..], &v2] {
            for cut in 0..header.len() {
                assert_eq!(find(&header[..cut]), Preamble::Incomplete, "{cut}");
            }
            let with_request = [header, b"GET"].concat();
            assert_eq!(find(&with_request), Preamble::Length(header.len()));
        }
        for other in [
            &b"PROPFIND"[..],
            b"\r\nGET",
            &[V1_SIGNATURE, &[b'a'; 200]].concat(),
        ] {
            assert_eq!(find(other), Preamble::Absent);
        }
    }
}
