//! Events. They are a courtesy: nothing waits for one, and a backlog drops them.
//!
//! kube's own recorder is not used, since it merges repeats on a key that leaves out the text.

use super::{client::ApiClient, elasti_service::Identity};
use elasti_crds::FIELD_MANAGER;
use elasti_watch::{ElastiService, task::Task};
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    api::PostParams,
    core::{ApiResource, ObjectMeta},
};
use std::rc::Rc;
use tokio::sync::{Mutex, mpsc};

const BACKLOG: usize = 256;
/// The API server's limit.
const MAX_NOTE_BYTES: usize = 1024;

/// The address of the task that writes the Events.
pub(crate) struct Events {
    queue: mpsc::Sender<Box<Event>>,
    _writer: Task,
}

impl Events {
    pub(crate) fn start(client: ApiClient) -> Self {
        let (queue, mailbox) = mpsc::channel(BACKLOG);
        // The mailbox outlives a restart. Whichever run of the task has the lock owns it.
        let mailbox = Rc::new(Mutex::new(mailbox));
        let writer = Task::supervised("events", move |_| {
            write_all(client.clone(), mailbox.clone())
        });
        Self {
            queue,
            _writer: writer,
        }
    }

    pub(crate) fn normal(&self, about: &Identity, reason: &str, note: &str) {
        tracing::info!(elastiservice = %about.key, reason, "{note}");
        self.send(ElastiService::resource(), about, "Normal", reason, note);
    }

    pub(crate) fn warning(&self, about: &Identity, reason: &str, note: &str) {
        tracing::warn!(elastiservice = %about.key, reason, "{note}");
        self.send(ElastiService::resource(), about, "Warning", reason, note);
    }

    /// An Event on an object of another kind.
    pub(crate) fn normal_for(&self, kind: ApiResource, about: &Identity, reason: &str, note: &str) {
        tracing::info!(kind = kind.kind, object = %about.key, reason, "{note}");
        self.send(kind, about, "Normal", reason, note);
    }

    pub(crate) fn warning_for(
        &self,
        kind: ApiResource,
        about: &Identity,
        reason: &str,
        note: &str,
    ) {
        tracing::warn!(kind = kind.kind, object = %about.key, reason, "{note}");
        self.send(kind, about, "Warning", reason, note);
    }

    fn send(&self, kind: ApiResource, about: &Identity, type_: &str, reason: &str, note: &str) {
        let _ = self.queue.try_send(event(kind, about, type_, reason, note));
    }
}

async fn write_all(client: ApiClient, mailbox: Rc<Mutex<mpsc::Receiver<Box<Event>>>>) {
    let mut mailbox = mailbox.lock().await;
    while let Some(event) = mailbox.recv().await {
        let api =
            client.namespaced::<Event>(event.metadata.namespace.as_deref().unwrap_or_default());
        if let Err(error) = client
            .call(api.create(&PostParams::default(), &event))
            .await
        {
            tracing::debug!(%error, "cannot write an Event");
        }
    }
}

fn event(
    resource: ApiResource,
    Identity { key, uid }: &Identity,
    type_: &str,
    reason: &str,
    note: &str,
) -> Box<Event> {
    Box::new(Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", key.name())),
            namespace: Some(key.namespace().into()),
            ..ObjectMeta::default()
        },
        regarding: Some(ObjectReference {
            api_version: Some(resource.api_version),
            kind: Some(resource.kind),
            name: Some(key.name().into()),
            namespace: Some(key.namespace().into()),
            uid: Some(uid.to_string()),
            ..ObjectReference::default()
        }),
        event_time: Some(MicroTime(Timestamp::now())),
        type_: Some(type_.into()),
        action: Some("Reconcile".into()),
        reason: Some(reason.into()),
        note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into()),
        reporting_controller: Some(FIELD_MANAGER.into()),
        reporting_instance: Some(FIELD_MANAGER.into()),
        ..Event::default()
    })
}
