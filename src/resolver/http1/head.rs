//! What the resolver needs to know of a head, and the little that it changes in one.

use super::body::Framing;
use crate::resolver::reply::{Refusal, Reply, is_navigation};
use elasti_crds::rules::Rules;
use httparse::{Header, ParserConfig, Status};
use std::{io::Write, mem::MaybeUninit, net::IpAddr, ops::Range};

const MAX_BYTES: usize = 64 << 10;
const MAX_FIELDS: usize = 256;

#[derive(Debug)]
pub struct Request {
    pub length: usize,
    pub framing: Framing,
    pub keep_alive: bool,
    pub is_head: bool,
    pub is_connect: bool,
    pub navigation: bool,
    /// The answer of the probe rule that matches it.
    pub rule: Option<Box<Reply>>,
    /// Where the last `X-Forwarded-For` value ends.
    forwarded_for: Option<usize>,
    /// Where the `Host` value is, unless there is an `X-Forwarded-Host` already.
    host: Option<Range<usize>>,
}

#[derive(Debug)]
pub struct Response {
    pub length: usize,
    pub status: u16,
    pub framing: Framing,
    pub keep_alive: bool,
    /// Where the first `Connection` value is.
    connection: Option<Range<usize>>,
}

/// The fields that both kinds of head share.
#[derive(Default)]
struct Fields<'a> {
    length: Option<u64>,
    /// Whether the last transfer coding is chunked, if there is any.
    chunked: Option<bool>,
    close: bool,
    keep_alive: bool,
    connection: Option<&'a [u8]>,
}

impl<'a> Fields<'a> {
    /// Nothing means that the length is invalid or given two ways.
    fn read(headers: &[Header<'a>]) -> Option<Self> {
        let mut fields = Self::default();
        for Header { name, value } in headers {
            let mut items = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
            if name.eq_ignore_ascii_case("content-length") {
                let length = str::from_utf8(value)
                    .ok()
                    .filter(|it| !it.starts_with('+'))?
                    .trim()
                    .parse()
                    .ok()?;
                (*fields.length.get_or_insert(length) == length).then_some(())?;
            } else if name.eq_ignore_ascii_case("transfer-encoding") {
                fields.chunked = items
                    .next_back()
                    .map(|coding| coding.eq_ignore_ascii_case(b"chunked"));
            } else if name.eq_ignore_ascii_case("connection") {
                fields.connection.get_or_insert(value);
                for option in items {
                    fields.close |= option.eq_ignore_ascii_case(b"close");
                    fields.keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
                }
            }
        }
        Some(fields)
    }

    fn persists(&self, version: Option<u8>) -> bool {
        !self.close && (version == Some(1) || self.keep_alive)
    }
}

fn span(bytes: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - bytes.as_ptr().addr();
    start..start + part.len()
}

/// The length of a head, unless more of it is to come.
fn complete(parsed: httparse::Result<usize>, read: usize) -> Result<Option<usize>, Refusal> {
    match parsed {
        Ok(Status::Complete(length)) if length <= MAX_BYTES => Ok(Some(length)),
        Ok(Status::Partial) if read < MAX_BYTES => Ok(None),
        Ok(_) | Err(httparse::Error::TooManyHeaders) => Err(Refusal::HeadTooLarge),
        Err(_) => Err(Refusal::Malformed),
    }
}

/// Adds text before the blank line that ends a head, and returns the head's new length.
fn append(bytes: &mut Vec<u8>, length: usize, text: &[u8]) -> usize {
    let end = length
        - if bytes[..length].ends_with(b"\r\n") {
            2
        } else {
            1
        };
    replace(bytes, end..end, text);
    length + text.len()
}

fn replace(bytes: &mut Vec<u8>, range: Range<usize>, text: &[u8]) {
    let (start, removed) = (range.start, range.len());
    bytes.extend_from_slice(text);
    bytes[start..].rotate_right(text.len());
    bytes.drain(start + text.len()..start + text.len() + removed);
}

impl Request {
    /// Reads the head at the start of `bytes`, and finds the rule that answers it.
    pub fn parse(bytes: &[u8], rules: Option<&Rules>) -> Result<Option<Self>, Refusal> {
        let (mut request, mut storage) = (
            httparse::Request::new(&mut []),
            [const { MaybeUninit::uninit() }; MAX_FIELDS],
        );
        let Some(length) = complete(
            request.parse_with_uninit_headers(bytes, &mut storage),
            bytes.len(),
        )?
        else {
            return Ok(None);
        };
        let (method, fields) = (
            request.method.unwrap_or_default(),
            Fields::read(request.headers).ok_or(Refusal::Malformed)?,
        );
        let framing = match (fields.chunked, fields.length) {
            (None, length) => Framing::Length(length.unwrap_or(0)),
            (Some(true), None) if request.version == Some(1) => Framing::CHUNKED,
            _ => return Err(Refusal::Malformed),
        };
        let last = |name: &str| {
            request
                .headers
                .iter()
                .rfind(|it| it.name.eq_ignore_ascii_case(name))
                .map(|it| it.value)
        };
        let rule = rules.and_then(|rules| {
            let headers: Vec<_> = request
                .headers
                .iter()
                .map(|header| (header.name, header.value))
                .collect();
            rules
                .answer(method, request.path?, &headers)
                .map(|answer| Box::new(answer.into()))
        });
        let request = Self {
            length,
            framing,
            keep_alive: fields.persists(request.version),
            rule,
            is_head: method == "HEAD",
            is_connect: method == "CONNECT",
            navigation: is_navigation(method, last("sec-fetch-mode"), last("accept")),
            forwarded_for: last("x-forwarded-for")
                .filter(|value| !value.is_empty())
                .map(|value| span(bytes, value).end),
            host: last("host")
                .filter(|host| !host.is_empty() && last("x-forwarded-host").is_none())
                .map(|host| span(bytes, host)),
        };
        Ok(Some(request))
    }

