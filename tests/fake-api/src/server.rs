//! Answers requests.

use crate::{
    call::{Call, Verb},
    store::{Change, ObjectId, Refusal, Store},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream, stream::BoxStream};
use http_body_util::StreamBody;
use hyper::{Request, Response, StatusCode, body::Frame};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};
use tokio::time::sleep;

type Body = StreamBody<BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

/// What becomes of an intercepted request.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    /// It is answered with this HTTP status, and changes nothing.
    Refuse(u16),
    /// It is never answered.
    Hang,
    /// It is carried out, but only after this time.
    Delay(Duration),
}

pub(crate) struct Rule {
    pub(crate) verb: Verb,
    pub(crate) resource: String,
    pub(crate) namespace: Option<String>,
    pub(crate) outcome: Outcome,
}

/// A custom kind that has a scale subresource.
pub(crate) struct ScalableKind {
    pub(crate) kind: String,
    /// The field of its spec that holds the count.
    pub(crate) replicas_field: String,
}

#[derive(Default)]
pub(crate) struct Server {
    pub(crate) store: Store,
    pub(crate) calls: Vec<Call>,
    pub(crate) rules: Vec<Weak<Rule>>,
    /// By plural.
    pub(crate) custom_kinds: HashMap<String, ScalableKind>,
}

pub(crate) async fn answer(
    server: Arc<Mutex<Server>>,
    request: Request<kube::client::Body>,
) -> Response<Body> {
    let (head, body) = request.into_parts();
    let call = Call::decode(&head, &body.collect_bytes().await.unwrap());

    let interception = server.lock().unwrap().receive(&call);
    match interception {
        Some(Outcome::Refuse(code)) => return respond(Err(code)),
        Some(Outcome::Hang) => std::future::pending().await,
        Some(Outcome::Delay(time)) => sleep(time).await,
        None => {}
    }
    match call.verb {
        Verb::Watch => streamed(watch(server, call)),
        _ => respond(server.lock().unwrap().carry_out(&call)),
    }
}

impl Server {
    fn receive(&mut self, call: &Call) -> Option<Outcome> {
        self.calls.push(call.clone());
        let mut rules = self.rules.iter().filter_map(Weak::upgrade);
        let rule = rules.find(|rule| {
            rule.verb == call.verb
                && rule.resource == call.resource()
                && rule
                    .namespace
                    .as_ref()
                    .is_none_or(|only| *only == call.namespace)
        })?;
        Some(rule.outcome)
    }

    fn carry_out(&mut self, call: &Call) -> Result<Value, Refusal> {
        let mut id = ObjectId {
            plural: call.plural.clone(),
            namespace: call.namespace.clone(),
            name: call.name.clone(),
        };
        match call.verb {
            _ if call.plural.is_empty() => self.discovery(&call.group_version),
            _ if call.subresource == "scale" => self.scale(&id, &call.body),
            Verb::Get => self.store.get(&id),
            Verb::List | Verb::Watch => {
                let mut items = self.store.list(&call.plural);
                items.retain(|object| call.selects(object));
                let items: Vec<&Value> = items.iter().map(|object| &**object).collect();
                Ok(
                    json!({"metadata": {"resourceVersion": self.store.history.len().to_string()}, "items": items}),
                )
            }
            Verb::Create => {
                let generated = format!("generated-{:08}", self.store.history.len());
                id.name = call.body["metadata"]["name"]
                    .as_str()
                    .map_or(generated, String::from);
                match self.store.get(&id) {
                    Ok(_) => Err(409),
                    Err(_) => self.store.save(&id, call.body.clone()),
                }
            }
            // The status stays, as for any kind that has that subresource, and so does a Service's address.
            Verb::Update => {
                let mut object = call.body.clone();
                let stored = self.store.get(&id)?;
                if let Some(status) = stored.get("status") {
                    object["status"] = status.clone();
                }
                for field in ["clusterIP", "clusterIPs"] {
                    if let Some(address) = stored["spec"].get(field) {
                        object["spec"][field] = address.clone();
                    }
                }
                self.store.save(&id, object)
            }
            // Elasti applies only whole objects of its own, so an apply is a replacement.
            Verb::Patch if call.content_type.contains("apply") => {
                self.store.save(&id, call.body.clone())
            }
            Verb::Patch => {
                let mut object = self.store.get(&id)?;
                match serde_json::from_value::<json_patch::Patch>(call.body.clone()) {
                    Ok(operations) => {
                        json_patch::patch(&mut object, &operations).or(Err(422_u16))?
                    }
                    Err(_) => json_patch::merge(&mut object, &call.body),
                }
                self.store.save(&id, object)
            }
            Verb::Delete => self.store.delete(&id),
        }
    }

