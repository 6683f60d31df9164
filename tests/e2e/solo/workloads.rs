//! Real programs in groups, idle and working. But for the cooldown, every setting is the default.
//! `tests/workloads` runs this.

use elasti_tests::{
    api::Api,
    browser::Browser,
    group::Group,
    node::{run, try_run},
    workloads::*,
    *,
};
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream};
use std::{panic::AssertUnwindSafe, process::Stdio};
use tokio::{io::AsyncWriteExt, task::JoinSet, time::interval};

const COOLDOWN: Duration = Duration::from_mins(1);
const LONG: Duration = Duration::from_mins(3);
const MAX_IDLE: Duration = Duration::from_mins(3);
/// The time for two polls, the settle time, and each tier's turn to stop.
const STOPPING: Duration = Duration::from_secs(100);
const SITUATIONS_AT_ONCE: usize = 7;
const MONITOR: &str = "Mozilla/5.0+(compatible; UptimeRobot/2.0; http://www.uptimerobot.com/)";

type Situation = fn(Api) -> LocalBoxFuture<'static, ()>;

/// The longest come first.
const SITUATIONS: [(&str, Situation); 16] = [
    ("forgotten-ingress", |api| {
        tab_behind_ingress(api).boxed_local()
    }),
    ("forgotten-jupyter", |api| {
        forgotten_tab(jupyter(&api)).boxed_local()
    }),
    ("forgotten-streamlit", |api| {
        forgotten_tab(streamlit(&api)).boxed_local()
    }),
    ("idle-shop", |api| idle_shop(api).boxed_local()),
    ("rq-counts", |api| {
        job(api, "rq", "count", false).boxed_local()
    }),
    ("celery-counts", |api| {
        job(api, "celery", "count", false).boxed_local()
    }),
    ("idle-jupyter", |api| {
        idle_page(jupyter(&api), "/api").boxed_local()
    }),
    ("idle-streamlit", |api| {
        idle_page(streamlit(&api), "/_stcore/health").boxed_local()
    }),
    ("jupyter-cell", |api| {
        running_cell(api, "compute").boxed_local()
    }),
    ("asked-jupyter", |api| {
        running_cell(api, "wait").boxed_local()
    }),
    ("streamlit-run", |api| long_run(api).boxed_local()),
    ("rq-computes", |api| {
        job(api, "rq", "compute", true).boxed_local()
    }),
    ("celery-saves-rows", |api| {
        job(api, "celery", "save_rows", true).boxed_local()
    }),
    ("port-forward", |api| {
        forwarded_transaction(api).boxed_local()
    }),
    ("back-to-back", |api| back_to_back(api).boxed_local()),
    ("exec", |api| task_by_exec(api).boxed_local()),
];

#[tokio::test]
#[ignore = "tests/workloads runs it, in a quarter of an hour"]
async fn real_programs_sleep_when_they_are_idle_and_are_never_stopped_at_work() {
    let defaults = json!({"pollingInterval": null, "settleTime": null, "shortestSleep": null});
    let mut values = json!({"elastiController": {"manager": {"env": defaults}}});
    if std::env::var_os("RECORD").is_some() {
        values["global"]["logLevel"] = recording::LOG_LEVEL.into();
    }
    let lab = Lab::alone("workloads", values).await;

    let wanted = std::env::var("SITUATIONS").unwrap();
    let is_wanted =
        |name: &str| wanted.is_empty() || wanted.split(' ').any(|word| name.contains(word));
    let attempt = async |(name, situation): (&'static str, Situation)| {
        let api = lab.fresh_namespace(name).await;
        let has_passed = AssertUnwindSafe(situation(api))
            .catch_unwind()
            .await
            .is_ok();
        if !has_passed {
            println!(
                "{}",
                try_run(
                    &format!("kubectl get els -n {name} -o jsonpath={{..triggers}}{{..callers}}"),
                    b""
                )
                .await
                .out
            );
        }
        println!("{name}: {}", if has_passed { "passed" } else { "FAILED" });
        lab.within("").delete("Namespace", name).await;
        (!has_passed).then_some(name)
    };
    let chosen = stream::iter(SITUATIONS.into_iter().filter(|(name, _)| is_wanted(name)));
    let outcomes: Vec<_> = chosen
        .map(attempt)
        .buffer_unordered(SITUATIONS_AT_ONCE)
        .collect()
        .await;
    assert!(!outcomes.is_empty(), "no situation has such a name");
    assert_eq!(Vec::from_iter(outcomes.into_iter().flatten()), [""; 0]);
}

