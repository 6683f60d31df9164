//! Actors that panic, and objects that come and go under them.

use super::rig::{Rig, throughout, until};
use crate::test_hooks::{set_faulty, starts};
use elasti_fake_api::{millis, seconds};
use serde_json::json;
use tokio::time::sleep;

/// Deletes an ElastiService without waiting for our finalizer.
fn remove(rig: &Rig, name: &str) {
    rig.api.patch(
        "elastiservices",
        name,
        json!({"metadata": {"finalizers": null}}),
    );
    rig.api.delete("elastiservices", name);
}

#[tokio::test(start_paused = true)]
async fn a_panic_restarts_that_actor_alone_with_a_growing_pause() {
    Rig::run(async |rig| {
        let good = rig.app("good").asleep().await;
        set_faulty(&["bad"]);
        let bad = rig.app("bad").create(0);
        good.call().await;
        sleep(seconds(200)).await;

        let pauses: Vec<_> = starts("bad")
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).as_millis())
            .collect();
        assert!(pauses.len() > 12);
        for (restart, pause) in pauses.iter().enumerate() {
            let full = (100 << restart).min(30_000);
            assert!((full * 4 / 5..=full + 1).contains(pause), "{pauses:?}");
        }
        assert_eq!(starts("good").len(), 1);

        set_faulty(&[]);
        bad.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_object_deleted_during_the_pause_gets_no_new_actor() {
    Rig::run(async |rig| {
        set_faulty(&["web"]);
        rig.app("web").create(0);
        sleep(millis(10)).await;
        remove(rig, "web");
        sleep(seconds(60)).await;
        assert_eq!((starts("web").len(), rig.metrics()), (1, String::new()));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_recreated_object_gets_one_fresh_actor_at_once() {
    Rig::run(async |rig| {
        let running = rig.app("running").asleep().await;
        set_faulty(&["pausing"]);
        let pausing = rig.app("pausing").create(0);
        sleep(seconds(60)).await;
        set_faulty(&[]);
        let earlier_starts = starts("pausing").len();

        for app in [&running, &pausing] {
            remove(rig, &app.name);
            app.create_elasti_service();
        }
        sleep(millis(100)).await;
        assert!(running.is("Asleep") && pausing.is("Asleep"));
        sleep(seconds(60)).await;
        assert_eq!(
            [starts("running").len(), starts("pausing").len()],
            [2, earlier_starts + 1]
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_deletion_missed_in_a_gap_retires_the_actor() {
    Rig::run(async |rig| {
        rig.app("gone").asleep().await;
        rig.app("kept").asleep().await;
        rig.api.expire_watches_during(|| remove(rig, "gone"));
        until("its series to go", || !rig.metrics().contains("shop/gone")).await;
        assert!(rig.metrics().contains("shop/kept") && starts("kept").len() == 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn while_the_roster_keeps_panicking_no_slice_is_lost_and_a_held_caller_is_heard_afterwards() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        set_faulty(&["roster"]);
        sleep(seconds(1)).await;
        app.set_held(true);
        throughout(seconds(20), "the slice stays", || {
            app.published().len() == 2 && app.replicas() == 0
        })
        .await;

        set_faulty(&[]);
        assert!(until("the wake", || app.replicas() == 1).await <= seconds(8));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_resolver_whose_reader_panics_is_out_of_use_until_it_is_heard_again() {
    Rig::run(async |rig| {
        let app = rig.app("web").asleep().await;
        set_faulty(&["resolver-0"]);
        until("it to be withdrawn", || app.published() == ["10.1.0.1"]).await;

        set_faulty(&[]);
        until("it to be back", || app.published().len() == 2).await;
    })
    .await;
}
