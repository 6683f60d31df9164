//! What a resolver tells the operator: one [`Beat`] of JSON per line, in answer to `GET /state`.
//!
//! It reports state, not events, so a new listener is up to date on connecting. Operators and
//! resolvers of different releases meet during an upgrade: add fields, with defaults, and change
//! none.

use crate::rules::without_origin;
use serde::{Deserialize, Serialize};
use std::{net::IpAddr, time::Duration};

/// The longest pause between two lines.
pub const BEAT: Duration = Duration::from_millis(500);
/// The most services in one line.
pub const SERVICES_PER_BEAT: usize = 200;

/// The most addresses that are listed for one ElastiService.
pub const MAX_SOURCES: usize = 32;

/// One line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Beat {
    /// Every service has been reported at least once.
    pub complete: bool,
    /// The resolver is shutting down, and should be taken out of the slices.
    pub draining: bool,
    /// The resolver works, but is holding back its readiness so that KubeElasti's resolvers are
    /// kept.
    pub taking_over: bool,
    /// Services that have changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<Report>,
}

/// One ElastiService, as one resolver sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    /// The ElastiService's namespace.
    pub namespace: String,
    /// The ElastiService's name.
    pub name: String,
    /// The ports listened on for it. With none, and nothing held or open, it can be forgotten.
    pub ports: Vec<u16>,
    /// Callers waiting for a pod.
    pub held: u32,
    /// Requests and tunnels being forwarded.
    pub open: u32,
    /// One of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Caller>,
    /// A caller who has found it asleep, while any is held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waker: Option<Box<Waker>>,
    /// Whether any caller has a connection, even one with nothing in flight.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_connections: bool,
    /// Milliseconds since the last activity, if there has been any.
    pub idle_millis: Option<u64>,
    /// While Settling: whether its ready pods could be reached, once that is known.
    pub reachable: Option<bool>,
    /// There is no room for its probe rules, so a health check would wake the workload.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rules_skipped: bool,
    /// Its callers since it last fell asleep, by address. The totals include them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sources: Option<Vec<Source>>,
    /// Beside `sources`: milliseconds since the last activity of any caller who is not among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub others_idle_millis: Option<u64>,
}

impl Report {
    /// Adds one Service's sources. Of those that there is then no room for, only the time is kept.
    pub fn add_sources(&mut self, sources: Vec<Source>) {
        let listed = self.sources.get_or_insert_default();
        for source in sources {
            let has_room = listed.len() < MAX_SOURCES;
            let mut known = listed.iter_mut();
            if let Some(known) = known.find(|known| known.address == source.address) {
                known.held += source.held;
                known.open += source.open;
                known.idle_millis = known.idle_millis.min(source.idle_millis);
            } else if has_room {
                listed.push(source);
            } else {
                let others = self.others_idle_millis.get_or_insert(u64::MAX);
                *others = source.idle_millis.min(*others);
            }
        }
    }
}

/// The callers from one address.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The address.
    pub address: IpAddr,
    /// How many are waiting for a pod.
    pub held: u32,
    /// How many are being forwarded.
    pub open: u32,
    /// Milliseconds since one came, or carried data.
    pub idle_millis: u64,
}

/// Where a connection comes from, and what it goes to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    /// The caller's address.
    pub address: IpAddr,
    /// The number of the Service port.
    pub port: u16,
}

/// A caller who has asked for a wake.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waker {
    /// Who called which port.
    pub caller: Caller,
    /// The caller's request, if it speaks plain HTTP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<RequestSummary>,
}

/// What is told of an HTTP request. It is short, and is all printable ASCII.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestSummary {
    /// The method and the path.
    pub line: String,
    /// The `User-Agent` header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_agent: Option<String>,
}

impl RequestSummary {
    /// What ends a text that has been cut short.
    pub const CUT: &str = "...";
    const MAX_BYTES: usize = 160;

    /// The summary leaves out the query, and the origin of an absolute target. Either may hold a credential.
    pub fn new(method: &str, target: &str, user_agent: Option<&[u8]>) -> Self {
        let mut parts = without_origin(target).split(['?', '#', ';']);
        let line = [method, " ", parts.next().unwrap_or_default()];
        Self {
            line: Self::printable(line.into_iter().flat_map(str::bytes)),
            user_agent: user_agent.map(|agent| Self::printable(agent.iter().copied())),
        }
    }

    fn printable(mut bytes: impl Iterator<Item = u8>) -> String {
        let character = |byte| match byte {
            b' '..=b'~' => char::from(byte),
            _ => '?',
        };
        let mut text: String = bytes
            .by_ref()
            .take(Self::MAX_BYTES)
            .map(character)
            .collect();
        text.extend(bytes.next().map(|_| Self::CUT));
        text
    }
}
