//! `elasti wake` and `elasti sleep`. Each asks the operator through an annotation, which outlives any restart, and which
//! GitOps tools leave alone because no manifest has it.

use super::{
    Error, Place, Session, call, plain, say,
    summary::{Summary, hold},
};
use clap::Args;
use elasti_crds::{AWAKE_UNTIL, ElastiService, Phase, SLEEP_ASKED, duration};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, sleep as pause};

/// A wake with no hold asked for is still held this long, to outlast a change of leader.
const BRIEF_HOLD: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(250);
/// Why a request for sleep cannot be met by waiting.
const OBSTACLES: [&str; 9] = [
    "TriggerBusy",
    "OutsidePeriod",
    "InvalidSpec",
    "Unmanaged",
    "NoTarget",
    "NoService",
    "UnsupportedService",
    "PodsUnreachable",
    "KedaNotPausable",
];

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

pub async fn wake(place: &Place, flags: WakeFlags) -> Result<(), Error> {
    let session = place.connect().await?;
    let es = session.elasti_service(&flags.name).await?;
    let asked = Timestamp::now()
        .checked_add(flags.hold.unwrap_or(BRIEF_HOLD))
        .map_err(|_| Error::Failed("--for is too long".into()))?;
    // Only an explicit --for shortens a hold.
    let until = format!(
        "{:.0}",
        hold(&es)
            .filter(|_| flags.hold.is_none())
            .map_or(asked, |held| held.max(asked))
    );
    annotate(
        &session,
        &flags.name,
        json!({AWAKE_UNTIL: until, SLEEP_ASKED: null}),
    )
    .await?;
    follow(
        &session,
        &flags.name,
        Phase::Awake,
        flags.timeout,
        &["Unmanaged", "NoTarget"],
    )
    .await?;
    flags.hold.inspect(|_| {
        say(format_args!(
            "It is kept awake until {until}; `elasti sleep {}` ends that.",
            flags.name
        ))
    });
    Ok(())
}

pub async fn sleep(place: &Place, flags: SleepFlags) -> Result<(), Error> {
    let session = place.connect().await?;
    session.elasti_service(&flags.name).await?;
    annotate(
        &session,
        &flags.name,
        json!({AWAKE_UNTIL: null, SLEEP_ASKED: format!("{:.3}", Timestamp::now())}),
    )
    .await?;
    let outcome = follow(
        &session,
        &flags.name,
        Phase::Asleep,
        flags.timeout,
        &OBSTACLES,
    )
    .await;
    outcome.and(
        annotate(&session, &flags.name, json!({SLEEP_ASKED: null}))
            .await
            .map(drop),
    )
}

async fn annotate(
    session: &Session,
    name: &str,
    annotations: Value,
) -> Result<ElastiService, Error> {
    let params = PatchParams {
        field_manager: Some("elasti".into()),
        ..PatchParams::default()
    };
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    call(
        "annotate the ElastiService",
        session.elasti_services().patch(name, &params, &patch),
    )
    .await
}

/// Prints each step until the phase is `goal`, or one of `obstacles` is the reason why it is not.
async fn follow(
    session: &Session,
    name: &str,
    goal: Phase,
    timeout: Duration,
    obstacles: &[&str],
) -> Result<(), Error> {
    let (began, mut said) = (Instant::now(), String::new());
    loop {
        let summary = Summary::new(&session.elasti_service(name).await?, None);
        let (colour, words) = (
            summary.colour(),
            plain(summary.problem.as_ref().unwrap_or(&summary.message)),
        );
        let line = format!("{colour}{}{colour:#}: {words}", summary.phase_name());
        if said != line {
            say(format_args!(
                "{:5.1}s  {line}",
                began.elapsed().as_secs_f64()
            ));
            said = line;
        }
        if summary.phase == Some(goal) {
            return Ok(());
        } else if began.elapsed() > timeout || obstacles.contains(&summary.reason.as_str()) {
            return Err(Error::Unmet(format!("{name} is not {goal:?}: {words}")));
        }
        pause(POLL).await;
    }
}