/// A group, with the pods that it had once it was up.
struct Running {
    group: Group,
    /// The entrance is the first.
    apps: Vec<App>,
    pods: Vec<Value>,
}

impl Running {
    async fn start(mut apps: Vec<App>, changes: Value) -> Self {
        for app in &mut apps {
            if !["rq", "celery"].contains(&app.name.as_str()) {
                app.create_service().await;
            }
            app.create_workload(1).await;
        }
        let mut spec = json!({"cooldownPeriod": COOLDOWN.as_secs(), "entrances": [apps[0].name], "sleep": {"discardData": true}});
        merge(&mut spec, changes);
        let group = Group::create(&apps[0].api, spec).await;
        let is_up = async || group.status().await["phase"] == "Awake";
        within(LONG, "the group to be up", is_up).await;
        group.all_reach(apps.len(), "Awake").await;
        let entrance = apps[0].address(80);
        until("the Service", async || {
            tokio::net::TcpStream::connect(entrance).await.is_ok()
        })
        .await;
        let mut pods = Vec::new();
        for app in &apps {
            pods.push(app.pods().await.remove(0));
        }
        Self { group, apps, pods }
    }

    fn name(&self) -> &str {
        &self.group.0.namespace
    }

    fn address(&self, index: usize) -> String {
        text(&self.pods[index]["status"]["podIP"])
    }

    /// Saves the counters of one member's pod. They show nothing of a pod that has to be asked.
    fn record(&self, index: usize) {
        if self.name().starts_with("asked-") {
            return;
        }
        recording::save(
            &format!("{}.{}", self.name(), self.apps[index].name),
            &self.pods[index],
        );
    }

    async fn is_whole(&self) -> bool {
        let deployments = self.group.0.list("Deployment", "").await;
        deployments
            .iter()
            .all(|deployment| deployment["spec"]["replicas"] == 1)
    }

    /// Asserts that no member is stopped until something has finished, and that the group then sleeps.
    async fn works_until(&self, worker: usize, mut has_finished: impl AsyncFnMut() -> bool) {
        let (began, mut reason) = (Instant::now(), String::new());
        let outcome = AssertUnwindSafe(within(LONG * 2, "the work to finish", async || {
            assert!(
                self.is_whole().await,
                "{} was stopped after {:?}",
                self.name(),
                began.elapsed()
            );
            if reason.is_empty() && began.elapsed() > COOLDOWN * 2 {
                let why = try_run(
                    &format!("{} why default -n {}", node::elasti(), self.name()),
                    b"",
                )
                .await
                .out;
                reason = why.lines().skip(1).take(4).collect::<Vec<_>>().join("\n");
            }
            has_finished().await
        }));
        let outcome = outcome.catch_unwind().await;
        self.record(worker);
        assert!(outcome.is_ok() && began.elapsed() > LONG - seconds(30));
        println!(
            "{} worked for {:.0?}:\n{reason}",
            self.name(),
            began.elapsed()
        );
    }

    async fn sleeps(&self, limit: Duration) {
        let began = Instant::now();
        within(limit, &format!("{} to sleep", self.name()), async || {
            self.is_asleep().await
        })
        .await;
        println!("{} slept after {:.0?}", self.name(), began.elapsed());
    }

    async fn is_asleep(&self) -> bool {
        self.group.status().await["phase"] == "Asleep"
    }

    /// Asserts that it sleeps within the limit, and stays asleep for three cooldowns.
    async fn rests(&self, limit: Duration) {
        let outcome = AssertUnwindSafe(self.sleeps(limit)).catch_unwind().await;
        (0..self.apps.len()).for_each(|index| self.record(index));
        assert!(outcome.is_ok());
        throughout(LONG, &format!("{} is asleep", self.name()), async || {
            self.is_asleep().await
        })
        .await;
    }

    fn in_pod(&self, index: usize, verb: &str) -> String {
        format!(
            "kubectl {verb} -n {} {}",
            self.name(),
            text(&self.pods[index]["metadata"]["name"])
        )
    }

    async fn has_finished_job(&self, index: usize) -> bool {
        try_run(&self.in_pod(index, "logs"), b"")
            .await
            .out
            .contains("the job has finished")
    }
}

/// As [`until`], with a limit of its own, and at a pace that spares the node.
async fn within(limit: Duration, what: &str, mut check: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while !check().await {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(seconds(3)).await;
    }
}

