//! Listens on one resolver port, for one port of one Service.

use crate::{
    admission::{Account, ListenerShare, Load},
    destinations::{Affinity, Destination, Destinations},
    hold::port::{Port, PortState},
    lifecycle::Lifecycle,
    proxy,
    settings::Settings,
    socket,
};
use elasti_crds::{PortStatus, protocol::Declared};
use elasti_watch::{PodCheck, task::Task};
use std::{
    io,
    net::IpAddr,
    panic::{AssertUnwindSafe, catch_unwind},
    rc::Rc,
    time::Duration,
};
use tokio::{
    net::TcpListener,
    sync::watch,
    time::{Instant, sleep},
};

/// How long a port stays open after the status has dropped it, for proxies that still have it.
/// Meanwhile no other Service can get it, since what arrives there is meant for this one.
const LINGER_TIME: Duration = Duration::from_secs(30);
/// How often a closed port is checked for whether its last connection has ended.
const CLEAN_UP_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct PortListener {
    /// The name and number of the Service port. Both can change while it has callers.
    pub(crate) name: Box<str>,
    number: u16,
    pub(crate) resolver_port: u16,
    port: Rc<Port>,
    state: watch::Sender<PortState>,
    /// It is `None` once the port has been closed.
    accepting: Option<Accepting>,
    /// When to close it, if the status no longer lists it.
    closes_at: Option<Instant>,
}

struct Accepting {
    _task: Task,
    _share: ListenerShare,
}

impl PortListener {
    pub(crate) fn open(
        recorded: &PortStatus,
        address: Option<IpAddr>,
        settings: Rc<Settings>,
        account: Rc<Account>,
        pod_check: Rc<PodCheck>,
        lifecycle: watch::Receiver<Lifecycle>,
    ) -> io::Result<Self> {
        let socket = socket::listen_for_callers(address, recorded.resolver_port)?;
        let state = watch::Sender::new(PortState {
            settings,
            declared: Declared::by(None, &recorded.name),
            number: recorded.port,
            closed: false,
            own_pods: None,
        });
        let share = ListenerShare::take(&account.budget);
        let port = Rc::new(Port::new(account, pod_check, state.subscribe(), lifecycle));
        // The socket outlives a panic of its task, so callers wait in the kernel's queue meanwhile.
        let (socket, accepted_port) = (Rc::new(socket), port.clone());
        let task = Task::supervised("accept", move |_| {
            accept(socket.clone(), accepted_port.clone())
        });
        Ok(Self {
            name: recorded.name.as_str().into(),
            number: recorded.port,
            resolver_port: recorded.resolver_port,
            accepting: Some(Accepting {
                _task: task,
                _share: share,
            }),
            port,
            state,
            closes_at: None,
        })
    }

    /// Whether it is still open, and for this entry of the status.
    pub(crate) fn serves(&self, recorded: &PortStatus) -> bool {
        self.accepting.is_some() && self.resolver_port == recorded.resolver_port
    }

    /// Whether callers may be sent to it.
    pub(crate) fn is_active(&self) -> bool {
        self.closes_at.is_none()
    }

    /// Starts or calls off the countdown to closing it, by whether the status still lists it.
    /// Returns when to call this again.
    pub(crate) fn follow_status(&mut self, recorded: &[PortStatus]) -> Option<Instant> {
        if let Some(entry) = recorded.iter().find(|recorded| self.serves(recorded)) {
            (self.name, self.number) = (entry.name.as_str().into(), entry.port);
            self.closes_at = None;
            return None;
        }

        let now = Instant::now();
        let closes_at = *self.closes_at.get_or_insert(now + LINGER_TIME);
        if now < closes_at {
            return Some(closes_at);
        }
        if self.accepting.take().is_some() {
            self.state.send_modify(|state| state.closed = true);
        }
        Some(now + CLEAN_UP_INTERVAL)
    }

    /// Whether it is closed, and no connection is left that could need a pod.
    pub(crate) fn is_finished(&self) -> bool {
        self.accepting.is_none() && Rc::strong_count(&self.port) == 1
    }

    /// Tells the port's connections what has changed.
    pub(crate) fn publish(
        &self,
        settings: &Rc<Settings>,
        service: &Destinations,
        pods: &[Destination],
    ) {
        self.port.backends.set(pods, service.affinity());
        if service.own_pods.is_some() {
            let addressed = service.addresses(&self.name, |endpoint| !endpoint.terminating);
            self.port.peer_backends().set(&addressed, Affinity::None);
        }
        let declared = Declared::by(service.app_protocol(&self.name), &self.name);
        let is_news = {
            let state = self.port.state.borrow();
            !Rc::ptr_eq(&state.settings, settings)
                || state.declared != declared
                || state.number != self.number
                || state.own_pods != service.own_pods
        };
        if is_news {
            self.state.send_modify(|state| {
                state.settings = settings.clone();
                state.declared = declared;
                state.number = self.number;
                state.own_pods.clone_from(&service.own_pods);
            });
        }
    }
}

async fn accept(socket: Rc<TcpListener>, port: Rc<Port>) {
    loop {
        #[cfg(test)]
        crate::tests::may_panic();
        match socket.accept().await {
            Ok((stream, peer)) => {
                let admission = Box::pin(port.account.admit(Load::connection(0)));
                let ticket = admission.await;
                // A panic costs this connection, and not the port. The panic hook has logged it.
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    proxy::start(stream, peer.ip(), &port, ticket)
                }));
            }
            // The process is out of files. The caller stays in the kernel's queue meanwhile.
            Err(_) => Box::pin(sleep(Duration::from_millis(50))).await,
        }
    }
}
