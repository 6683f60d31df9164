//! What the resolver needs to know of a request's or a response's head, and the little that it
//! changes in one.

use super::body::Framing;
use httparse::{Header, ParserConfig, Status};
use std::{io::Write, mem::MaybeUninit, net::IpAddr, ops::Range};

const MAX_BYTES: usize = 64 << 10;
const MAX_FIELDS: usize = 256;
/// httparse gives the version as the digit after `HTTP/1.`.
const HTTP_1_1: Option<u8> = Some(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HeadError {
    /// The head is not HTTP, or the length of its body could be read in two ways.
    Malformed,
    TooLarge,
}

#[derive(Debug)]
pub(super) struct RequestHead {
    /// The head's length in bytes.
    pub(super) length: usize,
    pub(super) framing: Framing,
    pub(super) keep_alive: bool,
    /// The request's method is HEAD.
    pub(super) is_head: bool,
    is_connect: bool,
    /// The request's answer may turn the connection into a tunnel.
    pub(super) may_upgrade: bool,
    /// Where the last `X-Forwarded-For` value ends.
    forwarded_for_end: Option<usize>,
    /// Where the `Host` value is, unless there is an `X-Forwarded-Host` already.
    host_to_forward: Option<Range<usize>>,
}

pub(super) struct RequestLine<'a> {
    pub(super) method: &'a str,
    pub(super) target: &'a str,
}

impl RequestHead {
    /// Reads the head at the start of `bytes`, unless more of it is to come.
    ///
    /// The parsed headers are on the stack, so they are lent to `inspect` and not returned.
    pub(super) fn parse<T>(
        bytes: &[u8],
        inspect: impl FnOnce(Self, RequestLine, &[Header]) -> T,
    ) -> Result<Option<T>, HeadError> {
        let mut storage = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let mut request = httparse::Request::new(&mut []);
        let parsed = request.parse_with_uninit_headers(bytes, &mut storage);
        let Some(length) = head_length(parsed, bytes.len())? else {
            return Ok(None);
        };

        let fields = FramingFields::read(request.headers);
        let framing = match (fields.last_coding, fields.content_length) {
            (None, None) => Framing::Length(0),
            (None, Some(length)) => Framing::Length(length?),
            (Some(Coding::Chunked), None) if request.version == HTTP_1_1 => Framing::CHUNKED,
            _ => return Err(HeadError::Malformed),
        };

        let line = RequestLine {
            method: request.method.unwrap_or_default(),
            target: request.path.unwrap_or_default(),
        };
        let position = |name| position_in(bytes, last_value(request.headers, name)?);
        let head = Self {
            length,
            framing,
            keep_alive: fields.keeps_alive(request.version),
            is_head: line.method == "HEAD",
            is_connect: line.method == "CONNECT",
            may_upgrade: line.method == "CONNECT"
                || last_value(request.headers, "upgrade").is_some(),
            forwarded_for_end: position("x-forwarded-for").map(|value| value.end),
            host_to_forward: position("host")
                .filter(|_| last_value(request.headers, "x-forwarded-host").is_none()),
        };
        Ok(Some(inspect(head, line, request.headers)))
    }

    /// Adds the caller to `X-Forwarded-For`, and an `X-Forwarded-Host` if there is none. `bytes`
    /// begins with this head. Returns its new length.
    pub(super) fn add_forwarding_headers(&self, bytes: &mut Vec<u8>, caller: IpAddr) -> usize {
        let mut length = self.length;
        let mut new_lines = Vec::with_capacity(128);
        if let Some(host) = self.host_to_forward.clone() {
            for part in [b"X-Forwarded-Host: ", &bytes[host], b"\r\n"] {
                new_lines.extend_from_slice(part);
            }
        }

        if let Some(end) = self.forwarded_for_end {
            let entry = format!(", {caller}");
            replace(bytes, end..end, entry.as_bytes());
            length += entry.len();
        } else {
            // Writing to a Vec cannot fail.
            let _ = write!(new_lines, "X-Forwarded-For: {caller}\r\n");
        }
        append_lines(bytes, length, &new_lines)
    }
}

#[derive(Debug)]
pub(super) struct ResponseHead {
    /// The head's length in bytes.
    pub(super) length: usize,
    pub(super) status: u16,
    pub(super) framing: Framing,
    pub(super) keep_alive: bool,
    /// Where the first `Connection` value is.
    connection: Option<Range<usize>>,
}

