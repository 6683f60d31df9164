//! What earlier releases left in a cluster. `tests/upgrade` saved each file from a real one.

use super::rig::{Rig, throughout, until};
use elasti_crds::{ElastiGroup, ElastiService};
use elasti_fake_api::{Verb, seconds};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// The objects of each kind, by its plural.
fn release_0_2_0() -> BTreeMap<String, Vec<Value>> {
    serde_json::from_str(include_str!("stored/0.2.0.json")).unwrap()
}

fn release_0_3_0() -> BTreeMap<String, Vec<Value>> {
    serde_json::from_str(include_str!("stored/0.3.0.json")).unwrap()
}

#[test]
fn every_field_that_a_release_stored_is_read() {
    for release in [release_0_2_0(), release_0_3_0()] {
        for stored in &release["elastiservices"] {
            let read: ElastiService = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(json!(read), *stored);
        }
        for stored in release.get("elastigroups").into_iter().flatten() {
            let read: ElastiGroup = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!(json!(read), *stored);
        }
    }
}

fn put_all(rig: &Rig, release: BTreeMap<String, Vec<Value>>) {
    for (plural, objects) in release {
        let api = rig
            .api
            .within(if plural == "leases" { "elasti" } else { "shop" });
        for object in objects {
            api.put(
                &plural,
                object["metadata"]["name"].as_str().unwrap(),
                object.clone(),
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_0_3_0_left_asleep_stays_so_on_the_same_ports_and_wakes_as_it_was() {
    Rig::run(async |rig| {
 rig.stop().await;
 put_all(rig, release_0_3_0());
 let sleepers = ["asleep", "made", "site.deployment", "peers.deployment", "report.cronjob"];
 let api = rig.api.clone();
let kept = || sleepers.map(|name| { let status = api.get("elastiservices", name)["status"].take();
 ["phase", "phaseSince", "ports", "standIns", "formerReplicas"].map(|field| status[field].clone())
 });
 let before = kept();
 assert!(before.iter().all(|fields| fields[0] == "Asleep"));
 api.take_calls();

 rig.start_agent().await;
 tokio::time::sleep(seconds(100)).await;
 assert_eq!(kept(), before);
 let deletions = api.take_calls().into_iter().filter(|call| call.verb == Verb::Delete);
 let mut deleted = Vec::from_iter(deletions.map(|call| call.name));
 let is_up = |slice: &String| ["awake-", "settling-", "waking-"].iter().any(|name| slice.starts_with(name));
 assert!(deleted.contains(&"waking-elasti-ipv4".into()), "{deleted:?}");
 deleted.retain(|slice| !is_up(slice));
 assert_eq!(deleted, [""; 0], "only the slices of what is up go");
 for name in ["site-elasti-ipv4", "peers-elasti-ipv4"] { assert_eq!(api.get("endpointslices", name)["metadata"]["labels"]["velero.io/exclude-from-backup"], "true");
 }

 rig.network.conditions.send_modify(|conditions| conditions.held.extend(["site.deployment".into()]));
 until("the whole group", || {
 api.get("deployments", "peers")["spec"]["replicas"] == 2 && api.get("cronjobs", "report")["spec"]["suspend"] == false
 }).await;
 }).await;
}

#[tokio::test(start_paused = true)]
async fn what_0_2_0_left_is_taken_over_without_a_wake_or_a_gap() {
    Rig::run(async |rig| {
        rig.stop().await;
        let ports = json!([{"name": "http", "port": 80}, {"name": "other", "port": 81}]);
        let asleep = rig.app("asleep").service(json!({"ports": ports}));
        let [awake, settling, waking] = ["awake", "settling", "waking"].map(|name| rig.app(name));
        for (app, replicas) in [(&asleep, 0), (&awake, 1), (&settling, 1), (&waking, 1)] {
            app.create_workload(replicas);
            app.create_service();
        }
        waking.stick_pods(json!({"phase": "Pending"}));
        waking.set_held(true);
        put_all(rig, release_0_2_0());
        let kept = || {
            let fields = [
                "ports",
                "managed",
                "managedSince",
                "lastScaledUpTime",
                "phaseSince",
            ];
            [&asleep, &waking].map(|app| fields.map(|field| app.status()[field].take()))
        };
        let before = kept();
        rig.api.take_calls();

        rig.restart().await;
        settling.sleeps().await;
        throughout(seconds(30), "the rest stay as they are", || {
            asleep.is("Asleep") && awake.is("Awake") && waking.is("Waking")
        })
        .await;
        assert_eq!(kept(), before);
        let mut writes = rig.api.take_calls();
        writes.retain(|call| {
            call.name.starts_with("asleep") && call.plural != "elastiservices" && call.is_write()
        });
        assert_eq!(
            Vec::from_iter(writes.iter().map(|call| (call.verb, call.name.as_str()))),
            [
                (Verb::Patch, "asleep-elasti-ipv4"),
                (Verb::Delete, "asleep-elasti-10001-ipv4"),
                (Verb::Delete, "asleep-elasti-10002-ipv4")
            ]
        );

        asleep.call().await;
        let pause = || rig.api.get("scaledobjects", "asleep")["metadata"]["annotations"].take();
        until("KEDA to be resumed", || pause() == json!({})).await;
        let newcomer = rig.app("newcomer").asleep().await;
        assert_eq!(newcomer.status()["ports"][0]["resolverPort"], 10_064);
    })
    .await;
}
