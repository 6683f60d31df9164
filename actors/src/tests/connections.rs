//! The `connections` trigger, at the default polling interval of 30 s and a cooldown of a minute.

use super::rig::{App, Call, Group, Rig, throughout, until};
use elasti_core::connections::{Gap, Unwatched};
use elasti_fake_api::{Verb, seconds};
use serde_json::{Value, json};
use std::net::{IpAddr, Ipv4Addr};
use tokio::time::{Instant, sleep};

const PERSON: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 3, 0, 1));
pub(super) const MONITOR: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 3, 0, 2));
const RESOLVER: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 1, 0, 0));
const OPERATOR: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 1, 1, 0));

pub(super) fn watched(rig: &Rig, name: &str, metadata: Value) -> App {
    let trigger = json!({"type": "connections", "metadata": metadata});
    rig.app(name).spec(json!({"triggers": [trigger]}))
}

pub(super) fn set_calls(rig: &Rig, workload: &str, calls: &[Call]) {
    let mut agent = rig.network.agent.borrow_mut();
    agent.calls.insert(workload.into(), calls.into());
}

fn put_pod(rig: &Rig, namespace: &str, name: &str, address: IpAddr) {
    let pod = json!({"spec": {"containers": []}, "status": {"podIP": address}});
    rig.api.within(namespace).put("pods", name, pod);
}

/// Each caller in the status, as "kind source".
fn callers(app: &App) -> Vec<String> {
    let status = app.status();
    let describe = |caller: &Value| {
        assert_eq!(caller["port"], "http");
        let [kind, source] = ["kind", "source"].map(|key| caller[key].as_str().unwrap());
        format!("{kind} {source}")
    };
    let all = status["callers"].as_array().into_iter().flatten();
    all.map(describe).collect()
}

