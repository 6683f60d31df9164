//! An ElastiGroup.

use super::{app::trigger, waiting::until};
use elasti_fake_api::FakeApi;
use serde_json::{Value, json};

pub struct Group {
    api: FakeApi,
    name: &'static str,
}

impl Group {
    pub fn named(api: &FakeApi, name: &'static str) -> Self {
        Self {
            api: api.clone(),
            name,
        }
    }

    /// Creates one that is idle, has a cooldown of a minute, and is entered through `web`.
    pub fn create(api: &FakeApi, name: &'static str, changes: Value) -> Self {
        let mut spec = trigger("vector(0)");
        json_patch::merge(
            &mut spec,
            &json!({"cooldownPeriod": 60, "entrances": ["web"]}),
        );
        json_patch::merge(&mut spec, &changes);
        api.put("elastigroups", name, json!({"spec": spec}));
        Self::named(api, name)
    }

    pub fn get(&self) -> Value {
        self.api.get("elastigroups", self.name)
    }

    pub fn patch(&self, patch: Value) {
        self.api.patch("elastigroups", self.name, patch);
    }

    /// A workload's entry in its status, or null.
    pub fn member(&self, name: &str) -> Value {
        let group = self.get();
        let mut members = group["status"]["members"].as_array().into_iter().flatten();
        members
            .find(|own| own["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    pub async fn leaves_out(&self, name: &str, words: &str) {
        until(&format!("{name} to be left out, as {words:?}"), || {
            self.member(name)["leftOut"]
                .as_str()
                .is_some_and(|why| why.contains(words))
        })
        .await;
    }

    pub async fn reaches(&self, phase: &str) {
        until(&format!("the group to be {phase}"), || {
            self.get()["status"]["phase"] == phase
        })
        .await;
    }

    /// Waits until a condition has a reason, and a message with these words in it.
    pub async fn says(&self, reason: &str, words: &str) {
        let matches = |own: &Value| {
            own["reason"] == reason && own["message"].as_str().unwrap().contains(words)
        };
        until(
            &format!("the group to say {reason}, with {words:?}"),
            || {
                let conditions = self.get()["status"]["conditions"].take();
                conditions
                    .as_array()
                    .is_some_and(|all| all.iter().any(matches))
            },
        )
        .await;
    }
}
