//! A group's actor. Every message means "look again".

use super::{
    Inputs,
    kinds::Kinds,
    plan::Planner,
    view::{NamespaceIndex, NamespaceView, Sources},
    writes::{self, Written},
};
use crate::{
    cluster::Identity,
    runtime::{
        job::Job,
        last_write::LastWrite,
        mailbox::{Changed, notifier},
    },
};
use actix::{Actor, AsyncContext, Context, Handler};
use elasti_core::Problem;
use elasti_crds::conditions::READY;
use elasti_watch::{ElastiGroup, Feed, Listener, Subscription, backoff::Backoff, survey::Survey};
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// The least time between two looks. It gives the watches time to show the last writes, and lets
/// the changes of one deploy or one wake be taken together.
const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// What the group registry gives each actor.
#[derive(Clone)]
pub(super) struct Parts {
    pub(super) inputs: Rc<Inputs>,
    pub(super) survey: Rc<Survey>,
    pub(super) kinds: Rc<Kinds>,
    /// A namespace's key there has an empty name.
    pub(super) indices: Rc<Feed<NamespaceIndex>>,
}

pub(super) struct GroupActor {
    parts: Parts,
    identity: Identity,
    listener: Rc<dyn Listener>,
    index: Subscription<NamespaceIndex>,
    last_write: LastWrite<Rc<ElastiGroup>>,
    writing: Option<Job<Written>>,
    /// Why the last writes failed, if they did.
    failure: Option<String>,
    backoff: Backoff,
    next_look: Instant,
    has_alarm: bool,
}

impl GroupActor {
    /// The actor, as a future that ends only if it fails.
    pub(super) fn run(parts: Parts, identity: Identity) -> impl Future<Output = ()> {
        let context = Context::new();
        let listener = notifier(context.address(), "group");
        listener.changed();
        context.into_future(Self {
            index: parts
                .indices
                .subscribe(identity.key.sibling(""), listener.clone()),
            parts,
            identity,
            listener,
            last_write: LastWrite::default(),
            writing: None,
            failure: None,
            backoff: Backoff::new(PAUSE, LONGEST_BACKOFF),
            next_look: Instant::now(),
            has_alarm: false,
        })
    }

    fn group(&mut self) -> Option<Rc<ElastiGroup>> {
        let watched = self.parts.inputs.groups.get(&self.identity.key);
        let watched = watched.filter(|group| group.uid == self.identity.uid)?;
        Some(self.last_write.catch_up(watched))
    }

    fn finish_writes(&mut self, written: Written) {
        let pause = match &written.failure {
            Some(_) => self.backoff.next_delay().max(PAUSE),
            None => {
                self.backoff.reset();
                PAUSE
            }
        };
        self.next_look = Instant::now() + pause;
        // The first wording stays, so that the status does not change with each try.
        let earlier = self.failure.take();
        self.failure = written.failure.map(|failure| earlier.unwrap_or(failure));
        if let Some(group) = written.group {
            self.last_write.remember(group);
        }
    }

    /// Starts the writes that are needed. It does nothing until all of the namespace is in view.
    fn look(&mut self) -> Option<()> {
        let (group, index) = (self.group()?, self.index.get()?);
        let (key, inputs) = (&self.identity.key, &self.parts.inputs);
        let findings = self.parts.survey.findings(key.namespace())?;
        let view = NamespaceView::read(&Sources {
            namespace: key.namespace(),
            index: &index,
            findings: &findings,
            watches: &inputs.watches,
            groups: &inputs.groups,
            kinds: &self.parts.kinds,
        })?;
        let planner = Planner {
            key,
            group: &group,
            view: &view,
            is_protected: inputs.config.is_protected(key.namespace()),
            has_agent: inputs.config.agent.is_some(),
            resolver_placement: inputs.config.resolver_placement,
            failure: self.failure.as_deref(),
            now: inputs.clock.status_time(),
        };
        let plan = planner.plan();

        if let Some(ready) = plan
            .status
            .condition(READY)
            .filter(|ready| ready.status == "False")
            && Problem::needs_fixing(&ready.reason)
            && group
                .status
                .condition(READY)
                .is_none_or(|stored| stored.reason != ready.reason)
        {
            let (events, kind) = (&inputs.api.events, ElastiGroup::resource());
            events.warning_for(kind, &self.identity, &ready.reason, &ready.message);
        }
        if !plan.writes.is_empty() || self.failure.is_some() {
            let writes = writes::make(plan.writes, self.identity.clone(), inputs.clone());
            self.writing = Some(Job::spawn(writes, &self.listener));
        }
        Some(())
    }
}

impl Actor for GroupActor {
    type Context = Context<Self>;
}

impl Handler<Changed> for GroupActor {
    type Result = ();

    fn handle(&mut self, message: Changed, context: &mut Context<Self>) {
        let _timer = message.acknowledge();
        #[cfg(test)]
        crate::test_hooks::may_panic(self.identity.key.name());
        if let Some(written) = Job::collect(&mut self.writing) {
            self.finish_writes(written);
        }
        if self.writing.is_some() || self.has_alarm {
            return;
        }

        let wait = self.next_look.saturating_duration_since(Instant::now());
        if wait.is_zero() {
            // A look that finds the namespace not yet in view does not put off the next.
            if self.look().is_some() {
                self.next_look = Instant::now() + PAUSE;
            }
        } else {
            self.has_alarm = true;
            context.run_later(wait, |actor, _| {
                actor.has_alarm = false;
                actor.listener.changed();
            });
        }
    }
}
