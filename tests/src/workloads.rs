//! Real programs as workloads, with the probes that their charts usually have. All but the two stores
//! need what `tests/workloads` installs.

use crate::{api::Api, *};

/// A node with two cores could not give each computing job a whole one.
const CPU_LIMIT: &str = "400m";

pub fn tools() -> String {
    std::env::var("CLUSTER_TOOLS").unwrap()
}

/// `probe` is both the readiness and the liveness probe, every 10 s.
fn probed(app: App, mut probe: Value) -> App {
    merge(
        &mut probe,
        json!({"timeoutSeconds": 5, "failureThreshold": 30}),
    );
    let app = app.container(json!({"readinessProbe": null}));
    app.container(json!({"readinessProbe": probe, "livenessProbe": probe}))
}

fn http_probe(path: &str) -> Value {
    json!({"httpGet": {"path": path, "port": "web"}})
}

/// Runs a shell command among the programs of `tests/workloads`.
fn mounted(api: &Api, name: &str, command: &str) -> App {
    let (tools, scripts) = (tools(), node::project("tests/workloads.d"));
    let scripts = std::fs::canonicalize(scripts).unwrap();
    let volumes = json!([{"name": "tools", "hostPath": {"path": tools}}, {"name": "scripts", "hostPath": {"path": scripts}}]);
    let container = json!({
        "image": "glibc:2",
        "command": ["sh", "-ec", command],
        "workingDir": "/scripts",
        "readinessProbe": null,
        "resources": {"requests": {"cpu": "10m"}, "limits": {"cpu": CPU_LIMIT}},
        "volumeMounts": [{"name": "tools", "mountPath": tools, "readOnly": true}, {"name": "scripts", "mountPath": "/scripts", "readOnly": true}],
    });
    App::new(api, name)
        .container(container)
        .pod(json!({"spec": {"volumes": volumes, "enableServiceLinks": false}}))
        .env("PATH", format!("{tools}/workloads/bin:/bin"))
        .env("TOOLS", tools)
        .env("HOME", "/tmp")
}

pub fn postgres(api: &Api) -> App {
    let command = "initdb --auth=trust /tmp/data; echo 'host all all all trust' >> /tmp/data/pg_hba.conf; \
                   exec postgres -D /tmp/data -c listen_addresses='*' -c unix_socket_directories=/tmp";
    let app = App::new(api, "postgres")
        .port("tcp-db", 5432)
        .container(json!({"image": "postgres:15", "command": ["sh", "-ec", command]}))
        .pod(json!({"spec": {"securityContext": {"runAsUser": 999}}}));
    probed(
        app,
        json!({"exec": {"command": ["pg_isready", "--host=127.0.0.1"]}}),
    )
}

/// The command line of a `psql` for an address.
pub fn psql(host: impl std::fmt::Display, port: u16) -> String {
    format!(
        "{}/debian/usr/lib/postgresql/15/bin/psql -U postgres -h {host} -p {port}",
        tools()
    )
}

pub fn redis(api: &Api) -> App {
    let command = ["redis-server", "--protected-mode", "no", "--dir", "/tmp"];
    let app = App::new(api, "redis").port("tcp-redis", 6379);
    let app = app.container(json!({"image": "redis:7", "command": command}));
    probed(app, json!({"exec": {"command": ["redis-cli", "ping"]}}))
}

pub fn tomcat(api: &Api) -> App {
    probed(mounted(api, "tomcat", ". ./tomcat.sh"), http_probe("/"))
}

/// A worker for [`redis`], with no Service. It runs `first` once Redis answers, and before it starts.
pub fn worker(api: &Api, name: &str, first: &str) -> App {
    let start = match name {
        "rq" => "rq worker --url redis://redis:80",
        _ => "celery --app jobs worker --concurrency 2",
    };
    mounted(
        api,
        name,
        &format!("until busybox nc redis 80 -e true; do sleep 1; done; {first}; exec {start}"),
    )
}

pub fn jupyter(api: &Api) -> App {
    // With a new cookie secret, a reload after a sleep would ask for the token again.
    let command = "echo fixed > /tmp/cookie; exec jupyter lab --ServerApp.cookie_secret_file /tmp/cookie --allow-root --no-browser --ip 0.0.0.0 --port 8080 --notebook-dir /tmp \
                   --IdentityProvider.token=secret --LabApp.expose_app_in_browser=True --LabApp.news_url=''";
    probed(mounted(api, "jupyter", command), http_probe("/api"))
}

pub fn streamlit(api: &Api) -> App {
    let command = "exec streamlit run page.py --server.port 8080 --server.headless true --browser.gatherUsageStats false \
                   --browser.serverAddress streamlit";
    probed(
        mounted(api, "streamlit", command),
        http_probe("/_stcore/health"),
    )
}
