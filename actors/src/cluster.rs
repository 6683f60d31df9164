//! Calls to the API server. Each is safe to repeat, and returns the object as it then stands.

mod events;
mod keda;
mod private;
mod scale;
mod slices;

pub(crate) use events::Events;
pub(crate) use keda::Pause;
pub(crate) use private::private_service_matches;
pub(crate) use scale::Scale;
pub(crate) use slices::WantedSlice;

use crate::{
    http::{brief, root_cause},
    informer::{Es, Key, Lean},
};
use elasti_crds::{ElastiServiceStatus, FINALIZER};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, ObjectList, Patch, PatchParams},
};
use serde_json::{Value, json};
use std::{cell::Cell, net::SocketAddr, rc::Rc, time::Duration};
use tokio::time::Instant;

/// Longer than an admission webhook's default time-out.
const DEADLINE: Duration = Duration::from_secs(15);
const MANAGER: &str = "elasti-operator";
/// A Lease that is never held, and only carries the port cursor.
const CURSOR_LEASE: &str = "elasti-port-cursor";
const CURSOR: &str = "elasti.truefoundry.com/next-port";

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the object changed in the meantime")]
    Conflict,
    #[error("the object does not exist")]
    Missing,
    #[error("the API server did not answer within {DEADLINE:?}")]
    Timeout,
    #[error("the API server stored something else; look for an outdated CRD or a mutating webhook")]
    Altered,
    #[error("this operator's Lease has lapsed")]
    TermOver,
    #[error("{0}")]
    Other(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) if status.code == 404 => Self::Missing,
            kube::Error::Api(status) => Self::Other(brief(&status.message)),
            other => Self::Other(brief(&root_cause(&other))),
        }
    }
}

fn deleted<T>(outcome: Result<T, Error>) -> Result<(), Error> {
    match outcome {
        Ok(_) | Err(Error::Missing) => Ok(()),
        Err(error) => Err(error),
    }
}

fn patching() -> PatchParams {
    PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    }
}

fn applying() -> PatchParams {
    PatchParams::apply(MANAGER).force()
}

/// Makes an object go with its ElastiService. Blocking that deletion would need more RBAC.
fn owned_by(key: &Key, uid: &str) -> Value {
    let resource = Es::resource();
    json!([{"apiVersion": resource.api_version, "kind": resource.kind, "name": key.name(), "uid": uid, "controller": true}])
}

/// The API server.
#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    /// For wakes. Its connections are its own, so other work cannot leave it to open a new one.
    express: Client,
    /// When our right to write ends, if it does.
    term: Rc<Cell<Option<Instant>>>,
}

impl Cluster {
    pub(crate) fn new(client: Client, express: Client) -> Self {
        Self {
            client,
            express,
            term: Rc::default(),
        }
    }

    pub(crate) fn extend_term(&self, until: Instant) {
        self.term.set(Some(until));
    }

