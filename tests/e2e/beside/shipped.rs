//! What is shipped beside the program: the examples, the chart's values, the dashboard and the
//! alerts.

use elasti_tests::{
    lab::{HOME, PROMETHEUS, values},
    node::{feed, project, run, try_run},
    *,
};
use std::{fs, process::Stdio};

/// A YAML file as other editors and systems save it.
fn as_saved(text: &str) -> [Vec<u8>; 4] {
    let windows = text.replace('\n', "\r\n");
    let wide = format!("\u{feff}{windows}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    [
        format!("\u{feff}{text}").into(),
        text.trim_end().replace('"', "'").into(),
        windows.into(),
        wide,
    ]
}

/// Applies an example, and returns a handle on the workload of that name.
async fn example(lab: &Lab, file: &str, name: &str) -> App {
    run(&format!(
        "kubectl apply -n {} -f examples/{file}.yaml",
        lab.namespace
    ))
    .await;
    let mut app = lab.app(name);
    app.ips = vec![
        text(&lab.get("Service", name).await["spec"]["clusterIP"])
            .parse()
            .unwrap(),
    ];
    app
}

#[tokio::test]
async fn every_example_works_however_it_was_saved() {
    let lab = Lab::shared("examples").await;
    let mut files: Vec<_> = fs::read_dir(project("examples"))
        .unwrap()
        .map(|file| file.unwrap().path())
        // Those in folders have tests of their own.
        .filter(|path| path.is_file())
        .collect();
    files.sort();
    let names: Vec<_> = files
        .iter()
        .map(|file| file.file_stem().unwrap().to_str().unwrap())
        .collect();
    assert_eq!(
        names,
        ["latency", "memcached", "prometheus", "web"],
        "each is used below"
    );

    let memcached = async {
        let app = example(&lab, "memcached", "memcached").await;
        app.put_to_sleep().await;
        let mut wire = net::Wire::open(app.address(11211), "set key 0 0 5\r\nvalue\r\n").await;
        assert_eq!(wire.read_to("\r\n").await, "STORED\r\n");
        drop(wire);
        until("direct traffic", async || app.slices().await.is_empty()).await;
        assert_eq!(
            run(&format!("memccat --servers={} key", app.address(11211))).await,
            "value\n"
        );
    };
    let web = async {
        let app = example(&lab, "web", "web").await;
        app.put_to_sleep().await;
        assert_eq!(net::get(app.url("/")).await, (200, "Hello\n".into()));
        example(&lab, "latency", "web").await;
        until("a latency", async || {
            app.status().await["latency"].is_string()
        })
        .await;
        example(&lab, "prometheus", "web").await;
        // The example's cooldown may be longer than this Prometheus has been running.
        let read = |reason: String| ["BelowThreshold", "RecentOutage"].contains(&reason.as_str());
        until("a reading", async || {
            read(text(&app.status().await["triggers"][0]["reason"]))
        })
        .await;
    };
    tokio::join!(memcached, web);

    let (folder, create) = (
        node::scratch("examples"),
        "kubectl create --dry-run=client -o json -f",
    );
    for file in files {
        let plain = run(&format!("{create} {}", file.display())).await;
        // A query's own quotes are not the file's to change.
        for saved in as_saved(&fs::read_to_string(&file).unwrap()) {
            fs::write(folder.join("saved.yaml"), saved).unwrap();
            let read = run(&format!("{create} {}/saved.yaml", folder.display())).await;
            assert_eq!(read.replace('\'', "\\\""), plain);
        }
    }
}

#[tokio::test]
async fn traefik_keeps_the_examples_health_checks_out_of_its_query() {
    let lab = Lab::shared("health-checks").await;
    let app = example(&lab, "web", "web").await;
    example(&lab, "prometheus", "web").await;
    // The test reads Traefik's counters itself.
    app.edit(json!({"triggers": null, "enabledPeriod": null}))
        .await;
    app.put_to_sleep().await;
    let flags = "--global.checkNewVersion=false --entryPoints.web.address=127.0.0.1:18081 --entryPoints.traefik.address=127.0.0.1:18082 \
                 --metrics.prometheus --providers.kubernetesingress.namespaces=health-checks";
    let _traefik = node::command(&format!("traefik {flags}"))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let counted = async || {
        let page = net::get("http://127.0.0.1:18082/metrics").await.1;
        let mut series = page
            .lines()
            .filter(|line| line.starts_with("traefik_service_requests_total"));
        series.any(|line| line.contains("-web-80@kubernetes\""))
    };

    until("the health check", async || {
        net::get("http://127.0.0.1:18081/healthz").await == (200, "ok".into())
    })
    .await;
    assert!(!counted().await && app.replicas().await == 0);
    assert_eq!(net::get("http://127.0.0.1:18081/").await.0, 200);
    until("the request to be counted", counted).await;
}

