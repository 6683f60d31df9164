//! A namespace for one test, on an installation made through the chart.

use crate::{api::Api, node::*, *};
use k8s_openapi::jiff::Timestamp;
use std::{
    ops::Deref,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};
use tokio::sync::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

/// Where the chart is installed. It is not `elasti`, so that nothing can come to rely on that name.
pub const HOME: &str = "platform";
pub const OPERATOR: &str = "elasti-operator-controller-manager";
pub const RESOLVER: &str = "elasti-resolver";
pub const AGENT: &str = "elasti-agent";
/// The cluster's own, which has Elasti's image.
pub const REGISTRY: &str = "localhost:5000";
pub const LEASE: &str = "acf50383.truefoundry.io";
pub const PROMETHEUS: &str = "http://prometheus.monitoring.svc.cluster.local:9090";
/// The Authorization header that the operator is given.
pub const CREDENTIAL: &str = "Bearer test-credential";

/// Tests that share the cluster take this lock to read, and a test that needs it alone takes it to write.
static CLUSTER: RwLock<()> = RwLock::const_new(());
/// Whether the standard installation is in place.
static IS_STANDARD: Mutex<bool> = Mutex::const_new(false);

pub struct Lab {
    api: Api,
    _lock: Lock,
}

#[expect(dead_code, reason = "the guards are only held")]
enum Lock {
    Shared(RwLockReadGuard<'static, ()>),
    Exclusive(RwLockWriteGuard<'static, ()>),
}

impl Deref for Lab {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// The chart's own values, but for the image, the agent, templates, Prometheus and shorter waits, with `changes` laid
/// over them.
pub fn values(changes: Value) -> String {
    let mut values = json!({
        "global": {"image": {"registry": REGISTRY, "tag": std::env::var("ELASTI_TAG").unwrap()}},
        "agent": {"enabled": true},
        "templates": {"enabled": true},
        "sleepRecipes": {"cloudnativepg": {"enabled": true}},
        "elastiController": {
            "extraScaleTargets": [{"apiGroup": "example.com", "resource": "widgets"}],
            "manager": {"env": {
                "pollingInterval": "1s",
                "settleTime": "3s",
                // Tests wake a workload as soon as it sleeps, again and again.
                "shortestSleep": 0,
                "prometheusTriggerServerAddress": PROMETHEUS,
                "prometheusTriggerAuthorizationHeader": CREDENTIAL,
            }},
        },
    });
    merge(&mut values, changes);
    values.to_string()
}

impl Lab {
    /// Shares the standard installation with other tests.
    pub async fn shared(name: &str) -> Self {
        let api = Api::new(name).await;
        let lock = CLUSTER.read().await;
        let mut is_standard = IS_STANDARD.lock().await;
        if !*is_standard {
            install(&api, json!({})).await;
            *is_standard = true;
        }
        drop(is_standard);
        Self::new(api, Lock::Shared(lock)).await
    }

    /// Has the cluster to itself, with these changes to the standard values.
    pub async fn alone(name: &str, changes: Value) -> Self {
        let lab = Self::exclusive(name).await;
        lab.upgrade(changes).await;
        lab
    }

    /// Has the cluster to itself, with nothing installed.
    pub async fn bare(name: &str) -> Self {
        let lab = Self::exclusive(name).await;
        run(&format!(
            "helm uninstall elasti -n {HOME} --wait --ignore-not-found"
        ))
        .await;
        lab
    }

    async fn exclusive(name: &str) -> Self {
        let api = Api::new(name).await;
        let lock = CLUSTER.write().await;
        *IS_STANDARD.lock().await = false;

        let cluster = api.within("");
        let is_terminating = |namespace: &Value| namespace["status"]["phase"] == "Terminating";
        until("earlier tests' objects to go", async || {
            let namespaces = cluster.list("Namespace", "").await;
            !namespaces.iter().any(is_terminating)
                || cluster.list("ElastiService", "").await.is_empty()
        })
        .await;

        Self::new(api, Lock::Exclusive(lock)).await
    }

    async fn new(api: Api, lock: Lock) -> Self {
        let lab = Self { api, _lock: lock };
        lab.fresh_namespace(&lab.namespace).await;
        lab
    }

    pub async fn fresh_namespace(&self, name: &str) -> Api {
        self.within("").delete("Namespace", name).await;
        self.within("").gone("Namespace", name).await;
        self.close_gates(name).await;
        self.within("").apply("Namespace", name, json!({})).await;
        until("a service account", async || {
            self.within(name)
                .get("ServiceAccount", "default")
                .await
                .is_object()
        })
        .await;
        self.within(name)
    }

    /// Undoes each [`App::unblock`] of an earlier test that had the same namespace.
    async fn close_gates(&self, namespace: &str) {
        let cluster = self.within("");
        let node = cluster.get("Node", "node").await;
        let labels = node["metadata"]["labels"].as_object().unwrap().keys();
        for gate in labels.filter(|label| label.starts_with(&format!("{namespace}.test/"))) {
            let closed = json!({"metadata": {"labels": {gate: null}}});
            cluster.patch("Node", "node", closed).await;
        }
    }

    pub fn app(&self, name: &str) -> App {
        App::new(&self.api, name)
    }

    /// Runs one of the commands for people in its namespace.
    pub async fn elasti(&self, arguments: &str) -> Ran {
        try_run(
            &format!("{} -n {} {arguments}", elasti(), self.namespace),
            b"",
        )
        .await
    }

    pub fn home(&self) -> Api {
        self.within(HOME)
    }

    /// The pods of the operator, the resolver or the agent that are not terminating.
    pub async fn pods_of(&self, deployment: &str) -> Vec<Value> {
        let mut pods = self
            .home()
            .list("Pod", "app.kubernetes.io/name=elasti")
            .await;
        pods.retain(|pod| {
            text(&pod["metadata"]["name"]).starts_with(deployment)
                && pod["metadata"]["deletionTimestamp"].is_null()
        });
        pods
    }

    pub async fn processes_of(&self, deployment: &str) -> Vec<Process> {
        self.pods_of(deployment)
            .await
            .iter()
            .filter_map(|pod| Process::of_pod(&text(&pod["metadata"]["name"])))
            .collect()
    }

    /// The name of the pod that holds the Lease, once that is a running one.
    pub async fn leader(&self) -> String {
        eventually("a leader", async || {
            let holder = text(&self.home().get("Lease", LEASE).await["spec"]["holderIdentity"]);
            Process::of_pod(&holder).map(|_| holder)
        })
        .await
    }

    /// A page from the admin port of each of a Deployment's pods, joined.
    pub async fn scrape(&self, deployment: &str, path: &str) -> String {
        let mut pages = String::new();
        for pod in self.pods_of(deployment).await {
            let address = text(&pod["status"]["podIP"]);
            pages += &net::get(format!("http://{address}:8013{path}")).await.1;
        }
        pages
    }

    /// Waits until both Deployments are whole, and the leader hears every resolver.
    pub async fn healthy(&self) {
        healthy(&self.api).await;
    }

    /// Changes the installation.
    pub async fn upgrade(&self, changes: Value) {
        install(&self.api, changes).await;
    }
}

async fn install(api: &Api, changes: Value) {
    static UNDER_WAY: AtomicBool = AtomicBool::new(false);
    assert!(
        !UNDER_WAY.swap(true, Ordering::Relaxed),
        "an earlier installation failed"
    );
    run("kubectl apply -f tests/manifests/prometheus.yaml -f tests/manifests/crds.yaml").await;
    let upgrade = format!(
        "helm upgrade --install elasti charts/elasti -n {HOME} --create-namespace --force-conflicts -f -"
    );
    feed(&upgrade, &values(changes)).await;
    healthy(api).await;
    let query = format!("{PROMETHEUS}/api/v1/query?query=up{{container='prometheus'}}");
    let up = async || net::get(&query).await.1.contains("\"1\"");
    until("Prometheus", up).await;
    await_template_policy(api).await;
    UNDER_WAY.store(false, Ordering::Relaxed);
}

/// A template that is about as old as the admission policy may not have passed through it, and is not run.
async fn await_template_policy(api: &Api) {
    let name = format!("elasti-{HOME}-templates");
    let binding = api
        .within("")
        .get("ValidatingAdmissionPolicyBinding", &name)
        .await;
    if let Ok(created) = text(&binding["metadata"]["creationTimestamp"]).parse::<Timestamp>() {
        until("the policy to age", async || now() > created + seconds(7)).await;
    }
}

/// Waits until all of a Deployment's pods are up to date and ready, and returns their number.
async fn rolled_out(home: &Api, name: &str) -> u64 {
    eventually(name, async || {
        let deployment = home.get("Deployment", name).await;
        let status = &deployment["status"];
        let replicas = deployment["spec"]["replicas"].as_u64()?;
        let is_current = status["observedGeneration"] == deployment["metadata"]["generation"];
        let counts = ["replicas", "updatedReplicas", "readyReplicas"];
        (is_current && counts.iter().all(|count| status[count] == replicas)).then_some(replicas)
    })
    .await
}

/// The same for a DaemonSet, if there is one.
async fn on_every_node(home: &Api, name: &str) -> Option<u64> {
    home.get("DaemonSet", name).await.as_object()?;
    let count = eventually(name, async || {
        let set = home.get("DaemonSet", name).await;
        let status = &set["status"];
        let nodes = status["desiredNumberScheduled"].as_u64()?;
        let is_current = status["observedGeneration"] == set["metadata"]["generation"];
        let counts = ["updatedNumberScheduled", "numberReady"].map(|own| status[own].as_u64());
        (is_current && counts.iter().all(|count| count.unwrap_or(0) == nodes)).then_some(nodes)
    });
    Some(count.await)
}

async fn healthy(api: &Api) {
    let home = api.within(HOME);
    let operators = rolled_out(&home, OPERATOR).await;
    let resolvers = match on_every_node(&home, RESOLVER).await {
        Some(count) => count,
        None => rolled_out(&home, RESOLVER).await,
    };
    on_every_node(&home, AGENT).await;

    until("the leader to hear every resolver", async || {
        let labels = format!("app.kubernetes.io/name=elasti,app!={AGENT},!job-name");
        let pods = home.list("Pod", &labels).await;
        let is_operator = |pod: &&Value| pod["metadata"]["labels"]["control-plane"].is_string();
        let mut pages = String::new();
        for pod in pods.iter().filter(is_operator) {
            let url = format!("http://{}:8013/metrics", text(&pod["status"]["podIP"]));
            let request = net::client(false).get(url).timeout(seconds(5));
            pages += &net::send(request).await.1;
        }
        pods.len() as u64 == operators + resolvers
            && net::metric(&pages, "elasti_resolvers ") == resolvers as f64
    })
    .await;
}

impl Drop for Lab {
    fn drop(&mut self) {
        let namespace = &self.namespace;
        let kubectl = |line: String| {
            Command::new("kubectl")
                .args(line.split(' '))
                .output()
                .map(|it| String::from_utf8_lossy(&it.stdout).into_owned())
        };
        if std::thread::panicking() {
            let statuses = "custom-columns=NAME:.metadata.name,PHASE:.status.phase,CONDITIONS:.status.conditions[*].message";
            let logs = kubectl(format!(
                "logs -n {HOME} -l app.kubernetes.io/name=elasti --tail 2000"
            ))
            .unwrap_or_default();
            let logs: Vec<_> = logs
                .lines()
                .filter(|line| line.contains(&format!("\"{namespace}/")) || line.contains("ERROR"))
                .collect();
            for query in [
                format!("els -n {namespace} -o {statuses}"),
                format!("pods,endpointslices -n {namespace}"),
                format!("pods -n {HOME}"),
            ] {
                eprintln!("{}", kubectl(format!("get {query}")).unwrap_or_default());
            }
            eprintln!("{}", logs[logs.len().saturating_sub(30)..].join("\n"));
        }
        let _ = kubectl(format!("delete namespace {namespace} --wait=false"));
    }
}
