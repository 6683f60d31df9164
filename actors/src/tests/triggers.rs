//! The Prometheus trigger, `enabledPeriod`, and holds.

use super::rig::{Rig, throughout, trigger, until};
use elasti_fake_api::{millis, seconds};
use serde_json::{Value, json};
use tokio::time::sleep;

/// An idle trigger, with these changes to its metadata.
fn with(changes: Value) -> Value {
    let mut spec = trigger("vector(0)");
    json_patch::merge(&mut spec["triggers"][0]["metadata"], &changes);
    spec
}

#[tokio::test(start_paused = true)]
async fn busy_unknown_and_invalid_triggers_keep_it_awake_and_say_why() {
    let cases = [
        (
            json!({"query": "vector(0.5)"}),
            "Asleep",
            "TriggerBusy",
            "gave 0.5",
        ),
        (
            json!({"query": "vector(-1)"}),
            "Asleep",
            "TriggerBusy",
            "gave -1",
        ),
        (
            json!({"query": "no_such_metric"}),
            "Ready",
            "TriggerUnknown",
            "or vector(0)",
        ),
        (
            json!({"uptimeFilter": "job=\"none\""}),
            "Ready",
            "TriggerUnknown",
            "uptimeFilter",
        ),
        (
            json!({"serverAddress": "other.test/prefix"}),
            "Ready",
            "TriggerUnknown",
            "HTTP 404",
        ),
        (
            json!({"threshold": "0,5"}),
            "Ready",
            "InvalidSpec",
            "decimal point",
        ),
        (
            json!({"treshold": 1}),
            "Ready",
            "InvalidSpec",
            "did you mean threshold",
        ),
        (
            json!({"threshold": null}),
            "Warning",
            "CheckSpec",
            "threshold is missing",
        ),
    ];
    Rig::run(async |rig| {
        let mut apps = Vec::new();
        for (metadata, condition, reason, words) in cases {
            let app = rig
                .app(&format!("case-{}", apps.len()))
                .spec(with(metadata))
                .awake()
                .await;
            app.says(condition, reason, words).await;
            apps.push(app);
        }
        throughout(seconds(100), "they stay awake", || {
            apps.iter().all(|app| app.replicas() == 1)
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_busy_trigger_wakes_it_and_a_poll_that_hangs_delays_no_wake() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().asleep().await;
        app.edit(trigger("vector(1)"));
        app.reaches("Awake").await;
        assert!(app.events("SuccessToScale")[0].ends_with("(TriggerBusy)"));

        let hanging = rig.app("hanging").spec(trigger("hang")).asleep().await;
        hanging.set_held(true);
        sleep(millis(1)).await;
        assert_eq!(hanging.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_of_prometheus_costs_one_cooldown_and_is_no_problem() {
    Rig::run(async |rig| {
        let set_was_down = |was_down| {
            let conditions = &rig.network.conditions;
            conditions.send_modify(|conditions| conditions.prometheus_was_down = was_down);
        };
        set_was_down(true);
        let app = rig
            .app("web")
            .idle()
            .spec(json!({"cooldownPeriod": "5m"}))
            .awake()
            .await;
        app.says("Ready", "Managed", "").await;
        throughout(seconds(330), "it stays awake", || app.is("Awake")).await;
        assert_eq!(app.status()["triggers"][0]["reason"], "RecentOutage");

        set_was_down(false);
        assert!(until("it to sleep", || app.replicas() == 0).await < seconds(45));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn identical_queries_are_one_call_and_the_uptime_check_is_made_once_a_second() {
    Rig::run(async |rig| {
        let count = |start: &str| {
            let queries = rig.network.queries.borrow();
            queries
                .iter()
                .filter(|query| {
                    query
                        .url()
                        .query_pairs()
                        .any(|(_, text)| text.starts_with(start))
                })
                .count()
        };
        for number in 0..3 {
            rig.app(&format!("same-{number}")).idle().create(0);
        }
        for number in 0..15 {
            rig.app(&format!("own-{number}"))
                .spec(trigger(&format!("vector(0.{number:02})")))
                .create(0);
            sleep(millis(100)).await;
        }
        assert_eq!(
            [
                count("vector(0)"),
                count("vector(0."),
                count("min_over_time")
            ],
            [1, 15, 2]
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_credential_goes_only_to_the_default_server_and_no_tenant_gets_anothers_answer() {
    Rig::run(async |rig| {
        let busy = |mut changes: Value| {
            changes["query"] = "vector(1)".into();
            with(changes)
        };
        rig.app("default").spec(busy(json!({}))).create(1);
        rig.app("other")
            .spec(busy(json!({"serverAddress": "other.test"})))
            .create(1);
        rig.app("own")
            .spec(busy(json!({"headers": {"Authorization": "Bearer own"}})))
            .create(1);
        sleep(seconds(1)).await;

        let describe = |query: &reqwest::Request| {
            let credential = query
                .headers()
                .get("authorization")
                .map(|value| value.to_str().unwrap());
            format!(
                "{} {}",
                query.url().host_str().unwrap(),
                credential.unwrap_or("none")
            )
        };
        let mut sent: Vec<_> = rig.network.queries.borrow().iter().map(describe).collect();
        sent.sort();
        assert_eq!(
            sent,
            [
                "other.test none",
                "prometheus.test Bearer credential",
                "prometheus.test Bearer own"
            ]
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn it_sleeps_only_inside_the_enabled_period() {
    Rig::run(async |rig| {
        // The test begins at 21:00 in Tokyo.
        let period = json!({"schedule": "5 21 * * *", "duration": "5m", "timeZone": "Asia/Tokyo"});
        let app = rig
            .app("web")
            .idle()
            .spec(json!({"enabledPeriod": period}))
            .create(0);
        app.says("Asleep", "OutsidePeriod", "").await;
        let minute = || rig.wall_clock().strftime("%H:%M").to_string();
        app.reaches("Awake").await;
        app.sleeps().await;
        assert_eq!(minute(), "12:05");
        app.has_replicas(1).await;
        assert_eq!(minute(), "12:10");

        for (period, words) in [
            (
                json!({"duration": "8"}),
                "spec.enabledPeriod.duration \"8\"",
            ),
            (
                json!({"duration": "1h", "timeZone": "Mars/Olympus"}),
                "unknown time zone",
            ),
            (
                json!({"timeZone": null, "schedule": "@daily"}),
                "five cron fields",
            ),
        ] {
            app.edit(json!({"enabledPeriod": period}));
            app.says("Ready", "InvalidSpec", words).await;
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_hold_lasts_through_a_restart_and_the_next_sleep_is_when_the_status_says() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().asleep().await;
        let hold = json!({elasti_crds::AWAKE_UNTIL: "2026-01-01T12:05:00Z"});
        rig.api.patch(
            "elastiservices",
            "web",
            json!({"metadata": {"annotations": hold}}),
        );
        app.goes_direct().await;
        rig.restart().await;

        let stored = serde_json::from_value(rig.api.get("elastiservices", "web")).unwrap();
        let promised = crate::next_sleep(&stored).unwrap();
        assert_eq!(promised.to_string(), "2026-01-01T12:06:00Z");
        until("it to settle", || app.is("Settling")).await;
        assert!(rig.wall_clock().duration_since(promised).unsigned_abs() < seconds(31));
    })
    .await;
}
