//! Puts a service actor together. Each of its parts is given only what that part needs.

use super::{
    actor::{Parts, ServiceActor},
    observe::subscriptions::Subscriptions,
    poll::{clients::PollClients, latency_prober::LatencyClient, pollers::Pollers},
    report::{recorder::Recorder, usage_reporter::UsageReporter},
};
use crate::{
    application::UsageReport,
    cluster::{Api, Identity},
    config::Config,
    feeds::Feeds,
    metrics::ServiceMetrics,
    runtime::{clock::Clock, mailbox::notifier},
    template::Admission,
    trigger::TriggerClients,
};
use actix::{AsyncContext, Context, Recipient};
use std::rc::{Rc, Weak};

/// Makes service actors. None of them can reach it.
pub(crate) struct Spawner {
    pub(crate) config: Rc<Config>,
    pub(crate) clock: Clock,
    pub(crate) feeds: Feeds,
    pub(crate) api: Rc<Api>,
    pub(crate) registry: Recipient<UsageReport>,
    pub(crate) triggers: Rc<TriggerClients>,
    pub(crate) latency_client: Rc<LatencyClient>,
    /// There is none unless templates are run.
    pub(crate) admission: Option<Rc<Admission>>,
}

impl Spawner {
    /// One run of an ElastiService's actor, as a future that ends only if the actor fails.
    pub(crate) fn run(
        &self,
        identity: Identity,
        metrics: Weak<ServiceMetrics>,
    ) -> impl Future<Output = ()> + use<> {
        let context = Context::new();
        let listener = notifier(context.address(), "look");
        let parts = Parts {
            subscriptions: Subscriptions::new(&identity, &self.feeds, &listener),
            pollers: Pollers::new(PollClients {
                owner: identity.key.clone(),
                config: self.config.clone(),
                clock: self.clock,
                api: self.api.clone(),
                triggers: self.triggers.clone(),
                latency: self.latency_client.clone(),
                listener: listener.clone(),
            }),
            recorder: Recorder::new(metrics),
            reporter: UsageReporter::new(self.registry.clone()),
            admission: self.admission.clone(),
        };
        let (config, api) = (self.config.clone(), self.api.clone());
        context.into_future(ServiceActor::new(
            identity, config, self.clock, api, parts, listener,
        ))
    }
}
