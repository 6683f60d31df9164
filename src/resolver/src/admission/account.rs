//! What one Service's callers have taken of the budget. The operator is told as that changes.

use super::{
    budget::Budget,
    load::Load,
    sources::{Call, Sources},
    tenant::Tenant,
};
use crate::{
    metrics::{self, ServiceMetrics},
    outbox::{Sender, Urgency},
};
use elasti_crds::report::{BEAT, Caller, Report, Waker};
use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    net::IpAddr,
    rc::Rc,
    time::Duration,
};
use tokio::{task::yield_now, time::Instant};

/// The most connections that are closed to make way for one caller.
const MAX_DISMISSALS: usize = 32;

/// The account's counts change only as [`Ticket`]s are taken and dropped.
pub(crate) struct Account {
    pub(crate) budget: Rc<Budget>,
    pub(crate) metrics: Rc<ServiceMetrics>,
    pub(crate) outbox: Sender,
    tenant: Rc<Tenant>,
    load: Cell<Load>,
    last_activity: Cell<Option<Instant>>,
    /// An operator has been told that a caller is held, and not yet that none is.
    hold_was_reported: Cell<bool>,
    /// Who is being forwarded, by a number that grows with each.
    forwarded: RefCell<BTreeMap<u64, Caller>>,
    /// The callers by address.
    sources: RefCell<Sources>,
    /// A caller who has found it asleep, for as long as any is held.
    waker: RefCell<Option<Box<Waker>>>,
}

/// Counts a call under its address, until this is dropped.
pub(crate) struct SourceCount {
    account: Rc<Account>,
    address: IpAddr,
    call: Call,
}

/// Counts a request or a tunnel as being forwarded, until this is dropped.
pub(crate) struct Forwarding {
    ticket: Ticket,
    number: u64,
    _source: Option<Box<SourceCount>>,
}

/// A share of the budget. It is given back when this is dropped.
pub(crate) struct Ticket {
    account: Rc<Account>,
    load: Load,
}

impl Account {
    pub(crate) fn new(budget: Rc<Budget>, metrics: Rc<ServiceMetrics>, outbox: Sender) -> Rc<Self> {
        Rc::new(Self {
            tenant: budget.tenant(metrics.service().namespace()),
            budget,
            metrics,
            outbox,
            load: Cell::default(),
            last_activity: Cell::default(),
            hold_was_reported: Cell::default(),
            forwarded: RefCell::default(),
            sources: RefCell::default(),
            waker: RefCell::default(),
        })
    }

    /// Takes a share, if there is room.
    pub(crate) fn try_take(self: &Rc<Self>, load: Load) -> Option<Ticket> {
        self.has_room(load).then(|| self.take(load))
    }

    /// The same, but expendable connections are closed to make room.
    pub(crate) async fn admit(self: &Rc<Self>, load: Load) -> Option<Ticket> {
        self.make_room(load).await.then(|| self.take(load))
    }

    /// Takes a place in the queue for a caller whose memory has all been charged already.
    pub(crate) fn try_queue(self: &Rc<Self>) -> Option<Ticket> {
        let has_place = self
            .budget
            .has_place_in_queue(self.load.get(), self.tenant.load.get());
        has_place.then(|| self.take(Load::HELD))
    }

    /// Waits until there is room.
    pub(crate) async fn await_room(&self, load: Load) {
        while !self.make_room(load).await {
            self.await_refund().await;
        }
    }

    /// Completes when anyone gives memory back.
    pub(crate) async fn await_refund(&self) {
        self.budget.freed.notified().await;
    }

    pub(crate) fn has_room(&self, load: Load) -> bool {
        self.budget
            .admits(self.load.get(), self.tenant.load.get(), load)
    }

    /// Closes expendable connections until there is room: its own namespace's, and then those of
    /// a namespace that has more. Returns whether there is.
    async fn make_room(&self, load: Load) -> bool {
        for _ in 0..MAX_DISMISSALS {
            if self.has_room(load) {
                return true;
            }
            let has_more =
                |other: &Rc<Tenant>| other.load.get().bytes() > self.tenant.load.get().bytes();
            let own = Some(self.tenant.clone()).filter(|own| own.has_expendable());
            match own.or_else(|| self.budget.largest_with_expendable().filter(has_more)) {
                Some(tenant) => tenant.dismiss_one(),
                None => return false,
            }
            yield_now().await;
        }
        self.has_room(load)
    }

    /// Offers a connection's room to other callers. It completes if the connection has to end.
    pub(crate) async fn dismissed(&self) {
        self.tenant.dismissed().await;
    }

    /// Takes a share for a caller who has been admitted already.
    pub(crate) fn take(self: &Rc<Self>, load: Load) -> Ticket {
        self.charge(load);
        Ticket {
            account: self.clone(),
            load,
        }
    }

    pub(crate) fn count_forwarding(self: &Rc<Self>, caller: Caller) -> Forwarding {
        let mut forwarded = self.forwarded.borrow_mut();
        let number = forwarded.last_key_value().map_or(0, |(last, _)| last + 1);
        forwarded.insert(number, caller);
        Forwarding {
            ticket: self.take(Load::FORWARDING),
            number,
            _source: self.count_source(caller.address, Call::Open),
        }
    }

