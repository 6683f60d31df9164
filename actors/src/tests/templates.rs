//! `spec.template`. The admission policy itself is tested on the cluster.

use super::group_owners::backed_up;
use super::rig::{App, Group, Rig, throughout, until};
use elasti_fake_api::{Outcome, Verb, millis, seconds};
use elasti_watch::{CacheBudget, Scope, Watches};
use serde_json::{Value, json};
use tokio::time::sleep;

const POLICY_KINDS: [&str; 2] = [
    "validatingadmissionpolicies",
    "validatingadmissionpolicybindings",
];

fn template(image: &str) -> Value {
    let container =
        json!({"name": "app", "image": image, "ports": [{"name": "http", "containerPort": 8080}]});
    json!({"template": {"spec": {"containers": [container]}}})
}

/// Puts a new policy in place, and replaces the operator with one that runs templates.
async fn enable(rig: &mut Rig) {
    for kind in POLICY_KINDS {
        rig.api.within("").put(kind, "templates", json!({}));
    }
    rig.config.template_policy = Some("templates".into());
    rig.restart().await;
    sleep(seconds(10)).await;
}

fn remove_policy(rig: &Rig) {
    rig.api.within("").delete(POLICY_KINDS[1], "templates");
}

fn create(rig: &Rig, name: &str) -> App {
    let app = rig.app(name).idle().spec(template("one"));
    app.create_elasti_service();
    app
}

