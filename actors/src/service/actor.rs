//! The actor itself. It holds the parts together, and passes data from each to the next.

use super::{
    execute::{
        calls::{Calls, Effect},
        executor::{Completion, Executor},
    },
    observe::{
        managed::{ManagedObjects, Surroundings},
        observation::Observation,
        snapshot,
        subscriptions::{Assigned, Subscriptions},
        warnings,
    },
    poll::pollers::Pollers,
    report::{
        recorder::{Recorder, Subject},
        status::{StatusBuilder, StatusUpdate},
        usage_reporter::UsageReporter,
        wake_log::{Decided, WakeLog},
    },
    settings::Settings,
};
use crate::{
    cluster::{Api, Identity},
    config::Config,
    kubeelasti, recovery,
    runtime::{
        clock::{self, Clock},
        mailbox::Changed,
    },
    scale_target,
    template::Admission,
};
use actix::{Actor, AsyncContext, Context, Handler, SpawnHandle};
use elasti_core::{
    Decision, Plan, State, Step, decide, keda::InheritedPause, snapshot::Snapshot, template,
};
use elasti_crds::Managed;
use elasti_watch::Listener;
use std::rc::Rc;
use tokio::time::Instant;

/// The parts of an actor that are connected to something outside it.
pub(super) struct Parts {
    pub(super) subscriptions: Subscriptions,
    pub(super) pollers: Pollers,
    pub(super) recorder: Recorder,
    pub(super) reporter: UsageReporter,
    pub(super) admission: Option<Rc<Admission>>,
}

pub(super) struct ServiceActor {
    identity: Identity,
    config: Rc<Config>,
    clock: Clock,
    api: Rc<Api>,
    admission: Option<Rc<Admission>>,
    /// Puts a message in this actor's own mailbox.
    listener: Rc<dyn Listener>,
    subscriptions: Subscriptions,
    /// Set by the first look that finds the ElastiService.
    settings: Option<Rc<Settings>>,
    state: State,
    pollers: Pollers,
    executor: Executor,
    recorder: Recorder,
    reporter: UsageReporter,
    wake_log: WakeLog,
    template: template::History,
    alarm: Option<Alarm>,
}

/// The timer for the next look.
struct Alarm {
    at: Instant,
    handle: SpawnHandle,
}

impl ServiceActor {
    pub(super) fn new(
        identity: Identity,
        config: Rc<Config>,
        clock: Clock,
        api: Rc<Api>,
        parts: Parts,
        listener: Rc<dyn Listener>,
    ) -> Self {
        #[cfg(test)]
        crate::test_hooks::started(identity.key.name());
        listener.changed();
        Self {
            identity,
            config,
            clock,
            api,
            admission: parts.admission,
            listener,
            subscriptions: parts.subscriptions,
            settings: None,
            state: State::default(),
            pollers: parts.pollers,
            executor: Executor::default(),
            recorder: parts.recorder,
            reporter: parts.reporter,
            wake_log: WakeLog::default(),
            template: template::History::default(),
            alarm: None,
        }
    }

    /// Observes, decides and acts. Returns when to look again, if nothing changes before then.
    fn look(&mut self) -> Option<Instant> {
        while let Some(call) = self.executor.collect() {
            self.finish_call(call);
        }
        self.pollers
            .collect(&mut self.state, self.executor.is_resizing());
        let assigned = self.subscriptions.assigned(&self.identity.uid)?;
        let settings = self.settings(&assigned)?;
        let config = self.config.clone();

        // It goes round at most three times: to release objects, to take others, and to plan.
        loop {
            let observation = self.observe(&assigned, &settings);
            let snapshot = snapshot::build(&observation, &config, &self.clock);
            match decide(&snapshot, &mut self.state) {
                Decision::Run(plan) => return self.run(*plan, &snapshot, &observation),
                Decision::AwaitWatches => return observation.managed.as_ref()?.look_again,
                Decision::ReleaseCustody => self.set_managed(None),
                Decision::TakeCustody => self.manage(
                    settings.named.clone()?,
                    &assigned,
                    InheritedPause::default(),
                )?,
            }
        }
    }

