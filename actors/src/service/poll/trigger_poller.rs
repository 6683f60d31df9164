//! Polls an ElastiService's triggers. It runs beside the actor's calls to the API server, so that
//! a slow answer never delays a wake.

use super::clients::PollClients;
use crate::{
    runtime::{clock::for_core, job::Job},
    service::settings::Settings,
    trigger::{
        CalledPods, PollMemory, PollRequest, PolledPods, Readings, SeenCaller, Trigger, WatchedPod,
    },
};
use elasti_core::{
    doze::Footprint,
    triggers::{Poll, Recheck, is_about},
};
use elasti_crds::CallerStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// The pause between polls while a stop waits for something to end.
const RECHECK_PAUSE: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(crate) struct TriggerPoller {
    /// The latest poll to have ended.
    latest: Option<Round>,
    /// The memory goes with each poll, and comes back with its result.
    memory: PollMemory,
    next_poll: Option<Instant>,
    /// Not even a poll that is wanted at once starts before this.
    earliest_poll: Option<Instant>,
    running: Option<Job<(Round, PollMemory)>>,
    /// Each poll has the agents set an alarm on each pod.
    sets_alarms: bool,
    /// It ends when one of those goes off.
    alarm: Option<Job<()>>,
    /// Since when the workload has been seen to have replicas, if it has any.
    running_since: Option<elasti_core::Time>,
}

struct Round {
    poll: Poll,
    callers: Option<Vec<SeenCaller>>,
    footprints: Rc<[Footprint]>,
    /// The pods on which it has set alarms, until those are being waited for.
    alarms: Vec<WatchedPod>,
}

impl TriggerPoller {
    /// Puts the first poll off by a random part of the interval, so that actors which start
    /// together do not poll together.
    pub(crate) fn stagger(&mut self, interval: Duration) {
        self.next_poll = Some(Instant::now() + interval.mul_f64(fastrand::f64()));
    }

    /// Takes in the running poll, if it has ended.
    pub(crate) fn collect(&mut self) {
        if Job::collect(&mut self.alarm).is_some() {
            self.next_poll = None;
        }
        if let Some((round, memory)) = Job::collect(&mut self.running) {
            let recheck = round.poll.joint_reading().map(|reading| reading.recheck);
            self.earliest_poll =
                (recheck == Some(Recheck::UntilClear)).then(|| Instant::now() + RECHECK_PAUSE);
            self.latest = Some(round);
            self.memory = memory;
        }
    }

    /// While the pods are meant to be small, has their next use bring a poll at once.
    pub(crate) fn follow_alarms(&mut self, is_wanted: bool, clients: &PollClients) {
        // After a restart the first poll keeps its turn.
        if is_wanted && !self.sets_alarms && self.latest.is_some() {
            self.next_poll = None;
        }
        self.sets_alarms = is_wanted;

        let pods = self
            .latest
            .as_mut()
            .map_or(Vec::new(), |round| std::mem::take(&mut round.alarms));
        if !is_wanted {
            self.alarm = None;
        } else if !pods.is_empty() {
            self.alarm = Some(Job::spawn(
                clients.triggers.await_alarm(pods),
                &clients.listener,
            ));
        }
    }

    pub(crate) fn footprints(&self) -> Rc<[Footprint]> {
        self.latest
            .as_ref()
            .map_or(Rc::default(), |round| round.footprints.clone())
    }

    /// What the pods received before they were scaled away must not wake the workload again.
    pub(crate) fn note_stopped(&mut self, triggers: &[Trigger]) {
        self.running_since = None;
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

    pub(crate) fn note_running(&mut self, now: elasti_core::Time) {
        self.running_since.get_or_insert(now);
    }

    /// Whether the latest poll began before the workload was woken.
    pub(crate) fn is_from_before_wake(&self) -> bool {
        self.latest
            .as_ref()
            .is_some_and(|round| Some(round.poll.began) < self.running_since)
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

    /// When the next poll is due, if that is not yet.
    pub(crate) fn pending_until(&self, is_wanted_at_once: bool) -> Option<Instant> {
        let due = if is_wanted_at_once {
            self.earliest_poll
        } else {
            self.next_poll
        };
        due.filter(|due| Instant::now() < *due)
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
        let alarm = settings
            .doze
            .map(|policy| policy.after)
            .filter(|_| self.sets_alarms);

        let poll = async move {
            let request = PollRequest {
                clock,
                triggers: &settings.triggers,
                namespace: owner.namespace(),
                cooldown: settings.cooldown,
                interval,
                alarm,
                pods: &pods,
                memory: &mut memory,
            };
            let Readings {
                readings,
                callers,
                footprints,
            } = triggers.read(request).await;
            let called = pods.called.iter().filter(|_| alarm.is_some());
            let round = Round {
                poll: Poll { began, readings },
                callers,
                footprints,
                alarms: called.flat_map(CalledPods::watched).collect(),
            };
            (round, memory)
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
