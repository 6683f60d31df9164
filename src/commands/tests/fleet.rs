//! The commands for many namespaces: `status -A`, `report` and `savings`.

use super::Cluster;
use elasti_crds::{
    Day,
    record::{self, DAY_LABEL},
};
use elasti_fake_api::{Outcome, Verb, seconds};
use expect_test::expect_file;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

const PRICES: &str = "--cpu-price 0.04 --memory-price 0.005";
const HOSTILE: &str = "=HYPERLINK(\"x\"),<script>alert(1)</script>;@A1\u{1b}[2J\r\n";

fn yesterday() -> Day {
    Day::of(Timestamp::now()).plus(-1)
}

/// An entry of the record, from the cores that were reserved and saved all day. Each comes with 2 GiB.
fn entry(day: Day, [reserved, saved]: [i64; 2], labels: Value) -> String {
    let all_day = |cores: i64| [cores * 1000 * 86_400, cores * 2048 * 86_400, 0];
    json!({"day": day, "total": [all_day(reserved), all_day(saved), all_day(0)], "labels": labels})
        .to_string()
}

/// Beside `shop`, whose workloads request nothing, it has a preview that is working, one that has been
/// deleted, and two namespaces that are not enrolled.
async fn fleet() -> Cluster {
    let cluster = Cluster::new().await;
    let put_namespace = |name: &str, labels: Value| {
        cluster
            .api
            .within("")
            .put("namespaces", name, json!({"metadata": {"labels": labels}}));
        cluster.api.within(name)
    };
    for name in ["settling", "waking", "awake"] {
        cluster.api.patch(
            "elastiservices",
            name,
            json!({"metadata": {"finalizers": null}}),
        );
        cluster.api.delete("elastiservices", name);
    }

    let preview = put_namespace("pr-2", json!({"team": "search"}));
    let reserved = json!({"millicores": 1500, "mebibytes": 3072, "gpus": 0});
    for (plural, name) in [
        ("elastigroups", "default"),
        ("elastiservices", "site.deployment"),
    ] {
        let mut object = cluster.api.get(plural, name);
        object["status"]["conditions"][1]["reason"] = "Working".into();
        object["status"]["conditions"][1]["message"] =
            "Deployment site: one of its pods is working".into();
        let hours_ago =
            |hours: u64| format!("{:.0}", Timestamp::now() - seconds(hours * 3600 + 10));
        let status = json!({"phase": "Awake", "phaseSince": hours_ago(3), "managedSince": hours_ago(100), "reserved": reserved, "savings": null});
        for (field, value) in status.as_object().unwrap() {
            object["status"][field] = value.clone();
        }
        object["metadata"]["resourceVersion"] = Value::Null;
        preview.put(plural, name, object);
    }

    for (namespace, labels, owner, cpu) in [
        ("legacy", json!({}), "ReplicaSet", "4"),
        (
            "mistyped",
            json!({"elasti.truefoundry.com/sleep-after": "soon"}),
            "ReplicaSet",
            "500m",
        ),
        ("logging", json!({}), "DaemonSet", "9"),
        ("kube-dns", json!({}), "ReplicaSet", "9"),
        ("cnpg-system", json!({}), "ReplicaSet", "9"),
    ] {
        let owner = json!({"apiVersion": "apps/v1", "kind": owner, "name": "app", "uid": "1"});
        let container = json!({"name": "app", "resources": {"requests": {"cpu": cpu}}});
        let pod = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": "node", "containers": [container]}});
        put_namespace(namespace, labels).put("pods", "app", pod);
    }

    for day in [yesterday().plus(-40), yesterday().plus(-1), yesterday()] {
        let data = json!({"pr-1": entry(day, [1, 3], json!({"team": "payments"})), "pr-2": entry(day, [2, 1], json!({}))});
        let page =
            json!({"metadata": {"labels": {DAY_LABEL: day.number().to_string()}}, "data": data});
        cluster
            .api
            .within("elasti")
            .put("configmaps", &record::page_of(day), page);
    }
    cluster
}

fn put_copy(cluster: &Cluster, entry: String) {
    cluster
        .api
        .within("pr-2")
        .put("configmaps", record::COPY, json!({"data": {"0": entry}}));
}

#[tokio::test]
async fn status_gives_each_group_one_row_and_reads_no_member_for_that() {
    let cluster = fleet().await;
    let lines = [
        "status -A",
        "status -A --sort-by name --phase asleep,Dozing",
        "status -A --sort-by CPU -l team!=payments",
        "status -A -l team=search --members",
        "status -A -l team!=search --phase awake",
        "status --phase sleeping",
    ];
    cluster.prints("overview", &lines).await;

    cluster.api.take_calls();
    cluster.run("status -A").await;
    let calls = cluster.api.take_calls();
    assert!(
        calls.iter().all(|call| call.verb == Verb::List),
        "{calls:?}"
    );
    let services = calls
        .iter()
        .find(|call| call.plural == "elastiservices")
        .unwrap();
    assert_eq!(
        services.query["labelSelector"],
        "!elasti.truefoundry.com/group"
    );
    assert_eq!(services.query["resourceVersion"], "0");
}

