//! The `metrics-api` trigger: each of a workload's pods says itself whether it is busy.

mod location;

use super::{
    connections::port_ref,
    metadata::{headers, settings, text, threshold},
};
use crate::{
    cluster::{Api, ApiClient, Lanes, pods::PodQuery},
    http::{self, CallError, Network},
};
use elasti_core::{
    Lane,
    connections::{NamedPort, PortRef, Ports, ServicePort},
    triggers::{MEASURING, Reading, Recheck},
};
use elasti_crds::BadField;
use elasti_watch::fair_queue::FairQueue;
use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use location::Location;
use reqwest::{Client, header::HeaderMap};
use serde_json::Value;
use std::{
    net::{IpAddr, SocketAddr},
    rc::Rc,
    time::Duration,
};
use tokio::time::timeout;

const MAX_PODS: usize = 64;
const MAX_REPLY_BYTES: usize = 1 << 20;
const CALLS_IN_FLIGHT: usize = 8;
/// What each namespace can count on of those.
const SHARE: usize = 1;
/// The deadline of one call.
const CALL_DEADLINE: Duration = Duration::from_secs(3);
/// The deadline for listing and asking all of a workload's pods.
const DEADLINE: Duration = Duration::from_secs(15);

pub(crate) struct MetricsApiTrigger {
    /// Absent means the first port of the workload's first Service.
    port: Option<PortRef>,
    /// Without its leading slash.
    path: String,
    location: Location,
    threshold: f64,
    headers: HeaderMap,
}

/// The pods that one poll asks.
pub(crate) struct AskedPods {
    /// There is none if the workload has no selector.
    pub(crate) query: Option<PodQuery>,
    pub(crate) service_ports: Vec<ServicePort>,
}

/// A pod that has an address, and is not terminating.
struct AskedPod {
    name: String,
    address: IpAddr,
    named_ports: Vec<NamedPort>,
    is_ready: bool,
}

/// Asks pods. Their addresses come from the API server at each poll, and never from a slice, which a
/// tenant may write.
pub(super) struct MetricsApi {
    api: ApiClient,
    lanes: Rc<Lanes>,
    network: Rc<dyn Network>,
    client: Client,
    turns: FairQueue,
}

impl MetricsApiTrigger {
    /// Errors and warnings begin with `path`, the place of the metadata in the object.
    pub(super) fn parse(
        path: &str,
        metadata: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<Self, BadField> {
        let keys = [
            "port",
            "path",
            "valueLocation",
            "threshold",
            "targetValue",
            "headers",
        ];
        let [port, url_path, location, limit, target_value, header_map] =
            settings(path, metadata, keys, warnings)?;

        let location = text(path, "valueLocation", location)?.unwrap_or_default();
        let limit = text(path, "threshold", limit.or(target_value))?;
        let threshold = limit.map_or(Ok(1.0), |text| threshold(path, &text))?;
        if threshold <= 0.0 {
            return Err(BadField::under(
                path,
                "threshold",
                "must be above 0, or nothing could be below it",
            ));
        }
        let url_path = text(path, "path", url_path)?.unwrap_or("/metrics".into());
        let port = text(path, "port", port)?.map(|text| port_ref(path, text.to_lowercase()));
        Ok(Self {
            port: port.transpose()?,
            path: url_path.trim_start_matches('/').into(),
            location: Location::parse(&location)
                .map_err(|error| BadField::under(path, "valueLocation", error))?,
            threshold,
            headers: headers(path, header_map)?,
        })
    }
}

impl AskedPod {
    fn of(pod: Pod) -> Option<Self> {
        let status = pod
            .status
            .filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        let spec = pod.spec.unwrap_or_default();
        let mut conditions = status.conditions.iter().flatten();
        Some(Self {
            name: pod.metadata.name?,
            address: status.pod_ip.as_ref()?.parse().ok()?,
            named_ports: elasti_watch::named_ports(&spec),
            is_ready: conditions
                .any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        })
    }
}

impl MetricsApi {
    pub(super) fn new(api: &Api, network: Rc<dyn Network>) -> Self {
        let client = http::pod_client().pool_max_idle_per_host(0).build();
        Self {
            api: api.client.clone(),
            lanes: api.lanes.clone(),
            network,
            client: client.expect("its settings are constants"),
            turns: FairQueue::new(CALLS_IN_FLIGHT, SHARE),
        }
    }

