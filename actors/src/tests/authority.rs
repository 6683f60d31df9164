//! Nothing that a tenant can write is taken for our own word, or gains them a credential.

use super::rig::{App, Rig, throughout, trigger, until};
use elasti_crds::ledger;
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::{Value, json};
use tokio::time::sleep;

fn port(app: &App) -> u16 {
    app.status()["ports"][0]["resolverPort"].as_u64().unwrap() as u16
}

/// The name of the ElastiService that the ledger grants a port to.
fn grantee(rig: &Rig, port: u16) -> Option<String> {
    let page = rig
        .api
        .within("elasti")
        .get("leases", &ledger::page_of(port));
    let mut annotations = page["metadata"]["annotations"].as_object()?.iter();
    annotations.find_map(|(name, value)| {
        let (granted, entry) = ledger::Entry::from_annotation(name, value.as_str()?)?;
        (granted == port).then(|| entry.name.into())
    })
}

fn write_port(rig: &Rig, name: &str, port: u16) {
    let spec = rig.api.get("elastiservices", name)["spec"].take();
    let managed = json!({"service": name, "scaleTargetRef": spec["scaleTargetRef"]});
    let ports = json!([{"name": "http", "port": 80, "resolverPort": port}]);
    let status = json!({"phase": "Asleep", "managed": managed, "ports": ports});
    rig.api
        .patch("elastiservices", name, json!({"status": status}));
}

