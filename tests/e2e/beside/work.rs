//! Use that no Service carries: work, port-forwards and what a pod says of itself. And streams that only ping.

use super::connections::stays_awake;
use elasti_tests::{group::Group, net::Wire, *};
use std::process::Stdio;

const COOLDOWN: Duration = Duration::from_secs(10);

/// A worker with no Service, which begins its job as it starts.
async fn worker(lab: &Lab, name: &str, job: &str) -> App {
    let script =
        format!("busybox timeout 45 busybox sh -c '{job}'; echo finished; busybox sleep 3600");
    let container = json!({"image": "local/peers:test", "command": ["busybox", "sh", "-c", script], "readinessProbe": null,
        "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": "100m"}}});
    let app = lab.app(name).container(container);
    app.create_workload(1).await;
    app
}

async fn job_finishes(namespace: &str, job: &str, sign: &str) {
    let lab = Lab::shared(namespace).await;
    let mut web = lab.app("web");
    web.serving().await;
    let worker = worker(&lab, "worker", &job.replace("WEB", &web.url(""))).await;
    let group = Group::create(
        &lab,
        json!({"cooldownPeriod": COOLDOWN.as_secs(), "entrances": ["web"]}),
    )
    .await;

    let message = worker.clone().in_group().says("Asleep", "Working").await;
    let pod = text(&worker.pods().await[0]["metadata"]["name"]);
    assert!(message.contains(&format!("pod {pod} {sign}")), "{message}");
    until("why to name the pod", async || {
        lab.elasti("why default")
            .await
            .out
            .contains(&format!("pod {pod} {sign}"))
    })
    .await;
    until("the job to finish", async || {
        assert_eq!((web.replicas().await, worker.replicas().await), (1, 1));
        node::run(&format!("kubectl logs -n {namespace} {pod}"))
            .await
            .contains("finished")
    })
    .await;
    group.all_reach(2, "Asleep").await;
}

#[tokio::test]
async fn a_job_that_computes_or_talks_finishes_with_its_group_up() {
    let talks =
        "while true; do busybox wget -q -O /dev/null WEB/bytes/$RANDOM; busybox sleep 1; done";
    tokio::join!(
        job_finishes("job-computes", "while true; do :; done", "uses "),
        job_finishes("job-talks", talks, "keeps talking to "),
    );
}

async fn port_forward(lab: &Lab) {
    let app = lab.app("forwarded").watched(seconds(3600)).awake().await;
    let line = format!(
        "kubectl port-forward -n {} deployment/forwarded 19001:9001",
        lab.namespace
    );
    let _forward = node::command(&line).stdout(Stdio::null()).spawn().unwrap();
    let connect = async || tokio::net::TcpStream::connect("127.0.0.1:19001").await.ok();
    let mut session = Wire(eventually("the port-forward", connect).await);
    assert!(session.read_to("\r\n").await.contains("hello"));

    app.edit(json!({"cooldownPeriod": COOLDOWN.as_secs()}))
        .await;
    stays_awake(&app, COOLDOWN * 2).await;
    let why = lab.elasti("why forwarded").await.out;
    assert!(why.contains("its pods have a caller who counts"), "{why}");
    drop(session);
    app.sleeps().await;
}

async fn says_so_itself(lab: &Lab) {
    let serve =
        "busybox echo {\\\"jobs\\\":[1]} > /tmp/status; exec busybox httpd -f -p 8080 -h /tmp";
    let metadata = json!({"port": "http", "path": "/status", "valueLocation": "jobs.#"});
    let app = lab
        .app("asked")
        .peer(8080, "")
        .container(json!({"command": ["busybox", "sh", "-c", serve]}));
    let app = app
        .spec(json!({"triggers": [{"type": "metrics-api", "metadata": metadata}]}))
        .awake()
        .await;
    assert!(app.says("Asleep", "TriggerBusy").await.contains("says 1"));
    stays_awake(&app, COOLDOWN).await;

    let write = format!(
        "kubectl exec -i -n {} deployment/asked -- busybox tee /tmp/status",
        lab.namespace
    );
    node::feed(&write, r#"{"jobs": []}"#).await;
    app.sleeps().await;
    throughout(seconds(3), "it is asleep", async || app.is("Asleep").await).await;
}

/// The tab's stream is what wakes the workload, and so it runs through a resolver.
async fn forgotten_tab(lab: &Lab) {
    let trigger = json!({"type": "connections", "metadata": {"maxIdle": "20s"}});
    let app = lab
        .app("forgotten")
        .watched(COOLDOWN)
        .spec(json!({"triggers": [trigger]}))
        .asleep()
        .await;
    let _stream = Wire::open(app.address(80), "GET /pings HTTP/1.1\r\nHost: web\r\n\r\n").await;
    app.reaches("Awake").await;
    stays_awake(&app, seconds(15)).await;
    app.sleeps().await;

    let as_browser = |path, accept| {
        let request = net::client(false)
            .get(app.url(path))
            .header("user-agent", "Mozilla/5.0");
        net::send(
            request
                .header("referer", app.url("/"))
                .header("host", app.address(80).to_string())
                .header("accept", accept),
        )
    };
    for _ in 0..3 {
        assert_eq!(as_browser("/small", "*/*").await.0, 503);
        assert_eq!(as_browser("/pings", "text/event-stream").await.0, 503);
    }
    assert!(app.is("Asleep").await);
    assert_eq!(as_browser("/small", "text/html").await.0, 200);
}

#[tokio::test]
async fn a_port_forward_and_a_pods_own_word_keep_it_up_and_a_forgotten_tab_does_not() {
    let lab = Lab::shared("other-use").await;
    tokio::join!(
        port_forward(&lab),
        says_so_itself(&lab),
        forgotten_tab(&lab)
    );
}
