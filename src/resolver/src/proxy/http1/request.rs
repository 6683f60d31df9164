//! A request whose head has arrived, and what the resolver makes of it.

use super::head::{HeadError, RequestHead, RequestLine, last_value};
use crate::{
    hold::{
        buffers::Traffic,
        port::{Client, Port},
        refusal::Refusal,
    },
    proxy::{buffer::HEAD_READ_BYTES, own_answer::own_answer, reply::Reply, try_again::client_of},
};
use elasti_crds::report::RequestSummary;

pub(super) struct Request {
    pub(super) head: RequestHead,
    pub(super) client: Client,
    /// What the operator is told, if this may be the request that wakes the workload.
    pub(super) summary: Option<Box<RequestSummary>>,
    /// Our own answer, if it is not for the pod.
    pub(super) own_reply: Option<Box<Reply>>,
}

impl Request {
    /// Reads the head at the start of `bytes`, unless more of it is to come.
    pub(super) fn parse(bytes: &[u8], port: &Port) -> Result<Option<Self>, Refusal> {
        let parsed = RequestHead::parse(bytes, |head, RequestLine { method, target }, headers| {
            let fields = headers.iter().map(|header| (header.name, header.value));
            let header = |name: &str| last_value(headers, name);
            let summary = || Box::new(RequestSummary::new(method, target, header("user-agent")));
            Self {
                head,
                client: client_of(method, header),
                summary: port.wants_waker().then(summary),
                own_reply: own_answer(port, method, target, fields).map(Box::new),
            }
        });
        match parsed {
            Ok(Some(request)) if request.has_arrived(bytes).is_none() => Err(Refusal::Malformed),
            Ok(request) => Ok(request),
            Err(HeadError::Malformed) => Err(Refusal::Malformed),
            Err(HeadError::TooLarge) => Err(Refusal::HeadTooLarge),
        }
    }

    /// Whether all of its body is in `unsent`, which begins with its head. There is no answer if
    /// the body's framing is broken.
    pub(super) fn has_arrived(&self, unsent: &[u8]) -> Option<bool> {
        let mut framing = self.head.framing;
        framing.advance(&unsent[self.head.length..]).ok()?;
        Some(framing.is_done())
    }

    /// What forwarding it has to carry. `unsent` begins with its head.
    pub(super) fn traffic(&self, unsent: &[u8]) -> Traffic {
        let is_small = unsent.len() < HEAD_READ_BYTES && self.has_arrived(unsent) == Some(true);
        if is_small && !self.head.may_upgrade {
            Traffic::Download
        } else {
            Traffic::BothWays
        }
    }
}
