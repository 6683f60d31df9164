//! A resolver, with the test playing the operator and Kubernetes.

use super::wire::{Pod, Wire, until};
use crate::{Config, Reporter, Resolver};
use elasti_crds::{
    ledger::{self, Entry},
    report::{Beat, Report},
};
use elasti_fake_api::{FakeApi, local, seconds};
use elasti_watch::{Scope, task::Task};
use futures_util::StreamExt;
use serde_json::{Value, json};
use std::{
    cell::Cell,
    collections::HashMap,
    net::{IpAddr, Ipv4Addr},
    pin::pin,
    rc::Rc,
    sync::atomic::{AtomicU16, Ordering},
};
use tokio::{
    net::TcpStream,
    sync::{Notify, watch},
    task::{JoinHandle, spawn_local},
};

pub const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// The leader's token.
pub const TOKEN: &str = "secret";

thread_local! {
    /// Makes the next accept task to go round its loop panic.
    pub static PANICS_ONCE: Cell<bool> = const { Cell::new(false) };
}

pub fn may_panic() {
    if PANICS_ONCE.take() {
        // Unlike `panic!`, this prints nothing.
        std::panic::resume_unwind(Box::new(()));
    }
}

/// Adds annotations to a Lease of the ledger, or removes those that are null.
pub fn write_ledger(api: &FakeApi, lease: &str, annotations: Value) {
    let home = api.within("elasti");
    if home.get("leases", lease).is_null() {
        home.put(
            "leases",
            lease,
            json!({"metadata": {"labels": {ledger::LABEL: "true"}}}),
        );
    }
    home.patch(
        "leases",
        lease,
        json!({"metadata": {"annotations": annotations}}),
    );
}

pub fn write_ledger_head(api: &FakeApi) {
    let digest = ledger::token_digest(TOKEN);
    write_ledger(api, ledger::HEAD, json!({ledger::LEADER_TOKEN: digest}));
}

/// A port that nothing listens on. It is below the range that the kernel hands out by itself, and
/// apart from those of other test processes.
pub fn unused_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 12_000 + (std::process::id() % 200) as u16 * 100;
    let candidates = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    candidates
        .take(1000)
        .find(|port| std::net::TcpListener::bind((LOOPBACK, *port)).is_ok())
        .unwrap()
}

/// What an operator has heard.
#[derive(Default)]
pub struct Heard {
    pub beat: Beat,
    reports: HashMap<String, Report>,
}

/// The chart's defaults, but for a shorter queue.
pub fn config() -> Config {
    Config {
        hold_timeout: seconds(600),
        max_held: 1000,
        held_share: 128,
        operator_namespace: "elasti".into(),
        memory_limit: 80 << 20,
        file_limit: 20_000,
        private_services: false,
        own_addresses: vec![LOOPBACK],
        listen_address: Some(LOOPBACK),
    }
}

pub struct Rig {
    pub api: FakeApi,
    pub reporter: Reporter,
    pub heard: watch::Receiver<Heard>,
    pub stop: Rc<Notify>,
    pub resolver: JoinHandle<()>,
}

impl Rig {
    pub async fn run(test: impl AsyncFnOnce(Self)) {
        Self::run_with(|_, _| (), test).await;
    }

    /// `prepare` can change the settings, and create objects before the resolver starts.
    pub async fn run_with(
        prepare: impl FnOnce(&mut Config, &FakeApi),
        test: impl AsyncFnOnce(Self),
    ) {
        #[expect(deprecated, reason = "it is the provider that the program uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let api = FakeApi::new("shop");
        write_ledger_head(&api);
        let mut config = config();
        prepare(&mut config, &api);

        local(async {
            let resolver = Resolver::start(
                &Scope {
                    client: api.client(),
                    namespaces: Vec::new(),
                    cache: config.cache_budget(),
                },
                config,
            );
            let reporter = resolver.reporter();
            let (sender, heard) = watch::channel(Heard::default());
            let _operator = Task::spawn(listen(reporter.clone(), sender));
            let stop = Rc::new(Notify::new());
            let stopped = stop.clone();
            let resolver = spawn_local(resolver.run(async move { stopped.notified().await }));
            test(Self {
                api,
                reporter,
                heard,
                stop,
                resolver,
            })
            .await;
        })
        .await;
    }

    /// The same resolver, as seen from another namespace.
    pub fn move_to(&mut self, namespace: &str) {
        self.api = self.api.within(namespace);
    }

    /// A sleeping Service with one port, once the resolver listens for it.
    pub async fn asleep(&self, name: &str, port_name: &'static str) -> Service {
        let service = self.record(name, port_name, unused_port());
        service
            .reports(|report| report.ports == [service.resolver_port])
            .await;
        service
    }

    /// The same on a given resolver port, without waiting.
    pub fn record(&self, name: &str, port_name: &'static str, resolver_port: u16) -> Service {
        let service = self.claim(name, port_name, resolver_port);
        self.grant_ports_of(name);
        service
    }

