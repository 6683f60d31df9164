//! What the resolver tells the outside: its state stream, its readiness, and who it is holding.

use crate::{
    admission::{Account, Budget},
    ledger::Ledger,
    lifecycle::Lifecycle,
    outbox::{CurrentOutbox, Outbox},
};
use bytes::Bytes;
use elasti_crds::report::{BEAT, Beat, Report};
use elasti_watch::{Feed, Item, Key};
use futures_util::{Stream, stream};
use std::rc::Rc;
use tokio::{sync::watch, time::timeout};

/// What the table publishes of one ElastiService's routes.
pub(crate) struct RouteStatus {
    /// One for each Service.
    pub(crate) accounts: Box<[Rc<Account>]>,
    /// The resolver ports that callers may be sent to.
    pub(crate) ports: Box<[u16]>,
    pub(crate) reachable: Option<bool>,
    pub(crate) rules_skipped: bool,
}

impl RouteStatus {
    fn has_callers(&self) -> bool {
        self.accounts.iter().any(|account| account.has_callers())
    }
}

impl Item for RouteStatus {}

impl PartialEq for RouteStatus {
    fn eq(&self, other: &Self) -> bool {
        let accounts = self.accounts.iter().map(Rc::as_ptr);
        accounts.eq(other.accounts.iter().map(Rc::as_ptr))
            && self.ports == other.ports
            && self.reachable == other.reachable
            && self.rules_skipped == other.rules_skipped
    }
}

/// Answers the questions of the admin port.
#[derive(Clone)]
pub struct Reporter {
    pub(crate) routes: Rc<Feed<RouteStatus>>,
    pub(crate) ledger: Ledger,
    pub(crate) budget: Rc<Budget>,
    pub(crate) outbox: Rc<CurrentOutbox>,
    pub(crate) lifecycle: watch::Receiver<Lifecycle>,
}

impl Reporter {
    /// Why the resolver is not ready, if it is not.
    pub fn why_unready(&self) -> Option<&'static str> {
        let lifecycle = self.lifecycle.borrow();
        if !lifecycle.synced {
            Some("the watches have not synced, or no operator has written the ledger yet")
        } else if lifecycle.taking_over {
            Some("KubeElasti's resolvers are still needed")
        } else {
            None
        }
    }

    /// Whether a caller of a Service is being held or forwarded.
    pub fn has_callers(&self, service: &Key) -> bool {
        let routes = self.routes.all();
        let mut accounts = routes.iter().flat_map(|(_, route)| &route.accounts);
        accounts.any(|account| account.metrics.service() == service && account.has_callers())
    }

    /// Whether a bearer token is the leading operator's, who alone may read the state stream.
    pub fn is_leader(&self, token: &str) -> bool {
        self.ledger.is_leader(token)
    }

    /// The memory that callers are charged with.
    pub fn charged_bytes(&self) -> usize {
        self.budget.used().bytes()
    }

    /// The lines of `GET /state`. The first ones cover every ElastiService, and the later ones
    /// those that have changed. It ends any earlier stream.
    pub fn state_stream(&self) -> impl Stream<Item = Bytes> + use<> {
        let outbox = self.outbox.open();
        let mut routes = self.routes.all();
        routes.sort_by_key(|(_, route)| !route.has_callers());
        for (_, route) in routes {
            // The report on one Service covers them all.
            if let Some(account) = route.accounts.first() {
                outbox.push(&account.outbox);
            }
        }

        let stream = StateStream {
            reporter: self.clone(),
            outbox,
            complete: false,
        };
        stream::unfold(stream, async |mut stream| {
            Some((stream.next_line().await?, stream))
        })
    }
}

struct StateStream {
    reporter: Reporter,
    outbox: Rc<Outbox>,
    /// Every ElastiService has been reported at least once.
    complete: bool,
}

impl StateStream {
    /// There is none once a newer stream has taken this one's place.
    async fn next_line(&mut self) -> Option<Bytes> {
        let _ = timeout(BEAT, self.outbox.is_due()).await;
        if !self.reporter.outbox.is(&self.outbox) {
            return None;
        }

        let services = self
            .outbox
            .take_line()
            .iter()
            .map(|key| self.report(key))
            .collect();
        let Lifecycle {
            synced,
            taking_over,
            draining,
            ..
        } = *self.reporter.lifecycle.borrow();
        self.complete |= synced && self.outbox.is_empty();
        let mut line = serde_json::to_vec(&Beat {
            complete: self.complete,
            draining,
            taking_over,
            services,
        })
        .ok()?;
        line.push(b'\n');
        Some(line.into())
    }

    fn report(&self, key: &Key) -> Report {
        let gone = Report {
            namespace: key.namespace().into(),
            name: key.name().into(),
            ..Report::default()
        };
        let Some(route) = self.reporter.routes.get(key) else {
            return gone;
        };
        let mut report = Report {
            ports: route.ports.to_vec(),
            reachable: route.reachable,
            rules_skipped: route.rules_skipped,
            ..gone
        };
        for account in &route.accounts {
            account.outbox.acknowledge();
            account.add_to(&mut report);
        }
        report
    }
}
