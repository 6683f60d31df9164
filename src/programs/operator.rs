//! `elasti operator`: start-up, leading, and the order of things on the way out.

mod flags;
mod readiness;
mod routes;
mod wake_access;

pub use flags::Flags;

use super::{admin, signals};
use crate::{
    connect::{self, ClusterFlags},
    fatal::Fatal,
    lease::Election,
};
use elasti_actors::{Operator, Term};
use routes::Routes;
use std::{net::SocketAddr, rc::Rc, time::Duration};
use tokio::time::timeout;
use wake_access::WakeAccess;

/// How long a stopping operator waits for the writes that it has sent.
const LAST_WRITES_TIME: Duration = Duration::from_secs(5);

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Fatal> {
    let stop = signals::stop_requested();
    let _sentry = flags.logs.start(flags.zap_level());
    let client = cluster.client().await?;
    let config = flags.config(
        cluster
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace()),
    );
    let scope = connect::scope(
        client.clone(),
        flags.namespaces(),
        config.resolver_service.namespace(),
        config.cache_budget(),
    );

    // Renewing the Lease keeps this client's connection open for wakes, and notices when it dies.
    let wake_client = cluster.client().await?;
    let mut election = flags.leader_elect.then(|| {
        Election::new(
            wake_client.clone(),
            &config.namespace,
            flags.pod_name.clone(),
        )
    });
    let wake_access = WakeAccess {
        anonymous: cluster.anonymous_client().await?,
        resolver_service: config.resolver_service.clone(),
    };
    let term = Term::default();
    let operator = Operator::start(scope.clone(), wake_client, config, &term)
        .map_err(|error| Fatal(error.to_string()))?;

    let routes = Rc::new(Routes {
        watches: operator.watches().clone(),
        client,
        checker: operator.checker(),
        wake_access,
    });
    let mut servers = Vec::new();
    for address in flags.admin_addresses() {
        let routes = routes.clone();
        let answer = async move |request, peer: SocketAddr| routes.answer(request, peer.ip()).await;
        servers.push(admin::serve(admin::bind(&address).await?, answer));
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespaces = ?scope.namespaces, "the operator has started");

    let stop_writing = async {
        stop.await;
        timeout(LAST_WRITES_TIME, term.finish()).await.is_ok()
    };
    let (outcome, has_stopped_writing) = tokio::select! {
        error = work(operator, election.as_mut(), &term) => (Err(error), false),
        has_stopped = stop_writing => (Ok(()), has_stopped),
    };
    // If a write may still land, the Lease is left to lapse. That takes longer than any write can.
    if let Some(election) = election.filter(|_| has_stopped_writing) {
        election.resign().await;
    }
    outcome.inspect_err(|error| tracing::error!(%error, "the operator is stopping"))
}

/// Stands by until it is ready and elected, and then leads. It returns only when it must stop.
async fn work(mut operator: Operator, mut election: Option<&mut Election>, term: &Term) -> Fatal {
    let watches = operator.watches().clone();
    let elected = async {
        readiness::await_ready(&watches).await;
        if let Some(election) = &mut election {
            term.set_end(election.win().await);
        }
    };
    tokio::select! {
        () = elected => {}
        never = operator.stand_by() => match never {},
    }
    lead(operator, election, term).await
}

/// Runs the actors for as long as this process holds the Lease, which it must have won already.
pub async fn lead(operator: Operator, election: Option<&mut Election>, term: &Term) -> Fatal {
    let lost = async {
        match election {
            Some(election) => election.hold(|end| term.set_end(end)).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = operator.lead() => Fatal("the registry actor has died".into()),
        holder = lost => Fatal(format!("{holder} has taken the Lease")),
    }
}