/// A monitor that calls the Service and has to get 200, and a scrape of the pod.
fn watchers(running: &Running, path: &str) -> JoinSet<()> {
    let mut watchers = JoinSet::new();
    let (monitored, scraped) = (
        running.apps[0].url(path),
        format!("http://{}:8080/metrics", running.address(0)),
    );
    watchers.spawn(async move {
        let mut ticks = interval(seconds(10));
        loop {
            ticks.tick().await;
            let (status, body) = net::send(
                net::client(false)
                    .get(&monitored)
                    .header("user-agent", MONITOR),
            )
            .await;
            assert_eq!(status, 200, "{body}");
        }
    });
    watchers.spawn(async move {
        let (client, mut ticks) = (net::client(true), interval(seconds(15)));
        loop {
            ticks.tick().await;
            net::send(client.get(&scraped).timeout(seconds(5))).await;
        }
    });
    watchers
}

async fn idle_page(app: App, path: &str) {
    let running = Running::start(vec![app], json!({})).await;
    let mut watchers = watchers(&running, path);
    sleep(COOLDOWN / 2).await;
    net::get(running.apps[0].url("/")).await;
    running.rests(LONG).await;
    assert!(watchers.try_join_next().is_none());
}

async fn idle_shop(api: Api) {
    let workers = ["rq", "celery"].map(|name| worker(&api, name, "true"));
    let apps = [tomcat(&api), postgres(&api), redis(&api)]
        .into_iter()
        .chain(workers);
    let running = Running::start(apps.collect(), json!({})).await;
    let mut watchers = watchers(&running, "/");
    // An exporter asks each store for its figures.
    let exporters = [
        format!(
            "{} -c TABLE/**/pg_stat_database",
            psql(running.address(1), 5432)
        ),
        format!(
            "{}/debian/usr/bin/redis-cli -h {} info",
            tools(),
            running.address(2)
        ),
    ];
    for exporter in exporters {
        watchers.spawn(async move {
            let mut ticks = interval(seconds(15));
            loop {
                ticks.tick().await;
                try_run(&format!("timeout 5 {exporter}"), b"").await;
            }
        });
    }
    running.rests(LONG + STOPPING).await;
    assert!(watchers.try_join_next().is_none());
}

/// With a backlog, the job is waiting when its worker starts. Otherwise the worker has been idle for a while.
async fn job(api: Api, kind: &str, job: &str, is_backlog: bool) {
    let time = LONG.as_secs();
    let enqueue = match kind {
        "rq" => format!("rq enqueue --url redis://redis:80 --timeout 600 jobs.{job} %{time}"),
        _ => format!("celery --app jobs call jobs.run --args [\"{job}\",{time}]"),
    };
    let first = if is_backlog {
        enqueue.replace('"', "\\\"")
    } else {
        "true".into()
    };
    let apps = vec![
        App::new(&api, "web"),
        redis(&api),
        worker(&api, kind, &first),
    ];
    let running = Running::start(apps, json!({})).await;
    if !is_backlog {
        // Alike and evenly spaced, these would be a heartbeat. Small, they could pass for the kubelet's probes.
        for (bytes, pause) in [
            (20_000, 35),
            (90_000, 20),
            (40_000, 45),
            (70_000, 25),
            (30_000, 0),
        ] {
            let url = running.apps[0].url(&format!("/bytes/{bytes}"));
            assert_eq!(net::get(&url).await.0, 200);
            sleep(seconds(pause)).await;
        }
        run(&format!("{} -- {enqueue}", running.in_pod(2, "exec"))).await;
    }
    running
        .works_until(2, async || running.has_finished_job(2).await)
        .await;
    running.sleeps(COOLDOWN + STOPPING).await;
}

async fn task_by_exec(api: Api) {
    let running = Running::start(vec![tomcat(&api)], json!({})).await;
    let task = format!("{} -i -- python", running.in_pod(0, "exec"));
    let task = tokio::spawn(async move {
        node::feed(
            &task,
            &format!("import jobs; jobs.compute({})", LONG.as_secs()),
        )
        .await
    });
    running.works_until(0, async || task.is_finished()).await;
    task.await.unwrap();
    running.sleeps(COOLDOWN + STOPPING).await;
}

