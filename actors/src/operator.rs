//! Puts the parts together, in two stages: a standby only watches, and a leader also runs actors.

use crate::{
    checker::Checker,
    cluster::{Api, ApiClient, Events, Lanes},
    config::{Config, SetupError},
    feeds::Feeds,
    group,
    http::{self, Network},
    metrics::METRICS,
    mirror, record,
    registry::{Registry, RegistryParts},
    roster::{self, Dialer},
    runtime::{clock::Clock, term::Term},
    scale_target::{KindWatches, TargetWatches},
    service::{LatencyClient, Spawner},
    spec::names::named_by,
    template::Admission,
    trigger::{Reach, TriggerClients},
};
use actix::AsyncContext;
use elasti_watch::{
    ElastiGroup, KindWatch, NetworkPolicy, PodLookups, Scope, TerminatingNamespaces, Watches,
    task::run_isolated,
};
use kube::Client;
use ring::rand::{self, SystemRandom};
use std::{convert::Infallible, rc::Rc, sync::LazyLock, time::Duration};
use tokio::time::sleep;

/// What the operator is connected to.
pub(crate) struct Connections {
    pub(crate) scope: Scope,
    pub(crate) wake_client: Client,
    pub(crate) network: Rc<dyn Network>,
    pub(crate) clock: Clock,
}

/// An operator that is watching, and has not begun to lead.
pub struct Operator {
    config: Config,
    scope: Scope,
    clock: Clock,
    network: Rc<dyn Network>,
    api: Api,
    /// What it will show the resolvers and the agents, once it leads. It is never stored.
    token: Rc<str>,
    triggers: Rc<TriggerClients>,
    pod_lookups: Rc<PodLookups>,
    watches: Watches,
    groups: KindWatch<ElastiGroup>,
    policies: Rc<KindWatch<NetworkPolicy>>,
    namespaces: TerminatingNamespaces,
    kinds: KindWatches,
    /// The watches on workloads that a standby keeps open.
    warm: TargetWatches,
}

impl Operator {
    /// Starts the watches. Wakes go through `wake_client`, which should have little else to do.
    pub fn start(
        scope: Scope,
        wake_client: Client,
        config: Config,
        term: &Term,
    ) -> Result<Self, SetupError> {
        let surroundings = Connections {
            scope,
            wake_client,
            network: http::sockets(),
            clock: Clock::system(),
        };
        Self::start_in(surroundings, config, term)
    }

    pub(crate) fn start_in(
        surroundings: Connections,
        config: Config,
        term: &Term,
    ) -> Result<Self, SetupError> {
        let Connections {
            scope,
            wake_client,
            network,
            clock,
        } = surroundings;
        LazyLock::force(&METRICS);
        let client = ApiClient::new(scope.client.clone(), term.clone());

        let api = Api {
            wake_client: ApiClient::new(wake_client, term.clone()),
            lanes: Rc::new(Lanes::new(config.shares.api_writes)),
            events: Events::start(client.clone()),
            client,
        };
        let (watches, token) = (Watches::start(&scope), new_token());
        let policies = Rc::new(KindWatch::network_policies(&scope));
        let pod_lookups = PodLookups::new(scope.client.clone(), watches.services.clone());
        let reach = Reach::new(
            &scope,
            &watches,
            policies.feed().clone(),
            pod_lookups.clone(),
            &config,
        );
        let triggers =
            TriggerClients::start(&config, &api, &network, &watches.slices, reach, &token)?;
        Ok(Self {
            triggers: Rc::new(triggers),
            pod_lookups,
            api,
            token,
            clock,
            network,
            watches,
            groups: KindWatch::groups(&scope),
            policies,
            namespaces: TerminatingNamespaces::start(&scope),
            kinds: KindWatches::new(scope.clone(), &config.recipes),
            scope,
            config,
            warm: TargetWatches::default(),
        })
    }

    /// The main watches.
    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    /// What answers `elasti doctor`.
    pub fn checker(&self) -> Checker {
        let (slices, network) = (self.watches.slices.clone(), self.network.clone());
        Checker::new(&self.config, slices, network, self.triggers.clone())
    }

