//! An operator, and the simulated cluster around it.

mod agent;
mod app;
mod controllers;
mod group;
mod network;
mod waiting;

pub use agent::{Call, Job};
pub use app::{App, trigger};
pub use controllers::kubernetes_slice;
pub use group::Group;
pub use network::{FakeNetwork, ResolverState};
pub use waiting::{throughout, until};

use crate::{
    AgentConfig, Checker, Config, Operator, Term, operator::Connections, runtime::clock::Clock,
};
use controllers::run_controllers;
use elasti_fake_api::{FakeApi, local, millis, seconds};
use elasti_watch::{Key, Scope, task::Task};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use std::rc::Rc;
use tokio::time::sleep;

/// The wall clock when a test begins. It is a Thursday.
const START: &str = "2026-01-01T12:00:00Z";

pub struct Rig {
    /// The API server, from the namespace `shop`.
    pub api: FakeApi,
    pub network: Rc<FakeNetwork>,
    pub term: Term,
    /// The settings of the next operator to start.
    pub config: Config,
    pub namespaces: Vec<String>,
    /// That of the running operator.
    pub checker: Option<Checker>,
    clock: Clock,
    operator: Option<Task>,
}

impl Rig {
    /// Runs a test beside an operator with the default settings, and two resolvers.
    pub async fn run(test: impl AsyncFnOnce(&mut Self)) {
        #[expect(deprecated, reason = "it is the provider that the program uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let api = FakeApi::new("shop");
        let mut config = Config::new("elasti");
        config.prometheus.address = Some("http://prometheus.test:9090".into());
        config.prometheus.authorization = Some("Bearer credential".into());

        local(async {
            let _controllers = Task::spawn(run_controllers(api.clone()));
            let mut rig = Self {
                network: FakeNetwork::new(api.clone()),
                api,
                term: Term::default(),
                config,
                namespaces: Vec::new(),
                clock: Clock::starting_at(START.parse().unwrap()),
                checker: None,
                operator: None,
            };
            rig.network.set_resolvers(&[ResolverState::Ready; 2]);
            rig.restart().await;
            test(&mut rig).await;
        })
        .await;
    }

    /// Stops the operator at once, as if its process had been killed.
    pub async fn stop(&mut self) {
        (self.operator, self.checker) = (None, None);
        sleep(millis(1)).await;
    }

    /// Replaces the operator with a new one.
    pub async fn restart(&mut self) {
        self.stop().await;
        let surroundings = Connections {
            scope: Scope {
                client: self.api.client(),
                namespaces: self.namespaces.clone(),
                cache: self.config.cache_budget(),
            },
            wake_client: self.api.client(),
            network: Rc::new(self.network.clone()),
            clock: self.clock,
        };
        let operator = Operator::start_in(surroundings, self.config.clone(), &self.term).unwrap();
        self.checker = Some(operator.checker());
        self.operator = Some(Task::spawn(operator.lead()));
        sleep(seconds(1)).await;
    }

    /// Gives the one node an agent, and replaces the operator with one that knows of agents.
    pub async fn start_agent(&mut self) {
        let endpoint = json!({"addresses": ["10.1.2.0"], "nodeName": "node"});
        let slice = kubernetes_slice("agents", vec![endpoint]);
        self.api
            .within("elasti")
            .put("endpointslices", "agents", slice);
        self.config.agent = Some(AgentConfig {
            service: Key::new("elasti", "agents"),
            port: 8013,
        });
        self.restart().await;
    }

    pub fn app(&self, name: &str) -> App {
        App::new(name, self.api.clone(), self.network.clone())
    }

    /// An app in another namespace, where no controller gives it pods.
    pub fn app_in(&self, namespace: &str, name: &str) -> App {
        App::new(name, self.api.within(namespace), self.network.clone())
    }

    pub fn wall_clock(&self) -> Timestamp {
        self.clock.wall_clock()
    }

    /// The writes that the operator has sent since this was last called, as "verb resource".
    pub fn take_writes(&self) -> Vec<String> {
        let writes = self
            .api
            .take_calls()
            .into_iter()
            .filter(|call| call.is_write());
        writes
            .map(|call| format!("{:?} {}", call.verb, call.resource()))
            .collect()
    }

    /// The per-service part of `/metrics`.
    pub fn metrics(&self) -> String {
        let mut families: Vec<_> = crate::service_metrics().collect();
        families.retain(|family| !family.get_metric().is_empty());
        prometheus::TextEncoder::new()
            .encode_to_string(&families)
            .unwrap()
    }
}
