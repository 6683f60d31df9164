//! What keeps a group awake, and what does not.

use super::{
    groups::{application, replicas},
    rig::{App, Call, Group, Rig, kubernetes_slice, throughout, until},
};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::{Value, json};
use std::net::IpAddr;
use tokio::time::{Instant, sleep};

const ALL_UP: [i64; 4] = [1, 1, 1, 2];
const OUTSIDER: [u8; 4] = [10, 3, 0, 1];

fn set_calls(rig: &Rig, workload: &str, calls: &[Call]) {
    rig.network
        .agent
        .borrow_mut()
        .calls
        .insert(workload.into(), calls.into());
}

fn hold_from(rig: &Rig, elasti_service: &str, address: Option<IpAddr>) {
    rig.network.conditions.send_modify(|conditions| {
        conditions.held_from = address
            .map(|address| (elasti_service.into(), address))
            .into_iter()
            .collect();
    });
}

#[tokio::test(start_paused = true)]
async fn use_of_an_inner_member_keeps_all_up_and_a_members_calls_do_not() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let apps = application(rig);
        set_calls(rig, "api", &[Call::InFlight(OUTSIDER.into())]);
        let group = Group::create(&rig.api, "all", json!({"triggers": null}));
        group.says("TriggerBusy", "Deployment api").await;
        throughout(seconds(300), "all stay up", || replicas(&apps) == ALL_UP).await;

        let from = |app: &App| [Call::InFlight(app.pod_address().unwrap())];
        set_calls(rig, "api", &from(&apps[0]));
        set_calls(rig, "web", &from(&apps[1]));
        group.reaches("Asleep").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_group_whose_members_are_all_in_their_cooldowns_says_so() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let _apps = application(rig);
        let spec = json!({"triggers": null, "cooldownPeriod": "1h"});
        Group::create(&rig.api, "all", spec)
            .says("Cooldown", "")
            .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_direct_caller_who_comes_while_earlier_members_drain_calls_the_sleep_off() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let apps = application(rig);
        Group::create(&rig.api, "all", json!({"triggers": null}));
        apps[0].has_replicas(0).await;
        sleep(seconds(18)).await;
        set_calls(rig, "api", &[Call::InFlight(OUTSIDER.into())]);
        throughout(seconds(60), "it is not stopped", || apps[2].replicas() == 1).await;
        assert_eq!(replicas(&apps), ALL_UP);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_members_call_to_a_stopped_one_wakes_nothing_and_is_refused() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let group = Group::create(&rig.api, "all", json!({}));
        apps[0].sleeps().await;
        let api = apps[2].pod_address().unwrap();
        hold_from(rig, "web.deployment", Some(api));
        let took = until("the refusal", || {
            apps[0].status()["refusedCallers"] == json!([api])
        })
        .await;
        assert!(took < seconds(1));
        throughout(seconds(300), "it sleeps on", || apps[0].replicas() == 0).await;
        group.reaches("Asleep").await;
        assert!(apps[0].status()["refusedCallers"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_lone_workloads_own_pod_does_not_wake_it_unless_that_has_its_nodes_address() {
    Rig::run(async |rig| {
        for (name, host_network, replicas) in [("db", false, 0), ("on-host", true, 1)] {
            let spec =
                json!({"drainSeconds": 20, "template": {"spec": {"hostNetwork": host_network}}});
            let app = rig.app(name).idle().workload(spec).awake().await;
            app.sleeps().await;
            hold_from(rig, name, app.pod_address());
            sleep(seconds(60)).await;
            assert_eq!(app.replicas(), replicas);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn with_no_route_it_sleeps_once_the_agent_has_seen_an_outside_caller() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let apps = application(rig);
        let group = Group::create(
            &rig.api,
            "all",
            json!({"triggers": null, "entrances": null}),
        );
        group.says("NoEntrance", "call it once").await;
        throughout(seconds(200), "all stay up", || replicas(&apps) == ALL_UP).await;

        set_calls(
            rig,
            "web",
            &[Call::Request(OUTSIDER.into(), Instant::now())],
        );
        group.reaches("Asleep").await;
        set_calls(rig, "web", &[]);
        apps[2].call().await;
        group.reaches("Awake").await;
        group.reaches("Asleep").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_job_wakes_the_group_until_it_ends_or_is_found_to_be_stuck() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let group = Group::create(&rig.api, "all", json!({"wake": {"timeout": "3m"}}));
        group.reaches("Asleep").await;
        let start = |name| {
            rig.api.put(
                "jobs",
                name,
                json!({"status": {"startTime": format!("{:.0}", rig.wall_clock())}}),
            )
        };

        start("stuck");
        group.says("JobRunning", "see Job stuck").await;
        throughout(seconds(170), "it may yet start", || {
            replicas(&apps) == ALL_UP
        })
        .await;
        group.reaches("Asleep").await;
        group.leaves_out("stuck", "no running pod").await;

        // It is not ready, because it is still in its init container.
        start("migrate");
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "migrate", "uid": "1"});
        let status = json!({"initContainerStatuses": [{"name": "load", "state": {"running": {}}}]});
        let spec = json!({"containers": [], "initContainers": [{"name": "load"}]});
        rig.api.put(
            "pods",
            "migrate-1",
            json!({"metadata": {"ownerReferences": [owner]}, "spec": spec, "status": status}),
        );
        group.says("JobRunning", "see Job migrate").await;
        throughout(seconds(400), "it works", || replicas(&apps) == ALL_UP).await;
        rig.api.patch(
            "jobs",
            "migrate",
            json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
        );
        group.reaches("Asleep").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_service_that_selects_on_a_run_time_label_is_held_until_it_has_a_pod_again() {
    Rig::run(async |rig| {
        let _web = rig.app("web").deployed();
        let db = rig.app("db").workload(json!({"runTimeLabels": {"role": "primary"}})).deployed();
        rig.app("primary").service(json!({"selector": {"app": null, "role": "primary"}})).create_service();
        let list_pod = |is_listed: bool| {
            let endpoints = Vec::from_iter(is_listed.then(|| json!({"addresses": ["10.2.9.9"]})));
            rig.api.put("endpointslices", "primary-pods", kubernetes_slice("primary", endpoints));
        };
        list_pod(true);
        let group = Group::create(&rig.api, "all", json!({}));
        db.sleeps().await;
        list_pod(false);
        rig.restart().await;
        let is_held = || rig.api.get("endpointslices", "primary-elasti-ipv4")["endpoints"][0]["conditions"]["ready"] == true;
        throughout(seconds(400), "it stays intercepted", || is_held() && db.replicas() == 0).await;

        db.call().await;
        throughout(seconds(40), "no pod has the role yet", is_held).await;
        rig.api.put("endpointslices", "primary-pods", kubernetes_slice("primary", vec![json!({"addresses": ["10.2.9.9"]})]));
        group.reaches("Awake").await;
        db.goes_direct().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn other_kinds_are_listed_and_so_is_a_member_that_a_hand_written_slice_leads_to() {
    Rig::run(async |rig| {
        let (_web, db) = (rig.app("web").deployed(), rig.app("db").deployed());
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "1"});
        rig.api.put(
            "pods",
            "logs-1",
            json!({"metadata": {"ownerReferences": [owner]}}),
        );
        until("its pod", || db.has_ready_pod()).await;
        rig.app("leader")
            .service(json!({"selector": null}))
            .create_service();
        let mut slice = kubernetes_slice("leader", vec![json!({"addresses": [db.pod_address()]})]);
        slice["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] = Value::Null;
        rig.api.put("endpointslices", "leader", slice);

        let group = Group::create(&rig.api, "all", json!({}));
        group.reaches("Asleep").await;
        group.leaves_out("logs", "stays up").await;
        group.leaves_out("db", "Service leader cannot").await;
        rig.api.put("pods", "debug", json!({}));
        group.leaves_out("debug", "stays up").await;
        assert_eq!(db.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn start_first_takes_no_longer_after_an_outage_of_the_api_server() {
    Rig::run(async |rig| {
        let (web, _db) = (rig.app("web").deployed(), rig.app("db").deployed());
        let group = Group::create(&rig.api, "all", json!({"startFirst": ["db"]}));
        group.reaches("Asleep").await;
        let outage = [Verb::List, Verb::Watch].map(|verb| {
            rig.api
                .intercept(verb, "endpointslices", Outcome::Refuse(503))
        });
        rig.api
            .expire_watches_during(|| rig.api.put("configmaps", "any", json!({})));
        sleep(seconds(5)).await;
        drop(outage);
        sleep(seconds(10)).await;

        web.set_held(true);
        let took = until("its turn to start", || web.replicas() == 1).await;
        assert!(took < seconds(20), "{took:?}");
    })
    .await;
}
