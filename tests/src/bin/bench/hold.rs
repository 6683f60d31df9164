//! Ten thousand requests held by one resolver, under the chart's memory limit, and then released.

use crate::lab;
use elasti_tests::{
    lab::RESOLVER,
    net::{Wire, metric},
    *,
};

const CALLERS: usize = 10_000;

pub async fn run() {
    let lab = lab("bench-hold", json!({"elastiResolver": {"replicas": 1}})).await;
    let app = lab.app("web").blocked().asleep().await;
    let resolver = lab.processes_of(RESOLVER).await[0];
    let idle = resolver.memory("RssAnon");
    let request = format!(
        "GET /small HTTP/1.1\r\nHost: web\r\nCookie: {}\r\n\r\n",
        "x".repeat(406)
    );
    let mut callers = Vec::new();
    for _ in 0..CALLERS {
        let mut wire = Wire::open(app.address(80), &request).await;
        callers.push(tokio::spawn(async move {
            wire.read_to("hello\n").await.starts_with("HTTP/1.1 200")
        }));
    }
    until("all to be held", async || {
        metric(
            &lab.scrape(RESOLVER, "/metrics").await,
            "elasti_resolver_queued_count",
        ) == CALLERS as f64
    })
    .await;
    let held = resolver.memory("RssAnon");
    app.unblock().await;
    let began = Instant::now();
    let answered = futures_util::future::join_all(callers)
        .await
        .into_iter()
        .filter(|caller| *caller.as_ref().unwrap())
        .count();
    let each = (held - idle) as f64 / CALLERS as f64;
    println!(
        "{CALLERS} requests of {} bytes: heap {idle} KiB idle, {held} KiB held, {each:.2} KiB each",
        request.len()
    );
    println!(
        "{answered} answered {:.1} s after the pod was scheduled; peak memory {:.1} MiB",
        began.elapsed().as_secs_f64(),
        resolver.memory("VmHWM") as f64 / 1024.0
    );
}
