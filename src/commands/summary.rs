//! One ElastiService or group, as `status` and `why` report it. Scripts read these fields: add to them, and
//! change none.

use super::session::{Session, call};
use clap::builder::styling::{AnsiColor, Style};
use elasti_core::Reason;
use elasti_crds::{
    ElastiGroup, ElastiService, ElastiServiceStatus, GROUP, GroupMember, Mode, Phase, conditions,
    duration, savings::Resources,
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    core::{ApiResource, GroupVersion},
};
use serde::{Serialize, Serializer};

#[derive(Clone, Default, PartialEq, Serialize)]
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
    /// The mode in force.
    pub mode: Mode,
    /// What its pods request together now.
    pub reserved: Option<Resources>,
    /// The requests that are not being held now or, in a dry run, would not be.
    pub saving: Option<Resources>,
    /// The group that has made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// For a group: the workloads that it selects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<GroupMember>>,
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
        let savings = [
            &status.dry_run,
            &status.dry_run_doze,
            &status.savings,
            &status.doze_savings,
        ];
        Self {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            phase: status.phase,
            since: status.phase_since.as_ref().map(|time| time.0),
            replicas,
            ready_pods: status.pods.len(),
            next_sleep: elasti_actors::next_sleep(object),
            asleep_share: asleep_share(&status),
            mode: elasti_crds::mode_in_force(
                elasti_crds::annotated_mode(object.annotations()),
                object.spec.mode,
            ),
            reserved: status.reserved,
            saving: savings
                .iter()
                .find_map(|savings| savings.as_ref()?.ongoing()),
            group: object.labels().get(GROUP).cloned(),
            ..Self::of_conditions(&status.conditions)
        }
    }

    /// A group's figures are those of its `members` together. What it leaves out adds only to the saving.
    pub(super) fn of_group(group: &ElastiGroup, members: &[&Self]) -> Self {
        let status = group.status.clone().unwrap_or_default();
        let savings = members.iter().filter_map(|member| member.saving);
        let is_left_out = |member: &Self| {
            let mut left_out = status
                .members
                .iter()
                .filter(|listed| listed.left_out.is_some());
            left_out.any(|listed| listed.elasti_service.as_ref() == Some(&member.name))
        };
        let members: Vec<_> = members
            .iter()
            .filter(|member| !is_left_out(member))
            .collect();
        let shares = members.iter().filter_map(|member| member.asleep_share);
        let next_sleep = members.iter().filter_map(|member| member.next_sleep).max();
        let summary = Self::of_conditions(&status.conditions);
        Self {
            namespace: group.namespace().unwrap_or_default(),
            name: group.name_any(),
            phase: status.phase,
            since: status.phase_since.as_ref().map(|time| time.0),
            replicas: members
                .iter()
                .filter_map(|member| member.replicas)
                .reduce(i32::saturating_add),
            ready_pods: members.iter().map(|member| member.ready_pods).sum(),
            next_sleep: next_sleep.filter(|_| members.iter().all(|member| !member.is_busy())),
            asleep_share: shares.reduce(f64::min),
            mode: elasti_crds::mode_in_force(
                elasti_crds::annotated_mode(group.annotations()),
                group.spec.mode,
            ),
            reserved: status.reserved,
            saving: savings.reduce(|total, saving| total.plus(saving, 1.0)),
            members: Some(status.members),
            ..summary
        }
    }

    fn of_conditions(all: &[Condition]) -> Self {
        let condition = |type_| all.iter().find(|condition| condition.type_ == type_);
        let asleep = condition(conditions::ASLEEP);
        let problem = match condition(conditions::READY) {
            Some(ready) if ready.status == "True" => None,
            Some(ready) => Some(ready.message.clone()),
            None => Some(UNSEEN.into()),
        };
        Self {
            ready: problem.is_none(),
            reason: asleep
                .map_or("Unseen", |condition| &condition.reason)
                .into(),
            message: asleep.map_or(UNSEEN, |condition| &condition.message).into(),
            problem,
            ..Self::default()
        }
    }

    pub(super) fn has_reason(&self, reason: Reason) -> bool {
        self.reason == reason.name()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.has_reason(Reason::TriggerBusy) || self.has_reason(Reason::Working)
    }

    /// The same with the workload's replicas.
    pub(super) async fn read(session: &Session, object: &ElastiService) -> Self {
        Self::new(object, read_replicas(session, object).await)
    }

    /// Its name, as the other commands take it.
    pub(super) fn reference(&self) -> String {
        match self.members {
            Some(_) => format!("group/{}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn phase_name(&self) -> String {
        match self.phase {
            Some(phase) => format!("{phase:?}"),
            None if self.mode == Mode::Paused => "Paused".into(),
            None => "Unmanaged".into(),
        }
    }

    pub fn colour(&self) -> Style {
        match self.phase {
            Some(Phase::Awake) => AnsiColor::Green,
            Some(Phase::Dozing) => AnsiColor::Cyan,
            Some(Phase::Asleep) => AnsiColor::Blue,
            Some(_) => AnsiColor::Yellow,
            None if self.mode == Mode::Paused => AnsiColor::Yellow,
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
