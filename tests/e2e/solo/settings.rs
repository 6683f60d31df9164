//! Installations with other values.

use elasti_tests::{
    app::trigger,
    lab::{CREDENTIAL, HOME, OPERATOR, RESOLVER, values},
    net::{Wire, metric, send},
    node::{feed, run},
    *,
};

#[tokio::test]
async fn small_limits_give_clear_answers_and_harm_no_other_service() {
    let resolver = json!({"replicas": 1, "portRange": {"first": 20_000, "last": 20_001}, "proxy": {"env": {"queueSize": "8", "maxQueueConcurrency": 0}}});
    let operator = json!({"manager": {"env": {"portRestTime": "20s"}}});
    let lab = Lab::alone(
        "small-limits",
        json!({"elastiResolver": resolver, "elastiController": operator}),
    )
    .await;
    let (flooded, other) = tokio::join!(
        lab.app("flooded").blocked().asleep(),
        lab.app("other").asleep()
    );
    let late = lab.app("late").idle().awake().await;
    assert!(
        late.says("Ready", "NoResolverPort")
            .await
            .contains("elastiResolver.portRange")
    );

    let callers: Vec<_> = (0..7).map(|_| flooded.ask_later()).collect();
    until("a full queue", async || {
        metric(
            &lab.scrape(RESOLVER, "/metrics").await,
            "elasti_resolver_queued_count",
        ) == 7.0
    })
    .await;
    let refusal = Wire::open(flooded.address(80), "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        .await
        .read_to("")
        .await;
    assert!(
        refusal.starts_with("HTTP/1.1 503") && refusal.contains("retry-after: "),
        "{refusal}"
    );
    other.ask().await;
    flooded.unblock().await;
    for caller in callers {
        caller.answered().await;
    }
    assert_eq!(late.replicas().await, 1);
    lab.delete("ElastiService", "other").await;
    late.sleeps().await;
    late.ask().await;
}

#[tokio::test]
async fn in_mesh_mode_the_resolver_dials_a_private_service_that_follows_the_public_one() {
    let changes = json!({"global": {"privateServices": true}, "elastiController": {"manager": {"env": {"sliceTargetRef": false}}}});
    let lab = Lab::alone("mesh", changes).await;
    let (name, labels) = (
        "elasti-target-deployment-pvt-9696239e87",
        json!({"rollouts-pod-template-hash": "a", "test-label": "b"}),
    );
    let app = lab
        .app("target-deployment")
        .pod(json!({"metadata": {"labels": labels}}))
        .service(json!({"type": "LoadBalancer"}))
        .asleep()
        .await;
    assert!(
        app.slices().await[0]["endpoints"][0]["targetRef"].is_null(),
        "Istio ambient skips pod references"
    );

    let mut ports = json!([{"name": "http", "port": 85, "targetPort": 8081, "protocol": "TCP"}]);
    lab.patch(
        "Service",
        &app.name,
        json!({"metadata": {"labels": {"owner": "git"}}, "spec": {"selector": labels, "ports": ports}}),
    )
    .await;
    // A mesh must not sniff or rewrite what the resolver forwards.
    ports[0]["appProtocol"] = "tcp".into();
    let private = eventually("the change", async || {
        Some(lab.get("Service", name).await).filter(|it| it["spec"]["ports"] == ports)
    })
    .await;
    assert_eq!(
        private["spec"]["selector"],
        json!({"app": app.name, "test-label": "b"})
    );
    assert!(
        private["spec"]["type"] == "ClusterIP" && private["metadata"]["labels"]["owner"].is_null()
    );

    // A rule with no target only counts.
    let rule = format!(
        "PREROUTING -t raw -w -d {}",
        text(&private["spec"]["clusterIP"])
    );
    run(&format!("iptables -I {rule}")).await;
    let url = format!("http://{}/", app.address(85));
    until("the new port", async || {
        net::get(&url).await.1.contains("\"port\":8081")
    })
    .await;
    let counted = run("iptables-save -t raw -c").await;
    run(&format!("iptables -D {rule}")).await;
    assert!(
        counted
            .lines()
            .any(|line| line.contains(&text(&private["spec"]["clusterIP"]))
                && !line.starts_with("[0:")),
        "{counted}"
    );
    lab.delete("ElastiService", &app.name).await;
    lab.gone("Service", name).await;
}

#[tokio::test]
async fn prometheus_over_https_with_a_secret_an_allow_list_and_sentry() {
    let lab = Lab::alone("secure", json!({})).await;
    let (mut sink, host) = (lab.app("sink"), "prometheus.secure.svc.cluster.local");
    let folder = node::certificate(&lab, host).await;
    lab.apply(
        "ConfigMap",
        "web",
        json!({"data": {"web.yml": "tls_server_config: {cert_file: /tls/tls.crt, key_file: /tls/tls.key}"}}),
    )
    .await;
    let files = json!({"projected": {"sources": [{"secret": {"name": "tls"}}, {"configMap": {"name": "web"}}]}});
    let flags = "--config.file=/dev/null --storage.tsdb.path=/tmp/data --web.config.file=/tls/web.yml --web.route-prefix=/prefix --web.external-url=https://a/prefix";
    let secure = lab
        .app("prometheus")
        .peer(9090, &format!("prometheus {flags}"))
        .container(json!({"image": "local/prometheus:test"}));
    tokio::join!(sink.serving(), async {
        secure
            .mounting(files, "/tls")
            .port("https", 9090)
            .serving()
            .await
    });
    let data = json!({"ca.crt": std::fs::read_to_string(format!("{folder}/tls.crt")).unwrap(), "authorization": "Bearer from-a-secret\n",
        "operatorSentryDsn": format!("http://key@{}/1", sink.address(80))});
    lab.home()
        .apply("Secret", "elasti-secret", json!({"stringData": data}))
        .await;
    let env = json!({
        "prometheusTriggerServerAddress": format!("https://{host}:80/prefix"),
        "prometheusTriggerAllowedServerAddresses": [sink.address(80)],
        "prometheusTriggerAuthorizationSecret": {"name": "elasti-secret"},
        "prometheusTriggerCaSecret": {"name": "elasti-secret"},
    });
    lab.upgrade(
        json!({"elastiController": {"manager": {"env": env, "sentry": {"enabled": true}}}}),
    )
    .await;

    let asking = |name, address: Value| {
        let mut trigger = trigger("vector(0)");
        merge(
            &mut trigger["metadata"],
            json!({"serverAddress": address, "uptimeCheck": false}),
        );
        lab.app(name).spec(json!({"triggers": [trigger]})).create(1)
    };
    let (default, allowed, other) = tokio::join!(
        asking("default", Value::Null),
        asking("allowed", sink.url("/idle").into()),
        asking("other", lab::PROMETHEUS.into())
    );
    assert!(
        other
            .says("Ready", "InvalidSpec")
            .await
            .contains("is not allowed")
    );
    tokio::join!(default.has_replicas(0), allowed.has_replicas(0));
    assert!(
        net::get(sink.url("/authorization"))
            .await
            .1
            .contains("\"Bearer from-a-secret\"")
    );
    assert!(
        !run(&format!("kubectl get deployments,pods -n {HOME} -o yaml"))
            .await
            .contains(CREDENTIAL)
    );

    // Losing the Lease is an error, and so is reported.
    lab.home()
        .patch(
            "Lease",
            lab::LEASE,
            json!({"spec": {"holderIdentity": "a-stranger", "leaseDurationSeconds": 5}}),
        )
        .await;
    until("a report to Sentry", async || {
        net::get(sink.url("/reports"))
            .await
            .1
            .contains("a-stranger has taken the Lease")
    })
    .await;
}

#[tokio::test]
async fn two_installations_serve_their_own_namespaces_side_by_side() {
    // As by default. The admission policy for templates takes a ClusterRole.
    let templates = json!({"enabled": false});
    let lab = Lab::alone(
        "first-group",
        json!({"global": {"allowedNamespaces": ["first-group"]}, "templates": templates}),
    )
    .await;
    let (second, outside) = (
        lab.fresh_namespace("second-group").await,
        lab.fresh_namespace("outside").await,
    );
    let nulls = json!({"resources": null, "sentry": null, "env": null});
    let changes = json!({"crds": {"install": "false"}, "networkPolicy": {"enabled": true}, "templates": templates,
        "global": {"allowedNamespaces": "second-group", "protectSlices": true},
        "elastiController": {"replicas": "1", "service": {"port": "9013"}, "manager": {"resources": null, "args": ["-leader-elect", "--zap-devel"]}},
        "elastiResolver": {"replicas": "1", "service": {"port": "9014"}, "proxy": nulls, "autoscaling": {"enabled": true, "minReplicas": "1"}}});
    feed(
        "helm install other charts/elasti -n second-home --create-namespace -f -",
        &values(changes),
    )
    .await;
    let (a, b, ignored) = tokio::join!(
        lab.app("web").asleep(),
        App::new(&second, "web").asleep(),
        App::new(&outside, "web").create(0)
    );
    assert_eq!(
        b.slices().await[0]["endpoints"][0]["targetRef"]["namespace"],
        "second-home"
    );
    a.ask().await;
    assert_eq!(
        (b.replicas().await, ignored.status().await),
        (0, Value::Null)
    );
    let roles = run("kubectl get clusterroles -l app.kubernetes.io/name=elasti -o name").await;
    assert_eq!(roles, "");

    // Releasing one by hand leaves the other's workloads asleep.
    a.put_to_sleep().await;
    run(&format!(
        "{} release -n second-home --deployment other-{OPERATOR}",
        node::elasti()
    ))
    .await;
    assert_eq!(
        (
            a.replicas().await,
            b.replicas().await,
            b.slices().await.len()
        ),
        (0, 1, 0)
    );
    run("helm uninstall other -n second-home").await;
    run("kubectl delete namespace second-group outside second-home --wait=false").await;
    assert_eq!(send(net::client(false).get(a.url("/"))).await.0, 200);

    // The operator's Role goes with the namespace, so its finalizer has to go first.
    a.put_to_sleep().await;
    let mut versions = Box::pin(lab.watch("ElastiService", "").await);
    lab.within("").delete("Namespace", "first-group").await;
    let mut latest = Value::Null;
    while latest.is_null()
        || (latest["finalizers"].is_array() && latest["deletionTimestamp"].is_null())
    {
        latest = futures_util::StreamExt::next(&mut versions).await.unwrap()["metadata"].take();
    }
    assert!(
        latest["deletionTimestamp"].is_null(),
        "the finalizer outlasted the warning"
    );
    lab.within("").gone("Namespace", "first-group").await;
}

#[tokio::test]
async fn a_kubelet_that_cannot_be_read_is_unknown() {
    let lab = Lab::alone(
        "no-kubelet",
        json!({"elastiController": {"trafficTrigger": {"enabled": false}}}),
    )
    .await;
    let app = lab
        .app("web")
        .spec(json!({"triggers": [{"type": "traffic"}]}))
        .awake()
        .await;
    assert!(
        app.says("Ready", "TriggerUnknown")
            .await
            .contains("elastiController.trafficTrigger.enabled")
    );
    throughout(seconds(7), "it stays awake", async || app.is("Awake").await).await;
}

#[tokio::test]
async fn a_template_that_was_stored_while_templates_were_off_is_not_run() {
    let off = json!({"templates": {"enabled": false}, "agent": {"enabled": false}});
    let lab = Lab::alone("templates-off", off).await;
    let account = format!("--as system:serviceaccount:{HOME}:{OPERATOR}");
    for verb in ["create", "update", "patch", "delete"] {
        let may = format!("kubectl auth can-i {verb} deployments -n templates-off {account}");
        assert_eq!(node::try_run(&may, b"").await.out, "no\n", "{verb}");
    }
    let run = format!("run web --image local/fixture:test --port 8080 --elasti-namespace {HOME}");
    let node::Ran {
        out: manifest, err, ..
    } = lab.elasti(&run).await;
    assert!(
        !manifest.contains("triggers") && err.contains("--trigger traffic"),
        "{manifest}{err}"
    );
    assert!(
        lab.elasti(&format!("{run} --trigger Traffic"))
            .await
            .out
            .contains("type: traffic")
    );
    node::feed("kubectl apply -f -", &manifest).await;
    let app = lab.app("web");
    app.says("Ready", "TemplatesDisabled").await;

    lab.upgrade(json!({})).await;
    assert!(lab.elasti(&run).await.out.contains("type: connections"));
    app.edit(json!({"cooldownPeriod": 60})).await;
    until("the refusal", async || {
        app.says("Ready", "TemplateNotAdmitted")
            .await
            .contains("stored before")
    })
    .await;
    assert!(lab.get("Deployment", "web").await.is_null());
    app.edit(json!({"template": {"metadata": {"labels": {"seen": "yes"}}}}))
        .await;
    app.reaches("Awake").await;
}
