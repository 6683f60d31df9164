//! Upgrades from the former releases. `tests/upgrade` builds those, and runs this.

use elasti_tests::{
    group::Group,
    lab::{HOME, OPERATOR, RESOLVER, values},
    node::{feed, run},
    policies::{self, Client},
    *,
};
use k8s_openapi::jiff::Timestamp;
use std::{collections::BTreeSet, net::SocketAddr};

/// Installs a former release where there is none, with these changes to the standard values.
async fn install(lab: &Lab, version: &str, mut changes: Value) {
    run("kubectl apply -f tests/manifests/prometheus.yaml -f tests/manifests/crds.yaml").await;
    run(&format!("kubectl delete leases -n {HOME} --all")).await;
    let releases = std::env::var("FORMER_RELEASES").expect("tests/upgrade sets it");
    let chart = format!("{releases}/release-{version}/charts/elasti");
    merge(&mut changes, json!({"global": {"image": {"tag": version}}}));
    let install =
        format!("helm install elasti {chart} -n {HOME} --create-namespace --force-conflicts -f -");
    feed(&install, &values(changes)).await;
    lab.healthy().await;
}

async fn upgrade(changes: Value) {
    let upgrade = format!("helm upgrade elasti charts/elasti -n {HOME} --force-conflicts -f -");
    feed(&upgrade, &values(changes)).await;
}

async fn rolled_out(deployment: &str) {
    run(&format!(
        "kubectl rollout status -n {HOME} deployment/{deployment}"
    ))
    .await;
}

/// Refuses to scale the Deployment `settling`, which therefore stays in that phase.
const NO_SCALE_DOWN: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-scale-down}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments/scale], resourceNames: [settling], operations: [UPDATE]}]
  validations: [{expression: 'false'}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-scale-down}
spec: {policyName: no-scale-down, validationActions: [Deny]}
";

/// A workload in each phase.
struct Phases {
    awake: App,
    settling: App,
    /// It has two ports, and a ScaledObject that is pinned.
    asleep: App,
    waking: App,
    held: Caller,
}

impl Phases {
    async fn start(lab: &Lab) -> Self {
        lab.apply(
            "ScaledObject",
            "asleep",
            json!({"spec": {"minReplicaCount": 1}}),
        )
        .await;
        let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}, {"name": "other", "port": 81, "targetPort": 8081}]);
        let keda = json!({"autoscaler": {"type": "keda", "name": "asleep"}});
        let (awake, settling, asleep, waking) = tokio::join!(
            lab.app("awake").query("vector(1)").awake(),
            lab.app("settling").idle().awake(),
            lab.app("asleep")
                .service(json!({"ports": ports}))
                .spec(keda)
                .idle()
                .awake(),
            lab.app("waking").blocked().asleep()
        );
        let held = waking.ask_later();
        tokio::join!(
            waking.reaches("Waking"),
            asleep.sleeps(),
            settling.says("Ready", "WriteFailed")
        );
        Self {
            awake,
            settling,
            asleep,
            waking,
            held,
        }
    }

    /// Asserts that `change` loses no caller, wakes nothing, and leaves no gap in a sleeper's routes.
    async fn outlast(self, lab: &Lab, change: impl Future<Output = ()>) {
        let Self {
            awake,
            settling,
            asleep,
            waking,
            held,
        } = self;
        let generations = async || {
            let generation =
                async |name| lab.get("Deployment", name).await["metadata"]["generation"].take();
            [generation("awake").await, generation("asleep").await]
        };
        let (before, ports) = (generations().await, asleep.status().await["ports"].take());
        let traffic = Traffic::start(&awake, Connections::NewEachTime, 20..60);
        let has_both_ports = async || {
            let destinations = asleep.destinations().await;
            BTreeSet::from_iter(destinations.iter().map(SocketAddr::port)).len() == 2
        };
        let finish = async {
            change.await;
            tokio::join!(rolled_out(OPERATOR), rolled_out(RESOLVER));
            let later = waking.ask_later();
            assert!(held.is_held());
            waking.unblock().await;
            tokio::join!(held.answered(), later.answered());
            lab.healthy().await;
            asleep.sleeps().await;
        };
        tokio::select! {
            () = finish => {}
            () = throughout(PATIENCE * 5, "the sleeper is routed", has_both_ports) => panic!("it took too long"),
        }

        traffic.finish().await;
        assert_eq!(
            (generations().await, asleep.status().await["ports"].take()),
            (before, ports)
        );
        settling.reaches("Settling").await;
        tokio::join!(settling.ask(), asleep.ask());
        assert!(lab.get("ScaledObject", "asleep").await["metadata"]["annotations"].is_null());
    }
}

