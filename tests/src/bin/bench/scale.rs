//! Many ElastiServices against the real API server.
//!
//! One node cannot run their pods or program their rules, so the Deployments are paused, kube-proxy
//! is stopped, and requests go straight to a resolver's port.

use crate::{delay::delays, each, lab, mebibytes};
use elasti_tests::{
    lab::{HOME, OPERATOR, RESOLVER},
    net::{Wire, metric},
    node::{Process, audit},
    *,
};
use std::net::SocketAddr;
use tokio::net::TcpStream;

/// A namespace may have only about 4,000 resolver ports.
const PER_NAMESPACE: usize = 1000;

fn limits(size: usize) -> Value {
    let mut values = json!({
        "agent": {"enabled": false},
        "templates": {"enabled": false},
        "elastiController": {"replicas": 1, "manager": {"env": {"pollingInterval": "30s", "settleTime": "5s"}}},
    });
    if size > 1000 {
        let operator =
            json!({"resources": {"requests": {"cpu": "500m"}, "limits": {"memory": "288Mi"}}});
        let resolver = json!({"resources": {"limits": {"memory": "288Mi"}}});
        merge(
            &mut values,
            json!({"elastiController": {"manager": operator}, "elastiResolver": {"proxy": resolver}}),
        );
    }
    values
}

/// The namespace of the app with this index. The first apps are in the lab's own.
fn namespace(lab: &Lab, index: usize) -> String {
    match index / PER_NAMESPACE {
        0 => lab.namespace.clone(),
        further => format!("{}-{further}", lab.namespace),
    }
}

fn app(lab: &Lab, index: usize) -> App {
    let (api, name) = (lab.within(&namespace(lab, index)), format!("app-{index}"));
    let mut app = App::new(&api, &name).query(&format!(
        "sum(rate(requests_total{{service='{name}'}}[1m])) or vector(0)"
    ));
    app.workload["paused"] = true.into();
    app.spec(json!({"cooldownPeriod": 60}))
}

pub async fn operator(lab: &Lab) -> Process {
    Process::of_pod(&lab.leader().await).unwrap()
}

/// The writes since a time, but for the Lease.
pub fn writes(since: k8s_openapi::jiff::Timestamp) -> usize {
    audit(since)
        .iter()
        .filter(|write| write["objectRef"]["resource"] != "leases")
        .count()
}

/// Waits until every trigger has been read, and nothing has been written for a while.
async fn calm(size: usize, lab: &Lab) {
    loop {
        let since = node::now();
        sleep(seconds(10)).await;
        if writes(since) == 0 && metric(&page(lab).await, "elasti_polls_total") >= size as f64 {
            return;
        }
    }
}

/// The operator's own figures, without those of each service.
pub async fn page(lab: &Lab) -> String {
    let connect = async || {
        let address = text(&lab.pods_of(OPERATOR).await.first()?["status"]["podIP"])
            .parse()
            .ok()?;
        TcpStream::connect(SocketAddr::new(address, 8013))
            .await
            .ok()
    };
    let mut wire = Wire(eventually("the operator", connect).await);
    wire.send("GET /metrics HTTP/1.0\r\n\r\n").await;
    wire.read_to("elasti_asleep_seconds_total").await
}

/// `SIZES` replaces the sizes, as in `SIZES=100,1000`.
pub async fn run() {
    let sizes: Vec<usize> = std::env::var("SIZES")
        .unwrap_or("100,1000,10000".into())
        .split(',')
        .map(|size| size.parse().unwrap())
        .collect();
    let lab = lab("bench-scale", limits(0)).await;
    let _kube_proxy = Process::named("kube-proxy").unwrap().freeze();
    // The uptime check needs a Prometheus that is older than the cooldown.
    sleep(seconds(60)).await;
    let create = async |index| {
        let mut app = app(&lab, index);
        app.create_workload(0).await;
        app.create_service().await;
        app
    };
    let (mut managed, mut created) = (0, 0);
    for size in sizes {
        for first in (PER_NAMESPACE..size).step_by(PER_NAMESPACE) {
            let name = namespace(&lab, first);
            lab.within("").apply("Namespace", &name, json!({})).await;
        }
        if size > 1000 {
            let (process, others) = (operator(&lab).await, created..size.min(created + 5000));
            let (before, count) = (mebibytes(process, "RssAnon"), others.len());
            created = others.end;
            each(others, async |index| drop(create(index).await)).await;
            sleep(seconds(15)).await;
            println!(
                "{count} Services and Deployments that are not managed: {:.1} MiB more heap",
                mebibytes(process, "RssAnon") - before
            );
            lab.upgrade(limits(size)).await;
            lab.home().delete("Service", "scraped").await;
        }
        let add = async |index| {
            if index < created {
                app(&lab, index)
            } else {
                create(index).await
            }
            .create_elasti_service()
            .await
        };
        let since = node::now();
        each(managed..size, add).await;
        (managed, created) = (size, size);
        calm(size, &lab).await;
        let woken = audit(since)
            .iter()
            .filter(|write| write["objectRef"]["subresource"] == "scale")
            .count();
        assert_eq!(
            woken, 0,
            "a backlog of new ElastiServices must wake none of them"
        );
        measure(&lab, size).await;
    }
    wake_all(&lab, managed).await;
}

