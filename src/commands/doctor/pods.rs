//! An installation's own pods.

use crate::{
    commands::{error::Error, session::call},
    installation::Installation,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams, core::Selector};

/// Those that have not ended, and are not stopping.
#[derive(Default)]
pub(super) struct Pods {
    pub(super) operators: Vec<OwnPod>,
    pub(super) resolvers: Vec<OwnPod>,
    pub(super) agents: Vec<OwnPod>,
}

#[derive(Clone, Default)]
pub(super) struct OwnPod {
    pub(super) name: String,
    pub(super) node: Option<String>,
    pub(super) image: String,
    pub(super) service_account: String,
    /// There is none if it is ready.
    pub(super) why_unready: Option<String>,
}

impl Pods {
    pub(super) async fn list(installation: &Installation) -> Result<Self, Error> {
        let mut labels = installation.operator_labels();
        labels.remove("control-plane");
        let running = ListParams::default()
            .labels_from(&Selector::from_iter(labels))
            .fields("status.phase!=Failed,status.phase!=Succeeded");
        let api = Api::<Pod>::namespaced(installation.client.clone(), &installation.namespace);

        let mut pods = Self::default();
        for pod in call("list Elasti's pods", api.list(&running)).await? {
            let component = match pod.labels().get("app").map(String::as_str) {
                _ if pod.metadata.deletion_timestamp.is_some() => continue,
                Some("elasti-resolver") => &mut pods.resolvers,
                Some("elasti-agent") => &mut pods.agents,
                _ if pod.labels().contains_key("control-plane") => &mut pods.operators,
                _ => continue,
            };
            component.push(OwnPod::of(pod));
        }
        Ok(pods)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &OwnPod> {
        [&self.operators, &self.resolvers, &self.agents]
            .into_iter()
            .flatten()
    }
}

impl OwnPod {
    fn of(pod: Pod) -> Self {
        let (name, why_unready) = (pod.name_any(), why_unready(&pod));
        let spec = pod.spec.unwrap_or_default();
        // A mesh may have put its own container first.
        let mut containers = spec.containers.into_iter();
        let ours =
            containers.find(|container| ["manager", "proxy", "agent"].contains(&&*container.name));
        Self {
            name,
            node: spec.node_name,
            image: ours
                .and_then(|container| container.image)
                .unwrap_or_default(),
            service_account: spec.service_account_name.unwrap_or_default(),
            why_unready,
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.why_unready.is_none()
    }
}

fn why_unready(pod: &Pod) -> Option<String> {
    let status = pod.status.clone().unwrap_or_default();
    let conditions = status.conditions.unwrap_or_default();
    let condition = |type_: &str| conditions.iter().find(|condition| condition.type_ == type_);
    if condition("Ready").is_some_and(|ready| ready.status == "True") {
        return None;
    }

    let mut containers = status.container_statuses.into_iter().flatten();
    let waiting = containers.find_map(|container| container.state?.waiting);
    let waiting = waiting.and_then(|waiting| waiting.message.or(waiting.reason));
    let unscheduled = condition("PodScheduled").and_then(|condition| condition.message.clone());
    let cause = waiting.or(unscheduled);
    Some(cause.unwrap_or_else(|| "its readiness probe has not passed".into()))
}
