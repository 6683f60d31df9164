//! Picks the next write and runs it: one at a time, in its turn, with a back-off for each that fails.

use super::{ServiceActor, observe::Sight, writes::Written};
use crate::{
    cluster::{Error, private_service_matches},
    informer::{Backoff, Owner},
    turns::{Lane, Turn},
};
use actix::{ActorFutureExt, AsyncContext, Context, SpawnHandle, fut::wrap_future};
use elasti_core::{Duty, Phase, Plan, Service, Step};
use std::time::Duration;
use tokio::time::Instant;

/// One call to the API server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Chore {
    Step(Step),
    ReadScale,
    Resize(i32),
    MarkPause,
    PutPrivateService,
    Status,
    DeleteKubeElastiSlice,
    DeletePrivateService,
}

impl Chore {
    /// Whether it is part of a wake.
    fn urgent(self) -> bool {
        matches!(self, Self::Step(Step::ScaleUp(_) | Step::ResumeKeda))
    }

    /// Whether it may be abandoned for a wake: it does no harm if it lands later.
    fn yields(self) -> bool {
        matches!(
            self,
            Self::Status | Self::Step(Step::Publish | Step::AddFinalizer)
        )
    }
}

#[derive(Default)]
pub(super) struct Chores {
    running: Option<(Chore, SpawnHandle)>,
    queued: Option<(Lane, SpawnHandle)>,
    turn: Option<Turn>,
    rests: Vec<Rest>,
}

/// A chore that is not to be tried again yet.
struct Rest {
    chore: Chore,
    until: Instant,
    backoff: Backoff,
    error: Option<String>,
}

impl Chores {
    pub(super) fn give_up_turn(&mut self) {
        self.turn = None;
    }

    /// Whether no write that is still needed has been tried in vain.
    pub(super) fn untroubled(&self) -> bool {
        self.rests.is_empty()
    }

    /// A write that is still needed, and why it failed.
    pub(super) fn failure(&self) -> Option<(Chore, &str)> {
        self.rests
            .iter()
            .filter(|rest| rest.chore != Chore::Status)
            .find_map(|rest| Some((rest.chore, rest.error.as_deref()?)))
    }

    /// Returns whether the error is news.
    fn rest(&mut self, chore: Chore, error: Option<String>) -> bool {
        let earlier = self
            .rests
            .iter()
            .position(|rest| rest.chore == chore)
            .map(|index| self.rests.remove(index));
        let news = error.is_some()
            && earlier
                .as_ref()
                .is_none_or(|earlier| earlier.error.is_none());
        let limit = Duration::from_secs(if chore.urgent() { 2 } else { 10 });
        let (mut backoff, said) = earlier.map_or(
            (Backoff::new(Duration::from_millis(50), limit), None),
            |it| (it.backoff, it.error),
        );
        // The first wording stays: some errors name an address or a time, and would rewrite the status on each try.
        self.rests.push(Rest {
            chore,
            until: Instant::now() + backoff.next(),
            backoff,
            error: said.or(error),
        });
        news
    }
}

impl ServiceActor {
    pub(super) fn work(&mut self, sight: &Sight, plan: &Plan, context: &mut Context<Self>) {
        let mut needed = self.needed(sight, plan);
        if plan.released && needed.is_empty() && self.chores.running.is_none() {
            self.take_in(None, false);
            return self.bell.ring();
        }
        self.chores
            .rests
            .retain(|rest| rest.chore == Chore::Status || needed.contains(&rest.chore));
        let status = self.status(sight, plan, context).filter(|_| !plan.released);
        match &status {
            // Until the finalizer goes, the object is still there to record that nothing is held any more.
            Some(_) if needed == [Chore::Step(Step::RemoveFinalizer)] && !sight.es.deleting => {
                needed.insert(0, Chore::Status)
            }
            Some(_) => needed.push(Chore::Status),
            None => self.chores.rests.retain(|rest| rest.chore != Chore::Status),
        }
        let Some(chore) = self.first_rested(&needed, context) else {
            return;
        };
        match self.chores.running {
            Some((running, handle)) if running.yields() && chore.urgent() => {
                context.cancel_future(handle);
                self.chores.running = None;
            }
            Some(_) => return,
            None => {}
        }
        let only_publishes =
            needed == [Chore::Step(Step::Publish)] && plan.state.phase == Some(Phase::Asleep);
        let lane = match chore {
            // Callers are waiting for a wake's status too, since it tells the resolvers what to probe.
            _ if sight.facts.held => Lane::Caller,
            _ if chore.urgent() => Lane::Wake,
            _ if only_publishes && self.slices_still_serve(sight) => Lane::Bulk,
            _ => Lane::Routine,
        };
        let Some(turn) = self
            .chores
            .turn
            .take()
            .or_else(|| self.shared.turns.try_take(lane))
        else {
            return self.queue(lane, context);
        };
        let (write, began, reason) = (
            self.write(chore, sight, status),
            Instant::now(),
            plan.reason,
        );
        let run = wrap_future(write).map(
            move |outcome: Result<Written, Error>, actor: &mut Self, _| {
                // One service's writes run back to back, so that in a backlog some finish before all have begun.
                actor.chores.turn = Some(turn).filter(|_| lane == Lane::Routine && outcome.is_ok());
                actor.chores.running = None;
                actor.count(chore, began.elapsed(), &outcome);
                actor.finish(chore, reason, outcome);
                actor.bell.ring();
            },
        );
        self.chores.running = Some((chore, context.spawn(run)));
    }

