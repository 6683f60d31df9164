//! What a group would do in a namespace, for `elasti init --group`.

use super::{
    facts::{self, Look},
    kinds::Kinds,
    plan::plan,
    pods::PodSearch,
    view::{NamespaceIndex, NamespaceView, Sources},
};
use crate::{
    cluster::ApiClient,
    config::Config,
    runtime::{clock::Clock, term::Term},
};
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

/// Tries a group with this spec. It writes nothing. `config` has the installation's settings.
/// It does not return until the namespace's Services and ElastiServices have been listed.
pub async fn preview(client: Client, key: &Key, spec: ElastiGroupSpec, config: &Config) -> Preview {
    let namespace = key.namespace();
    let scope = Scope {
        client,
        namespaces: vec![namespace.into()],
        cache: CacheBudget::unlimited(),
    };
    let kinds = Kinds::new(&config.recipes, config.cron_jobs);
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
        let mut unseen_kinds = std::mem::take(&mut findings.forbidden);
        let stored_groups = groups.feed().all().into_iter().map(|(key, _)| key);
        let index = NamespaceIndex {
            groups: stored_groups.collect(),
            ..NamespaceIndex::default()
        };
        let mut indices = HashMap::from([(key.sibling(""), index)]);
        NamespaceIndex::fill(&mut indices, &watches);
        let view = NamespaceView::read(&Sources {
            namespace,
            index: &indices[&key.sibling("")],
            findings: &findings,
            watches: &watches,
            groups: groups.feed(),
            kinds: &kinds,
        });
        if let Some(view) = &view {
            let search = PodSearch::new(view, facts::selector(&group).unwrap_or_default());
            let pods = search
                .run(ApiClient::new(scope.client.clone(), Term::default()))
                .await;
            unseen_kinds.extend(pods.is_err().then(|| "Pod".into()));
            let look = Look {
                config,
                key,
                group: &group,
                view,
                pods: &pods.unwrap_or_default(),
                pods_problem: None,
                failure: None,
                now: Clock::system().status_time().0,
            };
            return Preview {
                status: plan(&look).status,
                unseen_kinds,
            };
        }
    }
}
