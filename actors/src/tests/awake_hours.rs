//! `awakeHours`. Each test begins at 12:00 UTC on a Thursday.

use super::rig::{App, Group, Rig, throughout, until};
use elasti_fake_api::seconds;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::sleep;

async fn sleep_until(rig: &Rig, time: &str) {
    let then: Timestamp = format!("2026-01-01T{time}Z").parse().unwrap();
    sleep(then.duration_since(rig.wall_clock()).try_into().unwrap()).await;
}

/// Wakes it with a pod that takes so long to start.
async fn wake_slowly(app: &App, start_seconds: u64) {
    app.stick_pods(json!({"phase": "Pending"}));
    app.set_held(true);
    sleep(seconds(start_seconds)).await;
    app.stick_pods(json!(null));
    app.reaches("Awake").await;
    app.set_held(false);
}

#[tokio::test(start_paused = true)]
async fn it_starts_as_early_as_its_last_wake_needed_and_sleeps_after_the_hours() {
    Rig::run(async |rig| {
        let spec = json!({"awakeHours": ["Mon-Wed", "Thu 14:00-14:20 Europe/Berlin"]});
        let app = rig.app("web").idle().spec(spec).asleep().await;
        wake_slowly(&app, 200).await;
        app.sleeps().await;
        rig.restart().await;

        sleep_until(rig, "12:55:30").await;
        assert_eq!(app.replicas(), 0);
        sleep_until(rig, "12:56:40").await;
        assert_eq!(app.replicas(), 1);
        sleep_until(rig, "13:00:00").await;
        app.says("Asleep", "AwakeHours", "").await;
        throughout(seconds(1200), "it is kept awake", || app.is("Awake")).await;
        app.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn beside_an_enabled_period_either_keeps_it_awake() {
    Rig::run(async |rig| {
        let period = json!({"schedule": "10 12 * * *", "duration": "2h"});
        let spec = json!({"awakeHours": ["12:30-12:40"], "enabledPeriod": period});
        let app = rig.app("web").idle().spec(spec).awake().await;
        for (time, replicas) in [
            ("12:09:00", 1),
            ("12:20:00", 0),
            ("12:39:00", 1),
            ("12:50:00", 0),
        ] {
            sleep_until(rig, time).await;
            assert_eq!(app.replicas(), replicas, "at {time}");
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_group_keeps_its_hours_as_one_and_stays_up_if_they_cannot_be_read() {
    Rig::run(async |rig| {
        let apps = [
            rig.app("web").deployed(),
            rig.app("worker").without_service().deployed(),
        ];
        let replicas = || apps.each_ref().map(App::replicas);
        let group = Group::create(&rig.api, "all", json!({"awakeHours": ["12:30-12:40"]}));
        group.reaches("Asleep").await;
        sleep_until(rig, "12:30:00").await;
        throughout(seconds(600), "all are up", || replicas() == [1, 1]).await;
        group.reaches("Asleep").await;

        rig.api.patch(
            "elastigroups",
            "all",
            json!({"spec": {"awakeHours": ["Mon-Fri 9-5"]}}),
        );
        group
            .says(
                "InvalidSpec",
                "spec.awakeHours[0] has \"9-5\" for its times",
            )
            .await;
        until("the wake", || replicas() == [1, 1]).await;
    })
    .await;
}