impl ResponseHead {
    /// Reads the head at the start of `bytes`, unless more of it is to come. It is as lenient as
    /// clients are, since they get it unchanged.
    pub(super) fn parse(bytes: &[u8], request: &RequestHead) -> Result<Option<Self>, HeadError> {
        let mut storage = [const { MaybeUninit::uninit() }; MAX_FIELDS];
        let mut response = httparse::Response::new(&mut []);
        let parsed = ParserConfig::default()
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .ignore_invalid_headers_in_responses(true)
            .parse_response_with_uninit_headers(&mut response, bytes, &mut storage);
        let Some(length) = head_length(parsed, bytes.len())? else {
            return Ok(None);
        };

        let status = response.code.unwrap_or_default();
        let fields = FramingFields::read(response.headers);
        let has_no_body = request.is_head
            || matches!(status, 100..200 | 204 | 304)
            || opens_tunnel(status, request);
        // Clients ignore an invalid length unless they need it.
        let framing = match (fields.last_coding, fields.content_length) {
            _ if has_no_body => Framing::Length(0),
            (Some(Coding::Chunked), _) => Framing::CHUNKED,
            (None, Some(length)) => Framing::Length(length?),
            _ => Framing::UntilClose,
        };
        Ok(Some(Self {
            length,
            status,
            framing,
            keep_alive: fields.keeps_alive(response.version) && framing != Framing::UntilClose,
            connection: fields
                .connection
                .and_then(|value| position_in(bytes, value)),
        }))
    }

    /// Whether the connection stops being HTTP after this head.
    pub(super) fn opens_tunnel(&self, request: &RequestHead) -> bool {
        opens_tunnel(self.status, request)
    }

    /// Makes it say `Connection: close`. `bytes` begins with this head.
    pub(super) fn set_connection_close(&mut self, bytes: &mut Vec<u8>) {
        self.keep_alive = false;
        match self.connection.take() {
            Some(value) => {
                self.length = self.length + "close".len() - value.len();
                replace(bytes, value, b"close");
            }
            None => self.length = append_lines(bytes, self.length, b"Connection: close\r\n"),
        }
    }
}

fn opens_tunnel(status: u16, request: &RequestHead) -> bool {
    status == 101 || (request.is_connect && matches!(status, 200..300))
}

/// The headers that say where a message ends, and whether another may follow.
#[derive(Default)]
struct FramingFields<'a> {
    /// It is an error unless every value given is the same number.
    content_length: Option<Result<u64, HeadError>>,
    /// The last item of `Transfer-Encoding`.
    last_coding: Option<Coding>,
    /// The first `Connection` value.
    connection: Option<&'a [u8]>,
    says_close: bool,
    says_keep_alive: bool,
}

#[derive(Clone, Copy)]
enum Coding {
    Chunked,
    Other,
}

