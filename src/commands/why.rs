//! `elasti why`: the chain of reasons behind a phase.

pub(crate) mod callers;
pub(crate) mod wake_advice;

use super::{
    error::Error,
    output::{Format, plain, say},
    session::Session,
    subject::{Names, Subject, members_of},
    summary::Summary,
};
use crate::connect::ClusterFlags;
use clap::{Args, builder::styling::AnsiColor};
use elasti_actors::{NextPeriod, next_awake_hours, next_period};
use elasti_core::{Reason, TriggerMessage, triggers::UNREAD};
use elasti_crds::{
    CallerStatus, ElastiGroup, ElastiService, GROUP, LastWake, Phase, TriggerStatus, TriggerType,
    conditions, duration,
};
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

/// How many subjects are read at a time.
const CONCURRENT_READS: usize = 16;

#[derive(Args)]
#[command(mut_arg("names", |names| names.required_unless_present("all_namespaces")))]
pub struct Flags {
    #[command(flatten)]
    names: Names,
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// A format for scripts
    #[arg(short, long)]
    output: Option<Format>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    #[serde(flatten)]
    summary: Summary,
    /// Why its group only lets it doze.
    #[serde(skip_serializing_if = "Option::is_none")]
    left_out: Option<String>,
    /// The status is for an earlier spec.
    outdated: bool,
    cooldown_seconds: u64,
    /// The `enabledPeriod` that is going on, or else the next one.
    period: Option<NextPeriod>,
    /// The same for `awakeHours`.
    #[serde(skip_serializing_if = "Option::is_none")]
    awake_hours: Option<NextPeriod>,
    /// The connections that still run through the resolvers, although it is up.
    resolver_connections: u32,
    triggers: Vec<Trigger>,
    /// Those that the `connections` trigger has seen.
    callers: Vec<CallerStatus>,
    warning: Option<String>,
    last_wake: Option<LastWake>,
    /// What to add to the spec, if that caller keeps ending its sleep.
    suggested_spec: Option<Value>,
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
    let subjects = match flags.all_namespaces {
        true => flags.names.resolve_everywhere(&session).await?,
        false => flags.names.resolve(&session).await?,
    };
    let explanations = stream::iter(&subjects).map(async |subject| {
        let session = session.within(&subject.namespace());
        match subject {
            Subject::Service(object) => Ok(Explanation {
                left_out: left_out(&session, object).await,
                ..explain(object, Summary::read(&session, object).await)
            }),
            Subject::Group(group) => explain_group(&session, group).await,
        }
    });
    let explanations: Vec<_> = explanations
        .buffered(CONCURRENT_READS)
        .try_collect()
        .await?;
    match flags.output {
        Some(format) if flags.names.is_single() && !flags.all_namespaces => {
            format.print(&explanations[0])
        }
        Some(format) => format.print(&json!({"items": explanations})),
        None => explanations.iter().for_each(print),
    }

    let unready = explanations
        .iter()
        .filter(|explanation| !explanation.summary.ready);
    let unready: Vec<_> = unready
        .map(|explanation| format!("{} is not ready", explanation.summary.name))
        .collect();
    match unready.is_empty() {
        true => Ok(()),
        false => Err(Error::Unmet(unready.join(", "))),
    }
}

/// Why the group that has written an ElastiService leaves its workload out, if the user may read that.
async fn left_out(session: &Session, object: &ElastiService) -> Option<String> {
    let name = format!("group/{}", object.labels().get(GROUP)?);
    let Ok(Subject::Group(group)) = Subject::find(session, &name).await else {
        return None;
    };
    let mut members = members_of(&group).iter();
    members
        .find(|member| member.elasti_service == object.metadata.name)?
        .left_out
        .clone()
}

