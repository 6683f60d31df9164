//! Dozing, at a cooldown of a minute unless a test says otherwise.

use super::{
    connections::{MONITOR, set_calls, watched},
    recipes::add_database,
    rig::{App, Call, Group, Job, Rig, throughout, until},
};
use elasti_fake_api::{Outcome, Verb, millis, seconds};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

const RECORD: &str = "elasti.truefoundry.com/former-requests";
pub(super) const FULL: [&str; 2] = ["500m", "1024Mi"];
pub(super) const SMALL: [&str; 2] = ["5m", "141Mi"];
pub(super) const SMALL_CPU: [&str; 2] = ["5m", FULL[1]];

/// Gives an app's pods [`FULL`] requests, and any other `changes` of their one container.
pub(super) fn sized(app: App, changes: Value) -> App {
    let mut container =
        json!({"name": "app", "resources": {"requests": {"cpu": FULL[0], "memory": FULL[1]}}});
    json_patch::merge(&mut container, &changes);
    app.workload(json!({"pod": {"spec": {"containers": [container]}}}))
}

/// It dozes after 20 s, and sleeps after an hour.
pub(super) fn dozy(rig: &Rig, name: &str) -> App {
    sized(watched(rig, name, Value::Null), json!({}))
        .spec(json!({"cooldownPeriod": "1h", "sleep": {"dozeAfter": "20s"}}))
}

pub(super) async fn start_agent(rig: &mut Rig) {
    rig.network.agent.borrow_mut().mebibytes = 100;
    rig.start_agent().await;
}

pub(super) fn pod(rig: &Rig, app: &App) -> Value {
    let mut pods = rig.api.list("pods").into_iter();
    let pod = pods.find(|pod| pod["metadata"]["labels"]["app"] == *app.name);
    pod.as_deref().cloned().unwrap_or_default()
}

pub(super) fn has(rig: &Rig, app: &App, [cpu, memory]: [&str; 2]) -> bool {
    pod(rig, app)["spec"]["containers"][0]["resources"]["requests"]
        == json!({"cpu": cpu, "memory": memory})
}

pub(super) async fn gets(rig: &Rig, app: &App, size: [&str; 2]) -> std::time::Duration {
    until(&format!("{} to request {size:?}", app.name), || {
        has(rig, app, size)
    })
    .await
}

pub(super) fn patch_pod(rig: &Rig, app: &App, patch: Value) {
    rig.api.patch(
        "pods",
        pod(rig, app)["metadata"]["name"].as_str().unwrap(),
        patch,
    );
}

/// A request from outside, which the agent reports at once.
pub(super) fn call(rig: &Rig, app: &App) {
    set_calls(rig, &app.name, &[Call::Request(MONITOR, Instant::now())]);
    rig.network.agent.borrow_mut().ring();
}

fn has_record(rig: &Rig, name: &str) -> bool {
    rig.api.get("elastiservices", name)["metadata"]["annotations"][RECORD].is_string()
}

