//! One port of one Service, as its connections see it. This is where callers are held.

use crate::{
    admission::{Account, Load},
    backends::{Backends, Upstream},
    lifecycle::Lifecycle,
    metrics,
    protocol::Declared,
    published::Published,
    refusal::Refusal,
    settings::Settings,
};
use elasti_crds::Phase;
use std::{rc::Rc, time::Duration};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout, timeout_at},
};

/// How long a browser waits before it is shown the waiting page.
const PAGE_DELAY: Duration = Duration::from_secs(1);
/// How long a wake is asked for on behalf of a browser that has been sent that page.
const PAGE_HOLD: Duration = Duration::from_secs(60);

pub(crate) struct Port {
    pub(crate) account: Rc<Account>,
    pub(crate) backends: Rc<Backends>,
    pub(crate) state: Rc<Published<PortState>>,
    pub(crate) lifecycle: Rc<Published<Lifecycle>>,
    /// Has one permit, so that one stand-in waits for all the browsers.
    page_stand_in: Semaphore,
}

/// What the route publishes for a port.
pub(crate) struct PortState {
    pub(crate) settings: Rc<Settings>,
    pub(crate) declared: Declared,
    /// It is no longer listened on, so no operator would hear of a caller who had to be held.
    pub(crate) closed: bool,
}

/// A caller who is about to be held.
pub(crate) struct Waiter {
    /// The memory that it takes meanwhile.
    pub(crate) bytes: usize,
    /// It is a browser's navigation, which may be shown the waiting page.
    pub(crate) is_browser: bool,
}

impl Port {
    pub(crate) fn new(
        account: Rc<Account>,
        state: Rc<Published<PortState>>,
        lifecycle: Rc<Published<Lifecycle>>,
    ) -> Self {
        Self {
            account,
            backends: Backends::new(),
            state,
            lifecycle,
            page_stand_in: Semaphore::new(1),
        }
    }

    pub(crate) fn settings(&self) -> Rc<Settings> {
        self.state.get().settings.clone()
    }

    /// Whether callers should be asked to reconnect. That takes them straight to the pods, or to
    /// another resolver.
    pub(crate) fn sends_callers_away(&self) -> bool {
        let phase = self.state.get().settings.phase();
        self.lifecycle.get().draining || matches!(phase, None | Some(Phase::Awake))
    }

    /// Waits for a pod, and connects to it.
    pub(crate) fn connect(&self) -> impl Future<Output = Upstream> {
        self.backends.connect(self.account.metrics.service())
    }

    /// Counts a caller as held until `ready` gives it a way to a pod, or its time is up.
    pub(crate) async fn hold<T>(
        self: &Rc<Self>,
        waiter: Waiter,
        ready: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        let began = Instant::now();
        let _ticket = self
            .account
            .try_take(Load::held(waiter.bytes))
            .ok_or(Refusal::Full)?;
        let (time_limit, at_limit) = self.time_limit(&waiter)?;

        let outcome = timeout_at(began + time_limit, ready).await;
        metrics::count_hold(began.elapsed());
        if outcome.is_err() && at_limit == Refusal::WaitingPage {
            self.stand_in_for_browser();
        }
        outcome.map_err(|_| at_limit)
    }

    /// How long a new caller is held, and what it is told after that. It asks for a wake if need
    /// be.
    fn time_limit(&self, waiter: &Waiter) -> Result<(Duration, Refusal), Refusal> {
        let settings = self.settings();
        if self.backends.is_empty() {
            self.account.request_wake();
            if settings.wake_is_overdue() {
                return Err(Refusal::Down);
            }
            if waiter.is_browser && settings.waiting_page && PAGE_DELAY < settings.timeout {
                return Ok((PAGE_DELAY, Refusal::WaitingPage));
            }
        }
        Ok((settings.timeout, Refusal::Timeout))
    }

    /// Goes on waiting for a browser that has left with the page, in case no operator has heard
    /// of it yet.
    fn stand_in_for_browser(self: &Rc<Self>) {
        let port = self.clone();
        let ticket = self.account.take(Load::held(0));
        tokio::task::spawn_local(async move {
            if let Ok(_only_one) = port.page_stand_in.try_acquire() {
                let _ = timeout(PAGE_HOLD, port.backends.await_slot()).await;
            }
            drop(ticket);
        });
    }
}
