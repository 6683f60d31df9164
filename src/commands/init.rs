//! `elasti init`: writes the ElastiService for a Service, and warns of what would go wrong.

use super::{Error, Format, Place, Session, call};
use clap::Args;
use elasti_actors::informer::unsupported;
use elasti_crds::names::ROLLOUT_REVISION_LABEL;
use k8s_openapi::api::core::v1::Service;
use kube::{
    Api,
    api::{DynamicObject, ListParams},
    core::{ApiResource, GroupVersionKind},
};
use serde_json::{Value, json};

/// A readiness probe with a longer period than this keeps traffic on the resolver, or callers waiting, noticeably.
const SLOW_PERIOD: i64 = 5;

#[derive(Args)]
pub struct Flags {
    /// The Service that callers use
    service: String,
    /// The manifest's format
    #[arg(short, long, default_value = "yaml")]
    output: Format,
}

pub async fn run(place: &Place, flags: Flags) -> Result<(), Error> {
    let (session, name) = (place.connect().await?, &flags.service);
    let (services, namespace) = (
        Api::<Service>::namespaced(session.client.clone(), &session.namespace),
        &session.namespace,
    );
    let missing = || {
        Error::NotFound(format!(
            "there is no Service {name} in namespace {namespace}; `kubectl get services` lists them"
        ))
    };
    let service = call("read the Service", services.get_opt(name))
        .await?
        .ok_or_else(missing)?
        .spec
        .unwrap_or_default();
    let mut warnings: Vec<String> = unsupported(&service)
        .map(|why| format!("Service {name} will never sleep: {why}"))
        .into_iter()
        .collect();

    let mut selector = service.selector.unwrap_or_default();
    selector.remove(ROLLOUT_REVISION_LABEL);
    let selected = |workload: &Value| {
        !selector.is_empty()
            && selector.iter().all(|(key, value)| {
                workload["spec"]["template"]["metadata"]["labels"][key] == *value
            })
    };
    let rollouts = list(
        &session,
        "argoproj.io",
        "v1alpha1",
        "Rollout",
        &mut warnings,
    )
    .await;
    let mut workloads = rollouts.clone();
    for kind in ["Deployment", "StatefulSet"] {
        workloads.extend(list(&session, "apps", "v1", kind, &mut warnings).await);
    }
    workloads.retain(selected);
    let [workload] = workloads.as_slice() else {
        warnings
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}"));
        let found: Vec<_> = workloads.iter().map(title).collect();
        return Err(match found.is_empty() {
            true => Error::NotFound(format!(
                "Service {name} selects the pods of no Deployment, StatefulSet or Rollout; check its selector"
            )),
            false => Error::Unmet(format!(
                "Service {name} selects {}, and only one can be scaled; give each a Service",
                found.join(" and ")
            )),
        });
    };
    warnings.extend(review(workload));
    // A Rollout that borrows a Deployment's template is what holds the replicas.
    let target = rollouts
        .iter()
        .find(|rollout| refers(&rollout["spec"]["workloadRef"], workload))
        .unwrap_or(workload);

    let mut spec = json!({
        "service": name,
        "scaleTargetRef": {"apiVersion": target["apiVersion"], "kind": target["kind"], "name": target["metadata"]["name"]},
        "minTargetReplicas": target["spec"]["replicas"].as_i64().unwrap_or(1).max(1),
        "cooldownPeriod": 900,
        "triggers": [{"type": "traffic"}],
    });
    // KEDA makes an HPA of its own, so it is looked for last, and wins.
    for (type_, group, version, kind, least) in [
        (
            "hpa",
            "autoscaling",
            "v2",
            "HorizontalPodAutoscaler",
            "minReplicas",
        ),
        (
            "keda",
            "keda.sh",
            "v1alpha1",
            "ScaledObject",
            "minReplicaCount",
        ),
    ] {
        let all = list(&session, group, version, kind, &mut warnings).await;
        if let Some(autoscaler) = all
            .iter()
            .find(|autoscaler| refers(&autoscaler["spec"]["scaleTargetRef"], target))
        {
            spec["autoscaler"] = json!({"type": type_, "name": autoscaler["metadata"]["name"]});
            spec["minTargetReplicas"] = autoscaler["spec"][least]
                .as_i64()
                .unwrap_or(1)
                .max(1)
                .into();
        }
    }
    let existing = list(
        &session,
        "elasti.truefoundry.com",
        "v1alpha1",
        "ElastiService",
        &mut warnings,
    )
    .await;
    let rival = existing
        .iter()
        .find(|es| es["spec"]["service"] == *name && es["metadata"]["name"] != *name);
    warnings.extend(rival.map(|es| {
        format!(
            "{} already names Service {name}, so this one would do nothing; edit that one",
            title(es)
        )
    }));

    let metadata = json!({"name": name, "namespace": namespace});
    flags.output.print(&json!({"apiVersion": "elasti.truefoundry.com/v1alpha1", "kind": "ElastiService", "metadata": metadata, "spec": spec}));
    warnings
        .iter()
        .for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}

