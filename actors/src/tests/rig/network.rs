//! Plays everything that the operator calls besides the API server: the resolvers, the agent,
//! Prometheus, and the pods.

use super::{agent::FakeAgent, controllers::kubernetes_slice};
use crate::http::{CallError, Network};
use elasti_crds::report::{BEAT, Beat, Caller, Report, Source, Waker};
use elasti_fake_api::{FakeApi, millis};
use futures_util::{FutureExt, future::LocalBoxFuture, stream};
use reqwest::{Body, Request, RequestBuilder, Response, Url};
use serde_json::{Value, json};
use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    convert::Infallible,
    net::IpAddr,
    rc::Rc,
    time::Duration,
};
use tokio::{
    sync::{mpsc, watch},
    task::spawn_local,
    time::sleep,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResolverState {
    Ready,
    Draining,
    /// Kubernetes lists it as ready, but it answers nothing.
    Dead,
    /// It works, but cannot connect to any pod.
    Firewalled,
}

/// What a test can change.
#[derive(Default)]
pub struct Conditions {
    /// The resolver at index `n` has the address 10.1.0.`n`.
    resolvers: Vec<ResolverState>,
    /// The ElastiServices for which a caller is held.
    pub held: HashSet<String>,
    /// Who that caller is.
    pub waker: Option<Waker>,
    /// The ElastiServices for which a call from a known address is held.
    pub held_from: HashMap<String, IpAddr>,
    /// The ElastiServices with a session through the first resolver, and how long each has been quiet.
    pub sessions: HashMap<String, Duration>,
    /// Whether the resolvers and the agent have yet to learn the leader's token, and so refuse it.
    pub token_is_unknown: bool,
    /// Whether Prometheus has been down at some time in the last cooldown.
    pub prometheus_was_down: bool,
    /// Whether the resolvers say that they have no room for probe rules.
    pub rules_skipped: bool,
    /// How long the pods take to answer a latency probe.
    pub latency: Duration,
}

pub struct FakeNetwork {
    api: FakeApi,
    pub conditions: watch::Sender<Conditions>,
    pub agent: RefCell<FakeAgent>,
    /// The `Authorization` header of the latest request for a state stream.
    pub authorization: RefCell<String>,
    /// The queries that have been sent to any Prometheus.
    pub queries: RefCell<Vec<Request>>,
    /// The body of `/metrics` at each address and port. Any other is refused.
    pub pages: RefCell<HashMap<String, String>>,
}

impl FakeNetwork {
    pub fn new(api: FakeApi) -> Rc<Self> {
        Rc::new(Self {
            api,
            conditions: watch::Sender::default(),
            agent: RefCell::default(),
            authorization: RefCell::default(),
            queries: RefCell::default(),
            pages: RefCell::default(),
        })
    }

    pub fn set_resolvers(&self, states: &[ResolverState]) {
        self.conditions
            .send_modify(|conditions| conditions.resolvers = states.into());
        let endpoint = |index| {
            let name = format!("resolver-{index}");
            // The workloads' pods are all on the first one's node.
            let node = if index == 0 { "node" } else { "other" };
            json!({"addresses": [format!("10.1.0.{index}")], "nodeName": node, "targetRef": {"name": name, "uid": name}})
        };
        let slice = kubernetes_slice(
            "elasti-resolver-service",
            (0..states.len()).map(endpoint).collect(),
        );
        self.api
            .within("elasti")
            .put("endpointslices", "resolvers", slice);
    }

    async fn answer(self: Rc<Self>, request: Request) -> Result<Response, CallError> {
        let url = request.url().clone();
        let parameter = |name| Some(url.query_pairs().find(|(other, _)| other == name)?.1);
        let (status, body): (u16, Body) = match url.path() {
            "/state" | "/activity" if self.conditions.borrow().token_is_unknown => (403, "".into()),
            "/activity" => {
                let mut agent = self.agent.borrow_mut();
                agent.reset_alarm(&parameter("uid").unwrap(), parameter("alarm").is_some());
                (
                    200,
                    json!(agent.report(&parameter("pod").unwrap()))
                        .to_string()
                        .into(),
                )
            }
            "/alarms" => {
                let after: u64 = parameter("after").unwrap().parse().unwrap();
                let mut alarms = self.agent.borrow().alarms.subscribe();
                let _ = tokio::time::timeout(
                    Duration::from_secs(30),
                    alarms.wait_for(|alarms| alarms.version != after),
                )
                .await;
                let latest = alarms.borrow().clone();
                (200, json!(latest).to_string().into())
            }
            "/state" => {
                self.authorization
                    .replace(request.headers()["authorization"].to_str().unwrap().into());
                let index = resolver_index(&url);
                self.beat(index).ok_or_else(refused)?;
                let (sender, mut lines) = mpsc::channel(1);
                spawn_local(self.send_beats(index, sender));
                (
                    200,
                    Body::wrap_stream(stream::poll_fn(move |context| lines.poll_recv(context))),
                )
            }
            "/healthz" => {
                self.beat(resolver_index(&url)).ok_or_else(refused)?;
                (200, "".into())
            }
            "/api/v1/query" => {
                self.queries.borrow_mut().push(request);
                let (_, mut query) = url.query_pairs().next().unwrap();
                let was_down = self.conditions.borrow().prometheus_was_down;
                if was_down && query.starts_with("min_over_time") {
                    query = "vector(0)".into();
                }
                (200, prometheus(&query).await.to_string().into())
            }
            "/metrics" => {
                let page = self.pages.borrow().get(url.authority()).cloned();
                (200, page.ok_or_else(refused)?.into())
            }
            "/work" => {
                let latency = self.conditions.borrow().latency;
                sleep(latency).await;
                (200, "".into())
            }
            _ => (404, "".into()),
        };
        Ok(hyper::Response::builder()
            .status(status)
            .body(body)
            .unwrap()
            .into())
    }

    async fn send_beats(
        self: Rc<Self>,
        index: usize,
        lines: mpsc::Sender<Result<String, Infallible>>,
    ) {
        let (mut objects, mut conditions) = (self.api.changes(), self.conditions.subscribe());
        let mut latest = self.beat(index);
        let mut is_news = true;
        while let Some(beat) = &latest {
            let services = if is_news {
                beat.services.clone()
            } else {
                Vec::new()
            };
            let line = json!(Beat { services, ..*beat }).to_string() + "\n";
            if lines.send(Ok(line)).await.is_err() {
                return;
            }
            is_news = tokio::select! {
                _ = objects.changed() => true,
                _ = conditions.changed() => true,
                () = sleep(BEAT) => false,
            };
            if is_news {
                latest = self.beat(index);
            }
        }
    }

    /// All that a resolver has to say, unless it is dead or gone.
    fn beat(&self, index: usize) -> Option<Beat> {
        let conditions = self.conditions.borrow();
        let state = *conditions
            .resolvers
            .get(index)
            .filter(|state| **state != ResolverState::Dead)?;
        let report = |object: &Value| {
            let name = object["metadata"]["name"].as_str().unwrap();
            let ports = object["status"]["ports"].as_array().into_iter().flatten();
            let session = conditions.sessions.get(name).filter(|_| index == 0);
            let peer = conditions.held_from.get(name);
            Report {
                sources: peer.map(|address| {
                    vec![Source {
                        address: *address,
                        held: 1,
                        open: 0,
                        idle_millis: 60_000,
                    }]
                }),
                others_idle_millis: None,
                waker: conditions
                    .waker
                    .clone()
                    .filter(|_| conditions.held.contains(name))
                    .map(Box::new),
                open: session.is_some().into(),
                has_connections: session.is_some(),
                idle_millis: session.map(|quiet_for| quiet_for.as_millis() as u64),
                example: session.map(|_| Caller {
                    address: [10, 3, 0, 1].into(),
                    port: 80,
                }),
                namespace: object["metadata"]["namespace"].as_str().unwrap().into(),
                name: name.into(),
                ports: ports
                    .map(|port| port["resolverPort"].as_u64().unwrap() as u16)
                    .collect(),
                held: u32::from(conditions.held.contains(name)) + u32::from(peer.is_some()),
                reachable: (object["status"]["phase"] == "Settling")
                    .then_some(state != ResolverState::Firewalled),
                rules_skipped: conditions.rules_skipped,
            }
        };
        Some(Beat {
            complete: true,
            draining: state == ResolverState::Draining,
            taking_over: false,
            services: self
                .api
                .list_everywhere("elastiservices")
                .iter()
                .map(|object| report(object))
                .collect(),
        })
    }
}

fn resolver_index(url: &Url) -> usize {
    let (_, last) = url.host_str().unwrap().rsplit_once('.').unwrap();
    last.parse().unwrap()
}

/// It understands `vector(N)` and uptime checks. `hang` is never answered, and the rest match
/// nothing.
async fn prometheus(query: &str) -> Value {
    sleep(millis(20)).await;
    let value = match query
        .strip_prefix("vector(")
        .and_then(|rest| rest.split_once(')'))
    {
        Some((number, _)) => Some(number),
        None if query == "hang" => std::future::pending().await,
        None if query.contains("max(up{") => Some(if query.contains("prometheus") {
            "1"
        } else {
            "0"
        }),
        None => None,
    };
    let result = Vec::from_iter(value.map(|value| json!({"value": [0, value]})));
    json!({"status": "success", "data": {"resultType": "vector", "result": result}})
}

impl Network for Rc<FakeNetwork> {
    fn send(
        &self,
        request: RequestBuilder,
    ) -> LocalBoxFuture<'static, Result<Response, CallError>> {
        self.clone().answer(request.build().unwrap()).boxed_local()
    }
}

fn refused() -> CallError {
    CallError::Transport("connection refused".into())
}
