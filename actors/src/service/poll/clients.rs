//! What a service actor's pollers make their calls with.

use super::latency_prober::LatencyClient;
use crate::{cluster::Api, config::Config, runtime::clock::Clock, trigger::TriggerClients};
use elasti_watch::{Key, Listener};
use std::rc::Rc;

pub(crate) struct PollClients {
    /// The ElastiService.
    pub(crate) owner: Key,
    pub(crate) config: Rc<Config>,
    pub(crate) clock: Clock,
    pub(crate) api: Rc<Api>,
    pub(crate) triggers: Rc<TriggerClients>,
    pub(crate) latency: Rc<LatencyClient>,
    pub(crate) listener: Rc<dyn Listener>,
}
