//! The feeds that a service actor subscribes to.

use crate::{
    application::Membership, assignment::Assignment, mirror::MirrorState, roster::Resolvers,
};
use elasti_watch::{Feed, Watches};
use std::rc::Rc;

/// Each has one writer, which is never a service actor.
pub(crate) struct Feeds {
    /// Written by the watches on the API server.
    pub(crate) watches: Watches,

    /// Written by the registry.
    pub(crate) assignments: Rc<Feed<Assignment>>,
    /// Also written by the registry, for those that need another or are needed.
    pub(crate) memberships: Rc<Feed<Membership>>,
    /// Written by the roster.
    pub(crate) resolvers: Resolvers,
    /// Written by the mirror of NetworkPolicies, if that runs.
    pub(crate) mirror: Option<Rc<Feed<MirrorState>>>,
}
