//! The trigger poller. It runs beside the actor's writes, so a slow answer never delays a wake.

use super::{
    ServiceActor, latency,
    observe::Sight,
    settings::{Settings, Source},
};
use crate::{
    metrics::METRICS,
    operator::Shared,
    trigger::{
        Reading,
        traffic::{self, Meters, Subject},
    },
};
use actix::{ActorFutureExt, AsyncContext, Context, SpawnHandle, fut::wrap_future};
use elasti_core::{Duty, Target, Verdict};
use futures_util::future::join_all;
use std::time::Duration;
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Poller {
    /// One for each trigger, and when the poll began.
    pub(super) readings: Option<(Vec<Reading>, Instant)>,
    meters: Meters,
    due: Option<Instant>,
    running: Option<SpawnHandle>,
}

impl Poller {
    pub(super) fn verdict(&self) -> Option<(Verdict, Instant)> {
        let (readings, at) = self.readings.as_ref()?;
        Some((readings.iter().map(|reading| reading.verdict).max()?, *at))
    }

    /// What pods received before they were scaled away must not wake the workload.
    pub(super) fn drop_traffic(&mut self, settings: &Settings) {
        for (reading, source) in self
            .readings
            .iter_mut()
            .flat_map(|(readings, _)| readings)
            .zip(&settings.triggers)
        {
            if let Ok(Source::Traffic { .. }) = source {
                *reading = traffic::no_pods();
            }
        }
    }

    /// Keeps actors that start together from polling together.
    pub(super) fn stagger(&mut self, interval: Duration) {
        self.due = Some(Instant::now() + interval.mul_f64(fastrand::f64()));
    }

    /// Forgets what the former triggers said.
    pub(super) fn restart(&mut self, context: &mut Context<ServiceActor>) {
        if let Some(handle) = std::mem::take(self).running {
            context.cancel_future(handle);
        }
    }
}

impl ServiceActor {
    pub(super) fn poll_if_due(
        &mut self,
        sight: &Sight,
        at_once: bool,
        context: &mut Context<Self>,
    ) {
        if sight.facts.duty != Duty::Manage || sight.settings.triggers.is_empty() {
            return self.poller.restart(context);
        }
        let began = Instant::now();
        match self.poller.due {
            _ if self.poller.running.is_some() => return,
            Some(due) if began < due && !at_once => return self.look_at(due, context),
            _ => self.poller.due = Some(began + self.shared.config.polling_interval),
        }
        let (shared, settings, mut meters) = (
            self.shared.clone(),
            sight.settings.clone(),
            std::mem::take(&mut self.poller.meters),
        );
        let subject = settings
            .triggers
            .iter()
            .any(|it| matches!(it, Ok(Source::Traffic { .. })))
            .then(|| self.subject(sight));
        // Boxed, so that it takes memory only while it runs.
        let poll = Box::pin(async move {
            (
                read(&shared, &settings, subject.flatten(), &mut meters).await,
                meters,
            )
        });
        self.poller.running = Some(context.spawn(wrap_future(poll).map(
            move |(readings, meters), actor: &mut Self, _| {
                (
                    actor.poller.readings,
                    actor.poller.meters,
                    actor.poller.running,
                ) = (Some((readings, began)), meters, None);
                actor.bell.ring();
            },
        )));
    }

    /// The pods whose traffic counts, unless there are meant to be none.
    fn subject(&self, sight: &Sight) -> Option<Subject> {
        let mut pods: Vec<_> = sight
            .own_endpoints()
            .filter(|it| !it.terminating && it.pod.is_some())
            .cloned()
            .collect();
        pods.sort_by(|a, b| a.pod.cmp(&b.pod));
        pods.dedup_by(|a, b| a.pod == b.pod);
        let probing = sight
            .settings
            .probing
            .as_ref()
            .and_then(|probing| probing.as_ref().ok());
        let active = self.autoscaler.as_ref().is_some_and(|it| {
            it.trouble
                .as_ref()
                .is_none_or(|(reason, _)| *reason == "LatencyUnknown")
        });
        (sight.facts.target != Target::Replicas(0)).then(|| Subject {
            key: self.key.clone(),
            selector: sight
                .service
                .as_ref()
                .map(|service| service.label_selector())
                .unwrap_or_default(),
            pods,
            ours: probing
                .filter(|_| active)
                .map(|probing| traffic::http_probe(latency::PERIOD, probing.path.len())),
        })
    }
}

async fn read(
    shared: &Shared,
    settings: &Settings,
    subject: Option<Subject>,
    meters: &mut Meters,
) -> Vec<Reading> {
    let began = Instant::now();
    // Several traffic triggers judge one measurement.
    let rates = futures_util::FutureExt::shared(Box::pin(async {
        Some(
            meters
                .read(subject.as_ref()?, &shared.cluster, &shared.kubelets)
                .await,
        )
    }));
    let read = async |source: &Result<Source, String>| {
        let reading = match source {
            Ok(Source::Prometheus(trigger)) => {
                shared
                    .prometheus
                    .read(trigger, settings.policy.cooldown)
                    .await
            }
            Ok(Source::Traffic { threshold }) => {
                rates.clone().await.map_or_else(traffic::no_pods, |rates| {
                    traffic::verdict(&rates, *threshold)
                })
            }
            Err(error) => Reading::unknown("InvalidTrigger", error),
        };
        METRICS
            .polls
            .with_label_values(&[reading.verdict_name()])
            .inc();
        METRICS.poll_seconds.observe(began.elapsed().as_secs_f64());
        reading
    };
    join_all(settings.triggers.iter().map(read)).await
}
