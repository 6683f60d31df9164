//! What users write. The schema accepts everything that KubeElasti's does; the operator checks the rest.

use crate::{
    BadField, Mode, Sleep,
    common::{MAX_OTHER_SERVICES, ScaleTargetRef, TriggerType},
    duration::{self, TERM_PATTERN},
    metadata::{AWAKE_UNTIL, annotated_time},
    rules::ProbeRule,
    status::ElastiServiceStatus,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Which Service and workload to manage, and when the workload may sleep.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "elasti.truefoundry.com",
    version = "v1alpha1",
    kind = "ElastiService",
    doc = "Scales a workload to zero while it is idle, and wakes it on the next connection to its Service.",
    namespaced,
    shortname = "els",
    status = "ElastiServiceStatus",
    printcolumn = r#"{"name": "Service", "type": "string", "jsonPath": ".spec.service"}"#,
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Since", "type": "date", "jsonPath": ".status.phaseSince"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Asleep\")].reason"}"#,
    printcolumn = r#"{"name": "Target", "type": "string", "jsonPath": ".spec.scaleTargetRef.name", "priority": 1}"#,
    printcolumn = r#"{"name": "Mode", "type": "string", "jsonPath": ".status.mode", "priority": 1}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ElastiServiceSpec {
    /// The Service, in this namespace, whose connections wake the workload. It is never edited, unless it is made from
    /// the template. A worker or a CronJob has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub service: String,
    /// Further Services of the same workload, such as its headless one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub other_services: Vec<String>,
    /// The workload to scale, in this namespace.
    pub scale_target_ref: ScaleTargetRef,
    /// A pod template, as a Deployment has. Elasti then creates the Deployment and the Service, and keeps them as it
    /// says. It needs the Helm value templates.enabled, and the right to create those two kinds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_map")]
    pub template: Option<Box<serde_json::Value>>,
    /// The replicas that a wake asks for, and the fewest while awake. Defaults to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub min_target_replicas: Option<i32>,
    /// How long every trigger must be idle before the workload sleeps: seconds, or a duration such as 15m, 2h or 1d.
    /// The longest is 7d. Absent or 0 means 15m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cooldown_schema")]
    pub cooldown_period: Option<IntOrString>,
    /// What says that the workload is idle. Any busy trigger wakes it. With none, it is woken but never put to sleep.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<Trigger>,
    /// The ElastiServices, in this namespace, that the workload depends on. They wake with it, and sleep after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub needs: Vec<Need>,
    /// The autoscaler that sizes the workload while it is awake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<Autoscaler>,
    /// When the workload may sleep. Outside this period it is kept awake. Absent means always.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled_period: Option<Box<EnabledPeriod>>,
    /// When the workload is kept awake, such as "Mon-Fri 08:00-19:00 Europe/Berlin". It is started in time to be ready by then.
    /// At other times it sleeps when idle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 128)))]
    pub awake_hours: Vec<String>,
    /// HTTP requests, such as health checks, to answer without waking the workload. The first match wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub probe_response: Vec<ProbeRule>,
    /// What a sleep may cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Sleep>,
    /// How callers wait for a wake.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake: Option<Box<Wake>>,
    /// Enforce, the default, sleeps and wakes it. DryRun changes nothing, and reports what sleep would have saved.
    /// Paused wakes it once, and then leaves it alone. Down keeps it at zero, and refuses its callers. The annotation
    /// elasti.truefoundry.com/mode overrides this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

/// The most entries in `needs`.
pub const MAX_NEEDS: usize = 64;

/// Another ElastiService that a workload depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Need {
    /// Its name.
    #[schemars(length(max = 253))]
    pub name: String,
    /// Whether the workload starts only once that one is ready. Defaults to false: both start at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<bool>,
}

/// One source of evidence that the workload is idle or busy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trigger {
    /// connections asks the node agent who has called the pods, and whether they are working; metrics-api asks each pod
    /// itself; prometheus runs a query; traffic counts the bytes that the pods receive; dependents is idle when nothing
    /// that needs the workload is in use, and its pods are not working.
    #[serde(rename = "type")]
    pub type_: TriggerType,
    /// The trigger's settings. For prometheus: `query` (PromQL that gives one number), `threshold` (below it is idle),
    /// `serverAddress`, `headers`, `uptimeFilter` (label matchers that find Prometheus' own `up`) and `uptimeCheck`.
    /// For traffic: `threshold`, in bytes a second beyond what probes account for, which defaults to 100.
    /// For connections: `maxIdle` (how long a silent session or a forgotten tab counts; 8h), `ignore` (a list of `port`,
    /// `namespace` and `cidr`) and `ignoreHeartbeats` (true).
    /// For metrics-api: `valueLocation` (a gauge's name, or a path in JSON), `port`, `path` (/metrics), `threshold` (1)
    /// and `headers`.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    #[schemars(schema_with = "schemaless")]
    pub metadata: serde_json::Value,
}

