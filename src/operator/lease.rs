//! Leader election, by compare-and-swap on KubeElasti's Lease, so that the two operators exclude each other.
//!
//! Expiry is measured on each process's own monotonic clock: a standby counts from when it last saw the Lease change,
//! and the leader from before it sent that change, over a shorter span.

use elasti_actors::metrics;
use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams, core::ObjectMeta};
use prometheus::IntGauge;
use std::{
    cell::{Cell, RefCell},
    sync::LazyLock,
    time::Duration,
};
use tokio::time::{Instant, sleep, timeout};

pub const NAME: &str = "acf50383.truefoundry.io";
/// How long a standby waits for a Lease that has stopped changing.
const DURATION: Duration = Duration::from_secs(15);
/// How long one renewal lets the leader write.
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const ASK_EVERY: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(3);

static LEADING: LazyLock<IntGauge> = LazyLock::new(|| {
    metrics::register(IntGauge::new(
        "elasti_leader",
        "1 on the operator that holds the Lease.",
    ))
});

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    /// The version last seen, and when it was first seen.
    seen: RefCell<(Option<String>, Instant)>,
    /// Someone else has been seen to hold it.
    witnessed: Cell<bool>,
}

enum Attempt {
    Held { until: Instant },
    Taken { by: String },
    Failed(String),
}

impl Election {
    /// A pod's name will do as identity, since a pod runs one operator at a time: a restart then need not wait.
    pub fn new(client: Client, namespace: &str, pod: Option<String>) -> Self {
        LEADING.set(0);
        let identity = pod.unwrap_or_else(|| format!("elasti-{:016x}", fastrand::u64(..)));
        Self {
            leases: Api::namespaced(client, namespace),
            identity,
            seen: RefCell::new((None, Instant::now())),
            witnessed: Cell::new(false),
        }
    }

    /// Waits for the Lease, and returns when the first term ends.
    pub async fn win(&self) -> Instant {
        let mut said = String::new();
        loop {
            let news = match self.attempt(true).await {
                Attempt::Held { until } => {
                    tracing::info!(identity = self.identity, "leading");
                    LEADING.set(1);
                    return until;
                }
                Attempt::Taken { by } => format!("standing by for {by}"),
                Attempt::Failed(error) => format!("cannot take the Lease {NAME}: {error}"),
            };
            if said != news {
                tracing::info!("{news}");
                said = news;
            }
            sleep(ASK_EVERY).await;
        }
    }

    /// Renews the Lease until someone else has it, and returns who. An unreachable API server only lets the term run
    /// out: restarting would not help, and would delay the recovery.
    pub async fn hold(&self, extend: impl Fn(Instant)) -> String {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            pause = match self.attempt(false).await {
                Attempt::Held { until } => {
                    extend(until);
                    RENEW_EVERY
                }
                Attempt::Taken { by } => return by,
                Attempt::Failed(error) if pause == RENEW_EVERY => {
                    tracing::warn!(error, "cannot renew the Lease; trying again");
                    ASK_EVERY
                }
                Attempt::Failed(_) => ASK_EVERY,
            };
        }
    }

    /// Frees the Lease if it is ours, so that a standby need not wait for it to lapse.
    pub async fn resign(&self) {
        let _ = timeout(
            DEADLINE,
            vacate(&self.leases, |holder| holder == self.identity),
        )
        .await;
    }

    async fn attempt(&self, may_take_over: bool) -> Attempt {
        let until = Instant::now() + TERM;
        match timeout(DEADLINE, self.swap(may_take_over)).await {
            Ok(Ok(None)) => Attempt::Held { until },
            Ok(Ok(Some(by))) => Attempt::Taken { by },
            Ok(Err(error)) => Attempt::Failed(elasti_actors::http::root_cause(&error)),
            Err(_) => Attempt::Failed("the API server did not answer".into()),
        }
    }

    /// Writes our name into the Lease, or returns the name that has to stay.
    async fn swap(&self, may_take_over: bool) -> kube::Result<Option<String>> {
        let blank = || Lease {
            metadata: ObjectMeta {
                name: Some(NAME.into()),
                ..ObjectMeta::default()
            },
            spec: None,
        };
        let mut lease = self.leases.get_opt(NAME).await?.unwrap_or_else(blank);
        if self.seen.borrow().0 != lease.metadata.resource_version {
            self.seen
                .replace((lease.metadata.resource_version.clone(), Instant::now()));
        }
        let (spec, now) = (
            lease.spec.get_or_insert_default(),
            Some(MicroTime(Timestamp::now())),
        );
        let holder = spec
            .holder_identity
            .replace(self.identity.clone())
            .unwrap_or_default();
        if holder != self.identity {
            let duration = spec
                .lease_duration_seconds
                .map_or(DURATION, |it| Duration::from_secs(it.unsigned_abs().into()));
            let unchanged = self.seen.borrow().1.elapsed();
            // A Lease that someone has deleted is its holder's to put back, for as long as its term may still run.
            let deleted = lease.metadata.uid.is_none()
                && may_take_over
                && self.witnessed.get()
                && unchanged < DURATION;
            if deleted || (!holder.is_empty() && (!may_take_over || unchanged < duration)) {
                self.witnessed.set(true);
                return Ok(Some(holder));
            }
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(
                spec.lease_transitions
                    .map_or(0, |count| count.saturating_add(1)),
            );
        }
        (spec.renew_time, spec.lease_duration_seconds) = (now, Some(DURATION.as_secs() as i32));
        match lease.metadata.uid {
            Some(_) => {
                self.leases
                    .replace(NAME, &PostParams::default(), &lease)
                    .await?
            }
            None => self.leases.create(&PostParams::default(), &lease).await?,
        };
        Ok(None)
    }
}

/// Frees the Lease, if its holder is known to have stopped.
pub async fn vacate(leases: &Api<Lease>, stopped: impl Fn(&str) -> bool) -> kube::Result<()> {
    let Some(mut lease) = leases.get_opt(NAME).await? else {
        return Ok(());
    };
    if lease
        .spec
        .as_mut()
        .and_then(|spec| spec.holder_identity.take())
        .is_some_and(|holder| stopped(&holder))
    {
        leases.replace(NAME, &PostParams::default(), &lease).await?;
    }
    Ok(())
}
