//! The commands for people, and the operator's routes.

use elasti_tests::{
    lab::{HOME, OPERATOR},
    node::{feed, run, try_run},
    *,
};
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::test]
async fn status_shows_each_phase_and_follows_a_wake() {
    let lab = Lab::shared("why").await;
    let idle = json!({"type": "prometheus", "metadata": {"query": "vector(0)", "threshold": 1, "uptimeCheck": false}});
    let (asleep, cooling) = tokio::join!(
        lab.app("asleep").asleep(),
        lab.app("cooling")
            .spec(json!({"cooldownPeriod": 7200, "triggers": [idle]}))
            .awake()
    );
    cooling.says("Asleep", "Cooldown").await;
    cooling.says("Ready", "Managed").await;
    let table = lab.elasti("status").await;
    let rows: Vec<Vec<&str>> = table
        .out
        .lines()
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        (table.code, &rows[1][..2], rows[1][3], rows[2][4]),
        (0, &["asleep", "Asleep"][..], "0", "in"),
        "{table:?}"
    );
    assert!(
        !table.out.contains('\u{1b}') && (rows[2][5].starts_with("1h59m") || rows[2][5] == "2h"),
        "{table:?}"
    );

    let mut watch = node::command(&format!("{} status asleep -n why --watch", node::elasti()))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    for phase in ["Asleep", "Awake"] {
        while !tokio::time::timeout(PATIENCE, lines.next_line())
            .await
            .unwrap()
            .unwrap()
            .unwrap()
            .contains(phase)
        {}
        asleep.ask().await;
    }
    let all: Value =
        serde_json::from_str(&lab.elasti("status -A --context local -o json").await.out).unwrap();
    let own = list(&all["items"])
        .into_iter()
        .find(|item| item["namespace"] == "why" && item["name"] == "asleep")
        .unwrap();
    assert!(
        own["asleepShare"].as_f64().unwrap() > 0.0 && own["replicas"] == 1,
        "{own}"
    );
}

#[tokio::test]
async fn wake_holds_it_awake_and_sleep_ends_the_hold_under_the_users_own_rights() {
    let lab = Lab::shared("drive").await;
    let app = lab.app("web").idle().asleep().await;
    let woken = lab.elasti("wake web --for 2h").await;
    assert!(
        woken.code == 0 && woken.out.contains("Awake") && app.replicas().await == 1,
        "{woken:?}"
    );
    // As a GitOps tool would.
    app.create_elasti_service().await;
    throughout(seconds(8), "it is held", async || app.is("Awake").await).await;
    app.edit(json!({"cooldownPeriod": 900})).await;
    let slept = lab.elasti("sleep web").await;
    assert!(
        slept.code == 0 && slept.out.contains("Settling") && app.replicas().await == 0,
        "{slept:?}"
    );
    assert!(lab.get("ElastiService", "web").await["metadata"]["annotations"].is_null());

    app.edit(json!({"triggers": [app::trigger("vector(1)")]}))
        .await;
    app.says("Asleep", "TriggerBusy").await;
    let refused = lab.elasti("sleep web").await;
    assert!(
        refused.code == 3 && refused.err.contains("a trigger is busy"),
        "{refused:?}"
    );

    let (config, token) = (
        node::scratch("drive").join("kubeconfig"),
        run("kubectl create token default -n drive").await,
    );
    std::fs::copy(std::env::var("KUBECONFIG").unwrap(), &config).unwrap();
    run(&format!(
        "kubectl --kubeconfig {} config set-credentials admin --token {token}",
        config.display()
    ))
    .await;
    let denied = lab
        .elasti(&format!("wake web --kubeconfig {}", config.display()))
        .await;
    assert!(
        denied.code == 1 && denied.err.contains("forbidden"),
        "{denied:?}"
    );
}

