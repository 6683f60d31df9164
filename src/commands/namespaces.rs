//! What a namespace itself may be to blame for: that it does not exist, or that its label is no time.
//! A user who may not read namespaces is told nothing of either.

use super::{
    error::Error,
    session::{Session, call},
};
use elasti_crds::{SLEEP_AFTER, label_cooldown};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt, api::ListParams};

/// The namespaces that match a label selector.
pub(super) async fn list(session: &Session, selector: &str) -> Result<Vec<Namespace>, Error> {
    let api = Api::<Namespace>::all(session.client.clone());
    let params = ListParams::default().labels(selector);
    Ok(call("list the namespaces", api.list(&params)).await?.items)
}

/// The session's own namespace, if the user may read it. It fails if there is no such namespace.
pub(super) async fn own(session: &Session) -> Result<Option<Namespace>, Error> {
    let (api, name) = (
        Api::<Namespace>::all(session.client.clone()),
        &session.namespace,
    );
    match call("read the namespace", api.get_opt(name)).await {
        Ok(None) => Err(Error::NotFound(format!(
            "there is no namespace {name}; `kubectl get namespaces` lists them"
        ))),
        found => Ok(found.ok().flatten()),
    }
}

/// Every namespace, or just the session's, as far as the user may read them.
pub(super) async fn readable(
    session: &Session,
    all_namespaces: bool,
) -> Result<Vec<Namespace>, Error> {
    match all_namespaces {
        true => Ok(list(session, "").await.unwrap_or_default()),
        false => Ok(Vec::from_iter(own(session).await?)),
    }
}

/// Why a namespace's label is refused, if it is.
pub(super) fn bad_label(namespace: &Namespace) -> Option<String> {
    let error = label_cooldown(namespace.labels().get(SLEEP_AFTER)?).err()?;
    Some(format!("in namespace {}, {error}", namespace.name_any()))
}

/// The real cause of not finding something in the session's namespace. `missing` says what that was.
pub(super) async fn explain_absence(session: &Session, missing: String) -> Error {
    match own(session).await {
        Err(no_namespace) => no_namespace,
        Ok(namespace) => match namespace.as_ref().and_then(bad_label) {
            Some(why) => Error::NotFound(format!("{missing}\n{why}")),
            None => Error::NotFound(missing),
        },
    }
}
