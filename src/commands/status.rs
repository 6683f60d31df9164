//! `elasti status`: one row for each ElastiService.

use super::{
    error::Error,
    output::{Format, plain},
    session::{Session, call},
    summary::Summary,
    table::Table,
};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_crds::{ElastiService, Phase};
use futures_util::{StreamExt, stream};
use kube::{
    Api, ResourceExt,
    api::ListParams,
    core::DeserializeGuard,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use std::{collections::HashMap, pin::pin, time::Duration};

/// How many workloads' scales are read at a time.
const CONCURRENT_READS: usize = 16;

/// An ElastiService, or why it cannot be decoded.
type Listed = DeserializeGuard<ElastiService>;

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

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let api: Api<Listed> = if flags.all_namespaces {
        Api::all(session.client.clone())
    } else {
        Api::namespaced(session.client.clone(), &session.namespace)
    };
    let field_selector = flags
        .name
        .as_ref()
        .map(|name| format!("metadata.name={name}"));
    let params = ListParams {
        field_selector: field_selector.clone(),
        ..ListParams::default()
    };

    let listed = call("list ElastiServices", api.list(&params)).await?.items;
    let rows = stream::iter(&listed).map(|object| summarise(&session, object));
    let rows: Vec<Summary> = rows.buffered(CONCURRENT_READS).collect().await;
    let found_nothing = rows.is_empty() && !flags.watch;
    if let (Some(name), true) = (&flags.name, found_nothing) {
        // This fails, with the usual message and exit code.
        session.elasti_service(name).await?;
    }

    let mut table = Table::fitting(&rows);
    if !flags.all_namespaces {
        table.hide_namespaces();
    }
    let print = |row: &Summary| match flags.output {
        Some(format) => format.print(row),
        None => table.print_row(row),
    };
    match flags.output {
        Some(format) if !flags.watch && flags.name.is_none() => {
            format.print(&json!({"items": rows}))
        }
        Some(_) => rows.iter().for_each(print),
        None if found_nothing => {
            eprintln!("No ElastiServices found. `elasti init SERVICE` writes one.")
        }
        None => {
            table.print_headings();
            rows.iter().for_each(print);
        }
    }

    if flags.watch {
        let config = watcher::Config {
            field_selector,
            ..watcher::Config::default()
        };
        follow(&session, api, config, &rows, print).await;
        return Ok(());
    }
    match rows.iter().filter(|row| !row.ready).count() {
        0 => Ok(()),
        unready => Err(Error::Unmet(format!(
            "{unready} not ready; `elasti why NAME` gives the fix"
        ))),
    }
}

/// The part of a row whose change is worth a new line. The rest changes with time alone.
#[derive(Clone, PartialEq)]
struct Headline {
    phase: Option<Phase>,
    replicas: Option<i32>,
    ready: bool,
    reason: String,
}

impl Headline {
    fn of(row: &Summary) -> Self {
        Self {
            phase: row.phase,
            replicas: row.replicas,
            ready: row.ready,
            reason: row.reason.clone(),
        }
    }
}

/// Prints each row that differs from the one last printed for its ElastiService.
async fn follow(
    session: &Session,
    api: Api<Listed>,
    config: watcher::Config,
    printed: &[Summary],
    print: impl Fn(&Summary),
) {
    let key = |row: &Summary| format!("{}/{}", row.namespace, row.name);
    let mut latest: HashMap<_, _> = printed
        .iter()
        .map(|row| (key(row), Headline::of(row)))
        .collect();

    let mut changes = pin!(watcher(api, config).applied_objects());
    while let Some(change) = changes.next().await {
        match change {
            Ok(object) => {
                let row = summarise(session, &object).await;
                if latest.insert(key(&row), Headline::of(&row)) != Some(Headline::of(&row)) {
                    print(&row);
                }
            }
            Err(error) => {
                eprintln!("warning: {}; trying again", plain(&error.to_string()));
                tokio::time::sleep(Duration::from_secs(3)).await;
            }
        }
    }
}

/// An object that cannot be decoded still gets its row.
async fn summarise(session: &Session, listed: &Listed) -> Summary {
    match &listed.0 {
        Ok(object) => Summary::read(session, object).await,
        Err(invalid) => {
            let blank = ElastiService::new(&listed.name_any(), Default::default());
            let message = format!("it cannot be read: {}", invalid.error);
            Summary {
                namespace: listed.namespace().unwrap_or_default(),
                reason: "Unreadable".into(),
                problem: Some(message.clone()),
                message,
                ..Summary::new(&blank, None)
            }
        }
    }
}