#[tokio::test]
async fn init_writes_a_manifest_that_works_and_warns_of_what_would_not() {
    let lab = Lab::shared("init").await;
    let mut careless = lab
        .app("careless")
        .container(json!({"readinessProbe": {"periodSeconds": 30}}))
        .service(json!({"clusterIP": "None"}));
    let mut careful = lab.app("careful").graceful();
    for app in [&mut careless, &mut careful] {
        app.create_workload(0).await;
        app.create_service().await;
    }
    lab.apply(
        "ScaledObject",
        "scaler",
        json!({"spec": {"scaleTargetRef": {"name": "careless"}, "minReplicaCount": 2}}),
    )
    .await;
    let ran = lab.elasti("init careless -o json").await;
    let spec = serde_json::from_str::<Value>(&ran.out).unwrap()["spec"].take();
    assert_eq!(
        [&spec["autoscaler"], &spec["minTargetReplicas"]],
        [&json!({"type": "keda", "name": "scaler"}), &json!(2)]
    );
    assert!(
        ["headless", "no preStop", "every 30 s"]
            .iter()
            .all(|words| ran.err.contains(words)),
        "{ran:?}"
    );

    let ran = lab
        .elasti(&format!("init careful --elasti-namespace {}", lab::HOME))
        .await;
    assert_eq!(ran.err, "");
    feed("kubectl apply -f -", &ran.out).await;
    careful.sleeps().await;
    careful.ask().await;
    assert_eq!(lab.elasti("init nothing").await.code, 4);
}

#[tokio::test]
async fn it_runs_as_a_kubectl_plugin_and_completes_in_a_shell() {
    let (_lab, folder) = (Lab::shared("plugin").await, node::scratch("plugin"));
    std::os::unix::fs::symlink(node::elasti(), folder.join("kubectl-elasti")).unwrap();
    let help = feed(
        "bash",
        &format!("PATH={}:$PATH kubectl elasti why --help", folder.display()),
    )
    .await;
    assert!(help.contains("Usage: kubectl elasti why"), "{help}");
    let complete =
        "COMP_WORDS=(elasti wa); COMP_CWORD=1; _elasti elasti wa elasti; echo ${COMPREPLY[@]}";
    assert_eq!(
        feed(
            "bash",
            &format!("source <({} completions bash); {complete}", node::elasti())
        )
        .await,
        "wake\n"
    );
}

#[tokio::test]
async fn kubeelastis_wake_call_works_on_every_operator_for_those_who_may_patch() {
    let lab = Lab::shared("wake-call").await;
    let kubectl = async |line: &str| {
        node::run(&format!("kubectl -n wake-call create {line}"))
            .await
            .trim()
            .to_owned()
    };
    kubectl("serviceaccount waker").await;
    kubectl("role waker --verb patch --resource elastiservices").await;
    kubectl("rolebinding waker --role waker --serviceaccount wake-call:waker").await;
    let (waker, stranger) = (kubectl("token waker").await, kubectl("token default").await);
    for (index, pod) in lab.pods_of(OPERATOR).await.iter().enumerate() {
        let app = lab.app(&format!("web-{index}")).asleep().await;
        let url = format!(
            "http://{}:8013/informer/incoming-request",
            text(&pod["status"]["podIP"])
        );
        let post_as = async |token: Option<&str>, body: String| {
            let request = net::client(false).post(&url).body(body);
            net::send(match token {
                Some(token) => request.bearer_auth(token),
                None => request,
            })
            .await
        };
        let post = async |body| post_as(Some(&waker), body).await;
        let call = |service: &str| {
            json!({"count": 1, "svc": service, "namespace": "wake-call"}).to_string()
        };
        for (token, status) in [(None, 401), (Some("forged"), 401), (Some(&stranger), 403)] {
            assert_eq!(post_as(token, call(&app.name)).await.0, status);
        }
        assert!(lab.get("ElastiService", &app.name).await["metadata"]["annotations"].is_null());
        assert_eq!(
            post(call(&app.name)).await,
            (
                200,
                r#"{"message":"Request received successfully!"}"#.into()
            )
        );
        app.has_replicas(1).await;
        assert_eq!(
            [
                post(call("nobody")).await.0,
                post("{".into()).await.0,
                net::get(&url).await.0
            ],
            [404, 400, 405]
        );
    }
    // The resolver can write nothing and read no pod or Secret; the operator reads no Secret and
    // runs nothing on a node.
    for (account, denied) in [
        (
            "elasti-resolver",
            "patch elastiservices,list pods,get secrets",
        ),
        (
            OPERATOR,
            "get secrets,create pods,get nodes --subresource proxy",
        ),
    ] {
        for action in denied.split(',') {
            assert_eq!(
                try_run(
                    &format!(
                        "kubectl auth can-i {action} --as system:serviceaccount:{HOME}:{account}"
                    ),
                    b""
                )
                .await
                .out,
                "no\n"
            );
        }
    }
}
