//! Whether the resolvers can stand in for the managed Services, and connect to their pods.
//!
//! The resolvers try that themselves before each sleep. A NetworkPolicy that will stop them can be
//! found sooner.

use super::finding::{Finding, Topic, some_of};
use crate::{
    commands::{
        error::Error,
        resolver_access::{Question, needed_policy},
        session::call,
    },
    installation::Installation,
};
use elasti_crds::{
    ElastiService, Managed,
    conditions::READY,
    names::{is_api_version, is_object_name},
};
use futures_util::{StreamExt, stream};
use k8s_openapi::api::{core::v1::Service, networking::v1::NetworkPolicy};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use serde_json::Value;
use std::collections::BTreeMap;

/// The reasons of `Ready` that lie with the resolvers or the network.
const REASONS: [&str; 4] = [
    "PodsUnreachable",
    "PolicyNotMirrored",
    "NoResolver",
    "NoResolverPort",
];
/// The most ElastiServices that are compared with their namespaces' NetworkPolicies.
const MAX_COMPARED: usize = 500;
const CALLS_IN_FLIGHT: usize = 16;

pub(super) async fn check(installation: &Installation) -> Result<Vec<Finding>, Error> {
    let mut objects = Vec::<ElastiService>::new();
    let mut policies = BTreeMap::<String, Vec<Value>>::new();
    for namespace in installation.served_namespaces().split(',') {
        let client = &installation.client;
        let listed = list(client, namespace, ApiResource::erase::<ElastiService>(&())).await?;
        objects.extend(
            listed
                .into_iter()
                .filter_map(|object| object.try_parse().ok()),
        );

        for mut policy in list(client, namespace, ApiResource::erase::<NetworkPolicy>(&())).await? {
            let of_namespace = policies.entry(policy.namespace().unwrap_or_default());
            of_namespace.or_default().push(policy.data["spec"].take());
        }
    }

    let reported = REASONS
        .iter()
        .filter_map(|reason| reported(&objects, reason));
    let mut faults: Vec<_> = reported.collect();
    let under_policies = objects.iter().filter_map(|object| {
        let policies = policies.get(&object.namespace()?)?;
        Some(async move {
            missing_policy(installation, object, policies)
                .await
                .map(|_| object)
        })
    });
    let compared = stream::iter(under_policies.take(MAX_COMPARED)).buffered(CALLS_IN_FLIGHT);
    let shut_out: Vec<_> = compared.filter_map(async |finding| finding).collect().await;
    if !shut_out.is_empty() {
        faults.push(Topic::Reach.problem(format_args!(
            "NetworkPolicies keep the resolvers from the pods of {}; for each, \
             `elasti init SERVICE -n NAMESPACE --network-policy --elasti-namespace {}` prints one that lets them in",
            some_of(shut_out.into_iter().map(full_name)),
            installation.namespace
        )));
    }
    Ok(Topic::Reach.or_ok(
        faults,
        format_args!(
            "nothing is known to keep the resolvers from the pods of any ElastiService, of {}",
            objects.len()
        ),
    ))
}

/// An empty namespace means all.
async fn list(
    client: &Client,
    namespace: &str,
    kind: ApiResource,
) -> Result<Vec<DynamicObject>, Error> {
    let api = match namespace {
        "" => Api::<DynamicObject>::all_with(client.clone(), &kind),
        _ => Api::namespaced_with(client.clone(), namespace, &kind),
    };
    let task = format!("list {}", kind.plural);
    Ok(call(&task, api.list(&ListParams::default())).await?.items)
}

fn full_name(object: &ElastiService) -> String {
    let namespace = object.namespace().unwrap_or_default();
    format!("{namespace}/{}", object.name_any())
}

/// One finding for all the objects that have a reason, with the message of the first.
fn reported(objects: &[ElastiService], reason: &str) -> Option<Finding> {
    let message_of = |object: &ElastiService| {
        let ready = object.status.as_ref()?.condition(READY)?;
        (ready.reason == reason).then(|| ready.message.clone())
    };
    let message = objects.iter().find_map(message_of)?;
    let affected = objects.iter().filter(|object| message_of(object).is_some());
    let names = some_of(affected.map(full_name));
    Some(Topic::Reach.problem(format_args!("{reason} for {names}: {message}")))
}

/// The policy that would let the resolvers in. There is none if they are admitted, or if the Service
/// or a pod template cannot be read.
async fn missing_policy(
    installation: &Installation,
    object: &ElastiService,
    policies: &[Value],
) -> Option<Value> {
    let (client, namespace) = (&installation.client, object.namespace()?);
    let managed: &Managed = object.status.as_ref()?.managed.as_ref()?;
    let (service_name, target) = (managed.services().next()?, &managed.scale_target_ref);
    let (group, version) = target.api_version.split_once('/')?;
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &target.kind));
    // A tenant can write a status, and these go into an address.
    let names = [service_name, &target.name, &kind.plural];
    if !names.into_iter().all(is_object_name) || !is_api_version(&target.api_version) {
        return None;
    }

    let services = Api::<Service>::namespaced(client.clone(), &namespace);
    let service = call("read a Service", services.get(service_name)).await;
    let workloads = Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &kind);
    let workload = call("read a workload", workloads.get(&target.name)).await;
    needed_policy(&Question {
        namespace: &namespace,
        elasti_namespace: &installation.namespace,
        service_name,
        service: &service.ok()?.spec?,
        template: workload.ok()?.data.pointer("/spec/template")?,
        policies: policies.to_vec(),
    })
}
