//! Edits of a sleeping workload's objects. Its callers must have somewhere to go all through each.

use super::rig::{App, Rig, throughout, until};
use elasti_fake_api::{Verb, seconds};
use serde_json::{Value, json};

/// The resolver port that its slice has for a Service port, or null.
fn published_port(app: &App, name: &str) -> Value {
    let slices = app.slices();
    let mut ports = slices
        .iter()
        .flat_map(|slice| slice["ports"].as_array().unwrap());
    let port = ports.find(|port| port["name"] == name);
    port.map(|port| port["port"].clone()).unwrap_or_default()
}

#[tokio::test(start_paused = true)]
async fn a_foreground_deletion_leaves_the_slice_to_its_service_until_the_pod_is_up() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        let owners = || {
            let owners = app.slices()[0]["metadata"]["ownerReferences"].clone();
            Vec::from_iter(
                owners
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|owner| owner["kind"].clone()),
            )
        };
        assert_eq!(owners(), ["ElastiService", "Service"]);

        // The garbage collector takes a deleted owner off an object that has another.
        let slice = app.slices().remove(0);
        let remaining =
            json!({"metadata": {"ownerReferences": [slice["metadata"]["ownerReferences"][1]]}});
        rig.api.delete("elastiservices", "web");
        rig.api
            .patch("endpointslices", "web-elasti-ipv4", remaining);
        throughout(seconds(10), "the Service alone owns it", || {
            owners() == ["Service"]
        })
        .await;
        app.goes_direct().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn tcp_callers_are_held_while_a_new_udp_port_wakes_it() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().asleep().await;
        let ports =
            json!([{"name": "http", "port": 80}, {"name": "dns", "port": 53, "protocol": "UDP"}]);
        rig.api
            .patch("services", "web", json!({"spec": {"ports": ports}}));
        app.has_replicas(1).await;
        throughout(seconds(10), "the TCP port is published", || {
            published_port(&app, "http") == 10_000
        })
        .await;
        app.goes_direct().await;
        app.says("Ready", "UnsupportedService", "UDP").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_port_that_gets_a_name_keeps_its_resolver_port() {
    Rig::run(async |rig| {
        let app = rig
            .app("web")
            .service(json!({"ports": [{"port": 80}]}))
            .asleep()
            .await;
        rig.api.patch(
            "services",
            "web",
            json!({"spec": {"ports": [{"name": "http", "port": 80}]}}),
        );
        until("the name", || published_port(&app, "http") == 10_000).await;
        assert_eq!(
            (
                rig.api.count(Verb::Delete, "endpointslices"),
                app.replicas()
            ),
            (0, 0)
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_new_port_range_moves_a_sleeper_without_a_gap_or_a_wake() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        rig.config.ports = 20_000..=20_100;
        rig.restart().await;
        until("the new port", || published_port(&app, "http") == 20_000).await;
        assert_eq!(
            (
                rig.api.count(Verb::Delete, "endpointslices"),
                app.replicas()
            ),
            (0, 0)
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_wakes_the_new_target_as_soon_as_the_spec_names_it() {
    Rig::run(async |rig| {
        let (app, green) = (rig.app("web").asleep().await, rig.app("green"));
        green.create_workload(0);
        rig.api.patch(
            "services",
            "web",
            json!({"spec": {"selector": {"app": "green"}}}),
        );
        app.edit(json!({"scaleTargetRef": {"name": "green"}}));
        app.stick_pods(json!({"phase": "Pending"}));
        app.set_held(true);

        assert!(until("the new target", || green.replicas() == 1).await < seconds(2));
        assert_eq!(app.replicas(), 1, "the former target is handed back");
        assert_eq!(rig.api.count(Verb::Delete, "endpointslices"), 0);
    })
    .await;
}
