//! Creating, editing and deleting things, in any order.

use super::rig::{Rig, throughout, trigger, until};
use elasti_fake_api::seconds;
use serde_json::{Value, json};

#[tokio::test(start_paused = true)]
async fn an_edit_takes_effect_once_the_former_workload_has_been_handed_back() {
    Rig::run(async |rig| {
        let (old, new) = (rig.app("old").asleep().await, rig.app("new"));
        new.create_workload(1);
        new.create_service();
        old.edit(json!({"service": "new", "scaleTargetRef": {"name": "new"}}));
        until("the new Service", || {
            old.status()["managed"]["service"] == "new"
        })
        .await;
        assert_eq!((old.replicas(), old.slices().len()), (1, 0));

        old.edit(trigger("vector(0)"));
        new.has_replicas(0).await;
        old.edit(trigger("vector(1)"));
        new.has_replicas(1).await;
        assert_eq!(old.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_second_claim_on_a_service_or_workload_does_nothing_until_the_first_goes() {
    Rig::run(async |rig| {
        let first = rig.app("web").awake().await;
        let same_service = rig
            .app("same-service")
            .idle()
            .spec(json!({"service": "web"}))
            .create(1);
        let same_target = rig
            .app("same-target")
            .idle()
            .spec(json!({"scaleTargetRef": {"name": "web"}}))
            .create(0);
        same_service
            .says(
                "Ready",
                "Conflict",
                "ElastiService web also names Service web",
            )
            .await;
        same_target
            .says("Ready", "Conflict", "Deployment web")
            .await;
        throughout(seconds(120), "nothing is scaled", || {
            first.replicas() + same_service.replicas() == 2
        })
        .await;
        assert!(same_service.status()["ports"].is_null());

        rig.api.delete("elastiservices", "web");
        same_service.has_replicas(0).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_deletion_wakes_the_workload_and_keeps_the_resolvers_until_it_is_up() {
    Rig::run(async |rig| {
        let app = rig
            .app("web")
            .spec(json!({"minTargetReplicas": 2}))
            .asleep()
            .await;
        rig.api.delete("elastiservices", "web");
        app.has_replicas(2).await;
        throughout(seconds(11), "the resolvers stay", || {
            !app.slices().is_empty()
        })
        .await;
        until("it to go", || {
            rig.api.get("elastiservices", "web").is_null()
        })
        .await;
        assert!(app.slices().is_empty());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn things_may_be_created_last_or_deleted_first() {
    Rig::run(async |rig| {
        let app = rig.app("web");
        app.create_elasti_service();
        app.says("Ready", "TargetNotFound", "Deployment web does not exist")
            .await;
        app.create_workload(0);
        app.says("Ready", "ServiceNotFound", "Service web does not exist")
            .await;
        app.create_service();
        app.sleeps().await;
        app.call().await;

        for (plural, reason) in [
            ("deployments", "TargetNotFound"),
            ("services", "ServiceNotFound"),
        ] {
            let app = rig.app(plural).asleep().await;
            rig.api.delete(plural, &app.name);
            app.says("Ready", reason, "").await;
            rig.api.delete("elastiservices", &app.name);
            until("it to go", || {
                rig.api.get("elastiservices", &app.name).is_null()
            })
            .await;
            assert!(app.slices().is_empty());
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_spec_or_status_affects_only_its_own_object() {
    Rig::run(async |rig| {
        let (good, bad) = (
            rig.app("good").asleep().await,
            rig.app("bad").asleep().await,
        );
        let own_ports = bad.status()["ports"].take();
        for forged in [
            json!("not a list"),
            good.status()["ports"].take(),
            Value::Null,
        ] {
            rig.api.patch(
                "elastiservices",
                "bad",
                json!({"status": {"ports": forged}}),
            );
            until("the status to be put right", || {
                bad.status()["ports"] == own_ports
            })
            .await;
        }

        bad.edit(json!({"minTargetReplicas": "some"}));
        bad.says("Ready", "InvalidSpec", "spec cannot be read")
            .await;
        bad.has_replicas(1).await;
        assert_eq!(good.replicas(), 0);
        good.call().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn releasing_hands_everything_back_and_a_later_operator_takes_it_again() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().asleep().await;
        rig.config.releasing = true;
        rig.restart().await;
        let finalizers = || rig.api.get("elastiservices", "web")["metadata"]["finalizers"].take();
        until("the finalizer to go", || finalizers() == json!([])).await;
        assert_eq!(
            (
                app.replicas(),
                app.slices().len(),
                app.status()["managed"].take()
            ),
            (1, 0, Value::Null)
        );
        app.says("Ready", "Released", "").await;

        rig.config.releasing = false;
        rig.restart().await;
        app.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_finalizer_goes_as_soon_as_the_namespace_is_terminating() {
    for served in [vec![], vec!["shop".into(), "elasti".into()]] {
        Rig::run(async move |rig| {
            let cluster = rig.api.within("");
            cluster.put(
                "namespaces",
                "shop",
                json!({"metadata": {"finalizers": ["kubernetes"]}}),
            );
            rig.namespaces = served;
            rig.restart().await;
            let app = rig.app("web").asleep().await;

            cluster.delete("namespaces", "shop");
            let finalizers =
                || rig.api.get("elastiservices", "web")["metadata"]["finalizers"].take();
            assert!(until("the finalizer to go", || finalizers() == json!([])).await < seconds(1));
            assert_eq!(
                app.replicas(),
                0,
                "what is about to be deleted is not woken"
            );
        })
        .await;
    }
}
