//! What the operator records. It is also how the operator instructs the resolvers, and what it restarts from.

use crate::{
    callers::CallerStatus,
    common::{MAX_OTHER_SERVICES, ScaleTargetRef, TriggerType},
    savings::{Resources, Savings},
};
use elasti_core::{Phase, headless::MAX_STAND_INS};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The state of the workload. It is written when something changes, not for each poll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ElastiServiceStatus {
    /// serve while traffic goes straight to the pods; proxy while it goes to the resolver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    /// Awake, Dozing (its pods have given back their requests), Settling (about to sleep), Asleep or Waking. Absent while nothing is managed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// When the phase began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase_since: Option<Time>,
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When this status was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_reconciled_time: Option<Time>,
    /// When the operator last woke the workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_scaled_up_time: Option<Time>,
    /// Ready says whether anything needs fixing; Asleep, why the workload is in its phase; Warning, what looks unwise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Each trigger's verdict, in the order of the spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<TriggerStatus>,
    /// With a connections trigger: the last 5 callers that counted, and 5 heartbeats that did not. A change is recorded within a minute.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub callers: Vec<CallerStatus>,
    /// True with a connections trigger that ignores heartbeats. Monitors and forgotten tabs then wake nothing either.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignores_heartbeats: bool,
    /// With a connections or dependents trigger: the selectors of the pods that the node agents watch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watched_pods: Vec<BTreeMap<String, String>>,
    /// The objects in the operator's care. When the spec names others, these are woken and let go first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed: Option<Managed>,
    /// The Services with cluster IPs that the operator has made, to take the callers of headless ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stand_ins: Vec<StandIn>,
    /// With wake.restoreReplicas: the replicas that the workload had before it slept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_replicas: Option<i32>,
    /// In a group: how many ports of its Services had a ready pod before it slept. A wake waits for as many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served_ports: Option<u16>,
    /// While it sleeps: the pods of its own or of its group that have called it. The resolvers refuse them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_callers: Vec<std::net::IpAddr>,
    /// True if it is in a group, needs another ElastiService, or is needed by one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_application: bool,
    /// True from when it has a template until the objects of that have been let go.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_template: bool,
    /// The resolver port that stands in for each port of each Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<PortStatus>,
    /// The names of the first 50 ready pods. A change is recorded within 15 seconds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
    /// The latency autoscaler's recent median. It is rewritten when it has changed by a quarter and by 10 ms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency: Option<String>,
    /// The seconds spent asleep since managedSince, without a sleep that is still going on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asleep_seconds: Option<i64>,
    /// When the workload first had a phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed_since: Option<Time>,
    /// What its pods request together now. A change of that alone is recorded within 15 seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved: Option<Resources>,
    /// The requests that its sleep has saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub savings: Option<Box<Savings>>,
    /// In the mode DryRun: when it would have slept, and what that would have saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<Box<Savings>>,
    /// The requests that its pods have given back by dozing. Its seconds are those spent dozing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doze_savings: Option<Box<Savings>>,
    /// In the mode DryRun: when it would have dozed, and what that would have given back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dry_run_doze: Option<Box<Savings>>,
    /// What ended its last sleep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_wake: Option<Box<LastWake>>,
    /// The wake in progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake: Option<Box<WakeStatus>>,
    /// Present from a start that gave no ready pod in time until one that does. Probe rules do not answer meanwhile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_start: Option<FailedStart>,
    /// How many connections still run through the resolvers, although the workload is up. A resolver's restart ends them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub resolver_connections: Option<u32>,
}

impl ElastiServiceStatus {
    /// The condition of one type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.type_ == type_)
    }

    /// How long the last wake that has ended took, rounded up. During a wake, `lastWake` is that wake.
    pub fn last_wake_seconds(&self) -> Option<i32> {
        match &self.wake {
            Some(wake) => wake.last_seconds,
            None => Some(self.last_wake.as_ref()?.seconds?.ceil() as i32),
        }
    }

    /// The names of the managed Services, and then of their stand-ins.
    pub fn services(&self) -> impl Iterator<Item = &str> {
        self.managed.iter().flat_map(|managed| {
            let stand_ins = self.stand_ins.iter().take(MAX_STAND_INS);
            let stand_ins = stand_ins.map(|stand_in| stand_in.name.as_str());
            managed.services().chain(stand_ins)
        })
    }

    /// The Service that one of its ports belongs to.
    pub fn service_of<'a>(&'a self, port: &'a PortStatus) -> Option<&'a str> {
        let first = &self.managed.as_ref()?.service;
        Some(port.service.as_ref().unwrap_or(first))
    }
}