    /// The parsed spec. The first time, it also takes up from where the status left off.
    fn settings(&mut self, assigned: &Assigned) -> Option<Rc<Settings>> {
        match &self.settings {
            Some(settings) if settings.generation == assigned.object.generation => {
                return Some(settings.clone());
            }
            // What the former triggers said no longer counts.
            Some(_) => self.pollers.forget_triggers(),
            None => self.resume(assigned)?,
        }
        let now = clock::for_core(self.clock.wall_clock());
        let settings = Settings::parse(
            &assigned.object,
            self.pollers.trigger_clients(),
            &self.config.recipes,
            now,
        );
        Some(self.settings.insert(Rc::new(settings)).clone())
    }

    fn resume(&mut self, assigned: &Assigned) -> Option<()> {
        let object = &assigned.object;
        match recovery::managed_before(object) {
            Some(names) => self.manage(names, assigned, kubeelasti::inherited_pause(object))?,
            None => self.set_managed(None),
        }
        let now = self.clock.now();
        self.state = State::new(recovery::state_before(object), now);
        self.wake_log = WakeLog::resuming(self.state.phase());
        if object.status.observed_generation == Some(object.generation) {
            self.pollers.stagger_triggers();
        }
        Some(())
    }

    /// Subscribes to a workload and its Services. It fails if the registry has yet to provide the
    /// watches for them, and the assignment that does so will bring another look.
    fn manage(
        &mut self,
        names: Managed,
        assigned: &Assigned,
        inherited_pause: InheritedPause,
    ) -> Option<()> {
        let (key, listener) = (&self.identity.key, &self.listener);
        let target = scale_target::open(
            key,
            &names,
            &assigned.assignment.watches,
            inherited_pause,
            listener,
        )?;
        let managed =
            ManagedObjects::new(key, names, target, &self.subscriptions.watches, listener);
        self.set_managed(Some(managed));
        Some(())
    }

    fn set_managed(&mut self, managed: Option<ManagedObjects>) {
        self.recorder
            .custody_changed(managed.as_ref().map(|managed| &*managed.names));
        self.subscriptions.managed = managed;
    }

    fn observe(&mut self, assigned: &Assigned, settings: &Rc<Settings>) -> Observation {
        let around = Surroundings {
            owner: &self.identity.key,
            object: &assigned.object,
            settings,
            wake_replicas: self.state.wake_replicas(settings.min_replicas),
            watches: &self.subscriptions.watches,
            api: &self.api,
            listener: &self.listener,
        };
        let managed = self.subscriptions.managed.as_mut().map(|managed| {
            let watch = assigned.assignment.watches.hpas();
            managed.follow_hpas(self.identity.key.namespace(), watch, &self.listener);
            managed.observe(&around)
        });
        self.pollers.follow_autoscaler(settings, managed.as_ref());
        let now = self.clock.status_time();
        let object = &assigned.object;
        self.template
            .follow(object.has_template(), object.status.has_template);
        Observation {
            template: self.template.clone(),
            object: assigned.object.clone(),
            settings: settings.clone(),
            warnings: warnings::collect(&assigned.object, settings, managed.as_ref()),
            assignment: assigned.assignment.clone(),
            membership: assigned.membership.clone(),
            roster: self.subscriptions.roster(),
            reports: self.subscriptions.reports(),
            mirror: self.subscriptions.mirror(),
            is_namespace_partial: self.subscriptions.is_namespace_partial(),
            polled: self
                .pollers
                .observe(settings, assigned, managed.as_ref(), &now),
            managed,
            call_in_flight: self.executor.has_call_in_flight(),
            failed_steps: self.executor.failed_steps(),
        }
    }

