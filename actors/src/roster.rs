//! The roster: which resolver pods there are, and what each says of each ElastiService.

mod actor;
pub(crate) mod deletion_cost;
mod published;
mod stream;

pub(crate) use published::{Resolver, Resolvers, Roster, ServiceReport};
pub(crate) use stream::Dialer;

use crate::runtime::{clock::Clock, supervisor::supervised};
use actor::RosterActor;
use elasti_watch::{
    Feed, Key, Slice,
    task::{LONGEST_PAUSE, Task},
};
use published::Publisher;
use std::rc::Rc;

/// Starts the roster's actor under supervision. It follows the pods of `service` in `slices`.
pub(crate) fn start(
    slices: Rc<Feed<Slice>>,
    service: Key,
    dialer: Dialer,
    clock: Clock,
) -> (Resolvers, Task) {
    let publisher = Rc::new(Publisher::new());
    let resolvers = publisher.subscribe();
    let task = supervised("roster".into(), LONGEST_PAUSE, move || {
        RosterActor::run(
            publisher.clone(),
            &slices,
            service.clone(),
            dialer.clone(),
            clock,
        )
    });
    (resolvers, task)
}