    fn scale(&mut self, id: &ObjectId, patch: &Value) -> Result<Value, Refusal> {
        let field = self
            .custom_kinds
            .get(&id.plural)
            .map_or("replicas", |kind| &kind.replicas_field);
        let mut object = self.store.get(id)?;
        if !patch.is_null() {
            object["spec"][field] = patch["spec"]["replicas"].clone();
            object["metadata"]["resourceVersion"] = patch["metadata"]["resourceVersion"].clone();
            object = self.store.save(id, object)?;
        }
        Ok(json!({"metadata": object["metadata"], "spec": {"replicas": object["spec"][field]}}))
    }

    fn discovery(&self, group_version: &str) -> Result<Value, Refusal> {
        let resource = |name: String, kind: &str| json!({"name": name, "singularName": "", "kind": kind, "namespaced": true, "verbs": []});
        let mut resources = Vec::new();
        for (plural, custom) in &self.custom_kinds {
            resources.push(resource(plural.clone(), &custom.kind));
            resources.push(resource(format!("{plural}/scale"), "Scale"));
        }
        if resources.is_empty() {
            return Err(404);
        }
        Ok(json!({"groupVersion": group_version, "resources": resources}))
    }
}

/// The events of one watch request, as lines.
fn watch(server: Arc<Mutex<Server>>, call: Call) -> BoxStream<'static, String> {
    let number = |name: &str| {
        call.query
            .get(name)
            .map_or(0, |text| text.parse::<usize>().unwrap())
    };
    let lifetime = Duration::from_secs(number("timeoutSeconds") as u64);
    let mut seen = number("resourceVersion");

    let mut existing = String::new();
    let changed = {
        let store = &server.lock().unwrap().store;
        // Version 0 of one object asks for its current state first.
        if !call.name.is_empty() {
            seen = store.history.len();
            let objects = store
                .list(&call.plural)
                .into_iter()
                .filter(|object| call.selects(object));
            existing = objects.map(|object| event("ADDED", &object)).collect();
        }
        store.changed.subscribe()
    };

    let changes = stream::unfold(Some((seen, changed)), move |cursor| {
        let (server, call) = (server.clone(), call.clone());
        async move {
            let (seen, mut changed) = cursor?;
            while server.lock().unwrap().store.history.len() == seen {
                changed.changed().await.unwrap();
            }
            let store = &server.lock().unwrap().store;
            if seen < store.compacted {
                return Some((event("ERROR", &status(410)), None));
            }
            let line = |change: &Change| match &change.before {
                _ if call.selects(&change.object) => Some(event(change.kind, &change.object)),
                // It has lost a label that the watch selects.
                Some(before) if call.selects(before) => Some(event("DELETED", &change.object)),
                _ => None,
            };
            let changes = store.history[seen..].iter();
            let lines = changes
                .filter(|change| change.plural == call.plural)
                .filter_map(line)
                .collect();
            Some((lines, Some((store.history.len(), changed))))
        }
    });
    let lines = stream::iter([existing]).chain(changes);
    lines
        .filter(|lines| std::future::ready(!lines.is_empty()))
        .take_until(sleep(lifetime))
        .boxed()
}

fn event(kind: &str, object: &Value) -> String {
    // The real server writes the type first, and `json!` would sort the keys.
    format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n")
}

fn status(code: Refusal) -> Value {
    let message = match code {
        // The real server's words for a JSON patch that does not apply.
        422 => "the server rejected our request due to an error in our request".into(),
        _ => format!("refused with {code}"),
    };
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": "", "message": message})
}

fn respond(answer: Result<Value, Refusal>) -> Response<Body> {
    let code = answer
        .as_ref()
        .err()
        .map_or(StatusCode::OK, |code| StatusCode::from_u16(*code).unwrap());
    let mut response = streamed(stream::iter([answer.unwrap_or_else(status).to_string()]).boxed());
    *response.status_mut() = code;
    response
}

fn streamed(pieces: BoxStream<'static, String>) -> Response<Body> {
    Response::new(StreamBody::new(
        pieces.map(|piece| Ok(Frame::data(piece.into()))).boxed(),
    ))
}
