//! Triggers: evidence that a workload is idle or busy.

mod address;
mod connections;

mod metadata;
mod prometheus;

mod shared_calls;
mod traffic;

pub(crate) use connections::{CalledPod, CalledPods, Insiders, SeenCaller};
pub(crate) use prometheus::reach::Reach;

pub(crate) use traffic::{MeasuredPods, http_probe};

use crate::{
    cluster::{Api, ApiClient},
    config::{Config, SetupError},
    http::Network,
    metrics::METRICS,
    runtime::clock::Clock,
};
use connections::agents::Agents;
use elasti_core::{
    connections::Rules,
    triggers::{INVALID_TRIGGER, Reading},
};
use elasti_crds::{BadField, TriggerType};
use elasti_watch::{Feed, Slice};
use futures_util::{
    FutureExt,
    future::{join, join_all},
};
use metadata::PrometheusTrigger;
use prometheus::Prometheus;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;
use traffic::{TrafficMeters, kubelet::Kubelets};

/// One trigger of a spec, checked and ready to be read.
pub(crate) enum Trigger {
    Prometheus(Box<PrometheusTrigger>),
    Traffic {
        threshold: f64,
    },
    Connections(Box<Rules>),
    /// The trigger is not polled: the registry says whether anything that needs the workload is in use.
    Dependents,
    /// The trigger's settings cannot be used, for this reason. It always reads as unknown.
    Invalid(BadField),
}

impl Trigger {
    pub(crate) fn is_polled(&self) -> bool {
        !matches!(self, Self::Dependents)
    }

    pub(crate) fn connection_rules(&self) -> Option<&Rules> {
        match self {
            Self::Connections(rules) => Some(rules),
            _ => None,
        }
    }

    /// What it reads while the workload is stopped, if that needs no poll.
    pub(crate) fn reading_when_stopped(&self) -> Option<Reading> {
        matches!(self, Self::Traffic { .. } | Self::Connections(_)).then(Reading::no_pods)
    }
}

/// What one poll needs to know of an ElastiService.
pub(crate) struct PollRequest<'a> {
    pub(crate) clock: Clock,
    pub(crate) triggers: &'a [Trigger],
    pub(crate) namespace: &'a str,
    pub(crate) cooldown: Duration,
    /// The time from one regular poll to the next.
    pub(crate) interval: Duration,
    pub(crate) pods: &'a PolledPods,
    pub(crate) memory: &'a mut PollMemory,
}

/// The workload's pods, for each kind of trigger that it has, unless there are meant to be none.
pub(crate) struct PolledPods {
    pub(crate) measured: Option<MeasuredPods>,
    pub(crate) called: Option<CalledPods>,
}

/// What an ElastiService's triggers keep from one poll to the next.
#[derive(Default)]
pub(crate) struct PollMemory {
    meters: TrafficMeters,
    connections: Option<Box<connections::Memory>>,
}

/// What one poll has found.
pub(crate) struct Readings {
    /// One for each trigger, if that is polled.
    pub(crate) readings: Vec<Option<Reading>>,
    /// Those whom the `connections` trigger has seen, if it has looked.
    pub(crate) callers: Option<Vec<SeenCaller>>,
}

/// The clients for Prometheus, the kubelets and the node agents.
pub(crate) struct TriggerClients {
    api: ApiClient,
    prometheus: Prometheus,
    kubelets: Kubelets,
    connections: connections::Clients,
}

impl TriggerClients {
    /// `token` is what this operator will show the agents, once it leads.
    pub(crate) fn start(
        config: &Config,
        api: &Api,
        network: &Rc<dyn Network>,
        slices: &Rc<Feed<Slice>>,
        reach: Reach,
        token: &Rc<str>,
    ) -> Result<Self, SetupError> {
        let agents = |agent| Agents::new(agent, slices.clone(), network.clone(), token.clone());
        Ok(Self {
            api: api.client.clone(),
            connections: connections::Clients {
                agents: config.agent.clone().map(agents),
                api: api.client.clone(),
                lanes: api.lanes.clone(),
            },
            prometheus: Prometheus::start(&config.prometheus, network.clone(), reach)?,
            kubelets: Kubelets::start(config, api.client.clone(), network.clone())?,
        })
    }