#[tokio::test]
async fn a_report_adds_up_the_record_by_namespace_or_team_and_ranks_what_is_left() {
    let cluster = fleet().await;
    let (first, last) = (yesterday().plus(-1).to_string(), yesterday().to_string());
    let mut transcript = String::new();
    for flags in [
        String::new(),
        format!("--by team {PRICES}"),
        format!("--by team {PRICES} -o csv"),
        "--by tema -n pr-1".into(),
        "-n pr-1 -o yaml".into(),
    ] {
        transcript += &cluster
            .run(&format!("report --since {first} --until {last} {flags}"))
            .await;
    }
    transcript += &cluster
        .run(&format!("report --since {last} --until {first}"))
        .await;
    let transcript = transcript.replace(&first, "FIRST").replace(&last, "LAST");
    expect_file!["../outputs/report.txt"].assert_eq(&transcript);
}

#[tokio::test]
async fn savings_outlive_their_namespace_and_a_tenant_sees_their_own_from_its_copy() {
    let cluster = fleet().await;
    let core_hours = async |flags: &str| {
        let saved: Value =
            serde_json::from_str(&cluster.output(&format!("savings -o json {flags}")).await)
                .unwrap();
        saved["items"][0]["cpuCoreHours"].as_f64()
    };
    assert_eq!(core_hours("-n pr-1").await, Some(3.0 * 3.0 * 24.0));
    assert_eq!(
        core_hours("-n pr-1 --since 7d").await,
        Some(2.0 * 3.0 * 24.0)
    );

    put_copy(&cluster, entry(yesterday(), [2, 5], json!({})));
    assert_eq!(
        core_hours("-n pr-2").await,
        Some(3.0 * 24.0),
        "the record wins over a copy"
    );
    let _forbidden =
        cluster
            .api
            .within("elasti")
            .intercept_here(Verb::List, "configmaps", Outcome::Refuse(403));
    assert_eq!(core_hours("-n pr-2").await, Some(5.0 * 24.0));
    assert!(
        cluster
            .run("savings -A")
            .await
            .contains("check --elasti-namespace")
    );
}

#[tokio::test]
async fn a_forged_copy_counts_for_no_other_namespace_or_team() {
    let cluster = fleet().await;
    put_copy(
        &cluster,
        entry(yesterday().plus(-5), [900, 0], json!({"team": "payments"})),
    );
    let report = cluster
        .output(&format!("report --by team --until {} -o json", yesterday()))
        .await;
    let items = serde_json::from_str::<Value>(&report).unwrap()["items"].take();
    assert_eq!(
        [&items[0]["name"], &items[1]["name"]],
        ["search", "payments"]
    );
    assert_eq!(items[1]["reserved"]["cpuCoreHours"], 48.0);
}

#[tokio::test]
async fn a_tenants_text_stays_text_in_the_page_the_spreadsheet_and_the_terminal() {
    let cluster = fleet().await;
    let preview = cluster.api.within("pr-2");
    let mut conditions = preview.get("elastigroups", "default")["status"]["conditions"].take();
    conditions[1]["message"] = HOSTILE.into();
    preview.patch(
        "elastigroups",
        "default",
        json!({"status": {"conditions": conditions}}),
    );

    let page = cluster.output("report -o html").await;
    assert!(page.contains("&lt;script&gt;alert(1)"), "{page}");
    for outside in ["<script", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(outside), "{outside}");
    }
    let spreadsheet = cluster.output("report -o csv").await;
    assert!(
        spreadsheet.contains(r#","'=HYPERLINK(""x""),<script>alert(1)</script>;'@A1 [2J","#),
        "{spreadsheet}"
    );
    for command in ["report", "status -A --phase Awake"] {
        let table = cluster.output(command).await;
        assert!(
            table.contains("@A1 [2J") && !table.contains(['\u{1b}', '\r']),
            "{table:?}"
        );
    }
}

#[tokio::test]
async fn a_dry_run_is_ended_by_the_annotation_that_the_groups_defaults_cannot_undo() {
    let cluster = fleet().await;
    let dry_run = json!({"spec": {"mode": "DryRun"}});
    let preview = cluster.api.within("pr-2");
    preview.patch("elastigroups", "default", dry_run);
    let report = cluster.output("report").await;
    let fix = "annotate elastigroup default -n pr-2 elasti.truefoundry.com/mode=Enforce";
    assert!(report.contains(fix), "{report}");
}

#[tokio::test]
async fn a_member_is_found_by_its_workload_whatever_its_own_elasti_service_is_called() {
    let cluster = Cluster::new().await;
    let member = json!({"kind": "Deployment", "name": "till", "elastiService": "asleep"});
    let status = json!({"status": {"members": [member]}});
    cluster.api.patch("elastigroups", "default", status);
    let table = cluster.output("status till").await;
    assert!(table.contains("asleep  Asleep"), "{table}");
}
