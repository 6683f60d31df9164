//! `elasti resolver`: holds connections for sleeping workloads, and forwards them once a pod can answer.
//!
//! ```text
//! table ── one route per ElastiService ── one door per port ── connection ── http1 | h2 | tunnel
//!            │ early release, reach            │ hold, pace, dial
//!            └── state ──▶ operator            └── backends
//! ```

mod admission;
mod connection;
mod door;
mod early;
mod h2;
mod http1;
mod inbox;
mod metrics;
mod reach;
mod reply;
mod route;
mod state;
mod table;
mod tunnel;

use crate::{
    admin::{self, Response},
    commands::Place,
    process::{self, Error},
};
use admission::Budget;
use clap::{Args, builder::BoolishValueParser};
use elasti_actors::informer::{self, Es, Feed, Key, Owner, Service, Slice};
use hyper::{Request, body::Incoming};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;
use state::Outboxes;
use std::{cell::Cell, net::IpAddr, rc::Rc, time::Duration};
use table::Table;
use tokio::time::{Instant, sleep};

/// How long readiness is held back for KubeElasti's resolvers to be relieved.
const TAKEOVER: Duration = Duration::from_secs(180);
/// How long a terminating resolver waits to be taken out of one more slice. Without an operator it never is.
const UNLISTING: Duration = Duration::from_secs(90);
/// How long proxies may go on using a slice after it has changed.
const PROXY_LAG: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    process: process::Flags,
    /// The port of /metrics, the health checks and the operator's stream
    #[arg(long, env = "ELASTI_RESOLVER_PORT", default_value_t = 8013)]
    port: u16,
    /// The seconds for which a caller is held, unless spec.wake.timeout says otherwise
    #[arg(long, env = "REQ_TIMEOUT", default_value_t = 600)]
    req_timeout: u32,
    /// The most callers held, for all Services together
    #[arg(long, env = "QUEUE_SIZE", default_value_t = 50_000)]
    queue_size: u32,
    /// Added to the queue size
    #[arg(long, env = "MAX_QUEUE_CONCURRENCY", default_value_t = 100)]
    max_queue_concurrency: u32,
    /// The container's memory limit, in bytes
    #[arg(long, env = "MEMORY_LIMIT", default_value_t = 80 << 20)]
    memory_limit: usize,
    /// Dial each Service's private twin, not its pods
    #[arg(long, env = "PRIVATE_SERVICES", value_parser = BoolishValueParser::new())]
    private_services: bool,
    /// This pod's addresses, separated by commas
    #[arg(long, env = "POD_IPS", value_delimiter = ',')]
    pod_ips: Vec<IpAddr>,
}

/// What all routes share.
struct Hub {
    elasti_services: Rc<Feed<Es>>,
    services: Rc<Feed<Service>>,
    slices: Rc<Feed<Slice>>,
    budget: Budget,
    outboxes: Outboxes,
    probes: reqwest::Client,
    timeout: Duration,
    private_services: bool,
    draining: Cell<bool>,
    taking_over: Cell<bool>,
}

pub async fn run(place: &Place, flags: Flags) -> Result<(), Error> {
    let stop = process::stop_signal();
    let _reports = flags.process.start_logs(None);
    let client = place.client().await?;
    let scope = flags
        .process
        .scope(client.clone(), None, client.default_namespace());
    let queue = flags.queue_size as usize + flags.max_queue_concurrency as usize;
    let hub = Rc::new(Hub {
        elasti_services: informer::elasti_services(&scope),
        services: informer::services(&scope),
        slices: informer::slices(&scope),
        budget: Budget::new(queue, flags.memory_limit, raise_file_limit()),
        outboxes: Outboxes::default(),
        probes: early::client(),
        timeout: Duration::from_secs(flags.req_timeout.max(1).into()),
        private_services: flags.private_services,
        draining: Cell::new(false),
        taking_over: Cell::new(true),
    });
    metrics::start();
    let table = Table::new(hub.clone());
    let routes = table.clone();
    admin::serve(
        admin::bind(&format!(":{}", flags.port)).await?,
        async move |request, peer| answer(&routes, &request, peer.ip()),
    );
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespaces = ?scope.namespaces, "the resolver has started");
    let life = async {
        tokio::select! {
            () = async { take_over(&table).await; std::future::pending().await } => {}
            () = stop => drain(&table, &flags.pod_ips).await,
        }
    };
    tokio::select! {
        () = table.clone().follow() => {}
        () = life => {}
    }
    Ok(())
}

