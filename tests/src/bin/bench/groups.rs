//! Groups of ten members: the wake of one, and the cost of many.

use crate::{
    cold_request::{ColdRequest, report},
    each, lab, mebibytes, quantile,
    scale::{operator, page, writes},
};
use elasti_tests::{
    group::Group,
    lab::{HOME, OPERATOR, RESOLVER},
    net::metric,
    node::Process,
    *,
};

const MEMBERS: usize = 10;
const ROUNDS: usize = 9;
/// Of those of `many`, how many are workers with no Service.
const WORKERS: usize = 2;

/// A request that goes through all of a group's members, each of which starts in 2 s, beside the
/// time until the slowest logs that it is listening.
pub async fn first_page_view() {
    let lab = lab("bench-group", json!({})).await;
    let mut apps = Vec::new();
    for index in 0..MEMBERS {
        let mut app = lab.app(&format!("link-{index}")).env("START_MS", 2000);
        if index + 1 < MEMBERS {
            app = app.env("NEXT", format!("link-{}", index + 1));
        }
        app.create_workload(1).await;
        app.create_service().await;
        apps.push(app);
    }
    let spec = json!({"spec": {"entrances": ["link-0"]}});
    lab.apply("ElastiGroup", "default", spec).await;

    let servers: Vec<_> = apps.iter().map(|app| (&*app.name, "listening")).collect();
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        Group(lab.clone()).all_reach(MEMBERS, "Awake").await;
        assert_eq!(lab.elasti("sleep default --force").await.code, 0);
        until("the last pod to go", async || {
            lab.list("Pod", "").await.is_empty()
        })
        .await;
        sleep(millis(fastrand::u64(2000..3000))).await;

        let request = async {
            let (_, answer) = net::get(apps[0].url("/chain")).await;
            assert!(answer.ends_with("the end"), "{answer}");
        };
        rounds.push(ColdRequest::measure(&lab, &servers, request).await);
    }
    report("first page view", &rounds);
}

/// Labelled namespaces, all asleep. `GROUPS_COUNT` replaces their number. One node cannot run their
/// pods, so the Deployments are paused, kube-proxy is stopped, and the mode Down takes them to zero.
pub async fn many() {
    let count: usize = std::env::var("GROUPS_COUNT").map_or(500, |text| text.parse().unwrap());
    let limit = json!({"resources": {"limits": {"memory": "160Mi"}}});
    let values = json!({
        "agent": {"enabled": true},
        "groups": {"defaults": {"entrances": ["app-0"], "mode": "Down"}},
        "elastiController": {"replicas": 1, "manager": limit},
        "elastiResolver": {"proxy": limit},
    });
    let lab = lab("bench-groups", values).await;
    let _kube_proxy = Process::named("kube-proxy").unwrap().freeze();
    let namespace = |index| lab.within(&format!("preview-{index}"));

    each(0..count, async |index| {
        let api = namespace(index);
        lab.within("")
            .apply("Namespace", &api.namespace, json!({}))
            .await;
        for member in 0..MEMBERS {
            let requests = json!({"resources": {"requests": {"cpu": "100m", "memory": "128Mi"}}});
            let mut app = App::new(&api, &format!("app-{member}")).container(requests);
            app.workload["paused"] = true.into();
            app.create_workload(1).await;
            if member < MEMBERS - WORKERS {
                app.create_service().await;
            }
        }
    })
    .await;
    let began = Instant::now();
    each(0..count, async |index| {
        Group(namespace(index)).label(Some("30m")).await
    })
    .await;
    all_asleep(&lab, count).await;
    println!(
        "{count} groups enrolled and at zero in {} s",
        began.elapsed().as_secs()
    );

    let resume = json!({"metadata": {"annotations": {"elasti.truefoundry.com/mode": "Enforce"}}});
    each(0..count, async |index| {
        namespace(index)
            .patch("ElastiGroup", "default", resume.clone())
            .await;
    })
    .await;
    all_asleep(&lab, count).await;

    let process = operator(&lab).await;
    let (since, cpu) = (node::now(), process.cpu());
    sleep(seconds(35)).await;
    let cores = (process.cpu() - cpu) / 35.0;
    println!(
        "{} writes in 35 s of steady state, at {cores:.3} cores",
        writes(since)
    );
    let ready = lab.within("").list("ElastiGroup", "").await;
    let ready = ready
        .iter()
        .filter(|group| group["status"]["conditions"][0]["status"] == "True");
    let watches = metric(
        &lab.scrape(OPERATOR, "/metrics").await,
        "elasti_operator_informer_count{",
    );
    println!("{} groups are Ready; {watches} watches", ready.count());
    println!(
        "peak memory: operator {:.1} MiB, resolver {:.1} MiB",
        mebibytes(process, "VmHWM"),
        mebibytes(lab.processes_of(RESOLVER).await[0], "VmHWM")
    );

    for command in [
        "status -A".into(),
        format!("report -A --elasti-namespace {HOME}"),
    ] {
        let mut times = Vec::new();
        for _ in 0..5 {
            let began = Instant::now();
            let ran = lab.elasti(&command).await;
            times.push(began.elapsed().as_secs_f64());
            assert!(ran.out.matches("preview-").count() >= count, "{ran:?}");
        }
        println!("elasti {command} takes {:.2} s", quantile(&times, 0.5));
    }
    let page = lab
        .home()
        .list("ConfigMap", "elasti.truefoundry.com/record-day")
        .await;
    println!(
        "a day of the record has {} bytes",
        page[0]["data"].to_string().len()
    );

    let since = node::now();
    lab.home().delete("Pod", &lab.leader().await).await;
    until("a new operator", async || operator(&lab).await != process).await;
    all_asleep(&lab, count).await;
    let peak = mebibytes(operator(&lab).await, "VmHWM");
    println!(
        "a restart takes {} writes; peak memory {peak:.1} MiB",
        writes(since)
    );
}

/// Waits until every member is Asleep, and nothing has been written for a while.
async fn all_asleep(lab: &Lab, groups: usize) {
    let deadline = Instant::now() + seconds(1200);
    loop {
        let since = node::now();
        sleep(seconds(20)).await;
        let asleep = metric(&page(lab).await, "elasti_actors{phase=\"Asleep\"}");
        if asleep == (groups * MEMBERS) as f64 && writes(since) == 0 {
            return;
        }
        assert!(
            Instant::now() < deadline,
            "only {asleep} members are asleep"
        );
    }
}
