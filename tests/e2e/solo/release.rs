//! What `scripts/release` has made and pushed, installed as a user would.

mod tutorial;

use elasti_tests::{
    lab::{OPERATOR, REGISTRY},
    node::{elasti, run, scratch, try_run},
    *,
};
use std::{fs, process::Command};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn dist(file: &str) -> String {
    let folder = std::env::var("DIST").expect("run it with tests/release");
    format!("{folder}/{file}")
}

fn image() -> String {
    format!("{REGISTRY}/team/elasti:{VERSION}")
}

/// Removes a release from the namespace `elasti`, even if the test has failed.
struct Uninstall;

impl Drop for Uninstall {
    fn drop(&mut self) {
        let line = "uninstall elasti -n elasti --wait --ignore-not-found";
        let _ = Command::new("helm").args(line.split(' ')).output();
    }
}

/// Stands in for the README's `docker build` and `kind load`.
async fn load_image() {
    let name = format!("elasti:{VERSION}");
    assert!(manual::block("README.md", "kind load").contains(&name));
    let (ctr, image) = ("ctr -n k8s.io images", image());
    run(&format!("{ctr} pull --plain-http {image}")).await;
    run(&format!(
        "{ctr} tag --force {image} docker.io/library/{name}"
    ))
    .await;
}

/// Asserts that the release's own image runs, as the image's user, and puts a workload to sleep.
async fn sleeper(lab: &Lab) -> App {
    run("kubectl rollout status deployments,daemonsets -n elasti").await;
    let operators = lab.within("elasti").list("Pod", "control-plane").await;
    let container = &operators[0]["status"]["containerStatuses"][0];
    assert_eq!(container["image"], image());
    let pushed = fs::read_to_string(dist("digests.txt")).unwrap();
    assert!(pushed.contains(&text(&container["imageID"])), "{container}");
    let process = node::Process::of_pod(&text(&operators[0]["metadata"]["name"]));
    assert!(process.unwrap().read("status").contains("Uid:\t65532\t"));

    let app = lab.app("web").watched(seconds(2)).awake().await;
    app.sleeps().await;
    app
}

#[tokio::test]
#[ignore = "tests/release runs it"]
async fn the_chart_installs_from_the_registry_and_finds_its_image() {
    let (lab, _uninstall) = (Lab::bare("from-registry").await, Uninstall);
    let install = manual::block("README.md", "oci://");
    let install = install.replace("REGISTRY", &format!("{REGISTRY}/team"));
    manual::run(&install.replace("helm install", "helm install --plain-http")).await;
    sleeper(&lab).await.ask().await;
}

#[tokio::test]
#[ignore = "tests/release runs it"]
async fn the_manifest_installs_and_cannot_be_deleted_until_its_workloads_are_released() {
    let lab = Lab::bare("from-manifest").await;
    let manifest = dist("install.yaml");
    run(&format!("kubectl apply -f {manifest}")).await;
    let app = sleeper(&lab).await;

    let delete = format!("kubectl delete -f {manifest}");
    let early = try_run(&delete, b"").await;
    assert!(
        early.err.contains("first run `elasti release`"),
        "{early:?}"
    );
    // Admission policies cannot guard admission policies, so that has removed the guard itself.
    run(&format!("kubectl apply -f {manifest}")).await;
    app.ask().await;
    app.sleeps().await;

    run(&format!("{} release -n elasti", elasti())).await;
    assert!(app.slices().await.is_empty() && app.replicas().await == 1);
    run(&delete).await;
    assert!(
        lab.within("elasti")
            .get("Deployment", OPERATOR)
            .await
            .is_null()
    );
    assert!(!net::proxied(&app.ask().await));
}

#[tokio::test]
#[ignore = "tests/release runs it"]
async fn the_readmes_first_steps_work_with_self_signed_kubelets() {
    let (_lab, _uninstall) = (Lab::bare("first-steps").await, Uninstall);
    load_image().await;
    let output = manual::run(&manual::block("README.md", "examples/web.yaml")).await;
    assert!(output.contains("\nHello\n"), "{output}");
    let doctor = run(&format!("{} doctor", elasti())).await;
    let warning = doctor.lines().find(|line| line.starts_with("warning"));
    assert!(
        warning.expect(&doctor).contains("verifyKubelet"),
        "{doctor}"
    );
    run("kubectl delete -f examples/web.yaml").await;
}

#[tokio::test]
#[ignore = "tests/release runs it"]
async fn the_files_match_their_checksums_and_describe_the_program() {
    let checked = manual::run(&format!("cd {}; sha256sum -c SHA256SUMS", dist(""))).await;
    assert_eq!(
        checked.lines().count() + 1,
        fs::read_dir(dist("")).unwrap().count()
    );

    let krew = fs::read_to_string(dist("krew.yaml")).unwrap();
    let krew: Value = serde_saphyr::from_str(&krew).unwrap();
    let platform = &krew["spec"]["platforms"][0];
    let archive = text(&platform["uri"]).replace("file://", "");
    let sum = run(&format!("sha256sum {archive}")).await;
    assert_eq!(sum[..64], text(&platform["sha256"]));
    let folder = scratch("archive").display().to_string();
    run(&format!("tar -xzf {archive} -C {folder}")).await;
    let version = run(&format!("{folder}/{} --version", text(&platform["bin"]))).await;
    assert_eq!(version.trim(), format!("elasti {VERSION}"));

    let sbom = fs::read(archive.replace("tar.gz", "spdx.json")).unwrap();
    let packages = list(&serde_json::from_slice::<Value>(&sbom).unwrap()["packages"]);
    let lists = |name: &str| packages.iter().any(|package| package["name"] == name);
    assert!(["elasti-core", "rustls", "libc6"].into_iter().all(lists));
    assert!(
        !lists("axum") && !lists("stateright"),
        "only tests use these"
    );
}

#[tokio::test]
#[ignore = "tests/release runs it"]
async fn a_mistake_is_named_before_anything_is_built() {
    for (arguments, words) in [
        ("my-team", "'my-team' is no registry"),
        (
            "HTTPS://Localhost:5000/Team/ docs",
            "docs is not a folder that",
        ),
    ] {
        let ran = try_run(&format!("scripts/release {arguments}"), b"").await;
        assert!(ran.code == 1 && ran.err.contains(words), "{ran:?}");
    }
}
