//! The feeds that a service actor subscribes to.

use crate::{assignment::Assignment, mirror::MirrorState, roster::Resolvers};
use elasti_watch::{Feed, Watches};
use std::rc::Rc;

/// Each has one writer, which is never a service actor.
pub(crate) struct Feeds {
    /// Written by the watches on the API server.
    pub(crate) watches: Watches,
    /// Written by the registry.
    pub(crate) assignments: Rc<Feed<Assignment>>,
    /// Written by the roster.
    pub(crate) resolvers: Resolvers,
    /// Written by the mirror of NetworkPolicies, if that runs.
    pub(crate) mirror: Option<Rc<Feed<MirrorState>>>,
}
