//! What the roster's actor publishes for the service actors to read.

use crate::runtime::clock::Clock;
use elasti_core::{
    Time,
    snapshot::{Caller, Callers, ResolverUsage, Source},
};
use elasti_crds::report::{MAX_SOURCES, Report, Waker};
use elasti_watch::{Feed, FeedWriter, Item, Key, PodRef};
use std::{net::IpAddr, rc::Rc, time::Duration};
use tokio::sync::watch;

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
    /// The resolver's state stream is connected, and has covered every ElastiService.
    pub(crate) connected: bool,
    /// The resolver is connected, ready, and not shutting down.
    pub(crate) usable: bool,
}

/// What one resolver last said of one ElastiService. It is in the group of that ElastiService.
#[derive(Debug, PartialEq)]
pub(crate) struct ServiceReport {
    pub(super) elasti_service: Key,
    pub(crate) resolver: Rc<PodRef>,
    /// The resolver ports that it listens on.
    pub(crate) ports: Vec<u16>,
    pub(crate) callers: Callers,
    /// The caller who found the workload asleep.
    pub(crate) waker: Option<Box<Waker>>,
    /// Some caller has a connection, perhaps an idle one.
    has_connections: bool,
    /// Whether it can connect to the ready pods, if it has checked.
    pub(crate) reachable: Option<bool>,
    /// The resolver has no room for the probe rules.
    pub(crate) rules_skipped: bool,
    /// The same callers, by address.
    pub(crate) sources: Vec<Source>,
}

impl ServiceReport {
    pub(super) fn new(resolver: Rc<PodRef>, report: Report, clock: &Clock) -> Self {
        Self {
            elasti_service: Key::new(&report.namespace, &report.name),
            sources: sources(&report, clock),
            resolver,
            ports: report.ports,
            callers: Callers {
                held: report.held > 0,
                open: report.open,
                example: report.example.map(|caller| Caller {
                    address: caller.address,
                    port: caller.port,
                }),
                last_activity: report.idle_millis.map(|millis| millis_ago(millis, clock)),
            },
            waker: report.waker,
            has_connections: report.has_connections,
            reachable: report.reachable,
            rules_skipped: report.rules_skipped,
        }
    }

    /// What runs through the resolver.
    pub(crate) fn usage(&self) -> ResolverUsage {
        if self.callers.held || self.callers.open > 0 {
            ResolverUsage::Callers
        } else if self.has_connections {
            ResolverUsage::IdleConnections
        } else {
            ResolverUsage::Unused
        }
    }
}

/// A report's sources, and one more for the callers whom those do not account for. During an
/// upgrade, an older resolver may list none.
fn sources(report: &Report, clock: &Clock) -> Vec<Source> {
    let listed = || report.sources.iter().flatten().take(MAX_SOURCES);
    let others_idle_millis = match report.sources {
        Some(_) => report.others_idle_millis,
        None => report.idle_millis,
    };
    let others = Source {
        address: None,
        held: listed().fold(report.held, |rest, source| rest.saturating_sub(source.held)) > 0,
        open: listed().fold(report.open, |rest, source| rest.saturating_sub(source.open)),
        last_activity: others_idle_millis.map(|millis| millis_ago(millis, clock)),
    };
    let sources = listed().map(|source| Source {
        address: Some(source.address),
        held: source.held > 0,
        open: source.open,
        last_activity: Some(millis_ago(source.idle_millis, clock)),
    });
    sources.chain([others]).collect()
}

fn millis_ago(millis: u64, clock: &Clock) -> Time {
    clock.now().saturating_sub(Duration::from_millis(millis))
}

impl Item for ServiceReport {
    fn group(&self) -> Option<&Key> {
        Some(&self.elasti_service)
    }
}

/// The reading side. A subscriber to `reports` is also told when the roster changes.
#[derive(Clone)]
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