    /// Checks the trigger at `index` of a spec. What only looks like a mistake goes into
    /// `warnings`.
    pub(crate) fn parse(
        &self,
        index: usize,
        spec: &elasti_crds::Trigger,
        warnings: &mut Vec<String>,
    ) -> Trigger {
        let path = format!("spec.triggers[{index}].metadata");
        let parsed = match spec.type_ {
            TriggerType::Dependents => Ok(Trigger::Dependents),
            TriggerType::Connections => connections::parse(&path, &spec.metadata, warnings)
                .map(|rules| Trigger::Connections(rules.into())),
            TriggerType::Traffic => metadata::traffic_threshold(&path, &spec.metadata, warnings)
                .map(|threshold| Trigger::Traffic { threshold }),
            TriggerType::Prometheus => PrometheusTrigger::parse(&path, &spec.metadata, warnings)
                .and_then(|trigger| match self.prometheus.check(&trigger) {
                    Ok(()) => Ok(Trigger::Prometheus(trigger.into())),
                    Err(error) => Err(BadField::under(&path, "serverAddress", error)),
                }),
        };
        parsed.unwrap_or_else(Trigger::Invalid)
    }

    /// Reads a node's kubelet as a traffic trigger would. Returns why that fails, with the fix.
    pub(crate) async fn try_kubelet(&self, node: &str) -> Option<String> {
        Some(self.kubelets.counters(node).await.err()?.message)
    }

    /// Queries the default Prometheus, if there is one.
    pub(crate) async fn try_prometheus(&self) -> Option<prometheus::Trial> {
        self.prometheus.try_default().await
    }

    /// Reads all of an ElastiService's triggers at once.
    pub(crate) async fn read(&self, request: PollRequest<'_>) -> Readings {
        let PollRequest {
            clock,
            triggers,
            namespace,
            cooldown,
            interval,
            pods,
            memory,
        } = request;
        let began = Instant::now();
        // Several traffic triggers judge one measurement, which is made only if there is one.
        let measure = async {
            let (meters, pods) = (&mut memory.meters, pods.measured.as_ref()?);
            // Boxed, as below, so that a poll carries room only for the triggers that it has.
            Some(Box::pin(meters.measure(pods, &self.api, &self.kubelets)).await)
        };

        let measurement = measure.shared();
        let ask_agents = async {
            let earlier = memory.connections.take();
            let question = connections::Question {
                clock,
                namespace,
                rules: triggers.iter().find_map(Trigger::connection_rules)?,
                pods: pods.called.as_ref()?,
                // Polls come a little later than they are due.
                recent: interval + Duration::from_secs(1),
            };
            let kept = earlier.unwrap_or_else(|| connections::Memory::new().into());
            let kept = memory.connections.insert(kept);
            Some(Box::pin(kept.read(question, &self.connections)).await)
        };
        let from_agents = ask_agents.shared();

        let read = async |trigger: &Trigger| {
            let reading = match trigger {
                Trigger::Prometheus(trigger) => {
                    self.prometheus.read(trigger, namespace, cooldown).await
                }
                Trigger::Traffic { threshold } => match measurement.clone().await {
                    Some(measurement) => measurement.judge(*threshold),
                    None => Reading::no_pods(),
                },
                Trigger::Connections(_) => match from_agents.clone().await {
                    Some((reading, _)) => reading,
                    None => Reading::no_pods(),
                },
                Trigger::Invalid(error) => Reading::unknown(INVALID_TRIGGER, error.to_string()),
                Trigger::Dependents => return None,
            };
            METRICS
                .polls
                .with_label_values(&[reading.verdict.name()])
                .inc();
            METRICS.poll_seconds.observe(began.elapsed().as_secs_f64());
            Some(reading)
        };
        let all = join_all(triggers.iter().map(read));
        let (readings, from_agents) = join(all, from_agents.clone()).await;
        Readings {
            readings,
            callers: from_agents.map(|(_, callers)| callers),
        }
    }
}
