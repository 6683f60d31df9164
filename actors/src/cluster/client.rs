//! The connection to the API server, with a deadline on every call.

use crate::runtime::term::Term;
use elasti_crds::FIELD_MANAGER;
use elasti_watch::{
    PartialObject,
    read::{Field, Page, Pruned, read_object},
    text::{brief, root_cause},
};
use kube::{
    Api, Client, Resource,
    api::PatchParams,
    core::{NamespaceResourceScope, request},
};
use serde::de::DeserializeOwned;
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// Longer than an admission webhook's default time-out.
const DEADLINE: Duration = Duration::from_secs(15);
/// How long after the term a write may still land. A standby waits 5 s longer than the term lasts.
const TERM_MARGIN: Duration = Duration::from_secs(4);

/// A request as kube builds it.
type Built = Result<::http::Request<Vec<u8>>, request::Error>;

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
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
    /// The API server will not have the request as it is.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Other(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) if status.code == 404 => Self::Missing,
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 413 | 422) => {
                Self::Refused(brief(&status.message))
            }
            kube::Error::Api(status) => Self::Other(brief(&status.message)),
            other => Self::Other(brief(&root_cause(&other))),
        }
    }
}

#[derive(Clone)]
pub(crate) struct ApiClient {
    client: Client,
    term: Term,
}

impl ApiClient {
    pub(crate) fn new(client: Client, term: Term) -> Self {
        Self { client, term }
    }

    /// Makes a call, unless the term is over. That is checked here because a leader that was
    /// frozen may run its actors before it notices that the Lease has lapsed.
    pub(crate) async fn call<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        if self.term.end().is_some_and(|end| end <= Instant::now()) {
            return Err(Error::TermOver);
        }
        let answer = timeout(DEADLINE, request)
            .await
            .map_err(|_| Error::Timeout)?;
        Ok(answer?)
    }

    /// Makes a call about an object that a tenant can make large, and keeps only `shape` of it.
    pub(crate) async fn call_for<Spec: DeserializeOwned, Status: DeserializeOwned>(
        &self,
        request: Built,
        shape: &'static [Field],
    ) -> Result<PartialObject<Spec, Status>, Error> {
        let object = self.send(request, shape).await?;
        Ok(PartialObject::try_from(&object)?)
    }

    /// The same, for a type of the caller's own.
    pub(crate) async fn call_decoded<T: DeserializeOwned>(
        &self,
        request: Built,
        shape: &'static [Field],
    ) -> Result<T, Error> {
        Ok(self.send(request, shape).await?.decode()?)
    }

    /// The same, but nothing of the answer is kept.
    pub(crate) async fn call_and_discard(&self, request: Built) -> Result<(), Error> {
        self.send(request, &[]).await.map(drop)
    }

    /// A write tells the API server when to give up on it. Otherwise one that is held up, as by a
    /// webhook, could land after the next leader has begun.
    async fn send(&self, mut request: Built, shape: &'static [Field]) -> Result<Pruned, Error> {
        let time_left =
            |end: Instant| (end + TERM_MARGIN).saturating_duration_since(Instant::now());
        let limit = self.term.end().map_or(DEADLINE, time_left).min(DEADLINE);

        let mut write_in_flight = None;
        if let Ok(request) = &mut request
            && request.method() != ::http::Method::GET
        {
            // kube ends every path with a question mark, and begins every parameter with `&`.
            let uri = format!("{}&timeout={}ms", request.uri(), limit.as_millis().max(1));
            *request.uri_mut() = uri.parse().expect("a valid URI stays valid");
            write_in_flight = Some(self.term.begin_write());
        }
        let answer = self.call(read_object(&self.client, request, shape)).await;
        drop(write_in_flight);
        answer
    }

    /// Makes a DELETE call, for which a missing object is a success.
    pub(crate) async fn call_delete(&self, request: Built) -> Result<(), Error> {
        match self.call_and_discard(request).await {
            Ok(()) | Err(Error::Missing) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Visits the items of one page of a list. Returns the token for the next, if there is one.
    pub(crate) async fn call_list(
        &self,
        request: Built,
        shape: &'static [Field],
        mut visit: impl FnMut(Pruned) -> kube::Result<()>,
    ) -> Result<Option<String>, Error> {
        let list = async {
            let mut page = Page::open(&self.client, request, shape).await?;
            while let Some(item) = page.next().await? {
                visit(item)?;
            }
            Ok(page.continue_token())
        };
        self.call(list).await
    }

    /// The objects of a built-in kind in one namespace.
    pub(super) fn namespaced<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), namespace)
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
