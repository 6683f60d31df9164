//! A namespace's ElastiGroup `default`.

use crate::{api::Api, *};

pub struct Group(pub Api);

impl Group {
    /// Sets the namespace's label, or removes it.
    pub async fn label(&self, value: Option<&str>) {
        let labels = json!({"metadata": {"labels": {"elasti.truefoundry.com/sleep-after": value}}});
        self.0
            .within("")
            .patch("Namespace", &self.0.namespace, labels)
            .await;
    }

    pub async fn status(&self) -> Value {
        self.0.get("ElastiGroup", "default").await["status"].take()
    }

    /// Waits until it has this many members, and each has this phase.
    pub async fn all_reach(&self, count: usize, phase: &str) {
        until(&format!("{count} members to be {phase}"), async || {
            let mut members = list(&self.status().await["members"]);
            members.retain(|member| member["leftOut"].is_null());
            members.len() == count && members.iter().all(|member| member["phase"] == phase)
        })
        .await;
    }
}
