//! One port of one Service, as its connections see it. This is where callers are held.

use super::{
    backends::{Backends, ClientGroup, Upstream},
    buffers::Traffic,
    refusal::Refusal,
};
use crate::{
    admission::{Account, Forwarding, Load},
    lifecycle::Lifecycle,
    metrics,
    settings::Settings,
};
use elasti_crds::{
    Phase,
    protocol::Declared,
    report::{Caller, RequestSummary, Waker},
};
use elasti_watch::PodCheck;
use k8s_openapi::jiff::Timestamp;
use std::{
    cell::{OnceCell, RefCell},
    future::pending,
    net::IpAddr,
    rc::Rc,
    time::Duration,
};
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

/// How long a browser waits before it is shown the waiting page.
const PAGE_DELAY: Duration = Duration::from_secs(1);
/// How long a wake is asked for on behalf of a caller who was sent away, with that page or without.
const STAND_IN_TIME: Duration = Duration::from_secs(60);
/// How long a call from a pod of the same workload or group waits, if no pod is coming for it.
const PEER_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Port {
    pub(crate) account: Rc<Account>,
    pub(crate) backends: Rc<Backends>,
    /// For a stand-in: its pods that have an address, ready or not. Peers need each other to become ready.
    peer_backends: OnceCell<Rc<Backends>>,
    pub(crate) state: watch::Receiver<PortState>,
    pub(crate) lifecycle: watch::Receiver<Lifecycle>,
    /// Those that it has refused since its workload fell asleep.
    pub(crate) tab_retries: RefCell<Vec<TabRetry>>,
    /// Has one permit, so that one stand-in waits for all who were sent away.
    stand_in: Semaphore,
}

/// What the route publishes for a port.
pub(crate) struct PortState {
    pub(crate) settings: Rc<Settings>,
    pub(crate) declared: Declared,
    /// The number of the Service port.
    pub(crate) number: u16,
    /// The port is no longer listened on, so no operator would hear of a caller who had to be held.
    pub(crate) closed: bool,
    /// For a stand-in: the addresses of the workload's own pods.
    pub(crate) own_pods: Option<Rc<[IpAddr]>>,
}

/// A caller who is about to be held.
pub(crate) struct Waiter {
    pub(crate) address: IpAddr,
    pub(crate) client: Client,
    /// The caller is one stream of a connection, and has been admitted with its memory already.
    pub(crate) is_stream: bool,
    /// The caller's HTTP request, if [`Port::wants_waker`].
    pub(crate) request: Option<Box<RequestSummary>>,
}

/// What a caller can be told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Client {
    /// A browser's navigation, or the waiting page asking for news.
    Browser,
    /// An HTTP request that accepts JSON.
    Json,
    Grpc,
    /// Any other HTTP request.
    Http,
    /// Nothing, since we do not speak its protocol.
    Opaque,
}

/// A request that a forgotten tab keeps making, by the hashes of the tab and of the path.
pub(crate) struct TabRetry {
    pub(crate) tab: u64,
    pub(crate) path: u64,
    pub(crate) latest: Timestamp,
}

impl Port {
    pub(crate) fn new(
        account: Rc<Account>,
        pod_check: Rc<PodCheck>,
        state: watch::Receiver<PortState>,
        lifecycle: watch::Receiver<Lifecycle>,
    ) -> Self {
        Self {
            account,
            backends: Backends::new(pod_check),
            peer_backends: OnceCell::new(),
            state,
            lifecycle,
            tab_retries: RefCell::default(),
            stand_in: Semaphore::new(1),
        }
    }

    pub(crate) fn settings(&self) -> Rc<Settings> {
        self.state.borrow().settings.clone()
    }

    /// Completes once `holds` is true. It is tested whenever the port's state changes.
    pub(crate) async fn until(&self, holds: impl Fn() -> bool) {
        let mut state = self.state.clone();
        while !holds() {
            if state.changed().await.is_err() {
                // The listener has gone, so nothing will change.
                return pending().await;
            }
        }
    }

    /// Whether callers should be asked to reconnect. That takes them straight to the pods, or to
    /// another resolver.
    pub(crate) fn sends_callers_away(&self) -> bool {
        let phase = self.state.borrow().settings.phase();
        self.lifecycle.borrow().draining
            || matches!(phase, None | Some(Phase::Awake | Phase::Dozing))
    }

    pub(crate) fn peer_backends(&self) -> &Rc<Backends> {
        self.peer_backends.get_or_init(|| self.backends.sibling())
    }

    /// Whether a caller of a stand-in is a pod of the same workload. Its calls count for nothing.
    fn is_own_pod(&self, caller: IpAddr) -> bool {
        let state = self.state.borrow();
        let own_pods = state.own_pods.as_deref().unwrap_or_default();
        own_pods.contains(&caller.to_canonical())
    }

    /// Waits for a pod, and connects to it.
    pub(crate) async fn connect(&self, traffic: Traffic, caller: IpAddr) -> Upstream {
        if self.peer_backends.get().is_some() {
            // Boxed, so that the callers of other Services do not carry room for it.
            return Box::pin(self.connect_to_stand_in(traffic, caller)).await;
        }
        let client = ClientGroup::of(caller);
        self.backends.connect(&self.account, traffic, client).await
    }

