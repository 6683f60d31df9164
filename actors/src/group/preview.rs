//! What a group would do in a namespace, for `elasti init --group`.

use super::{
    kinds::Kinds,
    plan::Planner,
    view::{NamespaceIndex, NamespaceView, Sources},
};
use crate::runtime::clock::Clock;
use elasti_core::group::GroupProblem;
use elasti_core::interception::ResolverPlacement;
use elasti_crds::{ElastiGroupSpec, ElastiGroupStatus};
use elasti_watch::{CacheBudget, ElastiGroup, Key, KindWatch, Scope, Watches};
use kube::Client;
use std::{collections::HashMap, time::Duration};
use tokio::time::sleep;

const POLL: Duration = Duration::from_millis(50);

/// What a group would do.
pub struct Preview {
    /// The status that it would get.
    pub status: ElastiGroupStatus,
    /// The kinds that the user may not list. The operator may find more than this shows.
    pub unseen_kinds: Vec<String>,
}

/// Tries a group with this spec. It writes nothing, and knows no sleep recipes.
/// It does not return until the namespace's Services and ElastiServices have been listed.
pub async fn preview(client: Client, key: &Key, spec: ElastiGroupSpec, has_agent: bool) -> Preview {
    let namespace = key.namespace();
    let scope = Scope {
        client,
        namespaces: vec![namespace.into()],
        cache: CacheBudget::unlimited(),
    };
    let kinds = Kinds::new(&[], true);
    let (watches, groups) = (Watches::start(&scope), KindWatch::groups(&scope));
    let survey = kinds.start_survey(&scope);
    let group = ElastiGroup::unstored(spec);
    loop {
        sleep(POLL).await;
        let Some(mut findings) = survey
            .findings(namespace)
            .filter(|_| groups.feed().has_been_tried())
        else {
            continue;
        };
        let unseen_kinds = std::mem::take(&mut findings.forbidden);
        let stored_groups = groups.feed().all().into_iter().map(|(key, _)| key);
        let index = NamespaceIndex {
            groups: stored_groups.collect(),
            ..NamespaceIndex::default()
        };
        let mut indices = HashMap::from([(key.sibling(""), index)]);
        NamespaceIndex::fill(&mut indices, &watches);
        let mut view = NamespaceView::read(&Sources {
            namespace,
            index: &indices[&key.sibling("")],
            findings: &findings,
            watches: &watches,
            groups: groups.feed(),
            kinds: &kinds,
        });
        if let Some(view) = &mut view {
            // It knows no recipes, so it cannot tell which kinds the operator takes.
            view.blind_spot
                .take_if(|problem| matches!(problem, GroupProblem::MemberStranded { .. }));
            let planner = Planner {
                key,
                group: &group,
                view,
                is_protected: namespace == "kube-system",
                has_agent,
                // It is safer to name a workload that will not sleep than to leave out one that will.
                resolver_placement: ResolverPlacement::EveryNode,
                failure: None,
                now: Clock::system().status_time(),
            };
            return Preview {
                status: planner.plan().status,
                unseen_kinds,
            };
        }
    }
}
