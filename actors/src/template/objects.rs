//! Reads and writes a template's Deployment and Service. They are replaced whole, since an apply
//! would keep what someone else has added to them.

use crate::cluster::{ApiClient, Error, Identity, patch_params};
use elasti_crds::FIELD_MANAGER;
use elasti_crds::{TEMPLATE_DIGEST, TEMPLATE_OF, TEMPLATE_OWNER, names::is_object_name};
use elasti_watch::read::{Field, Pruned, fields, request_for, whole};
use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::Service},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PostParams, Preconditions},
    core::{ApiResource, Request},
};
use serde::Deserialize;
use serde_json::{Value, json};

const METADATA: Field = fields(
    "metadata",
    &[
        whole("name"),
        whole("uid"),
        whole("resourceVersion"),
        whole("generation"),
        whole("deletionTimestamp"),
        whole("labels"),
        whole("annotations"),
        whole("finalizers"),
        whole("ownerReferences"),
    ],
)
.at_most(384, 4096);
const READY_PODS: Field = fields("status", &[whole("readyReplicas")]);
/// A spec that is over its limit is written anew, with nothing of it kept.
const WHOLE: &[Field] = &[METADATA, whole("spec").at_most(256, 16_384), READY_PODS];
/// The most former objects of one kind that are dealt with at once.
const MAX_OWNED: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Deployment,
    Service,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Stored {
    /// There is none if it is over its limit.
    metadata: Option<ObjectMeta>,
    pub(super) spec: Value,
    status: Value,
}

/// The objects of one kind, in the namespace of one ElastiService.
pub(super) struct Objects<'a> {
    client: &'a ApiClient,
    owner: &'a Identity,
    resource: ApiResource,
}

impl Kind {
    pub(super) const BOTH: [Self; 2] = [Self::Deployment, Self::Service];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::Service => "Service",
        }
    }
}

impl Stored {
    pub(super) fn metadata(&self) -> ObjectMeta {
        self.metadata.clone().unwrap_or_default()
    }

    /// Whether the ElastiService has made it. `elasti release` leaves only the label to show that, and
    /// after a restore only the annotation does, since the UIDs are new.
    pub(super) fn is_made_by(&self, owner: &Identity) -> bool {
        let labels = self.metadata().labels.unwrap_or_default();
        let annotations = self.metadata().annotations.unwrap_or_default();
        self.is_owned_by(owner)
            || annotations
                .get(TEMPLATE_OWNER)
                .is_some_and(|name| name == owner.key.name())
            || labels
                .get(TEMPLATE_OF)
                .is_some_and(|uid| *uid == *owner.uid)
    }

    fn is_owned_by(&self, owner: &Identity) -> bool {
        let mut owners = self.metadata().owner_references.into_iter().flatten();
        owners.any(|reference| reference.uid == *owner.uid && reference.controller == Some(true))
    }

    /// Those of a Deployment.
    pub(super) fn ready_pods(&self) -> u64 {
        self.status["readyReplicas"].as_u64().unwrap_or(0)
    }

    /// Whether it was last written for the template that has this digest.
    pub(super) fn has_digest(&self, digest: &str) -> bool {
        let annotations = self.metadata().annotations.unwrap_or_default();
        annotations
            .get(TEMPLATE_DIGEST)
            .is_some_and(|stored| stored == digest)
    }
}

impl<'a> Objects<'a> {
    pub(super) fn new(client: &'a ApiClient, owner: &'a Identity, kind: Kind) -> Self {
        let resource = match kind {
            Kind::Deployment => ApiResource::erase::<Deployment>(&()),
            Kind::Service => ApiResource::erase::<Service>(&()),
        };
        Self {
            client,
            owner,
            resource,
        }
    }

    fn api(&self) -> Request {
        request_for(&self.resource, self.owner.key.namespace())
    }

    pub(super) async fn get(&self, name: &str) -> Result<Option<Stored>, Error> {
        if !is_object_name(name) {
            return Ok(None);
        }
        let request = self.api().get(name, &GetParams::default());
        match self.client.call_decoded(request, WHOLE).await {
            Err(Error::Missing) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Creates an object, or replaces the `existing` one unless that has changed since it was read.
    /// Others' labels and annotations stay.
    pub(super) async fn put(
        &self,
        name: &str,
        existing: Option<&Stored>,
        spec: Value,
        digest: &str,
    ) -> Result<ObjectMeta, Error> {
        let metadata = existing.map(Stored::metadata).unwrap_or_default();
        if metadata.deletion_timestamp.is_some() {
            return Err(Error::Conflict);
        }
        let mut metadata = json!(metadata);
        metadata["name"] = name.into();
        metadata["labels"][TEMPLATE_OF] = json!(self.owner.uid);
        metadata["annotations"][TEMPLATE_DIGEST] = digest.into();
        metadata["annotations"][TEMPLATE_OWNER] = self.owner.key.name().into();
        if !existing.is_some_and(|existing| existing.is_owned_by(self.owner)) {
            let others = metadata["ownerReferences"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|owner| owner["kind"] != "ElastiService")
                .cloned();
            metadata["ownerReferences"] = others.chain([self.owner.owner_reference()]).collect();
        }
        let (api_version, kind) = (&self.resource.api_version, &self.resource.kind);
        let object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});

        let body = object.to_string().into_bytes();
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            dry_run: false,
        };
        let mut request = match existing {
            Some(_) => self.api().replace(name, &params, body),
            None => self.api().create(&params, body),
        };
        // Otherwise a misspelt field would be dropped without a word.
        if let Ok(request) = &mut request {
            let uri = format!("{}&fieldValidation=Strict", request.uri());
            *request.uri_mut() = uri.parse().expect("a valid URI stays valid");
        }
        let stored: Stored = self.client.call_decoded(request, &[METADATA]).await?;
        Ok(stored.metadata())
    }

    /// Those that the ElastiService has made, under any name, without their specs.
    pub(super) async fn made(&self) -> Result<Vec<Stored>, Error> {
        let selector = format!("{TEMPLATE_OF}={}", self.owner.uid);
        let params = ListParams::default().labels(&selector).limit(MAX_OWNED);
        let mut made = Vec::new();
        let add = |object: Pruned| object.decode().map(|stored| made.push(stored));
        let request = self.api().list(&params);
        self.client
            .call_list(request, &[METADATA, READY_PODS], add)
            .await?;
        Ok(made)
    }

    pub(super) async fn delete(&self, object: ObjectMeta) -> Result<(), Error> {
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: object.uid,
            resource_version: object.resource_version,
        });
        let request = self.api().delete(&object.name.unwrap_or_default(), &params);
        self.client.call_delete(request).await
    }

    /// Takes our owner reference, label and annotation off an object.
    pub(super) async fn disown(&self, object: ObjectMeta) -> Result<(), Error> {
        let mut owners = object.owner_references.unwrap_or_default();
        owners.retain(|owner| owner.uid != *self.owner.uid);
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": object.resource_version,
            "ownerReferences": Some(owners).filter(|owners| !owners.is_empty()),
            "labels": {TEMPLATE_OF: null},
            "annotations": {TEMPLATE_DIGEST: null, TEMPLATE_OWNER: null},
        }}));
        let (name, params) = (object.name.unwrap_or_default(), patch_params());
        let request = self.api().patch(&name, &params, &patch);
        self.client.call_and_discard(request).await
    }
}