    /// Puts a deadline on a call, since the client has none. The term is checked here because a leader that was frozen
    /// may run its actors before it notices that the Lease has lapsed.
    async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        if self.term.get().is_some_and(|end| end <= Instant::now()) {
            return Err(Error::TermOver);
        }
        Ok(tokio::time::timeout(DEADLINE, request)
            .await
            .map_err(|_| Error::Timeout)??)
    }

    /// Adds our finalizer if `es` lacks it, and removes it otherwise.
    pub(crate) async fn toggle_finalizer(&self, key: &Key, es: &Es) -> Result<Es, Error> {
        let test = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": es.version.to_string()});
        let edit = match (es.finalizer, es.has_finalizers) {
            (Some(index), _) => {
                json!({"op": "remove", "path": format!("/metadata/finalizers/{index}")})
            }
            (None, true) => {
                json!({"op": "add", "path": "/metadata/finalizers/-", "value": FINALIZER})
            }
            (None, false) => {
                json!({"op": "add", "path": "/metadata/finalizers", "value": [FINALIZER]})
            }
        };
        self.call(self.elasti_services(key).patch(
            key.name(),
            &patching(),
            &json_patch([test, edit]),
        ))
        .await
        .map(Es::reduce)
    }

    /// Replaces the status, unless the name now belongs to another object.
    pub(crate) async fn write_status(
        &self,
        key: &Key,
        uid: &str,
        status: ElastiServiceStatus,
    ) -> Result<Es, Error> {
        let patch = json_patch([
            json!({"op": "test", "path": "/metadata/uid", "value": uid}),
            json!({"op": "add", "path": "/status", "value": status}),
        ]);
        let stored = Es::reduce(
            self.call(
                self.elasti_services(key)
                    .patch_status(key.name(), &patching(), &patch),
            )
            .await?,
        );
        if stored.status == status {
            Ok(stored)
        } else {
            Err(Error::Altered)
        }
    }

    fn elasti_services(&self, key: &Key) -> Api<Lean<Value, Value>> {
        Api::namespaced_with(self.client.clone(), key.namespace(), &Es::resource())
    }

    /// The first few pods that a selector matches.
    pub(crate) async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<Pod>, Error> {
        Ok(self.page_of_pods(namespace, selector, None).await?.items)
    }

    /// Every such pod, a few at a time.
    pub(crate) async fn each_pod(
        &self,
        namespace: &str,
        selector: &str,
        mut visit: impl FnMut(Pod),
    ) -> Result<(), Error> {
        let mut next = None;
        loop {
            let page = self.page_of_pods(namespace, selector, next).await?;
            page.items.into_iter().for_each(&mut visit);
            next = page.metadata.continue_.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(());
            }
        }
    }

    async fn page_of_pods(
        &self,
        namespace: &str,
        selector: &str,
        continue_token: Option<String>,
    ) -> Result<ObjectList<Pod>, Error> {
        let params = ListParams {
            continue_token,
            ..ListParams::default()
        }
        .labels(selector)
        .limit(16);
        let pods = Api::namespaced(self.client.clone(), namespace);
        self.call(pods.list(&params.fields("status.phase!=Failed,status.phase!=Succeeded")))
            .await
    }

    pub(crate) async fn kubelet_address(&self, node: &str) -> Result<SocketAddr, Error> {
        let status = self
            .call(Api::<Node>::all(self.client.clone()).get(node))
            .await?
            .status
            .unwrap_or_default();
        let port = status
            .daemon_endpoints
            .and_then(|it| it.kubelet_endpoint?.port.try_into().ok())
            .unwrap_or(10250);
        let internal = status
            .addresses
            .into_iter()
            .flatten()
            .filter(|address| address.type_ == "InternalIP");
        let address = internal
            .filter_map(|address| address.address.parse().ok())
            .next();
        address
            .map(|address| SocketAddr::new(address, port))
            .ok_or_else(|| Error::Other("the node has no InternalIP".into()))
    }

    pub(crate) async fn read_cursor(&self, namespace: &str) -> Result<Option<u16>, Error> {
        let lease = self
            .call(Api::<Lease>::namespaced(self.client.clone(), namespace).get_opt(CURSOR_LEASE))
            .await?;
        Ok(lease.and_then(|lease| lease.annotations().get(CURSOR)?.parse().ok()))
    }

    pub(crate) async fn write_cursor(&self, namespace: &str, cursor: u16) -> Result<(), Error> {
        let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": CURSOR_LEASE, "annotations": {CURSOR: cursor.to_string()}}});
        let leases = Api::<Lease>::namespaced(self.client.clone(), namespace);
        self.call(leases.patch(CURSOR_LEASE, &applying(), &Patch::Apply(lease)))
            .await
            .map(drop)
    }
}

fn json_patch(operations: [Value; 2]) -> Patch<()> {
    Patch::Json(serde_json::from_value(operations.into()).expect("the operations are well formed"))
}
