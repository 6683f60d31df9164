//! A namespace's ElastiGroup `default`.

use crate::{api::Api, *};

pub struct Group(pub Api);

impl Group {
    pub async fn create(api: &Api, spec: Value) -> Self {
        api.apply("ElastiGroup", "default", json!({"spec": spec}))
            .await;
        Self(api.clone())
    }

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

    /// Waits until it says, with these words, why a workload is no member.
    pub async fn leaves_out(&self, name: &str, words: &str) {
        until(&format!("{name} to be left out"), async || {
            let members = list(&self.status().await["members"]);
            members
                .iter()
                .any(|member| member["name"] == name && text(&member["leftOut"]).contains(words))
        })
        .await;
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