/// Every key of KubeElasti's values file, as someone might have set it.
const THEIR_VALUES: &str = r#"
global:
  {kubernetesClusterDomain: cluster.local, nameOverride: "", fullnameOverride: "", enableMonitoring: true, secretName: elasti-secret,
   image: {registry: ""}, imagePullSecrets: [{name: pull}], labels: {a: 1}, annotations: {b: true}, podLabels: {}, podAnnotations: null,
   serviceLabels: {}, serviceAnnotations: {}, deploymentLabels: {}, deploymentAnnotations: {}, serviceAccount: {labels: {}, annotations: {}},
   allowedNamespaces: [], podSecurityContext: {enabled: false}, containerSecurityContext: {enabled: true}}
elastiController:
  {replicas: "1", commonLabels: {}, commonAnnotations: {}, serviceAccount: null, serviceMonitor: {labels: {release: monitoring}},
   service: {port: 8013, type: ClusterIP}, metricsService: {port: "8080", type: ClusterIP}, nodeSelector: {pool: system}, tolerations: [], affinity: {},
   manager: {args: [--leader-elect], imagePullPolicy: Always, resources: null, sentry: {enabled: false, environment: ""},
     env: {pollingInterval: 30, prometheusTriggerServerAddress: "", prometheusTriggerAuthorizationHeader: "", prometheusTriggerAllowedServerAddresses: ""}}}
elastiResolver:
  {replicas: 1, reverseProxyService: {port: 8012, type: ClusterIP}, autoscaling: {enabled: true, minReplicas: 1, maxReplicas: 4, targetCPUUtilizationPercentage: "70"},
   proxy: {containerSecurityContext: {runAsUser: 1000}, env: {reqTimeout: "120", queueSize: 5000000, maxQueueConcurrency: "100", initialCapacity: 500,
     queueRetryDuration: 3, operatorRetryDuration: 10, trafficReEnableDuration: 5, maxIdleProxyConns: 100, maxIdleProxyConnsPerHost: 500,
     headerForHost: X-Envoy-Decorator-Operation, enableH2C: false, crdCachePollIntervalMinutes: 5}}}
"#;

#[tokio::test]
async fn the_packaged_chart_takes_kubeelastis_values_and_refuses_its_image() {
    let (_lab, folder) = (
        Lab::shared("package").await,
        node::scratch("package").display().to_string(),
    );
    run(&format!("helm package charts/elasti -d {folder}")).await;
    let package = fs::read_dir(&folder)
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .display()
        .to_string();
    let template = format!("helm template prod {package} -n package -f -");
    let rendered = feed(&template, THEIR_VALUES).await;
    for words in [
        "name: prod-elasti-resolver-metrics-monitor",
        "kind: HorizontalPodAutoscaler",
        "kind: PrometheusRule",
        "\"5000000\"",
        "\"a\":\"1\"",
    ] {
        assert!(rendered.contains(words), "{words}");
    }
    // Helm itself cannot read the last, which is UTF-16.
    for saved in as_saved(THEIR_VALUES).into_iter().take(3) {
        let ran = try_run(&template, &saved).await;
        assert!(ran.out == rendered, "{}", ran.err);
    }
    let only_monitors =
        format!("{template} --api-versions monitoring.coreos.com/v1/ServiceMonitor");
    assert!(
        !feed(&only_monitors, THEIR_VALUES)
            .await
            .contains("kind: PrometheusRule")
    );
    let core = feed(
        &format!("{template} --set global.enableMonitoring=false --no-hooks"),
        THEIR_VALUES,
    )
    .await;
    feed(
        "kubectl apply --dry-run=server --server-side --force-conflicts -f -",
        &core,
    )
    .await;
    let notes = feed(
        &format!("helm upgrade elasti {package} -n {HOME} --dry-run=server -f -"),
        &values(json!({})),
    )
    .await;
    assert!(notes.contains("elasti init SERVICE"));

    for (wrong, words) in [
        (
            "elastiResolver: {proxy: {image: {repository: tfy-images/elasti-resolver}}}",
            "Remove elastiResolver.proxy.image",
        ),
        (
            "elastiController: {manager: {image: {tag: 0.1.30}}}",
            "KubeElasti's image",
        ),
        (
            "elastiController: {replicas: two}",
            "elastiController/replicas",
        ),
        (
            "elastiController: {manager: {args: [--zap-devel]}}",
            "--leader-elect",
        ),
        (
            "agent: {enable: true}",
            "no value agent.enable, and it would be ignored; write agent.enabled",
        ),
        ("groups: {default: {mode: DryRun}}", "write groups.defaults"),
        ("elasticontroller: {replicas: 1}", "write elastiController"),
        (
            "groups: {defaults: {mode: off-hours}}",
            "groups.defaults.mode cannot be off-hours",
        ),
        (
            "groups: {defaults: {wake: {waitingpage: true}}}",
            "no value groups.defaults.wake.waitingpage",
        ),
        (
            "groups: {defaults: {awakeHours: Mon-Fri}}",
            "groups.defaults.awakeHours has to be a list",
        ),
    ] {
        let ran = try_run(&template, wrong.as_bytes()).await;
        assert!(ran.err.contains(words), "{ran:?}");
    }
    let typed =
        "groups: {defaults: {mode: dryrun, sleep: {dozeAfter: 2min}, wake: {waitingPage: 'True'}}}";
    let defaults =
        json!({"mode": "DryRun", "sleep": {"dozeAfter": "2min"}, "wake": {"waitingPage": true}});
    assert!(
        feed(&template, typed)
            .await
            .contains(&json!(defaults.to_string()).to_string())
    );
}

