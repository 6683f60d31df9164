//! `elasti takeover` and `elasti release`: the two ends of an installation's life. Both stop the running operator.

use crate::{
    commands::Place,
    operator::{
        self,
        lease::{self, Election},
    },
    process::{self, Error},
};
use clap::Args;
use elasti_actors::{Config, Operator, http::root_cause};
use elasti_crds::duration;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Container, Pod},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

const MANAGER: &str = "elasti-handover";

#[derive(Args)]
pub struct Flags {
    /// The namespace that Elasti is installed in, from --namespace.
    #[arg(skip)]
    home: String,
    /// The operator's Deployment
    #[arg(
        long,
        env = "ELASTI_OPERATOR_DEPLOYMENT_NAME",
        default_value = "elasti-operator-controller-manager"
    )]
    deployment: String,
    /// If that Deployment is gone: the namespaces to release, separated by commas, or "all"
    #[arg(long, value_name = "LIST")]
    namespaces: Option<String>,
    /// How long to try
    #[arg(long, default_value = "4m", value_parser = duration::parse)]
    timeout: Duration,
}

/// Their operator would point its slices at our resolvers too, on a port that we do not route.
pub async fn takeover(place: &Place, mut flags: Flags) -> Result<(), Error> {
    let deadline = Instant::now() + flags.timeout;
    let (client, deployment) = flags.find(place, deadline).await?;
    let ours = |deployment: &Deployment| {
        manager(deployment)
            .and_then(|it| it.args.as_ref()?.first())
            .is_some_and(|it| it == "operator")
    };
    match deployment.filter(|deployment| !ours(deployment)) {
        Some(theirs) => flags.within(deadline, stop(&client, &theirs)).await?,
        None => eprintln!(
            "No KubeElasti operator is running as Deployment {}.",
            flags.deployment
        ),
    }
    Ok(())
}

/// Runs the operator's own actors, with every ElastiService treated as deleted.
pub async fn release(place: &Place, mut flags: Flags) -> Result<(), Error> {
    let deadline = Instant::now() + flags.timeout;
    let (client, deployment) = flags.find(place, deadline).await?;
    let setting = |name: &str| {
        manager(deployment.as_ref()?)?
            .env
            .iter()
            .flatten()
            .find(|it| it.name == name)?
            .value
            .clone()
    };
    let arguments = deployment
        .as_ref()
        .and_then(manager)
        .and_then(|it| it.args.clone())
        .unwrap_or_default();
    let fallback = arguments
        .iter()
        .find_map(|argument| Some(argument.split_once("-watch-namespace=")?.1.to_owned()));
    let namespaces = match (&deployment, flags.namespaces.as_deref()) {
        (Some(_), _) => setting("WATCH_NAMESPACES")
            .filter(|list| !list.is_empty())
            .or(fallback)
            .unwrap_or_default(),
        (None, Some(list)) => {
            if list == "all" {
                String::new()
            } else {
                list.into()
            }
        }
        (None, None) => {
            let (namespace, name) = (&flags.home, &flags.deployment);
            return Err(Error(format!(
                "there is no Deployment {namespace}/{name}; give --namespace and --deployment, or, if it is gone, --namespaces"
            )));
        }
    };
    let usual = Config::new(&flags.home);
    let resolvers =
        setting("ELASTI_RESOLVER_SERVICE_NAME").map(|name| usual.resolver_service.sibling(&name));
    let config = Config {
        resolver_service: resolvers.unwrap_or(usual.resolver_service),
        resolver_port: setting("ELASTI_RESOLVER_PORT")
            .and_then(|port| port.parse().ok())
            .unwrap_or(usual.resolver_port),
        // Whatever ports are recorded are kept until their slices go.
        ports: 1024..=u16::MAX,
        target_ref: setting("SLICE_TARGET_REF").is_none_or(|on| on != "false"),
        private_services: setting("PRIVATE_SERVICES").is_some_and(|on| on == "true"),
        ..usual
    };
    let scope = process::scope(client.clone(), &namespaces, &flags.home);
    let operator = Operator::start(&scope, client.clone(), config)
        .map_err(|error| Error(error.to_string()))?;
    operator.release();
    if let Some(deployment) = &deployment {
        flags.within(deadline, stop(&client, deployment)).await?;
    }
    let election = Election::new(client, &flags.home, None);
    let outcome = tokio::select! {
        error = operator::lead(&operator, deployment.as_ref().map(|_| &election)) => Err(error),
        outcome = all_released(&operator, deadline) => outcome,
    };
    election.resign().await;
    outcome
}

