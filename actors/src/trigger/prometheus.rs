//! The `prometheus` trigger: a query, and a check that Prometheus itself was up.

pub(crate) mod reach;
pub(crate) mod reply;

use super::{
    address::{self, Guard, Trust},
    metadata::{DEFAULT_UPTIME_FILTER, PrometheusTrigger},
    shared_calls::{Backend, SharedCalls},
};
use crate::{
    config::{PrometheusConfig, SetupError},
    http::{self, Network},
};
use elasti_core::triggers::Reading;
use elasti_watch::{
    fair_queue::FairQueue,
    text::{brief, root_cause},
};
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, OptionFuture},
};
use reach::Reach;
use reqwest::{
    Certificate, Client, ClientBuilder, RequestBuilder, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue},
};
use std::{
    collections::HashMap,
    hash::{Hash, Hasher},
    path::Path,
    rc::Rc,
    time::Duration,
};
use tokio::time::timeout;

/// The deadline of one call, and separately of the wait for its turn.
const DEADLINE: Duration = Duration::from_secs(5);
/// Each server has its own limit on calls in flight, so that one that hangs starves no other.
const CALLS_PER_SERVER: usize = 32;
/// Tenants can name any number of servers, so those also have a limit together.
const CALLS_TO_TENANTS_SERVERS: usize = 48;
/// What a namespace can count on of either.
const CALLS_PER_NAMESPACE: usize = 4;
/// How long a connection to such a server is kept for another call.
const TENANT_IDLE_TIME: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: usize = 64 << 10;
/// A longer query goes in a POST, since proxies limit the length of an address.
const MAX_GET_BYTES: usize = 2048;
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
    pub(super) fn check(&self, trigger: &PrometheusTrigger) -> Result<(), String> {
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
            .map_err(|error| Reading::unknown("InvalidTrigger", error))?;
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

    fn main_query(&self, trigger: &PrometheusTrigger, namespace: &str) -> Result<Query, String> {
        let default = self.default_server.as_ref();
        let server = trigger.server.as_ref().or(default).ok_or(
            "is missing; set it, or the Helm value \
             elastiController.manager.env.prometheusTriggerServerAddress",
        )?;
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

/// Two queries share a call only if all of this is equal, so no tenant gets another's answer.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Query {
    server: Url,
    trust: Trust,
    headers: Vec<(HeaderName, HeaderValue)>,
    promql: String,
    reuse_for: Duration,
    asker: Asker,
}

/// The namespace whose turn a call takes. It makes no difference to the answer, so all are equal.
#[derive(Clone, Eq)]
struct Asker(Rc<str>);

impl PartialEq for Asker {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Asker {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// Makes the calls, to any number of servers.
#[derive(Clone)]
struct Servers {
    network: Rc<dyn Network>,
    authorization: Option<HeaderValue>,
    named_client: Client,
    guarded_client: Client,
    /// By origin, for as long as a server has calls.
    limits: HashMap<String, FairQueue>,
    tenants_servers: FairQueue,
}

impl Servers {
    fn new(config: &PrometheusConfig, network: Rc<dyn Network>) -> Result<Self, SetupError> {
        let roots = config
            .ca_file
            .as_deref()
            .map(read_roots)
            .transpose()?
            .unwrap_or_default();
        let build = |builder: ClientBuilder| {
            builder
                .timeout(DEADLINE)
                .build()
                .map_err(|error| SetupError(root_cause(&error)))
        };
        Ok(Self {
            network,
            authorization: given(&config.authorization).map(credential).transpose()?,
            named_client: build(http::client(roots.clone()))?,
            guarded_client: build(
                http::client(roots)
                    .dns_resolver(Guard)
                    .pool_idle_timeout(TENANT_IDLE_TIME),
            )?,
            limits: HashMap::new(),
            tenants_servers: FairQueue::new(CALLS_TO_TENANTS_SERVERS, CALLS_PER_NAMESPACE),
        })
    }

    fn request(&self, query: &Query) -> RequestBuilder {
        let mut url = query.server.clone();
        url.set_path(&format!(
            "{}/api/v1/query",
            query.server.path().trim_end_matches('/')
        ));

        let mut headers = HeaderMap::from_iter(query.headers.iter().cloned());
        let gets_credential = query.trust == Trust::Named
            && query.server.username().is_empty()
            && !headers.keys().any(address::reroutes);
        if let Some(credential) = self.authorization.as_ref().filter(|_| gets_credential) {
            headers
                .entry(AUTHORIZATION)
                .or_insert_with(|| credential.clone());
        }

        let client = match query.trust {
            Trust::Named => &self.named_client,
            Trust::Guarded => &self.guarded_client,
        };
        let parameters = [("query", &query.promql)];
        if query.promql.len() > MAX_GET_BYTES {
            client.post(url).form(&parameters).headers(headers)
        } else {
            client.get(url).query(&parameters).headers(headers)
        }
    }

    fn limit(&mut self, origin: &str) -> FairQueue {
        if !self.limits.contains_key(origin) {
            self.limits.retain(|_, other| other.is_used());
        }
        let new = || FairQueue::new(CALLS_PER_SERVER, CALLS_PER_NAMESPACE);
        self.limits.entry(origin.into()).or_insert_with(new).clone()
    }
}

impl Backend for Servers {
    type Question = Rc<Query>;
    type Answer = Result<f64, Reading>;

    fn call(&mut self, query: &Rc<Query>) -> LocalBoxFuture<'static, Self::Answer> {
        let origin = query.server.origin().ascii_serialization();
        let (request, limit, network) = (
            self.request(query),
            self.limit(&origin),
            self.network.clone(),
        );
        let namespace = query.asker.0.clone();
        let overall = (query.trust == Trust::Guarded).then(|| self.tenants_servers.clone());
        let call = async move {
            let unreachable = |cause: String| {
                Reading::unknown(
                    "Unreachable",
                    format!("{origin} did not answer: {cause}; check serverAddress"),
                )
            };
            let turn = async {
                let for_server = limit.acquire(&namespace).await;
                let overall = overall.as_ref().map(|queue| queue.acquire(&namespace));
                (for_server, OptionFuture::from(overall).await)
            };
            let permit = timeout(DEADLINE, turn).await;
            let _permit =
                permit.map_err(|_| unreachable("earlier calls are still waiting".into()))?;

            let response = network.send(request).await.map_err(unreachable)?;
            let status = response.status().as_u16();
            match http::limited_body(response, MAX_REPLY_BYTES)
                .await
                .map_err(unreachable)?
            {
                Some(body) => reply::interpret(status, &body),
                None => Err(Reading::unknown(
                    "ReplyTooLarge",
                    "the reply is over 64 KiB; make the query return one number, as sum() does",
                )),
            }
        };
        call.boxed_local()
    }

    fn reuse_for(&self, query: &Rc<Query>) -> Duration {
        query.reuse_for
    }
}

/// A setting, unless it is blank.
fn given(setting: &Option<String>) -> Option<&str> {
    setting
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

fn credential(text: &str) -> Result<HeaderValue, SetupError> {
    let advice = "PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER must be one line, as in `Bearer <token>`";
    let mut value = HeaderValue::try_from(text).map_err(|_| SetupError(advice.into()))?;
    value.set_sensitive(true);
    Ok(value)
}

fn read_roots(path: &Path) -> Result<Vec<Certificate>, SetupError> {
    let unusable = |cause: &str| {
        SetupError(format!(
            "PROMETHEUS_TRIGGER_CA_FILE {}: {cause}",
            path.display()
        ))
    };
    let pem = std::fs::read(path).map_err(|error| unusable(&error.to_string()))?;
    let roots = Certificate::from_pem_bundle(&pem).unwrap_or_default();
    if roots.is_empty() {
        return Err(unusable("it holds no PEM certificate"));
    }
    Ok(roots)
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