/// Opens the page, with a notebook that has this cell if it is JupyterLab's. `query` is for Streamlit.
async fn open_page(app: &App, cell: &str, query: &str) -> Browser {
    until("the way in", async || {
        net::get(app.url("/api")).await.0 == 200
    })
    .await;
    let path = match app.name.as_str() {
        "streamlit" => format!("/{query}"),
        _ => {
            let cell = json!({"cell_type": "code", "source": cell, "id": "cell", "metadata": {}, "outputs": [], "execution_count": null});
            let metadata = json!({"kernelspec": {"name": "python3", "display_name": "Python 3"}});
            let notebook =
                json!({"cells": [cell], "metadata": metadata, "nbformat": 4, "nbformat_minor": 5});
            let save = net::client(false).put(app.url("/api/contents/work.ipynb?token=secret"));
            assert_eq!(
                net::send(save.json(&json!({"type": "notebook", "content": notebook})))
                    .await
                    .0,
                201
            );
            "/lab/tree/work.ipynb?token=secret".into()
        }
    };
    let browser = Browser::open(&app.url(&path)).await;
    within(LONG, "the page", async || {
        browser.shows("The page is up").await || browser.shows("| Idle").await
    })
    .await;
    browser
}

/// A cell that only waits takes the manual's recipe.
async fn running_cell(api: Api, job: &str) {
    let recipe = (job == "wait").then(|| manual::yaml("docs/using/recipes.md", "/api/kernels"));
    let changes = recipe.map_or(json!({}), |recipe| {
        serde_saphyr::from_str(&recipe.replace("TOKEN", "secret")).unwrap()
    });
    let running = Running::start(vec![jupyter(&api)], changes).await;
    let cell = format!(
        "import sys; sys.path.append('/scripts'); import jobs; jobs.{job}({})",
        LONG.as_secs()
    );
    let browser = open_page(&running.apps[0], &cell, "").await;
    browser
        .evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        .await;
    until("the cell to run", async || browser.shows("| Busy").await).await;
    drop(browser);
    running
        .works_until(0, async || running.has_finished_job(0).await)
        .await;
    running.sleeps(COOLDOWN + STOPPING).await;
}

async fn long_run(api: Api) {
    let running = Running::start(vec![streamlit(&api)], json!({})).await;
    let browser = open_page(
        &running.apps[0],
        "",
        &format!("?seconds={}", LONG.as_secs()),
    )
    .await;
    running
        .works_until(0, async || browser.shows("The run has finished").await)
        .await;
}

async fn forgotten_tab(app: App) {
    let trigger = json!({"type": "connections", "metadata": {"maxIdle": MAX_IDLE.as_secs()}});
    let running = Running::start(vec![app], json!({"triggers": [trigger]})).await;
    let browser = open_page(&running.apps[0], "1 + 1", "").await;
    throughout(
        MAX_IDLE - seconds(20),
        "a waiting person is served",
        async || running.is_whole().await,
    )
    .await;
    // It takes six pings, or three minutes, to tell that a tab is forgotten.
    running.rests(COOLDOWN + STOPPING).await;

    browser.reload().await;
    let is_back =
        async || browser.shows("The page is up").await || browser.shows("Skip to main panel").await;
    within(LONG, "the page to be back", is_back).await;
    assert!(running.is_whole().await);
}

async fn tab_behind_ingress(api: Api) {
    let mut app = jupyter(&api);
    let _traefik = app.behind_traefik(18_090).await;
    forgotten_tab(app).await;
}

async fn back_to_back(api: Api) {
    let running = Running::start(vec![App::new(&api, "model")], json!({})).await;
    let url = running.apps[0].url("/poll/1000");
    let client = tokio::spawn(async move {
        let began = Instant::now();
        while began.elapsed() < LONG {
            let (status, body) = net::send(net::client(false).post(&url).body("a prompt")).await;
            assert_eq!(status, 200, "{body}");
        }
    });
    running.works_until(0, async || client.is_finished()).await;
    client.await.unwrap();
    running.sleeps(COOLDOWN + STOPPING).await;
}

async fn forwarded_transaction(api: Api) {
    let running = Running::start(vec![App::new(&api, "web"), postgres(&api)], json!({})).await;
    let mut forward = node::command(&format!("{} 15432:5432", running.in_pod(1, "port-forward")));
    let _forward = forward.stdout(Stdio::null()).spawn().unwrap();
    let psql = format!(
        "{} -v ON_ERROR_STOP=1 dbname=postgres",
        psql("127.0.0.1", 15_432)
    );
    until("the port-forward", async || {
        try_run(&psql, b"").await.code == 0
    })
    .await;

    let mut session = node::command(&psql)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = session.stdin.take().unwrap();
    input
        .write_all(b"BEGIN; CREATE TABLE orders (id int);\n")
        .await
        .unwrap();
    let began = Instant::now();
    running
        .works_until(1, async || began.elapsed() > LONG)
        .await;
    input.write_all(b"COMMIT; TABLE orders;\n").await.unwrap();
    drop(input);
    assert!(session.wait().await.unwrap().success());
    running.sleeps(COOLDOWN + STOPPING).await;
}