fn schemaless(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// The whole schema of a pod would make the CRD ten times as large, and would age with Kubernetes.
fn any_map(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

pub(crate) fn cooldown_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "x-kubernetes-int-or-string": true,
        "nullable": true,
        "minimum": 0,
        "maximum": LONGEST_COOLDOWN.as_secs(),
        "x-kubernetes-validations": [{
            "rule": format!("type(self) == int || self.matches('^ *([0-9]+ *|({TERM_PATTERN})+)$')"),
            "message": COOLDOWN_ADVICE,
        }],
    })
}

/// The most triggers in one spec.
pub const MAX_TRIGGERS: usize = 16;
const DEFAULT_COOLDOWN: Duration = Duration::from_mins(15);
pub(crate) const LONGEST_COOLDOWN: Duration = Duration::from_hours(7 * 24);
pub(crate) const COOLDOWN_ADVICE: &str =
    "write seconds, or a duration of up to 7d with its unit, as in 900, 15m or 1h30m";

/// A `cooldownPeriod` or its default, or else why it cannot be used.
pub fn cooldown(period: Option<&IntOrString>) -> Result<Duration, BadField> {
    let given = match period {
        None => Some(Duration::ZERO),
        Some(IntOrString::Int(seconds)) => {
            Some(Duration::from_secs(seconds.max(&0).unsigned_abs().into()))
        }
        Some(IntOrString::String(text)) => duration::parse_period(text),
    };
    match given {
        Some(Duration::ZERO) => Ok(DEFAULT_COOLDOWN),
        Some(cooldown) if cooldown <= LONGEST_COOLDOWN => Ok(cooldown),
        _ => Err(BadField::new(
            "spec.cooldownPeriod",
            format!("is not valid; {COOLDOWN_ADVICE}"),
        )),
    }
}

/// What sizes the workload while it is awake.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, kube::KubeSchema)]
#[x_kube(validation = Rule::new("self.type == 'latency' ? has(self.latency) : has(self.name)").message(AUTOSCALER_ADVICE))]
pub struct Autoscaler {
    /// With keda, the ScaledObject is paused during sleep. An hpa stops by itself at zero replicas. latency is built in.
    #[serde(rename = "type")]
    pub type_: AutoscalerType,
    /// The name of the ScaledObject or HorizontalPodAutoscaler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The settings of the latency autoscaler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency: Option<Box<Latency>>,
}

const AUTOSCALER_ADVICE: &str =
    "give name with the types hpa and keda, and latency with the type latency";

/// Adds a replica while the pods answer a probe slowly, and removes one while they answer fast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    /// The path to GET, once a second. It should queue with real requests. Defaults to /.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub path: Option<String>,
    /// The name or number of the Service port to probe. Defaults to its first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<IntOrString>,
    /// The median above which a replica is added, such as 300ms.
    pub scale_up_above: String,
    /// The median below which one is removed, such as 50ms.
    pub scale_down_below: String,
    /// The most replicas. The fewest is minTargetReplicas.
    #[schemars(range(min = 1))]
    pub max_replicas: i32,
}

/// The kinds of autoscaler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum AutoscalerType {
    Hpa,
    Keda,
    Latency,
}

/// A recurring period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnabledPeriod {
    /// When each period starts: five cron fields, optionally after `CRON_TZ=<zone>`. Defaults to `0 0 * * *`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// How long each period lasts, such as 8h or 1h30m. Defaults to 24h.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// The IANA time zone of the schedule, such as Europe/Oslo. Defaults to UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

/// How callers wait for a wake.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, kube::KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wake {
    /// How long a start may take, such as 90s or 10m. A caller who has waited that long gets a 504. Defaults to the
    /// resolver's `reqTimeout`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = positive_duration())]
    pub timeout: Option<String>,
    /// How long an HTTP or gRPC caller waits for a start, such as 5s. It then gets a 503 with Retry-After, and the start
    /// goes on. Defaults to timeout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    #[x_kube(validation = positive_duration())]
    pub hold: Option<String>,
    /// Whether the resolver runs a starting pod's own probes, and releases callers as soon as they pass, before
    /// Kubernetes marks the pod ready. Defaults to true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub early_release: Option<bool>,
    /// Whether a browser that has waited a second is shown a page that turns into the app once it is up. Defaults to
    /// false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_page: Option<bool>,
    /// The heading of that page, which anyone who can call the workload gets to see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 80))]
    pub title: Option<String>,
    /// Callers that never wake the workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignore: Option<Ignore>,
    /// Whether a wake asks for the replicas that the workload had before it slept, and not just minTargetReplicas.
    /// Defaults to false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore_replicas: Option<bool>,
    /// How the resolver judges a starting pod whose own probe is an exec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<WakeProbe>,
}

