//! The lowest request rate that the traffic trigger's default threshold sees, at the default
//! polling interval.

use crate::lab;
use elasti_tests::{lab::OPERATOR, net::metric, *};
use futures_util::future::join_all;

const WATCHED: u64 = 180;

pub async fn run() {
    let lab = lab("bench-traffic", json!({})).await;
    let cases = [1, 10]
        .into_iter()
        .flat_map(|period| [0, 6, 9, 12, 15, 20, 30].map(|per_minute| (period, per_minute)));
    let start = async |(period, per_minute): (u64, u64)| {
        let app = lab
            .app(&format!("every-{period}-{per_minute}"))
            .spec(json!({"triggers": [{"type": "traffic"}], "cooldownPeriod": 3600}));
        let app = app
            .container(json!({"readinessProbe": {"periodSeconds": period}}))
            .awake()
            .await;
        let url = app.url("/small");
        tokio::spawn(async move {
            while let Some(pause) = 60_000_u64.checked_div(per_minute) {
                tokio::join!(net::get(&url), sleep(millis(pause)));
            }
        });
        (app, period, per_minute)
    };
    let apps = join_all(cases.map(start)).await;
    // Starting pods make their neighbours receive broadcasts.
    sleep(seconds(75)).await;
    let calls = async || {
        metric(
            &lab.scrape(OPERATOR, "/metrics").await,
            "elasti_kubelet_requests_total",
        )
    };
    let before = calls().await;
    let watch = async |(app, period, per_minute): &(App, u64, u64)| {
        let mut busy = 0;
        for _ in 0..WATCHED / 5 {
            busy += u64::from(app.status().await["triggers"][0]["verdict"] == "Busy");
            sleep(seconds(5)).await;
        }
        format!(
            "probes every {period} s, {per_minute} requests a minute: busy {}% of the time",
            busy * 500 / WATCHED
        )
    };
    println!("{}", join_all(apps.iter().map(watch)).await.join("\n"));
    println!(
        "{} kubelet requests in {WATCHED} s, for {} services on one node",
        calls().await - before,
        apps.len()
    );
}
