//! The record. Each test begins at 12:00 UTC on the 1st of January 2026.

use super::rig::{App, Group, Rig, until};
use elasti_crds::{
    Day,
    record::{self, Entry},
};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::sleep;

async fn start(rig: &mut Rig) {
    let labels = json!({"team": "payments", "kubernetes.io/metadata.name": "shop"});
    rig.api.within("").put(
        "namespaces",
        "shop",
        json!({"metadata": {"labels": labels}}),
    );
    rig.config.keeps_record = true;
    rig.config.polling_interval = seconds(600);
    rig.restart().await;
}

/// It requests one core.
fn app(rig: &Rig, name: &str) -> App {
    let container = json!({"name": "app", "resources": {"requests": {"cpu": "1"}}});
    rig.app(name)
        .workload(json!({"template": {"spec": {"containers": [container]}}}))
}

fn day(date: &str) -> Day {
    Day::of(format!("{date}T00:00:00Z").parse().unwrap())
}

fn decode(text: &Value) -> Option<Entry> {
    Some(serde_json::from_str(text.as_str()?).unwrap())
}

fn entry(rig: &Rig, date: &str, namespace: &str) -> Option<Entry> {
    decode(
        &rig.api
            .within("elasti")
            .get("configmaps", &record::page_of(day(date)))["data"][namespace],
    )
}

/// The core-minutes that `shop` has reserved and saved on a day.
fn core_minutes(rig: &Rig, date: &str) -> [i64; 2] {
    let total = entry(rig, date, "shop").unwrap().total(rig.wall_clock());
    [total.reserved, total.saved]
        .map(|amounts| (amounts.millicores as f64 / 60_000.0).round() as i64)
}

#[tokio::test(start_paused = true)]
async fn a_days_totals_outlast_restarts_midnight_and_the_workload_and_cost_no_write_at_rest() {
    Rig::run(async |rig| {
        start(rig).await;
        let web = app(rig, "web").awake().await;
        sleep(Duration::from_mins(10)).await;
        web.scale(0);
        sleep(Duration::from_mins(1)).await;

        rig.take_writes();
        rig.restart().await;
        sleep(Duration::from_mins(19)).await;
        assert_eq!(
            rig.take_writes(),
            ["Patch leases"],
            "only the new leader's token"
        );
        assert_eq!(core_minutes(rig, "2026-01-01"), [10, 20]);

        rig.stop().await;
        sleep(Duration::from_mins(11 * 60 + 25)).await;
        rig.restart().await;
        sleep(Duration::from_mins(35)).await;
        rig.api.delete("deployments", "web");
        rig.api.delete("elastiservices", "web");
        rig.api.within("").delete("namespaces", "shop");
        sleep(Duration::from_mins(10)).await;
        assert_eq!(core_minutes(rig, "2026-01-01"), [10, 12 * 60 - 10]);
        assert_eq!(core_minutes(rig, "2026-01-02"), [0, 30]);

        let mut last = entry(rig, "2026-01-02", "shop").unwrap();
        assert_eq!(
            json!(std::mem::take(&mut last.labels)),
            json!({"team": "payments"})
        );
        let copy = rig.api.get("configmaps", record::COPY)["data"].take();
        assert_eq!(
            decode(&copy[record::slot(last.day).to_string()]),
            Some(last)
        );
        assert_eq!(copy.as_object().unwrap().len(), 2);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn what_release_0_3_0_has_in_its_statuses_is_imported_once() {
    Rig::run(async |rig| {
        let web = app(rig, "web").awake().await;
        rig.stop().await;
        let savings = json!({
            "since": "2025-12-29T00:00:00Z",
            "seconds": 10_800,
            "resourceSeconds": {"millicores": 10_800_000, "mebibytes": 0, "gpus": 0},
            "days": [3600, 0, 7200],
            "lastCounted": "2025-12-31T09:00:00Z",
        });
        let status =
            json!({"savings": savings, "managedSince": "2025-12-29T00:00:00Z", "reserved": null});
        rig.api
            .patch("elastiservices", "web", json!({"status": status}));
        let stale =
            json!({"metadata": {"labels": {record::DAY_LABEL: "1"}}, "data": {"gone": "{}"}});
        rig.api
            .within("elasti")
            .put("configmaps", &record::page_of(day("2025-12-30")), stale);

        start(rig).await;
        sleep(seconds(60)).await;
        let days = |rig: &Rig| {
            ["2025-12-29", "2025-12-30", "2025-12-31"].map(|date| core_minutes(rig, date))
        };
        assert_eq!(days(rig), [[1380, 60], [1440, 0], [1320, 120]]);
        assert_eq!(
            entry(rig, "2025-12-29", "shop").unwrap().labels["team"],
            "payments"
        );
        assert_eq!(
            [
                entry(rig, "2025-12-28", "shop"),
                entry(rig, "2025-12-30", "gone")
            ],
            [None, None]
        );

        web.scale(5);
        rig.restart().await;
        sleep(seconds(60)).await;
        assert_eq!(days(rig), [[1380, 60], [1440, 0], [1320, 120]]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_tenant_who_spoils_their_copy_holds_up_nobody_and_a_failed_write_loses_nothing() {
    Rig::run(async |rig| {
        start(rig).await;
        let spoiled = rig.api.within("a-rival");
        let _refusal = spoiled.intercept_here(Verb::Patch, "configmaps", Outcome::Refuse(500));
        let container = json!({"name": "app", "resources": {"requests": {"cpu": "1e30"}}});
        rig.app_in("a-rival", "web")
            .workload(json!({"template": {"spec": {"containers": [container]}}}))
            .create(1);

        let outage = rig.api.within("elasti").intercept_here(
            Verb::Patch,
            "configmaps",
            Outcome::Refuse(500),
        );
        let web = app(rig, "web").awake().await;
        sleep(Duration::from_mins(5)).await;
        web.scale(0);
        sleep(Duration::from_mins(5)).await;
        drop(outage);
        sleep(Duration::from_mins(1)).await;

        assert_eq!(core_minutes(rig, "2026-01-01"), [5, 6]);
        assert!(entry(rig, "2026-01-01", "a-rival").is_some());
        assert!(rig.api.get("configmaps", record::COPY)["data"].is_object());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_release_ends_the_counting() {
    Rig::run(async |rig| {
        start(rig).await;
        app(rig, "web").asleep().await;
        sleep(Duration::from_mins(10)).await;
        rig.config.releasing = true;
        rig.restart().await;
        rig.stop().await;
        sleep(Duration::from_hours(1)).await;
        assert_eq!(core_minutes(rig, "2026-01-01"), [0, 10]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_group_says_what_its_members_reserve_together() {
    Rig::run(async |rig| {
        let (web, _api) = (app(rig, "web").deployed(), app(rig, "api").deployed());
        web.scale(2);
        let group = Group::create(&rig.api, "all", json!({}));
        until("the sum", || {
            group.get()["status"]["reserved"]["millicores"] == 3000
        })
        .await;
        group.reaches("Asleep").await;
        assert_eq!(group.get()["status"]["reserved"], Value::Null);
    })
    .await;
}
