//! `elasti status`.

use super::{Error, Format, Place, Session, call, plain, say, summary::Summary};
use clap::{Args, builder::styling::AnsiColor};
use elasti_crds::ElastiService;
use futures_util::{StreamExt, stream};
use kube::{
    Api, ResourceExt,
    api::ListParams,
    core::DeserializeGuard,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use std::{collections::HashMap, pin::pin, time::Duration};

const HEADINGS: [&str; 9] = [
    "NAMESPACE",
    "NAME",
    "PHASE",
    "SINCE",
    "REPLICAS",
    "NEXT SLEEP",
    "ASLEEP",
    "READY",
    "REASON",
];

#[derive(Args)]
pub struct Flags {
    /// One ElastiService [default: all]
    name: Option<String>,
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Go on, and print each change
    #[arg(short, long)]
    watch: bool,
    /// A format for scripts
    #[arg(short, long)]
    output: Option<Format>,
}

pub async fn run(place: &Place, flags: Flags) -> Result<(), Error> {
    let session = place.connect().await?;
    let api: Api<DeserializeGuard<ElastiService>> = match flags.all_namespaces {
        true => Api::all(session.client.clone()),
        false => Api::namespaced(session.client.clone(), &session.namespace),
    };
    let selector = flags
        .name
        .as_ref()
        .map(|name| format!("metadata.name={name}"));
    let params = ListParams {
        field_selector: selector.clone(),
        ..ListParams::default()
    };
    let listed = call("list ElastiServices", api.list(&params)).await?.items;
    let rows: Vec<Summary> = stream::iter(&listed)
        .map(|es| summarise(&session, es))
        .buffered(16)
        .collect()
        .await;
    if let Some(name) = flags
        .name
        .as_ref()
        .filter(|_| rows.is_empty() && !flags.watch)
    {
        session.elasti_service(name).await?;
    }
    let table = Table::new(&rows, flags.all_namespaces);
    let print = |row: &Summary| {
        flags
            .output
            .map_or_else(|| table.row(row), |format| format.print(row))
    };
    match flags.output {
        Some(format) if !flags.watch && flags.name.is_none() => {
            format.print(&json!({"items": rows}))
        }
        None if rows.is_empty() && !flags.watch => {
            eprintln!("No ElastiServices found. `elasti init SERVICE` writes one.")
        }
        format => {
            format
                .is_none()
                .then(|| table.line(HEADINGS.map(String::from), None));
            rows.iter().for_each(print);
        }
    }
    if !flags.watch {
        let unready = rows.iter().filter(|row| !row.ready).count();
        return if unready == 0 {
            Ok(())
        } else {
            Err(Error::Unmet(format!(
                "{unready} not ready; `elasti why NAME` gives the fix"
            )))
        };
    }
    let news = |row: &Summary| {
        (
            (row.namespace.clone(), row.name.clone()),
            (row.phase, row.replicas, row.ready, row.reason.clone()),
        )
    };
    let mut shown: HashMap<_, _> = rows.iter().map(news).collect();
    let mut changes = pin!(
        watcher(
            api,
            watcher::Config {
                field_selector: selector,
                ..watcher::Config::default()
            }
        )
        .applied_objects()
    );
    while let Some(change) = changes.next().await {
        match change {
            Ok(es) => {
                let row = summarise(&session, &es).await;
                let (key, state) = news(&row);
                (shown.insert(key, state.clone()) != Some(state)).then(|| print(&row));
            }
            Err(error) => {
                eprintln!("warning: {}; trying again", plain(&error.to_string()));
                tokio::time::sleep(Duration::from_secs(3)).await;
            }
        }
    }
    Ok(())
}

/// An object that cannot be decoded still gets its row.
async fn summarise(session: &Session, es: &DeserializeGuard<ElastiService>) -> Summary {
    match &es.0 {
        Ok(es) => Summary::read(session, es).await,
        Err(invalid) => {
            let blank = Summary::new(
                &ElastiService::new(&es.name_any(), Default::default()),
                None,
            );
            let (namespace, message) = (
                es.namespace().unwrap_or_default(),
                format!("it cannot be read: {}", invalid.error),
            );
            Summary {
                namespace,
                reason: "Unreadable".into(),
                problem: Some(message.clone()),
                message,
                ..blank
            }
        }
    }
}

struct Table {
    widths: [usize; HEADINGS.len()],
    first: usize,
}

impl Table {
    fn new(rows: &[Summary], namespaces: bool) -> Self {
        // Wide enough for any phase or time that a watch may bring.
        let mut widths = [9, 4, 9, 6, 8, 10, 6, 5, 0];
        rows.iter().for_each(|row| {
            widths
                .iter_mut()
                .zip(cells(row))
                .for_each(|(width, cell)| *width = cell.len().max(*width))
        });
        Self {
            widths,
            first: usize::from(!namespaces),
        }
    }

    fn row(&self, row: &Summary) {
        self.line(cells(row), Some(row));
    }

    fn line(&self, cells: [String; HEADINGS.len()], row: Option<&Summary>) {
        let cell = |(index, text): (usize, &String)| {
            let style = match (HEADINGS[index], row) {
                ("PHASE", Some(row)) => row.colour(),
                ("READY", Some(row)) if !row.ready => AnsiColor::Red.on_default(),
                _ => Default::default(),
            };
            format!("{style}{text:<width$}{style:#}", width = self.widths[index])
        };
        say(cells
            .iter()
            .enumerate()
            .skip(self.first)
            .map(cell)
            .collect::<Vec<_>>()
            .join("  ")
            .trim_end());
    }
}

fn cells(row: &Summary) -> [String; HEADINGS.len()] {
    [
        Some(row.namespace.clone()),
        Some(row.name.clone()),
        Some(row.phase_name()),
        row.age(),
        row.replicas.map(|replicas| replicas.to_string()),
        row.sleeps_in(),
        row.asleep_share
            .map(|share| format!("{:.0}%", share * 100.0)),
        Some(if row.ready { "True" } else { "False" }.into()),
        Some(plain(&row.reason)),
    ]
    .map(|cell| cell.unwrap_or_else(|| "-".into()))
}