    /// Keeps the watches that the actors will need open, so that a new leader has nothing to list.
    pub async fn stand_by(&mut self) -> Infallible {
        loop {
            let mut needed = TargetWatches::default();
            for (key, object) in self.watches.elasti_services.all() {
                if let Ok(spec) = &object.spec {
                    self.kinds.add_workload(
                        &mut needed,
                        key.namespace(),
                        &named_by(spec).scale_target_ref,
                    );
                }
            }
            self.warm = needed;
            sleep(Duration::from_millis(if self.watches.is_synced() {
                10_000
            } else {
                500
            }))
            .await;
        }
    }

    /// Runs the actors. It returns only if the registry dies, and then the process must end.
    pub async fn lead(self) {
        let Self {
            pod_lookups,
            config,
            scope,
            clock,
            network,
            api,
            token,
            triggers,
            watches,
            groups,
            policies,
            namespaces,
            kinds,
            warm,
        } = self;
        let dialer = Dialer::new(network.clone(), config.resolver_port, token.clone());
        let (resolvers, _roster) = roster::start(
            watches.slices.clone(),
            config.resolver_service.clone(),
            dialer,
            clock,
        );
        let _deletion_costs = roster::deletion_cost::start(
            resolvers.reports.clone(),
            api.client.clone(),
            config.resolver_service.clone(),
        );
        let parts = RegistryParts::new();
        let (mirror, _mirror_task) = config
            .mirror_policy
            .as_ref()
            .map(|base| {
                let inputs = mirror::Inputs {
                    base: config.resolver_service.sibling(base),
                    watches: watches.clone(),
                    assignments: parts.assignments.feed().clone(),
                    policies: policies.clone(),
                    settle_time: config.settle,
                };
                mirror::start(inputs, api.client.clone())
            })
            .unzip();

        let admission = config.template_policy.as_ref().map(|policy| {
            let (client, home) = (api.client.clone(), &config.namespace);
            Rc::new(Admission::start(client, policy, home, &scope.namespaces))
        });
        let (config, api) = (Rc::new(config), Rc::new(api));
        let ledger = KindWatch::ledger(scope.client.clone(), &config.namespace);
        let _groups = (!config.releasing).then(|| {
            let inputs = group::Inputs {
                config: config.clone(),
                clock,
                api: api.clone(),
                watches: watches.clone(),
                groups: groups.feed().clone(),
            };
            group::start(inputs, scope)
        });
        let _record = config.keeps_record.then(|| {
            let keeper = record::Keeper {
                config: config.clone(),
                clock,
                client: api.client.clone(),
                elasti_services: watches.elasti_services.clone(),
            };
            keeper.start()
        });
        let assignments = parts.assignments.feed().clone();
        let spawner = Spawner {
            admission,
            config: config.clone(),
            clock,
            feeds: Feeds {
                watches,
                assignments: assignments.clone(),
                memberships: parts.memberships.feed().clone(),
                resolvers,
                mirror,
            },
            api,
            registry: parts.context.address().recipient(),
            triggers,
            latency_client: Rc::new(LatencyClient::new(network, pod_lookups)),
        };
        let groups_feed = groups.feed().clone();
        let registry = Registry::run(
            spawner,
            groups_feed,
            parts,
            kinds,
            namespaces,
            ledger,
            &token,
        );
        let housekeeping = async {
            // By then the registry has taken over the watches that are needed.
            sleep(Duration::from_secs(10)).await;
            drop(warm);
            loop {
                sleep(config.resync).await;
                assignments.notify_all_gradually().await;
            }
        };
        tokio::select! {
            _ = run_isolated(registry) => {}
            () = housekeeping => {}
        }
    }
}

fn new_token() -> Rc<str> {
    let random = rand::generate(&SystemRandom::new()).expect("the kernel gives random bytes");
    format!("{:032x}", u128::from_le_bytes(random.expose())).into()
}
