//! Leaving, and arriving in KubeElasti's place.

use elasti_tests::{
    lab::{HOME, LEASE, RESOLVER, values},
    node::{feed, run},
    policies::Client,
    *,
};

const CRD: &str = "elastiservices.elasti.truefoundry.com";

#[tokio::test]
async fn an_uninstall_hands_everything_back_and_kubeelastis_release_upgrades_in_place() {
    let lab = Lab::alone("shop", json!({})).await;
    let parts = sleeping_parts(&lab).await;
    let made = sleeping_template(&lab).await;
    uninstall(&lab).await;
    are_handed_back(&lab, &parts).await;
    start_without_the_crd(&lab).await;
    // The garbage collector has had its turn.
    assert_eq!(made.replicas().await, 1);
    assert!(lab.get("Service", "made").await["metadata"]["ownerReferences"].is_null());
    made.ask().await;
    take_over(&lab).await;
}

async fn sleeping_template(lab: &Lab) -> App {
    let mut app = lab.app("made").idle();
    app.spec["template"] = json!({"spec": app.workload["template"]["spec"]});
    app.create_elasti_service().await;
    app.reaches("Asleep").await;
    let address = text(&lab.get("Service", "made").await["spec"]["clusterIP"]);
    app.entrance = Some(format!("{address}:8080").parse().unwrap());
    app
}

/// Puts to sleep a CronJob, an object that has a recipe, and a headless Service's two replicas.
async fn sleeping_parts(lab: &Lab) -> [App; 3] {
    lab.apply("CronJob", "report", app::idle_cron_job()).await;
    lab.apply("Cluster", "db", json!({"spec": {}})).await;
    let switched = |name, version, kind| {
        let target = json!({"apiVersion": version, "kind": kind});
        lab.app(name)
            .spec(json!({"service": null, "scaleTargetRef": target}))
    };
    let (report, db) = (
        switched("report", "batch/v1", "CronJob").idle(),
        switched("db", "postgresql.cnpg.io/v1", "Cluster"),
    );
    report.create_elasti_service().await;
    // It has no operator, and so no pods that could start.
    db.clone()
        .idle()
        .spec(json!({"wake": {"timeout": "1s"}}))
        .create_elasti_service()
        .await;

    let peers = lab.app("peers").service(json!({"clusterIP": "None"}));
    let peers = peers
        .idle()
        .spec(json!({"wake": {"restoreReplicas": true}}))
        .create(2)
        .await;
    let parts = [report, db, peers];
    for part in &parts {
        part.reaches("Asleep").await;
    }
    parts
}

async fn are_handed_back(lab: &Lab, parts: &[App; 3]) {
    assert_eq!(lab.get("CronJob", "report").await["spec"]["suspend"], false);
    let annotations = lab.get("Cluster", "db").await["metadata"]["annotations"].take();
    assert_eq!(annotations, json!({"cnpg.io/hibernation": "off"}));
    let [.., peers] = parts;
    assert_eq!((peers.replicas().await, peers.slices().await.len()), (2, 0));
    assert_eq!(
        lab.list("Service", "").await.len(),
        3,
        "no stand-in is left"
    );
    for part in parts {
        lab.delete("ElastiService", &part.name).await;
    }
}

async fn uninstall(lab: &Lab) {
    lab.apply("ScaledObject", "web", json!({})).await;
    let app = lab
        .app("web")
        .spec(json!({"autoscaler": {"type": "keda", "name": "web"}}))
        .idle()
        .awake()
        .await;
    app.sleeps().await;
    run(&format!("helm uninstall elasti -n {HOME}")).await;
    let (es, keda) = (
        lab.get("ElastiService", "web").await,
        lab.get("ScaledObject", "web").await,
    );
    assert!(
        es["spec"].is_object()
            && es["metadata"]["finalizers"].is_null()
            && keda["metadata"]["annotations"].is_null(),
        "{es} {keda}"
    );
    app.goes_direct().await;
    until("its pods to go", async || {
        lab.home()
            .list("Pod", "app.kubernetes.io/name=elasti")
            .await
            .is_empty()
    })
    .await;
}

async fn start_without_the_crd(lab: &Lab) {
    run(&format!("kubectl delete crd {CRD}")).await;
    let flags = "--health-probe-bind-address=127.0.0.1:18081 --metrics-bind-address=0 --port=18013";
    let _operator = node::command(&format!("{} operator {flags}", node::elasti()))
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let unready = async || {
        Some(net::get("http://127.0.0.1:18081/readyz").await)
            .filter(|(_, why)| why.contains("CRD is not installed"))
    };
    assert!(
        eventually("the reason", unready)
            .await
            .1
            .contains("kubectl apply")
    );
    assert_eq!(net::get("http://127.0.0.1:18081/healthz").await.0, 200);
    assert!(
        lab.within("")
            .get("CustomResourceDefinition", CRD)
            .await
            .is_null()
    );
}

