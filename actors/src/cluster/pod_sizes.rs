//! Reads the requests of a workload's pods, and changes them in place.

use super::{
    client::{ApiClient, Error, patch_params},
    elasti_service::json_patch,
    pods::PodQuery,
};
use elasti_core::doze::{
    Amounts, FormerRequests, Listing, MAX_REQUESTS, Pending, Pod, Request, Resize, Resource,
};
use elasti_crds::ScaleTargetRef;
use elasti_watch::{
    Key, quantity,
    read::{Field, fields, request_for, whole},
};
use k8s_openapi::api::{autoscaling::v2::HorizontalPodAutoscaler, core::v1};
use kube::{
    api::{ListParams, Patch},
    core::ApiResource,
};
use serde_json::{Value, json};

/// The most HPAs that are kept. One for each resource would be enough.
const MAX_HPAS: usize = 8;
/// What a VerticalPodAutoscaler's webhook puts on each pod that it sizes.
const VPA_MARK: &str = "vpaObservedContainers";
const MEBIBYTE: u64 = 1 << 20;

const CONTAINER: &[Field] = &[
    whole("name"),
    whole("resources"),
    whole("resizePolicy"),
    whole("restartPolicy"),
];
const CONTAINER_STATUS: &[Field] = &[whole("name"), whole("resources")];
const POD: &[Field] = &[
    fields(
        "metadata",
        &[
            whole("name"),
            whole("uid"),
            whole("deletionTimestamp"),
            whole("ownerReferences").at_most(16, 512),
            fields("annotations", &[whole(VPA_MARK)]).at_most(8, 4),
        ],
    ),
    fields(
        "spec",
        &[
            whole("resources"),
            fields("containers", CONTAINER),
            fields("initContainers", CONTAINER),
        ],
    )
    .at_most(16, 1024),
    fields(
        "status",
        &[
            whole("qosClass"),
            fields(
                "conditions",
                &[whole("type"), whole("status"), whole("reason")],
            ),
            fields("containerStatuses", CONTAINER_STATUS),
            fields("initContainerStatuses", CONTAINER_STATUS),
        ],
    )
    .at_most(16, 1024),
];
const HPA: &[Field] = &[
    fields("metadata", &[whole("name")]),
    fields("spec", &[whole("scaleTargetRef"), whole("metrics")]).at_most(32, 2048),
];

/// What to list.
pub(crate) struct SizeQuery {
    pub(crate) pods: PodQuery,
    pub(crate) target: ScaleTargetRef,
    /// It names the pods that we may have resized. They are kept even if they are not ready, or have lost their owner.
    pub(crate) record: FormerRequests,
    /// The HPAs matter only to a pod that is to be small.
    pub(crate) includes_hpas: bool,
}

impl SizeQuery {
    pub(crate) async fn run(&self, client: &ApiClient) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let mut kept = 0;
        let add = |object: Value| {
            let (metadata, mut pod) = (&object["metadata"], reduce(&object));
            // One more than can be lowered is kept, so that the status can say so.
            let has_room = kept <= MAX_REQUESTS;
            let may_shrink = has_room && pod.is_ready && self.is_made_by_target(metadata);
            if metadata["deletionTimestamp"].is_null()
                && (may_shrink || self.record.has_pod(&pod.name))
            {
                if !has_room {
                    self.record.trim(&mut pod);
                }
                pod.requests.shrink_to_fit();
                kept += pod.requests.len().max(1);
                listing.pods.push(pod);
            }
        };
        self.pods.for_each_as(client, POD, add).await?;
        listing.pods.shrink_to_fit();

        if self.includes_hpas {
            let hpas = request_for(
                &ApiResource::erase::<HorizontalPodAutoscaler>(&()),
                &self.pods.namespace,
            );
            let request = hpas.list(&ListParams::default().match_any());
            let mut add = |hpa: Value| {
                listing.hpas.extend(
                    self.scaled_by(&hpa)
                        .map(|resource| (resource, text(&hpa["metadata"]["name"]).into())),
                );
                listing.hpas.truncate(MAX_HPAS);
            };
            client
                .call_list(request, HPA, |hpa| hpa.decode().map(&mut add))
                .await?;
        }
        Ok(listing)
    }

    /// Selectors may overlap. And only these two controllers are known to leave a resized pod alone.
    fn is_made_by_target(&self, metadata: &Value) -> bool {
        items(&metadata["ownerReferences"]).any(|owner| {
            let name = text(&owner["name"]);
            match text(&owner["kind"]) {
                "ReplicaSet" if self.target.kind != "ReplicaSet" => name
                    .rsplit_once('-')
                    .is_some_and(|(workload, _)| workload == self.target.name),
                kind @ ("ReplicaSet" | "StatefulSet") => {
                    kind == self.target.kind && name == self.target.name
                }
                _ => false,
            }
        })
    }

    /// The resources by whose utilisation an HPA scales the workload.
    fn scaled_by(&self, hpa: &Value) -> impl Iterator<Item = Resource> {
        let (spec, target) = (&hpa["spec"], &hpa["spec"]["scaleTargetRef"]);
        let is_ours = target["kind"] == *self.target.kind && target["name"] == *self.target.name;
        Resource::ALL.into_iter().filter(move |resource| {
            let mut metrics = items(&spec["metrics"])
                .flat_map(|metric| [&metric["resource"], &metric["containerResource"]]);
            is_ours
                && metrics.any(|metric| {
                    metric["name"] == resource.key() && metric["target"]["type"] == "Utilization"
                })
        })
    }
}

