//! Traffic through many cycles. It runs alone because on a crowded node kube-proxy lags by more than any `preStop`.

use elasti_tests::{net::Traffic, *};
use futures_util::StreamExt;

/// The operator sleeps one app under a kept-alive client, which it cannot see, and one under callers who come at any
/// point of the cycle. Steady new connections would call off every sleep, so the third is scaled down by hand.
#[tokio::test]
async fn all_traffic_is_answered_through_twenty_cycles() {
    let lab = Lab::alone("no-errors", json!({})).await;
    let cycle = async |name: &str, keep_alive: bool, pauses, by_hand: bool| {
        let app = lab.app(name).graceful().spec(json!({"cooldownPeriod": 1}));
        let app = if by_hand { app } else { app.idle() }.awake().await;
        let (traffic, mut versions) = (
            Traffic::start(&app, keep_alive, pauses),
            Box::pin(
                lab.watch("Deployment", &format!("fieldSelector=metadata.name={name}"))
                    .await,
            ),
        );
        for _ in 0..20 {
            if by_hand {
                until("direct traffic", async || {
                    app.is("Awake").await && app.slices().await.is_empty()
                })
                .await;
                // Until it sees our slice, kube-proxy falls back on every terminating pod, even one that has just exited.
                until("earlier pods to go", async || app.pods().await.len() == 1).await;
                app.scale(0).await;
            }
            for replicas in [0, 1] {
                while tokio::time::timeout(PATIENCE, versions.next())
                    .await
                    .expect(name)
                    .unwrap()["spec"]["replicas"]
                    != replicas
                {}
            }
            app.reaches("Awake").await;
        }
        traffic.finish().await;
    };
    tokio::join!(
        cycle("kept", true, 20..60, false),
        cycle("now-and-then", false, 4000..10_000, false),
        cycle("steady", false, 20..60, true)
    );
}
