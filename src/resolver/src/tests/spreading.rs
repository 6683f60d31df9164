//! Which of several pods a caller goes to.

use super::{
    rig::Rig,
    wire::{FORWARDED_GET, GET, settle},
};
use serde_json::json;

#[tokio::test]
async fn waiting_callers_go_to_the_pod_with_the_least_work() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        let (busy, mut open) = (web.start_pod().await, Vec::new());
        for _ in 0..3 {
            open.extend([web.call(GET).await, busy.accept().await]);
        }

        let fresh = web.start_pod().await;
        settle().await;
        for _ in 0..3 {
            open.extend([web.call(GET).await, fresh.accept().await]);
        }
        busy.expect_no_connection().await;
    })
    .await;
}

#[tokio::test]
async fn with_session_affinity_one_client_stays_with_one_pod_until_that_goes() {
    Rig::run(async |rig| {
        let web = rig.asleep("web", "http").await;
        rig.api.patch(
            "services",
            "web",
            json!({"spec": {"sessionAffinity": "ClientIP"}}),
        );
        let first = web.start_pod().await;
        let mut open = vec![web.call(GET).await, first.accept().await];

        let second = web.start_pod().await;
        settle().await;
        for _ in 0..6 {
            open.extend([web.call(GET).await, first.accept().await]);
        }
        second.expect_no_connection().await;

        web.list_pod(first.port(), json!({"terminating": true}));
        settle().await;
        let _caller = web.call(GET).await;
        second.accept().await.expect(FORWARDED_GET).await;
    })
    .await;
}
