//! Triggers: evidence that a workload is idle or busy.

mod address;
pub(crate) mod dependents;
mod kubelet;
mod kubelet_summary;
mod metadata;
mod prometheus;
mod prometheus_reply;
mod reading;
mod shared_calls;
mod traffic;

pub(crate) use reading::Reading;
pub(crate) use traffic::{MEASURING, MeasuredPods, TrafficMeters, http_probe};

use crate::{
    cluster::ApiClient,
    config::{Config, SetupError},
    http::Network,
    metrics::METRICS,
};
use elasti_crds::TriggerType;
use futures_util::{FutureExt, future::join_all};
use kubelet::Kubelets;
use metadata::PrometheusTrigger;
use prometheus::Prometheus;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// One trigger of a spec, checked and ready to be read.
pub(crate) enum Trigger {
    Prometheus(Box<PrometheusTrigger>),
    Traffic {
        threshold: f64,
    },
    /// It is not polled: the registry says whether anything that needs the workload is in use.
    Dependents,
    /// Its settings cannot be used, for this reason. It always reads as unknown.
    Invalid(String),
}

impl Trigger {
    pub(crate) fn is_polled(&self) -> bool {
        !matches!(self, Self::Dependents)
    }

    /// What it reads while the workload is at zero replicas, if that needs no poll.
    pub(crate) fn reading_at_zero(&self) -> Option<Reading> {
        matches!(self, Self::Traffic { .. }).then(traffic::no_pods)
    }
}

/// What one poll needs to know of an ElastiService.
pub(crate) struct Poll<'a> {
    pub(crate) triggers: &'a [Trigger],
    pub(crate) namespace: &'a str,
    pub(crate) cooldown: Duration,
    /// The pods whose traffic counts, unless there are meant to be none.
    pub(crate) pods: Option<&'a MeasuredPods>,
    pub(crate) meters: &'a mut TrafficMeters,
}

/// The addresses of the tasks that call Prometheus and the kubelets.
pub(crate) struct TriggerClients {
    api: ApiClient,
    prometheus: Prometheus,
    kubelets: Kubelets,
}

impl TriggerClients {
    pub(crate) fn start(
        config: &Config,
        api: &ApiClient,
        network: &Rc<dyn Network>,
    ) -> Result<Self, SetupError> {
        Ok(Self {
            api: api.clone(),
            prometheus: Prometheus::start(&config.prometheus, network.clone())?,
            kubelets: Kubelets::start(config, api.clone(), network.clone())?,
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
            TriggerType::Traffic => metadata::traffic_threshold(&path, &spec.metadata, warnings)
                .map(|threshold| Trigger::Traffic { threshold }),
            TriggerType::Prometheus => PrometheusTrigger::parse(&path, &spec.metadata, warnings)
                .and_then(|trigger| match self.prometheus.check(&trigger) {
                    Ok(()) => Ok(Trigger::Prometheus(trigger.into())),
                    Err(error) => Err(format!("{path}.serverAddress {error}")),
                }),
        };
        parsed.unwrap_or_else(Trigger::Invalid)
    }

    /// Reads all of an ElastiService's triggers at once. One that is not polled has no reading.
    pub(crate) async fn read(&self, poll: Poll<'_>) -> Vec<Option<Reading>> {
        let Poll {
            triggers,
            namespace,
            cooldown,
            pods,
            meters,
        } = poll;
        let began = Instant::now();
        // Several traffic triggers judge one measurement, which is made only if there is one.
        let measure = async { Some(meters.measure(pods?, &self.api, &self.kubelets).await) };
        let measurement = Box::pin(measure).shared();

        let read = async |trigger: &Trigger| {
            let reading = match trigger {
                Trigger::Prometheus(trigger) => {
                    self.prometheus.read(trigger, namespace, cooldown).await
                }
                Trigger::Traffic { threshold } => match measurement.clone().await {
                    Some(measurement) => measurement.judge(*threshold),
                    None => traffic::no_pods(),
                },
                Trigger::Invalid(error) => Reading::unknown("InvalidTrigger", error),
                Trigger::Dependents => return None,
            };
            METRICS
                .polls
                .with_label_values(&[reading.verdict.name()])
                .inc();
            METRICS.poll_seconds.observe(began.elapsed().as_secs_f64());
            Some(reading)
        };
        join_all(triggers.iter().map(read)).await
    }
}
