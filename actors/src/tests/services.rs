//! Services, their resolver ports, and the objects that stand beside them.

use super::rig::{Group, ResolverState, Rig, throughout, until};
use elasti_core::interception::ResolverPlacement;
use elasti_crds::names::private_service;
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::{Value, json};
use tokio::time::sleep;

#[tokio::test(start_paused = true)]
async fn a_service_that_cannot_be_intercepted_says_so_and_stays_awake() {
    let cases = [
        (
            json!({"clusterIP": "None", "ports": null}),
            "lists no ports",
        ),
        (json!({"type": "ExternalName"}), "ExternalName"),
        (json!({"selector": null}), "no selector"),
        (
            json!({"publishNotReadyAddresses": true}),
            "publishNotReadyAddresses",
        ),
        (json!({"ports": [{"port": 53, "protocol": "UDP"}]}), "UDP"),
        (json!({"internalTrafficPolicy": "Local"}), "Local"),
        (json!({"externalTrafficPolicy": "Local"}), "Local"),
    ];
    Rig::run(async |rig| {
        let mut apps = Vec::new();
        for (service, words) in cases {
            let app = rig
                .app(&format!("case-{}", apps.len()))
                .service(service)
                .idle()
                .create(0);
            app.says("Ready", "UnsupportedService", words).await;
            apps.push(app);
        }
        let all_up = || {
            apps.iter()
                .all(|app| app.replicas() == 1 && app.slices().is_empty())
        };
        throughout(seconds(100), "they stay up", all_up).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_local_policy_sleeps_only_while_every_node_is_meant_to_have_a_resolver_and_the_pods_has()
{
    Rig::run(async |rig| {
        rig.config.resolver_placement = ResolverPlacement::EveryNode;
        let (dead, ready) = (ResolverState::Dead, ResolverState::Ready);
        rig.network.set_resolvers(&[dead, ready]);
        rig.restart().await;
        let policy = json!({"internalTrafficPolicy": "Local"});
        let app = rig.app("web").service(policy).idle().create(1);
        app.says("Ready", "NoResolver", "node node").await;
        throughout(seconds(100), "it stays up", || app.replicas() == 1).await;

        rig.network.set_resolvers(&[ready, ready]);
        app.sleeps().await;
        assert_eq!(app.slices()[0]["endpoints"][1]["nodeName"], "other");

        rig.config.resolver_placement = ResolverPlacement::SomeNodes;
        rig.restart().await;
        app.says("Ready", "UnsupportedService", "daemonSet").await;
        app.has_replicas(1).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_group_takes_a_service_with_a_local_policy_once_every_node_has_a_resolver() {
    Rig::run(async |rig| {
        let policy = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"});
        let app = rig.app("web").service(policy).deployed();
        let group = Group::create(&rig.api, "shop", json!({}));
        group.leaves_out("web", "Local").await;

        rig.config.resolver_placement = ResolverPlacement::EveryNode;
        rig.restart().await;
        group.reaches("Asleep").await;
        assert_eq!(app.replicas(), 0);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_changed_or_deleted_slice_is_put_back() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        let original = app.slices().remove(0);
        let name = original["metadata"]["name"].as_str().unwrap();
        let is_restored = || {
            let slice = rig.api.get("endpointslices", name);
            [
                "/endpoints",
                "/ports",
                "/metadata/labels",
                "/metadata/ownerReferences",
            ]
            .iter()
            .all(|field| slice.pointer(field) == original.pointer(field))
        };
        for edit in [
            json!({"endpoints": []}),
            json!({"ports": [{"port": 1}]}),
            json!({"metadata": {"labels": null}}),
            json!({"metadata": {"ownerReferences": null}}),
        ] {
            rig.api.patch("endpointslices", name, edit);
            until("the slice to be restored", is_restored).await;
        }
        rig.api.delete("endpointslices", name);
        until("the slice to be recreated", is_restored).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn ports_follow_the_service_and_are_not_reused_even_after_a_restart() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        let published = || {
            let slices = app.slices();
            assert_eq!(slices.len(), 1, "one slice has all the ports");
            let ports = slices[0]["ports"].as_array().unwrap().iter();
            ports.map(|port| port["port"].clone()).collect::<Vec<_>>()
        };
        let set_ports = |ports: Value| {
            rig.api
                .patch("services", "web", json!({"spec": {"ports": ports}}))
        };
        set_ports(json!([{"name": "http", "port": 85}, {"name": "admin", "port": 86}]));
        until("a second port", || published() == [10_000, 10_001]).await;
        set_ports(json!([{"name": "http", "port": 85}]));
        until("it to go", || published() == [10_000]).await;

        rig.restart().await;
        let other = rig.app("other").asleep().await;
        assert_eq!(
            (
                published(),
                other.status()["ports"][0]["resolverPort"].take()
            ),
            (vec![json!(10_000)], json!(10_064))
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn without_a_resolver_port_it_stays_awake_and_says_why() {
    Rig::run(async |rig| {
        rig.config.ports = 20_000..=20_000;
        rig.restart().await;
        let refusal = rig
            .api
            .intercept(Verb::Patch, "leases", Outcome::Refuse(403));
        let first = rig.app("first").create(0);
        first
            .says("Ready", "NoResolverPort", "cannot keep its port cursor")
            .await;
        drop(refusal);
        first.sleeps().await;

        let late = rig.app("late").idle().awake().await;
        late.says("Ready", "NoResolverPort", "elastiResolver.portRange")
            .await;
        throughout(seconds(120), "it stays awake", || late.replicas() == 1).await;

        // The port rests for ten minutes, whichever operator runs and however full the range is.
        rig.api.delete("elastiservices", "first");
        sleep(seconds(60)).await;
        rig.restart().await;
        throughout(seconds(530), "the port rests", || {
            late.status()["ports"][0]["resolverPort"].is_null()
        })
        .await;
        late.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_private_service_follows_the_public_one_and_never_replaces_a_users() {
    Rig::run(async |rig| {
        rig.config.private_services = true;
        rig.restart().await;
        rig.app("web").asleep().await;
        let twin = || rig.api.get("services", &private_service("web"))["spec"].take();
        let selector = json!({"tier": "front", "rollouts-pod-template-hash": "a"});
        rig.api
            .patch("services", "web", json!({"spec": {"selector": selector}}));
        until("the selector", || {
            twin()["selector"] == json!({"app": "web", "tier": "front"})
        })
        .await;
        rig.api.delete("elastiservices", "web");
        until("the twin to go", || twin().is_null()).await;

        rig.api
            .put("services", &private_service("other"), json!({"spec": {}}));
        rig.app("other")
            .create(0)
            .says("Ready", "WriteFailed", "someone else's")
            .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_slice_is_cleared_away_if_someone_takes_the_finalizer_off() {
    Rig::run(async |rig| {
        let (app, other) = (
            rig.app("web").asleep().await,
            rig.app("other").asleep().await,
        );
        rig.stop().await;
        rig.api.patch(
            "elastiservices",
            "web",
            json!({"metadata": {"finalizers": []}}),
        );
        rig.api.delete("elastiservices", "web");
        assert!(!app.slices().is_empty());

        rig.restart().await;
        until("the slice to go", || app.slices().is_empty()).await;
        assert_eq!(rig.api.count(Verb::Delete, "endpointslices"), 1);
        assert!(!other.slices().is_empty());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_turns_terminating_and_goes_with_its_last_connection() {
    Rig::run(async |rig| {
        rig.api
            .within("elasti")
            .put("pods", "resolver-0", json!({}));
        let app = rig.app("web").asleep().await;
        app.set_session(Some(seconds(0)));
        app.call().await;
        until("only the resolver that is used to be left", || {
            app.published() == ["10.1.0.0"]
        })
        .await;
        assert_eq!(
            app.slices()[0]["endpoints"][0]["conditions"],
            json!({"ready": false, "serving": true, "terminating": true})
        );

        throughout(seconds(200), "the endpoint stays", || {
            app.published() == ["10.1.0.0"]
        })
        .await;
        assert_eq!(app.status()["resolverConnections"], 1);
        let resolver = rig.api.within("elasti").get("pods", "resolver-0");
        assert_eq!(
            resolver["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"],
            "1"
        );

        app.set_session(None);
        assert!(until("the slice to go", || app.slices().is_empty()).await < seconds(1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_session_that_has_long_been_quiet_does_not_keep_it_awake() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().asleep().await;
        app.set_session(Some(seconds(0)));
        app.call().await;
        app.says("Asleep", "OpenConnection", "10.3.0.1").await;
        throughout(seconds(200), "the session keeps it awake", || {
            app.replicas() == 1
        })
        .await;
        sleep(rig.config.quiet_connection_time).await;
        app.set_session(Some(rig.config.quiet_connection_time));
        app.sleeps().await;
    })
    .await;
}
