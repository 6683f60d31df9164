//! What one namespace, or one crowd, can take from the others.

use super::{
    rig::Rig,
    wire::{GET, OK, skip, until},
};
use serde_json::json;

#[tokio::test]
async fn callers_held_on_many_services_leave_another_namespace_its_share() {
    let test = async |mut rig: Rig| {
        let mut callers = Vec::new();
        for (name, places) in [("a", 14), ("b", 1)] {
            let service = rig.asleep(name, "http").await;
            for _ in 0..places {
                callers.push(service.call(GET).await);
            }
            service.holds(places).await;
        }
        let refused = rig.asleep("c", "http").await;

        rig.move_to("neighbour");
        let web = rig.asleep("web", "http").await;
        let mut caller = web.call(GET).await;
        web.holds(1).await;

        // There is no room for this one, and yet its Service is woken.
        refused.call(GET).await.expect("HTTP/1.1 503").await;
        refused.holds(1).await;
        web.start_pod().await.answer_get().await;
        caller.expect(OK).await;

        refused.call(GET).await.expect("HTTP/1.1 503").await;
    };
    Rig::run_with(|config, _| config.max_held = 16, test).await;
}

#[tokio::test]
async fn callers_who_said_hello_and_left_make_way_for_one_who_is_there() {
    let test = async |rig: Rig| {
        let db = rig.asleep("db", "tls").await;
        for _ in 0..7 {
            drop(db.call("gone").await);
        }
        db.holds(7).await;
        let mut callers = Vec::new();
        for _ in 0..7 {
            callers.push(db.call("here").await);
        }
        skip(1).await;

        let pod = db.start_pod().await;
        for _ in &callers {
            pod.accept().await.expect("here").await;
        }
    };
    Rig::run_with(|config, _| config.max_held = 8, test).await;
}

#[tokio::test]
async fn idle_connections_make_way_for_a_caller() {
    let test = async |rig: Rig| {
        let web = rig.asleep("web", "http").await;
        let mut idle = Vec::new();
        for _ in 0..25 {
            idle.push(web.call("").await);
        }
        skip(1).await;
        let _caller = web.call(GET).await;
        web.holds(1).await;
        assert_eq!(idle[0].read_rest().await, "");
    };
    // Its own files and the listener's leave 32, of which one Service's connections may have 25.
    Rig::run_with(|config, _| config.file_limit = 128 + 1 + 32, test).await;
}

#[tokio::test]
async fn all_expressions_share_one_budget_of_which_a_neighbour_keeps_a_part() {
    let test = async |mut rig: Rig| {
        let rule = |text| json!({"path": {"type": "RegularExpression", "value": text}, "response": {"body": ""}});
        let mut greedy = Vec::new();
        for number in 0..16 {
            let service = rig.asleep(&format!("greedy-{number}"), "http").await;
            service
                .patch(json!({"spec": {"probeResponse": [rule("[ab]{2500}")]}}))
                .await;
            greedy.push(service);
        }
        greedy[15].reports(|report| report.rules_skipped).await;
        assert!(!greedy[0].report().rules_skipped);
        let shop = rig.api.clone();

        rig.move_to("neighbour");
        let web = rig.asleep("web", "http").await;
        web.patch(json!({"spec": {"probeResponse": [rule("^/$")]}}))
            .await;
        web.call(GET).await.expect("HTTP/1.1 200").await;

        for number in 0..15 {
            shop.delete("elastiservices", &format!("greedy-{number}"));
        }
        skip(31).await;
        until("the room to be used again", || {
            !greedy[15].report().rules_skipped
        })
        .await;
    };
    Rig::run_with(|config, _| config.memory_limit = 22 << 20, test).await;
}
