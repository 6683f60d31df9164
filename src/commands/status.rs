//! `elasti status`: one row for each group and each ElastiService.

mod filter;
mod overview;
pub(crate) mod table;
mod watch;

use super::{
    error::Error,
    namespaces,
    output::Format,
    session::{Session, call},
    subject::{Reference, Subject, given, members_of},
    summary::Summary,
};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_crds::{ElastiGroup, ElastiService, GROUP};
use filter::Filter;
use futures_util::{StreamExt, stream};
use kube::{Api, ResourceExt, api::ListParams, core::DeserializeGuard};
use serde_json::json;
use std::collections::BTreeMap;
use table::{Row, Table};

/// How many groups' scales are read at a time.
const CONCURRENT_READS: usize = 16;

/// An ElastiService, or why it cannot be decoded.
type Listed = DeserializeGuard<ElastiService>;

#[derive(Args)]
pub struct Flags {
    /// ElastiServices, groups or their members [default: all]
    #[arg(value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
    /// Every group and ElastiService, as with no name
    #[arg(long, conflicts_with = "names")]
    all: bool,
    /// In every namespace, with one row for each group
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Show each group's members even so
    #[arg(long)]
    members: bool,
    #[command(flatten)]
    filter: Filter,
    /// Go on, and print each change
    #[arg(short, long)]
    watch: bool,
    /// A format for scripts
    #[arg(short, long, ignore_case = true)]
    output: Option<Format>,
}

impl Flags {
    /// Whether groups are shown without their members. All that takes is in their own statuses.
    fn is_overview(&self) -> bool {
        self.all_namespaces
            && self.names.is_empty()
            && !self.members
            && !self.watch
            && self.output.is_none()
    }
}

/// The groups and the ElastiServices that the command line names.
struct Selection<'a> {
    groups: Vec<ElastiGroup>,
    /// The namespace and name of the ElastiService of each member that is named by its workload.
    members: Vec<(Option<String>, String)>,
    /// There are none if all are meant.
    references: Vec<Reference<'a>>,
    /// The one ElastiService that can be meant, if there is just one.
    only_name: Option<&'a str>,
}

impl<'a> Selection<'a> {
    async fn of(session: &Session, flags: &'a Flags) -> Result<Self, Error> {
        let mut groups = session.list_groups(flags.all_namespaces).await?;
        let references = Vec::from_iter(given(&flags.names).map(Reference::parse));
        let only_name = match references[..] {
            [reference] if groups.is_empty() => reference.service(),
            _ => None,
        };
        let is_named = |group: &ElastiGroup| {
            references
                .iter()
                .any(|name| name.group() == group.metadata.name.as_deref())
        };
        let mut members = Vec::new();
        for group in &groups {
            let named = members_of(group)
                .iter()
                .filter(|member| given(&flags.names).any(|name| name == member.name));
            members
                .extend(named.filter_map(|member| {
                    Some((group.namespace(), member.elasti_service.clone()?))
                }));
        }
        groups.retain(|group| references.is_empty() || is_named(group));
        Ok(Self {
            groups,
            members,
            references,
            only_name,
        })
    }

    /// With one name and no group, the right to list that one ElastiService is enough.
    fn field_selector(&self) -> Option<String> {
        let is_valid = |name: &&str| !name.contains(['=', '!', '\\']);
        self.only_name
            .filter(is_valid)
            .map(|name| format!("metadata.name={name}"))
    }

    fn includes(&self, object: &Listed) -> bool {
        let name = object.name_any();
        let is_named = |reference: &Reference| match &object.0 {
            Ok(service) => reference.matches(service),
            Err(_) => reference.service() == Some(&name),
        };
        let is_in = |group: &ElastiGroup| {
            let is_made_by = object.labels().get(GROUP) == group.metadata.name.as_ref();
            let is_member = members_of(group)
                .iter()
                .any(|member| member.elasti_service.as_ref() == Some(&name));
            group.namespace() == object.namespace() && (is_member || is_made_by)
        };
        self.references.is_empty()
            || self.references.iter().any(is_named)
            || self.groups.iter().any(is_in)
            || self.members.contains(&(object.namespace(), name.clone()))
    }
}

/// A group with its members, or an ElastiService by itself.
struct Unit {
    summary: Summary,
    members: Vec<Summary>,
}

impl Unit {
    fn is_group(&self) -> bool {
        self.summary.members.is_some()
    }

    fn services(&self) -> impl Iterator<Item = &Summary> {
        self.members
            .iter()
            .chain((!self.is_group()).then_some(&self.summary))
    }

    fn rows(&self) -> Vec<Row> {
        match self.is_group() {
            true => Row::tree(&self.summary, &Vec::from_iter(&self.members)),
            false => vec![Row::of(&self.summary)],
        }
    }
}

/// Whether a workload's replicas are read, which takes a call for each.
#[derive(Clone, Copy, PartialEq)]
enum Replicas {
    Read,
    Skipped,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let api: Api<Listed> = session.api(flags.all_namespaces);
    let selection = Selection::of(&session, &flags).await?;
    let units = read(&session, &api, &selection, &flags).await?;
    let services = Vec::from_iter(units.iter().flat_map(Unit::services));
    let groups = Vec::from_iter(
        units
            .iter()
            .filter(|unit| unit.is_group())
            .map(|unit| &unit.summary),
    );