    /// Once a workload has fallen asleep, its earlier callers no longer matter.
    pub(crate) fn forget_past_sources(&self) {
        self.sources.borrow_mut().forget_past();
        self.outbox.send(Urgency::NextBeat);
    }

    pub(crate) fn count_held_source(self: &Rc<Self>, address: IpAddr) -> Option<Box<SourceCount>> {
        self.count_source(address, Call::Held)
    }

    fn count_source(self: &Rc<Self>, address: IpAddr, call: Call) -> Option<Box<SourceCount>> {
        let is_counted = self.sources.borrow_mut().begin(address, call);
        is_counted.then(|| {
            Box::new(SourceCount {
                account: self.clone(),
                address,
                call,
            })
        })
    }

    /// The caller who has been forwarded for longest.
    fn oldest_forwarded(&self) -> Option<Caller> {
        self.forwarded.borrow().values().next().copied()
    }

    /// Takes note that something which is being forwarded has carried data.
    pub(crate) fn note_data(&self, caller: IpAddr) {
        self.sources.borrow_mut().note_activity(caller);
        self.last_activity.set(Some(Instant::now()));
        self.outbox.send(Urgency::NextBeat);
    }

    fn charge(&self, load: Load) {
        self.budget.charge(load);
        self.tenant.load.update(|before| before + load);
        self.load.update(|before| before + load);
        self.metrics.add_held(load.held as i64);
        self.note_change(load);
    }

    fn refund(&self, load: Load) {
        self.budget.refund(load);
        self.tenant.load.update(|before| before - load);
        self.load.update(|before| before - load);
        self.metrics.add_held(-(load.held as i64));
        self.note_change(load);
    }

    pub(crate) fn has_held_callers(&self) -> bool {
        self.load.get().held > 0
    }

    pub(crate) fn has_callers(&self) -> bool {
        self.load.get().callers() > 0
    }

    /// How long ago a caller last came, went or carried data.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        self.last_activity.get().map(|last| last.elapsed())
    }

    /// Asks the operator for a pod. A caller who is held already may be one who does not count.
    pub(crate) fn request_wake(&self) {
        self.outbox.send(Urgency::AheadOfBacklog);
    }

    pub(crate) fn has_waker(&self) -> bool {
        self.waker.borrow().is_some()
    }

    pub(crate) fn note_waker(&self, waker: Waker) {
        self.waker.replace(Some(Box::new(waker)));
    }

    /// Adds its callers to the report on its ElastiService, which may have other Services too.
    pub(crate) fn add_to(&self, report: &mut Report) {
        let load = self.load.get();
        if load.held > 0 {
            self.hold_was_reported.set(true);
            metrics::count_report_of_held_caller();
        }
        report.held += load.held as u32;
        report.open += load.open as u32;
        report.example = report.example.or(self.oldest_forwarded());
        report.waker = report.waker.take().or(self.waker.borrow().clone());
        report.has_connections |= load.has_connections();

        let millis = |at: Option<Instant>| at.map(|at| at.elapsed().as_millis() as u64);
        let least = |one: Option<u64>, other| one.into_iter().chain(other).min();
        report.idle_millis = least(report.idle_millis, millis(self.last_activity.get()));
        let sources = self.sources.borrow();
        report.others_idle_millis = least(
            report.others_idle_millis,
            millis(sources.others_active_at()),
        );
        report.add_sources(sources.report());
    }

    fn note_change(&self, change: Load) {
        // The operator keeps our endpoint from the first connection to the last.
        if change.caller_sockets > 0 && self.load.get().caller_sockets <= 1 {
            self.outbox.send(Urgency::NextBeat);
        }
        if change.callers() == 0 {
            return;
        }

        let held = self.load.get().held;
        if held == 0 {
            self.waker.take();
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

impl Ticket {
    /// Adds to the share, if there is room.
    pub(crate) fn try_add(&mut self, more: Load) -> bool {
        let has_room = self.account.has_room(more);
        if has_room {
            self.account.charge(more);
            self.load = self.load + more;
        }
        has_room
    }

    /// Grows to this much of a caller's memory, and closes expendable connections to make room.
    pub(crate) async fn make_room_and_resize(&mut self, bytes: usize) -> bool {
        let more = Load::memory(bytes.saturating_sub(self.load.caller_bytes));
        self.account.make_room(more).await && self.try_resize(bytes)
    }

    /// Makes it a share with this much of a caller's memory. Growing fails if there is no room.
    pub(crate) fn try_resize(&mut self, bytes: usize) -> bool {
        let Some(surplus) = self.load.caller_bytes.checked_sub(bytes) else {
            return self.try_add(Load::memory(bytes - self.load.caller_bytes));
        };
        if surplus > 0 {
            self.account.refund(Load::memory(surplus));
            self.load.caller_bytes = bytes;
        }
        true
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        self.ticket
            .account
            .forwarded
            .borrow_mut()
            .remove(&self.number);
    }
}

impl Drop for SourceCount {
    fn drop(&mut self) {
        self.account
            .sources
            .borrow_mut()
            .end(self.address, self.call);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.account.refund(self.load);
    }
}