    fn finish(
        &mut self,
        chore: Chore,
        reason: elasti_core::Reason,
        outcome: Result<Written, Error>,
    ) {
        match outcome {
            // Nothing is laid over the watch for these, so it is given time to show them.
            Ok(Written::Unseen) | Err(Error::Conflict | Error::Missing | Error::TermOver) => {
                self.chores.rest(chore, None);
            }
            Ok(written) => {
                self.chores.rests.retain(|rest| rest.chore != chore);
                self.absorb(chore, written, reason);
            }
            Err(error) => {
                if self.chores.rest(chore, Some(error.to_string())) {
                    self.complain(chore, &error);
                }
            }
        }
    }

    /// The plan's steps, and the housekeeping around them.
    fn needed(&self, sight: &Sight, plan: &Plan) -> Vec<Chore> {
        let mut chores: Vec<Chore> = plan.steps.iter().copied().map(Chore::Step).collect();
        let Some(view) = &self.view else {
            return chores;
        };
        let private = view
            .private
            .get()
            .filter(|private| private.owner.as_deref() == Some(&self.uid));
        let keeps_private = self.shared.config.private_services
            && sight.facts.service == Service::Usable
            && !plan.released;
        let private_matches = private
            .as_ref()
            .zip(sight.service.as_ref())
            .is_some_and(|(it, public)| private_service_matches(it, public));
        let theirs = sight
            .slices
            .iter()
            .any(|slice| slice.owner == Owner::KubeElasti);
        // Their slice keeps their resolvers running, and during a wake those may be holding callers.
        let relieved = match plan.state.phase {
            Some(Phase::Asleep) => plan.settled || sight.facts.service != Service::Usable,
            Some(Phase::Waking) => false,
            _ => sight.facts.duty == Duty::Manage || plan.released,
        };
        // Their resolvers, which we cannot hear, forward to the private Service.
        let roster = self.shared.resolvers.roster();
        let unused = plan.released
            || (!theirs && roster.known && roster.resolvers.iter().all(|resolver| resolver.heard));
        chores.splice(0..0, view.scale_outdated().then_some(Chore::ReadScale));
        chores.extend(
            self.autoscaler
                .as_ref()
                .and_then(|it| it.wants)
                .filter(|_| plan.steps.is_empty())
                .map(Chore::Resize),
        );
        chores.extend(view.pause_unmarked().then_some(Chore::MarkPause));
        chores.extend((keeps_private && !private_matches).then_some(Chore::PutPrivateService));
        chores.extend((theirs && relieved).then_some(Chore::DeleteKubeElastiSlice));
        chores.extend(
            (private.is_some() && !keeps_private && unused).then_some(Chore::DeletePrivateService),
        );
        chores
    }

    fn first_rested(&mut self, needed: &[Chore], context: &mut Context<Self>) -> Option<Chore> {
        // With KEDA still running, a scale-down would only start a fight.
        let blocked = |chore| {
            chore == Chore::Step(Step::ScaleToZero)
                && needed.contains(&Chore::Step(Step::PauseKeda))
        };
        for &chore in needed.iter().filter(|&&chore| !blocked(chore)) {
            match self
                .chores
                .rests
                .iter()
                .find(|rest| rest.chore == chore && Instant::now() < rest.until)
            {
                Some(rest) => self.look_at(rest.until, context),
                None => return Some(chore),
            }
        }
        None
    }

    /// Waits for a turn, and then decides afresh.
    fn queue(&mut self, lane: Lane, context: &mut Context<Self>) {
        match self.chores.queued {
            Some((queued, _)) if queued == lane => return,
            Some((_, handle)) => drop(context.cancel_future(handle)),
            None => {}
        }
        let shared = self.shared.clone();
        let wait = wrap_future(async move { shared.turns.take(lane).await }).map(
            |turn, actor: &mut Self, _| {
                (actor.chores.queued, actor.chores.turn) = (None, Some(turn));
                actor.bell.ring();
            },
        );
        self.chores.queued = Some((lane, context.spawn(wait)));
    }
}