async fn measure(lab: &Lab, size: usize) {
    let (since, process, cpu) = (node::now(), operator(lab).await, operator(lab).await.cpu());
    sleep(seconds(35)).await;
    println!(
        "{size}: {} writes in 35 s of steady state, at {:.3} cores",
        writes(since),
        (process.cpu() - cpu) / 35.0
    );
    let (metrics, resolver) = (
        lab.scrape(OPERATOR, "/metrics").await,
        lab.pods_of(RESOLVER).await.remove(0),
    );
    println!(
        "{size}: {} asleep, {} watches",
        metric(&metrics, "elasti_actors{phase=\"Asleep\"}"),
        metric(&metrics, "elasti_operator_informer_count{")
    );
    delays(lab, &resolver, false).await;

    let since = node::now();
    delays(lab, &resolver, true).await;
    calm(size, lab).await;
    let mut rewrites = audit(since);
    rewrites.retain(|write| write["objectRef"]["resource"] == "endpointslices");
    let took = node::received(&rewrites[0])
        .duration_since(since)
        .as_secs_f64();
    println!(
        "{size}: those replacements took {} slice writes, in {took:.0} s",
        rewrites.len()
    );
    let resolver = Process::of_pod(&text(&resolver["metadata"]["name"])).unwrap();
    println!(
        "{size}: peak memory: operator {:.1} MiB, resolver {:.1} MiB",
        mebibytes(process, "VmHWM"),
        mebibytes(resolver, "VmHWM")
    );

    let (since, leader) = (node::now(), lab.leader().await);
    lab.home().delete("Pod", &leader).await;
    let next = eventually("a new operator", async || {
        Process::of_pod(&text(
            &lab.pods_of(OPERATOR).await.first()?["metadata"]["name"],
        ))
        .filter(|it| *it != process)
    })
    .await;
    until("every actor", async || {
        metric(&page(lab).await, "elasti_actors{phase=\"Asleep\"}") == size as f64
    })
    .await;
    let deciding = node::now();
    let log = node::run(&format!("kubectl logs -n {HOME} {}", lab.leader().await)).await;
    let started =
        text(&serde_json::from_str::<Value>(log.lines().next().unwrap()).unwrap()["timestamp"])
            .parse()
            .unwrap();
    calm(size, lab).await;
    let took = deciding.duration_since(started).as_secs_f64();
    println!(
        "{size}: restart to every actor deciding {took:.1} s, with {} writes; peak memory {:.1} MiB",
        writes(since),
        mebibytes(next, "VmHWM")
    );
}

/// Removes the resolvers, which a minute later makes every workload wake at the same moment.
async fn wake_all(lab: &Lab, size: usize) {
    let (since, process) = (node::now(), operator(lab).await);
    lab.home()
        .patch("Deployment", RESOLVER, json!({"spec": {"replicas": 0}}))
        .await;
    while metric(&page(lab).await, "elasti_wakes_total") < size as f64 {
        assert_eq!(operator(lab).await, process, "the operator has restarted");
        sleep(seconds(2)).await;
    }
    let mut writes = audit(since);
    writes.retain(|write| write["objectRef"]["subresource"] == "scale");
    let took = node::received(&writes[0])
        .duration_since(node::received(writes.last().unwrap()))
        .as_secs_f64();
    println!(
        "{size}: all woken within {took:.0} s; peak memory {:.1} MiB",
        mebibytes(process, "VmHWM")
    );
}
