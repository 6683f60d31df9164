//! Starts, restarts and stops the service actors.
//!
//! actix's own supervisor does not survive a panic. So each run of an actor gets a fresh context,
//! and a task of its own reports how that run ended.

use crate::{
    cluster::Identity,
    mailbox::MessageTimer,
    metrics::{METRICS, ServiceMetrics},
    service::{Dependencies, ServiceActor, Stop},
};
use actix::{Addr, AsyncContext, Context, Message, Recipient};
use elasti_watch::{
    Key,
    task::{Exit, Restarts, Task, run_isolated},
};
use futures_util::FutureExt;
use std::{collections::HashMap, rc::Rc, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(30);

pub(super) struct Supervisor {
    dependencies: Rc<Dependencies>,
    /// Where the tasks that watch the actors report to.
    mailbox: Recipient<SupervisorEvent>,
    /// An entry stays until its actor has ended, so that two actors for one name never overlap.
    children: HashMap<Key, Child>,
}

struct Child {
    uid: Arc<str>,
    state: ChildState,
    /// The task that will send the next event: it waits for the actor to end, or for a back-off.
    monitor: Option<Task>,
    restarts: Restarts,
    metrics: Rc<ServiceMetrics>,
}

enum ChildState {
    NotRunning,
    Running {
        address: Addr<ServiceActor>,
        since: Instant,
    },
    Stopping,
    BackingOff,
}

/// Something has happened to a service actor.
pub(super) struct SupervisorEvent {
    pub(super) actor: Identity,
    kind: EventKind,
    _timer: MessageTimer,
}

enum EventKind {
    Exited(Exit),
    BackoffEnded,
}

impl Message for SupervisorEvent {
    type Result = ();
}

impl Supervisor {
    pub(super) fn new(dependencies: Rc<Dependencies>, mailbox: Recipient<SupervisorEvent>) -> Self {
        Self {
            dependencies,
            mailbox,
            children: HashMap::new(),
        }
    }

    /// Works towards having one actor for the object that now has this name, or none if none has.
    pub(super) fn reconcile(&mut self, key: &Key, uid: Option<Arc<str>>) {
        if let Some(obsolete) = self
            .children
            .get_mut(key)
            .filter(|child| Some(&child.uid) != uid.as_ref())
        {
            match &obsolete.state {
                ChildState::Running { address, .. } => {
                    address.do_send(Stop::new());
                    obsolete.state = ChildState::Stopping;
                }
                ChildState::Stopping => {}
                ChildState::NotRunning | ChildState::BackingOff => {
                    self.children.remove(key);
                }
            }
        }

        let Some(uid) = uid else { return };
        let child = self.children.entry(key.clone()).or_insert_with(|| Child {
            uid,
            state: ChildState::NotRunning,
            monitor: None,
            restarts: Restarts::new(LONGEST_RESTART_DELAY),
            metrics: ServiceMetrics::new(key.clone()),
        });
        if let ChildState::NotRunning = child.state {
            let identity = Identity {
                key: key.clone(),
                uid: child.uid.clone(),
            };
            let context = Context::new();
            let address = context.address();
            let actor = ServiceActor::new(
                self.dependencies.clone(),
                identity.clone(),
                child.metrics.clone(),
                address.clone(),
            );
            let exit = run_isolated(context.into_future(actor)).map(EventKind::Exited);
            child.state = ChildState::Running {
                address,
                since: Instant::now(),
            };
            child.monitor = Some(report(&self.mailbox, identity, exit));
        }
    }

    pub(super) fn handle(&mut self, SupervisorEvent { actor, kind, .. }: SupervisorEvent) {
        let Some(child) = self
            .children
            .get_mut(&actor.key)
            .filter(|child| child.uid == actor.uid)
        else {
            return;
        };
        match (kind, &child.state) {
            (EventKind::Exited(exit), ChildState::Running { since, .. }) => {
                let delay = child.restarts.delay_after(since.elapsed());
                METRICS.restarts.with_label_values(&[exit.name()]).inc();
                tracing::error!(elastiservice = %actor.key, cause = exit.name(), ?delay, "an actor ended unasked; restarting it");
                child.state = ChildState::BackingOff;
                child.monitor = Some(report(
                    &self.mailbox,
                    actor,
                    sleep(delay).map(|()| EventKind::BackoffEnded),
                ));
            }
            (EventKind::Exited(_), ChildState::Stopping)
            | (EventKind::BackoffEnded, ChildState::BackingOff) => {
                child.state = ChildState::NotRunning;
            }
            _ => {}
        }
    }
}

/// Sends an event when it happens. This is a task, and not a future in the registry's context,
/// because actix polls all of those for every message.
fn report(
    mailbox: &Recipient<SupervisorEvent>,
    actor: Identity,
    event: impl Future<Output = EventKind> + 'static,
) -> Task {
    let mailbox = mailbox.clone();
    Task::spawn(event.map(move |kind| {
        mailbox.do_send(SupervisorEvent {
            actor,
            kind,
            _timer: MessageTimer::start("supervise"),
        });
    }))
}
