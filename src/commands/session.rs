//! A command's connection to the cluster.

use super::error::Error;
use crate::connect::ClusterFlags;
use elasti_crds::ElastiService;
use elasti_watch::text::root_cause;
use kube::{Api, Client};
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(30);

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) namespace: String,
}

impl Session {
    pub(super) async fn open(cluster: &ClusterFlags) -> Result<Self, Error> {
        let client = cluster
            .client()
            .await
            .map_err(|error| Error::Failed(error.0))?;
        let namespace = cluster
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace())
            .into();
        Ok(Self { client, namespace })
    }

    pub(super) fn elasti_services(&self) -> Api<ElastiService> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(super) async fn elasti_service(&self, name: &str) -> Result<ElastiService, Error> {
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

/// Makes a call, with a deadline. `task` says what it is for, in words that can follow "cannot".
pub(super) async fn call<T>(
    task: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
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