    /// Adds the caller to `X-Forwarded-For`, and an `X-Forwarded-Host` if there is none. Returns the new length.
    pub fn forward(&self, bytes: &mut Vec<u8>, caller: IpAddr) -> usize {
        let (mut added, mut length) = (Vec::with_capacity(128), self.length);
        if let Some(host) = self.host.clone() {
            [b"X-Forwarded-Host: ", &bytes[host], b"\r\n"]
                .iter()
                .for_each(|part| added.extend_from_slice(part));
        }
        match self.forwarded_for {
            Some(end) => {
                let address = format!(", {caller}");
                replace(bytes, end..end, address.as_bytes());
                length += address.len();
            }
            None => drop(write!(added, "X-Forwarded-For: {caller}\r\n")),
        }
        append(bytes, length, &added)
    }
}

impl Response {
    /// Reads the head at the start of `bytes`. It is as lenient as clients are, since they get it unchanged.
    pub fn parse(bytes: &[u8], request: &Request) -> Result<Option<Self>, Refusal> {
        let (mut response, mut storage) = (
            httparse::Response::new(&mut []),
            [const { MaybeUninit::uninit() }; MAX_FIELDS],
        );
        let mut config = ParserConfig::default();
        config
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true);
        config
            .allow_multiple_spaces_in_response_status_delimiters(true)
            .ignore_invalid_headers_in_responses(true);
        let parsed = config.parse_response_with_uninit_headers(&mut response, bytes, &mut storage);
        let Some(length) = complete(parsed, bytes.len())? else {
            return Ok(None);
        };
        let (status, fields) = (
            response.code.unwrap_or_default(),
            Fields::read(response.headers).ok_or(Refusal::Malformed)?,
        );
        let framing = match (fields.chunked, fields.length) {
            _ if request.is_head || matches!(status, 100..200 | 204 | 304) => Framing::Length(0),
            (Some(true), _) => Framing::CHUNKED,
            (None, Some(length)) => Framing::Length(length),
            _ => Framing::UntilClose,
        };
        let keep_alive = fields.persists(response.version) && framing != Framing::UntilClose;
        let connection = fields
            .connection
            .filter(|value| !value.is_empty())
            .map(|value| span(bytes, value));
        Ok(Some(Self {
            length,
            status,
            framing,
            keep_alive,
            connection,
        }))
    }

    /// Makes it say `Connection: close`.
    pub fn close(&mut self, bytes: &mut Vec<u8>) {
        self.keep_alive = false;
        match self.connection.take() {
            Some(value) => {
                self.length = self.length + "close".len() - value.len();
                replace(bytes, value, b"close");
            }
            None => self.length = append(bytes, self.length, b"Connection: close\r\n"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(head: &str) -> Result<Request, Refusal> {
        Request::parse(head.as_bytes(), None).map(|parsed| parsed.unwrap())
    }

    #[test]
    fn a_request_whose_length_could_be_read_two_ways_is_refused() {
        for fields in [
            "Content-Length: 1\r\nContent-Length: 2",
            "Content-Length: +1",
            "Content-Length: 1, 1",
            "Content-Length: 1\r\nTransfer-Encoding: chunked",
            "Transfer-Encoding: chunked, gzip",
            "Transfer-Encoding : chunked",
        ] {
            assert_eq!(
                request(&format!("POST / HTTP/1.1\r\n{fields}\r\n\r\n")).unwrap_err(),
                Refusal::Malformed,
                "{fields}"
            );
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
                .forward(&mut bytes, [10, 0, 0, 1].into());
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
            let mut response = Response::parse(&bytes, &request("GET / HTTP/1.1\r\n\r\n").unwrap())
                .unwrap()
                .unwrap();
            response.close(&mut bytes);
            assert_eq!(
                bytes,
                b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\n\r\nx"
            );
            assert_eq!(response.length, bytes.len() - 1);
        }
    }
}
