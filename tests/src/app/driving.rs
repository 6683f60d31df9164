//! Creates an [`App`], changes it and calls it.

use crate::*;
use std::net::SocketAddr;

impl App {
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

    pub async fn scale(&self, replicas: u32) {
        self.api
            .patch(
                self.kind,
                &self.name,
                json!({"spec": {"replicas": replicas}}),
            )
            .await;
    }

    /// Scales it to zero by hand, once it is Awake.
    pub async fn put_to_sleep(&self) {
        self.reaches("Awake").await;
        self.scale(0).await;
        self.sleeps().await;
    }
}
