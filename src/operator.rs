//! `elasti operator`: start-up, and the order of things on the way out.

mod flags;
pub mod lease;
mod routes;

pub use flags::Flags;

use crate::{
    admin,
    commands::Place,
    process::{self, Error},
};
use elasti_actors::{Operator, informer::Task};
use lease::Election;
use std::time::Duration;
use tokio::time::sleep;

const NO_CRD: &str = "the ElastiService CRD is not installed; install the Helm chart with crds.install=true, \
    or run `kubectl apply --server-side -f crds/elastiservices.yaml`";

pub async fn run(place: &Place, flags: Flags) -> Result<(), Error> {
    let stop = process::stop_signal();
    let _reports = flags.process.start_logs(flags.zap_level());
    let client = place.client().await?;
    let config = flags.config(
        place
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace()),
    );
    // Renewing the Lease keeps a connection open for wakes, and finds out when it has died.
    let express = place.client().await?;
    let election = flags
        .leader_elect
        .then(|| Election::new(express.clone(), &config.namespace, flags.pod_name.clone()));
    let scope = flags.process.scope(
        client.clone(),
        flags.watch_namespace.as_deref(),
        config.resolver_service.namespace(),
    );
    let operator =
        Operator::start(&scope, express, config).map_err(|error| Error(error.to_string()))?;

    let mut addresses = vec![
        format!(":{}", flags.port),
        flags.health_probe_bind_address,
        flags.metrics_bind_address,
    ];
    addresses.sort();
    addresses.dedup();
    for address in addresses
        .iter()
        .filter(|address| !["", "0"].contains(&address.as_str()))
    {
        let (operator, client) = (operator.clone(), client.clone());
        admin::serve(admin::bind(address).await?, async move |request, _| {
            routes::answer(&operator, &client, request).await
        });
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespaces = ?scope.namespaces, "the operator has started");

    let outcome = tokio::select! {
        error = work(&operator, election.as_ref()) => Err(error),
        () = stop => Ok(()),
    };
    // The actors may write no more before anyone else is invited to.
    operator.extend_term(tokio::time::Instant::now());
    if let Some(election) = election {
        election.resign().await;
    }
    outcome.inspect_err(|error| tracing::error!(%error, "the operator is stopping"))
}

/// Why the operator is not ready.
fn unready(operator: &Operator) -> Option<&'static str> {
    if operator.elasti_services().absent() {
        Some(NO_CRD)
    } else {
        (!operator.synced()).then_some("the watches have not synced")
    }
}

/// Waits for the watches, and stands by until elected. It returns only when the operator must stop.
async fn work(operator: &Operator, election: Option<&Election>) -> Error {
    let (_warm, mut said) = (Task::spawn(operator.clone().keep_warm()), false);
    while let Some(why) = unready(operator) {
        if why == NO_CRD && !std::mem::replace(&mut said, true) {
            tracing::error!("{NO_CRD}");
        }
        sleep(Duration::from_millis(20)).await;
    }
    lead(operator, election).await
}

/// Runs the actors for as long as this process holds the Lease.
pub async fn lead(operator: &Operator, election: Option<&Election>) -> Error {
    let lost = async {
        match election {
            Some(election) => election.hold(|until| operator.extend_term(until)).await,
            None => std::future::pending().await,
        }
    };
    if let Some(election) = election {
        operator.extend_term(election.win().await);
    }
    tokio::select! {
        () = operator.lead() => Error("the registry actor has died".into()),
        holder = lost => Error(format!("{holder} has taken the Lease")),
    }
}
