//! Nothing that a tenant can write is taken for the operator's word, or Kubernetes'.

use super::{
    rig::{LOOPBACK, Rig, TOKEN, unused_port, write_ledger, write_ledger_head},
    wire::{GET, OK, Pod, settle, skip, until},
};
use elasti_crds::ledger;
use elasti_fake_api::{Outcome, Verb};
use serde_json::json;
use tokio::net::TcpStream;

async fn is_closed(port: u16) -> bool {
    settle().await;
    TcpStream::connect((LOOPBACK, port)).await.is_err()
}

#[tokio::test]
async fn a_port_in_a_status_is_listened_on_only_while_the_ledger_grants_it_to_that_object() {
    Rig::run(async |rig| {
        let port = unused_port();
        let (thief, web) = (
            rig.claim("thief", "http", port),
            rig.claim("web", "http", port),
        );
        assert!(is_closed(port).await);

        rig.grant_ports_of("web");
        web.reports(|report| report.ports == [port]).await;
        assert!(thief.report().ports.is_empty());

        let revoked = json!({format!("elasti.truefoundry.com/port-{port}"): null});
        write_ledger(&rig.api, &ledger::page_of(port), revoked);
        web.reports(|report| report.ports.is_empty()).await;
    })
    .await;
}

#[tokio::test]
async fn a_deleted_ledger_opens_nothing_and_costs_no_caller() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        for lease in [ledger::HEAD, &ledger::page_of(web.resolver_port)] {
            rig.api.within("elasti").delete("leases", lease);
        }
        let forged = rig.claim("forged", "http", unused_port());
        assert!(is_closed(forged.resolver_port).await);
        assert!(rig.reporter.is_leader(TOKEN) && !rig.reporter.is_leader("guess"));

        skip(60).await;
        let mut caller = web.call(GET).await;
        web.start_pod().await.answer_get().await;
        caller.expect(OK).await;
    })
    .await;
}

#[tokio::test]
async fn without_a_ledger_a_resolver_is_not_ready_and_believes_nobody() {
    let no_head = |_: &mut _, api: &elasti_fake_api::FakeApi| {
        api.within("elasti").delete("leases", ledger::HEAD)
    };
    Rig::run_with(no_head, async |rig| {
        let web = rig.claim("web", "http", unused_port());
        assert!(is_closed(web.resolver_port).await);
        assert!(
            rig.reporter
                .why_unready()
                .is_some_and(|why| why.contains("ledger"))
        );
        assert!(!rig.reporter.is_leader(TOKEN));

        write_ledger_head(&rig.api);
        until("it to be ready", || rig.reporter.why_unready().is_none()).await;
        assert!(rig.reporter.is_leader(TOKEN));
        for token in ["", &ledger::token_digest(TOKEN)] {
            assert!(!rig.reporter.is_leader(token), "{token:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn while_pods_cannot_be_read_a_slice_is_not_believed_and_its_callers_stay_held() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let forbidden = rig.api.intercept(Verb::Get, "pods", Outcome::Refuse(403));
        let mut caller = web.call(GET).await;
        let pod = web.start_pod().await;
        pod.expect_no_connection().await;

        drop(forbidden);
        skip(2).await;
        pod.answer_get().await;
        caller.expect(OK).await;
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
