//! What the operator and the resolver both set up: logs, error reports, the API client and the stop signal.

use clap::Args;
use elasti_actors::{http, informer::Scope};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use sentry::transports::ReqwestHttpTransportOptions;
use std::{io::IsTerminal, path::Path, sync::Arc};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{
    EnvFilter, Layer, filter::LevelFilter, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

/// Why a process cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

#[derive(Args)]
#[group(skip)]
pub struct Flags {
    /// The namespaces to serve, separated by commas [default: all]
    #[arg(long, env = "WATCH_NAMESPACES", value_name = "LIST")]
    watch_namespaces: Option<String>,
    /// What to log: error, warn, info, debug, or a tracing filter
    #[arg(long, env = "LOG_LEVEL", default_value = "info")]
    log_level: String,
    /// Where to send errors and panics
    #[arg(long, env = "SENTRY_DSN", hide_env_values = true)]
    sentry_dsn: Option<String>,
    /// The environment that Sentry files them under
    #[arg(long, env = "SENTRY_ENVIRONMENT")]
    sentry_environment: Option<String>,
}

impl Flags {
    /// Starts logging, as JSON unless to a terminal. Errors go to Sentry for as long as the guard is kept.
    pub fn start_logs(&self, level: Option<&str>) -> Option<sentry::ClientInitGuard> {
        // The watches report the client's failures themselves, once each.
        let filter = EnvFilter::new(format!(
            "kube_client=off,kube_runtime=off,{}",
            level.unwrap_or(&self.log_level)
        ));
        let lines = match std::io::stderr().is_terminal() {
            true => fmt::layer().with_writer(std::io::stderr).boxed(),
            false => fmt::layer()
                .json()
                .flatten_event(true)
                .with_writer(std::io::stderr)
                .boxed(),
        };
        let dsn = self
            .sentry_dsn
            .as_deref()
            .map(str::trim)
            .filter(|dsn| !dsn.is_empty());
        let reports = dsn.map(|_| {
            sentry::integrations::tracing::ErrorLayer::new().with_filter(LevelFilter::ERROR)
        });
        tracing_subscriber::registry()
            .with(lines)
            .with(reports)
            .with(filter)
            .init();
        std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panicked")));

        let dsn = dsn?;
        if dsn.parse::<sentry::types::Dsn>().is_err() {
            tracing::warn!(
                "SENTRY_DSN is not a DSN, so nothing is sent to Sentry; copy it from the project's client keys"
            );
            return None;
        }
        // Sentry's own client would look for a CA bundle, which the image does not have.
        let client = http::client(Vec::new()).build().ok()?;
        let transport = move |options| -> Arc<dyn sentry::Transport> {
            Arc::new(
                ReqwestHttpTransportOptions::from(options)
                    .with_client(client.clone())
                    .build(),
            )
        };
        let mut options = sentry::ClientOptions::new()
            .dsn(dsn)
            .transport(Transport(transport));
        options.environment = self
            .sentry_environment
            .clone()
            .filter(|name| !name.is_empty())
            .map(Into::into);
        Some(sentry::init(options))
    }

    /// Where to watch. `own` is always included, since the resolvers are there.
    pub fn scope(&self, client: Client, fallback: Option<&str>, own: &str) -> Scope {
        let list = self
            .watch_namespaces
            .as_deref()
            .filter(|list| !list.trim().is_empty())
            .or(fallback);
        scope(client, list.unwrap_or_default(), own)
    }
}

struct Transport<F>(F);

impl<F> sentry::TransportFactory for Transport<F>
where
    F: Fn(sentry::TransportOptions) -> Arc<dyn sentry::Transport> + Send + Sync,
{
    fn create_transport_with_options(
        &self,
        options: sentry::TransportOptions,
    ) -> Arc<dyn sentry::Transport> {
        self.0(options)
    }
}

/// The namespaces of a comma-separated list and `own`, or all of them if the list is empty.
pub fn scope(client: Client, list: &str, own: &str) -> Scope {
    let mut namespaces: Vec<String> = list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(Into::into)
        .collect();
    if !namespaces.is_empty() {
        namespaces.push(own.into());
    }
    Scope { client, namespaces }
}

/// A client that does not retry by itself: its retries would outlast every deadline of ours.
pub async fn client(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Client, Error> {
    let options = KubeConfigOptions {
        context: context.map(Into::into),
        ..KubeConfigOptions::default()
    };
    let config: Result<Config, Box<dyn std::error::Error>> = async {
        Ok(match (kubeconfig, context) {
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
    .await;
    let unusable = |error: &dyn std::error::Error| {
        Error(format!(
            "cannot find a cluster; check KUBECONFIG and the context: {error}"
        ))
    };
    let mut config = config.map_err(|error| unusable(&*error))?;
    config.default_retry = false;
    Client::try_from(config).map_err(|error| unusable(&error))
}

/// Completes on SIGTERM or SIGINT. The handlers are in place as soon as this is called.
pub fn stop_signal() -> impl Future<Output = ()> {
    let [mut terminate, mut interrupt] = [SignalKind::terminate(), SignalKind::interrupt()]
        .map(|kind| signal(kind).expect("these signals can be handled"));
    async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Listens on both address families, where the kernel has both.
pub fn listen(port: u16) -> std::io::Result<tokio::net::TcpListener> {
    use socket2::{Domain, Socket, Type};
    use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
    let (socket, address): (_, SocketAddr) = match Socket::new(Domain::IPV6, Type::STREAM, None) {
        Ok(socket) => socket
            .set_only_v6(false)
            .map(|()| (socket, (Ipv6Addr::UNSPECIFIED, port).into()))?,
        Err(_) => (
            Socket::new(Domain::IPV4, Type::STREAM, None)?,
            (Ipv4Addr::UNSPECIFIED, port).into(),
        ),
    };
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted connections inherit these.
    tune(&socket)?;
    socket.bind(&address.into())?;
    socket.listen(i32::MAX)?;
    tokio::net::TcpListener::from_std(socket.into())
}

/// Sends small writes at once, and notices within two minutes that a silent peer is gone.
pub fn tune(socket: &socket2::Socket) -> std::io::Result<()> {
    use std::time::Duration;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(
        &socket2::TcpKeepalive::new()
            .with_time(Duration::from_secs(30))
            .with_interval(Duration::from_secs(10)),
    )
}
