//! The operator's HTTP routes.

use crate::admin::{self, Response};
use elasti_actors::Operator;
use elasti_crds::{AWAKE_UNTIL, ElastiService};
use http_body_util::{BodyExt, Limited};
use hyper::{Method, Request, StatusCode, body::Incoming};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
    core::PartialObjectMeta,
};
use serde::Deserialize;
use serde_json::json;
use std::time::Duration;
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

pub async fn answer(operator: &Operator, client: &Client, request: Request<Incoming>) -> Response {
    match request.uri().path() {
        "/informer/incoming-request" => wake(operator, client, request).await,
        path => admin::common(path, super::unready(operator)),
    }
}

/// Any replica may get the call, so it is passed to the leader as an annotation.
async fn wake(operator: &Operator, client: &Client, request: Request<Incoming>) -> Response {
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
    if let Some(why) = super::unready(operator) {
        return admin::text(StatusCode::SERVICE_UNAVAILABLE, why);
    }
    let mut named = operator.elasti_services().all();
    named.retain(|(key, es)| {
        key.namespace() == call.namespace
            && es.spec.as_ref().is_ok_and(|spec| spec.service == call.svc)
    });
    let Some((key, es)) = named
        .iter()
        .min_by_key(|(_, es)| (es.status.managed.is_none(), es.created))
    else {
        return admin::text(
            StatusCode::NOT_FOUND,
            "no ElastiService names that Service; check svc and namespace",
        );
    };
    let now = Timestamp::now();
    // A flood of calls then costs one write in twenty seconds, and never shortens a longer hold.
    if es.awake_until.is_none_or(|until| until < now + HOLD / 2) {
        let patch = Patch::Merge(
            json!({"metadata": {"annotations": {AWAKE_UNTIL: format!("{:.0}", now + HOLD)}}}),
        );
        let api =
            Api::<PartialObjectMeta<ElastiService>>::namespaced(client.clone(), key.namespace());
        if !matches!(
            timeout(
                DEADLINE,
                api.patch(key.name(), &PatchParams::default(), &patch)
            )
            .await,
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
