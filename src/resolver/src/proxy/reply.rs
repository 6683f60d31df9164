//! The HTTP answers that the resolver gives by itself.

use super::{
    try_again,
    waiting_page::{self, Progress},
};
use crate::{
    hold::{
        port::{Client, Port},
        refusal::Refusal,
    },
    metrics,
};
use elasti_crds::rules::Answer;
use hyper::StatusCode;
use std::{borrow::Cow, io::Write, time::SystemTime};

/// A header's name and value.
type Header = (&'static str, Cow<'static, str>);

pub(super) const fn header(name: &'static str, value: &'static str) -> Header {
    (name, Cow::Borrowed(value))
}

pub(super) const NO_STORE: Header = header("cache-control", "no-store");
const RETRY_SOON: Header = header("retry-after", "2");
const PLAIN_TEXT: [Header; 2] = [
    header("content-type", "text/plain; charset=utf-8"),
    NO_STORE,
];

#[derive(Debug)]
pub(super) struct Reply {
    pub(super) status: u16,
    pub(super) headers: Vec<Header>,
    pub(super) body: Cow<'static, str>,
}

/// What an HTTP/1 reply depends on in its request.
#[derive(Clone, Copy, Default)]
pub(super) struct Http1Options {
    pub(super) keep_alive: bool,
    /// The request's method was HEAD.
    pub(super) omit_body: bool,
}

impl Reply {
    /// Counts a refusal, and words it in plain text.
    pub(super) fn refusing(refusal: Refusal, port: &Port) -> Self {
        Self::refusing_held(refusal, port, Client::Http)
    }

    /// The same for a request that has waited for a pod, and may prefer another form.
    pub(super) fn refusing_held(refusal: Refusal, port: &Port, client: Client) -> Self {
        metrics::count_refusal(refusal);
        let (status, body) = match refusal {
            Refusal::Full => (
                503,
                "Too many callers are waiting for this service to start. Try again.\n",
            ),
            Refusal::Timeout => (504, "This service did not start in time.\n"),
            Refusal::Starting | Refusal::Down => return try_again::reply(&port.settings(), client),
            Refusal::TurnedOff => (503, "This service has been turned off.\n"),
            Refusal::Member => (
                503,
                "This service is asleep, and its own application does not wake it.\n",
            ),
            Refusal::ForgottenTab => (503, "This service is asleep. Reload the page to wake it.\n"),
            Refusal::WaitingPage => return Self::waiting_page(port),
            Refusal::Malformed => (
                400,
                "The request's head is malformed, or its length is ambiguous.\n",
            ),
            Refusal::HeadTooLarge => (431, "The request's head is over 64 KiB or 256 fields.\n"),
            Refusal::HeadTooSlow => (408, "The request's head took over 5 seconds to arrive.\n"),
            Refusal::BadGateway => (
                502,
                "The service took the request, but gave no valid answer.\n",
            ),
        };

        let mut headers = Vec::from(PLAIN_TEXT);
        if status == 503 {
            headers.push(RETRY_SOON);
        }
        Self {
            status,
            headers,
            body: body.into(),
        }
    }

    fn waiting_page(port: &Port) -> Self {
        let settings = port.settings();
        let progress = Progress::of(&settings);
        Self {
            status: 503,
            headers: vec![
                header("content-type", "text/html; charset=utf-8"),
                NO_STORE,
                RETRY_SOON,
                (waiting_page::HEADER, progress.to_string().into()),
            ],
            body: waiting_page::html(&settings, &progress).into(),
        }
    }

    /// The answer of a probe rule.
    pub(super) fn from_rule(answer: &Answer) -> Self {
        let body = if answer.status == 204 {
            String::new()
        } else {
            answer.body.clone()
        };
        Self {
            status: answer.status,
            headers: vec![header("content-type", answer.content_type)],
            body: body.into(),
        }
    }

    /// The answer to a scrape.
    pub(super) fn no_samples() -> Self {
        Self {
            status: 200,
            headers: vec![header(
                "content-type",
                "text/plain; version=0.0.4; charset=utf-8",
            )],
            body: "".into(),
        }
    }

    /// The answer to an uptime monitor or a load balancer.
    pub(super) fn for_monitors() -> Self {
        Self {
            status: 200,
            headers: PLAIN_TEXT.into(),
            body: "OK. This service sleeps while it is idle, and monitors do not wake it.\n".into(),
        }
    }

    /// The answer to a request for `/robots.txt`.
    pub(super) fn no_crawling() -> Self {
        Self {
            status: 200,
            headers: PLAIN_TEXT.into(),
            body: "User-agent: *\nDisallow: /\n".into(),
        }
    }

    /// The answer to a crawler or a link preview.
    pub(super) fn asleep_for_bots() -> Self {
        Self {
            status: 503,
            headers: [&PLAIN_TEXT[..], &[header("retry-after", "3600")]].concat(),
            body: "This service is asleep, and is not woken for crawlers or link previews.\n"
                .into(),
        }
    }

    /// The reply as it goes on the wire in HTTP/1.1.
    pub(super) fn to_http1(&self, options: Http1Options) -> Vec<u8> {
        let phrase = StatusCode::from_u16(self.status)
            .ok()
            .and_then(|status| status.canonical_reason());
        let mut bytes = format!(
            "HTTP/1.1 {} {}\r\n",
            self.status,
            phrase.unwrap_or_default()
        )
        .into_bytes();

        // Writing to a Vec cannot fail.
        let connection = header(
            "connection",
            if options.keep_alive {
                "keep-alive"
            } else {
                "close"
            },
        );
        for (name, value) in self.headers.iter().chain([&connection]) {
            let _ = write!(bytes, "{name}: {value}\r\n");
        }
        let _ = write!(bytes, "date: {}\r\n", date());
        if self.status != 204 {
            let _ = write!(bytes, "content-length: {}\r\n", self.body.len());
        }
        let _ = write!(
            bytes,
            "\r\n{}",
            if options.omit_body { "" } else { &self.body }
        );
        bytes
    }
}

/// The value of a reply's `Date` header.
pub(super) fn date() -> String {
    httpdate::fmt_http_date(SystemTime::now())
}
