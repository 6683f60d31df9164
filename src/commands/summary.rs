//! One ElastiService, as `status` and `why` report it. Scripts read these fields: add to them, and change none.

use super::Session;
use clap::builder::styling::{AnsiColor, Style};
use elasti_crds::{AWAKE_UNTIL, ElastiService, Phase, duration};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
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

pub fn condition<'a>(es: &'a ElastiService, type_: &str) -> Option<&'a Condition> {
    es.status
        .as_ref()?
        .conditions
        .iter()
        .find(|condition| condition.type_ == type_)
}

/// The time until which it is held awake, if that is still to come.
pub fn hold(es: &ElastiService) -> Option<Timestamp> {
    es.annotations()
        .get(AWAKE_UNTIL)?
        .trim()
        .parse()
        .ok()
        .filter(|until| *until > Timestamp::now())
}

impl Summary {
    pub fn new(es: &ElastiService, replicas: Option<i32>) -> Self {
        let (status, now) = (es.status.clone().unwrap_or_default(), Timestamp::now());
        let (since, ready, asleep) = (
            status.phase_since.map(|time| time.0),
            condition(es, "Ready"),
            condition(es, "Asleep"),
        );
        let reason = asleep.map_or("Unseen", |condition| &condition.reason);
        let idle = status
            .triggers
            .iter()
            .all(|trigger| trigger.verdict == "Idle")
            && !status.triggers.is_empty();
        let verdicts = status
            .triggers
            .iter()
            .filter_map(|trigger| Some(trigger.since.as_ref()?.0));
        let ended_hold = es
            .annotations()
            .get(AWAKE_UNTIL)
            .and_then(|until| until.trim().parse().ok());
        let quiet = verdicts
            .chain(since)
            .chain(ended_hold)
            .max()
            .filter(|_| idle && ["Cooldown", "KeptAwake"].contains(&reason));
        let sleeping = since
            .filter(|_| status.phase == Some(Phase::Asleep))
            .map_or(0, |since| now.duration_since(since).as_secs());
        let share = |start: Timestamp| {
            (status.asleep_seconds.unwrap_or(0) + sleeping) as f64
                / now.duration_since(start).as_secs().max(1) as f64
        };
        let unseen =
            "no operator has looked at it; check that Elasti is running and serves this namespace";
        Self {
            namespace: es.namespace().unwrap_or_default(),
            name: es.name_any(),
            phase: status.phase,
            since,
            replicas,
            ready_pods: status.pods.len(),
            next_sleep: match status.phase {
                Some(Phase::Settling) => since,
                _ => quiet.and_then(|quiet| quiet.checked_add(es.spec.cooldown()).ok()),
            },
            asleep_share: status
                .managed_since
                .map(|start| (share(start.0).clamp(0.0, 1.0) * 1000.0).round() / 1000.0),
            ready: ready.is_some_and(|condition| condition.status == "True"),
            reason: reason.into(),
            message: asleep.map_or(unseen, |condition| &condition.message).into(),
            problem: ready.map_or(Some(unseen.into()), |it| {
                (it.status != "True").then(|| it.message.clone())
            }),
        }
    }

    /// With the workload's replicas, read as the user.
    pub(super) async fn read(session: &Session, es: &ElastiService) -> Self {
        let replicas = async {
            let target = &es.status.as_ref()?.managed.as_ref()?.scale_target_ref;
            let kind = ApiResource::from_gvk(
                &target
                    .api_version
                    .parse::<GroupVersion>()
                    .ok()?
                    .with_kind(&target.kind),
            );
            let api = Api::<DynamicObject>::namespaced_with(
                session.client.clone(),
                &es.namespace()?,
                &kind,
            );
            Some(
                super::call("", api.get_scale(&target.name))
                    .await
                    .ok()?
                    .spec
                    .and_then(|spec| spec.replicas)
                    .unwrap_or(0),
            )
        };
        Self::new(es, replicas.await)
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
