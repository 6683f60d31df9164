//! The `prometheus` trigger: a query, and a check that Prometheus itself was up.

pub(crate) mod reach;
pub(crate) mod reply;
mod servers;

use super::{
    address::{self, BadAddress, Trust},
    metadata::{DEFAULT_UPTIME_FILTER, PrometheusTrigger},
    shared_calls::SharedCalls,
};
use crate::{
    config::{PrometheusConfig, SetupError},
    http::Network,
};
use elasti_core::triggers::{INVALID_TRIGGER, Reading};
use elasti_watch::text::brief;
use reach::Reach;
use reqwest::{Url, header::HeaderMap};
use servers::{Asker, Query, Servers, given};
use std::{rc::Rc, time::Duration};

/// Every idle ElastiService with the same server and cooldown has the same uptime query. An answer
/// that is reused for less than any scrape interval hides no outage.
const UPTIME_REUSE: Duration = Duration::from_secs(1);
const UPTIME_CHECK_FAILED: &str = "UptimeCheckFailed";

pub(super) struct Prometheus {
    default_server: Option<Url>,
    allowed_servers: Vec<String>,
    reach: Reach,
    calls: SharedCalls<Servers>,
}

/// How a query of the default server has gone.
pub(crate) struct Trial {
    /// The server's address, without any path or password.
    pub(crate) origin: String,
    pub(crate) failure: Option<String>,
    pub(crate) has_uptime_series: bool,
}

impl Prometheus {
    pub(super) fn start(
        config: &PrometheusConfig,
        network: Rc<dyn Network>,
        reach: Reach,
    ) -> Result<Self, SetupError> {
        let servers = Servers::new(config, network)?;
        let default_server = given(&config.address).map(address::parse).transpose();
        let allowed = config
            .allowed
            .iter()
            .filter(|entry| !entry.trim().is_empty());
        Ok(Self {
            default_server: default_server.map_err(|error| {
                SetupError(format!("PROMETHEUS_TRIGGER_SERVER_ADDRESS {error}"))
            })?,
            allowed_servers: allowed.cloned().collect(),
            reach,
            calls: SharedCalls::start("prometheus", servers),
        })
    }

    /// Checks that a trigger has a server, and may use it.
    pub(super) fn check(&self, trigger: &PrometheusTrigger) -> Result<(), BadAddress> {
        self.main_query(trigger, "").map(drop)
    }

    pub(super) async fn read(
        &self,
        trigger: &PrometheusTrigger,
        namespace: &str,
        cooldown: Duration,
    ) -> Reading {
        self.judge(trigger, namespace, cooldown)
            .await
            .unwrap_or_else(|unknown| unknown)
    }

    pub(super) async fn try_default(&self) -> Option<Trial> {
        let origin = self.default_server.as_ref()?.origin().ascii_serialization();
        let trigger = PrometheusTrigger {
            query: "vector(0)".into(),
            threshold: 1.0,
            server: None,
            uptime_filter: Some(DEFAULT_UPTIME_FILTER.into()),
            headers: HeaderMap::new(),
        };
        let unknown = self.judge(&trigger, "", UPTIME_REUSE).await.err();
        Some(Trial {
            origin,
            has_uptime_series: unknown.is_none(),
            failure: unknown
                .filter(|reading| reading.reason != UPTIME_CHECK_FAILED)
                .map(|reading| reading.message),
        })
    }

    async fn judge(
        &self,
        trigger: &PrometheusTrigger,
        namespace: &str,
        cooldown: Duration,
    ) -> Result<Reading, Reading> {
        let mut query = self
            .main_query(trigger, namespace)
            .map_err(|error| Reading::unknown(INVALID_TRIGGER, error.to_string()))?;
        if query.trust == Trust::Guarded {
            let routed = self.reach.route(&query.server, namespace).await;
            query.server =
                routed.map_err(|error| Reading::unknown("ServerNotAllowed", error.to_string()))?;
        }
        let value = self.ask(query.clone()).await?;
        let threshold = trigger.threshold;
        // KubeElasti reads exactly -1 as busy.
        if value >= threshold || value == -1.0 {
            return Ok(Reading::busy(format!(
                "the query gave {value}, and the threshold is {threshold}"
            )));
        }

        let idle = Reading::idle(format!(
            "the query gave {value}, below the threshold {threshold}"
        ));
        let Some(filter) = &trigger.uptime_filter else {
            return Ok(idle);
        };
        if self.is_up(&query, uptime_query(filter, cooldown)).await? {
            return Ok(idle);
        }

        let (is_up_now, filter) = (up_query(filter), brief(filter));
        if !self.is_up(&query, is_up_now).await? {
            let message = format!(
                "up{{{filter}}} is not 1, so traffic may be going uncounted; if Prometheus is running, \
                 set uptimeFilter to labels that find it, or uptimeCheck to false"
            );
            return Err(Reading::unknown(UPTIME_CHECK_FAILED, message));
        }
        // The cooldown runs from here, and ends as the outage passes out of the check's range.
        Ok(Reading {
            reason: "RecentOutage",
            message: format!(
                "{}, but it sleeps only once up{{{filter}}} has been 1 for a whole cooldown",
                idle.message
            ),
            lag: None,
            ..idle
        })
    }

    /// Runs a query about Prometheus itself, on the server of the `main` one.
    async fn is_up(&self, main: &Query, promql: String) -> Result<bool, Reading> {
        let query = Query {
            promql,
            reuse_for: UPTIME_REUSE,
            ..main.clone()
        };
        let value = self.ask(query).await.map_err(|error| {
            let message = format!("the check of uptimeFilter failed: {}", error.message);
            Reading::unknown(UPTIME_CHECK_FAILED, message)
        })?;
        Ok(value == 1.0)
    }

    fn main_query(
        &self,
        trigger: &PrometheusTrigger,
        namespace: &str,
    ) -> Result<Query, BadAddress> {
        let default = self.default_server.as_ref();
        let server = trigger
            .server
            .as_ref()
            .or(default)
            .ok_or(BadAddress::Missing)?;
        Ok(Query {
            server: server.clone(),
            trust: address::trust(server, default, &self.allowed_servers)?,
            headers: trigger
                .headers
                .iter()
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            promql: trigger.query.clone(),
            reuse_for: Duration::ZERO,
            asker: Asker(namespace.into()),
        })
    }

    async fn ask(&self, query: Query) -> Result<f64, Reading> {
        let answer = self.calls.ask(Rc::new(query)).await;
        answer.unwrap_or_else(|| Err(Reading::unknown("Unreachable", "the query was interrupted")))
    }
}

fn up_query(filter: &str) -> String {
    format!("max(up{{{filter}}}) or vector(0)")
}

/// Without a step, a subquery uses the evaluation interval, and a shorter range is often empty.
fn uptime_query(filter: &str, cooldown: Duration) -> String {
    let range = cooldown.as_secs().max(1);
    let step = (range / 2).clamp(1, 30).max(range / 1000);
    format!("min_over_time(({})[{range}s:{step}s])", up_query(filter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_uptime_step_fits_its_range() {
        for (cooldown, range) in [
            (1, "[1s:1s]"),
            (30, "[30s:15s]"),
            (900, "[900s:30s]"),
            (604_800, "[604800s:604s]"),
        ] {
            assert!(
                uptime_query("job=\"a\"", Duration::from_secs(cooldown)).contains(range),
                "{cooldown}"
            );
        }
    }
}
