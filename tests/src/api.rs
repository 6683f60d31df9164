//! The API server, in plain JSON.

use crate::*;
use futures_util::{AsyncBufReadExt, Stream, StreamExt};
use hyper::Request;

const GROUPS: [(&str, &[&str]); 14] = [
    (
        "admissionregistration.k8s.io/v1",
        &[
            "ValidatingWebhookConfiguration",
            "ValidatingAdmissionPolicyBinding",
        ],
    ),
    (
        "apps/v1",
        &["Deployment", "StatefulSet", "ReplicaSet", "DaemonSet"],
    ),
    (
        "elasti.truefoundry.com/v1alpha1",
        &["ElastiService", "ElastiGroup"],
    ),
    ("discovery.k8s.io/v1", &["EndpointSlice"]),
    ("coordination.k8s.io/v1", &["Lease"]),
    ("autoscaling/v2", &["HorizontalPodAutoscaler"]),
    ("networking.k8s.io/v1", &["Ingress", "NetworkPolicy"]),
    ("keda.sh/v1alpha1", &["ScaledObject"]),
    ("argoproj.io/v1alpha1", &["Rollout"]),
    ("batch/v1", &["CronJob", "Job"]),
    ("postgresql.cnpg.io/v1", &["Cluster"]),
    ("example.com/v1", &["Widget"]),
    ("apiextensions.k8s.io/v1", &["CustomResourceDefinition"]),
    (
        "rbac.authorization.k8s.io/v1",
        &["Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"],
    ),
];

/// One namespace, or, if it is empty, the cluster.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub namespace: String,
}

fn version(kind: &str) -> &'static str {
    GROUPS
        .iter()
        .find(|(_, kinds)| kinds.contains(&kind))
        .map_or("v1", |(version, _)| version)
}

impl Api {
    pub async fn new(namespace: &str) -> Self {
        assert!(
            std::env::var_os("ELASTI_TAG").is_some(),
            "this needs the local cluster; start it with tests/run"
        );
        #[expect(deprecated, reason = "it is the provider that the program uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut config = kube::Config::infer().await.unwrap();
        config.default_retry = false;
        Self {
            client: config.try_into().unwrap(),
            namespace: namespace.into(),
        }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self {
            client: self.client.clone(),
            namespace: namespace.into(),
        }
    }

    /// `rest` is a name, perhaps with a subresource, or a query.
    fn path(&self, kind: &str, rest: &str) -> String {
        let root = if version(kind) == "v1" { "api" } else { "apis" };
        let scope = if self.namespace.is_empty() {
            String::new()
        } else {
            format!("namespaces/{}/", self.namespace)
        };
        let plural = match kind.to_lowercase() {
            name if name.ends_with('s') => name + "es",
            name if name.ends_with("cy") => name.replace("cy", "cies"),
            name => name + "s",
        };
        format!(
            "/{root}/{}/{scope}{plural}{}{rest}",
            version(kind),
            if rest.starts_with('?') { "" } else { "/" }
        )
    }

    async fn call(
        &self,
        method: &str,
        path: String,
        media: &str,
        body: &Value,
    ) -> Result<Value, String> {
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = Request::builder()
            .method(method)
            .uri(&path)
            .header("content-type", media)
            .body(body)
            .unwrap();
        let answer = tokio::time::timeout(seconds(30), self.client.request(request)).await;
        answer
            .map_err(|_| format!("{path} timed out"))?
            .map_err(|error| format!("{path}: {error}"))
    }

    async fn try_get(&self, kind: &str, name: &str) -> Result<Value, String> {
        let path = self.path(kind, name);
        self.call("GET", path, "application/json", &Value::Null)
            .await
    }

    /// An object, or null if it cannot be had.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        self.try_get(kind, name).await.unwrap_or_default()
    }

    pub async fn list(&self, kind: &str, labels: &str) -> Vec<Value> {
        list(&self.get(kind, &format!("?labelSelector={labels}")).await["items"])
    }

    /// Every version of the objects that `query` selects, from now on, beginning with those that
    /// exist.
    pub async fn watch(&self, kind: &str, query: &str) -> impl Stream<Item = Value> + use<> {
        let request = Request::get(self.path(kind, &format!("?watch=1&resourceVersion=0&{query}")))
            .body(Vec::new())
            .unwrap();
        let lines = self.client.request_stream(request).await.unwrap().lines();
        lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["object"].take())
    }

    pub async fn try_apply(
        &self,
        kind: &str,
        name: &str,
        mut object: Value,
    ) -> Result<Value, String> {
        merge(
            &mut object,
            json!({"apiVersion": version(kind), "kind": kind, "metadata": {"name": name}}),
        );
        let path = self.path(kind, &format!("{name}?fieldManager=test&force=true"));
        self.call("PATCH", path, "application/apply-patch+yaml", &object)
            .await
    }

    pub async fn apply(&self, kind: &str, name: &str, object: Value) -> Value {
        self.try_apply(kind, name, object).await.unwrap()
    }

    /// Creates an object without the record of its fields that an apply keeps, which would make a
    /// large one too large.
    pub async fn create(&self, kind: &str, name: &str, mut object: Value) -> Value {
        let header = json!({"apiVersion": version(kind), "kind": kind, "metadata": {"name": name, "managedFields": [{}]}});
        merge(&mut object, header);
        self.call("POST", self.path(kind, "?"), "application/json", &object)
            .await
            .unwrap()
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.call(
            "PATCH",
            self.path(kind, name),
            "application/merge-patch+json",
            &patch,
        )
        .await
        .unwrap()
    }

    /// Deletes an object if it exists, without waiting.
    pub async fn delete(&self, kind: &str, name: &str) {
        let _ = self
            .call(
                "DELETE",
                self.path(kind, name),
                "application/json",
                &Value::Null,
            )
            .await;
    }

    /// Waits until an object does not exist.
    pub async fn gone(&self, kind: &str, name: &str) {
        let missing = |error: String| error.contains("NotFound");
        until(&format!("{kind} {name} to go"), async || {
            self.try_get(kind, name).await.is_err_and(missing)
        })
        .await;
    }
}
