//! The limits that all Services share, and who may use how much of them.
//!
//! Anyone may use the first three quarters or so. The rest is kept: first for Services that have
//! less than a share, and last for namespaces that have. So a flood on one Service does not shut
//! out the next, and a flood on many Services does not shut out another namespace.

use super::{load::Load, tenant::Tenant};
use crate::config::Config;
use elasti_core::share::{Pool, Usage};
use elasti_watch::{CacheBudget, Key};
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::{Rc, Weak},
};
use tokio::sync::Notify;

const MAX_HELD_PER_SERVICE: usize = 10_000;
/// A listening socket, and its route.
const LISTENER_BYTES: usize = 2 << 10;
/// The files of the watches, the probes and the admin ports.
const OWN_FILES: usize = 128;
/// The memory that comes with each caller of a share.
const BYTES_PER_SHARED_CALLER: usize = 8 << 10;
/// What a namespace can count on for its probe rules' regular expressions.
const EXPRESSION_SHARE: usize = 256 << 10;

/// What something is wanted for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Waiting, and all that a caller sends.
    Holding,
    Transfer,
    /// A bare connection.
    Connection,
}

/// How much the one who asks has already.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// The caller's Service has more than a share.
    Heavy,
    /// The caller's Service has less, but its namespace has more.
    LightService,
    /// The caller's whole namespace has less.
    LightNamespace,
}

/// How much of a limit on memory or files may be in use. Holding stops a little short, so that a full
/// queue still has the room to drain, and a caller who is refused can still be told why.
fn ceiling(limit: usize, standing: Standing, purpose: Purpose) -> usize {
    let percent = match standing {
        Standing::Heavy => 80,
        Standing::LightService => 90,
        Standing::LightNamespace => 100,
    };
    let headroom = if purpose == Purpose::Holding { 5 } else { 0 };
    limit.saturating_mul(percent - headroom) / 100
}

/// The budget works like a semaphore: the counts change only as shares are taken and dropped.
pub(crate) struct Budget {
    max_held: usize,
    max_bytes: usize,
    max_files: usize,
    /// The callers that a namespace can count on.
    share: usize,
    cache: Rc<CacheBudget>,
    used: Cell<Load>,
    listeners: Cell<usize>,
    expressions: RefCell<Usage>,
    tenants: RefCell<HashMap<Box<str>, Weak<Tenant>>>,
    /// Is told whenever memory is given back.
    pub(super) freed: Notify,
}

impl Budget {
    pub(crate) fn new(config: &Config, cache: Rc<CacheBudget>) -> Self {
        Self {
            max_held: config.max_held,
            max_bytes: config.usable_memory(),
            max_files: config.file_limit.saturating_sub(OWN_FILES),
            share: config.held_share,
            cache,
            used: Cell::default(),
            listeners: Cell::default(),
            expressions: RefCell::default(),
            tenants: RefCell::default(),
            freed: Notify::new(),
        }
    }

    pub(crate) fn used(&self) -> Load {
        self.used.get()
    }

    /// Whether all transfers together would have less than one part in `parts` of the memory.
    pub(crate) fn transfers_stay_below(&self, parts: usize, more_bytes: usize) -> bool {
        self.used().transfer_bytes + more_bytes <= self.max_bytes / parts
    }

    pub(super) fn tenant(&self, namespace: &str) -> Rc<Tenant> {
        let mut tenants = self.tenants.borrow_mut();
        let known = tenants.get(namespace).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let tenant = Rc::default();
            tenants.retain(|_, other| other.strong_count() > 0);
            tenants.insert(namespace.into(), Rc::downgrade(&tenant));
            tenant
        })
    }

    /// The namespace with most memory, among those that have a connection to spare.
    pub(super) fn largest_with_expendable(&self) -> Option<Rc<Tenant>> {
        let tenants = self.tenants.borrow();
        let sparing = tenants
            .values()
            .filter_map(Weak::upgrade)
            .filter(|tenant| tenant.has_expendable());
        sparing.max_by_key(|tenant| tenant.load.get().bytes())
    }

    /// Whether there is room for `more`, for a Service and a namespace that have these loads.
    pub(super) fn admits(&self, service: Load, namespace: Load, more: Load) -> bool {
        let purpose = match more {
            Load {
                caller_sockets: 1..,
                ..
            } => Purpose::Connection,
            Load {
                transfer_bytes: 1..,
                ..
            } => Purpose::Transfer,
            _ => Purpose::Holding,
        };
        let standing = self.standing(service + more, namespace + more, purpose);
        let total = self.used() + more;
        let max_sockets = self.max_files.saturating_sub(self.listeners.get());

        (more.held == 0 || self.has_place_in_queue(service, namespace))
            && total.bytes() <= ceiling(self.bytes_for(standing), standing, purpose)
            && total.caller_sockets + total.pod_sockets <= ceiling(max_sockets, standing, purpose)
    }

    /// Whether one more caller may be held, if its memory has been charged already.
    pub(super) fn has_place_in_queue(&self, service: Load, namespace: Load) -> bool {
        let reserved = match self.standing(
            service + Load::HELD,
            namespace + Load::HELD,
            Purpose::Holding,
        ) {
            Standing::Heavy => self.max_held / 8,
            Standing::LightService => self.max_held / 16,
            Standing::LightNamespace => 0,
        };
        self.used().queued() < self.max_held - reserved && service.queued() < MAX_HELD_PER_SERVICE
    }

    fn standing(&self, service: Load, namespace: Load, purpose: Purpose) -> Standing {
        if self.is_within_share(namespace, purpose) {
            Standing::LightNamespace
        } else if self.is_within_share(service, purpose) {
            Standing::LightService
        } else {
            Standing::Heavy
        }
    }

    /// What is being forwarded is judged apart, or those who fill their share could never leave.
    fn is_within_share(&self, load: Load, purpose: Purpose) -> bool {
        let bytes = self
            .share
            .saturating_mul(BYTES_PER_SHARED_CALLER)
            .min(self.max_bytes / 32);
        let sockets = self.share.saturating_mul(2).min(self.max_files / 32);
        if purpose == Purpose::Transfer {
            return load.transfer_bytes <= bytes && load.pod_sockets <= sockets;
        }
        load.queued() <= self.share.min(self.max_held.div_ceil(32))
            && load.caller_bytes <= bytes
            && load.caller_sockets <= sockets
    }

    /// The memory that the cluster's objects leave for callers. A namespace keeps its share even
    /// when another has first filled the memory with callers, and then added objects.
    fn bytes_for(&self, standing: Standing) -> usize {
        if standing == Standing::LightNamespace {
            return self.max_bytes;
        }
        let objects = self.cache.used()
            + self.listeners.get() * LISTENER_BYTES
            + self.expressions.borrow().total();
        self.max_bytes
            .saturating_sub(objects)
            .max(self.max_bytes / 8)
    }

    pub(super) fn charge(&self, load: Load) {
        self.used.set(self.used() + load);
    }

    pub(super) fn refund(&self, load: Load) {
        self.used.set(self.used() - load);
        if load.bytes() > 0 {
            self.freed.notify_waiters();
        }
    }
}

