//! Finds and stops the operator of an installation. `elasti takeover` and `elasti release` both
//! begin with that.

use crate::{connect::ClusterFlags, fatal::Fatal, lease};
use clap::Args;
use elasti_crds::duration;
use elasti_watch::text::root_cause;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Container, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    core::Selector,
};
use serde_json::json;
use std::{collections::BTreeMap, time::Duration};
use tokio::time::{Instant, sleep, timeout_at};

const FIELD_MANAGER: &str = "elasti-handover";

#[derive(Args)]
pub struct Flags {
    /// The operator's Deployment
    #[arg(
        long,
        env = "ELASTI_OPERATOR_DEPLOYMENT_NAME",
        default_value = "elasti-operator-controller-manager"
    )]
    deployment: String,
    /// If that Deployment is gone: the namespaces to release, separated by commas, or "all"
    #[arg(long, value_name = "LIST")]
    pub namespaces: Option<String>,
    /// How long to try
    #[arg(long, default_value = "4m", value_parser = duration::parse)]
    timeout: Duration,
}

/// An installation of Elasti or KubeElasti.
pub struct Installation {
    pub client: Client,
    pub namespace: String,
    /// The name of its operator's Deployment.
    pub name: String,
    /// That Deployment, if it exists.
    pub deployment: Option<Deployment>,
    /// When the command gives up.
    pub deadline: Instant,
}

impl Installation {
    pub async fn find(cluster: &ClusterFlags, flags: &Flags) -> Result<Self, Fatal> {
        let mut installation = Self {
            deadline: Instant::now() + flags.timeout,
            client: cluster.client().await?,
            namespace: cluster.namespace.clone().unwrap_or_else(|| "elasti".into()),
            name: flags.deployment.clone(),
            deployment: None,
        };
        let deployments = installation.deployments();
        installation.deployment = installation
            .in_time(deployments.get_opt(&flags.deployment))
            .await?;
        Ok(installation)
    }

    /// The installation that an operator's Deployment belongs to. It is only for reading.
    pub fn of(client: Client, deployment: Deployment) -> Self {
        Self {
            client,
            namespace: deployment.namespace().unwrap_or_default(),
            name: deployment.name_any(),
            deployment: Some(deployment),
            deadline: Instant::now(),
        }
    }

    /// The namespaces that its operator serves, separated by commas. An empty list means all.
    pub fn served_namespaces(&self) -> &str {
        let mut arguments = self.arguments().iter();
        let from_flag =
            arguments.find_map(|argument| Some(argument.split_once("-watch-namespace=")?.1));
        let from_variable = self
            .variable("WATCH_NAMESPACES")
            .filter(|list| !list.is_empty());
        from_variable.or(from_flag).unwrap_or_default()
    }

    /// The labels that select its operator's pods.
    pub fn operator_labels(&self) -> BTreeMap<String, String> {
        let spec = self
            .deployment
            .as_ref()
            .and_then(|deployment| deployment.spec.as_ref());
        let labels = spec.and_then(|spec| spec.selector.match_labels.clone());
        labels.unwrap_or_default()
    }

    /// The arguments of the operator's container.
    pub fn arguments(&self) -> &[String] {
        self.container()
            .and_then(|container| container.args.as_deref())
            .unwrap_or_default()
    }

    /// Whether it is Elasti's. Both charts give the Deployment the same name.
    pub fn is_ours(&self) -> bool {
        self.container()
            .is_some_and(|container| runs_subcommand(container, "operator"))
    }

    /// One of its environment variables.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let mut variables = self.container()?.env.iter().flatten();
        variables
            .find(|variable| variable.name == name)?
            .value
            .as_deref()
    }

    /// Scales the operator to zero, waits until its pods are gone, and frees its Lease.
    pub async fn stop_operator(&self) -> Result<(), Fatal> {
        match &self.deployment {
            Some(_) => self.in_time(self.stop()).await,
            None => Ok(()),
        }
    }

    async fn stop(&self) -> kube::Result<()> {
        let Self {
            client,
            namespace,
            name,
            ..
        } = self;
        eprintln!("Stopping Deployment {namespace}/{name}");
        self.scale_operator(0).await?;

        let running = ListParams::default()
            .labels_from(&Selector::from_iter(self.operator_labels()))
            .fields("status.phase!=Failed,status.phase!=Succeeded");
        let pods = Api::<Pod>::namespaced(client.clone(), namespace);
        while !pods.list(&running).await?.items.is_empty() {
            sleep(Duration::from_millis(200)).await;
        }

        lease::vacate(&Api::namespaced(client.clone(), namespace), |holder| {
            holder.starts_with(name)
        })
        .await
    }

    /// Gives the operator the replicas that it had when it was found.
    pub async fn restart_operator(&self) -> kube::Result<()> {
        let spec = self
            .deployment
            .as_ref()
            .and_then(|found| found.spec.as_ref());
        match spec.and_then(|spec| spec.replicas) {
            Some(replicas) => self.scale_operator(replicas).await,
            None => Ok(()),
        }
    }

    async fn scale_operator(&self, replicas: i32) -> kube::Result<()> {
        let (name, deployments) = (&self.name, self.deployments());
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        deployments.patch_scale(name, &params, &patch).await?;

        // Helm 4 refuses to set a field that another manager owns, so we give up `replicas`.
        let mut managers = deployments
            .get(name)
            .await?
            .metadata
            .managed_fields
            .unwrap_or_default();
        let ours = managers.extract_if(.., |entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
        if ours.count() > 0 {
            let patch = Patch::Merge(json!({"metadata": {"managedFields": managers}}));
            deployments.patch(name, &params, &patch).await?;
        }
        Ok(())
    }

    fn deployments(&self) -> Api<Deployment> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn container(&self) -> Option<&Container> {
        let pod = self
            .deployment
            .as_ref()?
            .spec
            .as_ref()?
            .template
            .spec
            .as_ref()?;
        pod.containers
            .iter()
            .find(|container| container.name == "manager")
    }

    async fn in_time<T>(&self, work: impl Future<Output = kube::Result<T>>) -> Result<T, Fatal> {
        let cause = match timeout_at(self.deadline, work).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) => root_cause(&error),
            Err(_) => "it took too long; see whether its pods are stuck".into(),
        };
        Err(Fatal(format!(
            "cannot stop Deployment {}/{}: {cause}",
            self.namespace, self.name
        )))
    }
}

/// Whether a container runs one of our subcommands. KubeElasti's programs have none.
pub fn runs_subcommand(container: &Container, subcommand: &str) -> bool {
    container
        .args
        .iter()
        .flatten()
        .next()
        .is_some_and(|first| first == subcommand)
}
