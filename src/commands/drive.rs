//! `elasti wake` and `elasti sleep`. Each asks the operator through an annotation, which outlives
//! any restart, and which GitOps tools leave alone because no manifest has it.

use super::{
    error::Error,
    output::{plain, say},
    session::{Session, call},
    summary::Summary,
};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_actors::{KeepAwake, Reason};
use elasti_crds::{AWAKE_UNTIL, Phase, SLEEP_ASKED, duration};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, sleep as pause};

/// A wake with no hold asked for is still held this long, to outlast a change of leader.
const BRIEF_HOLD: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(250);
/// The reasons with which a request for sleep will not be met by waiting.
const SLEEP_OBSTACLES: [Reason; 11] = [
    Reason::TriggerBusy,
    Reason::KeepAwake(KeepAwake::OutsidePeriod),
    Reason::KeepAwake(KeepAwake::InvalidSpec),
    Reason::Unmanaged,
    Reason::NoTarget,
    Reason::NoService,
    Reason::UnsupportedService,
    Reason::PodsUnreachable,
    Reason::KedaNotPausable,
    Reason::RolloutUnfinished,
    Reason::OpenConnection,
];
const WAKE_OBSTACLES: [Reason; 2] = [Reason::Unmanaged, Reason::NoTarget];

#[derive(Args)]
pub struct WakeFlags {
    /// The ElastiService
    name: String,
    /// Keep it awake for this long, such as 2h, whatever its triggers say
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    hold: Option<Duration>,
    /// How long to wait for it
    #[arg(long, default_value = "10m", value_parser = duration::parse)]
    timeout: Duration,
}

#[derive(Args)]
pub struct SleepFlags {
    /// The ElastiService
    name: String,
    /// How long to wait for it. The request itself lapses after two minutes
    #[arg(long, default_value = "2m", value_parser = duration::parse)]
    timeout: Duration,
}

pub async fn wake(cluster: &ClusterFlags, flags: WakeFlags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let name = &flags.name;
    let object = session.elasti_service(name).await?;

    let mut until = Timestamp::now()
        .checked_add(flags.hold.unwrap_or(BRIEF_HOLD))
        .map_err(|_| Error::Failed("--for is too long".into()))?;
    // Only an explicit --for shortens a hold.
    if let (None, Some(held_until)) = (flags.hold, object.awake_until()) {
        until = until.max(held_until);
    }
    let until = format!("{until:.0}");

    annotate(
        &session,
        name,
        json!({AWAKE_UNTIL: until, SLEEP_ASKED: null}),
    )
    .await?;
    follow(&session, name, Phase::Awake, flags.timeout, &WAKE_OBSTACLES).await?;
    if flags.hold.is_some() {
        say(format_args!(
            "It is kept awake until {until}; `elasti sleep {name}` ends that."
        ));
    }
    Ok(())
}

pub async fn sleep(cluster: &ClusterFlags, flags: SleepFlags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let name = &flags.name;
    session.elasti_service(name).await?;

    let now = format!("{:.3}", Timestamp::now());
    annotate(&session, name, json!({AWAKE_UNTIL: null, SLEEP_ASKED: now})).await?;
    let outcome = follow(
        &session,
        name,
        Phase::Asleep,
        flags.timeout,
        &SLEEP_OBSTACLES,
    )
    .await;
    let withdrawn = annotate(&session, name, json!({SLEEP_ASKED: null})).await;
    outcome.and(withdrawn)
}

async fn annotate(session: &Session, name: &str, annotations: Value) -> Result<(), Error> {
    let params = PatchParams {
        field_manager: Some("elasti".into()),
        ..PatchParams::default()
    };
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    call(
        "annotate the ElastiService",
        session.elasti_services().patch(name, &params, &patch),
    )
    .await?;
    Ok(())
}

/// Prints each step until the phase is `goal`, or one of `obstacles` is the reason why it is not.
async fn follow(
    session: &Session,
    name: &str,
    goal: Phase,
    timeout: Duration,
    obstacles: &[Reason],
) -> Result<(), Error> {
    let began = Instant::now();
    let mut last_line = String::new();
    loop {
        let summary = Summary::new(&session.elasti_service(name).await?, None);
        let colour = summary.colour();
        let words = plain(summary.problem.as_ref().unwrap_or(&summary.message));
        let line = format!("{colour}{}{colour:#}: {words}", summary.phase_name());
        if line != last_line {
            say(format_args!(
                "{:5.1}s  {line}",
                began.elapsed().as_secs_f64()
            ));
            last_line = line;
        }

        if summary.phase == Some(goal) {
            return Ok(());
        }
        let is_blocked = obstacles
            .iter()
            .any(|obstacle| obstacle.name() == summary.reason);
        if is_blocked || began.elapsed() > timeout {
            return Err(Error::Unmet(format!("{name} is not {goal:?}: {words}")));
        }
        pause(POLL).await;
    }
}
