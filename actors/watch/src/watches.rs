//! The three watches that every process runs.

use crate::{
    feed::Feed,
    objects::{elasti_service::ElastiService, service::Service, slice::Slice},
    partial::PartialObject,
    scope::Scope,
    support::task::Task,
};
use serde_json::Value;
use std::rc::Rc;

/// The main feeds. Their watches run until the last clone is dropped.
#[derive(Clone)]
pub struct Watches {
    /// The ElastiServices.
    pub elasti_services: Rc<Feed<ElastiService>>,
    /// The Services.
    pub services: Rc<Feed<Service>>,
    /// The EndpointSlices, grouped by the key of their Service.
    pub slices: Rc<Feed<Slice>>,
    _tasks: Rc<[Task]>,
}

impl Watches {
    /// Starts them.
    pub fn start(scope: &Scope) -> Self {
        Self::start_with(scope, |object| Some(ElastiService::reduce(object)))
    }

    /// Starts them for a resolver, which keeps no triggers, needs, conditions, pod names or savings
    /// of an ElastiService.
    pub fn start_for_routing(scope: &Scope) -> Self {
        Self::start_with(scope, |object| {
            Some(ElastiService::reduce_for_routing(object))
        })
    }

    fn start_with(
        scope: &Scope,
        reduce: fn(PartialObject<Value, Value>) -> Option<ElastiService>,
    ) -> Self {
        let elasti_services = scope.watch(
            scope.objects(ElastiService::resource(), ElastiService::SHAPE),
            reduce,
        );
        let services = scope.watch(
            scope.objects(Service::resource(), Service::SHAPE),
            |object| Some(Service::reduce(object)),
        );
        let slices = scope.watch(
            scope.objects(Slice::resource(), Slice::SHAPE),
            Slice::reduce,
        );
        Self {
            elasti_services: elasti_services.feed,
            services: services.feed,
            slices: slices.feed,
            _tasks: Rc::new([elasti_services.task, services.task, slices.task]),
        }
    }

    /// Whether all three have been listed in full.
    pub fn is_synced(&self) -> bool {
        self.elasti_services.is_synced() && self.services.is_synced() && self.slices.is_synced()
    }
}
