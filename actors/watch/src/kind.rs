//! Watches that run only while some ElastiService needs them: on workloads and their autoscalers.

use crate::{
    backoff::Backoff,
    feed::{Fault, Feed, FeedWriter, Item},
    follow::{self, Decoded, Running},
    objects::{hpa::Hpa, scaled_object::ScaledObject, workload::Workload},
    scope::Scope,
    watches::watch,
};
use kube::{
    Client,
    core::{ApiResource, GroupVersionKind},
    discovery,
};
use std::{cell::OnceCell, rc::Rc, time::Duration};
use tokio::time::{sleep, timeout};

const DISCOVERY_DEADLINE: Duration = Duration::from_secs(10);

/// The watch on one kind. It ends when this is dropped.
pub struct KindWatch<V> {
    running: Running<V>,
    resource: Rc<OnceCell<ApiResource>>,
}

impl<V: Item> KindWatch<V> {
    /// The objects.
    pub fn feed(&self) -> &Rc<Feed<V>> {
        &self.running.feed
    }

    /// Where the API server has the kind. It is known before the feed has anything in it.
    pub fn resource(&self) -> Option<&ApiResource> {
        self.resource.get()
    }

    fn known<K: Decoded>(scope: &Scope, resource: ApiResource, reduce: fn(K) -> Option<V>) -> Self {
        Self {
            running: watch(scope, resource.clone(), reduce),
            resource: Rc::new(resource.into()),
        }
    }
}

impl KindWatch<ScaledObject> {
    /// Watches KEDA's ScaledObjects.
    pub fn scaled_objects(scope: &Scope) -> Self {
        Self::known(scope, ScaledObject::resource(), |object| {
            Some(ScaledObject::reduce(object))
        })
    }
}

impl KindWatch<Hpa> {
    /// Watches HorizontalPodAutoscalers.
    pub fn hpas(scope: &Scope) -> Self {
        Self::known(scope, Hpa::resource(), Hpa::reduce)
    }
}

impl KindWatch<Workload> {
    /// Watches a kind of workload whose place in the API is known.
    pub fn workloads(scope: &Scope, resource: ApiResource) -> Self {
        Self::known(scope, resource, Workload::reduce)
    }

    /// Waits until the cluster has a kind, with a scale subresource, and then watches it.
    pub fn discovered_workloads(scope: &Scope, kind: GroupVersionKind) -> Self {
        let resource = Rc::new(OnceCell::new());
        let (client, found) = (scope.client.clone(), resource.clone());
        let running = follow::start(&scope.namespaces, move |writer| {
            let (client, kind, found) = (client.clone(), kind.clone(), found.clone());
            async move {
                let resource = await_kind(&client, &kind, &writer).await;
                let resource = found.get_or_init(|| resource).clone();
                follow::follow(client, resource, writer, Workload::reduce).await;
            }
        });
        Self { running, resource }
    }
}

async fn await_kind(
    client: &Client,
    kind: &GroupVersionKind,
    writer: &FeedWriter<Workload>,
) -> ApiResource {
    let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
    loop {
        match discover(client, kind).await {
            Ok(resource) => return resource,
            Err(fault) => writer.fail_all(&fault),
        }
        sleep(backoff.next_delay()).await;
    }
}

async fn discover(client: &Client, kind: &GroupVersionKind) -> Result<ApiResource, Fault> {
    let answer = timeout(DISCOVERY_DEADLINE, discovery::pinned_kind(client, kind)).await;
    let (resource, capabilities) = match answer.map_err(|_| Fault::no_answer())? {
        Ok(found) => found,
        Err(kube::Error::Discovery(_)) => return Err(Fault::UnknownKind),
        Err(error) => return Err(Fault::of(&error)),
    };

    let mut subresources = capabilities.subresources.iter();
    let scales = subresources.any(|(subresource, _)| subresource.plural == "scale");
    if scales && capabilities.scope == discovery::Scope::Namespaced {
        Ok(resource)
    } else {
        Err(Fault::UnknownKind)
    }
}
