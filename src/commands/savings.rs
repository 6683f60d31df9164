//! `elasti savings`: the requests that sleeping and dozing have saved, by namespace. Scripts read the fields of a
//! row: add to them, and change none.

use super::{
    columns::{self, Cell},
    error::Error,
    history::{self, Query},
    namespaces,
    output::{Format, say},
    prices::{Hours, Prices},
    session::{Home, Session},
};
use crate::connect::ClusterFlags;
use clap::{Args, ValueEnum};
use elasti_crds::{Day, record, savings::Resources};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;

#[derive(Args)]
pub struct Flags {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// From the start of this UTC day, such as 2026-03-01, or of the day this long ago, such as 7d [default: 400d]
    #[arg(long, value_parser = history::day)]
    since: Option<Day>,
    #[command(flatten)]
    prices: Prices,
    #[command(flatten)]
    home: Home,
    /// A format for scripts and spreadsheets
    #[arg(short, long, ignore_case = true)]
    output: Option<Output>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Json,
    Yaml,
    Csv,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    /// The row is what a dry run would have saved.
    dry_run: bool,
    #[serde(flatten)]
    hours: Hours,
}

/// Resource-seconds, by whether they are a dry run's and by namespace.
type Totals = BTreeMap<(bool, String), Resources>;

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let totals = add_up(&session, &flags).await?;
    if totals.is_empty() && !flags.all_namespaces {
        namespaces::own(&session).await?;
    }

    let row = |dry_run: bool, namespace: &str, total: Resources| Row {
        namespace: namespace.into(),
        dry_run,
        hours: flags.prices.hours(total),
    };
    let mut rows = Vec::from_iter(
        totals
            .iter()
            .map(|((dry_run, namespace), total)| row(*dry_run, namespace, *total)),
    );
    match flags.output {
        Some(Output::Json) => Format::Json.print(&json!({"items": rows})),
        Some(Output::Yaml) => Format::Yaml.print(&json!({"items": rows})),
        Some(Output::Csv) => print_csv(&rows),
        None if rows.is_empty() => eprintln!("Nothing has slept or dozed yet."),
        None => {
            let real = Vec::from_iter(totals.iter().filter(|((dry_run, _), _)| !dry_run));
            let sum = real.iter().fold(Resources::default(), |sum, (_, saved)| {
                sum.plus(**saved, 1.0)
            });
            if real.len() > 1 {
                rows.insert(real.len(), row(false, "Total", sum));
            }
            print_table(&rows);
        }
    }
    Ok(())
}

async fn add_up(session: &Session, flags: &Flags) -> Result<Totals, Error> {
    let services = session.list_elasti_services(flags.all_namespaces).await?;
    let now = Timestamp::now();
    let query = Query {
        all_namespaces: flags.all_namespaces,
        days: record::first_day(now).max(flags.since.unwrap_or_default())..=Day::of(now),
        elasti_namespace: &flags.home.elasti_namespace,
        now,
    };

    let mut totals = Totals::new();
    for ((namespace, _), day) in query.read(session, &services).await? {
        for (dry_run, saved) in [(false, day.usage.saved), (true, day.usage.dry_run)] {
            if !saved.is_zero() {
                let total = totals.entry((dry_run, namespace.clone())).or_default();
                *total = total.plus(saved, 1.0);
            }
        }
    }
    // What has slept gets a row even if it requests nothing.
    for (service, status) in services
        .iter()
        .filter_map(|service| Some((service, service.status.as_ref()?)))
    {
        let has_saved = status.savings.is_some() || status.doze_savings.is_some();
        for (dry_run, has_row) in [(false, has_saved), (true, status.dry_run.is_some())] {
            if has_row {
                totals
                    .entry((dry_run, service.namespace().unwrap_or_default()))
                    .or_default();
            }
        }
    }
    Ok(totals)
}

/// The only text is a namespace's name, which has no quote or comma and cannot begin as a formula does.
fn print_csv(rows: &[Row]) {
    say("namespace,dryRun,cpuCoreHours,memoryGibHours,gpuHours,cost");
    for Row {
        namespace,
        dry_run,
        hours,
    } in rows
    {
        let cost = hours.cost.map(|cost| cost.to_string()).unwrap_or_default();
        say(format_args!(
            "\"{namespace}\",{dry_run},{},{},{},{cost}",
            hours.cpu_core_hours, hours.memory_gib_hours, hours.gpu_hours
        ));
    }
}

fn print_table(rows: &[Row]) {
    let mut headings = vec!["NAMESPACE", "CORE-HOURS", "GIB-HOURS", "GPU-HOURS"];
    headings.extend(rows[0].hours.cost.map(|_| "COST"));
    let cells = |Row {
                     namespace,
                     dry_run,
                     hours,
                 }: &Row| {
        let name = Cell::text(format!(
            "{namespace}{}",
            if *dry_run { " (dry run)" } else { "" }
        ));
        let numbers = [
            hours.cpu_core_hours,
            hours.memory_gib_hours,
            hours.gpu_hours,
        ]
        .into_iter()
        .chain(hours.cost);
        Vec::from_iter(
            [name]
                .into_iter()
                .chain(numbers.map(|number| Cell::number(format!("{number:.2}")))),
        )
    };
    columns::print(&headings, rows.iter().map(cells).collect());
}
