//! One ElastiService, as `status` and `why` report it. Scripts read these fields: add to them, and
//! change none.

use super::session::{Session, call};
use clap::builder::styling::{AnsiColor, Style};
use elasti_crds::{ElastiService, ElastiServiceStatus, Phase, conditions, duration};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    core::{ApiResource, GroupVersion},
};
use serde::{Serialize, Serializer};

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    pub name: String,
    pub phase: Option<Phase>,
    #[serde(serialize_with = "time")]
    pub since: Option<Timestamp>,
    /// What the workload asks for, if the user may read that.
    pub replicas: Option<i32>,
    pub ready_pods: usize,
    /// The earliest time at which it can sleep, if it stays idle.
    #[serde(serialize_with = "time")]
    pub next_sleep: Option<Timestamp>,
    /// From 0 to 1.
    pub asleep_share: Option<f64>,
    pub ready: bool,
    pub reason: String,
    pub message: String,
    /// What needs fixing.
    pub problem: Option<String>,
}

fn time<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| format!("{time:.0}")).serialize(serializer)
}

const UNSEEN: &str =
    "no operator has looked at it; check that Elasti is running and serves this namespace";

/// The share of the time since it was first managed that it has spent asleep, to three places.
fn asleep_share(status: &ElastiServiceStatus) -> Option<f64> {
    let seconds_since = |time: Timestamp| Timestamp::now().duration_since(time).as_secs();
    let managed = seconds_since(status.managed_since.as_ref()?.0).max(1);
    let this_sleep = status
        .phase_since
        .as_ref()
        .filter(|_| status.phase == Some(Phase::Asleep));
    let asleep =
        status.asleep_seconds.unwrap_or(0) + this_sleep.map_or(0, |since| seconds_since(since.0));
    let share = (asleep as f64 / managed as f64).clamp(0.0, 1.0);
    Some((share * 1000.0).round() / 1000.0)
}

/// What the workload asks for, if the user may read that.
async fn read_replicas(session: &Session, object: &ElastiService) -> Option<i32> {
    let target = &object.status.as_ref()?.managed.as_ref()?.scale_target_ref;
    let version: GroupVersion = target.api_version.parse().ok()?;
    let kind = ApiResource::from_gvk(&version.with_kind(&target.kind));
    let api =
        Api::<DynamicObject>::namespaced_with(session.client.clone(), &object.namespace()?, &kind);
    let scale = call("read the scale", api.get_scale(&target.name))
        .await
        .ok()?;
    Some(scale.spec.and_then(|spec| spec.replicas).unwrap_or(0))
}

impl Summary {
    pub fn new(object: &ElastiService, replicas: Option<i32>) -> Self {
        let status = object.status.clone().unwrap_or_default();
        let asleep = status.condition(conditions::ASLEEP);
        let problem = match status.condition(conditions::READY) {
            Some(ready) if ready.status == "True" => None,
            Some(ready) => Some(ready.message.clone()),
            None => Some(UNSEEN.into()),
        };
        Self {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            phase: status.phase,
            since: status.phase_since.as_ref().map(|time| time.0),
            replicas,
            ready_pods: status.pods.len(),
            next_sleep: elasti_actors::next_sleep(object),
            asleep_share: asleep_share(&status),
            ready: problem.is_none(),
            reason: asleep
                .map_or("Unseen", |condition| &condition.reason)
                .into(),
            message: asleep.map_or(UNSEEN, |condition| &condition.message).into(),
            problem,
        }
    }

    /// The same with the workload's replicas.
    pub(super) async fn read(session: &Session, object: &ElastiService) -> Self {
        Self::new(object, read_replicas(session, object).await)
    }

    pub fn phase_name(&self) -> String {
        self.phase
            .map_or("Unmanaged".into(), |phase| format!("{phase:?}"))
    }

    pub fn colour(&self) -> Style {
        match self.phase {
            Some(Phase::Awake) => AnsiColor::Green,
            Some(Phase::Asleep) => AnsiColor::Blue,
            Some(_) => AnsiColor::Yellow,
            None => AnsiColor::Red,
        }
        .on_default()
    }

    pub fn age(&self) -> Option<String> {
        self.since
            .map(|since| duration::brief(Timestamp::now().duration_since(since).as_secs()))
    }

    pub fn sleeps_in(&self) -> Option<String> {
        self.next_sleep.map(
            |time| match time.duration_since(Timestamp::now()).as_secs() {
                ..=0 => "soon".into(),
                seconds => format!("in {}", duration::brief(seconds)),
            },
        )
    }
}
