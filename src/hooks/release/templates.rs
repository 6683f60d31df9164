//! Unties the objects that templates have made from their ElastiServices, so that they outlive the CRD.
//!
//! They keep their label, by which a later operator knows them and ties them again.

use crate::fatal::Fatal;
use elasti_crds::TEMPLATE_OF;
use elasti_watch::{Key, text::root_cause};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::json;

/// Unties those of the ElastiService that has this key and UID.
pub(super) async fn untie(client: &Client, owner: &Key, uid: &str) -> Result<(), Fatal> {
    try_untie(client, owner.namespace(), uid).await.map_err(|error| {
        Fatal(format!(
            "cannot untie the Deployment and the Service of ElastiService {owner}, which would be deleted \
             with the CRD: {}; run `elasti release` as someone who may patch them",
            root_cause(&error)
        ))
    })
}

async fn try_untie(client: &Client, namespace: &str, uid: &str) -> kube::Result<()> {
    let made = ListParams::default().labels(&format!("{TEMPLATE_OF}={uid}"));
    let owners = json!([{"$patch": "delete", "uid": uid}]);
    let patch = Patch::Strategic(json!({"metadata": {"ownerReferences": owners}}));
    for kind in [
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<Service>(&()),
    ] {
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
        for object in api.list_metadata(&made).await? {
            api.patch_metadata(&object.name_any(), &PatchParams::default(), &patch)
                .await?;
        }
    }
    Ok(())
}