/// The patch that makes a resize. It fails unless the pod and its requests are still those that were listed.
pub(crate) fn patch_for(resize: &Resize) -> Patch<Value> {
    let mut operations =
        vec![json!({"op": "test", "path": "/metadata/uid", "value": resize.pod.uid})];
    for &(request, amount) in &resize.changes {
        let value = match request.resource {
            Resource::Cpu => format!("{amount}m"),
            Resource::Memory if amount % MEBIBYTE == 0 => format!("{}Mi", amount / MEBIBYTE),
            Resource::Memory => amount.to_string(),
        };
        operations.push(json!({"op": "test", "path": request.pointer, "value": request.quantity}));
        operations.push(json!({"op": "replace", "path": request.pointer, "value": value}));
    }
    json_patch(operations)
}

/// All that the API server says when a patch's `test` fails.
const FAILED_TEST: &str = "the server rejected our request due to an error in our request";

/// Applies such a patch, and returns the pod as that leaves it.
pub(crate) async fn resize(
    client: &ApiClient,
    pod: &Key,
    patch: Patch<Value>,
) -> Result<Pod, Error> {
    let pods = request_for(&ApiResource::erase::<v1::Pod>(&()), pod.namespace());
    let request = pods.patch_subresource("resize", pod.name(), &patch_params(), &patch);
    match client.call_decoded(request, POD).await {
        // The listing was old, as when a StatefulSet has since made a new pod of that name.
        Err(Error::Refused(words)) if words == FAILED_TEST => Err(Error::Conflict),
        outcome => Ok(reduce(&outcome?)),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// What a container, or its status, has of a resource.
fn amount(container: &Value, resource: Resource) -> Option<u64> {
    let number = quantity(&container["resources"]["requests"][resource.key()])?;
    let scale = if resource == Resource::Cpu {
        1000.0
    } else {
        1.0
    };
    Some((number * scale).round() as u64)
}

fn reduce(pod: &Value) -> Pod {
    let (metadata, spec, status) = (&pod["metadata"], &pod["spec"], &pod["status"]);
    let condition =
        |type_| items(&status["conditions"]).find(|condition| condition["type"] == type_);
    let (mut requests, mut init_requests) = (Vec::new(), Amounts::default());

    for (list, statuses) in [
        ("containers", "containerStatuses"),
        ("initContainers", "initContainerStatuses"),
    ] {
        for (index, container) in items(&spec[list]).enumerate() {
            let is_running = list == "containers" || container["restartPolicy"] == "Always";
            let in_force =
                items(&status[statuses]).find(|status| status["name"] == container["name"]);
            for resource in Resource::ALL {
                let (key, Some(requested)) = (resource.key(), amount(container, resource)) else {
                    continue;
                };
                if !is_running {
                    init_requests[resource] = init_requests[resource].max(requested);
                    continue;
                }
                requests.push(Request {
                    container: text(&container["name"]).into(),
                    resource,
                    amount: requested,
                    in_force: in_force
                        .and_then(|status| amount(status, resource))
                        .unwrap_or(requested),
                    restarts: items(&container["resizePolicy"]).any(|policy| {
                        policy["resourceName"] == key
                            && policy["restartPolicy"] == "RestartContainer"
                    }),
                    pointer: format!("/spec/{list}/{index}/resources/requests/{key}").into(),
                    quantity: text(&container["resources"]["requests"][key]).into(),
                });
            }
        }
    }

    Pod {
        name: text(&metadata["name"]).into(),
        uid: text(&metadata["uid"]).into(),
        is_ready: condition("Ready").is_some_and(|ready| ready["status"] == "True"),
        is_guaranteed: status["qosClass"] == "Guaranteed",
        has_pod_requests: spec["resources"]
            .as_object()
            .is_some_and(|resources| !resources.is_empty()),
        has_vpa: !metadata["annotations"][VPA_MARK].is_null(),
        requests,
        init_requests,
        pending: condition("PodResizePending").map(|pending| match text(&pending["reason"]) {
            "Infeasible" => Pending::Infeasible,
            _ => Pending::Deferred,
        }),
    }
}
