//! The service actor. It owns one ElastiService's subscriptions, mode state machine and pollers.
//!
//! Whatever happens, it looks: it gathers facts, decides, and starts the plan's first write. When that ends it looks
//! again, so no write rests on facts older than the write before it.

mod chores;
mod conditions;
mod latency;
mod observe;
mod pods;
mod poll;
mod settings;
mod status;
mod view;
mod writes;

pub(crate) use settings::named_by;

use crate::{
    informer::{Es, Key, Listener, Subscription},
    mailbox::{Bell, Look, Stamp},
    operator::Shared,
    registry::Assignment,
    resolvers::Sighting,
    series::Series,
};
use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, Message, SpawnHandle};
use chores::Chores;
use elasti_core::{Duty, Phase, State, decide};
use elasti_crds::Managed;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use pods::Pods;
use poll::Poller;
use settings::Settings;
use std::{rc::Rc, sync::Arc};
use tokio::time::Instant;
use view::View;

pub(crate) struct ServiceActor {
    shared: Rc<Shared>,
    key: Key,
    uid: Arc<str>,
    series: Rc<Series>,
    bell: Rc<Bell<Self>>,
    own: Subscription<Es>,
    assignment: Subscription<Assignment>,
    sightings: Subscription<Sighting>,
    /// The ElastiService as our last write left it, until the watch catches up.
    written: Option<Rc<Es>>,
    settings: Option<Rc<Settings>>,
    /// The objects in our care.
    view: Option<View>,
    state: State,
    poller: Poller,
    pods: Pods,
    chores: Chores,
    alarm: Option<(Instant, SpawnHandle)>,
    autoscaler: Option<Box<latency::Autoscaler>>,
    /// When we last raised the workload from zero.
    raised: Option<Time>,
    /// While that wake lasts: when it began, and when a pod first had an address.
    timing: Option<(Instant, Option<Instant>)>,
    /// When we last wrote the status.
    recorded: Option<Instant>,
    /// The request for sleep that has been met.
    slept_for: Option<Timestamp>,
}

/// Stops an actor.
pub(crate) struct Retire {
    pub(crate) _stamp: Stamp,
}

impl Message for Retire {
    type Result = ();
}

impl Listener for Bell<ServiceActor> {
    fn changed(&self, _: &Key) {
        self.ring();
    }
}

impl ServiceActor {
    pub(crate) fn new(
        shared: Rc<Shared>,
        key: Key,
        uid: Arc<str>,
        series: Rc<Series>,
        address: Addr<Self>,
    ) -> Self {
        let bell = Rc::new(Bell::new(address, "look"));
        bell.ring();
        #[cfg(test)]
        crate::tests::made(&uid);
        Self {
            own: shared.elasti_services.subscribe(key.clone(), bell.clone()),
            assignment: shared.assignments.subscribe(key.clone(), bell.clone()),
            sightings: shared
                .resolvers
                .sightings
                .subscribe(key.clone(), bell.clone()),
            state: State::new(None, false, shared.time(Instant::now())),
            written: None,
            settings: None,
            view: None,
            poller: Poller::default(),
            pods: Pods::default(),
            chores: Chores::default(),
            alarm: None,
            autoscaler: None,
            raised: None,
            timing: None,
            recorded: None,
            slept_for: None,
            shared,
            key,
            uid,
            series,
            bell,
        }
    }

    fn look(&mut self, context: &mut Context<Self>) {
        let Some(watched) = self.own.get().filter(|es| es.uid == self.uid) else {
            return;
        };
        self.written
            .take_if(|written| written.version <= watched.version);
        let es = self.written.clone().unwrap_or(watched);
        // A newer spec may name objects that the registry has not granted yet.
        let granted = |it: &Rc<Assignment>| it.uid == self.uid && it.generation >= es.generation;
        let Some(assignment) = self.assignment.get().filter(granted) else {
            return;
        };
        #[cfg(test)]
        crate::tests::looked(&self.uid);

        let settings = self.settings(&es, context);
        let duty = self.bind(&es, &settings, &assignment);
        let Some(sight) = self.observe(es, settings, assignment, duty, context) else {
            return;
        };
        let plan = decide(
            &sight.settings.policy,
            &sight.facts,
            &self.state,
            self.shared.time(Instant::now()),
        );
        self.state = plan.state.clone();
        self.series.phase(self.state.phase);
        if let Some(time) = plan.look_again {
            self.look_at(self.shared.instant(time), context);
        }
        self.measure(&sight);
        self.autoscale(&sight, context);
        self.poll_if_due(&sight, plan.wants_reading, context);
        self.follow_pods(&sight, context);
        self.work(&sight, &plan, context);
    }

