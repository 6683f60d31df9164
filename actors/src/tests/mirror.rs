//! The NetworkPolicies that are kept on the resolvers.

use super::rig::{App, Rig, throughout, until};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::{Value, json};
use tokio::time::sleep;

async fn turn_on(rig: &mut Rig) {
    let nothing = json!([{"key": "selects-nothing", "operator": "Exists"}]);
    let selector = json!({"matchLabels": {"app": "resolver"}, "matchExpressions": nothing});
    let base = json!({"podSelector": selector, "policyTypes": ["Ingress"], "ingress": [{"ports": [{"port": 8013}]}]});
    rig.api
        .within("elasti")
        .put("networkpolicies", "mirror", json!({"spec": base}));
    rig.config.mirror_policy = Some("mirror".into());
    rig.restart().await;
}

fn mirrored(rig: &Rig) -> Value {
    rig.api
        .within("elasti")
        .get("networkpolicies", "mirror.shop")
}

fn admit_only_web(rig: &Rig) -> Value {
    let web = json!({"matchLabels": {"app": "web"}});
    let spec = json!({"podSelector": {"matchLabels": {"app": "db"}}, "ingress": [{"from": [{"podSelector": web}]}]});
    rig.api
        .put("networkpolicies", "only-web", json!({"spec": spec}));
    web
}

/// The policies that select the resolvers.
fn ours(rig: &Rig) -> Vec<Value> {
    let stored = rig.api.within("elasti").list("networkpolicies");
    let selecting = stored
        .iter()
        .filter(|policy| policy["spec"]["podSelector"]["matchExpressions"].is_null());
    selecting.map(|policy| Value::clone(policy)).collect()
}

/// The peers that may call an app's resolver port, where null is everyone. There are none if the port is closed.
fn admitted(rig: &Rig, app: &App) -> Option<Value> {
    let (port, policies) = (app.status()["ports"][0]["resolverPort"].take(), ours(rig));
    let rules = policies
        .iter()
        .flat_map(|policy| policy["spec"]["ingress"].as_array().unwrap());
    let covers = |rule: &&Value| {
        rule["ports"]
            .as_array()
            .is_none_or(|ports| ports.iter().any(|entry| entry["port"] == port))
    };
    let peers = rules.filter(covers).map(|rule| rule["from"].clone());
    peers
        .min_by_key(Value::is_array)
        .or(policies.is_empty().then_some(Value::Null))
}

#[tokio::test(start_paused = true)]
async fn the_first_policy_and_the_last_shut_out_no_sleepers_caller_even_with_slow_writes() {
    Rig::run(async |rig| {
        turn_on(rig).await;
        let apps = [
            rig.app("db").asleep().await,
            rig.app_in("a", "web").asleep().await,
            rig.app_in("z", "web").asleep().await,
        ];
        throughout(seconds(30), "the resolvers have no policy", || {
            ours(rig).is_empty()
        })
        .await;
        let _slow = [Verb::Patch, Verb::Delete].map(|verb| {
            rig.api
                .intercept(verb, "networkpolicies", Outcome::Delay(seconds(1)))
        });
        let is_nobody_shut_out = |rig: &Rig| apps.iter().all(|app| admitted(rig, app).is_some());

        admit_only_web(rig);
        throughout(seconds(3), "nobody is shut out", || is_nobody_shut_out(rig)).await;
        rig.restart().await;
        throughout(seconds(60), "nobody is shut out", || {
            is_nobody_shut_out(rig)
        })
        .await;
        let is_restricted = apps
            .each_ref()
            .map(|app| admitted(rig, app).unwrap().is_array());
        assert_eq!(is_restricted, [true, false, false]);

        rig.api.delete("networkpolicies", "only-web");
        throughout(seconds(60), "nobody is shut out", || {
            is_nobody_shut_out(rig)
        })
        .await;
        assert!(ours(rig).is_empty() && apps.iter().all(|app| app.replicas() == 0));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_workload_stays_awake_while_an_egress_policy_would_cut_its_callers_off() {
    Rig::run(async |rig| {
 turn_on(rig).await;
 let egress = |rules| json!({"spec": {"podSelector": {}, "policyTypes": ["Egress"], "egress": rules}});
 rig.api.put("networkpolicies", "only-dns", egress(json!([{"ports": [{"port": 53}]}])));
 let db = rig.app("db").idle().awake().await;
 db.sleeps().await;

 rig.api.put("networkpolicies", "within", egress(json!([{"to": [{"podSelector": {}}]}])));
 let port = db.status()["ports"][0]["resolverPort"].take();
 db.says("Ready", "PolicyNotMirrored", &format!("for namespace elasti and port {port}")).await;
 db.has_replicas(1).await;

 let home = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "elasti"}}});
 rig.api.put("networkpolicies", "resolvers", egress(json!([{"to": [home], "ports": [{"port": port}]}])));
 db.sleeps().await;
 assert!(ours(rig).is_empty());
 }).await;
}

#[tokio::test(start_paused = true)]
async fn the_mirror_follows_the_policies_is_put_back_and_goes_with_the_last_port() {
    Rig::run(async |rig| {
        turn_on(rig).await;
        let db = rig.app("db").asleep().await;
        let ports = json!([{"port": db.status()["ports"][0]["resolverPort"], "protocol": "TCP"}]);
        let rules = || mirrored(rig)["spec"]["ingress"].take();
        let web = admit_only_web(rig);
        let shop = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop"}});
        let only_web =
            json!([{"ports": ports, "from": [{"podSelector": web, "namespaceSelector": shop}]}]);
        until("only web", || rules() == only_web).await;
        assert_eq!(
            mirrored(rig)["metadata"]["ownerReferences"][0]["name"],
            "mirror"
        );
        sleep(seconds(30)).await;

        let before = ours(rig).len();
        for name in ["mirror.shop", "mirror-gate"] {
            rig.api.within("elasti").delete("networkpolicies", name);
            throughout(seconds(5), "no stranger is admitted", || {
                admitted(rig, &db) != Some(Value::Null)
            })
            .await;
            assert!(ours(rig).len() == before && rules() == only_web);
        }
        rig.api.take_calls();
        rig.restart().await;
        throughout(seconds(30), "it stays asleep", || db.replicas() == 0).await;
        assert_eq!(rig.take_writes(), ["Patch leases"]);

        rig.api.delete("elastiservices", "db");
        until("the policy to go", || mirrored(rig).is_null()).await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_workload_whose_policies_are_not_mirrored_stays_awake_and_says_why() {
    Rig::run(async |rig| {
        turn_on(rig).await;
        admit_only_web(rig);
        let refusal = rig
            .api
            .intercept(Verb::Patch, "networkpolicies", Outcome::Refuse(403));
        let db = rig.app("db").idle().awake().await;
        db.says(
            "Ready",
            "PolicyNotMirrored",
            "cannot write NetworkPolicy elasti/mirror-gate",
        )
        .await;
        throughout(seconds(120), "it stays awake", || db.replicas() == 1).await;
        drop(refusal);
        db.sleeps().await;

        let selector = json!({"matchLabels": {"pod-template-hash": "a"}});
        rig.api.put(
            "networkpolicies",
            "one-revision",
            json!({"spec": {"podSelector": selector}}),
        );
        db.says("Ready", "PolicyNotMirrored", "the label pod-template-hash")
            .await;
        db.has_replicas(1).await;
        until("its port to be closed", || admitted(rig, &db).is_none()).await;
    })
    .await;
}
