//! Triggers: evidence that a workload is idle or busy.

mod address;
mod connections;
mod metadata;
mod metrics_api;
mod prometheus;
mod shared_calls;
mod traffic;

pub(crate) use connections::{CalledPod, CalledPods, Insiders, SeenCaller, WatchedPod};
pub(crate) use metrics_api::AskedPods;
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
    connections::{Callers, Rules},
    doze::Footprint,
    triggers::{INVALID_TRIGGER, Reading},
};
use elasti_crds::{BadField, ElastiServiceSpec, MAX_TRIGGERS, TriggerType};
use elasti_watch::{Feed, Slice};
use futures_util::{
    FutureExt, StreamExt,
    future::{join, join_all},
    stream::FuturesUnordered,
};
use metadata::PrometheusTrigger;
use metrics_api::{MetricsApi, MetricsApiTrigger};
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
    MetricsApi(Box<MetricsApiTrigger>),
    /// The registry says whether anything that needs the workload is in use. With rules, the agents are
    /// also asked whether its pods are working.
    Dependents(Option<Box<Rules>>),
    /// The trigger's settings cannot be used, for this reason. It always reads as unknown.
    Invalid(BadField),
}

impl Trigger {
    pub(crate) fn is_polled(&self) -> bool {
        !matches!(self, Self::Dependents(None))
    }

    pub(crate) fn follows_dependents(&self) -> bool {
        matches!(self, Self::Dependents(_))
    }

    /// The rules by which the agents' reports are judged, if it asks for those.
    pub(crate) fn agent_rules(&self) -> Option<&Rules> {
        match self {
            Self::Connections(rules) | Self::Dependents(Some(rules)) => Some(rules),
            _ => None,
        }
    }

    pub(crate) fn connection_rules(&self) -> Option<&Rules> {
        match self {
            Self::Connections(rules) => Some(rules),
            _ => None,
        }
    }

    /// What it reads while the workload is stopped, if that needs no poll.
    pub(crate) fn reading_when_stopped(&self) -> Option<Reading> {
        let needs_pods = matches!(self, Self::Traffic { .. } | Self::MetricsApi(_))
            || self.agent_rules().is_some();
        needs_pods.then(Reading::no_pods)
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
    /// If the agents are to set alarms: for how long the pods have been quiet.
    pub(crate) alarm: Option<Duration>,
    pub(crate) pods: &'a PolledPods,
    pub(crate) memory: &'a mut PollMemory,
}

/// The workload's pods, for each kind of trigger that it has, unless there are meant to be none.
pub(crate) struct PolledPods {
    pub(crate) measured: Option<MeasuredPods>,
    pub(crate) called: Option<CalledPods>,
    pub(crate) asked: Option<AskedPods>,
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
    /// Those whom the agents have seen, if they were asked.
    pub(crate) callers: Option<Vec<SeenCaller>>,
    /// What the pods use, if they were.
    pub(crate) footprints: Rc<[Footprint]>,
}

/// The clients for Prometheus, the kubelets, the node agents and the pods.
pub(crate) struct TriggerClients {
    api: ApiClient,
    prometheus: Prometheus,
    kubelets: Kubelets,
    metrics_api: MetricsApi,
    connections: connections::Clients,
}

/// Whose a workload's pods are, which decides what shows their work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PodKind {
    /// Those of a Deployment, or of another kind that is scaled.
    Replicas,
    /// A CronJob's, which are waited for without the agents.
    Jobs,
    /// Another operator's. Even when idle, they keep talking to the API server and to each other.
    Operated,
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
            metrics_api: MetricsApi::new(api, network.clone()),
            kubelets: Kubelets::start(config, api.client.clone(), network.clone())?,
        })
    }

    /// Checks a spec's triggers. What only looks like a mistake goes into `warnings`.
    pub(crate) fn parse_all(
        &self,
        spec: &ElastiServiceSpec,
        pods: PodKind,
        warnings: &mut Vec<String>,
    ) -> Vec<Trigger> {
        let given = spec.triggers.iter().take(MAX_TRIGGERS).enumerate();
        let mut triggers: Vec<_> = given
            .map(|(index, trigger)| self.parse(index, trigger, warnings))
            .collect();
        let ignores_work = spec.sleep.as_ref().and_then(|sleep| sleep.ignore_work) == Some(true);
        let (runs_jobs, ignores_talk) = (pods == PodKind::Jobs, pods == PodKind::Operated);

        let mut has_connections = false;
        for trigger in &mut triggers {
            let Trigger::Connections(rules) = trigger else {
                continue;
            };
            (rules.ignores_work, rules.ignores_talk) = (ignores_work, ignores_talk);
            if std::mem::replace(&mut has_connections, true) {
                let advice = "has two of the type connections; combine them";
                *trigger = Trigger::Invalid(BadField::new("spec.triggers", advice));
            }
        }

        let watches_work =
            self.connections.agents.is_some() && !(ignores_work || runs_jobs || has_connections);
        let dependents = triggers
            .iter_mut()
            .find(|trigger| trigger.follows_dependents());
        if let Some(trigger) = dependents.filter(|_| watches_work) {
            let rules = Rules {
                callers: Callers::PortForwards,
                ignores_talk,
                ..Rules::default()
            };
            *trigger = Trigger::Dependents(Some(rules.into()));
        }
        triggers
    }

    fn parse(
        &self,
        index: usize,
        spec: &elasti_crds::Trigger,
        warnings: &mut Vec<String>,
    ) -> Trigger {
        let path = format!("spec.triggers[{index}].metadata");
        let parsed = match spec.type_ {
            TriggerType::MetricsApi => MetricsApiTrigger::parse(&path, &spec.metadata, warnings)
                .map(|trigger| Trigger::MetricsApi(trigger.into())),
            TriggerType::Dependents => Ok(Trigger::Dependents(None)),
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

    /// Ends when the alarm on any of these pods has gone off.
    pub(crate) fn await_alarm(&self, pods: Vec<WatchedPod>) -> impl Future<Output = ()> + use<> {
        let agents = self.connections.agents.iter();
        let alarms = agents.flat_map(|agents| pods.iter().map(|pod| agents.alarm(pod)));
        let mut alarms: FuturesUnordered<_> = alarms.collect();
        async move {
            if alarms.next().await.is_none() {
                std::future::pending().await
            }
        }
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
            alarm,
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
                rules: triggers.iter().find_map(Trigger::agent_rules)?,
                pods: pods.called.as_ref()?,
                alarm,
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
                Trigger::MetricsApi(trigger) => match &pods.asked {
                    Some(pods) => Box::pin(self.metrics_api.read(trigger, pods)).await,
                    None => Reading::no_pods(),
                },
                Trigger::Connections(_) | Trigger::Dependents(Some(_)) => {
                    match from_agents.clone().await {
                        Some(answer) => answer.reading,
                        None => Reading::no_pods(),
                    }
                }
                Trigger::Invalid(error) => Reading::unknown(INVALID_TRIGGER, error.to_string()),
                Trigger::Dependents(None) => return None,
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
            footprints: from_agents
                .as_ref()
                .map_or(Rc::default(), |answer| answer.footprints.clone()),
            callers: from_agents.map(|answer| answer.callers),
        }
    }
}
