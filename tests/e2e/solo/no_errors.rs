//! Traffic through many cycles. It runs alone, because on a crowded node kube-proxy lags by more
//! than any `preStop` hook waits.

use elasti_tests::{Connections::*, *};
use futures_util::StreamExt;

#[derive(PartialEq)]
enum ScaledDown {
    ByElasti,
    ByHand,
}

#[tokio::test]
async fn all_traffic_is_answered_through_five_cycles() {
    cycle_under_traffic(&Lab::alone("no-errors", json!({})).await, 5).await;
}

#[tokio::test]
#[ignore = "it takes several minutes"]
async fn all_traffic_is_answered_through_twenty_cycles() {
    cycle_under_traffic(&Lab::alone("twenty-cycles", json!({})).await, 20).await;
}

/// Elasti puts two apps to sleep: one under a kept-alive client, which it cannot see, and one
/// under callers who come at any point of the cycle. Steady new connections would call off every
/// sleep, so the third app is scaled down by hand.
async fn cycle_under_traffic(lab: &Lab, cycles: usize) {
    let cycle = async |name: &str, connections, pause_millis, scaled_down| {
        let by_hand = scaled_down == ScaledDown::ByHand;
        let app = lab.app(name).graceful().spec(json!({"cooldownPeriod": 1}));
        let app = if by_hand { app } else { app.idle() }.awake().await;
        let traffic = Traffic::start(&app, connections, pause_millis);
        let only_this = format!("fieldSelector=metadata.name={name}");
        let mut versions = Box::pin(lab.watch("Deployment", &only_this).await);
        let mut next_replicas = async || {
            let version = tokio::time::timeout(PATIENCE, versions.next()).await;
            version.expect(name).unwrap()["spec"]["replicas"].take()
        };

        for _ in 0..cycles {
            if by_hand {
                until("direct traffic", async || {
                    app.is("Awake").await && app.slices().await.is_empty()
                })
                .await;
                app.scale(0).await;
            }
            while next_replicas().await != 0 {}
            while next_replicas().await != 1 {}
            app.reaches("Awake").await;
        }
        traffic.finish().await;
    };
    tokio::join!(
        cycle("kept", KeptAlive, 20..60, ScaledDown::ByElasti),
        cycle(
            "now-and-then",
            NewEachTime,
            4000..10_000,
            ScaledDown::ByElasti
        ),
        cycle("steady", NewEachTime, 20..60, ScaledDown::ByHand)
    );
}
