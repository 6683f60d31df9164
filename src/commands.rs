//! The commands for people. They act through the Kubernetes API, under the user's own RBAC.

pub mod drive;
pub mod init;
pub mod status;
mod summary;
pub mod why;

use crate::process;
use clap::{Args, ValueEnum};
use elasti_actors::http::root_cause;
use elasti_crds::ElastiService;
use kube::{Api, Client};
use serde::Serialize;
use std::{fmt::Display, io::Write, path::PathBuf, time::Duration};

const DEADLINE: Duration = Duration::from_secs(30);

/// Why a command did not succeed. Each kind has its own exit code; 2 is for a wrong command line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Failed(String),
    /// The command worked, but the workload is not as it should be.
    #[error("{0}")]
    Unmet(String),
    #[error("{0}")]
    NotFound(String),
}

impl Error {
    pub fn code(&self) -> u8 {
        match self {
            Self::Failed(_) => 1,
            Self::Unmet(_) => 3,
            Self::NotFound(_) => 4,
        }
    }
}

/// kubectl's flags for choosing a cluster.
#[derive(Args)]
pub struct Place {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

impl Place {
    pub async fn client(&self) -> Result<Client, process::Error> {
        process::client(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    async fn connect(&self) -> Result<Session, Error> {
        let client = self
            .client()
            .await
            .map_err(|error| Error::Failed(error.0))?;
        Ok(Session {
            namespace: self
                .namespace
                .clone()
                .unwrap_or_else(|| client.default_namespace().into()),
            client,
        })
    }
}

struct Session {
    client: Client,
    namespace: String,
}

impl Session {
    fn elasti_services(&self) -> Api<ElastiService> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn elasti_service(&self, name: &str) -> Result<ElastiService, Error> {
        let (api, namespace) = (self.elasti_services(), &self.namespace);
        let missing = || {
            format!(
                "there is no ElastiService {name} in namespace {namespace}; `elasti status -A` lists them"
            )
        };
        call("read the ElastiService", api.get_opt(name))
            .await?
            .ok_or_else(|| Error::NotFound(missing()))
    }
}

/// `task` follows "cannot".
async fn call<T>(task: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let cause = match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => {
            "the cluster lacks that kind; is Elasti installed?".into()
        }
        Ok(Err(kube::Error::Api(status))) => status.message,
        Ok(Err(error)) => format!(
            "{}; check the context, and that the cluster is reachable",
            root_cause(&error)
        ),
        Err(_) => "the API server did not answer".into(),
    };
    Err(Error::Failed(format!("cannot {task}: {cause}")))
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    fn print(self, value: &impl Serialize) {
        match self {
            Self::Json => say(serde_json::to_string_pretty(value).expect("it is plain data")),
            Self::Yaml => say(format_args!(
                "---\n{}",
                serde_saphyr::to_string(value)
                    .expect("it is plain data")
                    .trim_end()
            )),
        }
    }
}

/// Prints a line, with its colours only on a terminal. A reader that has had enough, such as `head`, ends the program.
fn say(line: impl Display) {
    if writeln!(anstream::stdout(), "{line}").is_err() {
        std::process::exit(0);
    }
}

/// Someone else's text on one line, with nothing in it that a terminal would obey.
fn plain(text: &str) -> String {
    text.split(char::is_control)
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