/// The most resolver ports that one ElastiService may have, for all its Services and stand-ins.
pub const MAX_PORTS: usize = 256;

/// A Service that takes the callers of a headless one, or of one of its pods' names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StandIn {
    /// Its name.
    pub name: String,
    /// The headless Service.
    pub service: String,
}

/// One trigger's verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggerStatus {
    /// The trigger's type.
    #[serde(rename = "type")]
    pub type_: TriggerType,
    /// Idle, Busy or Unknown.
    pub verdict: String,
    /// The cause of the verdict, in one word.
    pub reason: String,
    /// The reading or error that last changed the verdict.
    pub message: String,
    /// When the verdict last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

/// The objects that an ElastiService has taken into its care.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Managed {
    /// The first Service, if the workload has any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub service: String,
    /// The rest of its Services.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_services: Vec<String>,
    /// The workload.
    pub scale_target_ref: ScaleTargetRef,
    /// The KEDA ScaledObject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaled_object: Option<String>,
}

impl Managed {
    /// The names of the workload's Services.
    pub fn services(&self) -> impl Iterator<Item = &str> {
        let others = self.other_services.iter().take(MAX_OTHER_SERVICES);
        let all = std::iter::once(&self.service).chain(others);
        all.map(String::as_str).filter(|name| !name.is_empty())
    }
}

/// A Service port and the resolver port for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PortStatus {
    /// The Service or stand-in, unless that is managed.service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// The Service port's name, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The Service port.
    #[schemars(with = "i32")]
    pub port: u16,
    /// The port on which every resolver listens for it.
    #[schemars(with = "i32")]
    pub resolver_port: u16,
}

/// A wake in progress.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WakeStatus {
    /// True if the workload lost its pods without having been asleep. Probe rules do not answer for it then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outage: bool,
    /// Starting pods whose readiness the resolver can judge for itself, at most 4.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<StartingPod>,
    /// How long the wake before took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_seconds: Option<i32>,
    /// For the waiting page: how much of its application is up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<Parts>,
}

/// The workloads that wake together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Parts {
    /// Those that have a ready pod.
    pub up: i32,
    /// All of them.
    pub total: i32,
}

/// A wake, and the caller who caused it if one did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastWake {
    /// When it began.
    pub time: Time,
    /// The reason that the Asleep condition gave for it, such as Request, TriggerBusy or Needed.
    pub cause: String,
    /// The caller's pod, or only its namespace if that is another, or else its address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The name or number of the Service port that was called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<String>,
    /// For plain HTTP: the method, and the start of the path without its query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// For plain HTTP: the start of the User-Agent header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_agent: Option<String>,
    /// How many sleeps in a row this caller has ended within six minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub early_wakes: Option<i32>,
    /// How long it took until the workload had a ready pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

impl LastWake {
    /// The caller in words, such as "pod web-7d9 in shop, to port http: GET /cart (curl/8.5)".
    pub fn caller(&self) -> Option<String> {
        let mut words = format!("{}, to port {}", self.source.as_ref()?, self.port.as_ref()?);
        words.extend(self.request.iter().map(|request| format!(": {request}")));
        words.extend(self.user_agent.iter().map(|agent| format!(" ({agent})")));
        Some(words)
    }
}

/// A start that gave no ready pod within the wake timeout.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailedStart {
    /// The cause, if the pods showed one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// A pod that may take traffic once all its probes pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StartingPod {
    /// The pod's UID.
    pub uid: String,
    /// Its startup and readiness probes, in the order to run them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<PodProbe>,
}

/// A startup or readiness probe, with its port name resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodProbe {
    /// How to probe.
    pub protocol: ProbeProtocol,
    /// The pod's port.
    #[schemars(with = "i32")]
    pub port: u16,
    /// The HTTP path, or the gRPC health service.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// HTTP headers, each as `name: value`. A probe with a header that may be a credential is never listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<String>,
    /// How long one try may take.
    pub timeout_seconds: i32,
    /// When the probe's initial delay ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
}

/// The kinds of probe that can be run from outside a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum ProbeProtocol {
    Http,
    Https,
    Tcp,
    Grpc,
    Postgres,
    Redis,
}
