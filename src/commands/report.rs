//! `elasti report`: what was reserved and what was saved in a period, and what is left to save.
//! Scripts read its fields: add to them, and change none.

mod figures;
mod fixes;
mod html;
mod leftovers;
mod spreadsheet;
mod table;

use super::{
    error::Error,
    history::{self, History, Query},
    namespaces,
    output::{Format, say},
    prices::Prices,
    session::{Home, Session},
};
use crate::connect::ClusterFlags;
use clap::{Args, ValueEnum};
use elasti_crds::{
    Day,
    record::{self, Usage},
};
use figures::{Measure, Row};
use k8s_openapi::{api::core::v1::Namespace, jiff::Timestamp};
use kube::ResourceExt;
use leftovers::{Leftover, Survey};
use serde::Serialize;
use std::collections::BTreeMap;

const DEFAULT_DAYS: i64 = 30;
/// The value of `--by` that is no label.
const NAMESPACE: &str = "namespace";
/// The row for the namespaces that lack the label.
const UNLABELLED: &str = "(none)";

#[derive(Args)]
pub struct Flags {
    /// In every namespace, as without --namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The first UTC day, such as 2026-03-01, or the day this long ago, such as 7d [default: 30 days up to the last]
    #[arg(long, value_parser = history::day)]
    since: Option<Day>,
    /// The last UTC day [default: today]
    #[arg(long, value_parser = history::day)]
    until: Option<Day>,
    /// A label of the namespaces to add up by, such as team
    #[arg(long, value_name = "LABEL", default_value = NAMESPACE)]
    by: String,
    #[command(flatten)]
    prices: Prices,
    #[command(flatten)]
    home: Home,
    /// A format for scripts, for spreadsheets, or for a browser
    #[arg(short, long, ignore_case = true)]
    output: Option<Output>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Json,
    Yaml,
    Csv,
    Html,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    /// The first and the last day.
    since: String,
    until: String,
    /// What `items` are added up by.
    by: String,
    /// What each share is a share of, and what the rows are ranked by.
    measure: Measure,
    total: Row,
    /// The one that would have reserved most without Elasti comes first.
    items: Vec<Row>,
    days: Vec<Row>,
    /// These two are as of now, with the largest first.
    not_enrolled: Vec<Leftover>,
    seldom_asleep: Vec<Leftover>,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let now = Timestamp::now();
    let last = flags.until.unwrap_or(Day::of(now)).min(Day::of(now));
    let first = flags
        .since
        .unwrap_or(last.plus(1 - DEFAULT_DAYS))
        .max(record::first_day(now));
    if last < first {
        return Err(Error::Failed(format!(
            "there are no days from {first} to {last}; give a period within the last {} days",
            record::KEPT_DAYS
        )));
    }

    let mut all_namespaces = flags.all_namespaces || cluster.namespace.is_none();
    let services = match session.list_elasti_services(all_namespaces).await {
        Err(error) if all_namespaces && !flags.all_namespaces => {
            let services = session.list_elasti_services(false).await?;
            eprintln!(
                "warning: this is of namespace {} alone: {error}",
                session.namespace
            );
            all_namespaces = false;
            services
        }
        listed => listed?,
    };
    let query = Query {
        all_namespaces,
        days: first..=last,
        elasti_namespace: &flags.home.elasti_namespace,
        now,
    };
    let history = query.read(&session, &services).await?;
    let namespaces = match namespaces::readable(&session, all_namespaces).await {
        // The record outlives a namespace.
        Err(_) if !history.is_empty() => Vec::new(),
        found => found?,
    };
    let survey = Survey {
        session: &session,
        query: &query,
        services: &services,
        groups: &session.list_groups(all_namespaces).await?,
        namespaces: &namespaces,
        prices: flags.prices,
    };

    let mut total = Usage::default();
    let mut days = BTreeMap::from_iter(first.through(last).map(|day| (day, Usage::default())));
    for ((_, day), counted) in &history {
        total += counted.usage;
        *days.entry(*day).or_default() += counted.usage;
    }
    let measure = Measure::choose(total, flags.prices);
    let row = |name: String, usage| Row::new(name, usage, flags.prices, measure);
    let by = flags.by.trim();
    let mut items = Vec::from_iter(
        add_up(&history, by, &namespaces)
            .into_iter()
            .map(|(name, usage)| row(name.into(), usage)),
    );
    items.sort_by(|one, other| other.size(measure).total_cmp(&one.size(measure)));
    if matches!(&items[..], [only] if only.name == UNLABELLED) {
        eprintln!("warning: none of these namespaces has the label {by}; check --by");
    }

    let report = Report {
        since: first.to_string(),
        until: last.to_string(),
        by: by.into(),
        measure,
        total: row("Total".into(), total),
        items,
        days: days
            .into_iter()
            .map(|(day, usage)| row(day.to_string(), usage))
            .collect(),
        not_enrolled: survey.not_enrolled().await,
        seldom_asleep: survey.seldom_asleep(),
    };
    match flags.output {
        None => table::print(&report),
        Some(Output::Json) => Format::Json.print(&report),
        Some(Output::Yaml) => Format::Yaml.print(&report),
        Some(Output::Csv) => say(spreadsheet::render(&report).trim_end()),
        Some(Output::Html) => say(html::render(&report)),
    }
    Ok(())
}

/// A day counts for the value that its namespace's label had then or, if it had none, has now.
fn add_up<'a>(
    history: &'a History,
    by: &str,
    namespaces: &'a [Namespace],
) -> BTreeMap<&'a str, Usage> {
    let values = namespaces
        .iter()
        .filter_map(|namespace| Some((namespace.name_any(), namespace.labels().get(by)?)));
    let values_now = BTreeMap::from_iter(values);
    let mut sums = BTreeMap::<_, Usage>::new();
    for ((namespace, _), counted) in history {
        let name = match by.eq_ignore_ascii_case(NAMESPACE) {
            true => Some(namespace),
            false => counted
                .labels
                .get(by)
                .or(values_now.get(namespace).copied()),
        };
        *sums
            .entry(name.map_or(UNLABELLED, String::as_str))
            .or_default() += counted.usage;
    }
    sums
}
