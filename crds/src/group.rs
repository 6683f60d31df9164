//! ElastiGroup: the workloads of a namespace that sleep and wake as one application.

use crate::{
    Mode, Phase, Sleep,
    rules::ProbeRule,
    savings::Resources,
    spec::{EnabledPeriod, Trigger, Wake, cooldown_schema},
};

use k8s_openapi::apimachinery::pkg::{
    apis::meta::v1::{Condition, LabelSelector, Time},
    util::intstr::IntOrString,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of the group that a namespace's label stands for.
pub const DEFAULT_GROUP: &str = "default";

/// Which workloads sleep together, and when.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "elasti.truefoundry.com",
    version = "v1alpha1",
    kind = "ElastiGroup",
    doc = "Puts the workloads of a namespace to sleep while nobody uses them, and wakes them all on the next connection.",
    namespaced,
    shortname = "elg",
    status = "ElastiGroupStatus",
    validation = Rule::new("size(self.metadata.name) <= 63").message("the name becomes a label's value, so keep it to 63 characters"),
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Since", "type": "date", "jsonPath": ".status.phaseSince"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Asleep\")].reason"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ElastiGroupSpec {
    /// The workloads, by their own labels. Absent means all in this namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// The Services through which people use it. Absent means those that an Ingress or a route leads to, and those of
    /// type LoadBalancer or NodePort. With none of those, it is where the node agent has seen an outside caller.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub entrances: Vec<String>,
    /// Workloads, such as db or statefulset/db, that must be ready before the rest start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub start_first: Vec<String>,
    /// What says that an entrance is idle. Where the node agent runs, every member that has a Service also gets
    /// connections. Without the agent, a group that names none only dozes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub triggers: Vec<Trigger>,
    /// How long every member must be idle before the group sleeps: seconds, or a duration such as 15m, 2h or 1d.
    /// The longest is 7d. Absent or 0 means 15m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cooldown_schema")]
    pub cooldown_period: Option<IntOrString>,
    /// When the group may sleep. Outside this period it is kept awake. Absent means always.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled_period: Option<EnabledPeriod>,
    /// When the group is kept awake, such as "Mon-Fri 08:00-19:00 Europe/Berlin". It is started in time to be ready by then.
    /// At other times it sleeps when idle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 128)))]
    pub awake_hours: Vec<String>,
    /// HTTP requests to the entrances, such as health checks, to answer without a wake. The first match wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub probe_response: Vec<ProbeRule>,
    /// How deeply every member rests, and what that may cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Sleep>,
    /// How callers wait for a wake. Here restoreReplicas defaults to true, and each member gets the probe that suits it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake: Option<Wake>,
    /// Enforce, the default, sleeps and wakes it. DryRun changes nothing, and reports what sleep would have saved.
    /// Paused wakes it once, and then leaves it alone. Down keeps it at zero, and refuses its callers. The annotation
    /// elasti.truefoundry.com/mode overrides this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

/// The group's members, and their state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ElastiGroupStatus {
    /// Awake, Dozing, Settling (its members are being stopped, for at most two minutes), Asleep or Waking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// When the phase began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase_since: Option<Time>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready says whether anything needs fixing; Asleep, why the group is in its phase.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The selected workloads: the members, and then those that are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<GroupMember>,
    /// What the pods of the workloads that have an ElastiService request together now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved: Option<Resources>,
    /// A Job that is running in the namespace, and so keeps the group awake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_job: Option<String>,
}

impl ElastiGroupStatus {
    /// The condition of one type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.type_ == type_)
    }
}

/// A workload that a group selects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupMember {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: String,
    /// Its phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The ElastiService that manages it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elasti_service: Option<String>,
    /// Whether people use the group through it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub entrance: bool,
    /// Whether the node agent has seen an outside caller at it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub called: bool,
    /// Its turn to sleep: 0 for CronJobs, 1 for workers, 2 for entrances, 3 for other servers, and 4 for StatefulSets,
    /// kinds with a recipe, and startFirst.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tier: Option<i32>,
    /// A hash of its pod template. A change wakes the group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Why it is no member, and keeps its pods. If it has an ElastiService all the same, that lets it doze.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_out: Option<String>,
}
