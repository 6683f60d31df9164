//! The traffic trigger. It runs alone because every pod that starts on the node broadcasts to the
//! others.

use elasti_tests::{app::trigger, *};

fn by_traffic(lab: &Lab, name: &str) -> App {
    lab.app(name)
        .spec(json!({"triggers": [{"type": "traffic"}]}))
}

#[tokio::test]
async fn traffic_keeps_it_awake_and_probes_alone_do_not() {
    let lab = Lab::alone("traffic", json!({})).await;
    let liveness = json!({"livenessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2, "timeoutSeconds": 5}});
    let latency = json!({"scaleUpAbove": "2s", "scaleDownBelow": "1s", "maxReplicas": 1});
    let on_host = json!({"spec": {"hostNetwork": true}});
    let (called, probed, combined, host) = tokio::join!(
        by_traffic(&lab, "called").graceful().awake(),
        by_traffic(&lab, "probed")
            .container(liveness)
            .spec(json!({"autoscaler": {"type": "latency", "latency": latency}}))
            .awake(),
        lab.app("combined")
            .spec(json!({"triggers": [{"type": "traffic"}, trigger("vector(1)")]}))
            .awake(),
        by_traffic(&lab, "host")
            .container(json!({"ports": null, "readinessProbe": null}))
            .pod(on_host)
            .create(1),
    );
    let traffic = Traffic::start(&called, Connections::NewEachTime, 200..300);
    let busy = called.says("Asleep", "TriggerBusy").await;
    assert!(
        busy.contains("bytes a second") && busy.contains("threshold is 100"),
        "{busy}"
    );
    probed.sleeps().await;
    until("an idle reading", async || {
        combined.status().await["triggers"][0]["verdict"] == "Idle"
    })
    .await;
    assert!(
        host.says("Ready", "TriggerUnknown")
            .await
            .contains("host's network")
    );
    throughout(seconds(8), "the rest stay up", async || {
        called.replicas().await + combined.replicas().await + host.replicas().await == 3
    })
    .await;
    assert_eq!(probed.replicas().await, 0, "neither poller wakes it");

    traffic.finish().await;
    called.sleeps().await;
    called.ask().await;
}
