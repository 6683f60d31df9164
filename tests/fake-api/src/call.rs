//! One request to the API server, decoded.

use hyper::{Method, header::CONTENT_TYPE, http::request::Parts};
use serde_json::Value;
use std::collections::HashMap;

/// What a request does, as RBAC names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are Kubernetes' own verbs")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

/// A request.
#[derive(Clone, Debug)]
pub struct Call {
    /// What it does.
    pub verb: Verb,
    /// The kind's plural. It is empty for a discovery request.
    pub plural: String,
    /// Such as `status`, or empty.
    pub subresource: String,
    /// The namespace, or empty.
    pub namespace: String,
    /// The object's name, or empty.
    pub name: String,
    /// Its JSON body.
    pub body: Value,
    /// The parameters in its URL.
    pub query: HashMap<String, String>,
    pub(crate) group_version: String,
    pub(crate) content_type: String,
}

impl Call {
    pub(crate) fn decode(head: &Parts, body: &[u8]) -> Self {
        let query = head.uri.query().unwrap_or_default();
        let query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();

        let segments: Vec<&str> = head.uri.path().split('/').skip(1).collect();
        let (prefix, rest) = segments.split_at(if segments[0] == "api" { 2 } else { 3 });
        let rest = rest.strip_prefix(&["watch"]).unwrap_or(rest);
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let segment = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();

        let verb = match head.method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if query.contains_key("watch") => Verb::Watch,
            _ if rest.len() == 1 => Verb::List,
            _ => Verb::Get,
        };
        let content_type = head
            .headers
            .get(CONTENT_TYPE)
            .map(|value| value.to_str().unwrap());
        Self {
            verb,
            plural: segment(0),
            name: segment(1),
            subresource: segment(2),
            namespace: namespace.into(),
            body: serde_json::from_slice(body).unwrap_or_default(),
            group_version: prefix[1..].join("/"),
            content_type: content_type.unwrap_or_default().into(),
            query,
        }
    }

    /// Its resource as RBAC names it, such as `deployments/scale`.
    pub fn resource(&self) -> String {
        match self.subresource.as_str() {
            "" => self.plural.clone(),
            subresource => format!("{}/{subresource}", self.plural),
        }
    }

    /// Whether it is meant to change anything.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
    }

    /// Whether an object is among those that a list or a watch asks for.
    pub(crate) fn selects(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let has_label = |term: &str| {
            let labels = &metadata["labels"];
            let number = |text: &str| text.parse::<i64>().ok();
            if let Some((name, value)) = term.split_once("!=") {
                labels[name] != value
            } else if let Some((name, value)) = term.split_once('=') {
                labels[name] == value
            } else if let Some((name, least)) = term.split_once('>') {
                labels[name].as_str().and_then(number) > number(least)
            } else if let Some(name) = term.strip_prefix('!') {
                labels[name].is_null()
            } else {
                term.contains([' ', ')']) || term.is_empty() || labels[term].is_string()
            }
        };
        let fields = self.query.get("fieldSelector").map_or("", String::as_str);
        let address = fields
            .split(',')
            .find_map(|term| term.strip_prefix("status.podIP="));
        (self.namespace.is_empty() || metadata["namespace"] == *self.namespace)
            && address.is_none_or(|address| object["status"]["podIP"] == address)
            && (self.name.is_empty() || metadata["name"] == *self.name)
            && self
                .query
                .get("labelSelector")
                .is_none_or(|selector| selector.split(',').all(has_label))
    }
}
