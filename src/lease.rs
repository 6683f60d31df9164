//! Leader election, by compare-and-swap on a Lease. It is KubeElasti's Lease, so that the two
//! operators exclude each other.
//!
//! Expiry is measured on each process's own monotonic clock. A standby counts from when it last saw
//! the Lease change. The leader counts from before it sent that change, and for a shorter time.

use elasti_watch::{metrics, text::root_cause};
use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams, core::ObjectMeta};
use prometheus::IntGauge;
use std::{sync::LazyLock, time::Duration};
use tokio::time::{Instant, sleep, timeout};

pub const NAME: &str = "acf50383.truefoundry.io";
/// How long a standby waits for a Lease that has stopped changing.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// How long one renewal lets the leader write.
const TERM: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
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
    is_leader: bool,
    /// The `resourceVersion` that was last seen, and when it was first seen.
    last_version: Option<String>,
    last_change: Instant,
    has_seen_a_leader: bool,
}

enum Attempt {
    Held { until: Instant },
    Taken { by: String },
    Failed(String),
}

impl Election {
    /// A pod runs one operator at a time, so its name will do as the identity. An operator that
    /// restarts in its pod then need not wait for its own Lease.
    pub fn new(client: Client, namespace: &str, pod: Option<String>) -> Self {
        LEADING.set(0);
        Self {
            leases: Api::namespaced(client, namespace),
            identity: pod.unwrap_or_else(|| format!("elasti-{:016x}", fastrand::u64(..))),
            is_leader: false,
            last_version: None,
            last_change: Instant::now(),
            has_seen_a_leader: false,
        }
    }

    /// Waits for the Lease, and returns when the first term ends.
    pub async fn win(&mut self) -> Instant {
        let mut last_logged = String::new();
        loop {
            let state = match self.attempt().await {
                Attempt::Held { until } => {
                    tracing::info!(identity = self.identity, "leading");
                    LEADING.set(1);
                    self.is_leader = true;
                    return until;
                }
                Attempt::Taken { by } => format!("standing by for {by}"),
                Attempt::Failed(error) => format!("cannot take the Lease {NAME}: {error}"),
            };
            if state != last_logged {
                tracing::info!("{state}");
                last_logged = state;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Renews the Lease until someone else has it, and returns who that is.
    ///
    /// While the API server cannot be reached, the term just runs out. Restarting would not help,
    /// and would delay the recovery.
    pub async fn hold(&mut self, extend_term: impl Fn(Instant)) -> String {
        let mut is_failing = false;
        loop {
            sleep(if is_failing {
                RETRY_INTERVAL
            } else {
                RENEW_INTERVAL
            })
            .await;
            match self.attempt().await {
                Attempt::Held { until } => {
                    extend_term(until);
                    is_failing = false;
                }
                Attempt::Taken { by } => return by,
                Attempt::Failed(error) if !is_failing => {
                    tracing::warn!(error, "cannot renew the Lease; trying again");
                    is_failing = true;
                }
                Attempt::Failed(_) => {}
            }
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

    async fn attempt(&mut self) -> Attempt {
        let until = Instant::now() + TERM;
        match timeout(DEADLINE, self.write_own_name()).await {
            Ok(Ok(None)) => Attempt::Held { until },
            Ok(Ok(Some(by))) => Attempt::Taken { by },
            Ok(Err(error)) => Attempt::Failed(root_cause(&error)),
            Err(_) => Attempt::Failed("the API server did not answer".into()),
        }
    }

    /// Writes our name into the Lease, or returns the name that has to stay there.
    async fn write_own_name(&mut self) -> kube::Result<Option<String>> {
        let stored = self.leases.get_opt(NAME).await?;
        let exists = stored.is_some();
        let mut lease = stored.unwrap_or_else(|| Lease {
            metadata: ObjectMeta {
                name: Some(NAME.into()),
                ..ObjectMeta::default()
            },
            spec: None,
        });
        if self.last_version != lease.metadata.resource_version {
            self.last_version
                .clone_from(&lease.metadata.resource_version);
            self.last_change = Instant::now();
        }

        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        let holder = spec
            .holder_identity
            .replace(self.identity.clone())
            .unwrap_or_default();
        if holder != self.identity {
            let duration = spec
                .lease_duration_seconds
                .map_or(LEASE_DURATION, |seconds| {
                    Duration::from_secs(seconds.unsigned_abs().into())
                });
            let unchanged_for = self.last_change.elapsed();
            let is_held = !holder.is_empty() && (self.is_leader || unchanged_for < duration);
            // If someone has deleted the Lease, its holder's term may still be running.
            let may_be_held = !exists
                && !self.is_leader
                && self.has_seen_a_leader
                && unchanged_for < LEASE_DURATION;
            if is_held || may_be_held {
                self.has_seen_a_leader = true;
                return Ok(Some(holder));
            }
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(
                spec.lease_transitions
                    .map_or(0, |count| count.saturating_add(1)),
            );
        }

        spec.renew_time = now;
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        if exists {
            self.leases
                .replace(NAME, &PostParams::default(), &lease)
                .await?;
        } else {
            self.leases.create(&PostParams::default(), &lease).await?;
        }
        Ok(None)
    }
}

/// The name of the pod that holds the Lease, if that can be read.
pub async fn holder(leases: &Api<Lease>) -> Option<String> {
    leases.get(NAME).await.ok()?.spec?.holder_identity
}

/// Frees the Lease, if its holder is one that `has_stopped`.
pub async fn vacate(leases: &Api<Lease>, has_stopped: impl Fn(&str) -> bool) -> kube::Result<()> {
    let Some(mut lease) = leases.get_opt(NAME).await? else {
        return Ok(());
    };
    let holder = lease
        .spec
        .as_mut()
        .and_then(|spec| spec.holder_identity.take());
    if holder.is_some_and(|holder| has_stopped(&holder)) {
        leases.replace(NAME, &PostParams::default(), &lease).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use elasti_fake_api::{FakeApi, seconds};

    /// On a paused clock, a wait that never ends would spin for ever.
    async fn within_deadline<T>(wait: impl Future<Output = T>) -> T {
        tokio::time::timeout(seconds(600), wait)
            .await
            .expect("the wait ends")
    }

    /// A server, and two elections of which the first has been won.
    async fn leader_and_standby() -> (FakeApi, Election, Election) {
        let api = FakeApi::new("elasti");
        let election = |pod: &str| Election::new(api.client(), "elasti", Some(pod.into()));
        let (mut leader, standby) = (election("first"), election("second"));
        within_deadline(leader.win()).await;
        (api, leader, standby)
    }

    #[tokio::test(start_paused = true)]
    async fn a_standby_waits_until_the_term_of_a_silent_leader_is_over() {
        let (_api, mut leader, mut standby) = leader_and_standby().await;
        let began = Instant::now();
        within_deadline(standby.win()).await;
        assert_eq!(began.elapsed(), LEASE_DURATION);
        assert_eq!(
            within_deadline(leader.hold(|_| panic!("its term was extended"))).await,
            "second"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_keeps_a_lease_that_is_deleted_and_gives_it_up_at_once_when_it_resigns() {
        let (api, mut leader, mut standby) = leader_and_standby().await;
        let delete = async {
            sleep(Duration::from_millis(4200)).await;
            api.delete("leases", NAME);
            sleep(seconds(60)).await;
        };
        tokio::select! {
            holder = leader.hold(|_| ()) => panic!("{holder} took it"),
            _ = standby.win() => panic!("the standby won"),
            () = delete => {}
        }

        leader.resign().await;
        let began = Instant::now();
        within_deadline(standby.win()).await;
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}
