//! Reads the state of an [`App`], and waits for it to change.

use super::OUR_SLICES;
use crate::*;
use std::{
    collections::BTreeSet,
    net::{IpAddr, SocketAddr},
};

impl App {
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
