//! Polls an ElastiService's triggers. It runs beside the actor's calls to the API server, so that
//! a slow answer never delays a wake.

use super::clients::PollClients;
use crate::{
    runtime::{clock::for_core, job::Job},
    service::settings::Settings,
    trigger::{PollMemory, PollRequest, PolledPods, Readings, SeenCaller, Trigger},
};
use elasti_core::triggers::{Poll, is_about};
use elasti_crds::CallerStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct TriggerPoller {
    /// The latest poll to have ended.
    latest: Option<Round>,
    /// The memory goes with each poll, and comes back with its result.
    memory: PollMemory,
    next_poll: Option<Instant>,
    running: Option<Job<(Round, PollMemory)>>,
}

struct Round {
    poll: Poll,
    callers: Option<Vec<SeenCaller>>,
}

impl TriggerPoller {
    /// Puts the first poll off by a random part of the interval, so that actors which start
    /// together do not poll together.
    pub(crate) fn stagger(&mut self, interval: Duration) {
        self.next_poll = Some(Instant::now() + interval.mul_f64(fastrand::f64()));
    }

    /// Takes in the running poll, if it has ended.
    pub(crate) fn collect(&mut self) {
        if let Some((round, memory)) = Job::collect(&mut self.running) {
            self.latest = Some(round);
            self.memory = memory;
        }
    }

    /// What the pods received before they were scaled away must not wake the workload again.
    pub(crate) fn note_stopped(&mut self, triggers: &[Trigger]) {
        let readings = self
            .latest
            .iter_mut()
            .flat_map(|round| &mut round.poll.readings);
        for (reading, trigger) in readings.zip(triggers) {
            if let Some(stopped) = trigger.reading_when_stopped() {
                *reading = Some(stopped);
            }
        }
    }

    pub(crate) fn latest(&self) -> Option<Poll> {
        Some(self.latest.as_ref()?.poll.clone())
    }

    /// The callers for the status, if the latest poll has looked for any.
    pub(crate) fn callers(&self, stored: &[CallerStatus], now: &Time) -> Option<Vec<CallerStatus>> {
        let status = |seen: &SeenCaller| {
            let new = CallerStatus {
                source: seen.source.clone(),
                port: seen.port.clone(),
                kind: seen.kind,
                time: time_of(seen.at, now),
                period_seconds: seen
                    .period
                    .map(|period| period.as_secs_f64().round() as i32),
            };
            let is_same = |old: &&CallerStatus| {
                (&old.source, &old.port, old.kind) == (&new.source, &new.port, new.kind)
                    && is_about(for_core(old.time.0), for_core(new.time.0))
            };
            stored.iter().find(is_same).cloned().unwrap_or(new)
        };
        let callers = self.latest.as_ref()?.callers.as_ref()?;
        Some(callers.iter().map(status).collect())
    }

    pub(crate) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// When the next regular poll is due, if that is not yet.
    pub(crate) fn pending_until(&self) -> Option<Instant> {
        self.next_poll.filter(|due| Instant::now() < *due)
    }

    pub(crate) fn start(
        &mut self,
        settings: Rc<Settings>,
        pods: PolledPods,
        clients: &PollClients,
    ) {
        let interval = settings.polling_interval(clients.config.polling_interval);
        self.next_poll = Some(Instant::now() + interval);
        let (owner, clock, triggers) = (
            clients.owner.clone(),
            clients.clock,
            clients.triggers.clone(),
        );
        let (began, mut memory) = (clock.now(), std::mem::take(&mut self.memory));
        let poll = async move {
            let request = PollRequest {
                clock,
                triggers: &settings.triggers,
                namespace: owner.namespace(),
                cooldown: settings.cooldown,
                interval,
                pods: &pods,
                memory: &mut memory,
            };
            let Readings { readings, callers } = triggers.read(request).await;
            let poll = Poll { began, readings };
            (Round { poll, callers }, memory)
        };
        // Boxed, since the future is large and the task would have room for more than one copy.
        self.running = Some(Job::spawn(Box::pin(poll), &clients.listener));
    }
}

/// A past instant on the wall clock, to the second.
fn time_of(instant: Instant, now: &Time) -> Time {
    let age = Duration::from_secs(instant.elapsed().as_secs());
    Time(now.0.checked_sub(age).unwrap_or(now.0))
}
