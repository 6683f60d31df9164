//! Supervision. actix's own does not survive a panic, so every life of an actor gets a fresh context, and a detached
//! task reports how it ended.

use super::Registry;
use crate::{
    informer::{Backoff, Key, Task},
    mailbox::Stamp,
    metrics::METRICS,
    series::Series,
    service::{Retire, ServiceActor},
};
use actix::{Addr, AsyncContext, Context, Handler, Message};
use futures_util::FutureExt;
use std::{panic::AssertUnwindSafe, rc::Rc, sync::Arc, time::Duration};
use tokio::{
    task::spawn_local,
    time::{Instant, sleep},
};

/// A life this long resets the back-off.
const HEALTHY: Duration = Duration::from_secs(60);

/// The place of one ElastiService's actor. It is kept until that actor has ended, so that two never overlap.
pub(super) struct Slot {
    uid: Arc<str>,
    life: Life,
    backoff: Backoff,
    series: Rc<Series>,
}

enum Life {
    Due,
    Running(Addr<ServiceActor>, Instant),
    Retiring,
    BackingOff { _timer: Task },
}

enum News {
    Exited { panicked: bool },
    Rested,
}

struct Report {
    key: Key,
    uid: Arc<str>,
    news: News,
    _stamp: Stamp,
}

impl Message for Report {
    type Result = ();
}

impl Registry {
    /// Starts or retires an actor so that there is one for the object that now has this name, if any has.
    pub(super) fn supervise(&mut self, key: &Key, context: &mut Context<Self>) {
        let uid = self
            .shared
            .elasti_services
            .get(key)
            .map(|es| es.uid.clone());
        if let Some(slot) = self
            .slots
            .get_mut(key)
            .filter(|slot| Some(&slot.uid) != uid.as_ref())
        {
            match &slot.life {
                Life::Running(address, _) => {
                    address.do_send(Retire {
                        _stamp: Stamp::new("retire"),
                    });
                    slot.life = Life::Retiring;
                }
                Life::Retiring => {}
                Life::Due | Life::BackingOff { .. } => drop(self.slots.remove(key)),
            }
        }
        let Some(uid) = uid else { return };
        let slot = self.slots.entry(key.clone()).or_insert_with(|| Slot {
            uid,
            life: Life::Due,
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(30)),
            series: Series::new(key.clone()),
        });
        if let Life::Due = slot.life {
            let own = Context::new();
            let actor = ServiceActor::new(
                self.shared.clone(),
                key.clone(),
                slot.uid.clone(),
                slot.series.clone(),
                own.address(),
            );
            slot.life = Life::Running(own.address(), Instant::now());
            // Caught here, the actor is dropped after the unwinding, when a second panic would not abort the process.
            let life = spawn_local(AssertUnwindSafe(own.into_future(actor)).catch_unwind());
            let report = reporter(context, key, &slot.uid);
            spawn_local(async move {
                report(News::Exited {
                    panicked: !matches!(life.await, Ok(Ok(()))),
                })
            });
        }
    }
}

fn reporter(context: &Context<Registry>, key: &Key, uid: &Arc<str>) -> impl FnOnce(News) + use<> {
    let (registry, key, uid) = (context.address(), key.clone(), uid.clone());
    move |news| {
        registry.do_send(Report {
            key,
            uid,
            news,
            _stamp: Stamp::new("supervise"),
        })
    }
}

impl Handler<Report> for Registry {
    type Result = ();

    fn handle(&mut self, Report { key, uid, news, .. }: Report, context: &mut Context<Self>) {
        let Some(slot) = self.slots.get_mut(&key).filter(|slot| slot.uid == uid) else {
            return;
        };
        match (news, &slot.life) {
            (News::Exited { panicked }, Life::Running(_, since)) => {
                if since.elapsed() >= HEALTHY {
                    slot.backoff.failures = 0;
                }
                let (delay, cause) = (
                    slot.backoff.next(),
                    if panicked { "panic" } else { "stopped" },
                );
                METRICS.restarts.with_label_values(&[cause]).inc();
                tracing::error!(elastiservice = %key, cause, ?delay, "an actor ended unasked; restarting it");
                let report = reporter(context, &key, &uid);
                slot.life = Life::BackingOff {
                    _timer: Task::spawn(sleep(delay).map(|()| report(News::Rested))),
                };
            }
            (News::Exited { .. }, Life::Retiring) | (News::Rested, Life::BackingOff { .. }) => {
                slot.life = Life::Due
            }
            _ => {}
        }
        self.supervise(&key, context);
    }
}
