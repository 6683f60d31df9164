//! ElastiServices, decoded one by one so that a bad one spoils only itself.

use super::{Feed, Item, Lean, Scope, follow, version};
use crate::http::brief;
use elasti_crds::{
    AWAKE_UNTIL, ElastiService, ElastiServiceSpec, ElastiServiceStatus, FINALIZER, SLEEP_ASKED,
};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, core::ApiResource};
use serde_json::Value;
use std::{rc::Rc, sync::Arc};

/// An ElastiService.
#[derive(Clone, Debug, PartialEq)]
pub struct Es {
    /// Tells it from an earlier object of the same name.
    pub uid: Arc<str>,
    /// When it was created, in seconds.
    pub created: i64,
    /// The number of its spec.
    pub generation: i64,
    /// Its spec, or why that cannot be read.
    pub spec: Result<ElastiServiceSpec, String>,
    /// Its status. One that cannot be read counts as empty, and so gets rewritten.
    pub status: ElastiServiceStatus,
    /// The place of our finalizer among its finalizers.
    pub finalizer: Option<usize>,
    /// The time until which someone wants it awake.
    pub awake_until: Option<Timestamp>,
    pub(crate) sleep_asked: Option<Timestamp>,
    pub(crate) version: u64,
    pub(crate) deleting: bool,
    pub(crate) has_finalizers: bool,
}

impl Item for Es {}

impl Es {
    pub(crate) fn resource() -> ApiResource {
        ApiResource::erase::<ElastiService>(&())
    }

    pub(crate) fn reduce(object: Lean<Value, Value>) -> Self {
        Self {
            uid: object.uid().unwrap_or_default().into(),
            created: object
                .creation_timestamp()
                .map_or(0, |time| time.0.as_second()),
            generation: object.metadata.generation.unwrap_or_default(),
            version: version(&object.metadata),
            deleting: object.metadata.deletion_timestamp.is_some(),
            finalizer: object
                .finalizers()
                .iter()
                .position(|name| name == FINALIZER),
            has_finalizers: !object.finalizers().is_empty(),
            awake_until: object
                .annotations()
                .get(AWAKE_UNTIL)
                .and_then(|time| time.trim().parse().ok()),
            sleep_asked: object
                .annotations()
                .get(SLEEP_ASKED)
                .and_then(|time| time.trim().parse().ok()),
            status: object
                .status
                .and_then(|status| serde_json::from_value(status).ok())
                .unwrap_or_default(),
            spec: match object.spec {
                Some(spec) => {
                    serde_json::from_value(spec).map_err(|error| brief(&error.to_string()))
                }
                None => Err("it is missing".into()),
            },
        }
    }

    /// Whether KubeElasti, which writes no phase, left it asleep.
    pub(crate) fn left_asleep_by_kubeelasti(&self) -> bool {
        self.status.mode.as_deref() == Some("proxy") && self.status.phase.is_none()
    }
}

/// Starts watching ElastiServices.
pub fn elasti_services(scope: &Scope) -> Rc<Feed<Es>> {
    let feed = Feed::new(&scope.namespaces);
    tokio::task::spawn_local(follow(
        scope.client.clone(),
        Es::resource(),
        feed.clone(),
        |object| Some(Es::reduce(object)),
    ));
    feed
}
