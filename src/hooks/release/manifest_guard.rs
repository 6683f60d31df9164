//! The admission policy of the one-file manifest. With no Helm hook to wake the workloads first, it
//! refuses to let the installation be deleted until `elasti release` has.

use crate::{fatal::Fatal, installation::Installation};
use elasti_watch::text::root_cause;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::json;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// On the operator's Deployment. It names the policy's binding.
const ANNOTATION: &str = "elasti.truefoundry.com/deletion-guard";
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) fn exists(installation: &Installation) -> bool {
    binding(installation).is_some()
}

fn binding(installation: &Installation) -> Option<&String> {
    installation
        .deployment
        .as_ref()?
        .annotations()
        .get(ANNOTATION)
}

/// Lets the installation be deleted, if it has such a guard. Applying the manifest puts that back.
pub(super) async fn lift(installation: &Installation) -> Result<(), Fatal> {
    let Some(binding) = binding(installation) else {
        return Ok(());
    };
    let cause = match timeout(DEADLINE, stop_denying(installation, binding)).await {
        Ok(Ok(())) => {
            eprintln!("To uninstall, now run `kubectl delete -f` on the manifest.");
            return Ok(());
        }
        Ok(Err(error)) => root_cause(&error),
        Err(_) => "deletions are still refused".into(),
    };
    Err(Fatal(format!(
        "cannot lift the guard against uninstalling: {cause}; \
         delete the ValidatingAdmissionPolicyBinding {binding}"
    )))
}

async fn stop_denying(installation: &Installation, binding: &str) -> kube::Result<()> {
    let kind = GroupVersionKind::gvk(
        "admissionregistration.k8s.io",
        "v1",
        "ValidatingAdmissionPolicyBinding",
    );
    let client = &installation.client;
    let bindings = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
    // It is kept, since `kubectl delete -f` fails on an object that is missing.
    let patch = Patch::Merge(json!({"spec": {"validationActions": ["Audit"]}}));
    match bindings
        .patch(binding, &PatchParams::default(), &patch)
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => {}
        outcome => drop(outcome?),
    }

    // The API server takes a moment to load the change.
    let deployments = Api::<Deployment>::namespaced(client.clone(), &installation.namespace);
    let trial = DeleteParams::default().dry_run();
    loop {
        match deployments.delete(&installation.name, &trial).await {
            Err(kube::Error::Api(status)) if status.message.contains(binding) => {
                sleep(Duration::from_millis(250)).await;
            }
            outcome => return outcome.map(drop),
        }
    }
}
