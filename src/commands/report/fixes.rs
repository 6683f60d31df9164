//! The command or the edit that lets something sleep more. Only objects' own names go into a command, since a
//! tenant may write the rest of a status.

use crate::commands::summary::Summary;
use elasti_core::{KeepAwake, Reason};
use elasti_crds::{MODE, Mode, Phase, SLEEP_AFTER, duration};
use serde_json::{Value, json};
use std::time::Duration;

/// A longer cooldown is worth shortening.
const SHORT_COOLDOWN: Duration = Duration::from_mins(15);

pub(super) struct Advice {
    pub(super) cause: String,
    pub(super) fix: String,
}

pub(super) fn label(namespace: &str, cooldown: &str) -> String {
    format!("kubectl label namespace {namespace} {SLEEP_AFTER}={cooldown} --overwrite")
}

/// `is_from_label` says that it is the group for its namespace's label.
pub(super) fn for_staying_awake(
    summary: &Summary,
    cooldown: Duration,
    is_from_label: bool,
) -> Advice {
    let (namespace, name) = (&summary.namespace, &summary.name);
    let kind = if summary.members.is_some() {
        "elastigroup"
    } else {
        "elastiservice"
    };
    let elasti = |command: &str| format!("elasti {command} {} -n {namespace}", summary.reference());
    let patch = |spec: Value| {
        format!(
            "kubectl patch {kind} {name} -n {namespace} --type merge -p '{}'",
            json!({"spec": spec})
        )
    };
    let edit = |what: &str| {
        let or_defaults = match is_from_label {
            true => ", or the Helm value groups.defaults if it is set there",
            false => "",
        };
        format!("kubectl edit {kind} {name} -n {namespace}  # {what}{or_defaults}")
    };
    let has = |reason| summary.has_reason(reason);

    let cause = match &summary.problem {
        Some(problem) => problem.clone(),
        None if summary.phase == Some(Phase::Asleep)
            || has(Reason::Request)
            || has(Reason::Cooldown)
            || has(Reason::Idle) =>
        {
            let cooldown = duration::brief(cooldown.as_secs() as i64);
            format!("it is seldom idle for its whole cooldown of {cooldown}")
        }
        None => summary.message.clone(),
    };
    let fix = if summary.mode == Mode::Paused {
        elasti("resume")
    } else if summary.mode == Mode::DryRun {
        // The annotation wins over spec.mode, which the Helm value groups.defaults may hold in place.
        format!("kubectl annotate {kind} {name} -n {namespace} {MODE}=Enforce --overwrite")
    } else if !summary.ready {
        format!("{}  # after doing as the cause says", elasti("why"))
    } else if has(Reason::Working) {
        format!(
            "{}  # if that is no work",
            patch(json!({"sleep": {"ignoreWork": true}}))
        )
    } else if has(Reason::KeepAwake(KeepAwake::Requested)) {
        elasti("sleep")
    } else if has(Reason::KeepAwake(KeepAwake::AwakeHours)) {
        edit("shorten spec.awakeHours")
    } else if has(Reason::KeepAwake(KeepAwake::OutsidePeriod)) {
        edit("lengthen spec.enabledPeriod")
    } else if has(Reason::KeepsPods) {
        format!(
            "{}  # if it may lose its pods",
            patch(json!({"sleep": {"depth": "Zero"}}))
        )
    } else if has(Reason::NoTriggers) {
        patch(json!({"triggers": [{"type": "connections"}]}))
    } else if has(Reason::JobRunning) {
        format!("kubectl get jobs -n {namespace}  # end the one that is running, if it is stuck")
    } else if has(Reason::RolloutUnfinished) {
        format!("kubectl get deployments,statefulsets -n {namespace}  # finish or undo the rollout")
    } else if has(Reason::TriggerBusy) || has(Reason::OpenConnection) {
        format!(
            "{}  # lists its callers; name any machine in the connections trigger's ignore",
            elasti("why")
        )
    } else if cooldown <= SHORT_COOLDOWN {
        format!(
            "{}  # to give back its requests between uses",
            patch(json!({"sleep": {"dozeAfter": "2m"}}))
        )
    } else if is_from_label {
        label(namespace, "15m")
    } else {
        patch(json!({"cooldownPeriod": "15m"}))
    };
    Advice { cause, fix }
}