    /// Busy if any pod is, and idle only if all are.
    pub(super) async fn read(&self, trigger: &MetricsApiTrigger, pods: &AskedPods) -> Reading {
        let Some(query) = &pods.query else {
            return Reading::unknown(
                "PodsUnknown",
                "the workload has no spec.selector; name a Service that has one",
            );
        };
        let ask_all = async {
            let found = match self.list(query).await {
                Ok(found) => found,
                Err(unknown) => return unknown,
            };
            let ask = |pod| self.judge(trigger, pod, &pods.service_ports, &query.namespace);
            let readings = join_all(found.iter().map(ask)).await.into_iter();
            let most_telling =
                readings.max_by_key(|reading| (reading.verdict, reading.reason != MEASURING));
            most_telling.unwrap_or(Reading::unknown(MEASURING, "it has no running pod yet"))
        };
        timeout(DEADLINE, ask_all).await.unwrap_or_else(|_| {
            Reading::unknown(
                "PodUnreachable",
                format!("its pods did not all answer in {DEADLINE:?}"),
            )
        })
    }

    async fn list(&self, query: &PodQuery) -> Result<Vec<AskedPod>, Reading> {
        let _permit = self.lanes.acquire(Lane::Routine, &query.namespace).await;
        let mut found = Vec::new();
        let add = |pod| {
            found.extend(AskedPod::of(pod));
            found.truncate(MAX_PODS + 1);
        };
        let listed = query.for_each(&self.api, add).await;
        listed.map_err(|error| {
            Reading::unknown("PodsUnknown", format!("listing its pods failed: {error}"))
        })?;
        match found.len() {
            ..=MAX_PODS => Ok(found),
            _ => Err(Reading::unknown(
                "TooManyPods",
                format!("it has more than {MAX_PODS} pods; use a prometheus trigger"),
            )),
        }
    }

    async fn judge(
        &self,
        trigger: &MetricsApiTrigger,
        pod: &AskedPod,
        service_ports: &[ServicePort],
        namespace: &str,
    ) -> Reading {
        let name = &pod.name;
        // A pod that is still starting has nothing to be fixed.
        let unknown = |reason, message| {
            Reading::unknown(if pod.is_ready { reason } else { MEASURING }, message)
        };
        let ports = Ports {
            of_services: service_ports,
            of_containers: &pod.named_ports,
        };
        let port = match &trigger.port {
            Some(port) => ports.resolve(port).first().copied(),
            None => service_ports.first().map(|port| port.on_pod),
        };
        let Some(port) = port else {
            return unknown(
                "NoSuchPort",
                format!(
                    "pod {name} has no such port; give the name or number of one as the trigger's port"
                ),
            );
        };

        let body = match self
            .fetch(trigger, SocketAddr::new(pod.address, port), namespace)
            .await
        {
            Ok(body) => body,
            Err(error) => {
                let advice = "check the trigger's port, path and headers, and that a NetworkPolicy admits the operator";
                return unknown(
                    "PodUnreachable",
                    format!("port {port} of pod {name} cannot be read: {error}; {advice}"),
                );
            }
        };
        let threshold = trigger.threshold;
        match trigger.location.find(&body) {
            Ok(value) => {
                let message = format!("pod {name} says {value}, and the threshold is {threshold}");
                let reading = if value >= threshold {
                    Reading::busy(message)
                } else {
                    Reading::idle(message)
                };
                Reading {
                    recheck: Recheck::BeforeStop,
                    ..reading
                }
            }
            Err(error) => unknown(
                "NoValue",
                format!(
                    "the reply of pod {name} {error}; check the trigger's path and valueLocation"
                ),
            ),
        }
    }

    async fn fetch(
        &self,
        trigger: &MetricsApiTrigger,
        address: SocketAddr,
        namespace: &str,
    ) -> Result<Vec<u8>, CallError> {
        let _turn = self.turns.acquire(namespace).await;
        let request = self
            .client
            .get(format!("http://{address}/{}", trigger.path));
        let call = async {
            let response = self
                .network
                .send(request.headers(trigger.headers.clone()))
                .await?;
            match response.status() {
                status if status.is_success() => {
                    http::limited_body(response, MAX_REPLY_BYTES).await
                }
                status => Err(CallError::Status(status)),
            }
        };
        timeout(CALL_DEADLINE, call)
            .await
            .unwrap_or(Err(CallError::Silence(CALL_DEADLINE)))
    }
}
