//! Events on ElastiServices. They are a courtesy: nothing waits for one, and a backlog drops them.

use super::{Cluster, MANAGER};
use crate::informer::{Es, Key};
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, api::PostParams, core::ObjectMeta};
use tokio::sync::mpsc;

const BACKLOG: usize = 256;
/// The API server's limit.
const NOTE_BYTES: usize = 1024;

pub(crate) struct Events(mpsc::Sender<Box<Event>>);

impl Events {
    /// kube's own recorder is not used, since it merges repeats on a key that leaves out the text.
    pub(crate) fn new(cluster: Cluster) -> Self {
        let (sender, mut queue) = mpsc::channel::<Box<Event>>(BACKLOG);
        tokio::task::spawn_local(async move {
            while let Some(event) = queue.recv().await {
                let api = Api::<Event>::namespaced(
                    cluster.client.clone(),
                    event.metadata.namespace.as_deref().unwrap_or_default(),
                );
                if let Err(error) = cluster
                    .call(api.create(&PostParams::default(), &event))
                    .await
                {
                    tracing::debug!(%error, "cannot write an Event");
                }
            }
        });
        Self(sender)
    }

    pub(crate) fn normal(&self, key: &Key, uid: &str, reason: &str, note: &str) {
        tracing::info!(elastiservice = %key, reason, "{note}");
        self.send(key, uid, "Normal", reason, note);
    }

    pub(crate) fn warning(&self, key: &Key, uid: &str, reason: &str, note: &str) {
        tracing::warn!(elastiservice = %key, reason, "{note}");
        self.send(key, uid, "Warning", reason, note);
    }

    fn send(&self, key: &Key, uid: &str, type_: &str, reason: &str, note: &str) {
        let (resource, namespace) = (Es::resource(), Some(key.namespace().to_owned()));
        let _ = self.0.try_send(Box::new(Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", key.name())),
                namespace: namespace.clone(),
                ..ObjectMeta::default()
            },
            regarding: Some(ObjectReference {
                api_version: Some(resource.api_version),
                kind: Some(resource.kind),
                name: Some(key.name().into()),
                namespace,
                uid: Some(uid.into()),
                ..ObjectReference::default()
            }),
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(type_.into()),
            action: Some("Reconcile".into()),
            reason: Some(reason.into()),
            note: Some(note[..note.floor_char_boundary(NOTE_BYTES)].into()),
            reporting_controller: Some(MANAGER.into()),
            reporting_instance: Some(MANAGER.into()),
            ..Event::default()
        }));
    }
}
