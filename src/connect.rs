//! Finds the cluster, and the namespaces to watch in it.

use crate::fatal::Fatal;
use clap::Args;
use elasti_watch::{CacheBudget, Scope};
use kube::{
    Client, Config,
    config::{AuthInfo, KubeConfigOptions, Kubeconfig},
};
use std::{error::Error, path::PathBuf, rc::Rc};

/// kubectl's flags for choosing a cluster.
#[derive(Args)]
pub struct ClusterFlags {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl ClusterFlags {
    /// A client with connections of its own.
    pub async fn client(&self) -> Result<Client, Fatal> {
        self.connect(|_| ()).await
    }

    /// One that has no credentials.
    pub async fn anonymous_client(&self) -> Result<Client, Fatal> {
        self.connect(|config| config.auth_info = AuthInfo::default())
            .await
    }

    async fn connect(&self, adjust: fn(&mut Config)) -> Result<Client, Fatal> {
        let client = self.try_connect(adjust).await;
        client.map_err(|error| {
            Fatal(format!(
                "cannot find a cluster; check KUBECONFIG and the context: {error}"
            ))
        })
    }

    async fn try_connect(&self, adjust: fn(&mut Config)) -> Result<Client, Box<dyn Error>> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        };
        // The client's own retries would outlast every deadline of ours.
        config.default_retry = false;
        adjust(&mut config);
        Ok(Client::try_from(config)?)
    }
}

/// The namespaces of a comma-separated list, or all of them if the list is empty. `own` is always
/// included, since the resolvers are there.
pub fn scope(client: Client, list: &str, home: &str, cache: Rc<CacheBudget>) -> Scope {
    let names = list
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty());
    let mut namespaces: Vec<String> = names.map(Into::into).collect();
    if !namespaces.is_empty() {
        namespaces.push(home.into());
    }
    Scope {
        client,
        namespaces,
        cache,
    }
}
