//! The NetworkPolicies that are kept on the resolvers.

use super::rig::{Rig, throughout, until};
use elasti_fake_api::{Outcome, Verb, seconds};
use serde_json::{Value, json};

async fn turn_on(rig: &mut Rig) {
    let base =
        json!({"podSelector": {"matchLabels": {"app": "resolver"}}, "policyTypes": ["Ingress"]});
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

#[tokio::test(start_paused = true)]
async fn the_mirror_follows_the_policies_is_put_back_and_goes_with_the_last_port() {
    Rig::run(async |rig| {
        turn_on(rig).await;
        let db = rig.app("db").asleep().await;
        let ports = json!([{"port": db.status()["ports"][0]["resolverPort"], "protocol": "TCP"}]);
        let rules = || mirrored(rig)["spec"]["ingress"].take();
        until("an open port", || rules() == json!([{"ports": ports}])).await;
        assert_eq!(mirrored(rig)["metadata"]["ownerReferences"][0]["name"], "mirror");

        let web = json!({"matchLabels": {"app": "web"}});
        let spec = json!({"podSelector": {"matchLabels": {"app": "db"}}, "ingress": [{"from": [{"podSelector": web}]}]});
        rig.api.put("networkpolicies", "only-web", json!({"spec": spec}));
        let shop = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop"}});
        let only_web = json!([{"ports": ports, "from": [{"podSelector": web, "namespaceSelector": shop}]}]);
        until("only web", || rules() == only_web).await;

        rig.api.within("elasti").delete("networkpolicies", "mirror.shop");
        until("it to be put back", || rules() == only_web).await;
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
        let refusal = rig
            .api
            .intercept(Verb::Patch, "networkpolicies", Outcome::Refuse(403));
        let db = rig.app("db").idle().awake().await;
        db.says(
            "Ready",
            "PolicyNotMirrored",
            "cannot write NetworkPolicy elasti/mirror.shop",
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
        assert!(mirrored(rig).is_null(), "its port is closed meanwhile");
    })
    .await;
}
