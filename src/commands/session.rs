//! A command's connection to the cluster.

use super::{error::Error, output::plain};
use crate::connect::ClusterFlags;
use clap::Args;
use elasti_crds::{AGENT_CONFIG_MAP, ElastiGroup, ElastiService};
use elasti_watch::text::root_cause;
use k8s_openapi::{NamespaceResourceScope, api::core::v1::ConfigMap};
use kube::{
    Api, Client, Resource,
    api::{ListParams, Patch, PatchParams},
    core::{DeserializeGuard, error_boundary::InvalidObject},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::{collections::BTreeMap, fmt::Debug, time::Duration};

const DEADLINE: Duration = Duration::from_secs(30);
const OBJECTS_PER_CALL: u32 = 500;

/// The flag of the commands that read Elasti's own namespace.
#[derive(Args)]
pub(super) struct Home {
    /// The namespace that Elasti is installed in, which has its settings and its record
    #[arg(
        long,
        env = "ELASTI_NAMESPACE",
        default_value = "elasti",
        value_name = "NAMESPACE"
    )]
    pub(super) elasti_namespace: String,
}

#[derive(Clone)]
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

    /// Whether the installation in a namespace is known to run the node agent.
    pub(super) async fn has_agent(&self, elasti_namespace: &str) -> bool {
        self.config_map(elasti_namespace, AGENT_CONFIG_MAP)
            .await
            .is_some()
    }

    /// The data of one of the ConfigMaps that the chart lets tenants read.
    pub(super) async fn config_map(
        &self,
        elasti_namespace: &str,
        name: &str,
    ) -> Option<BTreeMap<String, String>> {
        let maps = Api::<ConfigMap>::namespaced(self.client.clone(), elasti_namespace);
        let found = call("read Elasti's settings", maps.get(name)).await;
        Some(found.ok()?.data.unwrap_or_default())
    }

    pub(super) fn elasti_services(&self) -> Api<ElastiService> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// The objects of a kind in the session's namespace, or in all.
    pub(super) fn api<Kind>(&self, all_namespaces: bool) -> Api<Kind>
    where
        Kind: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        match all_namespaces {
            true => Api::all(self.client.clone()),
            false => Api::namespaced(self.client.clone(), &self.namespace),
        }
    }

    /// There are none for a user who may not list them, or in a cluster that lacks the kind.
    pub(super) async fn list_groups(
        &self,
        all_namespaces: bool,
    ) -> Result<Vec<ElastiGroup>, Error> {
        let api = self.api::<DeserializeGuard<ElastiGroup>>(all_namespaces);
        let readable = |listed: DeserializeGuard<ElastiGroup>| {
            let warn = |invalid: &InvalidObject| {
                let name = invalid.metadata.name.as_deref().unwrap_or_default();
                eprintln!(
                    "warning: ElastiGroup {name} cannot be read: {}",
                    plain(&invalid.error)
                );
            };
            listed.0.inspect_err(warn).ok()
        };
        let listed = self.list_if_allowed(&api, ListParams::default()).await?;
        Ok(listed.into_iter().filter_map(readable).collect())
    }

    /// Those that can be decoded.
    pub(super) async fn list_elasti_services(
        &self,
        all_namespaces: bool,
    ) -> Result<Vec<ElastiService>, Error> {
        let api = self.api::<DeserializeGuard<ElastiService>>(all_namespaces);
        let listed = call("list ElastiServices", api.list(&ListParams::default())).await?;
        Ok(listed
            .into_iter()
            .filter_map(|listed| listed.0.ok())
            .collect())
    }

    /// There are none for a user who may not list them, or in a cluster that lacks the kind.
    pub(super) async fn list_if_allowed<Kind>(
        &self,
        api: &Api<Kind>,
        mut params: ListParams,
    ) -> Result<Vec<Kind>, Error>
    where
        Kind: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
    {
        params.limit.get_or_insert(OBJECTS_PER_CALL);
        let (task, mut all) = (format!("list {}s", Kind::kind(&())), Vec::new());
        loop {
            let listing = async {
                match api.list(&params).await {
                    Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Ok(None),
                    listed => listed.map(Some),
                }
            };
            let Some(page) = call(&task, listing).await? else {
                return Ok(all);
            };
            all.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// The same connection, for another namespace.
    pub(super) fn within(&self, namespace: &str) -> Self {
        Self {
            client: self.client.clone(),
            namespace: namespace.into(),
        }
    }

    /// Sets annotations, and removes those that are null.
    pub(super) async fn annotate<Kind>(&self, name: &str, annotations: &Value) -> Result<(), Error>
    where
        Kind: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + DeserializeOwned
            + Debug,
    {
        let params = PatchParams {
            field_manager: Some("elasti".into()),
            ..PatchParams::default()
        };
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let (api, task) = (
            self.api::<Kind>(false),
            format!("annotate the {}", Kind::kind(&())),
        );
        call(&task, api.patch(name, &params, &patch))
            .await
            .map(drop)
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
