//! Starts the watches and the registry, and holds what all actors share.

use crate::{
    cluster::{Cluster, Events},
    informer::{self, Es, Feed, Key, Scope, Service, Slice, Terminating, follow_namespace},
    metrics::METRICS,
    registry::{Assignment, Registry},
    resolvers::Resolvers,
    target::{Kinds, normalise},
    trigger::{Kubelets, Prometheus, PrometheusConfig, SetupError},
    turns::Turns,
};
use elasti_core::Time;
use kube::Client;
use std::{cell::Cell, collections::HashSet, ops::RangeInclusive, rc::Rc, time::Duration};
use tokio::time::{Instant, sleep};

/// The administrator's settings.
#[derive(Clone)]
pub struct Config {
    /// The operator's own namespace, where it keeps the port cursor.
    pub namespace: String,
    /// The Service that selects the resolvers.
    pub resolver_service: Key,
    /// The resolvers' admin port.
    pub resolver_port: u16,
    /// The resolver ports to hand out.
    pub ports: RangeInclusive<u16>,
    /// The pause between two readings of a trigger.
    pub polling_interval: Duration,
    /// How long the resolvers are published before a scale-down.
    pub settle: Duration,
    /// How often every actor looks again unprompted.
    pub resync: Duration,
    /// Whether our endpoints refer to the resolver pods.
    pub target_ref: bool,
    /// Whether each Service gets a private twin for the resolvers to dial.
    pub private_services: bool,
    /// The Prometheus trigger's defaults and limits.
    pub prometheus: PrometheusConfig,
    /// Whether the traffic trigger checks kubelets' certificates.
    pub verify_kubelet: bool,
}

impl Config {
    /// The settings of an installation in `namespace` that changes none.
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            resolver_service: Key::new(namespace, "elasti-resolver-service"),
            resolver_port: 8013,
            ports: 10_000..=32_767,
            polling_interval: Duration::from_secs(30),
            settle: Duration::from_secs(5),
            resync: Duration::from_secs(300),
            target_ref: true,
            private_services: false,
            prometheus: PrometheusConfig::default(),
            verify_kubelet: true,
        }
    }
}

/// What every actor may read. Each feed has one writer, and no actor writes any but the registry.
pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) cluster: Cluster,
    pub(crate) events: Events,
    pub(crate) elasti_services: Rc<Feed<Es>>,
    pub(crate) services: Rc<Feed<Service>>,
    pub(crate) slices: Rc<Feed<Slice>>,
    pub(crate) assignments: Rc<Feed<Assignment>>,
    /// The namespaces that are about to take our Role with them, each as a name in the namespace "".
    pub(crate) terminating: Rc<Feed<Terminating>>,
    pub(crate) kinds: Kinds,
    pub(crate) resolvers: Rc<Resolvers>,
    pub(crate) prometheus: Prometheus,
    pub(crate) kubelets: Kubelets,
    /// For latency probes. Each opens a connection, as a new caller would.
    pub(crate) pod_client: reqwest::Client,
    pub(crate) turns: Turns,
    /// Everything is to be handed back.
    pub(crate) releasing: Cell<bool>,
    leading: Cell<bool>,
    epoch: Instant,
}

type Feeds = (Rc<Feed<Es>>, Rc<Feed<Service>>, Rc<Feed<Slice>>);

impl Shared {
    pub(crate) fn new(
        scope: &Scope,
        express: Client,
        config: Config,
        (elasti_services, services, slices): Feeds,
    ) -> Result<Rc<Self>, SetupError> {
        let cluster = Cluster::new(scope.client.clone(), express);
        Ok(Rc::new(Self {
            prometheus: Prometheus::new(&config.prometheus)?,
            kubelets: Kubelets::new(config.polling_interval, config.verify_kubelet)?,
            pod_client: crate::http::pod_client()
                .pool_max_idle_per_host(0)
                .build()
                .expect("its settings are constants"),
            config,
            events: Events::new(cluster.clone()),
            cluster,
            elasti_services,
            services,
            slices,
            assignments: Feed::new(&[]),
            terminating: Feed::new(&[]),
            kinds: Kinds::new(scope.clone()),
            resolvers: Resolvers::new(),
            turns: Turns::new(),
            releasing: Cell::new(false),
            leading: Cell::new(false),
            epoch: Instant::now(),
        }))
    }

    /// An instant on the core's clock.
    pub(crate) fn time(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.epoch)
    }

    pub(crate) fn instant(&self, time: Time) -> Instant {
        self.epoch + time
    }
}

/// An operator. It only watches until it is told to lead.
#[derive(Clone)]
pub struct Operator(Rc<Shared>);

impl Operator {
    /// Starts the watches. Wakes go through `express`, which should have little else to do.
    pub fn start(scope: &Scope, express: Client, config: Config) -> Result<Self, SetupError> {
        std::sync::LazyLock::force(&METRICS);
        let feeds = (
            informer::elasti_services(scope),
            informer::services(scope),
            informer::slices(scope),
        );
        let shared = Shared::new(scope, express, config, feeds)?;
        for name in shared
            .services
            .sources()
            .into_iter()
            .filter(|name| !name.is_empty())
        {
            let (shared, client) = (shared.clone(), scope.client.clone());
            tokio::task::spawn_local(async move {
                let note = |state| {
                    shared.terminating.set(Key::new("", &name), state);
                    shared.assignments.notify_all();
                };
                follow_namespace(client, &name, note).await
            });
        }
        Ok(Self(shared))
    }

    /// The ElastiServices.
    pub fn elasti_services(&self) -> &Rc<Feed<Es>> {
        &self.0.elasti_services
    }

    /// Whether the watches have been read in full.
    pub fn synced(&self) -> bool {
        self.0.elasti_services.synced() && self.0.services.synced() && self.0.slices.synced()
    }

    /// Opens the watches on workloads as soon as it is known which the actors will want, and keeps them open, so that
    /// a new leader has nothing left to list.
    pub async fn keep_warm(self) {
        let mut _watches = Vec::new();
        while !self.0.leading.get() {
            let all = self.0.elasti_services.all();
            let targets = all
                .iter()
                .filter_map(|(_, es)| Some(normalise(&es.spec.as_ref().ok()?.scale_target_ref)));
            let kinds: HashSet<_> = targets
                .map(|target| (target.api_version, target.kind))
                .collect();
            _watches = kinds
                .iter()
                .map(|(api_version, kind)| self.0.kinds.workloads(api_version, kind))
                .collect();
            drop(all);
            sleep(Duration::from_millis(if self.synced() {
                10_000
            } else {
                500
            }))
            .await;
        }
    }

    /// Allows writes until a time, and none after it. If this is never called, there is no limit.
    pub fn extend_term(&self, until: Instant) {
        self.0.cluster.extend_term(until);
    }

    /// Runs the actors. It returns only if the registry dies, after which the process must end.
    pub async fn lead(&self) {
        let Self(shared) = self;
        shared.leading.set(true);
        let (service, port) = (
            shared.config.resolver_service.clone(),
            shared.config.resolver_port,
        );
        let resync = async {
            loop {
                sleep(shared.config.resync).await;
                shared.assignments.notify_gently().await;
            }
        };
        tokio::select! {
            () = Registry::run(shared.clone()) => {}
            () = shared.resolvers.clone().listen(shared.slices.clone(), service, port) => {}
            () = resync => {}
        }
    }

    /// Makes the actors hand back every workload, as if each ElastiService were being deleted.
    pub fn release(&self) {
        self.0.releasing.set(true);
        self.0.assignments.notify_all();
    }
}
