//! The Jobs that have not ended, grouped by their CronJob.
//!
//! A CronJob's `status.active` would not do. Kubernetes 1.34 leaves a Job out of that list for good if anyone
//! writes the CronJob just as the Job is created, as our own patches may.

use crate::{
    feed::Item,
    key::Key,
    partial::{OWNERS, PartialObject},
    read::{Field, fields, whole},
};
use k8s_openapi::api::batch::v1::Job;
use kube::{ResourceExt, core::ApiResource};
use serde_json::Value;

/// The part of a Job's status that [`has_ended`] reads.
pub(crate) const CONDITIONS: Field = fields("conditions", &[whole("type"), whole("status")]);

/// A CronJob's Job that has not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct ActiveJob {
    /// The Job's name.
    pub name: Box<str>,
    cron_job: Key,
}

impl Item for ActiveJob {
    fn group(&self) -> Option<&Key> {
        Some(&self.cron_job)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len() + self.cron_job.as_str().len()
    }
}

impl ActiveJob {
    pub(crate) const SHAPE: &[Field] = &[
        fields(
            "metadata",
            &[
                whole("name"),
                whole("namespace"),
                whole("resourceVersion"),
                OWNERS,
            ],
        ),
        fields("status", &[CONDITIONS]),
    ];

    pub(crate) fn resource() -> ApiResource {
        ApiResource::erase::<Job>(&())
    }

    pub(crate) fn reduce(object: PartialObject<Value, Value>) -> Option<Self> {
        let owner = object
            .owner_references()
            .iter()
            .find(|owner| owner.kind == "CronJob")?;
        let job = Self {
            name: object.name_any().into(),
            cron_job: Key::new(&object.namespace()?, &owner.name),
        };
        (!object.status.as_ref().is_some_and(has_ended)).then_some(job)
    }
}

/// Whether a Job with this status has succeeded or failed.
pub(crate) fn has_ended(status: &Value) -> bool {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| {
        condition["status"] == "True"
            && (condition["type"] == "Complete" || condition["type"] == "Failed")
    })
}
