//! ElastiGroups.

use super::rig::{App, Group, Rig, throughout, trigger, until};
use crate::test_hooks;
use elasti_fake_api::{Outcome, Verb, millis, seconds};
use serde_json::{Value, json};
use tokio::time::sleep;

fn stateful(rig: &Rig, name: &str, changes: Value) -> App {
    let app = rig
        .app(name)
        .kind("statefulsets", json!({"kind": "StatefulSet"}));
    app.workload(changes).deployed()
}

/// The entrance, a worker, an inner server and a store. Their pods take 20 s to stop.
pub(super) fn application(rig: &Rig) -> [App; 4] {
    let slow = json!({"drainSeconds": 20});
    [
        rig.app("web").workload(slow.clone()).deployed(),
        rig.app("worker")
            .without_service()
            .workload(slow.clone())
            .deployed(),
        rig.app("api").workload(slow).deployed(),
        stateful(
            rig,
            "db",
            json!({"replicas": 2, "volumeClaimTemplates": [{}]}),
        ),
    ]
}

pub(super) fn replicas(apps: &[App; 4]) -> [i64; 4] {
    apps.each_ref().map(App::replicas)
}

#[tokio::test(start_paused = true)]
async fn a_group_sleeps_in_tiers_wakes_at_once_and_writes_nothing_at_rest() {
    Rig::run(async |rig| {
        let apps = application(rig);
        rig.api.put(
            "cronjobs",
            "report",
            json!({"spec": {"schedule": "* * * * *"}}),
        );
        let group = Group::create(&rig.api, "all", json!({}));
        let is_suspended = || rig.api.get("cronjobs", "report")["spec"]["suspend"] == true;
        until("the worker to stop", || apps[1].replicas() == 0).await;
        assert!(is_suspended());
        assert!(
            [0, 2, 3]
                .iter()
                .all(|index| apps[*index].is("Settling") && !apps[*index].slices().is_empty())
        );
        for expected in [[1, 0, 1, 2], [0, 0, 1, 2], [0, 0, 0, 2]] {
            assert_eq!(replicas(&apps), expected);
            let took = until("the next tier", || replicas(&apps) != expected).await;
            assert!(took >= seconds(19), "{took:?}");
        }
        group.reaches("Asleep").await;
        group.says("Managed", "").await;

        sleep(seconds(30)).await;
        rig.take_writes();
        rig.restart().await;
        sleep(seconds(400)).await;
        let mut writes = rig.take_writes();
        writes.retain(|write| !write.contains("leases"));
        assert_eq!(writes, [""; 0]);

        apps[0].set_held(true);
        sleep(millis(50)).await;
        assert_eq!(replicas(&apps), [1, 1, 1, 2]);
        assert_eq!(rig.api.get("cronjobs", "report")["spec"]["suspend"], false);
        apps[0].call().await;
        group.reaches("Awake").await;

        group.reaches("Asleep").await;
        apps[2].call().await;
        throughout(seconds(50), "an inner member wakes them all", || {
            replicas(&apps) == [1, 1, 1, 2]
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn what_a_sleep_could_harm_is_left_out_with_its_reason() {
    Rig::run(async |rig| {
        let _web = rig.app("web").deployed();
        let deleting = json!({"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
        let awake = [
            (stateful(rig, "cache", json!({"persistentVolumeClaimRetentionPolicy": {}})), "no persistent volume"),
            (stateful(rig, "scratch", deleting), "whenScaled: Delete"),
            (rig.app("dns").service(json!({"ports": [{"port": 53, "protocol": "UDP"}]})).deployed(), "Service dns cannot"),
            (rig.app("owned").deployed(), "controlled by Thing x"),
            (rig.app("kept").deployed(), "has the label"),
            (rig.app("tunnel").workload(json!({"template": {"spec": {"containers": [{"image": "cloudflare/cloudflared:1"}]}}})).deployed(), "runs a tunnel"),
        ];
        let owner = json!({"apiVersion": "v1", "kind": "Thing", "name": "x", "uid": "x"});
        rig.api.patch("deployments", "owned", json!({"metadata": {"ownerReferences": [owner]}}));
        let exclude = |value| json!({"metadata": {"labels": {"elasti.truefoundry.com/exclude": value}}});
        rig.api.patch("deployments", "kept", exclude("True"));
        let old = rig.app("old").workload(json!({"replicas": 0})).deployed();

        let group = Group::create(&rig.api, "all", json!({}));
        group.reaches("Asleep").await;
        for (app, words) in &awake {
            group.leaves_out(&app.name, words).await;
            let depth = ["cache", "scratch", "dns"].contains(&app.name.as_str()).then_some("Doze");
assert_eq!((app.replicas(), app.stored_spec()["sleep"]["depth"].as_str()), (1, depth));
assert_eq!(app.stored_spec().is_null(), depth.is_none());
        }
        group.leaves_out("old", "scaled it to zero").await;
        assert_eq!(old.stored_spec(), Value::Null);

        rig.api.patch("statefulsets", "cache", exclude("False"));
        awake[0].0.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn entrances_are_found_from_each_kind_of_route_and_with_none_it_stays_awake() {
    Rig::run(async |rig| {
        let apps = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|name| rig.app(name).deployed());
        let group = Group::create(&rig.api, "all", json!({"entrances": null}));
        group.says("NoEntrance", "spec.entrances").await;
        throughout(seconds(100), "it stays awake", || {
            apps.iter().all(|app| app.replicas() == 1)
        })
        .await;

        let paths = json!([{"backend": {"service": {"name": "a"}}}]);
        let backends = json!([{"name": "b"}, {"name": "e", "namespace": "other"}]);
        let to = |host| json!([{"route": [{"destination": {"host": host}}]}]);
rig.api.put("virtualservices", "inner", json!({"spec": {"gateways": ["mesh"], "http": to("e")}})); let services = json!([{"name": "c"}, {"name": "e", "kind": "TraefikService"}]);
        for (plural, spec) in [
            ("ingresses", json!({"rules": [{"http": {"paths": paths}}]})),
            ("httproutes", json!({"rules": [{"backendRefs": backends}]})),
            ("ingressroutes", json!({"routes": [{"services": services}]})),
("tlsroutes", json!({"rules": [{"backendRefs": [{"name": "f"}]}]})),
("routes", json!({"host": "e", "to": {"kind": "Service", "name": "g"}})),
("virtualservices", json!({"gateways": ["public"], "http": to("h.shop.svc.cluster.local"), "tcp": to("e.other")})),
        ] {
            rig.api.put(plural, "route", json!({"spec": spec}));
        }
        rig.api
            .patch("services", "d", json!({"spec": {"type": "NodePort"}}));
        group.reaches("Asleep").await;
        let is_entrance = apps
            .each_ref()
            .map(|app| group.member(&app.name)["entrance"] == true);
        assert_eq!(is_entrance, [true, true, true, true, false, true, true, true]);

        apps[2].call().await;
        assert!(apps.iter().all(|app| app.replicas() == 1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_member_gets_its_autoscaler_its_probe_and_its_metrics_ports() {
    Rig::run(async |rig| {
        let ports = json!([{"name": "http", "port": 80}, {"name": "http-metrics", "port": 9090}]);
        let web = rig.app("web").service(json!({"ports": ports})).deployed();
        let target = json!({"kind": "Deployment", "name": "web"});
        rig.api.put(
            "horizontalpodautoscalers",
            "load",
            json!({"spec": {"scaleTargetRef": target, "minReplicas": 2}}),
        );
        let container = json!({"readinessProbe": {"exec": {"command": ["pg_isready"]}}});
        let db = rig
            .app("db")
            .workload(json!({"template": {"spec": {"containers": [container]}}}))
            .deployed();
        let wake = json!({"waitingPage": true, "timeout": "90s"});
        let group = Group::create(
            &rig.api,
            "all",
            json!({"startFirst": [" DB"], "wake": wake}),
        );
        group.reaches("Asleep").await;

        let spec = web.stored_spec();
        assert_eq!(spec["autoscaler"], json!({"type": "hpa", "name": "load"}));
        assert_eq!(
            spec["needs"],
            json!([{"name": "db.deployment", "wait": true}])
        );
        assert_eq!(spec["wake"]["ignore"]["ports"], json!(["http-metrics"]));
        assert_eq!(
            db.stored_spec()["wake"],
            json!({"timeout": "90s", "restoreReplicas": true, "probe": "postgres"})
        );

        web.set_held(true);
        until("the page's figures", || {
            web.status()["wake"]["parts"] == json!({"up": 1, "total": 2})
        })
        .await;
        web.has_replicas(2).await;

        web.edit(json!({"cooldownPeriod": 5}));
        until("an edit to be undone", || web.stored_spec() == spec).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_deploy_wakes_it_and_a_change_of_replicas_alone_is_a_fight() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let group = Group::create(&rig.api, "all", json!({}));
        group.reaches("Asleep").await;
        rig.stop().await;
        rig.api.patch(
            "deployments",
            "worker",
            json!({"spec": {"template": {"spec": {"priority": 1}}}}),
        );
        rig.restart().await;
        until("the wake", || replicas(&apps) == [1, 1, 1, 2]).await;
        throughout(seconds(80), "it can be seen", || apps[0].replicas() == 1).await;

        group.reaches("Asleep").await;
        let new = rig.app("new").deployed();
        group.reaches("Awake").await;
        assert_eq!(apps[0].replicas(), 1);
        group.reaches("Asleep").await;
        assert_eq!(new.replicas(), 0);
        rig.api.delete("deployments", "new");
        until("it to leave", || new.stored_spec().is_null()).await;

        for _ in 0..3 {
            apps[2].sleeps().await;
            apps[2].scale(1);
            apps[2].reaches("Awake").await;
            assert_eq!(apps[0].replicas(), 1);
        }
        group.says("ScaleFight", "Deployment api").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_older_group_or_a_written_elasti_service_has_a_workload_and_a_deletion_hands_it_back() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let older = Group::create(&rig.api, "a", json!({}));
        let younger = Group::create(&rig.api, "b", trigger("vector(1)"));
        older.reaches("Asleep").await;
        younger.leaves_out("web", "the older ElastiGroup a").await;

        let written = rig.app("api").following();
        written.create_elasti_service();
        until("ours to go", || apps[2].stored_spec().is_null()).await;
        written.sleeps().await;
        older.reaches("Asleep").await;
        assert_eq!(older.member("api")["elastiService"], "api");
        apps[0].call().await;
        assert_eq!(written.replicas(), 1);

        older.reaches("Asleep").await;
        rig.api.delete("elastigroups", "a");
        younger.reaches("Awake").await;
        assert_eq!(replicas(&apps), [1, 1, 1, 2]);
        rig.api.delete("elastigroups", "b");
        until("only the written one to be left", || {
            rig.api.list("elastiservices").len() == 1
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_groups_mode_is_its_members() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let group = Group::create(
            &rig.api,
            "all",
            json!({"mode": "DryRun", "triggers": trigger("vector(1)")["triggers"]}),
        );
        apps[3].says("Asleep", "Needed", "DryRun").await;
        group.patch(json!({"spec": trigger("vector(0)")}));
        apps[3].says("Asleep", "WouldSleep", "").await;
        group.says("WouldSleep", "").await;
        assert_eq!(replicas(&apps), [1, 1, 1, 2]);

        let mode =
            |value| json!({"metadata": {"annotations": {"elasti.truefoundry.com/mode": value}}});
        group.patch(mode("down"));
        group.reaches("Asleep").await;
        group.says("Managed", "").await;
        group.patch(mode("Paused"));
        until("all to be handed back", || {
            apps.iter().all(|app| app.status()["phase"].is_null())
        })
        .await;
        group.says("Paused", "").await;
        assert_eq!(replicas(&apps), [1, 1, 1, 2]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_or_a_bad_spec_is_named_and_a_panic_is_survived() {
    Rig::run(async |rig| {
        let web = rig.app("web").deployed();
        let refusal = rig
            .api
            .intercept(Verb::Create, "elastiservices", Outcome::Refuse(403));
        let group = Group::create(&rig.api, "fragile", json!({}));
        group
            .says("WriteFailed", "cannot write web.deployment")
            .await;
        test_hooks::set_faulty(&["fragile"]);
        drop(refusal);
        throughout(seconds(60), "its actor does nothing", || {
            web.stored_spec().is_null()
        })
        .await;
        test_hooks::set_faulty(&[]);
        web.sleeps().await;
        group.says("Managed", "").await;

        let selector = json!({"matchExpressions": [{"key": "app", "operator": "Is"}]});
        group.patch(json!({"spec": {"selector": selector}}));
        group.says("InvalidSpec", "spec.selector").await;
        web.has_replicas(1).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn exclude_counts_as_a_label_or_an_annotation_on_the_workload_or_its_pods() {
    Rig::run(async |rig| {
        let exclude = |map: &str, value| json!({"metadata": {map: {"elasti.truefoundry.com/exclude": value}}});
        let on_pods = |metadata| json!({"spec": {"template": metadata}});
        let _web = rig.app("web").deployed();
        let mut both = exclude("labels", "false");
        json_patch::merge(&mut both, &on_pods(exclude("annotations", "true")));
        let patches = [
            ("annotated", exclude("annotations", " True")),
            ("pod-label", on_pods(exclude("labels", "true"))),
            ("pod-annotation", on_pods(exclude("annotations", "yes"))),
            ("both", both),
        ];
        for (name, patch) in &patches {
            rig.app(name).deployed();
            rig.api.patch("deployments", name, patch.clone());
        }
        rig.api.put("cronjobs", "report", exclude("annotations", "true"));
        rig.api.put("cronjobs", "job-pods", json!({"spec": {"jobTemplate": on_pods(exclude("labels", "true"))}}));
        let group = Group::create(&rig.api, "all", json!({}));

        group.reaches("Asleep").await;
        for name in patches.iter().map(|(name, _)| *name).chain(["report", "job-pods"]) {
            group.leaves_out(name, "label or annotation").await;
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn with_no_agent_and_no_trigger_a_group_only_dozes_and_says_how_to_fix_that() {
    Rig::run(async |rig| {
        let apps = application(rig);
        let group = Group::create(&rig.api, "all", json!({"triggers": null}));
        group.says("NoTrigger", "agent.enabled").await;
        throughout(seconds(200), "all of it stays up", || {
            replicas(&apps) == [1, 1, 1, 2]
        })
        .await;
        for app in &apps {
            let spec = app.stored_spec();
            assert!(
                spec["sleep"]["depth"] == "Doze"
                    && spec["triggers"] == json!([{"type": "traffic"}])
            );
        }

        group.patch(json!({"spec": {"triggers": [{"type": "traffic"}]}}));
        until("the named trigger", || {
            apps[0].stored_spec()["sleep"].is_null()
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_forbidden_or_switched_off_does_not_vanish_from_its_group() {
    Rig::run(async |rig| {
        let web = rig.app("web").deployed();
        rig.api.put("cronjobs", "report", json!({"spec": {}}));
        let group = Group::create(&rig.api, "all", json!({}));
        group.reaches("Asleep").await;

        let forbidden = rig
            .api
            .intercept(Verb::List, "cronjobs", Outcome::Refuse(403));
        for (cron_jobs, words) in [
            (true, "may not list the kind CronJob"),
            (false, "CronJob report is not awake"),
        ] {
            rig.config.cron_jobs = cron_jobs;
            rig.restart().await;
            group.says("TargetForbidden", words).await;
            throughout(seconds(200), "it is a member", || {
                group.member("report").is_object() && rig.api.list("elastiservices").len() == 2
            })
            .await;
        }

        drop(forbidden);
        web.call().await;
        until("it to leave once it is awake", || {
            group.member("report").is_null()
        })
        .await;
        assert_eq!(rig.api.get("cronjobs", "report")["spec"]["suspend"], false);
    })
    .await;
}
