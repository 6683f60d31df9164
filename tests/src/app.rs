//! A workload, its Service and its ElastiService, all of one name. This file describes them.

mod driving;
mod observing;

use crate::{api::Api, *};
use std::net::{IpAddr, SocketAddr};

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
}