    /// Starts the plan's polls and its first call, and returns when to look again.
    fn run(
        &mut self,
        mut plan: Plan,
        snapshot: &Snapshot,
        observation: &Observation,
    ) -> Option<Instant> {
        let (member, membership) = (&self.identity.key, observation.membership.as_deref());
        self.reporter.report(member, membership, plan.usage.take());

        let decided = Decided {
            observation,
            phase: self.state.phase(),
            reason: plan.reason,
            now: self.clock.status_time(),
        };
        self.wake_log
            .follow(decided, &self.api, &self.identity, &self.listener);

        let builder = StatusBuilder {
            observation,
            snapshot,
            plan: &plan,
            state: &self.state,
            starting_pods: if plan.polling.starting_pods {
                self.pollers.starting_pods()
            } else {
                &[]
            },
            last_scaled_up: self.recorder.last_scaled_up.clone(),
            last_wake: self.wake_log.latest(),
            last_written: self.recorder.last_written,
            now: self.clock.status_time(),
        };
        let (status, status_due) = match plan
            .steps
            .contains(&Step::WriteStatus)
            .then(|| builder.build())
        {
            Some(StatusUpdate::Now(status)) => (Some(*status), None),
            Some(StatusUpdate::Later(due)) => (None, Some(due)),
            Some(StatusUpdate::Unchanged) | None => (None, None),
        };
        if status.is_none() {
            plan.skip_status();
        }

        let calls = Calls {
            api: &self.api,
            identity: &self.identity,
            observation,
            target: self
                .subscriptions
                .managed
                .as_ref()
                .map(|managed| &*managed.target),
            plan: &plan,
            status,
            resolver_namespace: self.config.resolver_service.namespace(),
            admission: self.admission.as_ref(),
        };
        let retry_due = self.executor.advance(
            &plan,
            |step| calls.for_step(step),
            &self.api.lanes,
            &self.identity.key,
            &self.listener,
        );
        let poll_due = self.pollers.advance(observation, &plan);
        self.recorder.decided(observation, &self.state, &plan);

        let plan_due = plan.look_again.map(|time| self.clock.instant(time));
        let watch_due = observation
            .managed
            .as_ref()
            .and_then(|managed| managed.look_again);

        [plan_due, watch_due, status_due, retry_due, poll_due]
            .into_iter()
            .flatten()
            .min()
    }

    /// Takes in a call that has ended.
    fn finish_call(&mut self, call: Completion) {
        let subject = Subject {
            events: &self.api.events,
            identity: &self.identity,
            managed: self
                .subscriptions
                .managed
                .as_ref()
                .map(|managed| &*managed.names),
            now: self.clock.status_time(),
        };
        self.recorder.call_ended(&call, subject);
        self.pollers.note_call(&call);

        match (call.outcome, &mut self.subscriptions.managed) {
            (Ok(Effect::ElastiService { after, .. }), _) => {
                self.subscriptions.last_write.remember(after)
            }
            (Ok(Effect::Slice { service, change }), Some(managed)) => {
                managed.remember_slice(&service, change)
            }
            (Ok(Effect::Target(change)), Some(managed)) => managed.target.remember(&change),
            (Ok(Effect::Template(ended)), _) => self.template.record(ended, self.clock.now()),
            (Ok(Effect::Disowned), _) => self.template.record_disowning(),
            _ => {}
        }
    }

    /// Makes sure of a look at `at` or sooner. Each look asks again for what it still waits for.
    fn set_alarm(&mut self, at: Instant, context: &mut Context<Self>) {
        if self.alarm.as_ref().is_some_and(|alarm| alarm.at <= at) {
            return;
        }
        let handle = context.run_later(at.saturating_duration_since(Instant::now()), |actor, _| {
            actor.alarm = None;
            actor.listener.changed();
        });
        if let Some(later) = self.alarm.replace(Alarm { at, handle }) {
            context.cancel_future(later.handle);
        }
    }
}

impl Actor for ServiceActor {
    type Context = Context<Self>;
}

impl Handler<Changed> for ServiceActor {
    type Result = ();

    fn handle(&mut self, message: Changed, context: &mut Context<Self>) {
        let _timer = message.acknowledge();
        #[cfg(test)]
        crate::test_hooks::may_panic(self.identity.key.name());
        if let Some(at) = self.look() {
            self.set_alarm(at, context);
        }
        self.executor.release_permit();
    }
}
