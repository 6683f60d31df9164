//! A workload, its Service and its ElastiService, all of one name: first built, then driven.

use crate::{api::Api, *};
use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

/// The label of the EndpointSlices that Elasti writes.
pub const OUR_SLICES: &str = "endpointslice.kubernetes.io/managed-by=elasti.truefoundry.com";

#[derive(Clone)]
pub struct App {
    pub api: Api,
    pub name: String,
    pub elasti_service: String,
    /// The kind of the workload that has the pods.
    pub kind: &'static str,
    pub workload: Value,
    pub service: Value,
    pub spec: Value,
    pub ips: Vec<IpAddr>,
    /// Where requests go in place of the cluster IP, such as a node port.
    pub entrance: Option<SocketAddr>,
}

/// A Prometheus trigger that is idle below 0.5.
pub fn trigger(query: &str) -> Value {
    json!({"type": "prometheus", "metadata": {"query": query, "threshold": "0.5"}})
}

/// A CronJob that does not run during a test.
pub fn idle_cron_job() -> Value {
    let container = json!({"name": "job", "image": "busybox:1.37", "args": ["true"]});
    let job = json!({"spec": {"template": {"spec": {"containers": [container], "restartPolicy": "Never"}}}});
    json!({"spec": {"schedule": "0 0 29 2 *", "jobTemplate": job}})
}