/// Writes what a release has stored in the cluster to the folder that `SAVE_STORED` names, if it is set.
async fn save_stored_objects(lab: &Lab, version: &str) {
    let Ok(folder) = std::env::var("SAVE_STORED") else {
        return;
    };
    let mut stored = json!({
        "cronjobs": lab.list("CronJob", "").await,
        "elastigroups": lab.list("ElastiGroup", "").await,
        "elastiservices": lab.list("ElastiService", "").await,
        "endpointslices": lab.list("EndpointSlice", app::OUR_SLICES).await,
        "leases": lab.home().list("Lease", "").await,
        "scaledobjects": lab.list("ScaledObject", "").await,
        "services": lab.list("Service", "").await,
        "deployments": lab.list("Deployment", "").await,
    });
    for objects in stored.as_object_mut().unwrap().values_mut() {
        for object in objects.as_array_mut().unwrap() {
            merge(
                object,
                json!({"metadata": {"managedFields": null, "resourceVersion": null}}),
            );
        }
    }
    let path = node::project(&format!("{folder}/{version}.json"));
    std::fs::write(path, format!("{stored:#}\n")).unwrap();
}

#[tokio::test]
#[ignore = "it needs the former release; run tests/upgrade"]
async fn from_0_2_0_workloads_in_every_phase_lose_no_caller() {
    let lab = Lab::bare("shop").await;
    install(&lab, "0.2.0", json!({})).await;
    feed("kubectl apply -f -", NO_SCALE_DOWN).await;
    let phases = Phases::start(&lab).await;
    save_stored_objects(&lab, "0.2.0").await;

    phases.outlast(&lab, upgrade(json!({}))).await;
    feed("kubectl delete -f -", NO_SCALE_DOWN).await;
}

/// Puts to sleep what 0.2.0 lacked: a group with a CronJob and a headless Service, and a template.
async fn sleeping_application(lab: &Lab) -> (App, App) {
    let labels = json!({"metadata": {"labels": {"part-of": "site"}}});
    let mut site = lab.app("site");
    let mut peers = lab.app("peers").service(json!({"clusterIP": "None"}));
    site.serving().await;
    peers.create_workload(2).await;
    peers.create_service().await;
    lab.apply("CronJob", "report", app::idle_cron_job()).await;
    for (kind, name) in [
        ("Deployment", "site"),
        ("Deployment", "peers"),
        ("CronJob", "report"),
    ] {
        lab.patch(kind, name, labels.clone()).await;
    }
    let spec = json!({
        "selector": {"matchLabels": labels["metadata"]["labels"]}, "entrances": ["site"], "cooldownPeriod": 2,
    });
    lab.apply("ElastiGroup", "default", json!({"spec": spec}))
        .await;

    let mut made = lab.app("made").idle();
    let container = json!({"name": "app", "image": "local/fixture:test", "env": [{"name": "APP", "value": "made"}], "ports": [{"containerPort": 8080}]});
    made.spec["template"] = json!({"spec": {"containers": [container]}});
    made.create_elasti_service().await;
    // A template that is stored within seconds of the installation is run only once it has been changed.
    until("the template to be run", async || {
        if made.status().await["conditions"][0]["reason"] == "TemplateNotAdmitted" {
            let annotations = json!({"changed": node::now().as_second().to_string()});
            made.edit(json!({"template": {"metadata": {"annotations": annotations}}}))
                .await;
        }
        lab.get("Deployment", "made").await.is_object()
    })
    .await;
    Group((*lab).clone()).all_reach(3, "Asleep").await;
    made.reaches("Asleep").await;
    let address = text(&lab.get("Service", "made").await["spec"]["clusterIP"]);
    made.entrance = Some(SocketAddr::new(address.parse().unwrap(), 8080));
    (site, made)
}

/// A group whose entrance sleeps while its inner member is kept awake, as only 0.3.0 allowed.
async fn half_awake_group(lab: &Lab) -> (App, App) {
    let (mut front, mut inner) = (lab.app("front"), lab.app("inner"));
    tokio::join!(front.serving(), inner.serving());
    front.scale(2).await;
    let labels = json!({"part-of": "half"});
    for name in ["front", "inner"] {
        lab.patch("Deployment", name, json!({"metadata": {"labels": labels}}))
            .await;
    }
    let spec =
        json!({"selector": {"matchLabels": labels}, "entrances": ["front"], "cooldownPeriod": 2});
    lab.apply("ElastiGroup", "half", json!({"spec": spec}))
        .await;
    tokio::join!(front.has_replicas(0), inner.has_replicas(0));
    keep_inner_awake(lab, Some(node::now() + seconds(3600))).await;
    inner.has_replicas(1).await;
    assert_eq!(front.replicas().await, 0);
    (front, inner)
}