fn answer(table: &Rc<Table>, request: &Request<Incoming>, peer: IpAddr) -> Response {
    match request.uri().path() {
        "/state" => admin::streamed("application/x-ndjson", state::stream(table.clone(), peer)),
        "/queue-status" => {
            let query =
                form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
            let [namespace, service] = ["namespace", "service"].map(|name| {
                query
                    .into_iter()
                    .find(|pair| pair.0 == name)
                    .unwrap_or_default()
                    .1
            });
            let service = Key::new(&namespace, &service);
            let busy = table
                .routes()
                .iter()
                .any(|route| route.service == service && route.busy());
            admin::json(&json!({"queueStatus": u8::from(busy)}))
        }
        path if !table.synced() => admin::common(path, Some("the watches have not synced")),
        path => admin::common(
            path,
            table
                .hub
                .taking_over
                .get()
                .then_some("KubeElasti's resolvers are still needed"),
        ),
    }
}

/// A rolling update removes KubeElasti's resolvers once we are ready, so we are not until their slices are gone.
async fn take_over(table: &Table) {
    while !table.synced() {
        sleep(Duration::from_millis(20)).await;
    }
    let (hub, deadline) = (&table.hub, Instant::now() + TAKEOVER);
    let theirs = |key: &Key, es: &Es| {
        let slices = es
            .spec
            .as_ref()
            .map(|spec| hub.slices.members(&key.sibling(&spec.service)))
            .unwrap_or_default();
        slices.iter().any(|slice| slice.owner == Owner::KubeElasti)
    };
    if hub
        .elasti_services
        .all()
        .iter()
        .any(|(key, es)| theirs(key, es))
    {
        while Instant::now() < deadline
            && hub
                .elasti_services
                .all()
                .iter()
                .any(|(key, es)| theirs(key, es))
        {
            sleep(Duration::from_millis(250)).await;
        }
        sleep(PROXY_LAG).await;
    }
    hub.taking_over.set(false);
}

/// Serves on until no slice sends anyone here and nobody is left. The pod's grace period is the bound.
async fn drain(table: &Table, own: &[IpAddr]) {
    tracing::info!("draining");
    table.hub.draining.set(true);
    table.hub.outboxes.hurry();
    table
        .routes()
        .iter()
        .for_each(|route| route.changed.notify_waiters());
    let (mut deadline, mut fewest) = (Instant::now() + UNLISTING, usize::MAX);
    let lists_us = |slice: &Slice| {
        matches!(slice.owner, Owner::Elasti(_))
            && slice.endpoints.iter().any(|it| own.contains(&it.address))
    };
    while Instant::now() < deadline && fewest > 0 {
        let listed = table
            .hub
            .slices
            .all()
            .iter()
            .filter(|(_, slice)| lists_us(slice))
            .count();
        if listed < fewest {
            (deadline, fewest) = (Instant::now() + UNLISTING, listed);
        }
        sleep(Duration::from_millis(250)).await;
    }
    sleep(PROXY_LAG).await;
    while table.hub.budget.callers() > 0 {
        sleep(Duration::from_millis(100)).await;
    }
    tracing::info!("drained");
}

/// Returns how many files may be open.
fn raise_file_limit() -> usize {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);
    getrlimit(Resource::Nofile)
        .current
        .map_or(usize::MAX, |files| files as usize)
}
