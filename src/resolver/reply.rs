//! The answers that the resolver gives by itself.

use super::metrics;
use elasti_crds::rules::Answer;
use std::borrow::Cow;

/// Why a caller is not passed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Full,
    Timeout,
    /// The wake has already outlasted the timeout.
    Down,
    /// A browser is shown the waiting page.
    Page,
    Malformed,
    HeadTooLarge,
    HeadTooSlow,
    BadGateway,
}

/// An HTTP answer.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: Cow<'static, str>,
}

impl Refusal {
    /// Counts the refusal, and words it.
    pub fn reply(self) -> Reply {
        let (cause, status, body) = match self {
            Self::Full => (
                "overflow",
                503,
                "Too many callers are waiting for this service to start. Try again.\n",
            ),
            Self::Timeout => ("timeout", 504, "This service did not start in time.\n"),
            Self::Down => (
                "down",
                503,
                "This service has been failing to start. Its ElastiService says why.\n",
            ),
            Self::Page => ("", 503, include_str!("waiting.html")),
            Self::Malformed => (
                "bad_request",
                400,
                "The request's head is malformed, or its length is ambiguous.\n",
            ),
            Self::HeadTooLarge => (
                "bad_request",
                431,
                "The request's head is over 64 KiB or 256 fields.\n",
            ),
            Self::HeadTooSlow => (
                "bad_request",
                408,
                "The request's head took over 5 seconds to arrive.\n",
            ),
            Self::BadGateway => (
                "bad_gateway",
                502,
                "The service took the request, but gave no valid answer.\n",
            ),
        };
        let content_type = if self == Self::Page {
            "text/html; charset=utf-8"
        } else {
            "text/plain; charset=utf-8"
        };
        let mut headers = vec![
            ("content-type", content_type),
            ("cache-control", "no-store"),
        ];
        headers.extend((status == 503).then_some(("retry-after", "2")));
        if self != Self::Page {
            metrics::refused(cause);
        }
        Reply {
            status,
            headers,
            body: body.into(),
        }
    }
}

impl From<&Answer> for Reply {
    fn from(answer: &Answer) -> Self {
        let body = if answer.status == 204 {
            String::new()
        } else {
            answer.body.clone()
        };
        Self {
            status: answer.status,
            headers: vec![("content-type", answer.content_type)],
            body: body.into(),
        }
    }
}

/// Whether a request is a browser's navigation. Browsers send `Sec-Fetch-Mode` only to secure origins.
pub fn is_navigation(method: &str, fetch_mode: Option<&[u8]>, accept: Option<&[u8]>) -> bool {
    method == "GET"
        && fetch_mode.map_or(
            accept.is_some_and(|accept| accept.starts_with(b"text/html")),
            |mode| mode == b"navigate",
        )
}
