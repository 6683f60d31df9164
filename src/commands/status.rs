//! `elasti status`: one row for each group and each ElastiService.

pub(crate) mod table;

use super::{
    error::Error,
    output::{Format, plain},
    session::{Session, call},
    subject::{Reference, Subject, members_of},
    summary::Summary,
};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_crds::{ElastiGroup, ElastiService, GROUP, Phase};
use futures_util::{StreamExt, stream};
use kube::{
    Api, ResourceExt,
    api::ListParams,
    core::DeserializeGuard,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use std::{collections::HashMap, pin::pin, time::Duration};
use table::{Row, Table};

/// How many workloads' scales are read at a time.
const CONCURRENT_READS: usize = 16;

/// An ElastiService, or why it cannot be decoded.
type Listed = DeserializeGuard<ElastiService>;

#[derive(Args)]
pub struct Flags {
    /// ElastiServices, groups or their members [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Every group and ElastiService, as with no name
    #[arg(long, conflicts_with = "names")]
    all: bool,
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

/// The groups and the ElastiServices that the command line names.
struct Selection {
    groups: Vec<ElastiGroup>,
    /// The names of the ElastiServices. There are none if all are meant.
    services: Option<Vec<String>>,
}

impl Selection {
    async fn of(session: &Session, flags: &Flags) -> Result<Self, Error> {
        let mut groups = session.list_groups(flags.all_namespaces).await?;
        if flags.names.is_empty() {
            return Ok(Self {
                groups,
                services: None,
            });
        }
        let (mut services, mut group_names) = (Vec::new(), Vec::new());
        for text in &flags.names {
            let reference = Reference::parse(text)?;
            let members = groups.iter().flat_map(members_of);
            let members = members.filter(|member| member.name == *text);
            services.extend(members.filter_map(|member| member.elasti_service.clone()));
            services.extend(reference.service().map(String::from));
            group_names.extend(reference.group());
        }
        groups.retain(|group| group_names.contains(&group.name_any().as_str()));
        Ok(Self {
            groups,
            services: Some(services),
        })
    }

    /// With one name and no group, the right to list that one ElastiService is enough.
    fn field_selector(&self) -> Option<String> {
        match (self.services.as_deref()?, self.groups.is_empty()) {
            ([name], true) => Some(format!("metadata.name={name}")),
            _ => None,
        }
    }

    fn includes(&self, object: &Listed) -> bool {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let is_in = |group: &ElastiGroup| {
            let is_made_by = object.labels().get(GROUP) == group.metadata.name.as_ref();
            has_member(group, &namespace, &name)
                || (is_made_by && group.namespace() == object.namespace())
        };
        self.services
            .as_ref()
            .is_none_or(|names| names.contains(&name))
            || self.groups.iter().any(is_in)
    }
}

fn has_member(group: &ElastiGroup, namespace: &str, name: &str) -> bool {
    let mut members = members_of(group).iter();
    group.metadata.namespace.as_deref() == Some(namespace)
        && members.any(|member| member.elasti_service.as_deref() == Some(name))
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let api: Api<Listed> = session.api(flags.all_namespaces);
    let selection = Selection::of(&session, &flags).await?;
    let params = ListParams {
        field_selector: selection.field_selector(),
        ..ListParams::default()
    };
    let mut listed = call("list ElastiServices", api.list(&params)).await?.items;
    listed.retain(|object| selection.includes(object));
    let services = stream::iter(&listed).map(|object| summarise(&session, object));
    let services: Vec<Summary> = services.buffered(CONCURRENT_READS).collect().await;

    let (mut groups, mut rows) = (Vec::new(), Vec::new());
    for group in &selection.groups {
        let members = services
            .iter()
            .filter(|service| has_member(group, &service.namespace, &service.name));
        let members: Vec<_> = members.collect();
        let summary = Summary::of_group(group, &members);
        rows.extend(Row::tree(&summary, &members));
        groups.push(summary);
    }
    let is_in_tree = |service: &Summary| {
        let mut groups = selection.groups.iter();
        groups.any(|group| has_member(group, &service.namespace, &service.name))
    };
    rows.extend(
        services
            .iter()
            .filter(|service| !is_in_tree(service))
            .map(Row::of),
    );

    let is_shown = |name: &String| {
        services
            .iter()
            .chain(&groups)
            .any(|summary| summary.name == *name)
    };
    let may_be_missing = !flags.watch && (rows.is_empty() || !flags.all_namespaces);
    for name in flags
        .names
        .iter()
        .filter(|name| may_be_missing && !is_shown(name))
    {
        // If there is none, this fails with the usual message and exit code.
        Subject::find(&session, name).await?;
    }

    let mut table = Table::fitting(&rows);
    if !flags.all_namespaces {
        table.hide_namespaces();
    }
    let print = |summary: &Summary| match flags.output {
        Some(format) => format.print(summary),
        None => table.print_row(&Row::of(summary)),
    };
    match flags.output {
        Some(format) if !flags.watch && (flags.names.len() != 1 || !groups.is_empty()) => {
            format.print(&json!({"items": services, "groups": groups}))
        }
        Some(_) => services.iter().for_each(print),
        None if rows.is_empty() && !flags.watch => {
            eprintln!(
                "No ElastiServices found. `elasti init SERVICE` writes one, and `elasti init --group` a group."
            )
        }
        None => {
            table.print_headings();
            rows.iter().for_each(|row| table.print_row(row));
        }
    }

    if flags.watch {
        follow(&session, api, &selection, &services, print).await;
        return Ok(());
    }
    match services
        .iter()
        .chain(&groups)
        .filter(|summary| !summary.ready)
        .count()
    {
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
    selection: &Selection,
    printed: &[Summary],
    print: impl Fn(&Summary),
) {
    let key = |row: &Summary| format!("{}/{}", row.namespace, row.name);
    let mut latest: HashMap<_, _> = printed
        .iter()
        .map(|row| (key(row), Headline::of(row)))
        .collect();

    let config = watcher::Config {
        field_selector: selection.field_selector(),
        ..watcher::Config::default()
    };
    let mut changes = pin!(watcher(api, config).applied_objects());
    while let Some(change) = changes.next().await {
        match change {
            Ok(object) if !selection.includes(&object) => {}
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
