//! `elasti doctor`: checks an installation, and names the fix for each fault. It changes nothing.

mod checkup;
mod components;
mod finding;
mod ledger;
mod permissions;
mod pods;
mod reach;
mod sources;
mod versions;

use super::{
    error::Error,
    namespaces,
    output::Format,
    session::{Session, call},
};
use crate::{connect::ClusterFlags, installation::Installation};
use clap::Args;
use elasti_crds::SLEEP_AFTER;
use finding::{Level, Topic};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client, api::ListParams};
use pods::Pods;
use serde_json::json;

/// Other operators have this label too, so it only narrows the search.
const OPERATOR_LABEL: &str = "control-plane=controller-manager";

#[derive(Args)]
pub struct Flags {
    /// A format for scripts
    #[arg(short, long)]
    output: Option<Format>,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Error> {
    let session = Session::open(cluster).await?;
    let installation = find(session.client.clone(), cluster.namespace.as_deref()).await?;
    let pods = Pods::list(&installation).await?;
    let (asked, nodes, permissions, reach) = tokio::join!(
        checkup::ask(&installation, &pods),
        components::linux_nodes(&installation.client),
        permissions::check(&installation, &pods),
        reach::check(&installation),
    );

    let checkup = asked.as_ref().ok();
    let facts = components::Facts {
        namespace: &installation.namespace,
        pods: &pods,
        nodes: &nodes,
        checkup,
        has_agent: installation.variable("ELASTI_AGENT_SERVICE_NAME").is_some(),
        resolver_is_on_every_node: installation.variable("RESOLVER_DAEMON_SET") == Some("true"),
    };
    let mut findings = versions::check(&installation.client, &pods, checkup).await;
    findings.extend(components::check(&facts));
    findings.extend(ledger::check(&installation).await);
    findings.extend(permissions.unwrap_or_else(|error| vec![Topic::Rbac.unchecked(error)]));
    findings.extend(reach.unwrap_or_else(|error| vec![Topic::Reach.unchecked(error)]));
    match &asked {
        Ok(checkup) => findings.extend(sources::check(checkup, facts.has_agent)),
        Err(error) => findings
            .extend([Topic::Kubelets, Topic::Prometheus].map(|topic| topic.unchecked(error))),
    }
    let labelled = namespaces::list(&session, SLEEP_AFTER)
        .await
        .unwrap_or_default();
    let bad_labels = labelled.iter().filter_map(namespaces::bad_label);
    findings.extend(bad_labels.map(|why| Topic::Labels.warning(why)));
    findings.sort_by_key(|finding| finding.topic);

    let namespace = &installation.namespace;
    match flags.output {
        Some(format) => format.print(&json!({"namespace": namespace, "findings": findings})),
        None => findings.iter().for_each(finding::Finding::print),
    }
    match findings
        .iter()
        .any(|finding| finding.level == Level::Problem)
    {
        true => Err(Error::Unmet(format!(
            "the installation in namespace {namespace} needs fixing"
        ))),
        false => Ok(()),
    }
}

/// The one installation in `namespace`, or else in the cluster.
async fn find(client: Client, namespace: Option<&str>) -> Result<Installation, Error> {
    let api: Api<Deployment> = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let labelled = ListParams::default().labels(OPERATOR_LABEL);
    let deployments = call("look for the operator", api.list(&labelled)).await?;
    let candidates = deployments.into_iter();
    let mut found: Vec<_> = candidates
        .map(|deployment| Installation::of(client.clone(), deployment))
        .filter(|deployment| {
            deployment.is_ours() && deployment.variable("ELASTI_OPERATOR_NAMESPACE").is_some()
        })
        .collect();

    if found.len() > 1 {
        let namespaces: Vec<_> = found
            .iter()
            .map(|deployment| deployment.namespace.as_str())
            .collect();
        return Err(Error::Failed(format!(
            "Elasti is installed in the namespaces {}; choose one with --namespace",
            namespaces.join(", ")
        )));
    }
    found.pop().ok_or_else(|| {
        Error::NotFound(match namespace {
            Some(namespace) => format!(
                "Elasti is not installed in namespace {namespace}; leave out --namespace to look in all"
            ),
            None => "Elasti is not installed in this cluster; install its Helm chart".into(),
        })
    })
}