    /// Reads the spec anew when it has changed. The first time, it also recalls what the status recorded.
    fn settings(&mut self, es: &Es, context: &mut Context<Self>) -> Rc<Settings> {
        match self.settings.clone() {
            Some(settings) if settings.generation == es.generation => return settings,
            Some(_) => self.poller.restart(context),
            None => self.recall(es),
        }
        self.settings
            .insert(Rc::new(Settings::new(es, &self.shared)))
            .clone()
    }

    fn recall(&mut self, es: &Es) {
        let inherited = es
            .spec
            .as_ref()
            .ok()
            .filter(|_| es.left_asleep_by_kubeelasti())
            .map(named_by);
        let phase = es
            .status
            .phase
            .map(status::from_stored)
            .or(inherited.as_ref().map(|_| Phase::Asleep));
        let outage = es.status.wake.as_ref().is_some_and(|wake| wake.outage);
        self.state = State::new(phase, outage, self.shared.time(Instant::now()));
        self.take_in(
            es.status.managed.clone().or(inherited),
            es.left_asleep_by_kubeelasti(),
        );
        if es.status.observed_generation == Some(es.generation) {
            self.poller.stagger(self.shared.config.polling_interval);
        }
    }

    /// Takes the spec's objects into our care, but only once those held before have been handed back.
    fn bind(&mut self, es: &Es, settings: &Settings, assignment: &Assignment) -> Duty {
        // There is no time to hand anything back, and nothing will be left to miss it.
        if self
            .shared
            .terminating
            .get(&Key::new("", self.key.namespace()))
            .is_some()
        {
            self.take_in(None, false);
            return Duty::None;
        }
        let held = self.view.as_ref().map(|view| &view.managed);
        let free = !es.deleting && !self.shared.releasing.get() && assignment.rival.is_none();
        let wanted = settings.named.as_ref().or(held).filter(|_| free);
        let only_adds_keda = |held, wanted: &Managed| {
            held == &Managed {
                scaled_object: None,
                ..wanted.clone()
            }
        };
        match (held, wanted) {
            (None, None) => Duty::None,
            (Some(held), Some(wanted)) if held == wanted => Duty::Manage,
            (held, Some(wanted)) if held.is_none_or(|held| only_adds_keda(held, wanted)) => {
                self.take_in(Some(wanted.clone()), false);
                Duty::Manage
            }
            _ => Duty::Leave,
        }
    }

    fn take_in(&mut self, managed: Option<Managed>, inherited: bool) {
        self.series.manages(managed.as_ref());
        self.view = managed.map(|managed| {
            View::new(
                &self.shared,
                &self.key,
                managed,
                inherited,
                self.bell.clone(),
            )
        });
    }

    /// Looks again at `time` or sooner. Each look asks again for whatever it is still waiting for.
    fn look_at(&mut self, time: Instant, context: &mut Context<Self>) {
        if self.alarm.is_some_and(|(set, _)| set <= time) {
            return;
        }
        let handle = context.run_later(
            time.saturating_duration_since(Instant::now()),
            |actor, _| {
                actor.alarm = None;
                actor.bell.ring();
            },
        );
        if let Some((_, later)) = self.alarm.replace((time, handle)) {
            context.cancel_future(later);
        }
    }
}

impl Actor for ServiceActor {
    type Context = Context<Self>;
}

impl Handler<Look> for ServiceActor {
    type Result = ();

    fn handle(&mut self, _look: Look, context: &mut Context<Self>) {
        self.bell.answer();
        self.look(context);
        self.chores.give_up_turn();
    }
}

impl Handler<Retire> for ServiceActor {
    type Result = ();

    fn handle(&mut self, _: Retire, context: &mut Context<Self>) {
        context.stop();
    }
}
