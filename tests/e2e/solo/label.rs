//! The label that makes a group. It runs alone because the example's pods take most of the node.

use elasti_tests::{
    example::Example,
    faults::{CLUSTER_FAULTS, Fault, inflict},
    group::Group,
    node::run,
    *,
};
use std::process::Stdio;
use tokio::process::Child;

const INGRESS: &str = "http://127.0.0.1:18083/";

/// Runs Traefik for a namespace's Ingresses, and waits until it reaches the example.
async fn traefik(lab: &Lab) -> Child {
    let flags = "--global.checkNewVersion=false --entryPoints.web.address=127.0.0.1:18083 --providers.kubernetesingress.namespaces";
    let traefik = node::command(&format!("traefik {flags}={}", lab.namespace))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    until("Traefik to have the pod", async || {
        let request = net::client(false).get(format!("{INGRESS}healthz"));
        net::send(request.header("host", "shop.example")).await.0 == 200
    })
    .await;
    traefik
}

#[tokio::test]
async fn one_label_sleeps_the_example_and_one_page_view_through_traefik_wakes_it() {
    let lab = Lab::alone("labelled", json!({})).await;
    let mut example = Example::deploy(&lab).await;

    let group = Group(lab.clone());
    group.label(Some("half-an-hour")).await;
    let warnings = "kubectl get events -n labelled --field-selector reason=NotEnrolled";
    until("the Event", async || {
        run(warnings).await.contains("sleep-after=30m")
    })
    .await;
    group.label(Some("30m")).await;
    group.all_reach(6, "Awake").await;
    let _traefik = traefik(&lab).await;
    example.view_page_at(INGRESS).await;

    group.label(Some("5")).await;
    until("the entrance to sleep", async || {
        lab.app("web").replicas().await == 0
    })
    .await;
    group.all_reach(6, "Asleep").await;
    until("the last pod to go", async || {
        example.pods().await.is_empty()
    })
    .await;
    let asleep_since = Instant::now();
    group.label(Some("30m")).await;
    throughout(seconds(10), "it has no pods", async || {
        example.pods().await.is_empty()
    })
    .await;

    let status = lab.elasti("status").await;
    for words in [
        "group/default",
        "├─ web.deployment",
        "└─ redis.statefulset",
        "100m,208Mi",
    ] {
        assert!(status.code == 0 && status.out.contains(words), "{status:?}");
    }
    // The record is written every 15 s, so at first it has only the members that stopped first.
    until("the savings to count all 208Mi", async || {
        let gib_hours = 0.2 * asleep_since.elapsed().as_secs_f64() / 3600.0;
        let savings = lab.elasti("savings --since 1d --memory-price 1000 -o csv");
        let savings = savings.await.out;
        let cells: Vec<_> = savings.lines().nth(1).unwrap().split(',').collect();
        assert_eq!(cells[0], "\"labelled\"", "{savings}");
        cells[5].parse::<f64>().unwrap() > 1000.0 * gib_hours
    })
    .await;

    example.view_page_at(INGRESS).await;
    group.all_reach(6, "Awake").await;
    example.view_page_at(INGRESS).await;
    let why = lab.elasti("why default").await;
    assert!(why.out.contains("to port http: GET /"), "{why:?}");

    group.label(None).await;
    until("the hand-back", async || {
        lab.list("ElastiService", "").await.is_empty()
    })
    .await;
    example.view_page_at(INGRESS).await;
}

/// Calls one of the example's members from outside the group, in its own protocol.
async fn call(member: &str, example: &mut Example<'_>, service: &App) {
    match member {
        "web" => example.view_page_at(INGRESS).await,
        "api" => example.view_page_at(&service.url("/")).await,
        "postgres" => {
            let start_up = "\0\0\0\x17\0\x03\0\0user\0postgres\0\0";
            let mut session = net::Wire::open(service.address(5432), start_up).await;
            assert!(session.read_to("server_version").await.starts_with('R'));
        }
        _ => {
            let mut session = net::Wire::open(service.address(6379), "PING\r\n").await;
            assert_eq!(session.read_to("\r\n").await, "+PONG\r\n");
        }
    }
}

#[tokio::test]
#[ignore = "it takes a quarter of an hour"]
async fn twenty_cycles_of_the_labelled_example_with_callers_at_any_member_and_faults_lose_nothing()
{
    let lab = Lab::alone("twenty-groups", json!({})).await;
    let mut example = Example::deploy(&lab).await;
    let group = Group(lab.clone());
    group.label(Some("30m")).await;
    group.all_reach(6, "Awake").await;
    let _traefik = traefik(&lab).await;
    // A resolver that is killed takes its connections with it, which is no fault of a group's.
    let mut faults = Vec::from(CLUSTER_FAULTS);
    faults.retain(|fault| *fault != Fault::KillResolver);
    fastrand::shuffle(&mut faults);

    for cycle in 0..20 {
        group.label(Some("5")).await;
        group.all_reach(6, "Asleep").await;
        until("the last pod to go", async || {
            example.pods().await.is_empty()
        })
        .await;
        group.label(Some("30m")).await;

        let member = fastrand::choice(["web", "api", "postgres", "redis"]).unwrap();
        let service = App::existing(&lab, member).await;
        let fault = Vec::from_iter((cycle % 2 == 1).then(|| faults.pop()).flatten());
        println!("cycle {cycle}: {member}, {fault:?}");
        // The answer may have to wait for the fault's end.
        tokio::join!(inflict(&fault, &lab, Box::pin(sleep(seconds(2)))), async {
            sleep(millis(fastrand::u64(..2000))).await;
            call(member, &mut example, &service).await;
        });
        group.all_reach(6, "Awake").await;
        match fault[..] {
            [Fault::RollResolvers | Fault::ScaleResolvers | Fault::Upgrade] => {
                example
                    .view_page_with_a_pool_that_may_be_closed(INGRESS)
                    .await;
            }
            _ => example.view_page_at(INGRESS).await,
        }
        lab.healthy().await;
    }
}
