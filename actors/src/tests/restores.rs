//! Copies of our slices, as a restored backup brings them.

use super::rig::{Rig, until};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::{Value, json};
use tokio::time::sleep;

#[tokio::test(start_paused = true)]
async fn a_copy_of_our_slice_is_deleted_at_once_whatever_else_has_been_restored() {
    Rig::run(async |rig| {
        let web = rig.app("web").asleep().await;
        let original = Value::clone(&web.slices()[0]);
        assert_eq!(
            original["metadata"]["labels"]["velero.io/exclude-from-backup"],
            "true"
        );
        let copy = rig.api.within("copy");
        let restored = rig.app_in("copy", "web");

        let is_deleted = async |metadata: Value| {
            let mut slice = original.clone();
            json_patch::merge(
                &mut slice,
                &json!({"metadata": {"uid": null, "resourceVersion": null}}),
            );
            json_patch::merge(&mut slice["metadata"], &metadata);
            copy.put("endpointslices", "web-elasti-ipv4", slice);
            assert!(until("it to go", || restored.slices().is_empty()).await < seconds(1));
        };
        let as_of_0_3_0 = json!({"labels": {"elasti.truefoundry.com/namespace": null}});
        is_deleted(json!({})).await;
        restored.create_service();
        is_deleted(as_of_0_3_0).await;
        let uid = copy.get("services", "web")["metadata"]["uid"].take();
        let remapped = json!([{"apiVersion": "v1", "kind": "Service", "name": "web", "uid": uid}]);
        is_deleted(json!({"ownerReferences": remapped})).await;
        assert_eq!(*web.slices()[0], original);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_restored_elasti_service_never_publishes_the_originals_port() {
    Rig::run(async |rig| {
        let web = rig.app("web").asleep().await;
        let mut slice = Value::clone(&web.slices()[0]);
        slice["metadata"] = json!({"labels": slice["metadata"]["labels"]});
        let _slow_janitor = rig
            .api
            .intercept(Verb::Delete, "endpointslices", Outcome::Hang);
        rig.api
            .within("copy")
            .put("endpointslices", "web-elasti-ipv4", slice.clone());
        rig.api.take_calls();

        let restored = rig.app_in("copy", "web").asleep().await;
        sleep(seconds(5)).await;
        let port = restored.status()["ports"][0]["resolverPort"].take();
        let mut writes = rig.api.take_calls();
        writes.retain(|call| call.plural == "endpointslices" && call.verb == Verb::Patch);
        assert!(!writes.is_empty() && port != slice["ports"][0]["port"]);
        assert!(
            writes
                .iter()
                .all(|call| call.body["ports"][0]["port"] == port),
            "{writes:?}"
        );
    })
    .await;
}
