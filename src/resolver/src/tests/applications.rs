//! Workloads with several Services or stand-ins, and the addresses of their callers.

use super::{
    rig::{LOOPBACK, Rig, Service, unused_port},
    wire::{GET, OK, Pod, settle, skip},
};
use serde_json::json;

/// A second Service of `web`, as its ElastiService's status records it.
async fn second_service(
    rig: &Rig,
    web: &Service,
    name: &str,
    status: serde_json::Value,
) -> Service {
    let second = rig.record(name, "http", unused_port());
    rig.api.delete("elastiservices", name);
    let ports = json!([
        {"name": "http", "port": 80, "resolverPort": web.resolver_port},
        {"service": name, "name": "http", "port": 80, "resolverPort": second.resolver_port},
    ]);
    web.patch(json!({"status": status})).await;
    web.patch(json!({"status": {"ports": ports}})).await;
    rig.grant_ports_of(&web.name);
    web.reports(|report| report.ports.len() == 2).await;
    second
}

#[tokio::test]
async fn each_service_of_a_workload_leads_to_its_own_pods_and_they_are_reported_together() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let status = json!({"managed": {"otherServices": ["admin"]}});
        let admin = second_service(&rig, &web, "admin", status).await;
        let (_held, mut caller) = (web.call(GET).await, admin.call(GET).await);
        web.holds(2).await;

        let pod = admin.start_pod().await;
        pod.answer_get().await;
        caller.expect(OK).await;
        web.holds(1).await;

        // The first Service selects no ready pod, which is no reason to stay awake.
        web.patch(json!({"status": {"phase": "Settling"}})).await;
        web.reports(|report| report.reachable == Some(true)).await;
    })
    .await;
}

#[tokio::test]
async fn callers_are_reported_by_address_until_the_next_sleep() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let later = web.call(GET).await;
        web.holds(1).await;
        let report = web.report();
        let source = report.sources.unwrap()[0];
        assert_eq!((source.address, source.held), (LOOPBACK, 1));

        later.reset();
        web.reports(|report| report.sources.as_ref().unwrap()[0].held == 0)
            .await;

        for phase in ["Awake", "Asleep"] {
            web.patch(json!({"status": {"phase": phase}})).await;
        }
        web.reports(|report| {
            report.sources == Some(Vec::new()) && report.others_idle_millis.is_none()
        })
        .await;
    })
    .await;
}

#[tokio::test]
async fn a_workloads_own_pods_reach_each_other_before_they_are_ready_and_are_never_held() {
    Rig::run(async |rig| {
        let headless = rig.asleep("db", "http").await;
        let status = json!({"standIns": [{"name": "stand-in", "service": "db"}]});
        let stand_in = second_service(&rig, &headless, "stand-in", status).await;
        let pod = Pod::listen().await;
        stand_in.list_pod(pod.port(), json!({"ready": false}));
        let mut early = stand_in.call(GET).await;
        headless.holds(1).await;
        pod.expect_no_connection().await;

        // All callers are on loopback, so from here on they are the workload's own pods.
        headless.list_endpoint(unused_port(), json!({"ready": false}));
        pod.answer_get().await;
        early.expect(OK).await;
        headless.holds(0).await;

        stand_in.list_pod(pod.port(), json!({"ready": false, "terminating": true}));
        settle().await;
        let mut late = stand_in.call(GET).await;
        settle().await;
        assert_eq!(headless.report().held, 0);
        late.expect("HTTP/1.1 503").await;
    })
    .await;
}

#[tokio::test]
async fn a_member_is_refused_unless_a_wake_takes_it_off_the_list_at_once() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let refuse = async |callers| {
            web.patch(json!({"status": {"refusedCallers": callers}}))
                .await
        };
        let mut member = web.call(GET).await;
        web.holds(1).await;
        refuse(json!([LOOPBACK])).await;
        member.expect("HTTP/1.1 503").await;

        let mut lucky = web.call(GET).await;
        web.holds(1).await;
        refuse(json!(["10.2.0.1"])).await;
        skip(5).await;
        web.start_pod().await.answer_get().await;
        lucky.expect(OK).await;
    })
    .await;
}
