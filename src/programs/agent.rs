//! `elasti agent`: its flags, its start-up and its routes. The rest is the crate in `agent/`.

use super::{
    admin::{self, Response, parameter},
    logging::LogFlags,
    signals,
};
use crate::{
    connect::{self, ClusterFlags},
    fatal::Fatal,
};
use clap::Args;
use elasti_agent::{Agent, Config};
use elasti_watch::{CacheBudget, Key, Overhead};
use hyper::{Request, StatusCode, body::Incoming};
use serde_json::json;
use std::{path::PathBuf, rc::Rc, time::Duration};

/// The memory for its node's pods, and for the selectors of about 25,000 ElastiServices.
const CACHE_BYTES: usize = 8 << 20;

#[derive(Args)]
pub struct Flags {
    /// The namespaces to serve, separated by commas [default: all]
    #[arg(long, env = "WATCH_NAMESPACES", value_name = "LIST")]
    watch_namespaces: Option<String>,
    #[command(flatten)]
    logs: LogFlags,
    /// The name of the node that it runs on
    #[arg(long, env = "NODE_NAME")]
    node: String,
    /// The port of /metrics, the health checks and the operator's questions
    #[arg(long, env = "ELASTI_AGENT_PORT", default_value_t = 8013)]
    port: u16,
    /// The operator's namespace [default: the pod's]
    #[arg(long, env = "ELASTI_OPERATOR_NAMESPACE")]
    operator_namespace: Option<String>,
    /// The folder in which the container runtime mounts pods' network namespaces
    #[arg(long, env = "NETNS_PATH", default_value = "/var/run/netns")]
    netns_path: PathBuf,
    /// The folder in which the node's cgroups are mounted
    #[arg(long, env = "CGROUP_PATH", default_value = "/host/cgroup")]
    cgroup_path: PathBuf,
}

pub async fn run(cluster: &ClusterFlags, flags: Flags) -> Result<(), Fatal> {
    let stop = signals::stop_requested();
    let _sentry = flags.logs.start(None);
    let client = cluster.client().await?;
    let home = flags
        .operator_namespace
        .unwrap_or(client.default_namespace().into());
    let namespaces = flags.watch_namespaces.unwrap_or_default();
    let cache = CacheBudget::new(CACHE_BYTES, Overhead::default());
    let scope = connect::scope(client, &namespaces, &home, cache);
    let config = Config {
        node: flags.node,
        operator_namespace: home,
        netns_folder: flags.netns_path,
        cgroup_folder: flags.cgroup_path,
    };
    let (agent, work) = Agent::start(&scope, config);

    let agent = Rc::new(agent);
    let listener = admin::bind(&format!(":{}", flags.port)).await?;
    let _server = admin::serve(listener, async move |request, _| {
        answer(&agent, &request).await
    });
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespaces = ?scope.namespaces, "the agent has started");

    tokio::select! {
        () = work => {}
        () = stop => {}
    }
    Ok(())
}

async fn answer(agent: &Agent, request: &Request<Incoming>) -> Response {
    let uri = request.uri();
    if !["/activity", "/alarms"].contains(&uri.path()) {
        return admin::common(uri.path(), agent.why_unready());
    }
    if !admin::bearer_token(request).is_some_and(|token| agent.is_leader(token)) {
        return admin::text(StatusCode::FORBIDDEN, "only the operator may read this");
    }
    if uri.path() == "/alarms" {
        let after = parameter(uri, "after").parse().unwrap_or(0);
        return admin::json(&json!(agent.alarms(after).await));
    }

    let alarm = parameter(uri, "alarm")
        .parse()
        .ok()
        .map(Duration::from_secs);
    let pod = Key::new(&parameter(uri, "namespace"), &parameter(uri, "pod"));
    match agent.report(pod, parameter(uri, "uid"), alarm).await {
        Some(report) => admin::json(&json!(report)),
        None => admin::text(StatusCode::SERVICE_UNAVAILABLE, "too many questions"),
    }
}
