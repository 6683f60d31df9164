//! Applications: workloads that need each other.

use super::rig::{App, Rig, throughout, trigger, until};
use elasti_fake_api::{millis, seconds};
use serde_json::json;
use tokio::time::sleep;

/// `web` needs `api`, which needs `db`. Their pods take 20 s to stop.
async fn chain(rig: &Rig, replicas: i64) -> [App; 3] {
    let apps = [
        rig.app("web").idle().needing(&["api"]),
        rig.app("api").following().needing(&[" DB"]),
        rig.app("db").following(),
    ];
    let apps = apps.map(|app| app.workload(json!({"drainSeconds": 20})).create(replicas));
    for app in &apps {
        app.reaches(if replicas == 0 { "Asleep" } else { "Awake" })
            .await;
        app.says("Ready", "Managed", "").await;
    }
    apps
}

#[tokio::test(start_paused = true)]
async fn a_wake_raises_all_that_it_needs_at_once_and_they_sleep_in_order() {
    Rig::run(async |rig| {
        let [web, api, db] = chain(rig, 0).await;
        web.set_held(true);
        sleep(millis(50)).await;
        assert_eq!([web.replicas(), api.replicas(), db.replicas()], [1; 3]);
        web.call().await;
        db.says("Asleep", "Needed", "see ElastiService web").await;

        web.sleeps().await;
        api.says("Asleep", "DependentsAwake", "web").await;
        for (dependent, needed) in [(&web, &api), (&api, &db)] {
            let took = until("its turn", || needed.replicas() == 0).await;
            assert_eq!(dependent.pod_address(), None);
            assert!(
                took < seconds(30),
                "it has no cooldown of its own, but took {took:?}"
            );
        }
        let all = || web.replicas() + api.replicas() + db.replicas() == 0;
        throughout(seconds(100), "all sleep", all).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_at_an_inner_member_wakes_it_and_its_needs_for_its_own_cooldown() {
    Rig::run(async |rig| {
        let [web, api, db] = chain(rig, 0).await;
        api.call().await;
        let awake = || [web.replicas(), api.replicas(), db.replicas()] == [0, 1, 1];
        throughout(seconds(55), "only what it needs is awake", awake).await;
        db.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_failover_wakes_nothing_and_puts_nothing_to_sleep() {
    Rig::run(async |rig| {
        let [web, _api, db] = chain(rig, 0).await;
        sleep(seconds(40)).await;
        rig.take_writes();
        rig.restart().await;
        sleep(seconds(100)).await;
        assert!(
            rig.take_writes()
                .iter()
                .all(|write| write.contains("leases"))
        );

        web.edit(trigger("vector(1)"));
        db.reaches("Awake").await;
        rig.restart().await;
        throughout(seconds(200), "it stays awake", || db.is("Awake")).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn wait_lasts_until_the_dependency_is_reached_directly_even_if_the_caller_leaves() {
    Rig::run(async |rig| {
        let needs = json!({"needs": [{"name": "db", "wait": true}]});
        let db = rig.app("db").following().asleep().await;
        let api = rig.app("api").idle().spec(needs).asleep().await;
        api.set_held(true);
        api.says("Asleep", "Request", "starts once ElastiService db is ready")
            .await;
        api.set_held(false);

        api.has_replicas(1).await;
        assert!(db.has_ready_pod());
        let slices = db.slices();
        assert!(
            slices
                .iter()
                .all(|slice| slice["endpoints"][0]["conditions"]["ready"] == false)
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_missing_or_broken_dependency_is_named_and_stops_only_a_wake_that_waits() {
    Rig::run(async |rig| {
        let web = rig.app("web").idle().needing(&["db"]).asleep().await;
        web.says(
            "Ready",
            "DependencyNotFound",
            "ElastiService db does not exist",
        )
        .await;
        web.call().await;

        let db = rig.app("db").following();
        db.create_service();
        db.create_elasti_service();
        web.says("Ready", "DependencyNotReady", "(TargetNotFound)")
            .await;
        web.edit(json!({"needs": [{"name": "db", "wait": true}]}));
        web.sleeps().await;
        web.set_held(true);
        throughout(seconds(30), "it waits", || web.replicas() == 0).await;
        db.create_workload(0);
        web.call().await;
        web.says("Ready", "Managed", "").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn being_needed_never_makes_a_workload_idle_and_nor_does_having_no_dependents() {
    Rig::run(async |rig| {
        let plain = rig.app("plain").awake().await;
        let orphan = rig.app("orphan").following().awake().await;
        rig.app("web").idle().needing(&["plain"]).asleep().await;
        orphan
            .says("Ready", "TriggerUnknown", "no ElastiService needs this one")
            .await;
        throughout(seconds(200), "both stay", || {
            plain.is("Awake") && orphan.is("Awake")
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_members_of_a_cycle_wake_and_sleep_together() {
    Rig::run(async |rig| {
        let needing = |other: &str| json!({"needs": [{"name": other, "wait": true}]});
        let one = rig.app("one").idle().spec(needing("other")).asleep().await;
        let other = rig.app("other").idle().spec(needing("one")).asleep().await;
        one.call().await;
        assert_eq!(other.replicas(), 1);
        one.sleeps().await;
        other.sleeps().await;
        throughout(seconds(200), "both sleep", || {
            one.replicas() + other.replicas() == 0
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_workers_call_wakes_nothing_while_it_waits_its_turn_and_only_its_target_while_it_drains()
{
    Rig::run(async |rig| {
        let slow = json!({"drainSeconds": 40});
        let worker = rig
            .app("worker")
            .without_service()
            .following()
            .workload(slow.clone())
            .create(1);
        let db = rig.app("db").following().create(0);
        let web = rig
            .app("web")
            .idle()
            .needing(&["worker", "db"])
            .workload(slow)
            .awake()
            .await;
        worker.reaches("Awake").await;
        assert!(
            worker.status()["pods"][0]
                .as_str()
                .unwrap()
                .starts_with("worker-")
        );

        web.sleeps().await;
        rig.network.conditions.send_modify(|conditions| {
            conditions
                .held_from
                .insert("web".into(), worker.pod_address().unwrap());
        });
        throughout(seconds(30), "it sleeps on", || web.replicas() == 0).await;

        worker.has_replicas(0).await;
        web.says("Asleep", "PeerCall", "").await;
        until("its pod", || web.has_ready_pod()).await;
        assert_eq!(worker.replicas(), 0);
        rig.network
            .conditions
            .send_modify(|conditions| conditions.held_from.clear());
        let took = until("it to sleep", || web.replicas() == 0).await;
        assert!(
            took < seconds(30),
            "the call started no cooldown, but it took {took:?}"
        );
        db.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_namespace_has_a_limit_on_its_needs_and_what_is_over_it_stays_awake() {
    Rig::run(async |rig| {
        let names: Vec<_> = (0..64).map(|index| format!("missing-{index}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        for index in 0..64 {
            rig.app(&format!("filler-{index}"))
                .needing(&names)
                .create_elasti_service();
        }
        sleep(seconds(1)).await;
        let late = rig.app("late").idle().needing(&["one-more"]).create(0);
        late.says("Ready", "OverLimit", "4096 entries in spec.needs")
            .await;
        late.has_replicas(1).await;
        rig.app("filler-0").edit(json!({"needs": null}));
        late.sleeps().await;
    })
    .await;
}
