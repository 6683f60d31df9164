//! Watches that run only while something needs them, such as those on workloads and autoscalers.

use crate::{
    cache::{CacheAccount, CacheBudget},
    feed::{Fault, Feed, FeedWriter, Item},
    follow::{self, Reduce, Running},
    objects::{
        elasti_group::ElastiGroup, hpa::Hpa, job::ActiveJob, labelled_namespace::LabelledNamespace,
        ledger::LedgerPage, network_policy::NetworkPolicy, node_pod::NodePod,
        scaled_object::ScaledObject, watched_pods::WatchedPods, workload::Workload,
    },
    read::{Field, Objects},
    scope::Scope,
    support::backoff::Backoff,
};
use elasti_crds::{SLEEP_AFTER, ledger};
use kube::{
    Client,
    core::{ApiResource, GroupVersionKind},
    discovery,
};
use serde::de::DeserializeOwned;
use std::{cell::OnceCell, rc::Rc, time::Duration};
use tokio::time::{sleep, timeout};

const DISCOVERY_DEADLINE: Duration = Duration::from_secs(10);

/// The watch on one kind. It ends when this is dropped.
pub struct KindWatch<V: Item> {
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

    pub(crate) fn known<Spec: DeserializeOwned + 'static, Status: DeserializeOwned + 'static>(
        scope: &Scope,
        objects: Objects,
        reduce: Reduce<Spec, Status, V>,
    ) -> Self {
        Self {
            resource: Rc::new(objects.kind.clone().into()),
            running: scope.watch(objects, reduce),
        }
    }
}

impl KindWatch<ElastiGroup> {
    /// Watches ElastiGroups.
    pub fn groups(scope: &Scope) -> Self {
        let objects = scope.objects(ElastiGroup::resource(), ElastiGroup::SHAPE);
        Self::known(scope, objects, |object| Some(ElastiGroup::reduce(object)))
    }
}

impl KindWatch<LabelledNamespace> {
    /// Watches the namespaces that have the `sleep-after` label. The scope must be the whole cluster.
    pub fn labelled_namespaces(scope: &Scope) -> Self {
        let objects = Objects {
            label_selector: Some(SLEEP_AFTER.into()),

            ..scope.objects(LabelledNamespace::resource(), LabelledNamespace::SHAPE)
        };
        Self::known(scope, objects, LabelledNamespace::reduce)
    }
}

impl KindWatch<ScaledObject> {
    /// Watches KEDA's ScaledObjects.
    pub fn scaled_objects(scope: &Scope) -> Self {
        let objects = scope.objects(ScaledObject::resource(), ScaledObject::SHAPE);
        Self::known(scope, objects, |object| Some(ScaledObject::reduce(object)))
    }
}

impl KindWatch<Hpa> {
    /// Watches HorizontalPodAutoscalers.
    pub fn hpas(scope: &Scope) -> Self {
        Self::known(
            scope,
            scope.objects(Hpa::resource(), Hpa::SHAPE),
            Hpa::reduce,
        )
    }
}

impl KindWatch<ActiveJob> {
    /// Watches the Jobs of CronJobs.
    pub fn active_jobs(scope: &Scope) -> Self {
        let objects = scope.objects(ActiveJob::resource(), ActiveJob::SHAPE);
        Self::known(scope, objects, ActiveJob::reduce)
    }
}

impl KindWatch<NetworkPolicy> {
    /// Watches NetworkPolicies.
    pub fn network_policies(scope: &Scope) -> Self {
        let objects = scope.objects(NetworkPolicy::resource(), NetworkPolicy::SHAPE);
        Self::known(scope, objects, NetworkPolicy::reduce)
    }
}

impl KindWatch<NodePod> {
    /// Watches the pods of one node.
    pub fn pods_on(scope: &Scope, node: &str) -> Self {
        let objects = Objects {
            field_selector: Some(format!("spec.nodeName={node}")),
            ..scope.objects(NodePod::resource(), NodePod::SHAPE)
        };
        Self::known(scope, objects, NodePod::reduce)
    }
}

impl KindWatch<WatchedPods> {
    /// Watches ElastiServices, for just the pods that they want watched.
    pub fn watched_pods(scope: &Scope) -> Self {
        let objects = scope.objects(WatchedPods::resource(), WatchedPods::SHAPE);
        Self::known(scope, objects, WatchedPods::reduce)
    }
}

impl KindWatch<LedgerPage> {
    /// Watches the ledger in the operator's namespace. No tenant writes it, so it has no budget.
    pub fn ledger(client: Client, namespace: &str) -> Self {
        Self::ledger_pages(client, namespace, None)
    }

    /// Watches just its head.
    pub fn ledger_head(client: Client, namespace: &str) -> Self {
        let head = format!("metadata.name={}", ledger::HEAD);
        Self::ledger_pages(client, namespace, Some(head))
    }

    fn ledger_pages(client: Client, namespace: &str, field_selector: Option<String>) -> Self {
        let scope = Scope {
            client,
            namespaces: vec![namespace.into()],
            cache: CacheBudget::unlimited(),
        };
        let objects = Objects {
            label_selector: Some(format!("{}=true", ledger::LABEL)),
            field_selector,
            ..scope.objects(LedgerPage::resource(), LedgerPage::SHAPE)
        };
        Self::known(&scope, objects, |lease| Some(LedgerPage::reduce(lease)))
    }
}

impl KindWatch<Workload> {
    /// Watches a kind of workload whose place in the API is known.
    pub fn workloads(scope: &Scope, resource: ApiResource) -> Self {
        Self::known(
            scope,
            scope.objects(resource, Workload::SHAPE),
            Workload::reduce,
        )
    }

    /// Watches a kind that sleeps by a patch. `shape` is from [`Switch::shape`](crate::Switch::shape).
    pub fn switched_workloads(
        scope: &Scope,
        resource: ApiResource,
        shape: &'static [Field],
    ) -> Self {
        Self::known(
            scope,
            scope.objects(resource, shape),
            Workload::reduce_switched,
        )
    }

    /// Waits until the cluster has a kind, with a scale subresource, and then watches it.
    pub fn discovered_workloads(scope: &Scope, kind: GroupVersionKind) -> Self {
        let resource = Rc::new(OnceCell::new());
        let (watched, found) = (scope.clone(), resource.clone());
        let account = CacheAccount::open(&scope.cache);
        let running = follow::start(&scope.namespaces, account, move |intake| {
            let (scope, kind, found) = (watched.clone(), kind.clone(), found.clone());
            async move {
                let resource = await_kind(&scope.client, &kind, &intake.writer).await;
                let resource = found.get_or_init(|| resource).clone();
                follow::follow(
                    scope.objects(resource, Workload::SHAPE),
                    intake,
                    Workload::reduce,
                )
                .await;
            }
        });
        Self { running, resource }
    }

    /// Stands in for a watch that may not be started, and says why.
    pub fn refused(scope: &Scope, fault: Fault) -> Self {
        let account = CacheAccount::open(&scope.cache);
        let running = follow::start(&[], account, move |intake| {
            intake.writer.fail_all(&fault);
            std::future::pending()
        });
        Self {
            running,
            resource: Rc::default(),
        }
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