#[tokio::test(start_paused = true)]
async fn a_workload_dozes_between_uses_and_sleeps_after_its_cooldown() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let web = dozy(rig, "web").create(1);
        gets(rig, &web, SMALL).await;
        web.says("Asleep", "Cooldown", "its pods doze").await;
        let given_back = json!({"millicores": 495, "mebibytes": 883, "gpus": 0});
        until("the saving", || {
            web.status()["dozeSavings"]["sleep"]["requests"] == given_back
        })
        .await;
        assert!(web.is("Dozing") && web.status()["mode"] == "serve" && web.slices().is_empty());

        sleep(seconds(63)).await;
        call(rig, &web);
        assert!(gets(rig, &web, FULL).await < seconds(1));
        web.reaches("Awake").await;
        until("the record to go", || !has_record(rig, "web")).await;
        assert!(web.status()["dozeSavings"]["seconds"].as_i64() >= Some(63));
        assert!(
            rig.metrics()
                .contains("elasti_dozing_seconds_total{crd_name=\"shop/web\"} 6")
        );
        assert!(gets(rig, &web, SMALL).await > seconds(15));

        // Memory follows its peak up, and never down.
        rig.network.agent.borrow_mut().mebibytes = 200;
        gets(rig, &web, ["5m", "266Mi"]).await;
        rig.network.agent.borrow_mut().mebibytes = 50;
        sleep(seconds(60)).await;
        rig.take_writes();
        sleep(seconds(1200)).await;
        rig.restart().await;
        sleep(seconds(1200)).await;
        let writes = rig.take_writes();
        assert!(
            writes.iter().all(|write| write.ends_with("leases")),
            "{writes:?}"
        );

        sleep(seconds(2300)).await;
        web.sleeps().await;
        until("the record to go", || !has_record(rig, "web")).await;
        assert_eq!(rig.api.count(Verb::Patch, "pods/resize"), 0);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn by_default_only_what_cannot_sleep_dozes() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let app = |name| sized(watched(rig, name, Value::Null), json!({}));
        let [plain, tab, working] = ["plain", "tab", "working"].map(|name| app(name).create(1));
        let kept = app("kept")
            .spec(json!({"sleep": {"depth": "Doze"}}))
            .create(1);
        let stalled = app("stalled").create(1);
        rig.api.patch(
            "deployments",
            "stalled",
            json!({"status": {"replicas": 2, "updatedReplicas": 1, "observedGeneration": 1}}),
        );
        set_calls(rig, "tab", &[Call::Stream(MONITOR, Instant::now())]);
        rig.network
            .agent
            .borrow_mut()
            .jobs
            .insert("working".into(), Job::Until(Instant::now() + seconds(3600)));

        throughout(seconds(55), "none is resized", || {
            rig.api.count(Verb::Patch, "pods/resize") == 0
        })
        .await;
        for (app, reason) in [
            (&tab, "TriggerBusy"),
            (&kept, "KeepsPods"),
            (&stalled, "RolloutUnfinished"),
        ] {
            gets(rig, app, SMALL).await;
            app.says("Asleep", reason, "its pods doze").await;
            app.says("Ready", "Managed", "").await;
        }
        plain.sleeps().await;
        assert!(has(rig, &working, FULL) && plain.status()["dozeSavings"].is_null());
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn whatever_ends_our_care_gives_the_requests_back() {
    let endings: [fn(&Rig, &App); 7] = [
        |rig, _| rig.api.delete("elastiservices", "web"),
        |_, web| web.annotate("mode", "Paused"),
        |_, web| web.annotate("mode", "DryRun"),
        |_, web| web.annotate("awake-until", "2027-01-01T00:00:00Z"),
        |_, web| web.edit(json!({"sleep": null})),
        |_, web| web.edit(json!({"sleep": {"dozeAfter": 0}})),
        |rig, _| rig.api.within("elasti").delete("endpointslices", "agents"),
    ];
    for end in endings {
        for is_restored_from_backup in [false, true] {
            Rig::run(async |rig| {
                start_agent(rig).await;
                let web = dozy(rig, "web").create(1);
                gets(rig, &web, SMALL).await;
                if is_restored_from_backup {
                    rig.stop().await;
                    rig.api
                        .patch("elastiservices", "web", json!({"status": null}));
                }

                end(rig, &web);
                if is_restored_from_backup {
                    rig.restart().await;
                }
                assert!(gets(rig, &web, FULL).await < seconds(35));
                until("the record to go", || !has_record(rig, "web")).await;
            })
            .await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_lowered_until_it_is_recorded_and_a_deletion_waits_for_the_restore() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let web = dozy(rig, "web").awake().await;
        sleep(seconds(1)).await;
        let outage = rig
            .api
            .intercept(Verb::Patch, "elastiservices", Outcome::Refuse(500));
        throughout(seconds(120), "it is at full size", || has(rig, &web, FULL)).await;
        drop(outage);
        gets(rig, &web, SMALL).await;

        // Others have taken the quota that it has freed.
        let quota = rig
            .api
            .intercept(Verb::Patch, "pods/resize", Outcome::Refuse(403));
        rig.api.delete("elastiservices", "web");
        web.says("Ready", "WriteFailed", "give a pod its requests back")
            .await;
        rig.api.take_calls();
        throughout(seconds(120), "the record stays", || has_record(rig, "web")).await;
        assert!(rig.api.take_calls().len() < 150);

        drop(quota);
        gets(rig, &web, FULL).await;
        until("it to go", || web.stored_spec().is_null()).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_evicted_pod_puts_its_workload_to_sleep_unless_that_must_keep_its_pods() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let web = dozy(rig, "web").create(1);
        let kept = dozy(rig, "kept")
            .spec(json!({"sleep": {"depth": "Doze"}}))
            .create(1);
        let deployed = dozy(rig, "deployed").create(1);
        for app in [&web, &kept, &deployed] {
            gets(rig, app, SMALL).await;
        }

        sleep(seconds(5)).await;
        rig.api.patch(
            "deployments",
            "deployed",
            json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}),
        );
        sleep(millis(10)).await;
        for app in [&web, &kept, &deployed] {
            patch_pod(rig, app, json!({"evicted": true}));
        }
        // These are the first probes of its replacement.
        sleep(seconds(1)).await;
        set_calls(rig, "web", &[Call::Request(MONITOR, Instant::now())]);
        sleep(seconds(15)).await;
        assert!(has(rig, &kept, FULL) && has(rig, &deployed, FULL));
        web.sleeps().await;
        assert!(web.events("SuccessToScale")[0].contains("Evicted"));
        for app in [&kept, &deployed] {
            gets(rig, app, SMALL).await;
        }
    })
    .await;
}

