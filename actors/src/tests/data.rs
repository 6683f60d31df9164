//! Workloads whose sleep would lose data.

use super::rig::{App, Group, Rig, throughout, until};
use elasti_fake_api::seconds;
use serde_json::{Value, json};

fn discard_data(value: impl Into<Value>) -> Value {
    json!({"sleep": {"discardData": value.into()}})
}

fn postgres_on_an_empty_dir() -> Value {
    let mount = json!({"name": "data", "mountPath": "/var/lib/postgresql/data"});
    let container = json!({"image": "postgres:16", "volumeMounts": [mount]});
    json!({"template": {"spec": {"containers": [container], "volumes": [{"name": "data", "emptyDir": {}}]}}})
}

fn deleting_its_claims(rig: &Rig) -> App {
    let spec = json!({"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    rig.app("db")
        .kind("statefulsets", json!({"kind": "StatefulSet"}))
        .workload(spec)
}

async fn stays_up(app: &App) {
    throughout(seconds(200), "it stays up", || app.replicas() == 1).await;
}

#[tokio::test(start_paused = true)]
async fn nothing_but_discard_data_lets_a_sleep_delete_claims() {
    Rig::run(async |rig| {
        let db = deleting_its_claims(rig).idle().awake().await;
        db.says(
            "Ready",
            "DataAtRisk",
            "StatefulSet db has whenScaled: Delete",
        )
        .await;
        let now = rig.wall_clock().to_string();
        db.annotate("sleep-asked", now.as_str());
        db.annotate("sleep-forced", now);
        stays_up(&db).await;
        db.annotate("mode", "Down");
        stays_up(&db).await;
        db.annotate("mode", Value::Null);

        db.edit(discard_data(true));
        db.sleeps().await;
        assert_eq!(db.status()["conditions"].as_array().unwrap().len(), 2);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_written_elasti_service_stops_a_store_with_a_warning_unless_told_not_to() {
    Rig::run(async |rig| {
        let db = rig.app("db").workload(postgres_on_an_empty_dir()).idle();
        let db = db.spec(discard_data(false)).awake().await;
        db.says("Ready", "DataAtRisk", "Deployment db looks like PostgreSQL")
            .await;
        stays_up(&db).await;

        db.edit(discard_data(Value::Null));
        db.sleeps().await;
        db.says("Warning", "CheckSpec", "a sleep empties it").await;
        db.says("Ready", "Managed", "").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_group_keeps_its_stores_up_and_names_them_until_their_owner_consents() {
    Rig::run(async |rig| {
        let web = rig.app("web").deployed();
        let pg = rig
            .app("pg")
            .workload(postgres_on_an_empty_dir())
            .deployed();
        let redis_port = json!({"ports": [{"name": "tcp", "port": 6379}]});
        let cache = rig.app("cache").service(redis_port).deployed();
        let db = deleting_its_claims(rig).deployed();
        let group = Group::create(&rig.api, "all", json!({}));

        web.sleeps().await;
        for (app, words) in [(&pg, "PostgreSQL"), (&cache, "Redis"), (&db, "whenScaled")] {
            group.leaves_out(&app.name, words).await;
            stays_up(app).await;
        }

        let consent = json!({"metadata": {"labels": {"elasti.truefoundry.com/exclude": "false"}}});
        rig.api.patch("statefulsets", "db", consent);
        db.sleeps().await;
        stays_up(&pg).await;

        group.patch(json!({"spec": discard_data(true)}));
        tokio::join!(pg.sleeps(), cache.sleeps());
        assert_eq!(pg.status()["conditions"].as_array().unwrap().len(), 2);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_member_that_becomes_a_store_is_not_stopped_although_its_group_lags() {
    Rig::run(async |rig| {
        let web = rig.app("web").deployed();
        let group = Group::create(&rig.api, "lagging", json!({}));
        group.reaches("Awake").await;
        crate::test_hooks::set_faulty(&["lagging"]);
        rig.api.patch(
            "deployments",
            "web",
            json!({"spec": postgres_on_an_empty_dir()}),
        );
        stays_up(&web).await;

        crate::test_hooks::set_faulty(&[]);
        until("it to be left out", || web.stored_spec().is_null()).await;
    })
    .await;
}