    /// Has the ledger grant an ElastiService the ports that its status lists.
    pub fn grant_ports_of(&self, name: &str) {
        let object = self.api.get("elastiservices", name);
        let text = |value: &Value| Box::from(value.as_str().unwrap());
        for port in object["status"]["ports"].as_array().unwrap() {
            let entry = Entry {
                namespace: text(&object["metadata"]["namespace"]),
                name: name.into(),
                uid: text(&object["metadata"]["uid"]),
                service: text(
                    port.get("service")
                        .unwrap_or(&object["status"]["managed"]["service"]),
                ),
                port_name: text(&port["name"]),
                port: 80,
            };
            let resolver_port = port["resolverPort"].as_u64().unwrap() as u16;
            let (annotation, value) = entry.to_annotation(resolver_port);
            write_ledger(
                &self.api,
                &ledger::page_of(resolver_port),
                json!({annotation: value}),
            );
        }
    }

    /// Writes a sleeping Service's status, as a tenant could, and leaves the ledger as it is.
    pub fn claim(&self, name: &str, port_name: &'static str, resolver_port: u16) -> Service {
        let ports = json!([{"name": port_name, "port": 80}]);
        self.api.put(
            "services",
            name,
            json!({"spec": {"ports": ports, "clusterIPs": ["10.96.0.1"]}}),
        );
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        let names = json!({"service": name, "scaleTargetRef": target});
        let ports = json!([{"name": port_name, "port": 80, "resolverPort": resolver_port}]);
        let status = json!({"phase": "Asleep", "managed": names, "ports": ports});
        self.api.put(
            "elastiservices",
            name,
            json!({"spec": names, "status": status}),
        );
        Service {
            api: self.api.clone(),
            heard: self.heard.clone(),
            name: name.into(),
            port_name,
            resolver_port,
        }
    }
}

async fn listen(reporter: Reporter, heard: watch::Sender<Heard>) {
    let mut lines = pin!(reporter.state_stream());
    while let Some(line) = lines.next().await {
        heard.send_modify(|heard| {
            heard.beat = serde_json::from_slice(&line).unwrap();
            let reports = heard.beat.services.drain(..);
            heard
                .reports
                .extend(reports.map(|report| (report.name.clone(), report)));
        });
    }
}

/// A Service and its ElastiService, of one name.
pub struct Service {
    api: FakeApi,
    heard: watch::Receiver<Heard>,
    pub name: String,
    port_name: &'static str,
    pub resolver_port: u16,
}

impl Service {
    /// Connects to its resolver port, and sends some text.
    pub async fn call(&self, text: &str) -> Wire {
        let mut wire = Wire(
            TcpStream::connect((LOOPBACK, self.resolver_port))
                .await
                .unwrap(),
        );
        wire.send(text).await;
        wire
    }

    /// Changes its ElastiService, and gives the resolver time to see that.
    pub async fn patch(&self, patch: Value) {
        self.api.patch("elastiservices", &self.name, patch);
        super::wire::settle().await;
    }

    /// Lists a pod in a slice of its own. All pods are on loopback, so its port is also its UID.
    pub fn list_pod(&self, port: u16, conditions: Value) {
        let pod = json!({"metadata": {"uid": port.to_string()}, "status": {"podIPs": [{"ip": LOOPBACK}]}});
        self.api.put("pods", &format!("pod-{port}"), pod);
        self.list_endpoint(port, conditions);
    }

    /// The same slice, whether or not there is such a pod.
    pub fn list_endpoint(&self, port: u16, conditions: Value) {
        let labels = json!({
            "kubernetes.io/service-name": self.name,
            "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
        });
        let pod = json!({"name": format!("pod-{port}"), "uid": port.to_string()});
        let slice = json!({
            "metadata": {"labels": labels},
            "ports": [{"name": self.port_name, "port": port}],
            "endpoints": [{"addresses": [LOOPBACK], "conditions": conditions, "targetRef": pod}],
        });
        self.api
            .put("endpointslices", &format!("{}-{port}", self.name), slice);
    }

    /// Starts a pod, which Kubernetes has as ready.
    pub async fn start_pod(&self) -> Pod {
        let pod = Pod::listen().await;
        self.list_pod(pod.port(), json!({"ready": true}));
        pod
    }

    /// The latest report on it.
    pub fn report(&self) -> Report {
        self.heard
            .borrow()
            .reports
            .get(&self.name)
            .cloned()
            .unwrap_or_default()
    }

    pub async fn reports(&self, check: impl Fn(&Report) -> bool) {
        until(&format!("a report on {}", self.name), || {
            check(&self.report())
        })
        .await;
    }

    pub async fn holds(&self, callers: u32) {
        self.reports(|report| report.held == callers).await;
    }
}
