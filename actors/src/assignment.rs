//! What the registry tells one service actor.

use crate::scale_target::TargetWatches;
use elasti_core::{claims::Conflict, ports::Grant};
use elasti_watch::{Item, Key};
use std::{rc::Rc, sync::Arc};

/// The answers, for one ElastiService, to the questions that involve others.
#[derive(PartialEq)]
pub(crate) struct Assignment {
    pub(crate) uid: Arc<str>,
    /// The generation of the spec that this answers.
    pub(crate) generation: i64,
    /// Why it may not have the objects that its spec names.
    pub(crate) conflict: Option<Conflict<Key, ClaimedObject>>,
    /// Why the operator has no room to manage it.
    pub(crate) no_room: Option<Rc<str>>,
    /// Why its needs are not followed.
    pub(crate) needs_refused: Option<Rc<str>>,
    /// The ElastiService's namespace is being deleted.
    pub(crate) namespace_terminating: bool,
    /// The resolver ports for its Services.
    pub(crate) ports: Box<[Grant<Key>]>,
    /// Why some are missing.
    pub(crate) port_shortage: Option<Rc<str>>,
    /// The watches on the kinds that it names or manages.
    pub(crate) watches: TargetWatches,
}

impl Item for Assignment {}

/// A Service or a workload, which only one ElastiService may manage.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClaimedObject {
    pub(crate) kind: Box<str>,
    pub(crate) key: Key,
}

impl ClaimedObject {
    pub(crate) fn service(key: Key) -> Self {
        Self {
            kind: "Service".into(),
            key,
        }
    }
}
