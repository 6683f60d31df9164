//! `elasti resolver`: its flags, its start-up and its admin routes. The rest is the crate in
//! `resolver/`.

use super::{
    admin::{self, Response, parameter},
    logging::LogFlags,
    signals,
};
use crate::{
    connect::{self, ClusterFlags},
    fatal::Fatal,
};
use clap::{Args, builder::BoolishValueParser};
use elasti_resolver::{Config, Reporter, Resolver};
use elasti_watch::Key;
use futures_util::StreamExt;
use hyper::{Request, StatusCode, body::Incoming};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;
use std::{net::IpAddr, time::Duration};

#[derive(Args)]
pub struct Flags {
    /// The namespaces to serve, separated by commas [default: all]
    #[arg(long, env = "WATCH_NAMESPACES", value_name = "LIST")]
    watch_namespaces: Option<String>,
    #[command(flatten)]
    logs: LogFlags,
    /// The port of /metrics, the health checks and the operator's stream
    #[arg(long, env = "ELASTI_RESOLVER_PORT", default_value_t = 8013)]
    port: u16,
    /// A port for the health checks alone [default: none]
    #[arg(long, env = "HEALTH_PORT")]
    health_port: Option<u16>,
    /// The operator's namespace [default: the pod's]
    #[arg(long, env = "ELASTI_OPERATOR_NAMESPACE")]
    operator_namespace: Option<String>,
    /// Accepted, with no effect.
    #[arg(long = "operator-service", hide = true)]
    _ignored: Option<String>,
    /// The held callers that each namespace can count on
    #[arg(long, env = "SHARE_HELD_CALLERS", default_value_t = 128)]
    share_held_callers: usize,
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

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Fatal> {
    let stop = signals::stop_requested();
    let _sentry = flags.logs.start(None);
    let client = cluster.client().await?;
    let namespaces = flags.watch_namespaces.unwrap_or_default();
    let home = flags
        .operator_namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let config = Config {
        hold_timeout: Duration::from_secs(flags.req_timeout.max(1).into()),
        max_held: flags.queue_size as usize + flags.max_queue_concurrency as usize,
        held_share: flags.share_held_callers,
        operator_namespace: home.into(),
        memory_limit: flags.memory_limit,
        file_limit: raise_file_limit(),
        private_services: flags.private_services,
        own_addresses: flags.pod_ips,
        listen_address: None,
    };
    let cache = config.cache_budget();
    let scope = connect::scope(client.clone(), &namespaces, home, cache);
    let resolver = Resolver::start(&scope, config);

    let reporter = resolver.reporter();
    let listener = admin::bind(&format!(":{}", flags.port)).await?;
    let mut servers = vec![admin::serve(listener, async move |request, _| {
        answer(&reporter, &request)
    })];
    if let Some(port) = flags.health_port {
        let reporter = resolver.reporter();
        servers.push(admin::serve(
            admin::bind(&format!(":{port}")).await?,
            async move |request, _| admin::health(request.uri().path(), reporter.why_unready()),
        ));
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespaces = ?scope.namespaces, "the resolver has started");

    resolver.run(stop).await;
    Ok(())
}

fn answer(reporter: &Reporter, request: &Request<Incoming>) -> Response {
    let uri = request.uri();
    let token = admin::bearer_token(request);
    match uri.path() {
        "/state" if token.is_some_and(|token| reporter.is_leader(token)) => {
            let mut response =
                admin::streamed("application/x-ndjson", reporter.state_stream().map(Ok));
            response.extensions_mut().insert(admin::Protected);
            response
        }
        "/state" => admin::text(StatusCode::FORBIDDEN, "only the operator may read this"),
        "/queue-status" => {
            let service = Key::new(&parameter(uri, "namespace"), &parameter(uri, "service"));
            admin::json(&json!({"queueStatus": u8::from(reporter.has_callers(&service))}))
        }
        path => admin::common(path, reporter.why_unready()),
    }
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
