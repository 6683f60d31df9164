//! `elasti savings`: the requests that sleeping and dozing have saved, by namespace. Scripts read the fields of a
//! row: add to them, and change none.

use super::{
    error::Error,
    output::{Format, say},
    session::{Session, call},
};
use crate::connect::ClusterFlags;
use clap::{Args, ValueEnum};
use elasti_crds::{
    ElastiService, duration,
    savings::{KEPT_DAYS, Resources},
};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::ListParams, core::DeserializeGuard};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;

const SECONDS_IN_HOUR: f64 = 3600.0;

#[derive(Args)]
pub struct Flags {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// From the start of this UTC day, such as 2026-03-01, or of the day this long ago, such as 7d [default: all time]
    #[arg(long, value_parser = start)]
    since: Option<Timestamp>,
    /// The price of a core for an hour, in any currency
    #[arg(long, value_name = "PRICE", value_parser = price)]
    cpu_price: Option<f64>,
    /// The price of a GiB of memory for an hour
    #[arg(long, value_name = "PRICE", value_parser = price)]
    memory_price: Option<f64>,
    /// The price of a GPU for an hour
    #[arg(long, value_name = "PRICE", value_parser = price)]
    gpu_price: Option<f64>,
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

fn start(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let date = format!("{text}T00:00:00Z")
        .parse()
        .ok()
        .filter(|_| text.contains('-'));
    let has_unit = text.ends_with(char::is_alphabetic);
    let ago = duration::parse_period(text).filter(|_| has_unit);
    let ago = ago.and_then(|period| Timestamp::now().checked_sub(period).ok());
    date.or(text.parse().ok())
        .or(ago)
        .ok_or("write a date as in 2026-03-01, or a time with its unit as in 7d or 12h")
}

fn price(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_matches([' ', '$', '€', '£']).parse().ok();
    number
        .filter(|price: &f64| price.is_finite() && *price >= 0.0)
        .ok_or("write a number with a decimal point and no comma, as in 0.04")
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    /// The row is what a dry run would have saved.
    dry_run: bool,
    cpu_core_hours: f64,
    memory_gib_hours: f64,
    gpu_hours: f64,
    /// What those would have cost, if any price is given.
    cost: Option<f64>,
}

impl Row {
    fn new(namespace: String, dry_run: bool, total: Resources, flags: &Flags) -> Self {
        let hours = [
            total.millicores as f64 / 1000.0,
            total.mebibytes as f64 / 1024.0,
            total.gpus as f64,
        ]
        .map(|seconds| seconds / SECONDS_IN_HOUR);
        let prices = [flags.cpu_price, flags.memory_price, flags.gpu_price];
        let costs = prices
            .iter()
            .zip(hours)
            .filter_map(|(price, hours)| Some((*price)? * hours));
        let round = |number: f64| (number * 1e4).round() / 1e4;
        let [cpu_core_hours, memory_gib_hours, gpu_hours] = hours.map(round);
        Self {
            namespace,
            dry_run,
            cpu_core_hours,
            memory_gib_hours,
            gpu_hours,
            cost: costs.reduce(|sum, cost| sum + cost).map(round),
        }
    }
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let api = session.api::<DeserializeGuard<ElastiService>>(flags.all_namespaces);
    let listed = call("list ElastiServices", api.list(&ListParams::default())).await?;

    let now = Timestamp::now();
    let mut totals = BTreeMap::<_, Resources>::new();
    for object in listed.into_iter().filter_map(|listed| listed.0.ok()) {
        let namespace = object.namespace().unwrap_or_default();
        let status = object.status.unwrap_or_default();
        let kinds = [
            (false, status.savings),
            (false, status.doze_savings),
            (true, status.dry_run),
            (true, status.dry_run_doze),
        ];
        for (dry_run, savings) in kinds {
            let Some(savings) = savings else { continue };
            let saved = savings.total(flags.since, now).ok_or_else(|| {
                Error::Failed(format!(
                    "only the last {KEPT_DAYS} days are kept day by day; give a later --since, or none for all time"
                ))
            })?;
            let total = totals.entry((dry_run, namespace.clone())).or_default();
            *total = total.plus(saved, 1.0);
        }
    }

    let row = |((dry_run, namespace), total)| Row::new(namespace, dry_run, total, &flags);
    let rows: Vec<_> = totals.clone().into_iter().map(row).collect();
    match flags.output {
        Some(Output::Json) => Format::Json.print(&json!({"items": rows})),
        Some(Output::Yaml) => Format::Yaml.print(&json!({"items": rows})),
        Some(Output::Csv) => print_csv(&rows),
        None if rows.is_empty() => eprintln!("Nothing has slept or dozed yet."),
        None => {
            let real: Vec<_> = totals.iter().filter(|((dry_run, _), _)| !dry_run).collect();
            let sum = real.iter().fold(Resources::default(), |sum, (_, saved)| {
                sum.plus(**saved, 1.0)
            });
            let sum = (real.len() > 1).then(|| Row::new("Total".into(), false, sum, &flags));
            let (dry, real): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.dry_run);
            print_table(&Vec::from_iter(real.into_iter().chain(sum).chain(dry)));
        }
    }
    Ok(())
}

/// The only text is a namespace's name, which has no quote or comma and cannot begin as a formula does.
fn print_csv(rows: &[Row]) {
    say("namespace,dryRun,cpuCoreHours,memoryGibHours,gpuHours,cost");
    for row in rows {
        let cost = row.cost.map(|cost| cost.to_string()).unwrap_or_default();
        say(format_args!(
            "\"{}\",{},{},{},{},{cost}",
            row.namespace, row.dry_run, row.cpu_core_hours, row.memory_gib_hours, row.gpu_hours
        ));
    }
}

fn print_table(rows: &[Row]) {
    let label = |row: &Row| match row.dry_run {
        true => format!("{} (dry run)", row.namespace),
        false => row.namespace.clone(),
    };
    let width = rows
        .iter()
        .map(|row| label(row).len())
        .fold("NAMESPACE".len(), usize::max);
    let line = |label: &str, cells: [String; 4]| {
        let cells = cells.map(|cell| format!("{cell:>12}")).concat();
        say(format!("{label:<width$}{cells}").trim_end());
    };
    let cost = if rows.iter().any(|row| row.cost.is_some()) {
        "COST"
    } else {
        ""
    };
    line(
        "NAMESPACE",
        ["CORE-HOURS", "GIB-HOURS", "GPU-HOURS", cost].map(String::from),
    );
    for row in rows {
        let numbers = [
            Some(row.cpu_core_hours),
            Some(row.memory_gib_hours),
            Some(row.gpu_hours),
            row.cost,
        ];
        line(
            &label(row),
            numbers.map(|value| {
                value
                    .map(|number| format!("{number:.2}"))
                    .unwrap_or_default()
            }),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_or_a_price_is_read_as_people_type_it_unless_it_is_ambiguous() {
        for text in ["2026-03-01", " 2026-03-01T00:00:00Z"] {
            assert_eq!(start(text).unwrap().to_string(), "2026-03-01T00:00:00Z");
        }
        let hours_ago = |text| {
            Timestamp::now()
                .duration_since(start(text).unwrap())
                .as_hours()
        };
        assert!((167..=168).contains(&hours_ago("7D")));
        for text in ["7", "20260301", "03/01/2026", "1M"] {
            assert!(start(text).is_err(), "{text}");
        }
        assert_eq!(["$0.04", "0.04 €", ".04"].map(price), [Ok(0.04); 3]);
        assert!(["0,04", "-1", "NaN"].map(price).iter().all(Result::is_err));
    }
}