#[tokio::test(start_paused = true)]
async fn a_port_written_into_a_status_while_no_operator_runs_is_not_granted() {
    Rig::run(async |rig| {
        let (older, web) = (
            rig.app("a-thief").asleep().await,
            rig.app("web").asleep().await,
        );
        let before = [port(&older), port(&web)];
        rig.stop().await;
        write_port(rig, "a-thief", port(&web));
        let newcomer = rig.app("newcomer").create(0);
        write_port(rig, "newcomer", 20_000);

        rig.restart().await;
        newcomer.sleeps().await;
        assert_eq!([port(&older), port(&web)], before);
        assert_eq!(grantee(rig, port(&web)).unwrap(), "web");
        assert_eq!(grantee(rig, port(&newcomer)).unwrap(), "newcomer");
        assert_eq!(grantee(rig, 20_000), None);

        rig.api.delete("elastiservices", "web");
        sleep(seconds(60)).await;
        until("its grant to go", || grantee(rig, before[1]).is_none()).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_grants_of_0_2_0_are_imported_before_the_ledger_is_declared_complete() {
    Rig::run(async |rig| {
        let home = rig.api.within("elasti");
        let is_complete = || home.get("leases", ledger::HEAD)["metadata"]["labels"].is_object();
        rig.stop().await;
        let cursor = json!({"metadata": {"annotations": {ledger::NEXT_PORT: "22000"}}});
        home.put("leases", ledger::HEAD, cursor);
        let app = rig.app("web").create(0);
        write_port(rig, "web", 20_000);
        let refusal = rig
            .api
            .intercept(Verb::Patch, "leases", Outcome::Refuse(500));
        rig.restart().await;
        app.sleeps().await;

        drop(refusal);
        rig.api.take_calls();
        until("the ledger to be complete", is_complete).await;
        let mut calls = rig.api.take_calls().into_iter();
        assert_eq!(
            calls.rfind(|call| call.plural == "leases").unwrap().name,
            ledger::HEAD
        );
        assert_eq!(
            (port(&app), grantee(rig, 20_000).unwrap().as_str()),
            (20_000, "web")
        );
        assert_eq!(port(&rig.app("new").asleep().await), 22_000);
    })
    .await;
}

fn delete_ledger(rig: &Rig) {
    let home = rig.api.within("elasti");
    for lease in home.list("leases") {
        home.delete("leases", lease["metadata"]["name"].as_str().unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_ledger_that_is_deleted_under_a_leader_is_put_back_at_once() {
    Rig::run(async |rig| {
        rig.app("web").asleep().await;
        let ledger = || {
            let leases = rig.api.within("elasti").list("leases");
            Vec::from_iter(
                leases
                    .iter()
                    .map(|lease| lease["metadata"]["annotations"].clone()),
            )
        };
        let before = ledger();

        delete_ledger(rig);
        assert!(until("the same ledger", || ledger() == before).await < seconds(1));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_finds_no_ledger_believes_no_status_and_reuses_none_of_their_ports() {
    Rig::run(async |rig| {
        let (web, thief) = (
            rig.app("web").asleep().await,
            rig.app("a-thief").asleep().await,
        );
        let former = [port(&web), 20_000];
        rig.stop().await;
        delete_ledger(rig);
        write_port(rig, "a-thief", 20_000);

        rig.restart().await;
        sleep(seconds(5)).await;
        for app in [&web, &thief] {
            assert!(!former.contains(&port(app)));
            assert_eq!(grantee(rig, port(app)).unwrap(), app.name);
            assert_eq!(app.slices()[0]["ports"][0]["port"], port(app));
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn each_leader_shows_the_resolvers_a_new_token_and_stores_only_its_digest() {
    Rig::run(async |rig| {
        let mut tokens = Vec::new();
        for _ in 0..2 {
            rig.restart().await;
            let token = rig.network.authorization.borrow().replace("Bearer ", "");
            let head = rig.api.within("elasti").get("leases", ledger::HEAD);
            assert_eq!(
                head["metadata"]["annotations"][ledger::LEADER_TOKEN],
                ledger::token_digest(&token)
            );
            assert!(!head.to_string().contains(&token) && !tokens.contains(&token));
            tokens.push(token);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_gives_the_resolvers_some_time_to_learn_its_token() {
    Rig::run(async |rig| {
        let app = rig.app("web").idle().asleep().await;
        let conditions = rig.network.conditions.clone();
        sleep(seconds(60)).await;
        rig.take_writes();

        conditions.send_modify(|it| it.token_is_unknown = true);
        rig.restart().await;
        sleep(seconds(2)).await;
        conditions.send_modify(|it| it.token_is_unknown = false);
        sleep(seconds(60)).await;
        assert_eq!(rig.take_writes(), ["Patch leases"]);

        conditions.send_modify(|it| it.token_is_unknown = true);
        rig.restart().await;
        until("a lasting refusal to be reported", || {
            app.status()["conditions"]
                .to_string()
                .contains("NoResolver")
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn an_api_version_that_is_a_path_reaches_no_url() {
    Rig::run(async |rig| {
        rig.api.take_calls();
        let app = rig
            .app("web")
            .spec(json!({"scaleTargetRef": {"apiVersion": "/v1/secrets"}}))
            .create(1);
        app.says("Ready", "TargetNotFound", "correct spec.scaleTargetRef")
            .await;
        let calls = rig.api.take_calls();
        assert!(
            !format!(
                "{:?}",
                calls
                    .iter()
                    .filter(|call| !call.is_write())
                    .collect::<Vec<_>>()
            )
            .contains("secrets")
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_trigger_that_names_another_host_in_a_header_gets_no_credential() {
    Rig::run(async |rig| {
        for (name, header) in [("plain", "X-Scope-OrgID"), ("rerouted", "Host")] {
            let mut spec = trigger("vector(1)");
            spec["triggers"][0]["metadata"]["headers"] = json!({header: "tenant.example"});
            rig.app(name)
                .spec(spec)
                .create(1)
                .says("Asleep", "TriggerBusy", "")
                .await;
        }
        let queries = rig.network.queries.take();
        let has = |header| {
            queries
                .iter()
                .map(move |query| query.headers().contains_key(header))
        };
        assert!(has("host").any(|has| has) && has("authorization").any(|has| has));
        assert!(
            has("host")
                .zip(has("authorization"))
                .all(|(host, credential)| host != credential)
        );
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_latency_autoscaler_probes_no_address_that_only_a_slice_vouches_for() {
    Rig::run(async |rig| {
        let latency = json!({"path": "/work", "scaleUpAbove": "300ms", "scaleDownBelow": "50ms", "maxReplicas": 3});
        rig.network.conditions.send_modify(|conditions| conditions.latency = seconds(1));
        let _not_its_pods = rig.api.intercept(Verb::Get, "pods", Outcome::Refuse(404));
        let spec: Value = json!({"autoscaler": {"type": "latency", "latency": latency}});
        let app = rig.app("web").spec(spec).awake().await;
        sleep(seconds(30)).await;
        app.says("Ready", "LatencyUnknown", "no pod of the Service has").await;
        throughout(seconds(60), "it is not scaled", || app.replicas() == 1).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_tenants_server_is_called_only_where_no_policy_could_keep_their_pods_from_it() {
    Rig::run(async |rig| {
        let spec = json!({"selector": {"app": "prometheus"}, "clusterIPs": ["10.96.0.9"], "ports": [{"name": "http", "port": 80}]});
        for namespace in ["monitoring", "victim"] {
            rig.api.within(namespace).put("services", "prometheus", json!({"spec": spec}));
        }
        let own = rig.app("own").awake().await;
        let app = rig.app("web").awake().await;
        let is_called = async |server: &str| {
            let mut spec = trigger("vector(1)");
            spec["triggers"][0]["metadata"]["serverAddress"] = server.into();
            app.edit(spec);
            sleep(seconds(35)).await;
            rig.network.queries.take();
            sleep(seconds(35)).await;
            let host = rig.network.queries.take().first().map(|query| query.url().host_str().unwrap().to_owned());
            assert_eq!(app.status()["triggers"][0]["reason"] == "ServerNotAllowed", host.is_none(), "{server}");
            host
        };
        let elsewhere = ["prometheus.victim", "10.96.0.9", "example.test", "prometheus.monitoring.svc.example.test"];
        for server in elsewhere {
            assert!(is_called(server).await.is_some(), "{server}");
        }

        let deny = |type_| json!({"spec": {"podSelector": {}, "policyTypes": [type_]}});
        rig.api.within("victim").put("networkpolicies", "deny", deny("Ingress"));
        for server in elsewhere {
            assert_eq!(is_called(server).await, None, "{server}");
        }
        app.says("Ready", "TriggerUnknown", "prometheusTriggerAllowedServerAddresses").await;
        assert!(is_called("prometheus.monitoring.svc.cluster.local").await.is_some());
        assert_eq!(is_called("own.shop").await, own.pod_address().map(|address| address.to_string()));

        rig.api.put("networkpolicies", "deny", deny("Egress"));
        assert_eq!(is_called("prometheus.monitoring").await, None);
        assert!(is_called("prometheus.test:9090").await.is_some(), "the administrator has named it");
    })
    .await;
}
