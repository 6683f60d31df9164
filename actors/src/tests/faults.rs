//! A failing API server, and failing resolvers.

use super::rig::{ResolverState::*, Rig, throughout, until};
use elasti_fake_api::{Outcome, Verb, millis, seconds};
use serde_json::json;
use tokio::time::{Instant, sleep};

const SCALE: &str = "deployments/scale";

#[tokio::test(start_paused = true)]
async fn a_refused_wake_is_reported_once_and_tried_every_two_seconds() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        let refusal = rig.api.intercept(Verb::Patch, SCALE, Outcome::Refuse(429));
        app.set_held(true);
        app.says(
            "Ready",
            "WriteFailed",
            "cannot scale the workload: refused with 429",
        )
        .await;
        sleep(seconds(60)).await;
        assert!((33..=45).contains(&rig.api.count(Verb::Patch, SCALE)));
        assert_eq!(app.events("FailedToScale").len(), 1);

        drop(refusal);
        assert!(until("the wake", || app.replicas() == 1).await <= seconds(2));
        app.says("Ready", "Managed", "").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_wake_does_not_wait_for_a_status_write_or_for_other_services() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        let _hang = rig
            .api
            .intercept(Verb::Patch, "elastiservices/status", Outcome::Hang);
        app.edit(json!({"cooldownPeriod": 61}));
        for number in 0..20 {
            rig.app(&format!("backlog-{number}")).create(0);
        }
        sleep(seconds(1)).await;

        app.set_held(true);
        sleep(millis(1)).await;
        assert_eq!(app.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_wake_does_not_wait_for_its_own_slow_slice_write() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        let _hang = rig
            .api
            .intercept(Verb::Patch, "endpointslices", Outcome::Hang);
        rig.api.take_calls();
        rig.network.set_resolvers(&[Ready; 3]);
        until("the slice to be sent", || {
            rig.api.count(Verb::Patch, "endpointslices") == 1
        })
        .await;

        app.set_held(true);
        sleep(millis(1)).await;
        assert_eq!(app.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_write_expires_before_the_next_term_and_a_stopping_leader_waits_for_its_answer() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        let _slow = rig
            .api
            .intercept(Verb::Patch, SCALE, Outcome::Delay(seconds(3)));
        rig.term.set_end(Instant::now() + seconds(2));
        rig.api.take_calls();
        app.set_held(true);
        sleep(millis(1)).await;

        let calls = rig.api.take_calls();
        let scale = calls.iter().find(|call| call.resource() == SCALE).unwrap();
        assert_eq!(scale.query["timeout"], "6000ms");
        assert_eq!(app.replicas(), 0);
        rig.term.finish().await;
        assert_eq!(app.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_scale_down_cannot_undo_a_newer_write() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().awake().await;
        let delay = rig
            .api
            .intercept(Verb::Patch, SCALE, Outcome::Delay(seconds(5)));
        until("the scale-down to be sent", || {
            rig.api.count(Verb::Patch, SCALE) == 1
        })
        .await;
        drop(delay);
        app.scale(4);
        app.set_held(true);
        throughout(seconds(20), "the newer write stands", || {
            app.replicas() == 4
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn while_the_watches_are_down_nothing_falls_asleep_and_a_caller_still_wakes_it() {
    Rig::run(async |rig| {
        let (asleep, idle) = (
            rig.app("asleep").asleep().await,
            rig.app("idle").idle().awake().await,
        );
        let outages = ["deployments", "services"]
            .map(|plural| rig.api.intercept(Verb::List, plural, Outcome::Refuse(500)));
        // The operator does not see this write, so its first attempt to wake meets a conflict.
        rig.api.expire_watches_during(|| {
            rig.api
                .patch("deployments", "asleep", json!({"spec": {"paused": false}}))
        });
        sleep(seconds(1)).await;

        asleep.call().await;
        throughout(seconds(120), "it stays awake", || idle.replicas() == 1).await;
        drop(outages);
        idle.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_after_the_term_until_it_is_renewed() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        rig.term.set_end(Instant::now());
        rig.take_writes();
        app.set_held(true);
        sleep(seconds(30)).await;
        assert_eq!(rig.take_writes(), [""; 0]);

        rig.term.set_end(Instant::now() + seconds(10));
        app.has_replicas(1).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_comes_while_no_operator_runs_is_served_by_the_next() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        rig.stop().await;
        app.set_held(true);
        throughout(seconds(30), "nothing happens", || app.replicas() == 0).await;
        rig.restart().await;
        assert_eq!(app.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn slices_follow_the_resolvers_and_with_none_left_it_is_woken_after_a_minute() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().asleep().await;
        for (resolvers, published) in [
            (&[Draining, Ready, Ready][..], &["10.1.0.1", "10.1.0.2"][..]),
            (&[Draining, Dead, Ready], &["10.1.0.2"]),
            (&[Draining, Ready, Ready], &["10.1.0.1", "10.1.0.2"]),
        ] {
            rig.network.set_resolvers(resolvers);
            until("the slice to follow", || app.published() == published).await;
        }

        rig.network.set_resolvers(&[Draining; 3]);
        app.says("Ready", "NoResolver", "elasti/elasti-resolver-service")
            .await;
        throughout(seconds(59), "the draining ones stay", || {
            app.published().len() == 2 && app.replicas() == 0
        })
        .await;
        app.goes_direct().await;
        assert!(app.events("SuccessToScale")[0].ends_with("(NoResolver)"));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn pods_that_a_resolver_cannot_reach_stay_awake_and_get_no_slice() {
    Rig::run(async |rig| {
        rig.network.set_resolvers(&[Ready, Firewalled]);
        let app = rig.app("web").idle().awake().await;
        app.says("Ready", "PodsUnreachable", "NetworkPolicy").await;
        sleep(seconds(200)).await;
        assert_eq!(
            (app.replicas(), rig.api.count(Verb::Patch, "endpointslices")),
            (1, 0)
        );

        rig.network.set_resolvers(&[Ready; 2]);
        app.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_new_elasti_services_wakes_none_of_them() {
    Rig::run(async |rig| {
        let _slow = rig.api.intercept(
            Verb::Patch,
            "elastiservices/status",
            Outcome::Delay(seconds(14)),
        );
        let apps: Vec<_> = (0..48)
            .map(|number| rig.app(&format!("app-{number}")).create(0))
            .collect();
        for app in apps {
            app.sleeps().await;
        }
        assert_eq!(rig.api.count(Verb::Patch, SCALE), 0);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_operator_may_die_in_any_phase() {
    Rig::run(async |rig| {
        let awake = rig.app("awake").awake().await;
        let asleep = rig.app("asleep").asleep().await;
        let waking = rig.app("waking").asleep().await;
        waking.stick_pods(json!({"phase": "Pending"}));
        waking.set_held(true);
        waking.reaches("Waking").await;
        let settling = rig.app("settling").idle().awake().await;
        settling.reaches("Settling").await;

        rig.stop().await;
        asleep.set_held(true);
        sleep(seconds(20)).await;
        rig.restart().await;
        assert!(!waking.slices().is_empty(), "its caller still needs them");
        waking.stick_pods(json!(null));
        for app in [&asleep, &waking] {
            app.reaches("Awake").await;
            app.set_held(false);
            app.goes_direct().await;
        }
        settling.sleeps().await;
        assert!(awake.is("Awake") && awake.events("SuccessToScale").is_empty());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn any_write_may_be_refused_for_a_while_and_no_workload_is_left_unreachable() {
    let writes = [
        (Verb::Patch, SCALE),
        (Verb::Patch, "elastiservices/status"),
        (Verb::Patch, "endpointslices"),
        (Verb::Delete, "endpointslices"),
    ];
    Rig::run(async |rig| {
        // Each round's caller comes just after the sleep, which would be taken for a wake loop.
        rig.config.shortest_sleep = seconds(0);
        rig.restart().await;
        let app = rig.app("web").idle().awake().await;
        for (verb, resource) in writes {
            for code in [403, 409, 429, 500] {
                let refusal = rig.api.intercept(verb, resource, Outcome::Refuse(code));
                rig.api.take_calls();
                let is_reachable = || app.replicas() > 0 || !app.slices().is_empty();
                throughout(seconds(100), "it can be reached", is_reachable).await;
                app.set_held(true);
                throughout(seconds(20), "it can be reached", is_reachable).await;
                app.set_held(false);
                throughout(seconds(20), "it can be reached", is_reachable).await;
                assert!(
                    rig.api.count(verb, resource) > 1,
                    "{verb:?} {resource} is retried"
                );

                drop(refusal);
                app.sleeps().await;
                app.call().await;
                app.goes_direct().await;
            }
        }
    })
    .await;
}