/// The namespace's objects of a kind. A kind that is not installed has none.
async fn list(
    session: &Session,
    group: &str,
    version: &str,
    kind: &str,
    warnings: &mut Vec<String>,
) -> Vec<Value> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let api = Api::<DynamicObject>::namespaced_with(
        session.client.clone(),
        &session.namespace,
        &resource,
    );
    let listed = async {
        match api.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
            listed => listed.map(|list| list.items),
        }
    };
    let objects = call(&format!("look for a {kind}"), listed)
        .await
        .inspect_err(|error| warnings.push(error.to_string()));
    let describe = |it: DynamicObject| json!({"apiVersion": resource.api_version, "kind": kind, "metadata": {"name": it.metadata.name}, "spec": it.data["spec"]});
    objects.into_iter().flatten().map(describe).collect()
}

fn title(object: &Value) -> String {
    [&object["kind"], &object["metadata"]["name"]]
        .map(|part| part.as_str().unwrap_or_default())
        .join(" ")
}

fn refers(reference: &Value, workload: &Value) -> bool {
    reference["name"] == workload["metadata"]["name"]
        && workload["kind"] == reference["kind"].as_str().unwrap_or("Deployment")
}

/// What in a workload's pods would lose requests, slow a wake, or prevent sleep.
fn review(workload: &Value) -> Vec<String> {
    let pod = &workload["spec"]["template"]["spec"];
    let containers = pod["containers"]
        .as_array()
        .map(Vec::as_slice)
        .unwrap_or_default();
    let probes: Vec<&Value> = containers
        .iter()
        .map(|container| &container["readinessProbe"])
        .filter(|probe| probe.is_object())
        .collect();
    let longest = |field: &str, default| {
        probes
            .iter()
            .map(|probe| probe[field].as_i64().unwrap_or(default))
            .max()
            .unwrap_or(0)
    };
    let (period, delay) = (
        longest("periodSeconds", 10),
        longest("initialDelaySeconds", 0),
    );
    let findings = [
        (
            containers.iter().all(|container| container["lifecycle"]["preStop"].is_null()),
            "has no preStop hook, so a pod may stop before its last callers arrive; add lifecycle.preStop.sleep.seconds: 3".into(),
        ),
        (probes.is_empty(), "has no readiness probe, so callers go to its pods before those can answer; add one".into()),
        (period > SLOW_PERIOD, format!("is probed every {period} s, so Kubernetes learns late that a pod is ready; set periodSeconds to 1 or 2")),
        (delay > 0, format!("has an initialDelaySeconds of {delay}, which every wake waits out; use a startupProbe in its place")),
        (pod["hostNetwork"] == true, "uses the host's network, which the traffic trigger cannot measure; use a prometheus trigger".into()),
    ];
    findings
        .into_iter()
        .filter(|(found, _)| *found)
        .map(|(_, words): (_, String)| format!("{} {words}", title(workload)))
        .collect()
}
