//! The connection to the API server, with a deadline on every call.

use elasti_watch::{
    Key,
    text::{brief, root_cause},
};
use kube::{
    Api, Client, Resource,
    api::PatchParams,
    core::{ApiResource, DynamicResourceScope, NamespaceResourceScope},
};
use std::time::Duration;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

/// Longer than an admission webhook's default time-out.
const DEADLINE: Duration = Duration::from_secs(15);
pub(super) const FIELD_MANAGER: &str = "elasti-operator";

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

#[derive(Clone)]
pub(crate) struct ApiClient {
    client: Client,
    /// When this operator's right to write ends, if it does. The leader election moves it on.
    term_end: watch::Receiver<Option<Instant>>,
}

impl ApiClient {
    pub(crate) fn new(client: Client, term_end: watch::Receiver<Option<Instant>>) -> Self {
        Self { client, term_end }
    }

    /// Makes a call, unless the term is over. That is checked here because a leader that was
    /// frozen may run its actors before it notices that the Lease has lapsed.
    pub(crate) async fn call<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        if self
            .term_end
            .borrow()
            .is_some_and(|end| end <= Instant::now())
        {
            return Err(Error::TermOver);
        }
        let answer = timeout(DEADLINE, request)
            .await
            .map_err(|_| Error::Timeout)?;
        Ok(answer?)
    }

    /// Makes a DELETE call, for which a missing object is a success.
    pub(super) async fn call_delete<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<(), Error> {
        match self.call(request).await {
            Ok(_) | Err(Error::Missing) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// The objects of a built-in kind in one namespace.
    pub(super) fn namespaced<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// The objects of any kind, in the namespace of `key`.
    pub(crate) fn beside<K>(&self, key: &Key, kind: &ApiResource) -> Api<K>
    where
        K: Resource<Scope = DynamicResourceScope, DynamicType = ApiResource>,
    {
        Api::namespaced_with(self.client.clone(), key.namespace(), kind)
    }

    pub(super) fn cluster_wide<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    }
}

/// For a server-side apply of an object that is ours alone.
pub(super) fn apply_params() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER).force()
}
