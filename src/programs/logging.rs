//! Logs, and error reports to Sentry.

use clap::Args;
use elasti_actors::http;
use sentry::transports::ReqwestHttpTransportOptions;
use std::{io::IsTerminal, sync::Arc};
use tracing_subscriber::{
    EnvFilter, Layer, filter::LevelFilter, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

#[derive(Args)]
#[group(skip)]
pub struct LogFlags {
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

impl LogFlags {
    /// Starts logging, as JSON unless to a terminal. `level` overrides the flag. Errors go to
    /// Sentry for as long as the guard is kept.
    pub fn start(&self, level: Option<&str>) -> Option<sentry::ClientInitGuard> {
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
}

/// Lets a closure make Sentry's transport.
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
