//! Headless Services, through a DNS server that caches its answers for 30 s.

use elasti_tests::{
    example::host_folder,
    node::{run, try_run},
    *,
};
use std::net::SocketAddr;

fn headless(app: App, ports: Value) -> App {
    app.service(json!({"clusterIP": "None", "ports": ports}))
}

fn stateful(mut app: App) -> App {
    app.kind = "StatefulSet";
    app.workload["serviceName"] = app.name.clone().into();
    app.spec(json!({"scaleTargetRef": {"kind": "StatefulSet"}}))
}

/// Waits until it has no pods, and our slices have put `count` addresses in DNS.
async fn sleeps_behind_stand_ins(app: &App, count: usize) {
    until("it to sleep behind its stand-ins", async || {
        let slices = app.slices().await;
        let listed: usize = slices.iter().map(|own| list(&own["endpoints"]).len()).sum();
        app.is("Asleep").await && app.pods().await.is_empty() && listed == count
    })
    .await;
    for stand_in in list(&app.status().await["standIns"]) {
        let mut stand_in = App::new(&app.api, &text(&stand_in["name"]));
        let addresses = app.api.get("Service", &stand_in.name).await["spec"]["clusterIPs"].take();
        stand_in.ips = list(&addresses)
            .iter()
            .map(|ip| text(ip).parse().unwrap())
            .collect();
        until("kube-proxy to have the resolvers", async || {
            stand_in.destinations().await.len() >= 2 * stand_in.ips.len()
        })
        .await;
    }
}

async fn ask(address: impl std::fmt::Display) -> Value {
    net::seen(net::client(false).get(format!("http://{address}/"))).await
}

#[tokio::test]
async fn a_call_to_a_pods_name_reaches_that_pod_in_either_family_and_a_cached_answer_stays_good() {
    let lab = Lab::shared("pod-names").await;
    let ports = json!([{"name": "http", "port": 8080, "targetPort": "web"}]);
    let db = stateful(headless(lab.app("db"), ports))
        .service(json!({"ipFamilyPolicy": "RequireDualStack"}))
        .spec(json!({"minTargetReplicas": 2}))
        .create(0)
        .await;
    sleeps_behind_stand_ins(&db, 4).await;

    let records = run("busybox nslookup -type=srv _http._tcp.db.pod-names.svc.cluster.local").await;
    assert!(
        records.contains("8080 db-0.db.") && records.contains("8080 db-1.db."),
        "{records}"
    );
    let answer = tokio::net::lookup_host("db-1.db.pod-names.svc.cluster.local:8080").await;
    let mut cached: Vec<SocketAddr> = answer.unwrap().collect();
    cached.sort();
    let [v4, v6] = cached[..] else {
        panic!("{cached:?}")
    };
    let (first, second, any) =
        tokio::join!(ask(v4), ask(v6), ask("db.pod-names.svc.cluster.local:8080"));
    assert_eq!(
        [&first["pod"], &second["pod"], &any["app"]],
        ["db-1", "db-1", "db"]
    );

    db.reaches("Awake").await;
    until(
        "the cached address to lead straight to the pod",
        async || {
            let seen = ask(v4).await;
            assert_eq!(seen["pod"], "db-1");
            !net::proxied(&seen) && db.slices().await.is_empty()
        },
    )
    .await;
    lab.delete("ElastiService", "db").await;
    lab.gone("ElastiService", "db").await;
    assert_eq!(lab.list("Service", "").await.len(), 1);
}

#[tokio::test]
async fn a_client_that_keeps_calling_by_name_sees_no_error_through_a_sleep_and_a_wake() {
    let lab = Lab::shared("cached-answers").await;
    let web = headless(lab.app("web"), json!([{"name": "http", "port": 8080}]))
        .container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 30}}}}))
        .pod(json!({"spec": {"terminationGracePeriodSeconds": 40}}))
        .create(1)
        .await;
    web.reaches("Awake").await;
    until("DNS to have only the pod", async || {
        web.slices().await.is_empty()
    })
    .await;

    let name = "web.cached-answers.svc.cluster.local:8080";
    let first = ask(name).await["pod"].take();
    web.edit(json!({"triggers": [app::trigger("vector(0)")]}))
        .await;
    until("another pod to answer", async || {
        ask(name).await["pod"] != first
    })
    .await;
    assert!(web.events("SuccessToScale").await.contains("from 1 to 0"));
    throughout(seconds(5), "it answers", async || {
        ask(name).await["app"] == "web"
    })
    .await;
}

#[tokio::test]
async fn a_three_member_etcd_gets_its_quorum_and_its_data_back() {
    let lab = Lab::shared("etcd").await;
    let url =
        |member: &str, port: u16| format!("http://{member}.etcd.etcd.svc.cluster.local:{port}");
    let members = ["etcd-0", "etcd-1", "etcd-2"].map(|name| format!("{name}={}", url(name, 2380)));
    // The node is busy with other tests, and its members must not take that for a lost leader.
    let patient = "--heartbeat-interval=500 --election-timeout=5000 --unsafe-no-fsync";
    let command = format!(
        "etcd {patient} --name=$(POD) --data-dir=/data/$(POD) --initial-cluster={} --listen-peer-urls=http://0.0.0.0:2380 \
         --listen-client-urls=http://0.0.0.0:2379 --initial-advertise-peer-urls={} --advertise-client-urls={}",
        members.join(","),
        url("$(POD)", 2380),
        url("$(POD)", 2379)
    );
    let ports = json!([{"name": "tcp-client", "port": 2379}, {"name": "tcp-peer", "port": 2380}]);
    let pod_name =
        json!([{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    let mut etcd = stateful(headless(lab.app("etcd"), ports))
        .peer(2379, &command)
        .container(json!({"env": pod_name, "readinessProbe": {"tcpSocket": null, "httpGet": {"path": "/health", "port": 2379}}}))
        .mounting(json!({"hostPath": host_folder("etcd")}), "/data")
        .service(json!({"publishNotReadyAddresses": true}))
        .spec(json!({"wake": {"restoreReplicas": true}}));
    etcd.workload["podManagementPolicy"] = "Parallel".into();
    let etcd = etcd.create(3).await;
    let has_quorum =
        async || list(&etcd.status().await["pods"]).len() == 3 && etcd.is("Awake").await;
    until("three ready members", has_quorum).await;
    let etcdctl = |member: &str, arguments: &str| {
        format!(
            "etcdctl --endpoints={} --dial-timeout=100s --command-timeout=100s {arguments}",
            url(member, 2379)
        )
    };
    run(&etcdctl("etcd-0", "put key kept")).await;

    etcd.edit(json!({"triggers": [app::trigger("vector(0)")]}))
        .await;
    sleeps_behind_stand_ins(&etcd, 3).await;
    assert_eq!(etcd.status().await["formerReplicas"], 3);
    etcd.edit(json!({"triggers": null})).await;

    // Until the cached addresses of the former pods have expired, its client tries again by itself.
    let ran = try_run(&etcdctl("etcd-2", "get key --print-value-only"), b"").await;
    assert_eq!(ran.out, "kept\n", "{ran:?}");
    until("three ready members", has_quorum).await;
}
