//! What the roster's actor publishes for the service actors to read.

use elasti_crds::report::{Caller, MAX_SOURCES, Report, Waker};
use elasti_watch::{Feed, FeedWriter, Item, Key, PodRef};
use std::{net::IpAddr, rc::Rc, time::Duration};
use tokio::{sync::watch, time::Instant};

/// The resolver pods that exist.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Roster {
    pub(crate) resolvers: Vec<Resolver>,
    /// Each has had its chance to be heard.
    pub(crate) known: bool,
}

/// A resolver pod.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resolver {
    pub(crate) pod: PodRef,
    pub(crate) node: Option<Box<str>>,
    pub(crate) addresses: Vec<IpAddr>,
    /// Its state stream is connected, and has covered every ElastiService.
    pub(crate) connected: bool,
    /// It is connected, ready, and not shutting down.
    pub(crate) usable: bool,
}

/// What one resolver last said of one ElastiService. It is in the group of that ElastiService.
#[derive(Debug, PartialEq)]
pub(crate) struct ServiceReport {
    pub(super) elasti_service: Key,
    pub(crate) resolver: Rc<PodRef>,
    /// The resolver ports that it listens on.
    pub(crate) ports: Box<[u16]>,
    /// A caller is waiting for a pod.
    pub(crate) held: bool,
    /// The one who found it asleep.
    pub(crate) waker: Option<Box<Waker>>,
    /// How many requests and tunnels are being forwarded, and whose one of them is.
    pub(crate) open: u32,
    pub(crate) example: Option<Caller>,
    /// Some caller has a connection, perhaps an idle one.
    pub(crate) has_connections: bool,
    pub(crate) last_activity: Option<Instant>,
    /// Whether it can connect to the ready pods, if it has checked.
    pub(crate) reachable: Option<bool>,
    /// It has no room for the probe rules.
    pub(crate) rules_skipped: bool,
    /// If the ElastiService is part of an application: the same callers, by address.
    pub(crate) sources: Box<[CallerSource]>,
}

/// The callers that one resolver has from one address.
#[derive(Debug, PartialEq)]
pub(crate) struct CallerSource {
    /// There is none for all those that the resolver has not told apart.
    pub(crate) address: Option<IpAddr>,
    pub(crate) held: bool,
    pub(crate) open: u32,
    pub(crate) last_activity: Option<Instant>,
}

impl CallerSource {
    /// A report's sources, and one more for the callers whom those do not account for.
    pub(super) fn all_of(report: &Report) -> Box<[Self]> {
        let Some(sources) = &report.sources else {
            return Box::default();
        };
        let listed = || sources.iter().take(MAX_SOURCES);
        let others = Self {
            address: None,
            held: listed().fold(report.held, |rest, own| rest.saturating_sub(own.held)) > 0,
            open: listed().fold(report.open, |rest, own| rest.saturating_sub(own.open)),
            last_activity: report.others_idle_millis.and_then(millis_ago),
        };
        let sources = listed().map(|source| Self {
            address: Some(source.address),
            held: source.held > 0,
            open: source.open,
            last_activity: millis_ago(source.idle_millis),
        });
        sources.chain([others]).collect()
    }
}

pub(super) fn millis_ago(millis: u64) -> Option<Instant> {
    Instant::now().checked_sub(Duration::from_millis(millis))
}

impl Item for ServiceReport {
    fn group(&self) -> Option<&Key> {
        Some(&self.elasti_service)
    }
}

/// The reading side. A subscriber to `reports` is also told when the roster changes.
pub(crate) struct Resolvers {
    pub(crate) reports: Rc<Feed<ServiceReport>>,
    roster: watch::Receiver<Rc<Roster>>,
}

impl Resolvers {
    pub(crate) fn roster(&self) -> Rc<Roster> {
        self.roster.borrow().clone()
    }
}

/// The writing side. It passes from each run of the actor to the next.
pub(super) struct Publisher {
    /// A report's key has the resolver's UID for its namespace, and the ElastiService for its name.
    pub(super) reports: FeedWriter<ServiceReport>,
    pub(super) roster: watch::Sender<Rc<Roster>>,
}

impl Publisher {
    pub(super) fn new() -> Self {
        Self {
            reports: FeedWriter::new(&[]),
            roster: watch::Sender::default(),
        }
    }

    pub(super) fn subscribe(&self) -> Resolvers {
        Resolvers {
            reports: self.reports.feed().clone(),
            roster: self.roster.subscribe(),
        }
    }
}
