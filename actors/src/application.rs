//! What passes between the registry, which owns the graph of `needs`, and a member's actor.

use crate::runtime::mailbox::MessageTimer;
use actix::Message;
use elasti_core::needs::{Standing, Usage};
use elasti_watch::{Item, Key};

/// What the registry publishes for each member.
#[derive(PartialEq)]
pub(crate) struct Membership(pub(crate) Standing);

impl Item for Membership {}

/// What a member's actor sends whenever its usage has changed.
pub(crate) struct UsageReport {
    pub(crate) member: Key,
    /// That of the standing which it had then.
    pub(crate) epoch: u64,
    pub(crate) usage: Usage,
    pub(crate) _timer: MessageTimer,
}

impl Message for UsageReport {
    type Result = ();
}