    let is_shown = |name: &&str| {
        services
            .iter()
            .chain(&groups)
            .any(|summary| summary.name == *name)
    };
    let may_be_missing = !flags.watch && (units.is_empty() || !flags.all_namespaces);
    for name in given(&flags.names).filter(|name| may_be_missing && !is_shown(name)) {
        // If there is none, this fails with the usual message and exit code.
        Subject::find(&session, name).await?;
    }
    let mut faults = Vec::new();
    if flags.names.is_empty() && !flags.watch && !flags.filter.is_given() {
        let namespaces = namespaces::readable(&session, flags.all_namespaces).await?;
        faults.extend(namespaces.iter().filter_map(namespaces::bad_label));
    }

    let rows = Vec::from_iter(units.iter().flat_map(Unit::rows));
    let mut table = Table::fitting(&rows);
    if !flags.all_namespaces {
        table.hide_namespaces();
    }
    let print = |summary: &Summary| match flags.output {
        Some(format) => format.print(summary),
        None => table.print_row(&Row::of(summary)),
    };
    match flags.output {
        Some(format)
            if !flags.watch && (given(&flags.names).count() != 1 || !groups.is_empty()) =>
        {
            format.print(&json!({"items": services, "groups": groups}))
        }
        Some(_) => services.iter().copied().for_each(print),
        None if units.is_empty() && flags.filter.is_given() => {
            eprintln!("No group or ElastiService matches.")
        }
        None if units.is_empty() && !faults.is_empty() => {}
        None if units.is_empty() && !flags.watch => {
            eprintln!(
                "No ElastiServices found. `elasti init SERVICE` writes one, and `elasti init --group` a group."
            )
        }
        None if flags.is_overview() => overview::print(units.iter().map(|unit| &unit.summary)),
        None => {
            table.print_headings();
            rows.iter().for_each(|row| table.print_row(row));
        }
    }

    if flags.watch {
        watch::follow(&session, api, &selection, &services, print).await;
        return Ok(());
    }
    if let unready @ 1.. = services
        .iter()
        .chain(&groups)
        .filter(|summary| !summary.ready)
        .count()
    {
        faults.push(format!(
            "{unready} not ready; `elasti why NAME` gives the fix"
        ));
    }
    match faults.is_empty() {
        true => Ok(()),
        false => Err(Error::Unmet(faults.join("\n"))),
    }
}

/// What is selected and passes the filter, in order.
async fn read(
    session: &Session,
    api: &Api<Listed>,
    selection: &Selection<'_>,
    flags: &Flags,
) -> Result<Vec<Unit>, Error> {
    let mut params = ListParams {
        field_selector: selection.field_selector(),
        ..ListParams::default()
    };
    if flags.is_overview() && !selection.groups.is_empty() {
        // Unless its cache may answer, the API server can decode every member only to leave it out.
        params = params.labels(&format!("!{GROUP}")).match_any();
    }
    let listed = call("list ElastiServices", api.list(&params)).await?.items;
    let listed = listed
        .into_iter()
        .filter(|object| selection.includes(object));
    let mut unclaimed =
        BTreeMap::from_iter(listed.map(|object| ((object.namespace(), object.name_any()), object)));

    let mut found = Vec::new();
    for group in &selection.groups {
        let names = members_of(group)
            .iter()
            .filter_map(|member| member.elasti_service.clone());
        let members = names.filter_map(|name| unclaimed.remove(&(group.namespace(), name)));
        found.push((Some(group), Vec::from_iter(members)));
    }
    found.extend(unclaimed.into_values().map(|object| (None, vec![object])));

    let matches = flags.filter.matches(session, flags.all_namespaces).await?;
    let units = stream::iter(found).map(async |(group, objects)| {
        let unit = unit_of(session, group, &objects, Replicas::Skipped).await;
        match flags.filter.admits(&unit.summary, matches.as_ref()) {
            true if flags.is_overview() => Some(unit),
            true => Some(unit_of(session, group, &objects, Replicas::Read).await),
            false => None,
        }
    });
    let units: Vec<_> = units.buffered(CONCURRENT_READS).collect().await;
    let mut units = Vec::from_iter(units.into_iter().flatten());
    units.sort_by(|one, other| flags.filter.order(&one.summary, &other.summary));
    Ok(units)
}

/// Without a group there is one object.
async fn unit_of(
    session: &Session,
    group: Option<&ElastiGroup>,
    objects: &[Listed],
    replicas: Replicas,
) -> Unit {
    let mut members = Vec::new();
    for object in objects {
        members.push(summarise(session, object, replicas).await);
    }
    let summary = match group {
        Some(group) => Summary::of_group(group, &Vec::from_iter(&members)),
        None => members.remove(0),
    };
    Unit { summary, members }
}

/// An object that cannot be decoded still gets its row.
async fn summarise(session: &Session, listed: &Listed, replicas: Replicas) -> Summary {
    match &listed.0 {
        Ok(object) if replicas == Replicas::Skipped => Summary::new(object, None),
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
