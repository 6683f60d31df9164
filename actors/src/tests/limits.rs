//! Objects that are over a limit, and namespaces that want more than their share.

use super::rig::{Rig, throughout, trigger, until};
use elasti_fake_api::{Outcome, Verb, millis, seconds};
use serde_json::json;
use tokio::time::sleep;

#[tokio::test(start_paused = true)]
async fn an_object_over_a_limit_is_woken_and_named_and_sleeps_again_once_mended() {
    Rig::run(async |rig| {
        let mut large = trigger("vector(0)");
        large["triggers"][0]["metadata"]["more"] = json!(vec![json!({"a": 1}); 5000]);
        let rule = json!({"path": {"type": "RegularExpression", "value": "[ab]{2500}"}, "response": {"body": ""}});
        let app = rig.app("web").idle().asleep().await;
        for (excess, limit) in [
            (large, "spec is over the limit of 256 KiB, 8192 fields"),
            (json!({"probeResponse": vec![rule; 32]}), "regular expressions over their limit of 256 KiB"),
            (json!({"service": "a".repeat(600)}), "limit of 512 bytes"),
        ] {
            app.edit(excess);
            app.says("Ready", "OverLimit", limit).await;
            app.goes_direct().await;
            throughout(seconds(90), "it stays awake", || app.replicas() == 1).await;
            app.edit(json!({"service": "web", "probeResponse": null, "triggers": trigger("vector(0)")["triggers"]}));
            app.sleeps().await;
        }

        rig.network.conditions.send_modify(|conditions| conditions.rules_skipped = true);
        app.says("Ready", "OverLimit", "an eighth of its memory").await;
        app.has_replicas(1).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_namespace_with_too_many_elastiservices_leaves_another_its_places() {
    Rig::run(async |rig| {
        // That is room for 16.
        rig.config.memory_limit = Some(16 * 4 * (22 << 10));
        rig.config.shares.objects = 2;
        rig.restart().await;
        for number in 10..24 {
            rig.app_in("flood", &format!("a{number}")).create(0);
        }
        let late = rig.app_in("flood", "late").create(1);
        late.says("Ready", "OverLimit", "allows 16 ElastiServices")
            .await;
        assert!(late.status()["ports"].is_null() && late.status()["managed"].is_null());
        rig.app("web").asleep().await;

        for name in ["a10", "a11"] {
            rig.api.within("flood").delete("elastiservices", name);
        }
        until("it to get a place", || late.status()["ports"].is_array()).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_fills_the_cache_is_woken_and_told_and_its_neighbour_is_not() {
    Rig::run(async |rig| {
        rig.config.memory_limit = Some(1 << 20);
        rig.restart().await;
        let (web, own) = (
            rig.app("web").asleep().await,
            rig.app_in("flood", "own").asleep().await,
        );
        for number in 0..1000 {
            rig.api
                .within("flood")
                .put("services", &format!("s{number}"), json!({}));
        }
        own.says(
            "Ready",
            "OverLimit",
            "more objects than the operator has memory for",
        )
        .await;
        own.has_replicas(1).await;
        assert!(web.is("Asleep"));
        web.call().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_namespace_cannot_take_the_last_ports_or_watch_any_number_of_kinds() {
    Rig::run(async |rig| {
        rig.config.ports = 20_000..=20_015;
        rig.config.shares.ports = 2;
        rig.restart().await;
        let ports: Vec<_> = (0..20)
            .map(|port| json!({"name": format!("p{port}"), "port": 80 + port}))
            .collect();
        let greedy = rig
            .app_in("flood", "greedy")
            .service(json!({"ports": ports}))
            .create(1);
        greedy.says("Ready", "NoResolverPort", "shares.ports").await;
        rig.app("web").asleep().await;

        let of_kind = |number| {
            let target = json!({"apiVersion": "example.com/v1", "kind": format!("Kind{number}")});
            rig.app_in("flood", &format!("k{number}"))
                .spec(json!({"scaleTargetRef": target}))
                .create(1)
        };
        let apps: Vec<_> = (1..=9).map(of_kind).collect();
        apps[7].says("Ready", "TargetNotFound", "Kind8").await;
        apps[8]
            .says("Ready", "TargetUnreadable", "limit of 8 custom kinds")
            .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn writes_that_hang_in_one_namespace_hold_up_no_wake_or_sleep_in_another() {
    Rig::run(async |rig| {
        let web = rig.app("web").asleep().await;
        let flood: Vec<_> = (0..80)
            .map(|number| rig.app_in("flood", &format!("a{number}")).create(0))
            .collect();
        flood[79].sleeps().await;
        sleep(seconds(1)).await;

        let api = rig.api.within("flood");
        let _webhooks = [
            "deployments/scale",
            "elastiservices",
            "elastiservices/status",
        ]
        .map(|resource| api.intercept_here(Verb::Patch, resource, Outcome::Hang));
        flood.iter().for_each(|app| app.set_held(true));
        for number in 0..20 {
            rig.app_in("flood", &format!("b{number}")).create(0);
        }
        sleep(seconds(1)).await;

        web.set_held(true);
        let new = rig.app("new").create(0);
        // The clock is paused, so any wait for a call that hangs would show as seconds.
        sleep(millis(500)).await;
        assert!(web.replicas() == 1 && new.is("Asleep") && !new.slices().is_empty());
    })
    .await;
}
