//! NetworkPolicies hold through Elasti, with the default values, on a cluster that enforces them.

use elasti_tests::{
    crowds::Resolver,
    lab::{HOME, RESOLVER},
    node::{feed, run},
    policies::{Client, Outsider, admit_only, pods_of},
    *,
};
use std::net::SocketAddr;

/// The names of the policies that the operator has put on the resolvers.
async fn ours(lab: &Lab) -> Vec<String> {
    let policies = lab
        .home()
        .list("NetworkPolicy", "!app.kubernetes.io/name")
        .await;
    Vec::from_iter(
        policies
            .iter()
            .map(|policy| text(&policy["metadata"]["name"])),
    )
}

#[tokio::test]
async fn a_policy_admits_and_refuses_the_same_callers_asleep_and_awake() {
    let lab = Lab::alone("policies", json!({})).await;
    let other = lab.fresh_namespace("other-tenant").await;
    let (web, stranger, outsider, db, open) = tokio::join!(
        Client::pod(&lab, "web"),
        Client::pod(&other, "web"),
        Outsider::connect(),
        lab.app("db").service(json!({"type": "NodePort"})).awake(),
        App::new(&other, "open").asleep(),
    );
    let node_port = lab.get("Service", "db").await["spec"]["ports"][0]["nodePort"].take();
    let node_port: SocketAddr = format!("10.200.0.1:{node_port}").parse().unwrap();
    let resolver_port = Resolver::first(&lab).await.port_for(&db).await;
    assert_eq!(
        ours(&lab).await,
        [""; 0],
        "a cluster with no policy sees no change"
    );

    // A neighbour's sleeper stays reachable while the resolvers are put behind policies.
    let office = json!({"ipBlock": {"cidr": format!("{}/32", Outsider::ADDRESS)}});
    admit_only(&db, &[pods_of("web"), office]).await;
    until("the stranger to be shut out", async || {
        assert!(web.can_connect(open.address(80)).await);
        !stranger.can_connect(resolver_port).await
    })
    .await;

    db.edit(json!({"triggers": [app::trigger("vector(0)")]}))
        .await;
    db.says("Ready", "PodsUnreachable").await;
    let init = format!("init db --elasti-namespace {HOME}");
    assert!(lab.elasti(&init).await.err.contains("name: db-from-elasti"));
    feed(
        "kubectl apply -f -",
        &lab.elasti(&format!("{init} --network-policy")).await.out,
    )
    .await;

    let through = |address: SocketAddr| format!("http://{address}/");
    for (caller, address) in [(&web, db.address(80)), (&outsider.0, node_port)] {
        db.sleeps().await;
        for refused in [db.address(80), node_port, resolver_port] {
            assert!(stranger.get(&through(refused)).await.is_err(), "{refused}");
        }
        assert!(
            db.is("Asleep").await,
            "a caller who is refused wakes nothing"
        );
        assert!(
            caller
                .get(&through(address))
                .await
                .unwrap()
                .contains("\"app\":\"db\"")
        );
        assert!(!stranger.can_connect(resolver_port).await);
    }

    // The operator calls no server for a tenant that a policy could keep the tenant's pods from.
    let mut trigger = app::trigger("vector(0)");
    trigger["metadata"]["serverAddress"] = "http://db.policies".into();
    open.edit(json!({"triggers": [trigger]})).await;
    assert!(
        open.says("Ready", "TriggerUnknown")
            .await
            .contains("could keep this namespace's pods")
    );

    // Under this policy, web could call the pod of db, and not the resolvers.
    db.sleeps().await;
    let egress = json!({"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"to": [{"podSelector": {}}]}]});
    lab.apply("NetworkPolicy", "within", json!({"spec": egress}))
        .await;
    assert!(
        db.says("Ready", "PolicyNotMirrored")
            .await
            .contains("egress rule")
    );
    db.has_replicas(1).await;

    run("kubectl delete networkpolicies --all -n policies").await;
    until("our policies to go", async || {
        assert!(stranger.can_connect(open.address(80)).await);
        ours(&lab).await.is_empty()
    })
    .await;
    lab.within("").delete("Namespace", "other-tenant").await;
}

#[tokio::test]
async fn a_deleted_ledger_opens_nothing_is_put_back_and_costs_no_caller() {
    let lab = Lab::alone("ledger", json!({})).await;
    let app = lab.app("web").blocked().asleep().await;
    let (held, ports) = (app.ask_later(), app.status().await["ports"].take());
    app.reaches("Waking").await;

    let operators = lab.processes_of(lab::OPERATOR).await.into_iter();
    let frozen = Vec::from_iter(operators.map(node::Process::freeze));
    run(&format!(
        "kubectl delete leases -n {HOME} -l elasti.truefoundry.com/ledger"
    ))
    .await;
    let later = app.ask_later();
    assert_eq!(
        lab.scrape(RESOLVER, "/state").await,
        "only the operator may read this".repeat(2)
    );
    drop(frozen);

    until("the ledger", async || {
        lab.home()
            .get("Lease", "elasti-port-cursor")
            .await
            .is_object()
    })
    .await;
    app.unblock().await;
    tokio::join!(held.answered(), later.answered());
    assert_eq!(app.status().await["ports"], ports);
}