/// The protocols in which the resolver can ask a server whether it is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(
    missing_docs,
    reason = "comments on variants would turn the schema's enum into a oneOf"
)]
pub enum WakeProbe {
    Postgres,
    Redis,
    Tcp,
}

/// Callers that never wake the workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ignore {
    /// The names or numbers of Service ports whose connections are refused while the workload sleeps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub ports: Vec<IntOrString>,
    /// Whether a Prometheus scrape over plain HTTP is answered with no samples. Defaults to true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scrapes: Option<bool>,
    /// Whether well-known crawlers and link previews get a 503, and /robots.txt is answered. Defaults to false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bots: Option<bool>,
    /// Whether a GET or HEAD by a well-known uptime monitor or load balancer is answered with 200. Defaults to true with
    /// a connections trigger that ignores heartbeats, and otherwise to false.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub monitors: Option<bool>,
}

/// Whether a reference in a spec, which is a name or a number, means this Service port.
pub fn names_port(reference: &IntOrString, name: &str, number: u16) -> bool {
    match reference {
        IntOrString::Int(wanted) => *wanted == i32::from(number),
        IntOrString::String(text) => {
            text.trim().eq_ignore_ascii_case(name) || text.trim().parse() == Ok(number)
        }
    }
}

fn positive_duration() -> kube::core::Rule {
    let rule = format!("self.matches('^ *({TERM_PATTERN})+$') && self.matches('[1-9]')");
    kube::core::Rule::new(rule).message("write a positive duration with its unit, as in 90s or 10m")
}

impl ElastiService {
    /// The time in its `awake-until` annotation, whether that is past or future.
    pub fn awake_until(&self) -> Option<Timestamp> {
        annotated_time(self.metadata.annotations.as_ref()?, AWAKE_UNTIL)
    }
}

impl ElastiServiceSpec {
    /// The names in `service` and `otherServices`, each once.
    pub fn services(&self) -> Vec<&str> {
        let others = self.other_services.iter().take(MAX_OTHER_SERVICES);
        let mut names = Vec::new();
        for name in std::iter::once(&self.service).chain(others) {
            let name = name.trim();
            if !name.is_empty() && !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// `minTargetReplicas`, or its default.
    pub fn min_replicas(&self) -> i32 {
        self.min_target_replicas.unwrap_or(1).max(1)
    }

    /// The latency autoscaler's settings, if that is the autoscaler.
    pub fn latency_autoscaler(&self) -> Option<&Latency> {
        let autoscaler = self.autoscaler.as_ref()?;
        autoscaler
            .latency
            .as_deref()
            .filter(|_| autoscaler.type_ == AutoscalerType::Latency)
    }

    /// `cooldownPeriod` or its default, or else why it cannot be used.
    pub fn cooldown(&self) -> Result<Duration, BadField> {
        cooldown(self.cooldown_period.as_ref())
    }

    /// `wake.timeout`, if it is given.
    pub fn wake_timeout(&self) -> Option<Duration> {
        duration::parse(self.wake.as_ref()?.timeout.as_ref()?).ok()
    }

    /// `wake.hold`, if it is given.
    pub fn wake_hold(&self) -> Option<Duration> {
        duration::parse(self.wake.as_ref()?.hold.as_ref()?).ok()
    }

    /// `wake.ignore`, if it is given.
    pub fn ignore(&self) -> Option<&Ignore> {
        self.wake.as_ref()?.ignore.as_ref()
    }

    /// `wake.ignore.monitors`, or its default.
    pub fn ignores_monitors(&self, status: &ElastiServiceStatus) -> bool {
        self.ignore()
            .and_then(|ignore| ignore.monitors)
            .unwrap_or(status.ignores_heartbeats)
    }

    /// Whether `wake.ignore.ports` names a Service port.
    pub fn ignores_port(&self, name: &str, number: u16) -> bool {
        let mut ignored = self.ignore().into_iter().flat_map(|ignore| &ignore.ports);
        ignored.any(|reference| names_port(reference, name, number))
    }
}
