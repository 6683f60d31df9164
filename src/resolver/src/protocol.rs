//! Which protocol a connection speaks, by its first bytes.

const H2_PREFACE: &[u8] = b"PRI * HTTP/2.0";
/// The most bytes that are read to tell the protocols apart.
const MAX_SNIFFED: usize = 16 << 10;

/// How a connection is proxied.
#[derive(Debug, PartialEq)]
pub(crate) enum Protocol {
    Http1,
    H2,
    /// As bytes that are not looked at.
    Tcp,
}

/// What a connection's first bytes say, unless more are needed.
pub(crate) fn sniff(start: &[u8]) -> Option<Protocol> {
    if start.starts_with(H2_PREFACE) {
        return Some(Protocol::H2);
    }
    if H2_PREFACE.starts_with(start) {
        return None;
    }

    // It has no room for headers, so it stops after the request line.
    let mut request = httparse::Request::new(&mut []);
    let could_be_http = request.parse(start).is_ok();
    let has_read_enough = start.len() > MAX_SNIFFED;
    let has_endless_target = has_read_enough && request.method.is_some() && request.path.is_none();
    if request.version.is_some() || has_endless_target {
        Some(Protocol::Http1)
    } else if could_be_http && !has_read_enough {
        None
    } else {
        Some(Protocol::Tcp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_bytes_tell_the_protocols_apart() {
        for (start, protocol) in [
            (
                &b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"[..],
                Some(Protocol::Http1),
            ),
            (b"PROPFIND /a HTTP/1.0\r\n", Some(Protocol::Http1)),
            (b"PRI * HTTP/2.0\r\n\r\nSM", Some(Protocol::H2)),
            (b"PRI * HTTP/2.", None),
            (b"GET /a-long-pa", None),
            (b"get key\r\n", Some(Protocol::Tcp)),
            (b"*1\r\n$4\r\nPING\r\n", Some(Protocol::Tcp)),
            (b"\x16\x03\x01", Some(Protocol::Tcp)),
            (b"OPTIONS * RTSP/1.0\r\n", Some(Protocol::Tcp)),
        ] {
            assert_eq!(sniff(start), protocol, "{}", start.escape_ascii());
        }
    }
}
