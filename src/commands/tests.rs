//! What the commands print and write. Each test runs the real program against the fake API server,
//! which starts with what release 0.3.0 left in a cluster. `UPDATE_EXPECT=1` rewrites the outputs.
#![expect(clippy::unwrap_used, reason = "a panic is the report, in helpers too")]

#[path = "tests/fleet.rs"]
mod fleet;

use elasti_fake_api::{FakeApi, Outcome, Verb, seconds};
use expect_test::expect_file;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use std::{collections::BTreeMap, path::PathBuf};
use tokio::{process::Command, time::timeout};

const MODE: &str = "elasti.truefoundry.com/mode";
const AWAKE_UNTIL: &str = "elasti.truefoundry.com/awake-until";

struct Cluster {
    api: FakeApi,
    kubeconfig: PathBuf,
}

impl Cluster {
    async fn new() -> Self {
        let api = FakeApi::new("shop");
        let stored = include_str!("../../actors/src/tests/stored/0.3.0.json");
        let stored: BTreeMap<String, Vec<Value>> = serde_json::from_str(stored).unwrap();
        // Long enough ago that the test's own seconds do not show.
        let then = Timestamp::now() - seconds(100 * 86_400 + 1800);
        for (plural, objects) in stored.into_iter().filter(|(plural, _)| plural != "leases") {
            for mut object in objects {
                set_times(&mut object, &format!("{then:.0}"));
                let name = object["metadata"]["name"].as_str().unwrap().to_owned();
                api.put(&plural, &name, object);
            }
        }

        for namespace in ["shop", "empty"] {
            api.within("").put("namespaces", namespace, json!({}));
        }

        let address = api.listen().await;
        let config = json!({
            "current-context": "fake",
            "contexts": [{"name": "fake", "context": {"cluster": "fake", "namespace": "shop"}}],
            "clusters": [{"name": "fake", "cluster": {"server": format!("http://{address}")}}],
        });
        let kubeconfig = PathBuf::from(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("kubeconfig-{}", address.port()));
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { api, kubeconfig }
    }

    /// A command line, what it prints on either stream, and its exit code.
    async fn run(&self, line: &str) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_elasti"));
        command
            .args(line.split_whitespace())
            .env_clear()
            .env("KUBECONFIG", &self.kubeconfig)
            .kill_on_drop(true);
        let output = timeout(seconds(60), command.output())
            .await
            .unwrap()
            .unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let err: String = err
            .lines()
            .map(|line| format!("[stderr] {line}\n"))
            .collect();
        format!(
            "$ elasti {line}\n{out}{err}[exit {}]\n\n",
            output.status.code().unwrap()
        )
    }

    /// What a command that has to succeed prints on its standard output.
    async fn output(&self, line: &str) -> String {
        let ran = self.run(line).await;
        assert!(
            ran.ends_with("[exit 0]\n\n") && !ran.contains("[stderr]"),
            "{ran}"
        );
        let (_, output) = ran.split_once('\n').unwrap();
        output.trim_end_matches("[exit 0]\n\n").into()
    }

    /// Compares what some commands print with a file in `outputs/`.
    async fn prints(&self, file: &str, lines: &[&str]) {
        let mut transcript = String::new();
        for line in lines {
            transcript += &self.run(line).await;
        }
        let path = format!(
            "{}/src/commands/outputs/{file}.txt",
            env!("CARGO_MANIFEST_DIR")
        );
        expect_file![path].assert_eq(&transcript);
    }

    fn annotation(&self, plural: &str, name: &str, key: &str) -> Value {
        self.api.get(plural, name)["metadata"]["annotations"][key].take()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.kubeconfig);
    }
}

fn set_times(value: &mut Value, time: &str) {
    match value {
        Value::String(text) if text.parse::<Timestamp>().is_ok() => *text = time.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| set_times(item, time)),
        Value::Object(fields) => fields.values_mut().for_each(|field| set_times(field, time)),
        _ => {}
    }
}

#[tokio::test]
async fn status_lists_groups_and_workloads_and_fails_if_one_needs_fixing() {
    let lines = [
        "status",
        "status asleep",
        "status -A awake",
        "status default",
        "status nobody",
        "status -n empty",
    ];
    Cluster::new().await.prints("status", &lines).await;
}

#[tokio::test]
async fn why_explains_each_phase_and_names_the_fix() {
    let lines = [
        "why awake",
        "why settling",
        "why asleep",
        "why waking",
        "why default",
        "why nobody",
    ];
    Cluster::new().await.prints("why", &lines).await;
}

#[tokio::test]
async fn init_and_run_print_manifests_and_warn_on_the_other_stream() {
    let lines = [
        "init asleep --trigger traffic",
        "init peers --trigger connections",
        "init nobody",
        "run hello --image example.com/hello:1 --port 8080 --trigger connections -- --loud",
        "run Hello --image example.com/hello:1 --port 8080",
    ];
    Cluster::new().await.prints("manifests", &lines).await;
}

