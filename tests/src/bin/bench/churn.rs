//! ElastiServices, each of its own name, created and deleted, with far fewer resolver ports than
//! that.

use crate::{lab, mebibytes};
use elasti_tests::{
    lab::{OPERATOR, RESOLVER},
    node::Process,
    *,
};
use std::ops::Range;

pub async fn run() {
    const LANES: usize = 10;
    let lab = lab(
        "bench-churn",
        json!({
            "elastiResolver": {"portRange": {"first": 20_000, "last": 24_999}},
            // With the usual rest, the range would last for only eight new ports a second.
            "elastiController": {"manager": {"env": {"portRestTime": "30s"}}},
        }),
    )
    .await;
    let lanes = futures_util::future::join_all((0..LANES).map(async |lane| {
        let mut app = lab
            .app(&format!("lane-{lane}"))
            .idle()
            .spec(json!({"cooldownPeriod": 900}));
        app.serving().await;
        app
    }))
    .await;
    let (operator, resolver) = (
        Process::of_pod(&lab.leader().await).unwrap(),
        lab.processes_of(RESOLVER).await[0],
    );
    let cycles = async |range: Range<usize>| {
        let lane = async |lane: usize| {
            for name in range
                .clone()
                .skip(lane)
                .step_by(LANES)
                .map(|cycle| format!("cycle-{cycle}"))
            {
                lab.apply("ElastiService", &name, json!({"spec": lanes[lane].spec}))
                    .await;
                while lab.get("ElastiService", &name).await["status"]["ports"].is_null() {
                    sleep(millis(30)).await;
                }
                lab.delete("ElastiService", &name).await;
            }
        };
        futures_util::future::join_all((0..LANES).map(lane)).await;
        // A dropped port lingers for half a minute.
        sleep(seconds(35)).await;
        let listening = resolver
            .read("net/tcp6")
            .lines()
            .filter(|line| line.split_whitespace().nth(3) == Some("0A"))
            .count();
        let series = [
            lab.scrape(OPERATOR, "/metrics").await,
            lab.scrape(RESOLVER, "/metrics").await,
        ]
        .map(|page| page.lines().filter(|line| !line.starts_with('#')).count());
        let heaps = [operator, resolver].map(|process| mebibytes(process, "RssAnon"));
        println!(
            "after {} cycles: heaps {heaps:.1?} MiB, series {series:?} (operators, resolvers), {listening} listening ports",
            range.end
        );
    };
    cycles(0..2000).await;
    cycles(2000..7000).await;
    cycles(7000..12_000).await;
}
