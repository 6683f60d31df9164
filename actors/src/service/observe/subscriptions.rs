//! A service actor's subscriptions: to its ElastiService, its assignment and standing, the resolvers' reports,
//! and the objects that it manages.

use super::managed::ManagedObjects;
use crate::{
    application::Membership,
    assignment::Assignment,
    cluster::Identity,
    feeds::Feeds,
    mirror::MirrorState,
    roster::{Resolvers, Roster, ServiceReport},
    runtime::last_write::LastWrite,
};
use elasti_watch::{ElastiService, Listener, Subscription, Watches};
use std::rc::Rc;

pub(crate) struct Subscriptions {
    /// For subscribing to the objects that the spec comes to name.
    pub(crate) watches: Watches,
    resolvers: Resolvers,
    object: Subscription<ElastiService>,
    pub(crate) last_write: LastWrite<Rc<ElastiService>>,
    assignment: Subscription<Assignment>,
    membership: Subscription<Membership>,
    reports: Subscription<ServiceReport>,
    mirror: Option<Subscription<MirrorState>>,
    pub(crate) managed: Option<ManagedObjects>,
}

/// An ElastiService, and the registry's answer to its present spec.
pub(crate) struct Assigned {
    pub(crate) object: Rc<ElastiService>,
    pub(crate) assignment: Rc<Assignment>,
    /// The ElastiService's standing, if it is part of an application.
    pub(crate) membership: Option<Rc<Membership>>,
}

impl Subscriptions {
    pub(crate) fn new(
        Identity { key, .. }: &Identity,
        feeds: &Feeds,
        listener: &Rc<dyn Listener>,
    ) -> Self {
        Self {
            watches: feeds.watches.clone(),
            resolvers: feeds.resolvers.clone(),
            object: feeds
                .watches
                .elasti_services
                .subscribe(key.clone(), listener.clone()),
            last_write: LastWrite::default(),
            assignment: feeds.assignments.subscribe(key.clone(), listener.clone()),
            membership: feeds.memberships.subscribe(key.clone(), listener.clone()),
            reports: feeds
                .resolvers
                .reports
                .subscribe(key.clone(), listener.clone()),
            mirror: feeds
                .mirror
                .as_ref()
                .map(|feed| feed.subscribe(key.clone(), listener.clone())),
            managed: None,
        }
    }

    /// The ElastiService with this UID. There is none if it has gone, or if it has a new spec that
    /// the registry has not answered yet.
    pub(crate) fn assigned(&mut self, uid: &str) -> Option<Assigned> {
        let watched = self.object.get().filter(|object| *object.uid == *uid)?;
        let object = self.last_write.catch_up(watched);

        let assignment = self.assignment.get()?;
        let is_answer = *assignment.uid == *uid && assignment.generation >= object.generation;
        is_answer.then_some(Assigned {
            object,
            assignment,
            membership: self.membership.get(),
        })
    }

    pub(crate) fn roster(&self) -> Rc<Roster> {
        self.resolvers.roster()
    }

    pub(crate) fn reports(&self) -> Vec<Rc<ServiceReport>> {
        self.reports.members()
    }

    /// Until the mirror has published anything, no port is mirrored.
    pub(crate) fn mirror(&self) -> Option<Rc<MirrorState>> {
        Some(self.mirror.as_ref()?.get().unwrap_or_default())
    }

    pub(crate) fn is_namespace_partial(&self) -> bool {
        self.object.health().is_partial
    }
}