#[tokio::test]
async fn every_query_of_the_dashboard_and_the_alerts_finds_its_series() {
    let lab = Lab::shared("dashboard").await;
    let requests = json!({"resources": {"requests": {"cpu": "10m", "memory": "1Mi"}}});
    let (_saving, stuck) = tokio::join!(
        lab.app("saving").container(requests).asleep(),
        lab.app("stuck").blocked().asleep()
    );
    let _caller = stuck.ask_later();
    let query = async |query: &str| {
        let answer = net::seen(
            net::client(false)
                .get(format!("{PROMETHEUS}/api/v1/query"))
                .query(&[("query", query)]),
        )
        .await;
        text(&answer["data"]["result"][0]["value"][1])
            .parse::<f64>()
            .ok()
    };
    run("promtool check rules charts/elasti/files/alerts.yaml").await;
    let read = |file: &str| {
        serde_saphyr::from_str::<Value>(
            &fs::read_to_string(project(&format!("charts/elasti/files/{file}"))).unwrap(),
        )
        .unwrap()
    };
    let panels = list(&read("dashboard.json")["panels"])
        .into_iter()
        .flat_map(|panel| list(&panel["targets"]));
    for expression in panels
        .chain(list(&read("alerts.yaml")["groups"][0]["rules"]))
        .map(|it| text(&it["expr"]))
    {
        let expression = expression
            .replace("$__rate_interval", "1m")
            .replace("$__range_s", "300")
            .replace("$__range", "5m");
        // An alert that is not firing has no result, so its comparison is made to give one either
        // way.
        let expression = expression
            .replace(" == ", " == bool ")
            .replace(" > ", " > bool ");
        eventually(&expression, async || query(&expression).await).await;
    }
    let per_second = |total: &str| {
        format!(
            "sum({total}{{crd_name='dashboard/saving'}}) / sum(elasti_asleep_seconds_total{{crd_name='dashboard/saving'}})"
        )
    };
    for (total, requested) in [
        ("elasti_saved_cpu_core_seconds_total", 0.01),
        ("elasti_saved_memory_byte_seconds_total", 1_048_576.0),
    ] {
        // The two totals are read a moment apart.
        until(total, async || {
            query(&per_second(total))
                .await
                .is_some_and(|it| (it / requested - 1.0).abs() < 0.01)
        })
        .await;
    }
    // The names that KubeElasti's dashboard asks for.
    lab.app("woken").asleep().await.ask().await;
    let operator = [
        "reconcile_count",
        "CRD_finalizer_counter",
        "CRD_update_counter",
        "mode",
        "informer_count",
        "informer_counter",
        "informer_handler_counter",
        "scale_counter",
    ];
    let resolver = [
        "incoming_requests_count",
        "queued_count",
        "host_extraction_count",
        "traffic_switch_count",
        "operator_rpc_count",
    ];
    for name in operator
        .map(|name| format!("elasti_operator_{name}"))
        .into_iter()
        .chain(resolver.map(|name| format!("elasti_resolver_{name}")))
    {
        eventually(&name, async || query(&name).await).await;
    }
}

#[tokio::test]
async fn the_chart_fits_openshift_gke_and_fargate() {
    let lab = Lab::shared("platforms").await;
    // OpenShift's admission asks the authorizer just these questions.
    let may = async |account: &str, namespace: &str, action: &str| {
        let user = format!("system:serviceaccount:{HOME}:elasti-{account}");
        let question = format!("kubectl auth can-i {action} -n {namespace} --as {user}");
        try_run(&question, b"").await.out == "yes\n"
    };
    let (operator, tenant) = ("operator-controller-manager", lab.namespace.as_str());
    let restricted = "create endpointslices.discovery.k8s.io --subresource restricted";
    assert!(may(operator, tenant, restricted).await);
    assert!(!may("resolver", tenant, restricted).await);

    let render = async |flags: &str| {
        let daemon_sets = "--set agent.enabled=true,elastiResolver.daemonSet.enabled=true";
        run(&format!(
            "helm template elasti charts/elasti {daemon_sets} {flags}"
        ))
        .await
    };
    let anywhere = render("").await;
    let on_openshift = render("--api-versions security.openshift.io/v1").await;
    let constraint = "resourceNames: [privileged], verbs: [use]";
    assert!(on_openshift.contains(constraint) && !anywhere.contains(constraint));
    assert_eq!(
        anywhere.matches("eks.amazonaws.com/compute-type").count(),
        2
    );
    assert!(anywhere.contains("system:authenticated"));
    let on_gke = "--kube-version v1.34.1-gke.2037000";
    assert!(!render(on_gke).await.contains("system:authenticated"));
    let with_readers = render(&format!("{on_gke} --set global.settingsReaders=developers")).await;
    assert!(with_readers.contains(r#"kind: Group, name: "developers""#));
}
