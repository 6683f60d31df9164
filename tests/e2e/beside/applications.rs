//! Whole applications: needs, workers, CronJobs, and kinds that another operator owns.

use elasti_tests::{
    app::trigger,
    example::{Example, MEMBERS},
    node::{elasti, run, try_run},
    *,
};

async fn cycle_the_example(lab: &Lab, cycles: usize) {
    let mut example = Example::start(lab).await;
    example.view_page().await;
    for cycle in 0..cycles {
        example.falls_asleep().await;
        if cycle == 0 {
            throughout(seconds(10), "it has no pods", async || {
                example.pods().await.is_empty()
            })
            .await;
        }
        example.view_page().await;
        example.is_awake().await;
        // This one uses the pool's connection again.
        example.view_page().await;
    }

    for name in MEMBERS {
        lab.app(name).says("Ready", "Managed").await;
    }
    let done = format!(
        "kubectl exec -n {} redis-0 -- redis-cli get done",
        lab.namespace
    );
    until("the worker to have done a job for each view", async || {
        run(&done)
            .await
            .trim()
            .parse()
            .is_ok_and(|done: usize| done > 2 * cycles)
    })
    .await;
}

#[tokio::test]
async fn the_example_reaches_zero_pods_and_one_page_view_brings_it_back_with_its_data() {
    let lab = Lab::shared("application").await;
    cycle_the_example(&lab, 2).await;

    let init = async |name: &str| {
        let ran = try_run(
            &format!("{} init {name} -n application -o json", elasti()),
            b"",
        )
        .await;
        serde_json::from_str::<Value>(&ran.out).expect(&ran.err)["spec"].take()
    };
    for name in ["postgres", "redis"] {
        let spec = init(&format!("statefulsets/{name}")).await;
        assert_eq!([&spec["service"], &spec["wake"]["probe"]], [name; 2]);
        assert_eq!(spec["otherServices"], json!([format!("{name}-headless")]));
    }
    let report = init("report").await;
    assert_eq!(report["scaleTargetRef"]["kind"], "CronJob");
    assert_eq!(report["triggers"], json!([{"type": "dependents"}]));
}

#[tokio::test]
#[ignore = "it takes a quarter of an hour"]
async fn twenty_cycles_of_the_example_lose_nothing() {
    cycle_the_example(&Lab::shared("twenty-applications").await, 20).await;
}

#[tokio::test]
async fn a_running_job_finishes_with_what_it_needs_and_a_deletion_resumes_its_cron_job() {
    let lab = Lab::shared("cron-job").await;
    let follow = json!({"triggers": [{"type": "dependents"}]});
    let db = lab.app("db").spec(follow).awake().await;
    let script = "busybox sleep 15; busybox wget -O- http://db/";
    let container = json!({"name": "job", "image": "busybox:1.37", "args": ["sh", "-c", script]});
    let job = json!({"spec": {"template": {"spec": {"containers": [container], "restartPolicy": "Never"}}}});
    lab.apply(
        "CronJob",
        "report",
        json!({"spec": {"schedule": "* * * * *", "jobTemplate": job}}),
    )
    .await;
    let spec = json!({"service": null, "needs": [{"name": "db"}], "scaleTargetRef": {"apiVersion": "batch/v1", "kind": "CronJob"}});
    let report = lab.app("report").query("vector(1)").spec(spec);
    report.create_elasti_service().await;

    let cron_job = async || lab.get("CronJob", "report").await;
    until("a Job", async || {
        cron_job().await["status"]["active"].is_array()
    })
    .await;
    report
        .edit(json!({"triggers": [trigger("vector(0)")]}))
        .await;
    report.reaches("Asleep").await;
    assert_eq!(cron_job().await["spec"]["suspend"], true);
    db.says("Asleep", "DependentsAwake").await;
    db.sleeps().await;
    assert_eq!(lab.list("Job", "").await[0]["status"]["succeeded"], 1);
    assert_eq!(
        db.events("SuccessToScale").await.lines().count(),
        1,
        "it slept only once"
    );

    lab.delete("ElastiService", "report").await;
    lab.gone("ElastiService", "report").await;
    let handed_back = cron_job().await;
    assert_eq!(handed_back["spec"]["suspend"], false);
    assert!(handed_back["metadata"]["annotations"].is_null());
}

