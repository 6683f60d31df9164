//! Nothing that a tenant can write is taken for the operator's word, or Kubernetes'.

use super::{
    rig::{LOOPBACK, Rig, unused_port},
    wire::{GET, OK, Pod, settle, skip},
};
use elasti_crds::ledger::{self, Entry};
use elasti_fake_api::{Outcome, Verb};
use serde_json::{Value, json};
use tokio::net::TcpStream;

fn put_lease(rig: &Rig, name: &str, annotations: Value) {
    let metadata = json!({"labels": {ledger::LABEL: "true"}, "annotations": annotations});
    rig.api
        .within("elasti")
        .put("leases", name, json!({"metadata": metadata}));
}

fn grant(rig: &Rig, name: &str, resolver_port: u16) {
    let uid = rig.api.get("elastiservices", name)["metadata"]["uid"].take();
    let entry = Entry {
        namespace: "shop".into(),
        name: name.into(),
        uid: uid.as_str().unwrap().into(),
        service: name.into(),
        port_name: "http".into(),
        port: 80,
    };
    let (annotation, value) = entry.to_annotation(resolver_port);
    put_lease(
        rig,
        &ledger::page_of(resolver_port),
        json!({annotation: value}),
    );
}

#[tokio::test]
async fn a_port_in_a_status_is_listened_on_only_while_the_ledger_grants_it_to_that_object() {
    Rig::run(async |rig| {
        put_lease(&rig, ledger::HEAD, json!({}));
        settle().await;
        let port = unused_port();
        let (thief, web) = (
            rig.record("thief", "http", port),
            rig.record("web", "http", port),
        );
        settle().await;
        assert!(TcpStream::connect((LOOPBACK, port)).await.is_err());

        grant(&rig, "web", port);
        web.reports(|report| report.ports == [port]).await;
        assert!(thief.report().ports.is_empty());

        put_lease(&rig, &ledger::page_of(port), json!({}));
        web.reports(|report| report.ports.is_empty()).await;
    })
    .await;
}

#[tokio::test]
async fn under_an_operator_of_0_2_0_statuses_are_believed_and_its_successor_loses_no_caller() {
    Rig::run(async |rig| {
        let (web, forged) = (
            rig.asleep("web", "http").await,
            rig.asleep("forged", "http").await,
        );
        let mut caller = web.call(GET).await;
        grant(&rig, "web", web.resolver_port);
        put_lease(&rig, ledger::HEAD, json!({}));
        forged.reports(|report| report.ports.is_empty()).await;
        assert_eq!(web.report().ports, [web.resolver_port]);
        web.start_pod().await.answer_get().await;
        caller.expect(OK).await;

        // This is how the cursor looks once 0.2.0 has led again, and granted a port.
        rig.api
            .within("elasti")
            .put("leases", ledger::HEAD, json!({}));
        rig.asleep("later", "http").await;
    })
    .await;
}

#[tokio::test]
async fn the_state_stream_is_for_the_leaders_token_and_for_the_operators_pods() {
    Rig::run(async |rig| {
        let (operator, stranger) = ([10, 0, 0, 1].into(), [10, 0, 0, 2].into());
        let labels = json!({
            "kubernetes.io/service-name": "operators",
            "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
        });
        for (namespace, address) in [("elasti", operator), ("shop", stranger)] {
            let slice =
                json!({"metadata": {"labels": labels}, "endpoints": [{"addresses": [address]}]});
            rig.api
                .within(namespace)
                .put("endpointslices", "operators", slice);
        }
        let digest = ledger::token_digest("secret");
        put_lease(&rig, ledger::HEAD, json!({ledger::LEADER_TOKEN: digest}));
        settle().await;

        assert!(rig.reporter.is_operator(operator, None));
        assert!(rig.reporter.is_operator(stranger, Some("secret")));
        for token in [None, Some(""), Some(digest.as_str())] {
            assert!(!rig.reporter.is_operator(stranger, token), "{token:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn an_address_that_no_running_pod_of_the_service_has_is_never_dialled_or_probed() {
    Rig::run(async |rig| {
        let (web, victim) = (rig.asleep("web", "http").await, Pod::listen().await);
        rig.api.patch("services", "web", json!({"spec": {"selector": {"app": "web"}}}));
        let (port, name) = (victim.port(), format!("pod-{}", victim.port()));
        let probes = json!([{"protocol": "tcp", "port": port, "timeoutSeconds": 1}]);
        let wake = json!({"pods": [{"uid": port.to_string(), "probes": probes}]});
        web.patch(json!({"status": {"phase": "Settling", "wake": wake}})).await;
        let mut caller = web.call(GET).await;

        let genuine = json!({"metadata": {"uid": port.to_string(), "labels": {"app": "web"}}, "status": {"podIPs": [{"ip": LOOPBACK}]}});
        rig.api.within("other").put("pods", &name, genuine.clone());
        web.list_endpoint(port, json!({"ready": false}));
        victim.expect_no_connection().await;
        web.list_endpoint(port, json!({"ready": true}));
        victim.expect_no_connection().await;
        for flaw in [
            json!({"status": {"podIPs": [{"ip": "10.0.0.1"}]}}),
            json!({"status": {"phase": "Succeeded"}}),
            json!({"metadata": {"labels": {"app": "other"}}}),
        ] {
            rig.api.put("pods", &name, genuine.clone());
            rig.api.patch("pods", &name, flaw);
            skip(2).await;
            victim.expect_no_connection().await;
        }

        web.patch(json!({"status": {"phase": "Waking"}})).await;
        rig.api.put("pods", &name, genuine);
        skip(2).await;
        victim.answer_get().await;
        caller.expect(OK).await;

        // A pod that has been seen stays usable while the API server is away.
        let _outage = rig.api.intercept(Verb::Get, "pods", Outcome::Hang);
        skip(60).await;
        let mut caller = web.call(GET).await;
        victim.answer_get().await;
        caller.expect(OK).await;
    })
    .await;
}
