//! Faults, under traffic.

use elasti_tests::{
    faults::{CLUSTER_FAULTS, Fault, SOAK_FAULTS, inflict, take_overlapping},
    fleet::Fleet,
    lab::{HOME, LEASE, OPERATOR, RESOLVER},
    net::metric,
    node::{audit, run},
    *,
};

#[tokio::test]
async fn a_killed_leader_and_killed_or_replaced_resolvers_strand_no_workload() {
    let lab = Lab::alone("restarts", json!({})).await;
    let mut fleet = Fleet::start(&lab).await;
    for fault in [Fault::KillLeader, Fault::KillResolver, Fault::RollResolvers] {
        fleet.suffer(&lab, &[fault]).await;
    }
    fleet.finish().await;
}

#[tokio::test]
#[ignore = "it takes five minutes"]
async fn no_fault_loses_a_request_or_strands_a_workload() {
    let lab = Lab::alone("faults", json!({})).await;
    let (mut fleet, began) = (Fleet::start(&lab).await, node::now());
    for fault in CLUSTER_FAULTS {
        fleet.suffer(&lab, &[fault]).await;
        if fault == Fault::StopApiServer(0) {
            let logs = run(&format!(
                "kubectl logs -n {HOME} -l control-plane --tail -1"
            ))
            .await;
            assert!(
                logs.contains("too old resource version"),
                "a watch has expired"
            );
        }
    }
    fleet.finish().await;
    assert!(
        audit(began)
            .iter()
            .any(|write| write["responseStatus"]["code"] == 403),
        "no write was forbidden"
    );
}

/// Two or three faults at a time. `SOAK_MINUTES` and `SOAK_SEED` set how long it runs, and in what order.
#[tokio::test]
#[ignore = "it takes as long as it is asked to"]
async fn soak() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (minutes, seed) = (setting("SOAK_MINUTES", 20), setting("SOAK_SEED", 1));
    let lab = Lab::alone("soak", json!({})).await;
    let mut fleet = Fleet::with_group_and_dozer(&lab).await;
    let end = Instant::now() + seconds(minutes * 60);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut pool = Vec::new();
    while Instant::now() < end {
        if pool.len() < CLUSTER_FAULTS.len() {
            let mut round = [&CLUSTER_FAULTS[..], &SOAK_FAULTS].concat();
            random.shuffle(&mut round);
            pool.extend(round);
        }
        let faults = take_overlapping(&mut pool, random.usize(2..=3));
        sleep(millis(random.u64(0..20_000))).await;
        fleet.suffer(&lab, &faults).await;
    }
    fleet.finish().await;
}

#[tokio::test]
async fn the_standby_takes_the_lease_of_a_frozen_leader_and_wakes_a_workload() {
    let lab = Lab::alone("frozen", json!({})).await;
    let app = lab.app("web").idle().asleep().await;
    let frozen_leader = lab.leader().await;
    let call = async {
        app.ask().await;
        assert_ne!(lab.leader().await, frozen_leader);
    };
    inflict(&[Fault::FreezeLeader], &lab, Box::pin(call)).await;
    lab.healthy().await;
}

#[tokio::test]
async fn a_stopping_leader_frees_the_lease_and_a_restart_writes_nothing() {
    let lab = Lab::alone("handover", json!({})).await;
    let (asleep, busy) = tokio::join!(
        lab.app("asleep").idle().asleep(),
        lab.app("busy").query("vector(1)").awake()
    );
    busy.says("Asleep", "TriggerBusy").await;
    let held = lab.app("held").idle().asleep().await;
    run(&format!(
        "{} wake held -n handover --for 1h",
        node::elasti()
    ))
    .await;
    held.goes_direct().await;
    until("all to be recorded", async || {
        asleep.status().await["triggers"][0]["verdict"] == "Idle"
            && busy.status().await["pods"].is_array()
    })
    .await;
    let (leader, began) = (lab.leader().await, node::now());
    let mut lease = Box::pin(
        lab.home()
            .watch("Lease", &format!("fieldSelector=metadata.name={LEASE}"))
            .await,
    );
    lab.home().delete("Pod", &leader).await;
    let mut next = async || {
        futures_util::StreamExt::next(&mut lease).await.unwrap()["spec"]["holderIdentity"].take()
    };
    while !next().await.is_null() {}
    assert!(next().await.as_str().is_some_and(|holder| holder != leader));
    lab.healthy().await;
    until("some polls", async || {
        metric(
            &lab.scrape(OPERATOR, "/metrics").await,
            "elasti_polls_total",
        ) >= 24.0
    })
    .await;
    let writes: Vec<_> = audit(began)
        .into_iter()
        .filter(|write| write["objectRef"]["namespace"] == "handover")
        .collect();
    assert!(writes.is_empty(), "{writes:#?}");
}

#[tokio::test]
#[ignore = "it is one of the slowest"]
async fn with_no_resolver_left_sleeping_workloads_are_woken_and_no_caller_is_lost() {
    let lab = Lab::alone("no-resolver", json!({})).await;
    let (quiet, called) = tokio::join!(
        lab.app("quiet").idle().asleep(),
        lab.app("called").idle().asleep()
    );
    lab.home()
        .patch("Deployment", RESOLVER, json!({"spec": {"replicas": 0}}))
        .await;
    assert!(
        quiet
            .says("Ready", "NoResolver")
            .await
            .contains("elasti-resolver-service")
    );
    sleep(seconds(10)).await;
    called.ask().await;
    quiet.reaches("Awake").await;
    assert!(quiet.events("SuccessToScale").await.contains("NoResolver"));
    until("the resolvers to have drained", async || {
        lab.home()
            .list("Pod", "app=elasti-resolver")
            .await
            .is_empty()
    })
    .await;
    assert_eq!(
        [
            quiet.ask().await["ready"].take(),
            called.ask().await["ready"].take()
        ],
        [true, true]
    );
}
