//! A cold request beside the same wake's floor: the time from the scale write until the pod answers
//! by itself. The stricter floor ends when the pod begins to listen.

use crate::{lab, logged_at, new_pod_address, quantile, until_scale_write};
use elasti_tests::{net::Wire, *};
use futures_util::StreamExt;

const WAKES: usize = 20;
const REQUEST: &str = "GET /hostname HTTP/1.0\r\n\r\n";

pub async fn run() {
    let lab = lab("bench-wake", json!({})).await;
    let mut delays = Vec::new();
    for (name, start, period) in [("starts-at-once", 0, 1), ("starts-in-2s", 2, 10)] {
        let script =
            format!("busybox sleep {start}; echo listening; exec busybox httpd -f -p 8080 -h /etc");
        let probe =
            json!({"httpGet": {"path": "/hostname"}, "periodSeconds": period, "timeoutSeconds": 1});
        let app = lab
            .app(name)
            .container(json!({"image": "busybox:1.37", "args": ["sh", "-c", script], "readinessProbe": probe}))
            .asleep()
            .await;
        let (mut sent, mut times, mut listening) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..WAKES {
            let pods = lab.watch("Pod", &format!("labelSelector=app={name}")).await;
            // The kubelet works in periods, and a wake should not always meet the same point of
            // one.
            sleep(millis(fastrand::u64(300..1300))).await;
            let mut wire = Wire::open(app.address(80), "").await;
            sent.push((name.to_owned(), node::now()));
            let began = Instant::now();
            let cold = async {
                wire.send(REQUEST).await;
                assert!(wire.read_to("").await.starts_with("HTTP/1.1 200"));
                began.elapsed().as_secs_f64()
            };
            let direct = async {
                let mut addresses =
                    Box::pin(pods.filter_map(async |pod| {
                        new_pod_address(&pod).map(|ip| format!("{ip}:8080"))
                    }));
                let address = addresses.next().await.unwrap();
                loop {
                    if let Ok(stream) = tokio::net::TcpStream::connect(&address).await {
                        let mut wire = Wire(stream);
                        wire.send(REQUEST).await;
                        assert!(wire.read_to("").await.starts_with("HTTP/1.1 200"));
                        return began.elapsed().as_secs_f64();
                    }
                    sleep(millis(1)).await;
                }
            };
            times.push(tokio::join!(cold, direct));
            let at = logged_at(&lab, name, "listening").await;
            listening.push(at.duration_since(sent.last().unwrap().1).as_secs_f64());
            app.scale(0).await;
            app.sleeps().await;
        }
        let writes = until_scale_write(&sent);
        let (colds, floors): (Vec<_>, Vec<_>) = times
            .iter()
            .zip(&writes)
            .map(|((cold, direct), write)| (*cold, direct - write / 1000.0))
            .unzip();
        let ratios: Vec<_> = colds
            .iter()
            .zip(&floors)
            .map(|(cold, floor)| cold / floor)
            .collect();
        let strict: Vec<_> = listening
            .iter()
            .zip(&writes)
            .map(|(at, write)| at - write / 1000.0)
            .collect();
        let strict_ratios: Vec<_> = colds
            .iter()
            .zip(&strict)
            .map(|(cold, floor)| cold / floor)
            .collect();
        let [strict, strict_ratio] = [strict, strict_ratios].map(|values| quantile(&values, 0.5));
        let [cold, floor, ratio] = [colds, floors, ratios].map(|values| quantile(&values, 0.5));
        println!(
            "{name}: cold request {cold:.3} s, floor {floor:.3} s, ratio {ratio:.3}; listening after {strict:.3} s, ratio {strict_ratio:.3} (medians of {WAKES})"
        );
        delays.extend(writes);
    }
    println!(
        "request sent to scale write received: median {:.1} ms, most {:.1} ms",
        quantile(&delays, 0.5),
        quantile(&delays, 1.0)
    );
}
