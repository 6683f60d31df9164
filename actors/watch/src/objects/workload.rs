//! Workloads of any kind: Deployments, StatefulSets, Rollouts and custom ones.

use super::requests::{Requests, Template};
use crate::{
    feed::Item,
    partial::{PartialObject, resource_version},
    text::brief,
};
use serde::Deserialize;
use serde_json::Value;

/// A workload that is not being deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    /// Its `resourceVersion`.
    pub version: u64,
    /// Its `spec.replicas`. A custom kind may keep its real count elsewhere.
    pub replicas: i32,
    /// What each of its pods requests.
    pub requests: Requests,
    /// Why it cannot create pods, such as an exhausted quota.
    pub creation_failure: Option<Box<str>>,
}

impl Item for Workload {}

// A custom kind may have any type of value under these names, and must still decode.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Spec {
    #[serde(default)]
    replicas: Value,
    template: Option<Template>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Status {
    #[serde(default)]
    conditions: Value,
}

impl Workload {
    pub(crate) fn reduce(object: PartialObject<Spec, Status>) -> Option<Self> {
        if object.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let spec = object.spec.unwrap_or_default();
        let status = object.status.unwrap_or_default();
        let mut conditions = status.conditions.as_array().into_iter().flatten();
        let failure = conditions.find(|condition| {
            condition["type"] == "ReplicaFailure" && condition["status"] == "True"
        });

        Some(Self {
            version: resource_version(&object.metadata),
            replicas: spec
                .replicas
                .as_i64()
                .and_then(|count| count.try_into().ok())
                .unwrap_or(1),
            requests: spec
                .template
                .map(|template| template.requests())
                .unwrap_or_default(),
            creation_failure: failure
                .and_then(|failure| Some(brief(failure["message"].as_str()?).into())),
        })
    }
}
