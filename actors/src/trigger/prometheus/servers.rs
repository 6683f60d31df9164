//! Calls Prometheus servers, within limits for each server and each namespace.

use super::reply;
use crate::{
    config::{PrometheusConfig, SetupError},
    http::{self, CallError, Network},
    trigger::{
        address::{self, Guard, Trust},
        shared_calls::Backend,
    },
};
use elasti_core::triggers::Reading;
use elasti_watch::{fair_queue::FairQueue, text::root_cause};
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, OptionFuture},
};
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

/// Two queries share a call only if all of this is equal, so no tenant gets another's answer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Query {
    pub(super) server: Url,
    pub(super) trust: Trust,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) promql: String,
    pub(super) reuse_for: Duration,
    pub(super) asker: Asker,
}

/// The namespace whose turn a call takes. It makes no difference to the answer, so all are equal.
#[derive(Clone, Eq)]
pub(super) struct Asker(pub(super) Rc<str>);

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
pub(super) struct Servers {
    network: Rc<dyn Network>,
    authorization: Option<HeaderValue>,
    named_client: Client,
    guarded_client: Client,
    /// By origin, for as long as a server has calls.
    limits: HashMap<String, FairQueue>,
    tenants_servers: FairQueue,
}

impl Servers {
    pub(super) fn new(
        config: &PrometheusConfig,
        network: Rc<dyn Network>,
    ) -> Result<Self, SetupError> {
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
            let unreachable = |cause: CallError| {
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
            let _permit = permit.map_err(|_| unreachable(CallError::Queued))?;

            let response = network.send(request).await.map_err(unreachable)?;
            let status = response.status().as_u16();
            match http::limited_body(response, MAX_REPLY_BYTES).await {
                Ok(body) => reply::interpret(status, &body),
                Err(CallError::TooLarge(_)) => Err(Reading::unknown(
                    "ReplyTooLarge",
                    "the reply is over 64 KiB; make the query return one number, as sum() does",
                )),
                Err(error) => Err(unreachable(error)),
            }
        };
        call.boxed_local()
    }

    fn reuse_for(&self, query: &Rc<Query>) -> Duration {
        query.reuse_for
    }
}

/// A setting, unless it is blank.
pub(super) fn given(setting: &Option<String>) -> Option<&str> {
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
