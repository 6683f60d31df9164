//! Ports coming and going, the state stream, and the resolver's own start and end.

use super::{
    rig::{LOOPBACK, Rig, unused_port},
    wire::{GET, OK, Pod, in_time, settle, skip, until},
};
use elasti_crds::{names::private_service, report::Beat};
use futures_util::StreamExt;
use serde_json::json;
use tokio::net::TcpStream;

#[tokio::test]
async fn a_freed_port_serves_its_former_service_for_half_a_minute_before_another_gets_it() {
    Rig::run(async |rig| {
        let old = rig.asleep("old", "http").await;
        rig.api.delete("elastiservices", "old");
        old.reports(|report| report.ports.is_empty()).await;
        let new = rig.record("new", "http", old.resolver_port);
        let new_pod = new.start_pod().await;
        skip(25).await;
        let mut late = old.call(GET).await;
        assert!(new.report().ports.is_empty());

        skip(5).await;
        skip(1).await;
        new.reports(|report| report.ports == [old.resolver_port])
            .await;
        new_pod.expect_no_connection().await;
        old.start_pod().await.answer_get().await;
        late.expect("HTTP/1.1 200").await;

        let mut caller = new.call(GET).await;
        new_pod.answer_get().await;
        caller.expect(OK).await;
    })
    .await;
}

#[tokio::test]
async fn a_status_that_is_lost_for_a_moment_loses_no_caller_and_no_port() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let mut caller = web.call(GET).await;
        let status = rig.api.get("elastiservices", "web")["status"].take();
        web.patch(json!({"status": null})).await;
        web.patch(json!({"status": status})).await;
        skip(60).await;

        web.reports(|report| report.held == 1 && report.ports == [web.resolver_port])
            .await;
        web.start_pod().await.answer_get().await;
        caller.expect(OK).await;
        web.call("").await;
    })
    .await;
}

#[tokio::test]
async fn with_private_services_it_dials_the_twin_once_that_has_a_ready_pod() {
    let test = async |rig: Rig| {
        let (web, twin) = (rig.asleep("web", "http").await, Pod::listen().await);
        let spec =
            json!({"clusterIPs": [LOOPBACK], "ports": [{"name": "http", "port": twin.port()}]});
        rig.api
            .put("services", &private_service("web"), json!({"spec": spec}));
        settle().await;
        let mut caller = web.call(GET).await;
        twin.expect_no_connection().await;

        let _pod = web.start_pod().await;
        twin.answer_get().await;
        caller.expect(OK).await;
    };
    Rig::run_with(|config, _| config.private_services = true, test).await;
}

#[tokio::test]
async fn a_new_operator_hears_of_held_callers_and_ends_the_former_ones_stream() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let _caller = web.call(GET).await;
        web.holds(1).await;

        let mut former = Box::pin(rig.reporter.state_stream());
        let mut operator = Box::pin(rig.reporter.state_stream());
        let beat: Beat = serde_json::from_slice(&operator.next().await.unwrap()).unwrap();
        assert!(beat.complete && beat.services[0].held == 1, "{beat:?}");
        assert!(former.next().await.is_none());
    })
    .await;
}

#[tokio::test]
async fn it_ends_only_once_no_slice_lists_it_and_its_last_caller_is_served() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let labels = json!({
            "kubernetes.io/service-name": "web",
            "endpointslice.kubernetes.io/managed-by": "elasti.truefoundry.com",
        });
        rig.api.put(
            "endpointslices",
            "ours",
            json!({"metadata": {"labels": labels}, "endpoints": [{"addresses": [LOOPBACK]}]}),
        );
        settle().await;
        rig.stop.notify_one();
        until("the operator to be told", || {
            rig.heard.borrow().beat.draining
        })
        .await;
        skip(30).await;
        skip(30).await;
        let mut caller = web.call(GET).await;

        rig.api.delete("endpointslices", "ours");
        for _ in 0..3 {
            skip(30).await;
        }
        assert!(!rig.resolver.is_finished());
        web.start_pod().await.answer_get().await;
        assert!(caller.read_rest().await.contains("Connection: close"));
        in_time("the resolver to end", rig.resolver).await.unwrap();
        settle().await;
        assert!(
            TcpStream::connect((LOOPBACK, web.resolver_port))
                .await
                .is_err()
        );
    })
    .await;
}

#[tokio::test]
async fn it_is_not_ready_while_kubeelastis_resolvers_are_listed() {
    const THEIR_SLICE: &str = "elasti-httpbin-endpointslice-to-resolver-abbea20e59";
    let prepare = |_: &mut _, api: &elasti_fake_api::FakeApi| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "httpbin"});
        api.put(
            "elastiservices",
            "httpbin",
            json!({"spec": {"service": "httpbin", "scaleTargetRef": target}}),
        );
        api.put(
            "endpointslices",
            THEIR_SLICE,
            json!({"metadata": {"labels": {"kubernetes.io/service-name": "httpbin"}}}),
        );
    };
    let test = async |rig: Rig| {
        assert_eq!(
            rig.reporter.why_unready(),
            Some("the watches have not synced, or no operator has written the ledger yet")
        );
        until("a whole report", || rig.heard.borrow().beat.complete).await;
        skip(30).await;
        skip(30).await;
        assert!(rig.heard.borrow().beat.taking_over && rig.reporter.why_unready().is_some());

        rig.api.delete("endpointslices", THEIR_SLICE);
        skip(1).await;
        skip(5).await;
        until("it to be ready", || rig.reporter.why_unready().is_none()).await;
    };
    Rig::run_with(prepare, test).await;
}

#[tokio::test]
async fn a_held_caller_is_served_although_its_port_is_renamed() {
    Rig::run(async |rig| {
        let before = rig.asleep("web", "").await;
        let mut caller = before.call(GET).await;
        before.holds(1).await;

        let after = rig.record("web", "http", before.resolver_port);
        settle().await;
        after.start_pod().await.answer_get().await;
        caller.expect(OK).await;
    })
    .await;
}

#[tokio::test]
async fn a_services_series_outlast_an_elasti_service_that_another_replaces() {
    let series_exists = || {
        let text = prometheus::TextEncoder::new().encode_to_string(&prometheus::gather());
        text.unwrap().contains("\"replaced\"")
    };
    Rig::run(async |rig| {
        let old = rig.asleep("replaced", "http").await;
        let pod = old.start_pod().await;
        let mut caller = old.call(GET).await;
        pod.answer_get().await;
        caller.expect(OK).await;
        drop(caller);

        let mut successor = rig.api.get("elastiservices", "replaced");
        successor["metadata"] = json!({});
        successor["status"]["ports"][0]["resolverPort"] = unused_port().into();
        rig.api.delete("elastiservices", "replaced");
        rig.api.put("elastiservices", "successor", successor);
        skip(60).await;
        skip(60).await;
        assert!(series_exists());

        rig.api.delete("elastiservices", "successor");
        skip(60).await;
        until("the series to go", || !series_exists()).await;
    })
    .await;
}

#[tokio::test]
async fn a_port_whose_accept_task_has_panicked_loses_no_caller() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        super::rig::PANICS_ONCE.set(true);
        let _first = web.call(GET).await;
        web.holds(1).await;
        assert!(!super::rig::PANICS_ONCE.get());

        let _second = web.call(GET).await;
        web.holds(2).await;
    })
    .await;
}