fn redis(rig: &Rig) -> App {
    let template = json!({"template": {"spec": {"containers": [{"image": "redis:7"}]}}});
    sized(rig.app("redis"), json!({}))
        .workload(template)
        .deployed()
}

#[tokio::test(start_paused = true)]
async fn a_group_dozes_and_returns_as_one_and_sleeps_when_a_pod_is_evicted() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let [web, api] = ["web", "api"].map(|name| sized(rig.app(name), json!({})).deployed());
        let (worker, redis) = (
            sized(rig.app("worker"), json!({}))
                .without_service()
                .deployed(),
            redis(rig),
        );
        let sizes = [
            (&web, SMALL),
            (&api, SMALL),
            (&worker, SMALL),
            (&redis, SMALL_CPU),
        ];
        let end = Instant::now() + seconds(100);
        rig.network
            .agent
            .borrow_mut()
            .jobs
            .insert("worker".into(), Job::Until(end));
        let group = Group::create(
            &rig.api,
            "all",
            json!({"triggers": null, "cooldownPeriod": "1h", "sleep": {"dozeAfter": 20}}),
        );

        throughout(seconds(119), "none is resized", || {
            rig.api.count(Verb::Patch, "pods/resize") == 0
        })
        .await;
        until("all to doze", || {
            sizes.iter().all(|(app, size)| has(rig, app, *size))
        })
        .await;
        group.reaches("Dozing").await;

        sleep(seconds(33)).await;
        call(rig, &api);
        assert!(
            until("all to return", || sizes
                .iter()
                .all(|(app, _)| has(rig, app, FULL)))
            .await
                < seconds(1)
        );
        group.reaches("Awake").await;

        until("all to doze", || {
            sizes.iter().all(|(app, size)| has(rig, app, *size))
        })
        .await;
        sleep(seconds(5)).await;
        patch_pod(rig, &api, json!({"evicted": true}));

        group.reaches("Asleep").await;
        assert!(has(rig, &redis, SMALL_CPU));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn members_that_cannot_shrink_do_not_keep_their_group_from_dozing() {
    Rig::run(async |rig| {
        add_database(rig).await;
        start_agent(rig).await;
        let rollout = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"});
        let [web, canary, db] = [
            rig.app("web"),
            rig.app("canary").kind("rollouts", rollout),
            rig.app("db"),
        ]
        .map(|app| sized(app, json!({})).deployed());
        rig.api.put("cronjobs", "report", json!({"spec": {}}));
        let talk = ("db".to_owned(), Job::Talking);
        rig.network.agent.borrow_mut().jobs.extend([talk]);
        let group = Group::create(
            &rig.api,
            "all",
            json!({"triggers": null, "cooldownPeriod": "1h", "sleep": {"dozeAfter": 20}}),
        );

        gets(rig, &web, SMALL).await;
        gets(rig, &canary, SMALL).await;
        group.reaches("Dozing").await;
        assert!(has(rig, &db, FULL));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn what_a_group_must_leave_up_dozes_while_the_rest_sleeps() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let (web, redis) = (rig.app("web").deployed(), redis(rig));
        let local = sized(rig.app("local"), json!({}))
            .service(json!({"externalTrafficPolicy": "Local", "type": "NodePort"}))
            .deployed();
        let excluded = sized(rig.app("excluded"), json!({})).deployed();
        rig.api.patch(
            "deployments",
            "excluded",
            json!({"metadata": {"labels": {"elasti.truefoundry.com/exclude": "true"}}}),
        );
        let group = Group::create(&rig.api, "all", json!({"triggers": null}));

        group.reaches("Asleep").await;
        gets(rig, &redis, SMALL_CPU).await;
        gets(rig, &local, SMALL).await;
        redis
            .says("Asleep", "KeepsPods", "an eviction would lose its data")
            .await;
        until("its phase", || group.member("redis")["phase"] == "Dozing").await;
        group.says("Managed", "").await;
        assert!(has(rig, &excluded, FULL));

        // Its own caller wakes nothing else.
        call(rig, &redis);
        gets(rig, &redis, FULL).await;
        gets(rig, &redis, SMALL_CPU).await;
        assert_eq!(web.replicas(), 0);
        web.call().await;
        assert!(has(rig, &redis, FULL) && has(rig, &local, FULL));

        group.patch(json!({"spec": {"mode": "Down"}}));
        gets(rig, &redis, SMALL_CPU).await;
        web.has_replicas(0).await;
        throughout(seconds(120), "both run", || {
            redis.replicas() + local.replicas() == 2
        })
        .await;
        rig.api.delete("elastigroups", "all");
        for name in ["redis.deployment", "local.deployment"] {
            rig.api.delete("elastiservices", name);
        }
        until("both to return", || {
            has(rig, &redis, FULL) && has(rig, &local, FULL)
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_counts_what_a_doze_would_give_back() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let web = dozy(rig, "web")
            .spec(json!({"mode": "DryRun", "cooldownPeriod": 200}))
            .create(1);
        let given_back = json!({"millicores": 495, "mebibytes": 883, "gpus": 0});
        until("the saving", || {
            web.status()["dryRunDoze"]["sleep"]["requests"] == given_back
        })
        .await;
        assert!(
            web.is("Awake")
                && rig
                    .metrics()
                    .contains("elasti_would_doze{crd_name=\"shop/web\"} 1")
        );

        web.says("Asleep", "WouldSleep", "").await;
        assert!(
            web.status()["dryRunDoze"]["sleep"].is_null() && web.status()["dozeSavings"].is_null()
        );
        assert!(rig.api.count(Verb::Patch, "pods/resize") == 0 && !has_record(rig, "web"));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_has_changed_since_its_listing_is_no_failure() {
    Rig::run(async |rig| {
        start_agent(rig).await;
        let web = dozy(rig, "web").awake().await;
        gets(rig, &web, SMALL).await;
        sleep(seconds(30)).await;
        let container =
            json!({"name": "app", "resources": {"requests": {"cpu": "7m", "memory": SMALL[1]}}});
        patch_pod(rig, &web, json!({"spec": {"containers": [container]}}));
        call(rig, &web);
        gets(rig, &web, ["7m", FULL[1]]).await;
        assert!(web.events("WriteFailed").is_empty());
    })
    .await;
}