#[tokio::test(start_paused = true)]
async fn it_settles_one_cooldown_after_the_last_request_whenever_the_polls_are() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        for (name, cooldown, offset) in [("a", 60, 1), ("b", 60, 16), ("c", 60, 29), ("d", 12, 4)] {
            let app = watched(rig, name, Value::Null).spec(json!({"cooldownPeriod": cooldown}));
            let app = app.awake().await;
            assert_eq!(app.status()["watchedPods"], json!([{"app": name}]));
            sleep(seconds(offset)).await;
            for _ in 0..4 {
                set_calls(rig, name, &[Call::Request(PERSON, Instant::now())]);
                let pause = seconds(cooldown * 3 / 4);
                throughout(pause, "it is awake", || app.is("Awake")).await;
            }
            let rest = until("it to settle", || app.is("Settling")).await;
            assert_eq!(rest.as_secs(), cooldown / 4, "{name}");
            app.sleeps().await;
            assert_eq!(callers(&app), ["Request 10.3.0.1"]);
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_request_that_reaches_the_pod_while_it_settles_calls_the_sleep_off() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let app = watched(rig, "web", Value::Null).awake().await;
        app.reaches("Settling").await;
        sleep(seconds(4)).await;
        set_calls(rig, "web", &[Call::InFlight(PERSON)]);
        throughout(seconds(200), "it has its pod", || app.replicas() == 1).await;
        app.says("Asleep", "TriggerBusy", "").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_status_says_who_and_is_not_written_for_heartbeats_or_for_each_request() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        put_pod(rig, "shop", "client", PERSON);
        put_pod(rig, "monitoring", "prometheus-0", MONITOR);
        let app = watched(rig, "web", Value::Null).spec(json!({"cooldownPeriod": 3600}));
        let app = app.awake().await;
        let heartbeat = Call::Heartbeat(MONITOR, Instant::now());
        rig.take_writes();
        for _ in 0..120 {
            set_calls(
                rig,
                "web",
                &[Call::Request(PERSON, Instant::now()), heartbeat],
            );
            sleep(seconds(5)).await;
        }
        assert!(rig.take_writes().len() <= 12);
        assert_eq!(
            callers(&app),
            [
                "Request pod client in shop",
                "Heartbeat a pod in monitoring"
            ]
        );

        sleep(seconds(120)).await;
        rig.take_writes();
        sleep(seconds(1000)).await;
        assert_eq!(rig.api.count(Verb::List, "pods"), 0);
        assert_eq!(rig.take_writes(), [""; 0]);
        let status = app.status();
        assert_eq!(status["triggers"][0]["since"], status["callers"][0]["time"]);

        app.edit(json!({"triggers": null}));
        until("both to go", || {
            callers(&app).is_empty() && app.status()["watchedPods"].is_null()
        })
        .await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn ignored_callers_its_own_pods_and_elasti_itself_do_not_count() {
    Rig::run(async |rig| {
        rig.config.own_addresses = vec![OPERATOR];
        rig.start_agent().await;
        put_pod(rig, "monitoring", "prometheus-0", MONITOR);
        let ignore = json!({"ignore": [{"namespace": "monitoring"}, {"port": "metric"}]});
        let app = watched(rig, "web", ignore).awake().await;
        let own = app.pod_address().unwrap();
        let noise = [MONITOR, RESOLVER, OPERATOR, own].map(Call::InFlight);

        set_calls(
            rig,
            "web",
            &[&noise[..], &[Call::InFlight(PERSON)]].concat(),
        );
        throughout(seconds(200), "it is awake", || app.is("Awake")).await;
        assert_eq!(callers(&app), ["InFlight 10.3.0.1"]);
        let message = app.status()["triggers"][0]["message"].to_string();
        assert!(message.contains("ignored port metric"), "{message}");
        set_calls(rig, "web", &noise);
        app.sleeps().await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn unknown_is_never_idle_and_names_its_cause() {
    Rig::run(async |rig| {
        let app = watched(rig, "web", Value::Null).awake().await;
        let stays_awake = async |reason: &str, words: &str| {
            throughout(seconds(130), "it is awake", || app.is("Awake")).await;
            let trigger = app.status()["triggers"][0].take();
            assert_eq!(
                [&trigger["verdict"], &trigger["reason"]],
                ["Unknown", reason]
            );
            app.says("Ready", "TriggerUnknown", words).await;
        };
        stays_awake("NoAgent", "agent.enabled").await;

        rig.network.agent.borrow_mut().unwatched = Some(Unwatched::NotSelected);
        rig.start_agent().await;
        stays_awake("AgentFailed", "does not know of pod web-1").await;
        for (cause, reason, words) in [
            (Unwatched::HostNetwork, "HostNetwork", "host's network"),
            (
                Unwatched::Failed("no".into()),
                "AgentFailed",
                "CAP_SYS_ADMIN",
            ),
            (Unwatched::NoNamespace, "SocketsHidden", "agent.netnsPath"),
        ] {
            rig.network.agent.borrow_mut().unwatched = Some(cause);
            stays_awake(reason, words).await;
        }

        rig.network.agent.borrow_mut().unwatched = None;
        rig.network.agent.borrow_mut().has_no_cgroups = true;
        stays_awake("CgroupHidden", "sleep.ignoreWork").await;
        rig.network.agent.borrow_mut().has_no_listener = true;
        app.edit(json!({"sleep": {"ignoreWork": true}}));
        stays_awake("SocketsHidden", "gVisor or Kata").await;

        let refuse = |refuses| {
            let conditions = &rig.network.conditions;
            conditions.send_modify(|own| own.token_is_unknown = refuses);
        };
        refuse(true);
        stays_awake("AgentUnreachable", "token").await;
        rig.api.within("elasti").delete("endpointslices", "agents");
        refuse(false);
        stays_awake("NoAgent", "no agent is ready on node node").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_cooldown_starts_again_after_a_gap_and_after_a_pod_has_gone() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let app = watched(rig, "web", Value::Null).create(2);
        app.reaches("Awake").await;
        for (gap, reason) in [
            (Gap::NotWatching, "Measuring"),
            (Gap::MessagesLost, "MessagesLost"),
            (Gap::Overloaded, "TooManyConnections"),
        ] {
            rig.network.agent.borrow_mut().gap = Some((gap, Instant::now()));
            throughout(seconds(30), "it is awake", || app.is("Awake")).await;
            assert_eq!(app.status()["triggers"][0]["reason"], reason);
            throughout(seconds(20), "it is awake", || app.is("Awake")).await;
        }
        app.scale(1);
        let took = until("it to settle", || app.is("Settling")).await;
        assert!(took >= seconds(60), "{took:?}");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_connection_through_a_resolver_is_judged_as_a_direct_one() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        sleep(seconds(3600)).await;
        let app = watched(rig, "web", json!({"maxIdle": "1h"})).awake().await;
        set_calls(
            rig,
            "web",
            &[Call::Stream(RESOLVER, Instant::now() - seconds(3000))],
        );
        let pings = async {
            loop {
                app.set_session(Some(seconds(0)));
                sleep(seconds(20)).await;
            }
        };
        let sleeps_after_max_idle = async {
            throughout(seconds(590), "it is awake", || app.is("Awake")).await;
            app.sleeps().await;
        };
        tokio::select! { () = pings => {}, () = sleeps_after_max_idle => {} }
        assert_eq!(app.status()["callers"][0]["kind"], "Stream");
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_status_tells_the_resolvers_whether_heartbeats_are_ignored() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        for (app, is_ignored) in [
            (watched(rig, "a", Value::Null), true),
            (watched(rig, "b", json!({"ignoreHeartbeats": false})), false),
            (rig.app("c").following(), false),
        ] {
            let app = app.awake().await;
            assert_eq!(
                app.status()["ignoresHeartbeats"] == true,
                is_ignored,
                "{}",
                app.name
            );
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_second_trigger_of_the_type_is_explained() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let two = json!({"triggers": [{"type": "connections"}, {"type": "connections"}]});
        let app = rig.app("web").spec(two).awake().await;
        app.says("Ready", "InvalidSpec", "combine them").await;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_group_gives_the_trigger_to_each_member_that_has_a_service() {
    Rig::run(async |rig| {
        rig.start_agent().await;
        let [web, db] = ["web", "db"].map(|name| rig.app(name).deployed());
        let worker = rig.app("worker").without_service().deployed();
        let group = Group::create(&rig.api, "all", json!({"triggers": null}));
        group.reaches("Awake").await;
        let [connections, dependents] =
            ["connections", "dependents"].map(|own| json!({"type": own}));
        assert_eq!(
            [web, db, worker].map(|app| app.stored_spec()["triggers"].take()),
            [
                json!([connections]),
                json!([connections]),
                json!([dependents])
            ]
        );
    })
    .await;
}
