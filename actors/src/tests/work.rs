//! Pods that work with no caller, at a cooldown of a minute.

use super::{
    connections::{MONITOR, set_calls, watched},
    recipes::{add_database, database_target, hibernates},
    rig::{Call, Group, Job, Rig, throughout, until},
};
use elasti_fake_api::seconds;
use serde_json::{Value, json};
use tokio::time::Instant;

fn set_job(rig: &Rig, workload: &str, job: Job) {
    let mut agent = rig.network.agent.borrow_mut();
    agent.jobs.insert(workload.into(), job);
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_a_heartbeat_or_a_burst_of_cpu_and_then_needs_no_new_cooldown() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let [beating, bursting] = ["a", "b"].map(|name| watched(rig, name, Value::Null).create(1));
        set_calls(rig, "a", &[Call::Beat(MONITOR)]);
        set_job(rig, "b", Job::JustBegun);
        for app in [&beating, &bursting] {
            app.reaches("Settling").await;
        }
        let have = |replicas| beating.replicas() == replicas && bursting.replicas() == replicas;
        throughout(seconds(30), "both have their pods", || have(1)).await;
        set_calls(rig, "a", &[]);
        rig.network.agent.borrow_mut().jobs.clear();
        assert!(until("both to stop", || have(0)).await < seconds(2));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn work_keeps_a_workload_up_for_a_cooldown_unless_it_is_ignored() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let end = Instant::now() + seconds(300);
        let [server, worker, ignored] = ["server", "worker", "ignored"].map(|name| {
            set_job(rig, name, Job::Until(end));
            watched(rig, name, Value::Null)
        });
        let ignored = ignored.spec(json!({"sleep": {"ignoreWork": true}}));
        let [server, worker, ignored] =
            [server, worker.without_service(), ignored].map(|app| app.create(1));
        for app in [&server, &worker] {
            app.says("Asleep", "Working", &format!("pod {}-", app.name))
                .await;
            app.says("Asleep", "Working", "uses 900m of CPU").await;
        }
        ignored.sleeps().await;
        let are_up = || server.replicas() == 1 && worker.replicas() == 1;
        throughout(end + seconds(59) - Instant::now(), "both are up", are_up).await;
        server.sleeps().await;
        until("the worker to stop", || worker.replicas() == 0).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_working_member_keeps_its_whole_group_up() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let [web, db] = ["web", "db"].map(|name| rig.app(name).deployed());
        let worker = rig.app("worker").without_service().deployed();
        let end = Instant::now() + seconds(300);
        set_job(rig, "worker", Job::Until(end));
        let group = Group::create(&rig.api, "all", json!({"triggers": null}));
        group.says("Working", "pod worker-").await;
        let are_up = || [&web, &db, &worker].iter().all(|app| app.replicas() == 1);
        throughout(end + seconds(59) - Instant::now(), "all are up", are_up).await;
        group.reaches("Asleep").await;

        set_job(rig, "worker", Job::Until(Instant::now() + seconds(3600)));
        web.call().await;
        group.says("Working", "sleep.ignoreWork").await;
        group.patch(json!({"spec": {"sleep": {"ignoreWork": true}}}));
        group.reaches("Asleep").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_is_not_working_has_no_cooldown_of_its_own() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let follows = json!({"triggers": [{"type": "dependents"}], "cooldownPeriod": "1h"});
        let db = rig.app("db").spec(follows).create(0);
        let web = watched(rig, "web", Value::Null)
            .spec(json!({"needs": [{"name": "db"}]}))
            .create(0);
        web.sleeps().await;
        web.call().await;
        db.reaches("Awake").await;
        web.sleeps().await;
        assert!(until("the dependency to stop", || db.replicas() == 0).await < seconds(30));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn only_cpu_shows_work_in_another_operators_pods() {
    Rig::run(async |rig| {
        add_database(rig).await;
        rig.start_agent().await;
        set_job(rig, "db", Job::Until(Instant::now() + seconds(3600)));
        set_job(rig, "worker", Job::Talking);
        let worker = watched(rig, "worker", Value::Null).create(1);
        let db = watched(rig, "db", Value::Null)
            .spec(database_target())
            .create(1);
        db.says("Asleep", "Working", "uses 900m of CPU").await;

        set_job(rig, "db", Job::Talking);
        until("the sleep patch", || hibernates(rig, "on")).await;
        worker.says("Asleep", "Working", "keeps talking").await;
    })
    .await;
}
