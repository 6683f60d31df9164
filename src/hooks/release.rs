//! `elasti release`: stops the operator, and runs its actors here until they have handed every
//! workload back.

mod dropped;
mod kept;
mod manifest_guard;
mod templates;

use crate::{
    connect::{self, ClusterFlags},
    fatal::Fatal,
    installation::{self, Installation},
    lease::Election,
    programs::operator,
};
use clap::Args;
use elasti_actors::{Config, Operator, Recipe, Term};
use elasti_core::interception::ResolverPlacement;
use elasti_crds::duration;
use elasti_watch::{CacheBudget, ElastiService, Key, Watches};
use kept::Kept;
use std::{collections::BTreeSet, rc::Rc, time::Duration};
use tokio::time::{Instant, sleep, timeout};

/// How long the answers to the last writes are waited for.
const LAST_WRITES_TIME: Duration = Duration::from_secs(5);

#[derive(Args)]
#[group(skip)]
pub struct Flags {
    #[command(flatten)]
    installation: installation::Flags,
    #[command(flatten)]
    kept: Kept,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Fatal> {
    let installation = Installation::find(cluster, &flags.installation).await?;
    if !flags.kept.is_given() {
        let served = served_namespaces(&installation, &flags.installation)?;
        release(&installation, served, config(&installation)).await?;
        manifest_guard::lift(&installation).await
    } else if installation.is_ours() {
        release_dropped(&installation, &flags.kept).await
    } else {
        // Only Elasti can have left anything for us to hand back.
        Ok(())
    }
}

fn is_managed(object: &ElastiService) -> bool {
    object.our_finalizer.is_some() || object.status.managed.is_some()
}

/// The other workloads have no operator while this one is stopped. So the running one first wakes
/// what has to be handed back, and is started again if that fails.
async fn release_dropped(installation: &Installation, kept: &Kept) -> Result<(), Fatal> {
    let (served, mut config) = (installation.served_namespaces(), config(installation));
    let dropped = dropped::wake(installation, served, &config.recipes, kept).await?;
    if dropped.is_empty() {
        eprintln!("Every managed workload stays managed.");
        return Ok(());
    }
    config.only = Some(Rc::new(dropped));
    let outcome = release(installation, served, config).await;
    if outcome.is_err() && installation.restart_operator().await.is_ok() {
        eprintln!("The operator has been started again.");
    }
    outcome
}

/// `namespaces` are separated by commas. An empty list means all.
async fn release(
    installation: &Installation,
    namespaces: &str,
    config: Config,
) -> Result<(), Fatal> {
    let Installation {
        client, namespace, ..
    } = installation;
    let scope = connect::scope(
        client.clone(),
        namespaces,
        namespace,
        CacheBudget::unlimited(),
    );
    let only = config.only.clone();
    let term = Term::default();
    let operator = Operator::start(scope, client.clone(), config, &term)
        .map_err(|error| Fatal(error.to_string()))?;
    let watches = operator.watches().clone();
    installation.stop_operator().await?;

    // If the Deployment is gone, its namespace may be too, and then there can be no Lease.
    let mut election = installation
        .deployment
        .as_ref()
        .map(|_| Election::new(client.clone(), namespace, None));
    let lead = async {
        if let Some(election) = &mut election {
            term.set_end(election.win().await);
        }
        operator::lead(operator, election.as_mut(), &term).await
    };
    let outcome = tokio::select! {
        error = lead => Err(error),
        outcome = await_release(&watches, only.as_deref(), installation.deadline) => outcome,
    };
    let has_stopped_writing = timeout(LAST_WRITES_TIME, term.finish()).await.is_ok();
    if let Some(election) = election.filter(|_| has_stopped_writing) {
        election.resign().await;
    }
    outcome?;

    for (key, object) in watches.elasti_services.all() {
        if object.status.has_template && only.as_ref().is_none_or(|only| only.contains(&key)) {
            match templates::untie(client, &key, &object.uid).await {
                // Helm leaves the CRDs in place, and its hook lacks the right while templates are off.
                Err(error) if !manifest_guard::exists(installation) => {
                    eprintln!("warning: {error}")
                }
                outcome => outcome?,
            }
        }
    }
    Ok(())
}

/// The namespaces that the installation serves, separated by commas. An empty list means all.
fn served_namespaces<'a>(
    installation: &'a Installation,
    flags: &'a installation::Flags,
) -> Result<&'a str, Fatal> {
    if installation.deployment.is_some() {
        return Ok(installation.served_namespaces());
    }
    match flags.namespaces.as_deref() {
        Some("all") => Ok(""),
        Some(list) => Ok(list),
        None => Err(Fatal(format!(
            "there is no Deployment {}/{}; give --namespace and --deployment, \
             or, if it is gone, --namespaces",
            installation.namespace, installation.name
        ))),
    }
}

/// The installation's own settings, as far as they affect what has to be handed back.
fn config(installation: &Installation) -> Config {
    let mut config = Config::new(&installation.namespace);
    config.releasing = true;
    // Whatever ports are recorded are kept until their slices go.
    config.ports = 1024..=u16::MAX;
    if let Some(Ok(settle)) = installation.variable("SETTLE_TIME").map(duration::parse) {
        config.settle = settle;
    }
    config.target_ref = installation.variable("SLICE_TARGET_REF") != Some("false");
    if installation.variable("RESOLVER_DAEMON_SET") == Some("true") {
        config.resolver_placement = ResolverPlacement::EveryNode;
    }
    config.keeps_record = installation.variable("KEEP_RECORD") == Some("true");
    config.private_services = installation.variable("PRIVATE_SERVICES") == Some("true");
    if let Some(Ok(recipes)) = installation
        .variable("SLEEP_RECIPES")
        .map(Recipe::parse_all)
    {
        config.recipes = recipes;
    }
    if let Some(name) = installation.variable("ELASTI_RESOLVER_SERVICE_NAME") {
        config.resolver_service = config.resolver_service.sibling(name);
    }
    if let Some(Ok(port)) = installation
        .variable("ELASTI_RESOLVER_PORT")
        .map(str::parse)
    {
        config.resolver_port = port;
    }
    config
}

async fn await_release(
    watches: &Watches,
    only: Option<&BTreeSet<Key>>,
    deadline: Instant,
) -> Result<(), Fatal> {
    let mut last_count = 0;
    loop {
        let mut left = watches.elasti_services.all();
        left.retain(|(key, object)| {
            is_managed(object) && only.is_none_or(|only| only.contains(key))
        });
        if watches.elasti_services.kind_is_unknown() || (watches.is_synced() && left.is_empty()) {
            eprintln!(
                "Every workload is handed back. \
                 The operator stays at zero replicas until you scale it up."
            );
            return Ok(());
        }
        if left.len() != last_count {
            last_count = left.len();
            eprintln!("Waiting for {last_count} ElastiServices");
        }

        if Instant::now() >= deadline {
            let examples: Vec<_> = left.iter().take(10).map(|(key, _)| key.as_str()).collect();
            let cause = if watches.is_synced() {
                let examples = examples.join(", ");
                format!(
                    "{last_count} ElastiServices are not handed back, such as {examples}; \
                     see their Events"
                )
            } else {
                "ElastiServices, Services or EndpointSlices cannot be listed; \
                 check your permissions"
                    .into()
            };
            return Err(Fatal(format!(
                "{cause}, and run this again. The operator is stopped"
            )));
        }
        sleep(Duration::from_millis(250)).await;
    }
}
