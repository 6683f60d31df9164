//! The choices that `elasti init` and `elasti run` share. Neither prints a manifest that could cut
//! work or lose data, unless a person has asked for that.

use super::session::{Home, Session};
use clap::{Args, ValueEnum};
use elasti_core::data::DataRisk;
use elasti_crds::TriggerType;
use serde_json::{Value, json};
use std::fmt::Display;

#[derive(Args)]
pub(super) struct TriggerFlags {
    /// What says that it is idle [default: connections where the node agent runs, and otherwise nothing]
    #[arg(long, ignore_case = true)]
    pub(super) trigger: Option<Trigger>,
    #[command(flatten)]
    pub(super) home: Home,
}

/// The triggers that need no settings.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Trigger {
    /// Asks the node agent who has called
    Connections,
    /// Counts bytes, and so cuts long requests and quiet sessions
    Traffic,
}

impl From<Trigger> for TriggerType {
    fn from(trigger: Trigger) -> Self {
        match trigger {
            Trigger::Connections => Self::Connections,
            Trigger::Traffic => Self::Traffic,
        }
    }
}

impl TriggerFlags {
    /// The trigger to print. Without a `session` there is no telling whether the agent runs.
    pub(super) async fn choose(&self, session: Option<&Session>) -> Option<TriggerType> {
        match (self.trigger, session) {
            (None, Some(session)) if session.has_agent(&self.home.elasti_namespace).await => {
                Some(TriggerType::Connections)
            }
            (named, _) => named.map(Into::into),
        }
    }

    /// What to say if there is none to print.
    pub(super) fn no_trigger_warning(&self) -> String {
        format!(
            "no node agent was found in namespace {}, so this has no trigger and will never sleep. Give \
             --elasti-namespace, or have the Helm values agent.enabled and, on GKE, global.settingsReaders set. Or give --trigger traffic, which \
             cuts long requests and quiet sessions",
            self.home.elasti_namespace
        )
    }
}

/// Makes a spec keep its workload up if a sleep would lose data. Returns the warning that says so.
pub(super) fn keep_data(
    spec: &mut Value,
    workload: impl Display,
    risk: Option<DataRisk>,
) -> Option<String> {
    let risk = risk?;
    spec["sleep"] = json!({"discardData": false});
    Some(format!(
        "{workload} {risk}; it stays up unless you change sleep.discardData to true"
    ))
}