impl<'a> FramingFields<'a> {
    fn read(headers: &[Header<'a>]) -> Self {
        let mut fields = Self::default();
        for Header { name, value } in headers {
            let mut items = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            if name.eq_ignore_ascii_case("content-length") {
                for length in items.map(parse_length) {
                    let agrees = fields
                        .content_length
                        .is_none_or(|earlier| earlier == length);
                    fields.content_length = Some(if agrees {
                        length
                    } else {
                        Err(HeadError::Malformed)
                    });
                }
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                let is_chunked = items
                    .next_back()
                    .is_some_and(|last| last.eq_ignore_ascii_case(b"chunked"));
                fields.last_coding = Some(if is_chunked {
                    Coding::Chunked
                } else {
                    Coding::Other
                });
            } else if name.eq_ignore_ascii_case("connection") {
                fields.connection.get_or_insert(value);
                for option in items {
                    fields.says_close |= option.eq_ignore_ascii_case(b"close");
                    fields.says_keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
                }
            }
        }
        fields
    }

    fn keeps_alive(&self, version: Option<u8>) -> bool {
        !self.says_close && (version == HTTP_1_1 || self.says_keep_alive)
    }
}

fn parse_length(digits: &[u8]) -> Result<u64, HeadError> {
    // Rust would read "+1" as a number, and HTTP does not.
    str::from_utf8(digits)
        .ok()
        .filter(|text| !text.starts_with('+'))
        .and_then(|text| text.parse().ok())
        .ok_or(HeadError::Malformed)
}

/// The value of the last header that has this name.
pub(super) fn last_value<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a [u8]> {
    let header = headers
        .iter()
        .rfind(|header| header.name.eq_ignore_ascii_case(name))?;
    Some(header.value)
}

/// Where a parsed value is in the bytes that it was parsed from, unless it is empty.
fn position_in(bytes: &[u8], value: &[u8]) -> Option<Range<usize>> {
    let start = bytes.element_offset(value.first()?)?;
    Some(start..start + value.len())
}

/// The length of a head, unless more of it is to come. `read` is how much has arrived.
fn head_length(parsed: httparse::Result<usize>, read: usize) -> Result<Option<usize>, HeadError> {
    match parsed {
        Ok(Status::Complete(length)) if length <= MAX_BYTES => Ok(Some(length)),
        Ok(Status::Partial) if read < MAX_BYTES => Ok(None),
        Ok(_) | Err(httparse::Error::TooManyHeaders) => Err(HeadError::TooLarge),
        Err(_) => Err(HeadError::Malformed),
    }
}

/// Adds lines before the blank line that ends a head, and returns the head's new length.
fn append_lines(bytes: &mut Vec<u8>, head_length: usize, lines: &[u8]) -> usize {
    let blank_line = if bytes[..head_length].ends_with(b"\r\n") {
        2
    } else {
        1
    };
    let end = head_length - blank_line;
    replace(bytes, end..end, lines);
    head_length + lines.len()
}

/// Like `Vec::splice`, but it moves the bytes in blocks and not one by one.
fn replace(bytes: &mut Vec<u8>, range: Range<usize>, text: &[u8]) {
    bytes.reserve_exact(text.len());
    bytes.extend_from_slice(text);
    bytes[range.start..].rotate_right(text.len());
    bytes.drain(range.start + text.len()..range.end + text.len());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(head: &str) -> Result<RequestHead, HeadError> {
        RequestHead::parse(head.as_bytes(), |head, _, _| head).map(|parsed| parsed.unwrap())
    }

    #[test]
    fn a_request_whose_length_could_be_read_two_ways_is_refused() {
        for fields in [
            "Content-Length: 1\r\nContent-Length: 2",
            "Content-Length: +1",
            "Content-Length: 1\u{a0}",
            "Content-Length: 1, 2",
            "Content-Length: 1\r\nTransfer-Encoding: chunked",
            "Transfer-Encoding: chunked, gzip",
            "Transfer-Encoding : chunked",
        ] {
            assert_eq!(
                request(&format!("POST / HTTP/1.1\r\n{fields}\r\n\r\n")).unwrap_err(),
                HeadError::Malformed,
                "{fields}"
            );
        }
    }

    #[test]
    fn a_response_is_refused_only_if_a_client_could_not_find_its_end() {
        let get = request("GET / HTTP/1.1\r\n\r\n").unwrap();
        for (head, expected) in [
            ("200\r\nContent-Length: 3, 3", Ok(Framing::Length(3))),
            ("304\r\nContent-Length: -1", Ok(Framing::Length(0))),
            (
                "200\r\nContent-Length:\r\nTransfer-Encoding: chunked",
                Ok(Framing::CHUNKED),
            ),
            ("200\r\nContent-Length: 3, 4, 4", Err(HeadError::Malformed)),
        ] {
            let parsed = ResponseHead::parse(format!("HTTP/1.1 {head}\r\n\r\n").as_bytes(), &get);
            assert_eq!(parsed.map(|head| head.unwrap().framing), expected, "{head}");
        }
    }

    #[test]
    fn forwarding_adds_to_a_head_and_replaces_nothing() {
        for (before, after) in [
            (
                "Host: a\r\n",
                "Host: a\r\nX-Forwarded-Host: a\r\nX-Forwarded-For: 10.0.0.1\r\n",
            ),
            (
                "x-forwarded-for: b\r\nHost: a\r\nX-FORWARDED-HOST: c\r\n",
                "x-forwarded-for: b, 10.0.0.1\r\nHost: a\r\nX-FORWARDED-HOST: c\r\n",
            ),
        ] {
            let [before, after] =
                [before, after].map(|fields| format!("GET / HTTP/1.1\r\n{fields}\r\nnext"));
            let mut bytes = before.clone().into_bytes();
            let length = request(&before)
                .unwrap()
                .add_forwarding_headers(&mut bytes, [10, 0, 0, 1].into());
            assert_eq!(
                (str::from_utf8(&bytes).unwrap(), &bytes[length..]),
                (after.as_str(), &b"next"[..])
            );
        }
    }

    #[test]
    fn closing_replaces_a_keep_alive() {
        for fields in ["Connection: keep-alive\r\n", ""] {
            let mut bytes =
                format!("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n{fields}\r\nx").into_bytes();
            let mut response =
                ResponseHead::parse(&bytes, &request("GET / HTTP/1.1\r\n\r\n").unwrap())
                    .unwrap()
                    .unwrap();
            response.set_connection_close(&mut bytes);
            assert_eq!(
                bytes,
                b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\n\r\nx"
            );
            assert_eq!(response.length, bytes.len() - 1);
        }
    }
}
