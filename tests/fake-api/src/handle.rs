//! A test's own access to the server. Nothing that it does here is logged or intercepted.

use crate::{
    call::{Call, Verb},
    server::{self, Outcome, Rule, ScalableKind, Server},
    store::ObjectId,
};
use http_body_util::BodyExt;
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard},
};
use tokio::{net::TcpListener, sync::watch};

/// The server, as seen from one namespace.
#[derive(Clone)]
pub struct FakeApi {
    server: Arc<Mutex<Server>>,
    namespace: String,
}

/// Requests are intercepted until this is dropped.
#[must_use]
pub struct Interception(#[expect(dead_code, reason = "it keeps the rule alive")] Arc<Rule>);

impl FakeApi {
    /// An empty server. The namespace is empty for objects that have none.
    pub fn new(namespace: &str) -> Self {
        Self {
            server: Arc::default(),
            namespace: namespace.into(),
        }
    }

    /// The same server, as seen from another namespace.
    pub fn within(&self, namespace: &str) -> Self {
        Self {
            server: self.server.clone(),
            namespace: namespace.into(),
        }
    }

    /// A client for the code under test.
    pub fn client(&self) -> kube::Client {
        let server = self.server.clone();
        let service = tower::service_fn(move |request| {
            let answer = server::answer(server.clone(), request);
            async { Ok::<_, Infallible>(answer.await) }
        });
        kube::Client::new(service, &self.namespace)
    }

    /// Also answers on a loopback port, for a program in another process, until the runtime ends.
    pub async fn listen(&self) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, server) = (listener.local_addr().unwrap(), self.server.clone());
        let answer = move |request: Request<Incoming>| {
            let server = server.clone();
            async {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect().await?.to_bytes().into());
                Ok::<_, hyper::Error>(server::answer(server, request).await)
            }
        };
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let service = service_fn(answer.clone());
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        address
    }

    /// The objects of a kind in all namespaces.
    pub fn list_everywhere(&self, plural: &str) -> Vec<Arc<Value>> {
        self.server().store.list(plural)
    }

    /// An object, or null.
    pub fn get(&self, plural: &str, name: &str) -> Value {
        self.server()
            .store
            .get(&self.id(plural, name))
            .unwrap_or_default()
    }

    /// The objects of a kind in this namespace, in the order of their names.
    pub fn list(&self, plural: &str) -> Vec<Arc<Value>> {
        let mut objects = self.server().store.list(plural);
        objects.retain(|object| object["metadata"]["namespace"] == *self.namespace);
        objects
    }

    /// Every version that an object has had, oldest first.
    pub fn versions(&self, plural: &str, name: &str) -> Vec<Arc<Value>> {
        let server = self.server();
        let changes = server
            .store
            .history
            .iter()
            .filter(|change| change.plural == plural);
        let objects = changes.map(|change| change.object.clone());
        objects
            .filter(|object| object["metadata"]["name"] == name)
            .collect()
    }

    /// Creates or replaces an object.
    pub fn put(&self, plural: &str, name: &str, object: Value) {
        self.server()
            .store
            .save(&self.id(plural, name), object)
            .unwrap();
    }

    /// Applies a JSON merge patch to an object that exists.
    pub fn patch(&self, plural: &str, name: &str, patch: Value) {
        let mut object = self.get(plural, name);
        assert!(object.is_object(), "{plural}/{name} does not exist");
        json_patch::merge(&mut object, &patch);
        self.put(plural, name, object);
    }

    /// Deletes an object. One that has finalizers stays until they are removed.
    pub fn delete(&self, plural: &str, name: &str) {
        self.server().store.delete(&self.id(plural, name)).unwrap();
    }

    /// Makes changes that no open watch gets to see. Each is told that it has expired.
    pub fn expire_watches_during(&self, change: impl FnOnce()) {
        change();
        let store = &mut self.server().store;
        store.compacted = store.history.len();
    }

    /// Adds a custom kind whose scale subresource maps to `spec.<replicas_field>`.
    pub fn define_kind(&self, kind: &str, plural: &str, replicas_field: &str) {
        let custom = ScalableKind {
            kind: kind.into(),
            replicas_field: replicas_field.into(),
        };
        self.server().custom_kinds.insert(plural.into(), custom);
    }

    /// Interferes with requests. `resource` is as RBAC names it, such as `deployments/scale`.
    pub fn intercept(&self, verb: Verb, resource: &str, outcome: Outcome) -> Interception {
        self.add_rule(verb, resource, None, outcome)
    }

    /// The same, but only in this namespace.
    pub fn intercept_here(&self, verb: Verb, resource: &str, outcome: Outcome) -> Interception {
        self.add_rule(verb, resource, Some(self.namespace.clone()), outcome)
    }

    fn add_rule(
        &self,
        verb: Verb,
        resource: &str,
        namespace: Option<String>,
        outcome: Outcome,
    ) -> Interception {
        let rule = Arc::new(Rule {
            verb,
            resource: resource.into(),
            namespace,
            outcome,
        });
        self.server().rules.push(Arc::downgrade(&rule));
        Interception(rule)
    }

    /// The requests received since this was last called.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.server().calls)
    }

    /// How many of those have this verb and resource.
    pub fn count(&self, verb: Verb, resource: &str) -> usize {
        let matches = |call: &&Call| call.verb == verb && call.resource() == resource;
        self.server().calls.iter().filter(matches).count()
    }

    /// Is marked as changed whenever any object changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.server().store.changed.subscribe()
    }

    fn id(&self, plural: &str, name: &str) -> ObjectId {
        ObjectId {
            plural: plural.into(),
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }

    fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock().unwrap()
    }
}