/// What one listening port takes of the budget, until this is dropped.
pub(crate) struct ListenerShare(Rc<Budget>);

impl ListenerShare {
    pub(crate) fn take(budget: &Rc<Budget>) -> Self {
        budget.listeners.update(|count| count + 1);
        Self(budget.clone())
    }
}

impl Drop for ListenerShare {
    fn drop(&mut self) {
        self.0.listeners.update(|count| count - 1);
    }
}

/// What one Service's regular expressions take of the budget, until this is dropped.
pub(crate) struct ExpressionShare {
    budget: Rc<Budget>,
    service: Key,
    bytes: usize,
}

impl ExpressionShare {
    /// All expressions together may have an eighth of the memory.
    pub(crate) fn try_take(budget: &Rc<Budget>, service: &Key, bytes: usize) -> Option<Self> {
        let pool = Pool {
            capacity: budget.max_bytes / 8,
            share: EXPRESSION_SHARE,
        };
        let mut usage = budget.expressions.borrow_mut();
        if bytes > 0 && !usage.has_room(pool, service.namespace(), bytes) {
            return None;
        }
        usage.add(service.namespace(), bytes);
        Some(Self {
            budget: budget.clone(),
            service: service.clone(),
            bytes,
        })
    }
}

impl Drop for ExpressionShare {
    fn drop(&mut self) {
        self.budget
            .expressions
            .borrow_mut()
            .remove(self.service.namespace(), self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(max_held: usize, memory_limit: usize, file_limit: usize) -> Budget {
        let config = Config {
            max_held,
            memory_limit,
            file_limit,
            ..crate::tests::config()
        };
        Budget::new(&config, CacheBudget::unlimited())
    }

    /// Admits callers for one more Service of a namespace until one is refused. Returns their load.
    fn flood(budget: &Budget, namespace: &mut Load, sent_bytes: usize) -> Load {
        let mut service = Load::default();
        loop {
            for load in [Load::connection(0), Load::memory(sent_bytes), Load::HELD] {
                if !budget.admits(service, *namespace, load) {
                    return service;
                }
                (service, *namespace) = (service + load, *namespace + load);
                budget.charge(load);
            }
        }
    }

    #[test]
    fn the_charts_limits_hold_ten_thousand_small_requests_but_few_uploads() {
        let held = |sent| {
            flood(
                &budget(50_000, 80 << 20, 20_000),
                &mut Load::default(),
                sent,
            )
            .held
        };
        assert_eq!(held(500), 10_000);
        assert!((1000..1500).contains(&held(40 << 10)));
    }

    #[test]
    fn under_every_limit_a_flood_leaves_room_for_other_services_and_namespaces_and_can_drain() {
        for (queue, memory, files) in [
            (32, 80 << 20, 20_000),
            (50_000, 20 << 20, 20_000),
            (50_000, 80 << 20, 1024),
        ] {
            let (budget, mut flooded) = (budget(queue, memory, files), Load::default());
            let can_drain = |service, namespace| {
                budget.admits(service, namespace, Load::pod_connection(40 << 10))
            };
            let first = flood(&budget, &mut flooded, 500);
            assert!(first.held < MAX_HELD_PER_SERVICE && can_drain(first, flooded));
            assert!(
                flood(&budget, &mut flooded, 500).held > 0,
                "{queue} {memory} {files}"
            );
            while flood(&budget, &mut flooded, 500).held > 0 {}

            let neighbour = flood(&budget, &mut Load::default(), 500);
            assert!(
                neighbour.held > 0 && can_drain(neighbour, neighbour),
                "{queue} {memory} {files}"
            );
        }
    }
}
