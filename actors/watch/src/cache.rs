//! The memory that the watches of one process may keep, and what each namespace has of it.
//!
//! When they keep too much, the namespace that has most loses some. So a namespace can fill the
//! cache, but only until another needs the room. To refuse new objects instead would favour whoever
//! is listed first: after a restart, one namespace's flood could keep out the others' ElastiServices.

use elasti_core::share::Usage;
use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};
use tokio::sync::Notify;

/// The budget works like a semaphore: the counts change only through the feeds' accounts.
pub struct CacheBudget {
    limit: usize,
    overhead: Overhead,
    usage: RefCell<Usages>,
    overflowed: Notify,
}

/// The bytes that a process keeps besides the objects themselves.
#[derive(Clone, Copy, Default)]
pub struct Overhead {
    /// For each ElastiService, such as its actor.
    pub per_elasti_service: usize,
    /// On top of that for each member of an application, such as the addresses of its callers.
    pub per_member: usize,
}

#[derive(Default)]
struct Usages {
    overall: Usage,
    by_account: HashMap<u64, Usage>,
    accounts_opened: u64,
}

impl CacheBudget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize, overhead: Overhead) -> Rc<Self> {
        Rc::new(Self {
            limit,
            overhead,
            usage: RefCell::default(),
            overflowed: Notify::new(),
        })
    }

    /// A budget for a process whose memory has no limit.
    pub fn unlimited() -> Rc<Self> {
        Self::new(usize::MAX, Overhead::default())
    }

    /// The bytes that are kept.
    pub fn used(&self) -> usize {
        self.usage.borrow().overall.total()
    }
}

/// What one feed has of the budget.
pub(crate) struct CacheAccount {
    budget: Rc<CacheBudget>,
    id: u64,
}

/// What an account has to give up.
pub(crate) struct Excess {
    pub(crate) namespace: Arc<str>,
    pub(crate) bytes: usize,
}

impl CacheAccount {
    pub(crate) fn open(budget: &Rc<CacheBudget>) -> Self {
        let mut usage = budget.usage.borrow_mut();
        usage.accounts_opened += 1;
        Self {
            budget: budget.clone(),
            id: usage.accounts_opened,
        }
    }

    pub(crate) fn overhead(&self) -> Overhead {
        self.budget.overhead
    }

    /// Records that something of `before` bytes now has `after`.
    pub(crate) fn change(&self, namespace: &str, before: usize, after: usize) {
        let Usages {
            overall,
            by_account,
            ..
        } = &mut *self.budget.usage.borrow_mut();
        for usage in [overall, by_account.entry(self.id).or_default()] {
            usage.add(namespace, after);
            usage.remove(namespace, before);
        }
    }

    /// Whether the budget is nearly used up.
    pub(crate) fn is_tight(&self) -> bool {
        self.budget.used() > self.budget.limit / 16 * 15
    }

    /// Whether a namespace may take back objects that it has lost. While the budget is tight they
    /// would push out others, which is worth it only at the cost of a namespace that has far more
    /// than is usual. Among equals, each would push out the next for ever.
    pub(crate) fn may_refill(&self, namespace: &str) -> bool {
        let usage = &self.budget.usage.borrow().overall;
        let has_far_more = |largest: &Arc<str>| {
            usage.of(largest) > self.budget.limit / 16
                && (**largest == *namespace || usage.of(largest) > 2 * usage.of(namespace))
        };
        !self.is_tight() || usage.largest().is_some_and(has_far_more)
    }

    /// What this account must drop now, if the budget is overdrawn and the namespace that has most
    /// has most of that here. If it has it elsewhere, that account is told.
    pub(crate) fn excess(&self) -> Option<Excess> {
        let usage = self.budget.usage.borrow();
        let overdrawn = usage
            .overall
            .total()
            .checked_sub(self.budget.limit.checked_add(1)?)?;
        let namespace = usage.overall.largest()?;
        let accounts = usage
            .by_account
            .iter()
            .map(|(id, usage)| (usage.of(namespace), *id));
        if accounts.max()?.1 != self.id {
            self.budget.overflowed.notify_waiters();
            return None;
        }
        // Dropping a little more than is needed spares a search for each further object.
        Some(Excess {
            namespace: namespace.clone(),
            bytes: overdrawn + self.budget.limit / 32,
        })
    }

    /// Completes when this account may have an excess.
    pub(crate) async fn overflowed(&self) {
        self.budget.overflowed.notified().await;
    }
}
