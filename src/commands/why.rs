//! `elasti why`: the chain of reasons behind a phase.

use super::{
    error::Error,
    output::{Format, plain, say},
    session::Session,
    summary::Summary,
};
use crate::connect::ClusterFlags;
use clap::{Args, builder::styling::AnsiColor};
use elasti_actors::{NextPeriod, next_period};
use elasti_crds::{ElastiService, TriggerStatus, TriggerType, conditions, duration};
use serde::Serialize;

#[derive(Args)]
pub struct Flags {
    /// The ElastiService
    name: String,
    /// A format for scripts
    #[arg(short, long)]
    output: Option<Format>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    #[serde(flatten)]
    summary: Summary,
    /// The status is for an earlier spec.
    outdated: bool,
    cooldown_seconds: u64,
    /// The `enabledPeriod` that is going on, or else the next one.
    period: Option<NextPeriod>,
    /// The connections that still run through the resolvers, although it is up.
    resolver_connections: u32,
    triggers: Vec<Trigger>,
    warning: Option<String>,
}

/// Of a trigger's settings only the query is shown, since the others may hold credentials.
#[derive(Serialize)]
struct Trigger {
    #[serde(rename = "type")]
    type_: TriggerType,
    query: Option<String>,
    verdict: String,
    reason: String,
    message: String,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let object = session.elasti_service(&flags.name).await?;
    let explanation = explain(&object, Summary::read(&session, &object).await);
    match flags.output {
        Some(format) => format.print(&explanation),
        None => print(&explanation),
    }

    if !explanation.summary.ready {
        return Err(Error::Unmet(format!("{} is not ready", flags.name)));
    }
    Ok(())
}

fn explain(object: &ElastiService, summary: Summary) -> Explanation {
    let status = object.status.clone().unwrap_or_default();
    let outdated = status
        .observed_generation
        .is_some_and(|seen| Some(seen) != object.metadata.generation);
    let readings: &[TriggerStatus] = if outdated { &[] } else { &status.triggers };
    let triggers = object.spec.triggers.iter().enumerate();
    Explanation {
        summary,
        outdated,
        cooldown_seconds: object.spec.cooldown().unwrap_or_default().as_secs(),
        period: object.spec.enabled_period.as_ref().and_then(next_period),
        resolver_connections: status.resolver_connections.unwrap_or(0),
        triggers: triggers
            .map(|(index, spec)| describe(spec, readings.get(index)))
            .collect(),
        warning: status
            .condition(conditions::WARNING)
            .map(|warning| warning.message.clone()),
    }
}

fn describe(spec: &elasti_crds::Trigger, reading: Option<&TriggerStatus>) -> Trigger {
    let mut settings = spec.metadata.as_object().into_iter().flatten();
    let query = settings.find(|(name, _)| name.eq_ignore_ascii_case("query"));
    Trigger {
        type_: spec.type_,
        query: query.and_then(|(_, query)| query.as_str()).map(Into::into),
        verdict: reading.map_or("Unknown", |reading| &reading.verdict).into(),
        reason: reading.map_or("Unread", |reading| &reading.reason).into(),
        message: reading
            .map_or("it has not been read yet", |reading| &reading.message)
            .into(),
    }
}

fn print(explanation: &Explanation) {
    let summary = &explanation.summary;
    let (namespace, name) = (&summary.namespace, &summary.name);
    let (colour, phase) = (summary.colour(), summary.phase_name());
    let age = summary
        .age()
        .map(|age| format!(", since {age} ago"))
        .unwrap_or_default();
    say(format_args!(
        "{namespace}/{name} is {colour}{phase}{colour:#}{age}."
    ));

    // A trigger's part of the message is shown under the trigger.
    let cause = summary
        .message
        .split("; spec.triggers")
        .next()
        .unwrap_or_default();
    say(format_args!("Because: {}", plain(cause)));
    for (number, trigger) in (1..).zip(&explanation.triggers) {
        let type_ = format!("{:?}", trigger.type_).to_lowercase();
        say(format_args!(
            "  Trigger {number} ({type_}) is {}",
            plain(&trigger.verdict)
        ));
        if let Some(query) = &trigger.query {
            say(format_args!("    query:   {}", plain(query)));
        }
        say(format_args!("    reading: {}", plain(&trigger.message)));
    }

    if let Some(NextPeriod { start, end }) = &explanation.period {
        say(format_args!("It may sleep from {start} to {end}"));
    }
    if let count @ 1.. = explanation.resolver_connections {
        say(format_args!(
            "Connections through the resolvers: {count}, which a resolver's restart would end"
        ));
    }
    if let Some(when) = summary.sleeps_in() {
        let cooldown = duration::brief(explanation.cooldown_seconds as i64);
        say(format_args!(
            "Next sleep: {when}, if it stays idle (the cooldown is {cooldown})"
        ));
    }
    if let Some(problem) = &summary.problem {
        say_labelled(AnsiColor::Red, "To fix:", problem);
    }
    if let Some(warning) = &explanation.warning {
        say_labelled(AnsiColor::Yellow, "Warning:", warning);
    }
    if explanation.outdated {
        let advice =
            "the spec has changed since; if this lasts, check that the operator is running";
        say_labelled(AnsiColor::Yellow, "Warning:", advice);
    }
}

fn say_labelled(colour: AnsiColor, label: &str, text: &str) {
    let style = colour.on_default();
    say(format_args!("{style}{label}{style:#} {}", plain(text)));
}
