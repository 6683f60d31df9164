//! The operator's HTTP routes.

use super::{
    readiness::why_unready,
    wake_access::{Refusal, WakeAccess},
};
use crate::programs::admin::{self, Response};
use elasti_actors::Checker;
use elasti_crds::AWAKE_UNTIL;
use elasti_watch::{
    ElastiService, Key, Watches,
    read::{read_object, request_for},
};
use http_body_util::{BodyExt, Limited};
use hyper::{Method, Request, StatusCode, body::Incoming};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{
    Client,
    api::{Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::json;
use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};
use tokio::time::timeout;

const BODY_BYTES: usize = 4096;
const DEADLINE: Duration = Duration::from_secs(10);
/// Long enough to outlast a change of leader. The cooldown keeps the workload up after that.
const HOLD: SignedDuration = SignedDuration::from_secs(40);

#[derive(Deserialize)]
struct WakeCall {
    svc: String,
    namespace: String,
}

pub struct Routes {
    pub watches: Watches,
    pub client: Client,
    pub checker: Checker,
    pub wake_access: WakeAccess,
}

impl Routes {
    pub async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Response {
        match request.uri().path() {
            "/informer/incoming-request" => Box::pin(wake(self, request, peer)).await,
            "/checkup" if is_port_forward(peer) => {
                let query = request.uri().query().unwrap_or_default();
                let nodes = form_urlencoded::parse(query.as_bytes());
                let nodes = nodes.filter(|(name, _)| name == "node");
                let nodes: Vec<_> = nodes.map(|(_, node)| node.into_owned()).collect();
                admin::json(&json!(Box::pin(self.checker.check(&nodes)).await))
            }
            "/checkup" => admin::text(StatusCode::FORBIDDEN, "use `elasti doctor`"),
            path => admin::common(path, why_unready(&self.watches)),
        }
    }
}

/// A port-forward dials from within the pod. Other loopback addresses will not do: Istio's sidecar
/// passes on everyone's calls from 127.0.0.6.
fn is_port_forward(peer: IpAddr) -> bool {
    let peer = peer.to_canonical();
    peer == Ipv4Addr::LOCALHOST || peer == Ipv6Addr::LOCALHOST
}

/// Any replica may get the call, so it is passed to the leader as an annotation.
async fn wake(routes: &Routes, request: Request<Incoming>, peer: IpAddr) -> Response {
    let Routes {
        watches,
        client,
        wake_access,
        ..
    } = routes;
    let token = admin::bearer_token(&request).map(String::from);
    if request.method() != Method::POST {
        return admin::text(StatusCode::METHOD_NOT_ALLOWED, "Invalid request method");
    }
    let body = timeout(
        DEADLINE,
        Limited::new(request.into_body(), BODY_BYTES).collect(),
    )
    .await
    .ok()
    .and_then(Result::ok);
    let Some(call) =
        body.and_then(|body| serde_json::from_slice::<WakeCall>(&body.to_bytes()).ok())
    else {
        return admin::text(StatusCode::BAD_REQUEST, "Invalid request body");
    };
    if let Some(why) = why_unready(watches) {
        return admin::text(StatusCode::SERVICE_UNAVAILABLE, why);
    }
    let mut named = watches.elasti_services.all();
    named.retain(|(key, object)| {
        key.namespace() == call.namespace
            && object
                .spec
                .as_ref()
                .is_ok_and(|spec| spec.services().contains(&&*call.svc))
    });
    let found = named
        .iter()
        .min_by_key(|(_, object)| (object.status.managed.is_none(), object.created));

    // Only someone who could have woken it learns that there is nothing to wake.
    let subject = found.map_or_else(
        || Key::new(&call.namespace, &call.svc),
        |(key, _)| key.clone(),
    );
    let check = async {
        match &token {
            Some(token) => wake_access.check_token(token, &subject).await,
            None => wake_access.check_address(peer, watches, client).await,
        }
    };
    if let Err(refusal) = timeout(DEADLINE, check)
        .await
        .unwrap_or(Err(Refusal::Unchecked))
    {
        return admin::text(refusal.status(), &refusal.to_string());
    }
    let Some((key, object)) = found else {
        return admin::text(
            StatusCode::NOT_FOUND,
            "no ElastiService names that Service; check svc and namespace",
        );
    };
    let now = Timestamp::now();
    // A flood of calls then costs one write in twenty seconds, and never shortens a longer hold.
    if object
        .awake_until
        .is_none_or(|until| until < now + HOLD / 2)
    {
        let patch = Patch::Merge(
            json!({"metadata": {"annotations": {AWAKE_UNTIL: format!("{:.0}", now + HOLD)}}}),
        );
        let request = request_for(&ElastiService::resource(), key.namespace()).patch(
            key.name(),
            &PatchParams::default(),
            &patch,
        );
        if !matches!(
            timeout(DEADLINE, read_object(client, request, &[])).await,
            Ok(Ok(_))
        ) {
            return admin::text(
                StatusCode::SERVICE_UNAVAILABLE,
                "the API server did not take the wake; call again",
            );
        }
    }
    admin::json(&json!({"message": "Request received successfully!"}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_from_within_the_pod_is_a_port_forward() {
        let is_one = |peer: &str| is_port_forward(peer.parse().unwrap());
        assert!(
            ["127.0.0.1", "::1", "::ffff:127.0.0.1"]
                .into_iter()
                .all(is_one)
        );
        assert!(!["127.0.0.6", "10.0.0.1", "::6"].into_iter().any(is_one));
    }
}
