//! `elasti release`: stops the operator, and runs its actors here until they have handed every
//! workload back.

use crate::{
    connect::{self, ClusterFlags},
    fatal::Fatal,
    installation::{Flags, Installation},
    lease::Election,
    operator,
};
use elasti_actors::{Config, Operator, Term};
use elasti_watch::{CacheBudget, Watches};
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Fatal> {
    let installation = Installation::find(cluster, &flags).await?;
    let Installation {
        client, namespace, ..
    } = &installation;
    let scope = connect::scope(
        client.clone(),
        served_namespaces(&installation, &flags)?,
        namespace,
        CacheBudget::unlimited(),
    );
    let term = Term::default();
    let operator = Operator::start(scope, client.clone(), config(&installation), &term)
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
        outcome = await_release(&watches, installation.deadline) => outcome,
    };
    if let Some(election) = election {
        election.resign().await;
    }
    outcome
}

/// The namespaces that the installation serves, separated by commas. An empty list means all.
fn served_namespaces<'a>(
    installation: &'a Installation,
    flags: &'a Flags,
) -> Result<&'a str, Fatal> {
    if installation.deployment.is_some() {
        let mut arguments = installation.arguments().iter();
        let from_flag =
            arguments.find_map(|argument| Some(argument.split_once("-watch-namespace=")?.1));
        let from_variable = installation
            .variable("WATCH_NAMESPACES")
            .filter(|list| !list.is_empty());
        return Ok(from_variable.or(from_flag).unwrap_or_default());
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

/// The installation's own settings, as far as they affect the slices and the private Services.
fn config(installation: &Installation) -> Config {
    let mut config = Config::new(&installation.namespace);
    config.releasing = true;
    // Whatever ports are recorded are kept until their slices go.
    config.ports = 1024..=u16::MAX;
    config.target_ref = installation.variable("SLICE_TARGET_REF") != Some("false");
    config.private_services = installation.variable("PRIVATE_SERVICES") == Some("true");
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

async fn await_release(watches: &Watches, deadline: Instant) -> Result<(), Fatal> {
    let mut last_count = 0;
    loop {
        let mut left = watches.elasti_services.all();
        left.retain(|(_, object)| {
            object.our_finalizer.is_some() || object.status.managed.is_some()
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