#[tokio::test]
async fn names_are_taken_as_kubectl_takes_them_and_a_miss_gets_its_real_cause() {
    let cluster = Cluster::new().await;
    let labels = json!({"elasti.truefoundry.com/sleep-after": "1month"});
    cluster.api.within("").put(
        "namespaces",
        "mistyped",
        json!({"metadata": {"labels": labels}}),
    );
    let lines = [
        "status asleep,awake",
        "status deploy/site, svc/asleep",
        "status sts/site",
        "status -n nowhere",
        "why web -n nowhere",
        "init web -n nowhere",
        "init --group -n nowhere",
        "report -n nowhere",
        "savings -n nowhere",
        "status -n mistyped",
        "why default -n mistyped",
        "init pod/asleep",
    ];
    cluster.prints("names", &lines).await;

    for (typed, plain) in [
        ("init deploy/asleep", "init deployment/asleep"),
        ("init Deployments.apps/asleep", "init deployment/asleep"),
        ("init svc/asleep", "init asleep"),
        ("why service/asleep", "why asleep"),
        ("why -A asleep -n empty", "why asleep"),
        ("wake awake --for 1day", "wake awake --for 24h"),
    ] {
        let [typed, plain] = [cluster.run(typed).await, cluster.run(plain).await];
        // A wake prints times.
        let words = |ran: &str| {
            ran.split_once('\n')
                .unwrap()
                .1
                .replace(char::is_numeric, "")
        };
        assert_eq!(words(&typed), words(&plain));
        assert!(typed.contains("[exit 0]"), "{typed}");
    }
    let all = cluster.run("why -A -n empty").await;
    assert!(
        all.contains("The group shop/default is") && all.contains("shop/waking is"),
        "{all}"
    );
}

#[tokio::test]
async fn a_refusal_names_what_could_not_be_done() {
    let cluster = Cluster::new().await;
    let _not_installed = cluster
        .api
        .intercept(Verb::List, "elastiservices", Outcome::Refuse(404));
    let _forbidden = cluster
        .api
        .intercept(Verb::Patch, "elastiservices", Outcome::Refuse(403));
    cluster
        .prints(
            "refusals",
            &["status", "savings", "pause awake", "wake asleep --for soon"],
        )
        .await;
}

#[tokio::test]
async fn a_mode_is_an_annotation_and_the_command_fails_if_no_operator_acts_on_it() {
    let cluster = Cluster::new().await;
    for (line, mode, code) in [
        ("pause", json!("Paused"), 3),
        ("down", json!("Down"), 3),
        ("resume", Value::Null, 0),
    ] {
        let ran = cluster.run(&format!("{line} awake --timeout 200ms")).await;
        assert!(ran.contains(&format!("[exit {code}]")), "{ran}");
        assert_eq!(cluster.annotation("elastiservices", "awake", MODE), mode);
    }
    cluster.run("down default --timeout 200ms").await;
    assert_eq!(cluster.annotation("elastigroups", "default", MODE), "Down");
}

#[tokio::test]
async fn wake_holds_a_workload_for_as_long_as_asked_and_sleep_ends_the_hold() {
    let cluster = Cluster::new().await;
    let began = Timestamp::now();
    let ran = cluster.run("wake awake --for 2h").await;
    assert!(ran.contains("[exit 0]"), "{ran}");
    let until = cluster.annotation("elastiservices", "awake", AWAKE_UNTIL);
    let until: Timestamp = until.as_str().unwrap().parse().unwrap();
    assert!((began + seconds(7199)..Timestamp::now() + seconds(7201)).contains(&until));

    let ran = cluster.run("sleep awake").await;
    assert!(
        ran.contains("a trigger is busy") && ran.contains("[exit 3]"),
        "{ran}"
    );
    assert_eq!(
        cluster.annotation("elastiservices", "awake", AWAKE_UNTIL),
        Value::Null
    );
}

#[tokio::test]
async fn a_tenants_status_cannot_control_the_terminal() {
    let cluster = Cluster::new().await;
    let mut conditions =
        cluster.api.get("elastiservices", "settling")["status"]["conditions"].take();
    conditions[0]["message"] = "one\u{1b}]0;title\u{7}\r\ntwo".into();
    cluster.api.patch(
        "elastiservices",
        "settling",
        json!({"status": {"conditions": conditions}}),
    );
    let ran = cluster.run("why settling").await;
    assert!(ran.contains("one ]0;title two"), "{ran:?}");
}

#[tokio::test]
async fn sleep_and_down_say_at_once_what_would_be_lost() {
    let cluster = Cluster::new().await;
    for (command, reason) in [
        ("sleep", "DataAtRisk"),
        ("sleep", "UnlistedService"),
        ("down", "DataAtRisk"),
    ] {
        let mut conditions =
            cluster.api.get("elastiservices", "awake")["status"]["conditions"].take();
        conditions[1]["reason"] = reason.into();
        conditions[1]["message"] = "the cause".into();
        cluster.api.patch(
            "elastiservices",
            "awake",
            json!({"status": {"conditions": conditions}}),
        );
        let ran = cluster.run(&format!("{command} awake --timeout 1h")).await;
        assert!(
            ran.contains("the cause") && ran.contains("[exit 3]"),
            "{ran}"
        );
    }
}
