//! Who may wake a Service through `/informer/incoming-request`.

use crate::installation::runs_subcommand;
use elasti_watch::{ElastiService, Key, Watches};
use hyper::{
    StatusCode,
    header::{AUTHORIZATION, HeaderValue},
};
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    core::v1::Pod,
};
use kube::{Api, Client, Resource, api::PostParams, core::Request};
use std::net::IpAddr;

pub struct WakeAccess {
    /// The client has no credentials, and so acts as whoever's token a request carries.
    pub anonymous: Client,
    /// The Service that selects the resolvers. During a takeover, that includes KubeElasti's.
    pub resolver_service: Key,
}

/// Why a wake call is refused.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error(
        "send a Kubernetes token as `Authorization: Bearer TOKEN`, of someone who may patch the ElastiService"
    )]
    Unauthenticated,
    #[error("this token may not patch the ElastiService of that Service; grant it that right")]
    Forbidden,
    #[error("the API server could not check this token; call again")]
    Unchecked,
}

impl Refusal {
    pub(super) fn status(&self) -> StatusCode {
        match self {
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::Unchecked => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl WakeAccess {
    /// Asks the API server, as the caller, whether they may patch an ElastiService. That takes no
    /// right of ours.
    pub(super) async fn check_token(
        &self,
        token: &str,
        elasti_service: &Key,
    ) -> Result<(), Refusal> {
        let kind = ElastiService::resource();
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(ResourceAttributes {
                group: Some(kind.group),
                resource: Some(kind.plural),
                namespace: Some(elasti_service.namespace().into()),
                name: Some(elasti_service.name().into()),
                verb: Some("patch".into()),
                ..ResourceAttributes::default()
            }),
            non_resource_attributes: None,
        };
        let review = SelfSubjectAccessReview {
            spec,
            ..SelfSubjectAccessReview::default()
        };
        let reviews = Request::new(SelfSubjectAccessReview::url_path(&(), None));
        let request = reviews.create(
            &PostParams::default(),
            serde_json::json!(review).to_string().into(),
        );
        let mut request = request.map_err(|_| Refusal::Unchecked)?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Refusal::Unauthenticated)?;
        bearer.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, bearer);

        match self
            .anonymous
            .request::<SelfSubjectAccessReview>(request)
            .await
        {
            Ok(answer) if answer.status.as_ref().is_some_and(|status| status.allowed) => Ok(()),
            Ok(_) => Err(Refusal::Forbidden),
            Err(kube::Error::Api(status)) if [401, 403].contains(&status.code) => {
                Err(Refusal::Unauthenticated)
            }
            Err(_) => Err(Refusal::Unchecked),
        }
    }

    /// KubeElasti's resolvers send no token. They are known by their address: it is that of a pod
    /// which the resolvers' Service selects, and which does not run our program.
    pub(super) async fn check_address(
        &self,
        peer: IpAddr,
        watches: &Watches,
        client: &Client,
    ) -> Result<(), Refusal> {
        let slices = watches.slices.members(&self.resolver_service);
        let mut endpoints = slices
            .iter()
            .filter(|slice| slice.lists_pods())
            .flat_map(|slice| &slice.endpoints);
        let endpoint = endpoints.find(|endpoint| endpoint.address == peer.to_canonical());
        let listed = endpoint
            .and_then(|endpoint| endpoint.pod.as_ref())
            .ok_or(Refusal::Unauthenticated)?;

        let pods = Api::<Pod>::namespaced(client.clone(), self.resolver_service.namespace());
        let pod = pods
            .get(&listed.name)
            .await
            .map_err(|_| Refusal::Unchecked)?;
        let containers = pod.spec.unwrap_or_default().containers;
        match containers
            .iter()
            .any(|container| runs_subcommand(container, "resolver"))
        {
            true => Err(Refusal::Unauthenticated),
            false => Ok(()),
        }
    }
}