    /// A new pod may call before its address is known to be one of the workload's own.
    async fn connect_to_stand_in(&self, traffic: Traffic, caller: IpAddr) -> Upstream {
        let client = ClientGroup::of(caller);
        tokio::select! {
            biased;
            () = self.until(|| self.is_own_pod(caller)) => {}
            upstream = self.backends.connect(&self.account, traffic, client) => return upstream,
        }
        self.peer_backends()
            .connect(&self.account, traffic, client)
            .await
    }

    /// Counts a request or a tunnel as being forwarded, until the result is dropped.
    pub(crate) fn count_forwarding(&self, address: IpAddr) -> Option<Forwarding> {
        let port = self.state.borrow().number;
        (!self.is_own_pod(address)).then(|| self.account.count_forwarding(Caller { address, port }))
    }

    /// Takes note that something which is being forwarded has carried data.
    pub(crate) fn note_data(&self, caller: IpAddr) {
        if !self.is_own_pod(caller) {
            self.account.note_data(caller);
        }
    }

    /// Counts a caller as held until `ready` gives it a way to a pod, or its time is up.
    pub(crate) async fn hold<T>(
        self: &Rc<Self>,
        mut waiter: Waiter,
        ready: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        let began = Instant::now();
        if self.is_own_pod(waiter.address) {
            let outcome = timeout_at(began + PEER_TIME, ready).await;
            return outcome.map_err(|_| Refusal::Down);
        }
        if self.is_turned_off() {
            return Err(Refusal::TurnedOff);
        }
        let ticket = match waiter.is_stream {
            true => self.account.try_queue(),
            false => self.account.admit(Load::HELD).await,
        };
        let _ticket = ticket.ok_or_else(|| self.no_room())?;
        let _source = self.account.count_held_source(waiter.address);
        self.note_waker(&mut waiter);
        let (time_limit, at_limit) = self.time_limit(&waiter)?;

        let outcome = tokio::select! {
            biased;
            outcome = timeout_at(began + time_limit, ready) => outcome,
            refusal = self.turned_away(waiter.address) => return Err(refusal),
        };
        metrics::count_hold(began.elapsed());
        if outcome.is_err() && matches!(at_limit, Refusal::WaitingPage | Refusal::Starting) {
            self.stand_in();
        }
        outcome.map_err(|_| at_limit)
    }

    /// Completes when a held caller is known to be waiting for nothing.
    async fn turned_away(&self, caller: IpAddr) -> Refusal {
        let is_member = || self.backends.is_empty() && self.state.borrow().settings.refuses(caller);
        loop {
            self.until(|| self.is_turned_off() || is_member()).await;
            if self.is_turned_off() {
                return Refusal::TurnedOff;
            }
            // The status may be a moment behind a wake.
            Box::pin(sleep(PEER_TIME)).await;
            if is_member() {
                return Refusal::Member;
            }
        }
    }

    /// Whether callers are refused, because its mode is Down and its pods have gone.
    fn is_turned_off(&self) -> bool {
        self.backends.is_empty() && self.state.borrow().settings.is_turned_off()
    }

    /// Whether a caller who came now would be told to the operator as the cause of a wake.
    pub(crate) fn wants_waker(&self) -> bool {
        let settings = &self.state.borrow().settings;
        // Within an application, the earlier caller may be one who does not count.
        self.backends.is_empty()
            && settings.phase() != Some(Phase::Waking)
            && (!self.account.has_waker() || settings.is_in_application())
    }

    fn note_waker(&self, waiter: &mut Waiter) {
        let request = waiter.request.take();
        if self.wants_waker() {
            self.account.note_waker(Waker {
                caller: Caller {
                    address: waiter.address.to_canonical(),
                    port: self.state.borrow().number,
                },
                request: request.map(|request| *request),
            });
        }
    }

    /// How long a new caller is held, and what it is told after that. It asks for a wake if need
    /// be.
    fn time_limit(&self, waiter: &Waiter) -> Result<(Duration, Refusal), Refusal> {
        let settings = self.settings();
        if self.backends.is_empty() {
            self.account.request_wake();
            if waiter.client == Client::Browser
                && settings.waiting_page
                && PAGE_DELAY < settings.timeout
            {
                return Ok((PAGE_DELAY, Refusal::WaitingPage));
            }
            if settings.wake_is_overdue() {
                return Err(Refusal::Down);
            }
            // A caller who cannot be told to try again is better held.
            if let Some(hold) = settings.hold.filter(|_| waiter.client != Client::Opaque) {
                return Ok((hold, Refusal::Starting));
            }
        }
        Ok((settings.timeout, Refusal::Timeout))
    }

    /// The refusal for a caller for whom there is no room. The workload is woken all the same, so
    /// that a second try can go straight to it.
    pub(crate) fn no_room(self: &Rc<Self>) -> Refusal {
        if self.backends.is_empty() && !self.account.has_held_callers() {
            self.stand_in();
        }
        Refusal::Full
    }

    /// Goes on waiting for a caller who has been sent away, in case no operator has heard of it.
    fn stand_in(self: &Rc<Self>) {
        let port = self.clone();
        let ticket = self.account.take(Load::STAND_IN);
        self.account.request_wake();
        tokio::task::spawn_local(async move {
            if let Ok(_only_one) = port.stand_in.try_acquire() {
                let _ = timeout(STAND_IN_TIME, port.backends.await_slot()).await;
            }
            drop(ticket);
        });
    }
}