/// Leaves an app as KubeElasti 0.1.30 stores it. `hash` is the first ten digits of its name's
/// SHA-256.
async fn stored(lab: &Lab, name: &str, hash: &str, their_resolver: Option<&str>) -> App {
    let asleep = their_resolver.is_some();
    let mut app = lab
        .app(name)
        .idle()
        .spec(json!({"cooldownPeriod": 900, "minTargetReplicas": 1, "autoscaler": {"name": name, "type": "keda"}}));
    app.create_workload((!asleep).into()).await;
    app.create_service().await;
    let es = lab
        .apply(
            "ElastiService",
            name,
            json!({"metadata": {"finalizers": ["elasti.truefoundry.com/finalizer"]}, "spec": app.spec}),
        )
        .await;
    let status = json!({"mode": if asleep { "proxy" } else { "serve" }, "lastReconciledTime": "2026-01-05T09:00:00Z", "lastScaledUpTime": "2026-01-05T08:00:00.123456789Z"});
    lab.patch(
        "ElastiService",
        &format!("{name}/status"),
        json!({"status": status}),
    )
    .await;
    let pause = json!({"autoscaling.keda.sh/paused": asleep.to_string(), "autoscaling.keda.sh/paused-replicas": asleep.then_some("0")});
    lab.apply(
        "ScaledObject",
        name,
        json!({"spec": {"minReplicaCount": 1}}),
    )
    .await;
    lab.patch(
        "ScaledObject",
        name,
        json!({"metadata": {"annotations": pause}}),
    )
    .await;
    let owner = json!({"apiVersion": es["apiVersion"], "kind": es["kind"], "name": name, "uid": es["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true});
    lab.apply(
        "Service",
        &format!("elasti-{name}-pvt-{hash}"),
        json!({"metadata": {"ownerReferences": [owner]}, "spec": app.service}),
    )
    .await;
    if let Some(address) = their_resolver {
        let slice = json!({"metadata": {"labels": {"kubernetes.io/service-name": name}}, "addressType": "IPv4",
            "endpoints": [{"addresses": [address], "conditions": {}}], "ports": [{"name": "http", "protocol": "TCP", "port": 8012}]});
        lab.apply(
            "EndpointSlice",
            &format!("elasti-{name}-endpointslice-to-resolver-{hash}"),
            slice,
        )
        .await;
    }
    until("an answer", async || net::get(app.url("/")).await.0 == 200).await;
    app
}

async fn take_over(lab: &Lab) {
    run(&format!(
        "helm install elasti tests/kubeelasti -n {HOME} --wait"
    ))
    .await;
    let their_resolver = text(&lab.pods_of(RESOLVER).await[0]["status"]["podIP"]);
    let holder = format!(
        "{}_0000",
        text(&lab.pods_of(lab::OPERATOR).await[0]["metadata"]["name"])
    );
    lab.home()
        .apply(
            "Lease",
            LEASE,
            json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 600}}),
        )
        .await;
    let asleep = stored(lab, "asleep", "ea51ae6e54", Some(&their_resolver)).await;
    let untouched = stored(lab, "httpbin", "abbea20e59", Some(&their_resolver)).await;
    let awake = stored(lab, "awake", "f245940166", None).await;

    // Their resolver's stand-in answers as the sleeping app, so any gap between it and ours shows
    // as a failure.
    let traffic =
        [&asleep, &awake].map(|app| Traffic::start(app, Connections::NewEachTime, 20..60));
    // Their resolver stays listed until ours are ready, and its wake call needs no token meanwhile.
    let their_resolver = Client::of(&lab.pods_of(RESOLVER).await[0]);
    feed(
        &format!("helm upgrade elasti charts/elasti -n {HOME} -f -"),
        &values(json!({})),
    )
    .await;
    until("our operator to take its wake call", async || {
        let operators = lab.pods_of(lab::OPERATOR).await;
        let Some(address) = operators
            .iter()
            .find_map(|pod| pod["status"]["podIP"].as_str())
        else {
            return false;
        };
        let call = json!({"svc": "awake", "namespace": "shop"});
        let answer = their_resolver
            .post(
                &format!("http://{address}:8013/informer/incoming-request"),
                &call,
            )
            .await;
        answer.is_ok_and(|body| body.contains("successfully"))
    })
    .await;
    lab.healthy().await;
    until("their objects to go", async || {
        let left = [
            lab.list("Service", "").await,
            lab.list("EndpointSlice", "").await,
        ]
        .concat();
        !left
            .iter()
            .any(|object| text(&object["metadata"]["name"]).starts_with("elasti-"))
    })
    .await;
    asleep.goes_direct().await;
    for traffic in traffic {
        traffic.finish().await;
    }

    let annotations =
        async |name| lab.get("ScaledObject", name).await["metadata"]["annotations"].take();
    untouched.sleeps().await;
    assert_eq!(
        annotations("httpbin").await["elasti.truefoundry.com/paused"],
        "true"
    );
    assert_eq!(
        untouched.status().await["lastScaledUpTime"],
        "2026-01-05T08:00:00Z"
    );
    untouched.ask().await;
    assert_eq!(
        [annotations("httpbin").await, annotations("asleep").await],
        [Value::Null, Value::Null]
    );
    assert!(
        awake.is("Awake").await
            && annotations("awake").await == json!({"autoscaling.keda.sh/paused": "false"})
    );
    assert_eq!(
        lab.home()
            .list("Pod", "app.kubernetes.io/name=elasti,app!=elasti-agent")
            .await
            .len(),
        4,
        "their pods and the hook's are gone"
    );
}
