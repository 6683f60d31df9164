//! `elasti wake` and `elasti sleep`. Each asks the operator through an annotation, which outlives
//! any restart, and which GitOps tools leave alone because no manifest has it.

use super::{
    error::Error,
    follow::{Goal, follow},
    output::say,
    session::Session,
    subject::{Names, Subject},
};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_core::{KeepAwake, Reason};
use elasti_crds::{
    AWAKE_UNTIL, ElastiService, GROUP, Mode, Phase, SLEEP_ASKED, SLEEP_FORCED, duration,
};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use std::time::Duration;

/// A wake with no hold asked for is still held this long, to outlast a change of leader.
const BRIEF_HOLD: Duration = Duration::from_secs(30);
/// The reasons with which a request for sleep will not be met by waiting. Forcing it does not help.
const SLEEP_OBSTACLES: [Reason; 15] = [
    Reason::KeepAwake(KeepAwake::AwakeHours),
    Reason::KeepAwake(KeepAwake::OutsidePeriod),
    Reason::KeepAwake(KeepAwake::InvalidSpec),
    Reason::Unmanaged,
    Reason::NoTarget,
    Reason::NoService,
    Reason::UnsupportedService,
    Reason::PodsUnreachable,
    Reason::KedaNotPausable,
    Reason::RolloutUnfinished,
    Reason::DataAtRisk,
    Reason::NoEntrance,
    Reason::UnlistedService,
    Reason::OpenConnection,
    Reason::Paused,
];
/// Those that a forced request gets past.
const SIGNS_OF_USE: [Reason; 2] = [Reason::TriggerBusy, Reason::Working];
const WAKE_OBSTACLES: [Reason; 3] = [Reason::Unmanaged, Reason::NoTarget, Reason::Down];

#[derive(Args)]
pub struct WakeFlags {
    #[command(flatten)]
    names: Names,
    /// Keep it awake for this long, such as 2h, whatever its triggers say
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    hold: Option<Duration>,
    /// How long to wait for it
    #[arg(long, default_value = "10m", value_parser = duration::parse)]
    timeout: Duration,
}

#[derive(Args)]
pub struct SleepFlags {
    #[command(flatten)]
    names: Names,
    /// Sleep although a trigger is busy. That trigger wakes it again only once it has been idle
    #[arg(long)]
    force: bool,
    /// How long to wait for it. The request itself lapses after two minutes
    #[arg(long, default_value = "2m", value_parser = duration::parse)]
    timeout: Duration,
}

pub async fn wake(cluster: &ClusterFlags, flags: WakeFlags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let subjects = flags.names.resolve(&session).await?;
    let awaited = elasti_services(&subjects, Mode::DryRun)?;
    let until = Timestamp::now()
        .checked_add(flags.hold.unwrap_or(BRIEF_HOLD))
        .map_err(|_| Error::Failed("--for is too long".into()))?;

    for name in awaited.iter().flatten() {
        // Only an explicit --for shortens a hold.
        let held_until = session.elasti_service(name).await?.awake_until();
        let until = until.max(held_until.filter(|_| flags.hold.is_none()).unwrap_or(until));
        let annotations =
            json!({AWAKE_UNTIL: format!("{until:.0}"), SLEEP_ASKED: null, SLEEP_FORCED: null});
        session
            .annotate::<ElastiService>(name, &annotations)
            .await?;
    }
    let goal = Goal {
        name: "Awake",
        is_reached: |summary| {
            summary.phase == Some(Phase::Awake)
                || summary.has_reason(Reason::Suspended)
                || summary.has_reason(Reason::Paused)
        },
        obstacles: &WAKE_OBSTACLES,
        timeout: flags.timeout,
    };
    follow(&session, &awaited, &goal).await?;
    if flags.hold.is_some() {
        let names: Vec<_> = subjects.iter().map(Subject::name).collect();
        say(format_args!(
            "It is kept awake until {until:.0}; `elasti sleep {}` ends that.",
            names.join(" ")
        ));
    }
    Ok(())
}

pub async fn sleep(cluster: &ClusterFlags, flags: SleepFlags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let mut subjects = flags.names.resolve(&session).await?;
    // A member sleeps only with the rest of its group.
    for subject in &mut subjects {
        if let Subject::Service(member) = subject
            && let Some(group) = member.labels().get(GROUP)
        {
            *subject = Subject::find(&session, &format!("group/{group}")).await?;
        }
    }
    let asked = elasti_services(&subjects, Mode::Down)?;
    let annotate_all = async |annotations| {
        for name in asked.iter().flatten() {
            session
                .annotate::<ElastiService>(name, &annotations)
                .await?;
        }
        Ok(())
    };

    let now = format!("{:.3}", Timestamp::now());
    let forced = flags.force.then_some(&now);
    annotate_all(json!({AWAKE_UNTIL: null, SLEEP_ASKED: now, SLEEP_FORCED: forced})).await?;
    let goal = Goal {
        name: "Asleep",
        is_reached: |summary| {
            summary.phase == Some(Phase::Asleep) || summary.has_reason(Reason::Suspended)
        },
        obstacles: match flags.force {
            true => &SLEEP_OBSTACLES,
            false => &[&SLEEP_OBSTACLES[..], &SIGNS_OF_USE].concat(),
        },
        timeout: flags.timeout,
    };
    let outcome = follow(&session, &asked, &goal).await;
    let withdrawn = annotate_all(json!({SLEEP_ASKED: null, SLEEP_FORCED: null})).await;
    outcome.and(withdrawn)
}

/// Each subject's ElastiServices. It fails if one's mode is neither Enforce nor `harmless`.
fn elasti_services(subjects: &[Subject], harmless: Mode) -> Result<Vec<Vec<String>>, Error> {
    let of_one = |subject: &Subject| match (subject.mode(), subject.name()) {
        (mode, _) if mode == Mode::Enforce || mode == harmless => subject.elasti_services(|_| true),
        (Mode::DryRun, name) => Err(Error::Unmet(format!(
            "{name} has the mode DryRun, which changes nothing; set spec.mode to Enforce"
        ))),
        (mode, name) => Err(Error::Unmet(format!(
            "{name} has the mode {mode:?}; first run `elasti resume {name}`"
        ))),
    };
    subjects.iter().map(of_one).collect()
}
