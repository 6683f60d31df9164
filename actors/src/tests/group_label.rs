//! The `sleep-after` label of a namespace, and what groups cost a cluster that has none.

use super::rig::{Group, Rig, throughout, trigger, until};
use elasti_fake_api::{Verb, seconds};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use tokio::time::sleep;

fn label(rig: &Rig, namespace: &str, value: impl Into<Value>) {
    let labels = json!({"elasti.truefoundry.com/sleep-after": value.into()});
    rig.api.within("").put(
        "namespaces",
        namespace,
        json!({"metadata": {"labels": labels}}),
    );
}

async fn warns(rig: &Rig, namespace: &str, words: &str) {
    until(&format!("an Event with {words:?}"), || {
        let events = rig.api.within(namespace).list("events");
        let mut events = events
            .iter()
            .filter(|own| own["regarding"]["kind"] == "Namespace");
        events.any(|own| own["note"].as_str().unwrap().contains(words))
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_first_label_in_a_cluster_acts_within_a_second() {
    Rig::run(async |rig| {
        rig.config.group_defaults = serde_json::from_value(trigger("vector(0)")).unwrap();
        rig.restart().await;
        let web = rig
            .app("web")
            .service(json!({"type": "LoadBalancer"}))
            .deployed();
        sleep(seconds(33)).await;
        label(rig, "shop", "30m");
        sleep(seconds(1)).await;
        assert_eq!(web.stored_spec()["cooldownPeriod"], 1800);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_label_keeps_a_group_until_it_is_removed_or_is_no_time() {
    Rig::run(async |rig| {
        rig.config.group_defaults = serde_json::from_value(trigger("vector(0)")).unwrap();
        rig.restart().await;
        let web = rig
            .app("web")
            .service(json!({"type": "LoadBalancer"}))
            .deployed();
        let group = Group::named(&rig.api, "default");
        for (value, cooldown) in [
            ("30m", 1800),
            ("2H", 7200),
            ("30min", 1800),
            ("1hr", 3600),
            ("1day", 86_400),
            ("90", 90),
        ] {
            label(rig, "shop", value);
            until(value, || web.stored_spec()["cooldownPeriod"] == cooldown).await;
        }
        for bad in ["soon", "0", "8d", "1M", ""] {
            group.reaches("Asleep").await;
            label(rig, "shop", bad);
            warns(rig, "shop", &format!("sleep-after={bad} is no time")).await;
            until("the hand-back", || {
                web.stored_spec().is_null() && web.replicas() == 1
            })
            .await;
            label(rig, "shop", "90");
        }

        group.reaches("Asleep").await;
        label(rig, "shop", Value::Null);
        until("the hand-back", || {
            group.get().is_null() && web.stored_spec().is_null()
        })
        .await;
        assert_eq!(web.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_label_enrols_no_system_namespace_and_touches_no_written_group() {
    Rig::run(async |rig| {
        for namespace in ["kube-system", "elasti"] {
            label(rig, namespace, "30m");
            warns(rig, namespace, "never sleeps").await;
            assert!(rig.api.within(namespace).list("elastigroups").is_empty());
        }
        let group = Group::create(&rig.api.within("elasti"), "own", json!({}));
        group.says("ProtectedNamespace", "").await;

        let group = Group::create(&rig.api, "default", json!({}));
        label(rig, "shop", "30m");
        warns(rig, "shop", "someone has written one").await;
        label(rig, "shop", Value::Null);
        throughout(seconds(60), "it is as written", || {
            group.get()["spec"]["cooldownPeriod"] == 60
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn nothing_is_surveyed_before_the_first_group_or_after_the_last() {
    Rig::run(async |rig| {
        let watched = async || {
            sleep(seconds(130)).await;
            rig.api.take_calls();
            sleep(seconds(70)).await;
            let calls = rig.api.take_calls().into_iter();
            BTreeSet::from_iter(
                calls
                    .filter(|call| call.verb == Verb::Watch)
                    .map(|call| call.plural),
            )
        };
        let main = BTreeSet::from(
            [
                "elastigroups",
                "elastiservices",
                "endpointslices",
                "leases",
                "namespaces",
                "networkpolicies",
                "services",
            ]
            .map(String::from),
        );
        assert_eq!(watched().await, main);
        Group::create(&rig.api, "all", json!({}));
        assert!(watched().await.contains("jobs"));
        rig.api.delete("elastigroups", "all");
        assert_eq!(watched().await, main);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_written_group_works_with_a_role_in_each_namespace() {
    Rig::run(async |rig| {
        rig.namespaces = vec!["shop".into(), "elasti".into()];
        rig.restart().await;
        let web = rig.app("web").deployed();
        rig.api.take_calls();
        Group::create(&rig.api, "all", json!({}));
        web.sleeps().await;
        let mut calls = rig.api.take_calls();
        calls.retain(|call| call.namespace.is_empty() && call.name.is_empty());
        assert!(calls.is_empty(), "{calls:?}");
    })
    .await;
}
