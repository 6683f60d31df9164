//! Faults, under traffic.

use elasti_tests::{
    faults::{FAULTS, Fault, Fleet},
    lab::{HOME, LEASE, OPERATOR, RESOLVER},
    net::{Traffic, metric},
    node::{audit, run},
    *,
};

#[tokio::test]
async fn no_fault_loses_a_request_or_strands_a_workload() {
    let lab = Lab::alone("faults", json!({})).await;
    let (fleet, began) = (Fleet::start(&lab).await, node::now());
    for fault in FAULTS {
        fleet.suffer(&lab, fault).await;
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
    for code in [403, 409, 429] {
        assert!(
            audit(began)
                .iter()
                .any(|write| write["responseStatus"]["code"] == code),
            "no write met a {code}"
        );
    }
}

/// `SOAK_MINUTES` and `SOAK_SEED` set how long it runs, and in what order.
#[tokio::test]
#[ignore = "it takes as long as it is asked to"]
async fn soak() {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (minutes, seed) = (setting("SOAK_MINUTES", 20), setting("SOAK_SEED", 1));
    let lab = Lab::alone("soak", json!({})).await;
    let (fleet, end, mut random) = (
        Fleet::start(&lab).await,
        Instant::now() + seconds(minutes * 60),
        fastrand::Rng::with_seed(seed),
    );
    let mut round = Vec::new();
    while Instant::now() < end {
        if round.is_empty() {
            round = [&FAULTS[..], &[Fault::StopApiServer(60)]].concat();
            random.shuffle(&mut round);
        }
        sleep(millis(random.u64(0..6000))).await;
        fleet.suffer(&lab, round.pop().unwrap()).await;
    }
}

#[tokio::test]
async fn the_leader_may_die_or_freeze_in_any_phase() {
    let lab = Lab::alone("phases", json!({})).await;
    for (round, fault) in [Fault::KillLeader, Fault::FreezeLeader]
        .into_iter()
        .enumerate()
    {
        let app = |phase: &str| lab.app(&format!("{phase}-{round}"));
        let (awake, asleep, waking) = tokio::join!(
            app("awake").awake(),
            app("asleep").asleep(),
            app("waking").blocked().asleep()
        );
        let (traffic, mut callers) = (
            Traffic::start(&awake, false, 50..100),
            vec![waking.ask_later()],
        );
        waking.reaches("Waking").await;
        let settling = app("settling").idle().awake().await;
        until("its slices", async || !settling.slices().await.is_empty()).await;
        let meanwhile = async || {
            callers.push(asleep.ask_later());
            waking.unblock().await;
        };
        fault.inflict(&lab, meanwhile).await;
        for caller in callers {
            assert_eq!(caller.await.unwrap().0, 200);
        }
        tokio::join!(
            settling.sleeps(),
            waking.goes_direct(),
            asleep.goes_direct(),
            traffic.finish()
        );
    }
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
async fn a_wake_is_asserted_until_an_operator_hears_it_and_slices_follow_the_resolvers() {
    let lab = Lab::alone("lost-wake", json!({})).await;
    let app = lab.app("web").asleep().await;
    let published = async || {
        list(&app.slices().await[0]["endpoints"])
            .iter()
            .map(|it| text(&it["addresses"][0]))
            .collect::<Vec<_>>()
    };
    let before = published().await;
    Fault::RollResolvers.inflict(&lab, async || ()).await;
    let after: Vec<_> = lab
        .pods_of(RESOLVER)
        .await
        .iter()
        .map(|pod| text(&pod["status"]["podIP"]))
        .collect();
    assert!(published().await == after && after != before);
    app.sleeps().await;

    lab.home()
        .patch("Deployment", OPERATOR, json!({"spec": {"replicas": 0}}))
        .await;
    until("the operators to go", async || {
        lab.home().list("Pod", "control-plane").await.is_empty()
    })
    .await;
    let caller = app.ask_later();
    throughout(seconds(2), "the caller is held", async || {
        !caller.is_finished()
    })
    .await;
    let slice = text(&app.slices().await[0]["metadata"]["name"]);
    run(&format!(
        "kubectl delete --force endpointslice -n lost-wake {slice}"
    ))
    .await;
    lab.home()
        .patch("Deployment", OPERATOR, json!({"spec": {"replicas": 2}}))
        .await;
    assert_eq!(caller.await.unwrap().0, 200);
}

#[tokio::test]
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
