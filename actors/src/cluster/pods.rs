//! Lists and annotates pods. They are never watched: that would cost more memory than everything else together.

use super::client::{ApiClient, Error, patch_params};
use elasti_watch::{
    Key,
    read::{Field, fields, request_for, whole},
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    api::{ListParams, Patch},
    core::ApiResource,
};
use serde::de::DeserializeOwned;
use serde_json::json;
use std::net::IpAddr;

const PAGE_SIZE: u32 = 16;

const CONTAINER: &[Field] = &[
    whole("name"),
    whole("restartPolicy"),
    whole("ports"),
    whole("lifecycle"),
    whole("startupProbe"),
    whole("readinessProbe"),
    whole("livenessProbe"),
];
const CONTAINER_STATUS: &[Field] = &[
    whole("name"),
    whole("ready"),
    whole("restartCount"),
    whole("state"),
];
/// A pod whose spec is over its limit is not probed or measured.
const SHAPE: &[Field] = &[
    fields(
        "metadata",
        &[whole("name"), whole("uid"), whole("deletionTimestamp")],
    ),
    fields(
        "spec",
        &[
            whole("hostNetwork"),
            whole("nodeName"),
            whole("readinessGates"),
            fields("containers", CONTAINER),
            fields("initContainers", CONTAINER),
        ],
    )
    .at_most(48, 2048),
    fields(
        "status",
        &[
            whole("podIP"),
            whole("podIPs"),
            whole("conditions"),
            fields("containerStatuses", CONTAINER_STATUS),
            fields("initContainerStatuses", CONTAINER_STATUS),
        ],
    )
    .at_most(32, 1024),
];

/// What a group has to know of any pod.
const SURVEY_SHAPE: &[Field] = &[
    fields(
        "metadata",
        &[
            whole("name"),
            whole("deletionTimestamp"),
            whole("labels").at_most(64, 1024),
            whole("ownerReferences").at_most(16, 512),
        ],
    ),
    fields(
        "spec",
        &[
            whole("hostNetwork"),
            fields("containers", &[whole("name")]),
            fields("initContainers", &[whole("name"), whole("restartPolicy")]),
        ],
    )
    .at_most(16, 512),
    fields(
        "status",
        &[
            whole("phase"),
            whole("podIPs"),
            fields("containerStatuses", CONTAINER_STATUS),
            fields("initContainerStatuses", CONTAINER_STATUS),
        ],
    )
    .at_most(32, 1024),
];
const NOT_ENDED: &str = "status.phase!=Failed,status.phase!=Succeeded";

/// Visits every pod of a namespace that has not ended. The API server answers from its cache.
pub(crate) async fn survey(
    client: &ApiClient,
    namespace: &str,
    mut visit: impl FnMut(Pod),
) -> Result<(), Error> {
    let params = ListParams::default().match_any().fields(NOT_ENDED);
    let request = request_for(&ApiResource::erase::<Pod>(&()), namespace).list(&params);
    client
        .call_list(request, SURVEY_SHAPE, |pod| pod.decode().map(&mut visit))
        .await
        .map(drop)
}

/// The pods of one workload.
pub(crate) struct PodQuery {
    pub(crate) namespace: String,
    pub(crate) label_selector: String,
    /// Whether those that have succeeded or failed are listed too.
    pub(crate) includes_ended: bool,
}

impl PodQuery {
    /// Visits the first few.
    pub(crate) async fn first_page(
        &self,
        client: &ApiClient,
        visit: impl FnMut(Pod),
    ) -> Result<(), Error> {
        self.page(client, SHAPE, None, visit).await.map(drop)
    }

    /// Visits them all, with only one in memory at a time.
    pub(crate) async fn for_each(
        &self,
        client: &ApiClient,
        visit: impl FnMut(Pod),
    ) -> Result<(), Error> {
        self.for_each_as(client, SHAPE, visit).await
    }

    /// The same, for other fields of theirs.
    pub(super) async fn for_each_as<T: DeserializeOwned>(
        &self,
        client: &ApiClient,
        shape: &'static [Field],
        mut visit: impl FnMut(T),
    ) -> Result<(), Error> {
        let mut next = self.page(client, shape, None, &mut visit).await?;
        while next.is_some() {
            next = self.page(client, shape, next, &mut visit).await?;
        }
        Ok(())
    }

    async fn page<T: DeserializeOwned>(
        &self,
        client: &ApiClient,
        shape: &'static [Field],
        continue_token: Option<String>,
        mut visit: impl FnMut(T),
    ) -> Result<Option<String>, Error> {
        let params = ListParams {
            continue_token,
            field_selector: (!self.includes_ended).then(|| NOT_ENDED.into()),
            ..ListParams::default()
        }
        .labels(&self.label_selector)
        .limit(PAGE_SIZE);
        let request = request_for(&ApiResource::erase::<Pod>(&()), &self.namespace).list(&params);
        client
            .call_list(request, shape, |pod| pod.decode().map(&mut visit))
            .await
    }
}

/// The pod whose own first address this is. Where we may not list all pods, only `namespace` is searched.
pub(crate) async fn with_address(
    client: &ApiClient,
    address: IpAddr,
    namespace: &str,
) -> Option<Key> {
    const SHAPE: &[Field] = &[
        fields("metadata", &[whole("name"), whole("namespace")]),
        fields(
            "spec",
            &[whole("hostNetwork"), fields("containers", &[whole("name")])],
        )
        .at_most(16, 512),
    ];
    // With any version, the API server answers from its cache.
    let params = ListParams::default()
        .match_any()
        .fields(&format!("status.podIP={address},{NOT_ENDED}"));
    for scope in ["", namespace] {
        let mut found = None;
        let request = request_for(&ApiResource::erase::<Pod>(&()), scope).list(&params);
        let mut note = |Pod { metadata, spec, .. }| {
            if spec.is_some_and(|spec| spec.host_network != Some(true)) {
                let names = metadata.namespace.zip(metadata.name);
                found = names.map(|(namespace, name)| Key::new(&namespace, &name));
            }
        };
        let listed = client.call_list(request, SHAPE, |pod| pod.decode().map(&mut note));
        if listed.await.is_ok() {
            return found;
        }
    }
    None
}

/// A caller, as someone in `namespace` may know it. The names of another tenant's pods are not ours to tell.
pub(crate) fn describe_caller(address: IpAddr, pod: Option<&Key>, namespace: &str) -> String {
    match pod {
        Some(pod) if pod.namespace() == namespace => format!("pod {} in {namespace}", pod.name()),
        Some(pod) => format!("a pod in {}", pod.namespace()),
        None => address.to_string(),
    }
}

/// Sets the annotation by which a ReplicaSet chooses which of its pods to remove first.
pub(crate) async fn set_deletion_cost(
    client: &ApiClient,
    pod: &Key,
    cost: u32,
) -> Result<(), Error> {
    let annotations = json!({"controller.kubernetes.io/pod-deletion-cost": cost.to_string()});
    let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
    let pods = request_for(&ApiResource::erase::<Pod>(&()), pod.namespace());
    client
        .call_and_discard(pods.patch(pod.name(), &patch_params(), &patch))
        .await
}
