//! A workload, its Service and its ElastiService, all of one name: first built, then driven.

use super::{controllers::KINDS, network::FakeNetwork, waiting::until};
use elasti_fake_api::FakeApi;
use serde_json::{Value, json};
use std::{rc::Rc, sync::Arc, time::Duration};

pub struct App {
    pub name: String,
    /// The name of its ElastiService.
    object: String,
    api: FakeApi,
    network: Rc<FakeNetwork>,
    /// The plural of its workload's kind.
    plural: &'static str,
    workload: Value,
    service: Value,
    spec: Value,
}

/// A spec with one Prometheus trigger, which is idle below 0.5.
pub fn trigger(query: &str) -> Value {
    json!({"triggers": [{"type": "prometheus", "metadata": {"query": query, "threshold": 0.5}}]})
}

impl App {
    /// It has a cooldown of a minute and no trigger, so it is only ever woken.
    pub fn new(name: &str, api: FakeApi, network: Rc<FakeNetwork>) -> Self {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        Self {
            name: name.into(),
            object: name.into(),
            api,
            network,
            plural: "deployments",
            workload: json!({"selector": {"matchLabels": {"app": name}}}),
            service: json!({"selector": {"app": name}, "clusterIPs": ["10.96.0.1"], "ports": [{"name": "http", "port": 80}]}),
            spec: json!({"service": name, "scaleTargetRef": target, "cooldownPeriod": 60}),
        }
    }