async fn keep_inner_awake(lab: &Lab, until: Option<Timestamp>) {
    let annotations =
        json!({"elasti.truefoundry.com/awake-until": until.map(|time| time.to_string())});
    lab.patch(
        "ElastiService",
        "inner.deployment",
        json!({"metadata": {"annotations": annotations}}),
    )
    .await;
}

/// Asserts that the admitted client can connect to the sleeper all through `change`.
async fn keeps_connecting(client: &Client, sleeper: &App, change: impl Future<Output = ()>) {
    let connects = async || client.can_connect(sleeper.address(80)).await;
    tokio::select! {
        () = change => {}
        () = throughout(PATIENCE * 5, "the admitted pod connects", connects) => panic!("it took too long"),
    }
}

#[tokio::test]
#[ignore = "it needs the former release; run tests/upgrade"]
async fn from_0_3_0_nothing_is_lost_and_network_policies_come_to_hold() {
    let lab = Lab::bare("shop").await;
    install(&lab, "0.3.0", json!({})).await;
    feed("kubectl apply -f -", NO_SCALE_DOWN).await;
    let (phases, (site, made)) = tokio::join!(Phases::start(&lab), sleeping_application(&lab));
    save_stored_objects(&lab, "0.3.0").await;
    let (front, inner) = half_awake_group(&lab).await;

    let (friend, stranger) =
        tokio::join!(Client::pod(&lab, "friend"), Client::pod(&lab, "stranger"));
    let db = lab.app("db");
    policies::admit_only(&db, &[policies::pods_of("friend"), policies::resolvers()]).await;
    let db = db.asleep().await;
    assert!(
        stranger.can_connect(db.address(80)).await,
        "0.3.0 lets anyone in"
    );

    let name_of_peers =
        async || lab.get("EndpointSlice", "peers-elasti-ipv4").await["endpoints"].take();
    let stand_in_before = name_of_peers().await;
    let open_sleeper = phases.asleep.clone();
    let change = async {
        upgrade(json!({})).await;
        let is_shut_out = async || !stranger.can_connect(db.address(80)).await;
        until("the stranger to be shut out", is_shut_out).await;
    };
    let change = keeps_connecting(&stranger, &open_sleeper, change);
    keeps_connecting(&friend, &db, phases.outlast(&lab, change)).await;

    assert_eq!(
        [
            db.replicas().await,
            site.replicas().await,
            made.replicas().await
        ],
        [0; 3]
    );
    assert!(stand_in_before.is_array());
    assert_eq!(name_of_peers().await, stand_in_before);
    friend.get(&db.url("/")).await.unwrap();
    tokio::join!(site.ask(), made.ask());
    lab.app("peers").has_replicas(2).await;

    front.has_replicas(2).await;
    keep_inner_awake(&lab, None).await;
    tokio::join!(front.has_replicas(0), inner.has_replicas(0));
    front.ask().await;
    feed("kubectl delete -f -", NO_SCALE_DOWN).await;
}

#[tokio::test]
#[ignore = "it needs the former release; run tests/upgrade"]
async fn from_0_3_0_with_the_mirror_on_no_port_opens_or_closes() {
    let lab = Lab::bare("mirrored").await;
    let mirror = json!({"networkPolicy": {"mirror": true}});
    install(&lab, "0.3.0", mirror.clone()).await;
    let (friend, stranger) =
        tokio::join!(Client::pod(&lab, "friend"), Client::pod(&lab, "stranger"));
    let db = lab.app("db");
    policies::admit_only(&db, &[policies::pods_of("friend"), policies::resolvers()]).await;
    let db = db.asleep().await;
    until("the port to open", async || {
        friend.can_connect(db.address(80)).await
    })
    .await;

    let change = async {
        upgrade(mirror).await;
        lab.healthy().await;
    };
    let is_shut_out = async || !stranger.can_connect(db.address(80)).await;
    tokio::select! {
        () = keeps_connecting(&friend, &db, change) => {}
        () = throughout(PATIENCE * 5, "the stranger is shut out", is_shut_out) => panic!("it took too long"),
    }
    friend.get(&db.url("/")).await.unwrap();
}