/// A group's triggers are those of the entrance that is busy, or else of its first. Its last wake is
/// the latest that did not just follow another member's.
async fn explain_group(session: &Session, group: &ElastiGroup) -> Result<Explanation, Error> {
    let mut members = Vec::new();
    for name in members_of(group)
        .iter()
        .filter(|member| member.left_out.is_none())
        .flat_map(|member| &member.elasti_service)
    {
        match session.elasti_service(name).await {
            Ok(object) => members.push(explain(&object, Summary::read(session, &object).await)),
            Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    let summaries: Vec<_> = members.iter().map(|member| &member.summary).collect();
    let summary = Summary::of_group(group, &summaries);
    let follows = |wake: &LastWake| {
        [Reason::Needed, Reason::PeerCall]
            .iter()
            .any(|reason| reason.name() == wake.cause)
    };
    let wakes = members
        .iter()
        .filter_map(|member| Some((member.last_wake.clone()?, member.suggested_spec.clone())));
    let (last_wake, suggested_spec) = wakes
        .filter(|(wake, _)| !follows(wake))
        .max_by_key(|(wake, _)| wake.time.0)
        .unzip();
    let suggested_spec = suggested_spec.flatten();
    let warning = members.iter().find_map(|member| {
        Some(format!(
            "{}: {}",
            member.summary.name,
            member.warning.as_ref()?
        ))
    });
    let resolver_connections = members
        .iter()
        .map(|member| member.resolver_connections)
        .sum();

    let with_triggers = members
        .into_iter()
        .min_by_key(|member| !member.summary.is_busy());
    let observed = group
        .status
        .as_ref()
        .and_then(|status| status.observed_generation);
    Ok(Explanation {
        summary,
        outdated: observed.is_some_and(|seen| Some(seen) != group.metadata.generation),
        suggested_spec,
        last_wake,
        warning,
        resolver_connections,
        ..with_triggers.unwrap_or_default()
    })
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
        left_out: None,
        outdated,
        cooldown_seconds: object.spec.cooldown().unwrap_or_default().as_secs(),
        period: object.spec.enabled_period.as_deref().and_then(next_period),
        awake_hours: next_awake_hours(&object.spec.awake_hours),
        resolver_connections: status.resolver_connections.unwrap_or(0),
        triggers: triggers
            .map(|(index, spec)| describe(spec, readings.get(index)))
            .collect(),
        callers: status.callers.clone(),
        warning: status
            .condition(conditions::WARNING)
            .map(|warning| warning.message.clone()),
        suggested_spec: wake_advice::rule_for(object),
        last_wake: status.last_wake.as_deref().cloned(),
    }
}

fn describe(spec: &elasti_crds::Trigger, reading: Option<&TriggerStatus>) -> Trigger {
    let mut settings = spec.metadata.as_object().into_iter().flatten();
    let query = settings.find(|(name, _)| name.eq_ignore_ascii_case("query"));
    Trigger {
        type_: spec.type_,
        query: query.and_then(|(_, query)| query.as_str()).map(Into::into),
        verdict: reading
            .filter(|reading| reading.message != UNREAD)
            .map_or("Unknown", |reading| &reading.verdict)
            .into(),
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
    let kind = if summary.members.is_some() {
        "The group "
    } else {
        ""
    };
    say(format_args!(
        "{kind}{namespace}/{name} is {colour}{phase}{colour:#}{age}."
    ));

    // A trigger's part of the message is shown under the trigger.
    let mut cause = summary.message.clone();
    for (
        index,
        Trigger {
            reason, message, ..
        },
    ) in explanation.triggers.iter().enumerate()
    {
        let part = TriggerMessage {
            index,
            reason,
            message,
        };
        cause = cause.replace(&format!("; {part}"), "");
    }
    say(format_args!("Because: {}", plain(&cause)));
    if let Some(why) = &explanation.left_out {
        say(format_args!(
            "Its group leaves it out of the sleep: {}",
            plain(why)
        ));
    }
    for (number, trigger) in (1..).zip(&explanation.triggers) {
        let type_ = trigger.type_.name();
        say(format_args!(
            "  Trigger {number} ({type_}) is {}",
            plain(&trigger.verdict)
        ));
        if let Some(query) = &trigger.query {
            say(format_args!("    query:   {}", plain(query)));
        }
        say(format_args!("    reading: {}", plain(&trigger.message)));
    }

    for line in callers::describe(&explanation.callers, Timestamp::now()) {
        say(format_args!("{line}"));
    }

    for member in summary.members.iter().flatten() {
        let state = match (&member.left_out, member.phase) {
            (Some(why), Some(Phase::Dozing)) => {
                format!("is Dozing, and is left out of the sleep: {why}")
            }
            (Some(why), _) => format!("is left out: {why}"),
            (None, Some(phase)) if member.entrance => format!("is {phase:?}, and is an entrance"),
            (None, Some(phase)) => format!("is {phase:?}"),
            (None, None) => "is a member".into(),
        };
        say(format_args!(
            "  {}",
            plain(&format!("{} {} {state}", member.kind, member.name))
        ));
    }
    if let Some(wake) = &explanation.last_wake {
        print_wake(wake, explanation.suggested_spec.as_ref());
    }
    if let Some(NextPeriod { start, end }) = &explanation.period {
        say(format_args!("It may sleep from {start} to {end}"));
    }
    if let Some(NextPeriod { start, end }) = &explanation.awake_hours {
        say(format_args!("It is kept awake from {start} to {end}"));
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

fn print_wake(wake: &LastWake, suggested_spec: Option<&Value>) {
    let age = duration::brief(Timestamp::now().duration_since(wake.time.0).as_secs());
    let cause = match wake.caller() {
        Some(caller) => format!("by {caller}"),
        None => format!("for the reason {}", wake.cause),
    };
    let took = wake.seconds.map(|seconds| format!("; it took {seconds} s"));
    say(format_args!(
        "Last woken {age} ago, {}{}",
        plain(&cause),
        took.unwrap_or_default()
    ));

    if let (Some(spec), Some(count)) = (suggested_spec, wake.early_wakes) {
        say(format_args!(
            "That caller has ended {count} sleeps in a row early. With this in the spec it would not:"
        ));
        for line in serde_saphyr::to_string(spec).unwrap_or_default().lines() {
            say(format_args!("  {}", line.replace(char::is_control, " ")));
        }
    }
}

fn say_labelled(colour: AnsiColor, label: &str, text: &str) {
    let style = colour.on_default();
    say(format_args!("{style}{label}{style:#} {}", plain(text)));
}
