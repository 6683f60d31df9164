//! Polls an ElastiService's triggers. It runs beside the actor's calls to the API server, so that
//! a slow answer never delays a wake.

use super::{
    observation::JointVerdict,
    settings::{MAX_TRIGGERS, Settings},
};
use crate::{
    job::Job,
    trigger::{MeasuredPods, Poll, Reading, TrafficMeters, Trigger, TriggerClients, dependents},
};
use elasti_core::needs::Standing;
use elasti_crds::{TriggerStatus, TriggerType};
use elasti_watch::{ElastiService, Listener};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct TriggerPoller {
    /// The latest poll to have ended.
    latest: Option<Round>,
    /// They go with each poll, and come back with its result.
    meters: TrafficMeters,
    next_poll: Option<Instant>,
    running: Option<Job<(Round, TrafficMeters)>>,
}

struct Round {
    /// One for each trigger, if that is polled.
    readings: Vec<Option<Reading>>,
    began: Instant,
}

impl TriggerPoller {
    /// Puts the first poll off by a random part of the interval, so that actors which start
    /// together do not poll together.
    pub(super) fn stagger(&mut self, interval: Duration) {
        self.next_poll = Some(Instant::now() + interval.mul_f64(fastrand::f64()));
    }

    /// Takes in the running poll, if it has ended.
    pub(super) fn collect(&mut self) {
        if let Some((round, meters)) = Job::collect(&mut self.running) {
            self.latest = Some(round);
            self.meters = meters;
        }
    }

    /// What the pods received before they were scaled away must not wake the workload again.
    pub(super) fn note_zero_replicas(&mut self, triggers: &[Trigger]) {
        let readings = self.latest.iter_mut().flat_map(|round| &mut round.readings);
        for (reading, trigger) in readings.zip(triggers) {
            if let Some(at_zero) = trigger.reading_at_zero() {
                *reading = Some(at_zero);
            }
        }
    }

    pub(super) fn verdict(&self) -> Option<JointVerdict> {
        let round = self.latest.as_ref()?;
        let readings = || round.readings.iter().flatten();
        let verdict = readings().map(|reading| reading.verdict).max()?;
        let lags: Option<Vec<_>> = readings().map(|reading| reading.lag).collect();
        let longest_lag = lags.and_then(|lags| lags.into_iter().max());
        Some(JointVerdict {
            verdict,
            vouches_until: longest_lag.and_then(|lag| round.began.checked_sub(lag)),
            poll_began: round.began,
        })
    }

    /// The triggers' entries for the status. A stored entry stays for as long as its reason holds,
    /// so that a poll with a new number but the same outcome writes nothing.
    pub(super) fn statuses(
        &self,
        object: &ElastiService,
        standing: Option<&Standing>,
        now: &Time,
    ) -> Vec<TriggerStatus> {
        let is_same_spec = object.status.observed_generation == Some(object.generation);
        let stored: &[TriggerStatus] = if is_same_spec {
            &object.status.triggers
        } else {
            &[]
        };
        let Ok(spec) = &object.spec else {
            return stored.to_vec();
        };

        let mut statuses = Vec::new();
        for (index, trigger) in spec.triggers.iter().enumerate().take(MAX_TRIGGERS) {
            let polled = || self.latest.as_ref()?.readings.get(index)?.clone();
            let reading = match trigger.type_ {
                TriggerType::Dependents => Some(dependents::reading(standing)),
                _ => polled(),
            };
            let Some(reading) = reading else {
                return stored.to_vec();
            };
            let unchanged = stored
                .get(index)
                .filter(|entry| entry.reason == reading.reason);
            statuses.push(unchanged.cloned().unwrap_or_else(|| TriggerStatus {
                type_: trigger.type_,
                verdict: reading.verdict.name().into(),
                reason: reading.reason.into(),
                message: reading.message.clone(),
                since: Some(now.clone()),
            }));
        }
        statuses
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// When the next regular poll is due, if that is not yet.
    pub(super) fn pending_until(&self) -> Option<Instant> {
        self.next_poll.filter(|due| Instant::now() < *due)
    }

    pub(super) fn start(
        &mut self,
        namespace: Box<str>,
        settings: Rc<Settings>,
        pods: Option<MeasuredPods>,
        interval: Duration,
        clients: Rc<TriggerClients>,
        listener: &Rc<dyn Listener>,
    ) {
        let began = Instant::now();
        self.next_poll = Some(began + interval);
        let mut meters = std::mem::take(&mut self.meters);
        // Boxed, since the future is large and the task would hold more than one copy's room.
        let poll = Box::pin(async move {
            let poll = Poll {
                triggers: &settings.triggers,
                namespace: &namespace,
                cooldown: settings.cooldown,
                pods: pods.as_ref(),
                meters: &mut meters,
            };
            let readings = clients.read(poll).await;
            (Round { readings, began }, meters)
        });
        self.running = Some(Job::spawn(poll, listener));
    }
}
