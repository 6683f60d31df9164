//! A group's actor. Every message means "look again".

use super::{
    Inputs,
    facts::{self, Look},
    kinds::Kinds,
    plan::plan,
    pod_lister::PodLister,
    pods::PodSearch,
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
use actix::{Actor, AsyncContext, Context, Handler, SpawnHandle};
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
    pods: PodLister,
    alarm: Option<SpawnHandle>,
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
            pods: PodLister::default(),
            alarm: None,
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

    /// Starts the writes that are needed, and returns when to look again. It does nothing until all of
    /// the namespace is in view.
    fn look(&mut self) -> Option<Instant> {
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
        let search = || PodSearch::new(&view, facts::selector(&group).unwrap_or_default());
        let next_listing = self.pods.advance(
            index.revision,
            inputs.config.resync,
            search,
            &inputs.api,
            &self.listener,
        );
        if !self.pods.has_answer() {
            return next_listing;
        }
        self.next_look = Instant::now() + PAUSE;
        let plan = plan(&Look {
            config: &inputs.config,
            key,
            group: &group,
            view: &view,
            pods: &self.pods.found,
            pods_problem: self.pods.problem(),
            failure: self.failure.as_deref(),
            now: inputs.clock.status_time().0,
        });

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
        let planned = plan.look_again_in.map(|wait| Instant::now() + wait);
        planned.into_iter().chain(next_listing).min()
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
        self.pods.collect();
        if self.writing.is_some() {
            return;
        }
        let next = match Instant::now() < self.next_look {
            true => Some(self.next_look),
            false => self.look(),
        };
        let wait = next.map(|at| at.saturating_duration_since(Instant::now()));
        let alarm = wait.map(|wait| context.run_later(wait, |actor, _| actor.listener.changed()));
        if let Some(earlier) = std::mem::replace(&mut self.alarm, alarm) {
            context.cancel_future(earlier);
        }
    }
}