fn image(rig: &Rig, name: &str) -> Value {
    rig.api.get("deployments", name)["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

async fn asleep(rig: &Rig, name: &str) -> App {
    let app = create(rig, name);
    app.sleeps().await;
    app
}

#[tokio::test(start_paused = true)]
async fn one_object_makes_both_and_a_change_is_applied_without_a_wake() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = create(rig, "web");
        app.reaches("Awake").await;
        let uid = rig.api.get("elastiservices", "web")["metadata"]["uid"].take();
        for kind in ["deployments", "services"] {
            assert_eq!(
                rig.api.get(kind, "web")["metadata"]["ownerReferences"][0]["uid"],
                uid
            );
        }
        app.sleeps().await;
        assert_eq!(app.status()["conditions"].as_array().unwrap().len(), 2);
        assert_eq!(app.events("TargetNotFound"), [""; 0]);

        app.edit(template("two"));
        until("the new image", || image(rig, "web") == "two").await;
        app.edit(json!({"otherServices": ["admin"]}));
        throughout(seconds(100), "it sleeps", || app.replicas() == 0).await;
        app.edit(json!({"otherServices": null}));
        app.sleeps().await;
        sleep(seconds(200)).await;
        rig.take_writes();
        sleep(seconds(400)).await;
        assert_eq!(rig.take_writes(), [""; 0]);
        app.call().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_put_right_but_replicas_and_a_restart_are_kept() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = create(rig, "web").spec(json!({"triggers": null}));
        app.create_elasti_service();
        app.reaches("Awake").await;
        let restart = json!({"kubectl.kubernetes.io/restartedAt": "now"});
        let pod = json!({"metadata": {"annotations": restart}, "spec": {"containers": [{"image": "other"}], "hostPID": true}});
        let spec = json!({"replicas": 3, "minReadySeconds": 1, "template": pod});
        rig.api.patch("deployments", "web", json!({"spec": spec}));
        rig.api.patch("services", "web", json!({"spec": {"type": "NodePort"}}));

        until("the image", || image(rig, "web") == "one").await;
        until("the type", || rig.api.get("services", "web")["spec"]["type"].is_null()).await;
        let spec = rig.api.get("deployments", "web")["spec"].take();
        assert_eq!([&spec["replicas"], &spec["minReadySeconds"]], [3, 1]);
        assert_eq!(spec["template"]["metadata"]["annotations"], restart);
        assert!(spec["template"]["spec"]["hostPID"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn what_is_deleted_during_a_sleep_comes_back_asleep_and_callers_stay_held() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = asleep(rig, "web").await;
        let slow = rig
            .api
            .intercept(Verb::Create, "deployments", Outcome::Delay(seconds(5)));
        rig.api.delete("deployments", "web");
        throughout(seconds(20), "it has its slices", || {
            !app.slices().is_empty()
        })
        .await;
        drop(slow);
        assert_eq!(app.replicas(), 0);

        rig.api.delete("services", "web");
        let took = until("the Service", || rig.api.get("services", "web").is_object()).await;
        assert!(took <= seconds(2));
        app.sleeps().await;
        app.call().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_object_of_someone_elses_is_never_changed() {
    Rig::run(async |rig| {
        enable(rig).await;
        rig.app("web").create_workload(0);
        rig.app("api").create_service();
        sleep(seconds(1)).await;
        let [web, api] = ["web", "api"].map(|name| create(rig, name));
        web.says("Ready", "NameTaken", "Deployment web").await;
        api.says("Ready", "NameTaken", "Service api").await;
        rig.restart().await;
        sleep(seconds(200)).await;
        let mut writes = rig.take_writes();
        writes.retain(|write| {
            !["status", "events", "leases"]
                .iter()
                .any(|own| write.contains(own))
        });
        assert_eq!(writes, [""; 0]);

        rig.api.delete("deployments", "web");
        web.sleeps().await;

        // What was put to sleep before it had a template is handed back awake.
        let old = rig.app("old").idle().asleep().await;
        old.edit(template("one"));
        old.goes_direct().await;
        old.says("Ready", "NameTaken", "Deployment old").await;
        assert!(image(rig, "old").is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_template_leaves_what_runs_and_is_tried_again() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = asleep(rig, "web").await;
        let refusal = rig
            .api
            .intercept(Verb::Update, "deployments", Outcome::Refuse(422));
        app.edit(template("two"));
        app.says("Ready", "TemplateRefused", "rejected our request")
            .await;
        app.call().await;
        app.sleeps().await;
        drop(refusal);
        until("the new image", || image(rig, "web") == "two").await;

        let portless = json!({"template": {"spec": {"containers": [{"image": "three"}]}}});
        let huge = json!({"template": {"metadata": {"annotations": {"a": "x".repeat(130 << 10)}}}});
        for (change, words) in [(portless, "no container has a port"), (huge, "128 KiB")] {
            app.edit(change);
            app.says("Ready", "TemplateRefused", words).await;
        }
        assert!(image(rig, "web") == "two" && app.is("Asleep"));
        app.edit(json!({"scaleTargetRef": {"kind": "StatefulSet"}}));
        app.says("Ready", "InvalidSpec", "makes a Deployment").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn without_the_template_both_objects_stay_and_with_it_a_deletion_wakes_nothing() {
    Rig::run(async |rig| {
        enable(rig).await;
        let (kept, gone) = tokio::join!(asleep(rig, "kept"), asleep(rig, "gone"));
        rig.stop().await;
        kept.edit(json!({"template": null}));
        for name in ["kept", "gone"] {
            rig.api.delete("elastiservices", name);
        }
        rig.restart().await;
        until("both to go", || rig.api.list("elastiservices").is_empty()).await;

        assert_eq!([kept.replicas(), gone.replicas()], [1, 0]);
        assert!(gone.slices().is_empty());
        for kind in ["deployments", "services"] {
            let owners = |name| rig.api.get(kind, name)["metadata"]["ownerReferences"].take();
            assert!(owners("kept").is_null() && owners("gone").is_array());
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_spec_that_cannot_be_read_keeps_its_objects() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = asleep(rig, "web").await;
        app.edit(json!({"needs": "not a list"}));
        app.says("Ready", "InvalidSpec", "cannot be read").await;
        sleep(seconds(100)).await;
        assert!(app.status()["hasTemplate"] == true && app.is("Awake"));
        app.edit(json!({"needs": null}));
        app.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn new_names_replace_the_former_objects() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = create(rig, "web");
        app.reaches("Awake").await;
        app.edit(json!({"service": "site", "scaleTargetRef": {"name": "site"}}));
        until("the former objects to go", || {
            rig.api.get("services", "web").is_null()
        })
        .await;
        assert_eq!(app.status()["managed"]["service"], "site");
        for kind in ["deployments", "services"] {
            assert!(rig.api.get(kind, "web").is_null() && rig.api.get(kind, "site").is_object());
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_template_that_the_policy_has_not_seen_is_not_run_until_it_is_changed() {
    Rig::run(async |rig| {
        let early = create(rig, "early");
        early
            .says("Ready", "TemplatesDisabled", "templates.enabled")
            .await;
        let plain = rig.app("plain");
        plain.create_elasti_service();
        enable(rig).await;
        early
            .says("Ready", "TemplateNotAdmitted", "stored before")
            .await;
        // The policy lets anyone make this change, and a new leader must not forget.
        early.edit(json!({"cooldownPeriod": 30, "otherServices": ["admin"]}));
        plain.edit(template("one"));
        rig.restart().await;
        sleep(seconds(100)).await;
        assert!(image(rig, "early").is_null() && image(rig, "plain") == "one");
        early.edit(template("two"));
        until("its Deployment", || image(rig, "early") == "two").await;

        remove_policy(rig);
        early.edit(template("three"));
        early
            .says(
                "Ready",
                "TemplateNotAdmitted",
                "policy for templates is missing",
            )
            .await;
        rig.api
            .within("")
            .put(POLICY_KINDS[1], "templates", json!({}));
        early
            .says("Ready", "TemplateNotAdmitted", "stored before")
            .await;
        assert_eq!(image(rig, "early"), "two");

        // What the former policy admitted is still looked after.
        rig.api.delete("deployments", "plain");
        until("its Deployment", || image(rig, "plain") == "one").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_clearly_younger_than_the_policy_has_passed_through_it() {
    Rig::run(async |rig| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment"});
        for (name, created) in [("young", "00:00:06"), ("doubtful", "00:00:05")] {
            let mut object = json!({"metadata": {"creationTimestamp": format!("2026-01-01T{created}Z")}, "spec": template("one")});
            object["spec"]["scaleTargetRef"] = target.clone();
            object["spec"]["scaleTargetRef"]["name"] = name.into();
            rig.api.put("elastiservices", name, object);
        }
        enable(rig).await;
        assert!(image(rig, "young") == "one" && image(rig, "doubtful").is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_paused_object_is_left_as_it_is_edited() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = asleep(rig, "web").await;
        app.annotate("mode", "Paused");
        app.edit(template("two"));
        throughout(seconds(100), "it is left", || image(rig, "web") == "one").await;
        app.annotate("mode", Value::Null);
        until("the new image", || image(rig, "web") == "two").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_group_keeps_a_templates_workload_as_a_member() {
    Rig::run(async |rig| {
        enable(rig).await;
        let api = create(rig, "api");
        api.edit(json!({"triggers": [{"type": "dependents"}]}));
        let web = rig.app("web").deployed();
        let group = Group::create(&rig.api, "all", json!({}));
        api.sleeps().await;
        assert_eq!(group.member("api")["elastiService"], "api");
        web.call().await;
        assert_eq!(api.replicas(), 1);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn no_watch_keeps_a_template() {
    Rig::run(async |rig| {
        let scope = Scope {
            client: rig.api.client(),
            namespaces: Vec::new(),
            cache: CacheBudget::unlimited(),
        };
        create(rig, "web").edit(template("secret-image"));
        for watches in [Watches::start(&scope), Watches::start_for_routing(&scope)] {
            sleep(millis(100)).await;
            let (_, object) = &watches.elasti_services.all()[0];
            assert!(object.has_template() && !format!("{object:?}").contains("secret-image"));
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_former_deployment_serves_until_the_new_one_is_ready() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = create(rig, "web");
        app.reaches("Awake").await;
        let ready = json!({"status": {"readyReplicas": 1}});
        rig.api.patch("deployments", "web", ready.clone());
        let leads_to = |name: &str| {
            rig.api.get("services", "web")["spec"]["selector"]["elasti.truefoundry.com/workload"]
                == name
        };
        let former_exists = || rig.api.get("deployments", "web").is_object();

        app.edit(json!({"scaleTargetRef": {"name": "site"}}));
        app.says("Ready", "Starting", "the former Deployment").await;
        throughout(seconds(200), "the former one serves", || {
            leads_to("web") && former_exists()
        })
        .await;
        assert_eq!(rig.api.get("deployments", "site")["spec"]["replicas"], 1);

        rig.api.patch("deployments", "site", ready);
        until("the switch", || leads_to("site")).await;
        assert!(until("the former one to go", || !former_exists()).await >= seconds(4));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn objects_that_a_release_has_untied_are_tied_again() {
    Rig::run(async |rig| {
        enable(rig).await;
        let app = asleep(rig, "web").await;
        rig.stop().await;
        for kind in ["deployments", "services"] {
            rig.api
                .patch(kind, "web", json!({"metadata": {"ownerReferences": null}}));
        }
        rig.restart().await;
        for kind in ["deployments", "services"] {
            until("its owner", || {
                rig.api.get(kind, "web")["metadata"]["ownerReferences"].is_array()
            })
            .await;
        }
        app.call().await;
        app.says("Ready", "Managed", "").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn objects_from_a_backup_are_its_own_again() {
    Rig::run(async |rig| {
        enable(rig).await;
        let web = asleep(rig, "web").await;
        rig.stop().await;
        let kinds = ["deployments", "services", "elastiservices"];
        let backup = kinds.map(|kind| backed_up(rig.api.get(kind, "web")));
        rig.api.patch(
            "elastiservices",
            "web",
            json!({"metadata": {"finalizers": null}}),
        );
        for (kind, object) in kinds.into_iter().zip(backup) {
            rig.api.delete(kind, "web");
            rig.api.put(kind, "web", object);
        }
        rig.api.patch(
            "elastiservices",
            "web",
            json!({"metadata": {"creationTimestamp": format!("{:.0}", rig.wall_clock())}}),
        );
        rig.restart().await;
        web.says("Ready", "Managed", "").await;
        let uid = rig.api.get("elastiservices", "web")["metadata"]["uid"].take();
        assert_eq!(
            rig.api.get("deployments", "web")["metadata"]["ownerReferences"][0]["uid"],
            uid
        );
    })
    .await;
}