async fn all_released(operator: &Operator, deadline: Instant) -> Result<(), Error> {
    let mut reported = 0;
    loop {
        let mut left = operator.elasti_services().all();
        left.retain(|(_, es)| es.finalizer.is_some() || es.status.managed.is_some());
        if operator.elasti_services().absent() || (operator.synced() && left.is_empty()) {
            eprintln!(
                "Every workload is handed back. The operator stays at zero replicas until you scale it up."
            );
            return Ok(());
        }
        if std::mem::replace(&mut reported, left.len()) != left.len() {
            eprintln!("Waiting for {} ElastiServices", left.len());
        }
        if Instant::now() >= deadline {
            let names: Vec<_> = left.iter().take(10).map(|(key, _)| key.as_str()).collect();
            let cause = match operator.synced() {
                true => format!(
                    "{} ElastiServices are not handed back, such as {}; see their Events",
                    left.len(),
                    names.join(", ")
                ),
                false => "ElastiServices, Services or EndpointSlices cannot be listed; check your permissions".into(),
            };
            return Err(Error(format!(
                "{cause}, and run this again. The operator is stopped"
            )));
        }
        sleep(Duration::from_millis(250)).await;
    }
}

impl Flags {
    async fn find(
        &mut self,
        place: &Place,
        deadline: Instant,
    ) -> Result<(Client, Option<Deployment>), Error> {
        let client = place.client().await?;
        self.home = place.namespace.clone().unwrap_or_else(|| "elasti".into());
        let deployments = Api::namespaced(client.clone(), &self.home);
        Ok((
            client,
            self.within(deadline, deployments.get_opt(&self.deployment))
                .await?,
        ))
    }

    async fn within<T>(
        &self,
        deadline: Instant,
        work: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let failed = |cause: String| {
            Error(format!(
                "cannot stop Deployment {}/{}: {cause}",
                self.home, self.deployment
            ))
        };
        let outcome = timeout_at(deadline, work)
            .await
            .map_err(|_| failed("it took too long; see whether its pods are stuck".into()))?;
        outcome.map_err(|error| failed(root_cause(&error)))
    }
}

fn manager(deployment: &Deployment) -> Option<&Container> {
    deployment
        .spec
        .as_ref()?
        .template
        .spec
        .as_ref()?
        .containers
        .iter()
        .find(|container| container.name == "manager")
}

/// Scales an operator to zero, waits until its pods are gone, and frees its Lease.
async fn stop(client: &Client, deployment: &Deployment) -> kube::Result<()> {
    let (namespace, name) = (
        deployment.namespace().unwrap_or_default(),
        deployment.name_any(),
    );
    eprintln!("Stopping Deployment {namespace}/{name}");
    let deployments = Api::<Deployment>::namespaced(client.clone(), &namespace);
    let params = PatchParams {
        field_manager: Some(MANAGER.into()),
        ..PatchParams::default()
    };
    deployments
        .patch_scale(
            &name,
            &params,
            &Patch::Merge(json!({"spec": {"replicas": 0}})),
        )
        .await?;
    let labels = deployment
        .spec
        .iter()
        .flat_map(|spec| &spec.selector.match_labels)
        .flatten();
    let selector = labels
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(",");
    let running = ListParams::default()
        .labels(&selector)
        .fields("status.phase!=Failed,status.phase!=Succeeded");
    while !Api::<Pod>::namespaced(client.clone(), &namespace)
        .list(&running)
        .await?
        .items
        .is_empty()
    {
        sleep(Duration::from_millis(200)).await;
    }
    // Helm 4 refuses to set a field that another manager owns, so our claim to `replicas` is given up.
    let mut managers = deployments
        .get(&name)
        .await?
        .metadata
        .managed_fields
        .unwrap_or_default();
    if managers
        .extract_if(.., |entry| entry.manager.as_deref() == Some(MANAGER))
        .count()
        > 0
    {
        deployments
            .patch(
                &name,
                &params,
                &Patch::Merge(json!({"metadata": {"managedFields": managers}})),
            )
            .await?;
    }
    lease::vacate(&Api::namespaced(client.clone(), &namespace), |holder| {
        holder.starts_with(&name)
    })
    .await
}