#[tokio::test]
async fn a_run_that_was_missed_in_a_sleep_starts_at_the_wake_and_its_cron_job_knows_of_it() {
    let lab = Lab::shared("missed-run").await;
    let mut yearly = app::idle_cron_job();
    merge(&mut yearly, json!({"spec": {"schedule": "0 0 1 7 *"}}));
    lab.apply("CronJob", "report", yearly).await;
    let target = json!({"apiVersion": "batch/v1", "kind": "CronJob"});
    let report = lab
        .app("report")
        .idle()
        .spec(json!({"service": null, "scaleTargetRef": target}));
    report.create_elasti_service().await;

    let long_ago = "2020-01-01T00:00:00Z";
    let cron_job = async || lab.get("CronJob", "report").await;
    for is_handed_back in [false, false, true] {
        report
            .edit(json!({"triggers": [trigger("vector(0)")]}))
            .await;
        report.reaches("Asleep").await;
        run("kubectl delete jobs --all -n missed-run").await;
        until("the Job to be forgotten", async || {
            cron_job().await["status"]["active"].is_null()
        })
        .await;
        lab.patch(
            "CronJob",
            "report/status",
            json!({"status": {"lastScheduleTime": long_ago}}),
        )
        .await;
        match is_handed_back {
            false => {
                report
                    .edit(json!({"triggers": [trigger("vector(1)")]}))
                    .await
            }
            true => lab.delete("ElastiService", "report").await,
        }
        until("the run to be recorded", async || {
            cron_job().await["status"]["lastScheduleTime"] != long_ago
        })
        .await;
    }
}

/// Plays an operator that keeps its Deployment at one replica, unless its Cluster is hibernated.
async fn fight_back(app: &App) {
    loop {
        let cluster = app.api.get("Cluster", &app.name).await;
        let is_running = cluster["metadata"]["annotations"]["cnpg.io/hibernation"] != "on";
        if app.replicas().await != i64::from(is_running) {
            app.scale(is_running.into()).await;
        }
        sleep(millis(200)).await;
    }
}

#[tokio::test]
async fn a_workload_whose_operator_fights_back_sleeps_by_its_recipe() {
    let lab = Lab::shared("recipe").await;
    let cluster = lab
        .apply("Cluster", "db", json!({"spec": {"instances": 1}}))
        .await;
    let db = lab.app("db").idle().awake().await;
    let owner = json!({"apiVersion": cluster["apiVersion"], "kind": "Cluster", "name": "db", "uid": cluster["metadata"]["uid"], "controller": true});
    lab.patch(
        "Deployment",
        "db",
        json!({"metadata": {"ownerReferences": [owner]}}),
    )
    .await;

    let test = async {
        assert!(
            db.says("Warning", "CheckSpec")
                .await
                .contains("controlled by Cluster db")
        );
        db.says("Ready", "ScaleFight").await;

        db.edit(
            json!({"scaleTargetRef": {"apiVersion": cluster["apiVersion"], "kind": "Cluster"}}),
        )
        .await;
        db.sleeps().await;
        db.ask().await;
        db.sleeps().await;
        lab.delete("ElastiService", "db").await;
        lab.gone("ElastiService", "db").await;
        let annotations = lab.get("Cluster", "db").await["metadata"]["annotations"].take();
        assert_eq!(annotations, json!({"cnpg.io/hibernation": "off"}));
    };
    tokio::select! {
        () = test => {}
        () = fight_back(&db) => {}
    }
}

#[tokio::test]
async fn a_dependent_that_waits_starts_after_its_dependency() {
    let lab = Lab::shared("wait").await;
    let follow = json!({"triggers": [{"type": "dependents"}]});
    let db = lab.app("db").blocked().spec(follow).asleep().await;
    let needs = json!({"needs": [{"name": "db", "wait": true}]});
    let api = lab.app("api").spec(needs).asleep().await;
    let caller = api.ask_later();
    db.has_replicas(1).await;
    until("the status to say why", async || {
        api.says("Asleep", "Request")
            .await
            .contains("once ElastiService db is ready")
    })
    .await;
    assert_eq!(api.replicas().await, 0);

    db.unblock().await;
    caller.outcome().await.unwrap();
}

#[tokio::test]
async fn callers_reach_a_real_database_long_before_its_exec_probe_first_runs() {
    let lab = Lab::shared("wake-probe").await;
    let answer = async |name: &str, image: &str, port: u16, script: &str, request: &str| {
        let probe =
            json!({"httpGet": null, "exec": {"command": ["false"]}, "initialDelaySeconds": 3600});
        let container = json!({"image": image, "command": ["sh", "-ec", script], "ports": [{"containerPort": port}], "readinessProbe": probe});
        let app = lab.app(name).port("tcp", port).container(container);
        let app = app.pod(json!({"spec": {"securityContext": {"runAsUser": 999}}}));
        let app = app.spec(json!({"wake": {"probe": name}})).asleep().await;
        net::Wire::open(app.address(80), request).await
    };
    let postgres = "initdb --auth=trust /tmp/data; echo 'host all all all trust' >> /tmp/data/pg_hba.conf; \
                    exec postgres -D /tmp/data -c listen_addresses='*' -c unix_socket_directories=/tmp";
    let start_up = "\0\0\0\x17\0\x03\0\0user\0postgres\0\0";
    let (mut postgres, mut redis) = tokio::join!(
        answer("postgres", "postgres:15", 5432, postgres, start_up),
        answer(
            "redis",
            "redis:7",
            6379,
            "exec redis-server --protected-mode no",
            "PING\r\n"
        )
    );
    assert_eq!(redis.read_to("\r\n").await, "+PONG\r\n");
    assert!(postgres.read_to("server_version").await.starts_with('R'));
}
