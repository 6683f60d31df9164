//! Upgrades from release 0.2.0, with old and new programs running together. `tests/upgrade` builds
//! that release, and runs this.

use elasti_tests::{
    lab::{HOME, OPERATOR, RESOLVER, values},
    node::{feed, run},
    *,
};

#[tokio::test]
#[ignore = "it needs the former release; run tests/upgrade"]
async fn old_and_new_operators_and_resolvers_work_together() {
    let old_chart = std::env::var("OLD_CHART").expect("tests/upgrade sets it");
    let lab = Lab::alone("upgrade", json!({})).await;
    let helm = async |chart: &str, changes| {
        let upgrade = format!("helm upgrade elasti {chart} -n {HOME} --force-conflicts -f -");
        feed(&upgrade, &values(changes)).await;
    };
    let rolled_out = async |name| {
        run(&format!(
            "kubectl rollout status -n {HOME} deployment/{name}"
        ))
        .await
    };
    let images = async |name| {
        Vec::from_iter(
            lab.pods_of(name)
                .await
                .iter()
                .map(|pod| text(&pod["spec"]["containers"][0]["image"])),
        )
    };
    let cycling = lab.app("cycling").graceful().idle().awake().await;
    let traffic = Traffic::start(&cycling, Connections::NewEachTime, 500..9000);

    for (behind, ahead, name) in [(OPERATOR, RESOLVER, "a"), (RESOLVER, OPERATOR, "b")] {
        // This is a rollback, so it is tested too.
        helm(&old_chart, json!({"global": {"image": {"tag": "0.2.0"}}})).await;
        lab.healthy().await;
        let before = lab.app(&format!("{name}-before")).asleep().await;
        let untouched = lab.app(&format!("{name}-untouched")).asleep().await;
        let ports = untouched.status().await["ports"].take();

        run(&format!(
            "kubectl rollout pause -n {HOME} deployment/{behind}"
        ))
        .await;
        helm("charts/elasti", json!({})).await;
        rolled_out(ahead).await;
        assert_eq!(images(behind).await, ["local/elasti:0.2.0"; 2]);
        assert!(!images(ahead).await.concat().contains("0.2.0"));
        before.ask().await;
        let during = lab.app(&format!("{name}-during")).idle().awake().await;
        during.sleeps().await;
        during.ask().await;

        run(&format!(
            "kubectl rollout resume -n {HOME} deployment/{behind}"
        ))
        .await;
        lab.healthy().await;
        assert!(untouched.is("Asleep").await);
        assert_eq!(untouched.status().await["ports"], ports);
        tokio::join!(untouched.ask(), during.ask());
    }
    traffic.finish().await;
}
