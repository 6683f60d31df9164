//! `elasti why`: the chain of reasons behind a phase.

use super::{
    Error, Format, Place, plain, say,
    summary::{Summary, condition},
};
use clap::{Args, builder::styling::AnsiColor};
use elasti_crds::{ElastiService, TriggerType, duration};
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

pub async fn run(place: &Place, flags: Flags) -> Result<(), Error> {
    let session = place.connect().await?;
    let es = session.elasti_service(&flags.name).await?;
    let explanation = explain(&es, Summary::read(&session, &es).await);
    flags
        .output
        .map_or_else(|| print(&explanation), |format| format.print(&explanation));
    if explanation.summary.ready {
        Ok(())
    } else {
        Err(Error::Unmet(format!("{} is not ready", flags.name)))
    }
}

fn explain(es: &ElastiService, summary: Summary) -> Explanation {
    let status = es.status.clone().unwrap_or_default();
    let outdated = status
        .observed_generation
        .is_some_and(|seen| Some(seen) != es.metadata.generation);
    let trigger = |(index, trigger): (usize, &elasti_crds::Trigger)| {
        let query = trigger
            .metadata
            .as_object()
            .into_iter()
            .flatten()
            .find(|(key, _)| key.eq_ignore_ascii_case("query"));
        let read = status
            .triggers
            .get(index)
            .filter(|_| !outdated)
            .map(|it| [&*it.verdict, &it.reason, &it.message]);
        let [verdict, reason, message] = read
            .unwrap_or(["Unknown", "Unread", "it has not been read yet"])
            .map(String::from);
        Trigger {
            type_: trigger.type_,
            query: query.and_then(|(_, query)| query.as_str()).map(Into::into),
            verdict,
            reason,
            message,
        }
    };
    Explanation {
        summary,
        outdated,
        cooldown_seconds: es.spec.cooldown().as_secs(),
        triggers: es.spec.triggers.iter().enumerate().map(trigger).collect(),
        warning: condition(es, "Warning").map(|warning| warning.message.clone()),
    }
}

fn print(explanation: &Explanation) {
    let (summary, red, yellow) = (
        &explanation.summary,
        AnsiColor::Red.on_default(),
        AnsiColor::Yellow.on_default(),
    );
    let (colour, age) = (
        summary.colour(),
        summary
            .age()
            .map(|age| format!(", since {age} ago"))
            .unwrap_or_default(),
    );
    say(format_args!(
        "{}/{} is {colour}{}{colour:#}{age}.",
        summary.namespace,
        summary.name,
        summary.phase_name()
    ));
    // A trigger's part of the message is shown under the trigger.
    say(format_args!(
        "Because: {}",
        plain(
            summary
                .message
                .split("; spec.triggers")
                .next()
                .unwrap_or_default()
        )
    ));
    for (index, trigger) in explanation.triggers.iter().enumerate() {
        let type_ = format!("{:?}", trigger.type_).to_lowercase();
        say(format_args!(
            "  Trigger {} ({type_}) is {}",
            index + 1,
            plain(&trigger.verdict)
        ));
        trigger
            .query
            .iter()
            .for_each(|query| say(format_args!("    query:   {}", plain(query))));
        say(format_args!("    reading: {}", plain(&trigger.message)));
    }
    if let Some(when) = summary.sleeps_in() {
        say(format_args!(
            "Next sleep: {when}, if it stays idle (the cooldown is {})",
            duration::brief(explanation.cooldown_seconds as i64)
        ));
    }
    summary
        .problem
        .iter()
        .for_each(|problem| say(format_args!("{red}To fix:{red:#} {}", plain(problem))));
    explanation.warning.iter().for_each(|warning| {
        say(format_args!(
            "{yellow}Warning:{yellow:#} {}",
            plain(warning)
        ))
    });
    if explanation.outdated {
        say(format_args!(
            "{yellow}Warning:{yellow:#} the spec has changed since; if this lasts, check that the operator is running"
        ));
    }
}
