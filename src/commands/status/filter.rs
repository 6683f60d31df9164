//! The flags that choose among the groups and the ElastiServices of one's own, and put them in order.

use crate::commands::{
    error::Error,
    namespaces,
    session::{Session, call},
    summary::Summary,
};
use clap::{Args, ValueEnum};
use elasti_crds::{ElastiGroup, ElastiService};
use kube::{ResourceExt, api::ListParams};
use std::{cmp::Ordering, collections::HashSet};

#[derive(Args)]
pub(super) struct Filter {
    /// Only those that have these labels, or whose namespace has, as in team=payments
    #[arg(short = 'l', long, conflicts_with = "watch")]
    selector: Option<String>,
    /// Only those in these phases
    #[arg(long, conflicts_with = "watch", ignore_case = true, value_delimiter = ',', value_parser = PHASES)]
    phase: Vec<String>,
    /// The order. The largest or the oldest comes first
    #[arg(long, ignore_case = true, value_name = "COLUMN")]
    sort_by: Option<Column>,
}

const PHASES: [&str; 7] = [
    "Awake",
    "Dozing",
    "Settling",
    "Asleep",
    "Waking",
    "Paused",
    "Unmanaged",
];

#[derive(Clone, Copy, ValueEnum)]
enum Column {
    #[value(alias = ".metadata.namespace")]
    Namespace,
    #[value(alias = ".metadata.name")]
    Name,
    #[value(alias = ".status.phase")]
    Phase,
    #[value(alias = "age")]
    Since,
    #[value(alias = "reserved")]
    Cpu,
    Memory,
    Gpu,
}

/// What a label selector has matched.
pub(super) struct Matches {
    /// By namespace, and by [`Summary::reference`].
    objects: HashSet<(String, String)>,
    /// Absent if the user may not list them.
    namespaces: Option<HashSet<String>>,
    /// The selector matches whatever has no labels, as `team!=payments` does.
    only_excludes: bool,
}

impl Filter {
    /// The API server does the matching, so a selector means just what it does to kubectl.
    pub(super) async fn matches(
        &self,
        session: &Session,
        all_namespaces: bool,
    ) -> Result<Option<Matches>, Error> {
        let Some(selector) = &self.selector else {
            return Ok(None);
        };
        let params = ListParams::default().labels(selector);
        let services = session.api::<ElastiService>(all_namespaces);
        let services = call("select ElastiServices", services.list_metadata(&params)).await?;
        let groups = session.api::<ElastiGroup>(all_namespaces);
        let groups = call("select ElastiGroups", groups.list_metadata(&params))
            .await
            .into_iter()
            .flatten();
        let namespaces = namespaces::list(session, selector).await.ok();

        let services = services
            .iter()
            .map(|service| (service.namespace().unwrap_or_default(), service.name_any()));
        let groups = groups.map(|group| {
            (
                group.namespace().unwrap_or_default(),
                format!("group/{}", group.name_any()),
            )
        });
        Ok(Some(Matches {
            objects: services.chain(groups).collect(),
            namespaces: namespaces.map(|all| all.iter().map(ResourceExt::name_any).collect()),
            only_excludes: only_excludes(selector),
        }))
    }

    pub(super) fn is_given(&self) -> bool {
        self.selector.is_some() || !self.phase.is_empty()
    }

    pub(super) fn admits(&self, summary: &Summary, matches: Option<&Matches>) -> bool {
        let is_in_phase = |phase: &String| phase.eq_ignore_ascii_case(&summary.phase_name());
        (self.phase.is_empty() || self.phase.iter().any(is_in_phase))
            && matches.is_none_or(|matches| matches.has(summary))
    }

    pub(super) fn order(&self, one: &Summary, other: &Summary) -> Ordering {
        let [ones, others] = [one, other].map(|summary| summary.reserved.unwrap_or_default());
        match self.sort_by {
            None | Some(Column::Namespace) => one.namespace.cmp(&other.namespace),
            Some(Column::Name) => one.name.cmp(&other.name),
            Some(Column::Phase) => one.phase_name().cmp(&other.phase_name()),
            Some(Column::Since) => {
                (one.since.is_none(), one.since).cmp(&(other.since.is_none(), other.since))
            }
            Some(Column::Cpu) => others.millicores.cmp(&ones.millicores),
            Some(Column::Memory) => others.mebibytes.cmp(&ones.mebibytes),
            Some(Column::Gpu) => others.gpus.cmp(&ones.gpus),
        }
    }
}

impl Matches {
    /// An object is taken to have its namespace's labels too.
    fn has(&self, summary: &Summary) -> bool {
        let by_object = self
            .objects
            .contains(&(summary.namespace.clone(), summary.reference()));
        match self
            .namespaces
            .as_ref()
            .map(|names| names.contains(&summary.namespace))
        {
            Some(by_namespace) if self.only_excludes => by_object && by_namespace,
            Some(by_namespace) => by_object || by_namespace,
            None => by_object,
        }
    }
}

fn only_excludes(selector: &str) -> bool {
    let outside_brackets: String = selector.split(['(', ')']).step_by(2).collect();
    let mut terms = outside_brackets.split(',');
    terms.all(|term| term.contains('!') || term.contains(" notin"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_only_excludes_if_each_of_its_terms_does() {
        let selectors = [
            "team!=a",
            "!team,env notin (a,b)",
            "team=a",
            "team!=a,env in (a,b)",
            "team",
        ];
        assert_eq!(
            selectors.map(only_excludes),
            [true, true, false, false, false]
        );
    }
}
