//! `elasti pause`, `down` and `resume`. Each sets the annotation that overrides `spec.mode`, which a
//! GitOps sync leaves alone because no manifest has it.

use super::{
    error::Error,
    follow::{Goal, follow},
    session::Session,
    subject::{Names, Subject},
    summary::Summary,
};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_core::Reason;
use elasti_crds::{ElastiGroup, ElastiService, GroupMember, MODE, Mode, Phase, duration, names};
use kube::ResourceExt;
use serde_json::json;
use std::time::Duration;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    names: Names,
    /// How long to wait for it
    #[arg(long, default_value = "5m", value_parser = duration::parse)]
    timeout: Duration,
}

/// What one of the commands does.
struct Change {
    /// The annotation for a subject that has this `spec.mode`.
    annotation: fn(Option<Mode>) -> Option<Mode>,
    goal: &'static str,
    is_reached: fn(&Summary) -> bool,
    obstacles: &'static [Reason],
}

pub async fn pause(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let change = Change {
        annotation: |_| Some(Mode::Paused),
        goal: "paused",
        is_reached: |summary| summary.has_reason(Reason::Paused),
        obstacles: &[],
    };
    run(cluster, flags, change).await
}

pub async fn down(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let change = Change {
        annotation: |_| Some(Mode::Down),
        goal: "down",
        is_reached: |summary| {
            summary.has_reason(Reason::Suspended)
                || (summary.has_reason(Reason::Down) && summary.phase == Some(Phase::Asleep))
        },
        obstacles: &[
            Reason::NoTarget,
            Reason::KedaNotPausable,
            Reason::DataAtRisk,
        ],
    };
    run(cluster, flags, change).await
}

/// A dry run goes on as one.
pub async fn resume(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let change = Change {
        annotation: |in_spec| {
            matches!(in_spec, Some(Mode::Paused | Mode::Down)).then_some(Mode::Enforce)
        },
        goal: "resumed",
        is_reached: |summary| {
            !summary.has_reason(Reason::Paused) && !summary.has_reason(Reason::Down)
        },
        obstacles: &[],
    };
    run(cluster, flags, change).await
}

async fn run(cluster: &ClusterFlags, flags: Flags, change: Change) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let subjects = flags.names.resolve(&session).await?;
    for subject in &subjects {
        let annotations = json!({MODE: (change.annotation)(subject.mode_in_spec())});
        match subject {
            Subject::Service(object) => {
                session
                    .annotate::<ElastiService>(&object.name_any(), &annotations)
                    .await?
            }
            Subject::Group(group) => {
                session
                    .annotate::<ElastiGroup>(&group.name_any(), &annotations)
                    .await?
            }
        }
    }

    // An ElastiService that someone has written has a mode of its own.
    let is_generated = |member: &GroupMember| {
        member.elasti_service == Some(names::group_member(&member.kind, &member.name))
    };
    let awaited = subjects
        .iter()
        .map(|subject| subject.elasti_services(is_generated));
    let goal = Goal {
        name: change.goal,
        is_reached: change.is_reached,
        obstacles: change.obstacles,
        timeout: flags.timeout,
    };
    follow(&session, &awaited.collect::<Result<Vec<_>, _>>()?, &goal).await
}
