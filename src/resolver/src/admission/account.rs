//! What one Service's callers have taken of the budget. The operator is told as that changes.

use super::budget::{Budget, Load};
use crate::{
    metrics::{self, ServiceMetrics},
    outbox::{Sender, Urgency},
};
use elasti_crds::report::BEAT;
use std::{cell::Cell, rc::Rc, time::Duration};
use tokio::time::Instant;

/// Its counts change only as [`Ticket`]s are taken and dropped.
pub(crate) struct Account {
    pub(crate) budget: Rc<Budget>,
    pub(crate) metrics: ServiceMetrics,
    pub(crate) outbox: Sender,
    load: Cell<Load>,
    last_activity: Cell<Option<Instant>>,
    /// An operator has been told that a caller is held, and not yet that none is.
    hold_was_reported: Cell<bool>,
}

/// A share of the budget. It is given back when this is dropped.
pub(crate) struct Ticket {
    account: Rc<Account>,
    load: Load,
}

impl Account {
    pub(crate) fn new(budget: Rc<Budget>, metrics: ServiceMetrics, outbox: Sender) -> Rc<Self> {
        Rc::new(Self {
            budget,
            metrics,
            outbox,
            load: Cell::default(),
            last_activity: Cell::default(),
            hold_was_reported: Cell::default(),
        })
    }

    /// Takes a share, if there is room.
    pub(crate) fn try_take(self: &Rc<Self>, load: Load) -> Option<Ticket> {
        self.budget
            .admits(self.load.get(), load)
            .then(|| self.take(load))
    }

    /// Takes a share for a caller who has been admitted already.
    pub(crate) fn take(self: &Rc<Self>, load: Load) -> Ticket {
        self.budget.charge(load);
        self.load.set(self.load.get() + load);
        self.note_change(load);
        Ticket {
            account: self.clone(),
            load,
        }
    }

    pub(crate) fn has_callers(&self) -> bool {
        self.load.get().callers() > 0
    }

    /// How long ago a caller last came or went.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        self.last_activity.get().map(|last| last.elapsed())
    }

    /// Asks the operator for a pod, unless an earlier caller who is still held has done so.
    pub(crate) fn request_wake(&self) {
        if self.load.get().held == 1 {
            self.outbox.send(Urgency::AheadOfBacklog);
        }
    }

    /// The load, for a report to an operator.
    pub(crate) fn report(&self) -> Load {
        let load = self.load.get();
        if load.held > 0 {
            self.hold_was_reported.set(true);
            metrics::count_report_of_held_caller();
        }
        load
    }

    fn note_change(&self, change: Load) {
        if change.callers() == 0 {
            return;
        }
        let held = self.load.get().held;
        if change.held > 0 {
            self.metrics.set_held(held);
        }

        let now = Instant::now();
        // The first activity in a while may be what calls off a sleep.
        let was_quiet = self
            .last_activity
            .replace(Some(now))
            .is_none_or(|last| now - last > BEAT);
        // A stale report of a held caller would undo a scale-down by hand.
        let hold_ended = held == 0 && self.hold_was_reported.take();
        self.outbox.send(match was_quiet || hold_ended {
            true if held > 0 => Urgency::AheadOfBacklog,
            true => Urgency::Now,
            false => Urgency::NextBeat,
        });
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let account = &self.account;
        account.budget.refund(self.load);
        account.load.set(account.load.get() - self.load);
        account.note_change(self.load);
    }
}
