//! Our EndpointSlices.

use super::{Cluster, Error, applying, deleted, owned_by};
use crate::informer::{Endpoint, Key, Lean, Owner, Slice};
use elasti_crds::names;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{
    Api,
    api::{DeleteParams, Patch},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

/// A slice that sends one port of a Service, in one address family, to the resolvers. With several ports in a slice,
/// ingress-nginx would invent backends.
#[derive(Clone, Debug)]
pub(crate) struct WantedSlice {
    pub(crate) name: String,
    pub(crate) port: (Box<str>, u16),
    pub(crate) app_protocol: Option<Box<str>>,
    pub(crate) ipv6: bool,
    pub(crate) endpoints: Vec<Endpoint>,
}

impl WantedSlice {
    pub(crate) fn is(&self, slice: &Slice, uid: &str) -> bool {
        self.is_but_for_endpoints(slice, uid) && *slice.endpoints == *self.endpoints
    }

    pub(crate) fn is_but_for_endpoints(&self, slice: &Slice, uid: &str) -> bool {
        *slice.name == *self.name
            && matches!(&slice.owner, Owner::Elasti(owner) if **owner == *uid)
            && *slice.ports == *std::slice::from_ref(&self.port)
    }
}

impl Cluster {
    pub(crate) async fn put_slice(
        &self,
        (key, uid): (&Key, &str),
        service: &str,
        resolver_namespace: &str,
        wanted: WantedSlice,
    ) -> Result<Slice, Error> {
        let endpoint = |endpoint: &Endpoint| -> Value {
            let pod = endpoint.pod.as_ref();
            json!({
                "addresses": [endpoint.address],
                // Some ingresses skip an endpoint whose conditions are left to their defaults.
                "conditions": {"ready": true, "serving": true, "terminating": false},
                "nodeName": endpoint.node,
                "targetRef": pod.map(|pod| json!({"kind": "Pod", "namespace": resolver_namespace, "name": pod.name, "uid": pod.uid})),
            })
        };
        let slice: EndpointSlice = serde_json::from_value(json!({
            "metadata": {
                "name": wanted.name,
                "labels": {names::SERVICE_LABEL: service, names::MANAGED_BY_LABEL: names::MANAGED_BY},
                "ownerReferences": owned_by(key, uid),
            },
            "addressType": if wanted.ipv6 { "IPv6" } else { "IPv4" },
            "ports": [{"name": wanted.port.0, "port": wanted.port.1, "protocol": "TCP", "appProtocol": wanted.app_protocol}],
            "endpoints": wanted.endpoints.iter().map(endpoint).collect::<Vec<_>>(),
        }))
        .expect("it has the shape of a slice");
        let stored = self
            .call(
                self.slices(key)
                    .patch(&wanted.name, &applying(), &Patch::Apply(slice)),
            )
            .await?;
        Slice::reduce(stored)
            .filter(|slice| wanted.is(slice, uid))
            .ok_or(Error::Altered)
    }

    pub(crate) async fn delete_slice(&self, key: &Key, name: &str) -> Result<(), Error> {
        // A slice has no grace period. The chart's admission policy takes this as a sign of intent.
        deleted(
            self.call(
                self.slices(key)
                    .delete(name, &DeleteParams::default().grace_period(0)),
            )
            .await,
        )
    }

    fn slices(&self, key: &Key) -> Api<Lean<IgnoredAny, IgnoredAny>> {
        Api::namespaced_with(self.client.clone(), key.namespace(), &Slice::resource())
    }
}
