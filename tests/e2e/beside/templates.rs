//! `spec.template`, and its admission policy.

use elasti_tests::{
    net::Wire,
    node::{feed, run, try_run},
    *,
};

/// A handle on the objects that a template has made, once its Service exists.
pub async fn made(lab: &Lab, name: &str) -> App {
    let mut app = lab.app(name);
    let address = eventually("its Service", async || {
        text(&lab.get("Service", name).await["spec"]["clusterIP"])
            .parse()
            .ok()
    });
    app.ips = vec![address.await];
    app
}

#[tokio::test]
async fn what_run_prints_is_made_rolled_out_put_right_and_let_go() {
    let lab = Lab::shared("template-run").await;
    let manifest = lab
        .elasti("run web --image local/fixture:test --port 8080")
        .await;
    feed("kubectl apply -f -", &manifest.out).await;
    let app = made(&lab, "web").await;
    let url = format!("http://{}/", app.address(8080));
    let name_seen = async || net::seen(net::client(false).get(&url)).await["app"].take();
    let container = async || {
        lab.get("Deployment", "web").await["spec"]["template"]["spec"]["containers"][0].take()
    };
    let edit = async |field: &str, value: Value| {
        let mut template = lab.get("ElastiService", "web").await["spec"]["template"].take();
        template["spec"]["containers"][0][field] = value;
        app.edit(json!({"template": template})).await;
    };
    app.reaches("Awake").await;
    let first = container().await;
    assert!(
        first["readinessProbe"]["tcpSocket"].is_object()
            && first["lifecycle"]["preStop"].is_object()
    );

    // Requests go on all through the rollout.
    until("its pod", async || net::get(&url).await.0 == 200).await;
    edit("env", json!([{"name": "APP", "value": "two"}])).await;
    until("the new pod", async || name_seen().await == "two").await;

    run("kubectl set env deployment/web EXTRA=1 -n template-run").await;
    lab.patch("Service", "web", json!({"spec": {"type": "NodePort"}}))
        .await;
    until("both to be put right", async || {
        list(&container().await["env"]).len() == 1
            && lab.get("Service", "web").await["spec"]["type"] == "ClusterIP"
    })
    .await;

    edit("imagePullPolice", json!("Never")).await;
    let refusal = app.says("Ready", "TemplateRefused").await;
    assert!(
        refusal.contains("unknown field") && refusal.contains("imagePullPolice"),
        "{refusal}"
    );
    assert_eq!(name_seen().await, "two");

    app.edit(json!({"template": null})).await;
    until("the objects to be let go", async || {
        app.status().await["hasTemplate"].is_null()
    })
    .await;
    lab.delete("ElastiService", "web").await;
    lab.gone("ElastiService", "web").await;
    for kind in ["Deployment", "Service"] {
        let metadata = lab.get(kind, "web").await["metadata"].take();
        assert!(metadata.is_object() && metadata["ownerReferences"].is_null());
    }

    feed("kubectl apply -f -", &manifest.out).await;
    assert!(
        app.says("Ready", "NameTaken")
            .await
            .contains("Deployment web")
    );
    let mut wire = Wire::open(app.address(8080), "GET / HTTP/1.0\r\n\r\n").await;
    assert!(wire.read_to("").await.contains("\"app\":\"two\""));
}

#[tokio::test]
async fn only_a_user_who_may_create_both_kinds_may_touch_a_template() {
    let lab = Lab::shared("template-rights").await;
    let users = [
        ("neither", vec![]),
        ("deployments", vec!["deployments"]),
        ("services", vec!["services"]),
        ("both", vec!["deployments", "services"]),
    ];
    for (user, kinds) in users {
        let mut rules = vec![
            json!({"apiGroups": ["elasti.truefoundry.com"], "resources": ["elastiservices"], "verbs": ["*"]}),
        ];
        rules.extend(kinds.iter().map(
            |kind| json!({"apiGroups": ["", "apps"], "resources": [kind], "verbs": ["create"]}),
        ));
        lab.apply("Role", user, json!({"rules": rules})).await;
        let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": user});
        let binding = json!({"roleRef": role, "subjects": [{"kind": "User", "name": user}]});
        lab.apply("RoleBinding", user, binding).await;
    }
    let is_allowed = async |user: &str, command: &str, input: &str| {
        let line = format!("kubectl -n template-rights --as {user} {command}");
        let ran = try_run(&line, input.as_bytes()).await;
        assert!(
            ran.code == 0 || ran.err.contains("only someone who may create"),
            "{ran:?}"
        );
        ran.code == 0
    };

    let manifest = lab
        .elasti("run web --image local/fixture:test --port 8080")
        .await
        .out;
    for user in ["neither", "deployments", "services"] {
        assert!(!is_allowed(user, "create -f -", &manifest).await, "{user}");
    }
    assert!(is_allowed("both", "create -f -", &manifest).await);
    made(&lab, "web").await;
    lab.app("plain").create_elasti_service().await;

    let pod = json!({"spec": {"hostPID": true}});
    for (name, change, is_open_to_all) in [
        ("web", json!({"template": pod}), false),
        ("web", json!({"template": null}), false),
        ("web", json!({"service": "other"}), false),
        ("web", json!({"service": null}), false),
        ("web", json!({"scaleTargetRef": {"name": "other"}}), false),
        ("web", json!({"cooldownPeriod": 60}), true),
        ("plain", json!({"template": pod}), false),
        ("plain", json!({"service": "other"}), true),
    ] {
        let patch = format!(
            "patch els {name} --dry-run=server --type merge -p {}",
            json!({"spec": change})
        );
        assert_eq!(
            is_allowed("neither", &patch, "").await,
            is_open_to_all,
            "{patch}"
        );
        assert!(is_allowed("both", &patch, "").await, "{patch}");
    }
}

#[tokio::test]
async fn no_call_is_refused_while_a_templates_deployment_is_renamed() {
    let lab = Lab::shared("template-rename").await;
    let mut app = lab.app("web").env("START_MS", 3000);
    let container = app.workload["template"]["spec"]["containers"][0].take();
    app.spec["template"] = json!({"spec": {"containers": [container]}});
    app.create_elasti_service().await;
    app.entrance = Some(made(&lab, "web").await.address(8080));
    until("its pod", async || net::get(app.url("/")).await.0 == 200).await;

    let traffic = Traffic::start(&app, Connections::NewEachTime, 20..60);
    app.edit(json!({"scaleTargetRef": {"name": "site"}})).await;
    until("the former pod to go", async || {
        let pods = lab.list("Pod", "").await;
        pods.iter()
            .all(|pod| text(&pod["metadata"]["name"]).starts_with("site-"))
    })
    .await;
    traffic.finish().await;
}