    pub fn spec(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.spec, &patch);
        self
    }

    /// Creates it with one replica and no ElastiService, for a group to take.
    pub fn deployed(mut self) -> Self {
        let kind = self.plural.trim_end_matches('s');
        self.object = format!("{}.{kind}", self.name);
        let labels = json!({"template": {"metadata": {"labels": {"app": self.name}}}});
        let app = self.workload(labels);
        app.create_workload(1);
        app.create_service();
        app
    }

    pub fn annotate(&self, name: &str, value: impl Into<Value>) {
        let annotations = json!({format!("elasti.truefoundry.com/{name}"): value.into()});
        let patch = json!({"metadata": {"annotations": annotations}});
        self.api.patch("elastiservices", &self.object, patch);
    }

    /// Its ElastiService's spec, or null.
    pub fn stored_spec(&self) -> Value {
        self.api.get("elastiservices", &self.object)["spec"].take()
    }

    pub fn idle(self) -> Self {
        self.spec(trigger("vector(0)"))
    }

    pub fn workload(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.workload, &patch);
        self
    }

    /// Makes it sleep and wake with whatever needs it.
    pub fn following(self) -> Self {
        self.spec(json!({"triggers": [{"type": "dependents"}]}))
    }

    pub fn needing(self, names: &[&str]) -> Self {
        let needs: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        self.spec(json!({"needs": needs}))
    }

    pub fn without_service(self) -> Self {
        Self {
            service: Value::Null,
            ..self
        }
        .spec(json!({"service": null}))
    }

    pub fn service(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.service, &patch);
        self
    }

    /// Makes the workload one of another kind. `reference` is how the spec names that.
    pub fn kind(self, plural: &'static str, reference: Value) -> Self {
        Self { plural, ..self }.spec(json!({"scaleTargetRef": reference}))
    }

    fn replicas_field(&self) -> &'static str {
        KINDS
            .iter()
            .find(|(plural, _)| *plural == self.plural)
            .unwrap()
            .1
    }

    pub fn create_workload(&self, replicas: i64) {
        let pod = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "500m"}}}]}});
        let mut spec = json!({self.replicas_field(): replicas, "template": pod});
        json_patch::merge(&mut spec, &self.workload);
        self.api.put(self.plural, &self.name, json!({"spec": spec}));
    }

    pub fn create_service(&self) {
        if !self.service.is_null() {
            self.api
                .put("services", &self.name, json!({"spec": self.service}));
        }
    }

    pub fn create_elasti_service(&self) {
        self.api
            .put("elastiservices", &self.name, json!({"spec": self.spec}));
    }

    pub fn create(self, replicas: i64) -> Self {
        self.create_workload(replicas);
        self.create_service();
        self.create_elasti_service();
        self
    }

    pub async fn asleep(self) -> Self {
        let app = self.create(0);
        app.sleeps().await;
        app
    }

    /// Creates it with a ready pod, and only then its ElastiService.
    pub async fn awake(self) -> Self {
        self.create_workload(1);
        self.create_service();
        until("its pod", || self.has_ready_pod()).await;
        self.create_elasti_service();
        self.reaches("Awake").await;
        self
    }

    pub fn edit(&self, spec: Value) {
        self.api
            .patch("elastiservices", &self.object, json!({"spec": spec}));
    }

    pub fn scale(&self, replicas: i64) {
        self.api.patch(
            self.plural,
            &self.name,
            json!({"spec": {self.replicas_field(): replicas}}),
        );
    }

    /// Gives its pods this status, and keeps them from starting. Null lets them start.
    pub fn stick_pods(&self, status: Value) {
        self.api
            .patch(self.plural, &self.name, json!({"spec": {"stuck": status}}));
    }

    /// Makes the resolvers hold a caller, or stop holding one.
    pub fn set_held(&self, held: bool) {
        self.network.conditions.send_modify(|conditions| {
            conditions.held.retain(|name| *name != self.object);
            conditions.held.extend(held.then(|| self.object.clone()));
        });
    }

    /// Opens a session through the first resolver, which has been quiet for so long, or closes it.
    pub fn set_session(&self, quiet_for: Option<Duration>) {
        self.network.conditions.send_modify(|conditions| {
            conditions.sessions.remove(&self.name);
            conditions
                .sessions
                .extend(quiet_for.map(|time| (self.name.clone(), time)));
        });
    }

    /// Sends it a caller, who is held until a pod is ready.
    pub async fn call(&self) {
        assert!(
            !self.slices().is_empty(),
            "nothing would take the caller to a resolver"
        );
        self.set_held(true);
        until("a ready pod", || self.has_ready_pod()).await;
        self.set_held(false);
    }

    pub fn replicas(&self) -> i64 {
        self.api.get(self.plural, &self.name)["spec"][self.replicas_field()]
            .as_i64()
            .unwrap()
    }

    /// The address of its first pod, even a terminating one.
    pub fn pod_address(&self) -> Option<std::net::IpAddr> {
        let slice = self
            .api
            .get("endpointslices", &format!("{}-pods", self.name));
        slice["endpoints"][0]["addresses"][0].as_str()?.parse().ok()
    }

    pub fn has_ready_pod(&self) -> bool {
        self.api
            .get("endpointslices", &format!("{}-pods", self.name))["endpoints"][0]["conditions"]["ready"]
            == true
    }

    pub fn status(&self) -> Value {
        self.api.get("elastiservices", &self.object)["status"].take()
    }

    pub fn is(&self, phase: &str) -> bool {
        self.status()["phase"] == phase
    }

    /// Our slices of its Service.
    pub fn slices(&self) -> Vec<Arc<Value>> {
        let prefix = format!("{}-elasti-", self.name);
        let mut slices = self.api.list("endpointslices");
        slices.retain(|slice| {
            slice["metadata"]["name"]
                .as_str()
                .unwrap()
                .starts_with(&prefix)
        });
        slices
    }

    /// The addresses in those slices.
    pub fn published(&self) -> Vec<String> {
        let slices = self.slices();
        let endpoints = slices
            .iter()
            .flat_map(|slice| slice["endpoints"].as_array().unwrap());
        endpoints
            .map(|endpoint| endpoint["addresses"][0].as_str().unwrap().into())
            .collect()
    }

    /// The notes of the Events with this reason.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let mut events = self.api.list("events");
        events.retain(|event| {
            event["regarding"]["name"] == *self.object && event["reason"] == reason
        });
        events
            .iter()
            .map(|event| event["note"].as_str().unwrap().into())
            .collect()
    }

    pub async fn reaches(&self, phase: &str) {
        until(&format!("{} to be {phase}", self.name), || self.is(phase)).await;
    }

    pub async fn has_replicas(&self, count: i64) {
        until(&format!("{} to have {count} replicas", self.name), || {
            self.replicas() == count
        })
        .await;
    }

    pub async fn sleeps(&self) {
        let is_asleep = || self.is("Asleep") && self.replicas() == 0 && !self.slices().is_empty();
        until(&format!("{} to sleep", self.name), is_asleep).await;
    }

    pub async fn goes_direct(&self) {
        until("our slices to go", || {
            self.slices().is_empty() && self.has_ready_pod()
        })
        .await;
    }

    /// Waits until a condition has a reason, and a message with these words in it.
    pub async fn says(&self, type_: &str, reason: &str, words: &str) {
        let matches = |condition: &Value| {
            condition["type"] == type_
                && condition["reason"] == reason
                && condition["message"].as_str().unwrap().contains(words)
        };
        let what = format!("{type_} of {} to be {reason}, with {words:?}", self.name);
        until(&what, || {
            self.status()["conditions"]
                .as_array()
                .is_some_and(|all| all.iter().any(matches))
        })
        .await;
    }
}