impl App {
    /// The fixture server, with no trigger: it is only ever woken.
    pub fn new(api: &Api, name: &str) -> Self {
        let container = json!({
            "name": "app",
            "image": "local/fixture:test",
            "env": [{"name": "APP", "value": name}],
            "ports": [{"name": "web", "containerPort": 8080}],
            "readinessProbe": {"httpGet": {"path": "/ready", "port": "web"}, "periodSeconds": 1, "timeoutSeconds": 5},
        });
        let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 1, "automountServiceAccountToken": false});
        Self {
            api: api.clone(),
            name: name.into(),
            elasti_service: name.into(),
            kind: "Deployment",
            workload: json!({"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}}),
            service: json!({"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]}),
            spec: json!({"service": name, "cooldownPeriod": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}}),
            ips: Vec::new(),
            entrance: None,
        }
    }

    /// One whose Service is there already.
    pub async fn existing(api: &Api, name: &str) -> Self {
        let mut app = Self::new(api, name);
        let address = text(&api.get("Service", name).await["spec"]["clusterIP"]);
        app.ips = vec![address.parse().unwrap()];
        app
    }

    /// Has it go by the ElastiService that its group writes.
    pub fn in_group(mut self) -> Self {
        self.elasti_service = format!("{}.deployment", self.name);
        self
    }

    pub fn spec(mut self, patch: Value) -> Self {
        merge(&mut self.spec, patch);
        self
    }

    pub fn query(self, query: &str) -> Self {
        self.spec(json!({"triggers": [trigger(query)]}))
    }

    pub fn idle(self) -> Self {
        self.query("vector(0)")
    }

    /// Gives it the `connections` trigger.
    pub fn watched(self, cooldown: Duration) -> Self {
        self.spec(
            json!({"triggers": [{"type": "connections"}], "cooldownPeriod": cooldown.as_secs()}),
        )
    }

    /// Has its container request these, and it doze after 5 s.
    pub fn dozy(self, cpu: &str, memory: &str) -> Self {
        let app = self
            .watched(seconds(3600))
            .spec(json!({"sleep": {"dozeAfter": "5s"}}));
        app.container(json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}}))
    }

    pub fn service(mut self, patch: Value) -> Self {
        merge(&mut self.service, patch);
        self
    }

    /// Gives the Service one port, 80.
    pub fn port(self, name: &str, target: u16) -> Self {
        self.service(json!({"ports": [{"name": name, "port": 80, "targetPort": target}]}))
    }

    pub fn pod(mut self, patch: Value) -> Self {
        merge(&mut self.workload["template"], patch);
        self
    }

    pub fn on(self, nodes: &[workers::Node]) -> Self {
        self.pod(json!({"spec": workers::placed_on(nodes)}))
    }

    pub fn container(mut self, patch: Value) -> Self {
        merge(
            &mut self.workload["template"]["spec"]["containers"][0],
            patch,
        );
        self
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        let env = &mut self.workload["template"]["spec"]["containers"][0]["env"];
        env.as_array_mut()
            .unwrap()
            .push(json!({"name": name, "value": value.to_string()}));
        self
    }

    /// Runs a real server in place of the fixture.
    pub fn peer(self, port: u16, command: &str) -> Self {
        let probe = json!({"httpGet": null, "tcpSocket": {"port": port}});
        self.container(json!({"image": "local/peers:test", "command": command.split(' ').collect::<Vec<_>>(), "readinessProbe": probe}))
    }

    pub fn mounting(self, mut volume: Value, path: &str) -> Self {
        volume["name"] = "files".into();
        self.pod(json!({"spec": {"volumes": [volume]}}))
            .container(json!({"volumeMounts": [{"name": "files", "mountPath": path}]}))
    }

    /// Gives the pod the `preStop` sleep that the docs recommend.
    pub fn graceful(self) -> Self {
        self.container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 4}}}}))
            .pod(json!({"spec": {"terminationGracePeriodSeconds": 10}}))
    }

    /// Keeps its pods from being scheduled, so that callers stay held until [`App::unblock`].
    pub fn blocked(self) -> Self {
        let gate = self.gate();
        self.pod(json!({"spec": {"nodeSelector": {gate: "open"}}}))
    }

    /// The label that the node needs. [`Lab::fresh_namespace`](crate::Lab::fresh_namespace) removes it.
    fn gate(&self) -> String {
        format!("{}.test/{}", self.api.namespace, self.name)
    }

    pub async fn unblock(&self) {
        self.api
            .within("")
            .patch(
                "Node",
                "node",
                json!({"metadata": {"labels": {self.gate(): "open"}}}),
            )
            .await;
    }

    pub async fn create_workload(&self, replicas: u32) {
        let mut spec = self.workload.clone();
        spec["replicas"] = replicas.into();
        self.api
            .apply(self.kind, &self.name, json!({"spec": spec}))
            .await;
    }

    pub async fn create_service(&mut self) {
        let service = self
            .api
            .apply("Service", &self.name, json!({"spec": self.service}))
            .await;
        self.ips = list(&service["spec"]["clusterIPs"])
            .iter()
            .filter_map(|ip| text(ip).parse().ok())
            .collect();
    }

    pub async fn create_elasti_service(&self) {
        self.api
            .apply("ElastiService", &self.name, json!({"spec": self.spec}))
            .await;
    }

    pub async fn create(mut self, replicas: u32) -> Self {
        self.create_workload(replicas).await;
        self.create_service().await;
        self.create_elasti_service().await;
        self
    }

    pub async fn asleep(self) -> Self {
        let app = self.create(0).await;
        app.sleeps().await;
        app
    }

    /// Creates it with a pod that is reached directly, and only then its ElastiService.
    pub async fn awake(mut self) -> Self {
        self.serving().await;
        self.create_elasti_service().await;
        until("a phase", async || self.status().await["phase"].is_string()).await;
        self
    }

    /// Creates it without an ElastiService.
    pub async fn serving(&mut self) {
        self.create_workload(1).await;
        self.create_service().await;
        until("its pod", async || {
            tokio::net::TcpStream::connect(self.address(80))
                .await
                .is_ok()
        })
        .await;
    }

    /// Sends its requests through an ingress on a port of loopback, for as long as the process is kept.
    pub async fn behind_traefik(&mut self, port: u16) -> tokio::process::Child {
        let backend = json!({"service": {"name": self.name, "port": {"number": 80}}});
        let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
        self.api
            .apply(
                "Ingress",
                &self.name,
                json!({"spec": {"rules": [{"http": {"paths": paths}}]}}),
            )
            .await;
        self.entrance = Some(([127, 0, 0, 1], port).into());
        let line = format!(
            "traefik --global.checkNewVersion=false --entryPoints.web.address=127.0.0.1:{port} --providers.kubernetesingress.namespaces={}",
            self.api.namespace
        );
        node::command(&line)
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap()
    }

    pub fn address(&self, port: u16) -> SocketAddr {
        SocketAddr::new(self.ips[0], port)
    }

    pub fn url(&self, path: &str) -> String {
        let address = self.entrance.unwrap_or_else(|| self.address(80));
        format!("http://{address}{path}")
    }

    /// Makes a request that has to succeed, and returns what the fixture saw of it.
    pub async fn ask(&self) -> Value {
        let seen = net::seen(net::client(false).get(self.url("/"))).await;
        assert_eq!(seen["app"], *self.name);
        seen
    }

    /// Makes a request in the background.
    pub fn ask_later(&self) -> Caller {
        Caller::start(self)
    }

    pub async fn edit(&self, spec: Value) {
        self.api
            .patch("ElastiService", &self.name, json!({"spec": spec}))
            .await;
    }

    pub async fn status(&self) -> Value {
        self.api.get("ElastiService", &self.elasti_service).await["status"].take()
    }

    pub async fn is(&self, phase: &str) -> bool {
        self.status().await["phase"] == phase
    }

    pub async fn reaches(&self, phase: &str) {
        until(&format!("{} to be {phase}", self.name), async || {
            self.is(phase).await
        })
        .await;
    }

    /// Waits for a condition to have a reason, and returns its message.
    pub async fn says(&self, type_: &str, reason: &str) -> String {
        eventually(
            &format!("{type_} of {} to be {reason}", self.name),
            async || {
                let conditions = list(&self.status().await["conditions"]);
                conditions
                    .iter()
                    .find(|it| it["type"] == type_ && it["reason"] == reason)
                    .map(|it| text(&it["message"]))
            },
        )
        .await
    }

    /// Waits for an Event on the ElastiService, and returns the texts of all with that reason.
    pub async fn events(&self, reason: &str) -> String {
        let query = format!(
            "?fieldSelector=involvedObject.kind=ElastiService,involvedObject.name={},reason={reason}",
            self.name
        );
        eventually(&format!("a {reason} Event"), async || {
            let events = list(&self.api.get("Event", &query).await["items"]);
            (!events.is_empty()).then(|| {
                events
                    .iter()
                    .map(|event| text(&event["message"]) + "\n")
                    .collect()
            })
        })
        .await
    }

    pub async fn replicas(&self) -> i64 {
        self.api.get(self.kind, &self.name).await["spec"]["replicas"]
            .as_i64()
            .unwrap_or(-1)
    }

    pub async fn has_replicas(&self, count: i64) {
        until(
            &format!("{} to have {count} replicas", self.name),
            async || self.replicas().await == count,
        )
        .await;
    }

    pub async fn scale(&self, replicas: u32) {
        self.api
            .patch(
                self.kind,
                &self.name,
                json!({"spec": {"replicas": replicas}}),
            )
            .await;
    }

    pub async fn pods(&self) -> Vec<Value> {
        self.api.list("Pod", &format!("app={}", self.name)).await
    }

    /// Waits until the kubelet has put a request in force in its one pod, and returns that pod.
    pub async fn holds(&self, resource: &str, is_wanted: impl Fn(&str) -> bool) -> Value {
        eventually(
            &format!("{} to hold another {resource} request", self.name),
            async || {
                let pod = self.pods().await.pop()?;
                let wanted = &pod["spec"]["containers"][0]["resources"]["requests"][resource];
                let in_force =
                    &pod["status"]["containerStatuses"][0]["resources"]["requests"][resource];
                (wanted == in_force && is_wanted(wanted.as_str()?)).then_some(pod)
            },
        )
        .await
    }

    /// Waits until it is Dozing, and its pod holds at most a twentieth of 500m.
    pub async fn dozes(&self) -> Value {
        self.reaches("Dozing").await;
        let is_small = |cpu: &str| {
            cpu.strip_suffix('m')
                .is_some_and(|cpu| cpu.parse::<u32>().unwrap() <= 25)
        };
        self.holds("cpu", is_small).await
    }

    /// Our slices of its Service.
    pub async fn slices(&self) -> Vec<Value> {
        let labels = format!("kubernetes.io/service-name={},{OUR_SLICES}", self.name);
        self.api.list("EndpointSlice", &labels).await
    }

    /// Waits until it is Asleep, its pods are gone, and kube-proxy sends its connections to the
    /// resolvers alone.
    pub async fn sleeps(&self) {
        until(&format!("{} to sleep", self.name), async || {
            let status = self.status().await;
            // The kubelet fails a pod that is scheduled before it has seen the label that unblocks
            // it, and nothing removes that pod.
            let has_failed = |pod: &Value| pod["status"]["phase"] == "Failed";
            status["phase"] == "Asleep"
                && self.pods().await.iter().all(has_failed)
                && self.routed(&status).await
        })
        .await;
    }

    async fn routed(&self, status: &Value) -> bool {
        let slices = self.slices().await;
        let mut ours = BTreeSet::new();
        for slice in &slices {
            for endpoint in list(&slice["endpoints"]) {
                let address: IpAddr = text(&endpoint["addresses"][0]).parse().unwrap();
                let ports = list(&slice["ports"]).into_iter();
                let ports = ports.map(|port| port["port"].as_u64().unwrap() as u16);
                if endpoint["conditions"]["ready"] == true {
                    ours.extend(ports.map(|port| SocketAddr::new(address, port)));
                }
            }
        }
        let published: usize = slices.iter().map(|slice| list(&slice["ports"]).len()).sum();
        let whole = !ours.is_empty() && published == list(&status["ports"]).len() * self.ips.len();
        whole && self.destinations().await == ours
    }

    /// Where kube-proxy sends its Service's connections.
    pub async fn destinations(&self) -> BTreeSet<SocketAddr> {
        let service = format!("{}/{}", self.api.namespace, self.name);
        let mut found = BTreeSet::new();
        for ip in &self.ips {
            found.extend(kube_proxy::destinations(&service, *ip).await);
        }
        found
    }

    /// Scales it to zero by hand, once it is Awake.
    pub async fn put_to_sleep(&self) {
        self.reaches("Awake").await;
        self.scale(0).await;
        self.sleeps().await;
    }

    /// Waits until no slice of ours is left, and kube-proxy has forgotten them.
    pub async fn goes_direct(&self) {
        until("our slices to go", async || self.slices().await.is_empty()).await;
        self.new_connections_go_direct().await;
    }

    /// Waits until kube-proxy sends the resolvers nobody new. Older connections may go on.
    pub async fn new_connections_go_direct(&self) {
        let is_ready = |endpoint: &Value| endpoint["conditions"]["ready"] == true;
        until("our endpoints to turn terminating", async || {
            let slices = self.slices().await;
            !slices
                .iter()
                .any(|slice| list(&slice["endpoints"]).iter().any(is_ready))
        })
        .await;
        let mut streak = 0;
        until("direct traffic", async || {
            streak = if net::proxied(&self.ask().await) {
                0
            } else {
                streak + 1
            };
            streak == 8
        })
        .await;
    }
}
