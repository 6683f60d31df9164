//! The latency autoscaler's poller. It probes only pods that are ready, at their own addresses, so it neither wakes a
//! workload nor passes a resolver.

use super::{ServiceActor, observe::Sight};
use crate::{
    informer::{Key, Owner, ServicePort, Subscription},
    target::{Hpa, Kind},
};
use actix::{ActorFutureExt, AsyncContext, Context, SpawnHandle, fut::wrap_future};
use elasti_core::{
    Duty, Phase, Target,
    latency::{Bounds, Scaler, median},
};
use elasti_crds::{Latency, duration};
use futures_util::future::join_all;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use std::{net::SocketAddr, rc::Rc, time::Duration};
use tokio::time::{Instant, timeout};

pub(super) const PERIOD: Duration = Duration::from_secs(1);
const PODS_PER_ROUND: usize = 5;
const LONGEST_PROBE: Duration = Duration::from_secs(30);

/// `spec.autoscaler.latency`, checked.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Probing {
    pub(super) bounds: Bounds,
    pub(super) path: String,
    port: Option<IntOrString>,
}

impl Probing {
    pub(super) fn new(spec: &Latency, min_replicas: i32) -> Result<Self, String> {
        let field = |name: &str, text: &str| {
            duration::parse(text).map_err(|error| format!("spec.autoscaler.latency.{name} {error}"))
        };
        let (up_above, down_below) = (
            field("scaleUpAbove", &spec.scale_up_above)?,
            field("scaleDownBelow", &spec.scale_down_below)?,
        );
        if down_below >= up_above || up_above >= LONGEST_PROBE {
            return Err("spec.autoscaler.latency needs scaleDownBelow below scaleUpAbove, and both below 30s".into());
        }
        if spec.max_replicas < min_replicas {
            return Err(
                "spec.autoscaler.latency.maxReplicas is below spec.minTargetReplicas; raise it"
                    .into(),
            );
        }
        let path = spec
            .path
            .as_deref()
            .unwrap_or_default()
            .trim()
            .trim_start_matches('/')
            .into();
        Ok(Self {
            bounds: Bounds {
                up_above,
                down_below,
                min_replicas,
                max_replicas: spec.max_replicas,
            },
            path,
            port: spec.port.clone(),
        })
    }

    fn names(&self, port: &ServicePort) -> bool {
        match &self.port {
            None => true,
            Some(IntOrString::Int(number)) => *number == i32::from(port.port),
            Some(IntOrString::String(name)) => {
                **name == *port.name || *name == port.port.to_string()
            }
        }
    }
}

pub(super) struct Autoscaler {
    pub(super) scaler: Scaler,
    /// The replicas that it asks for now.
    pub(super) wants: Option<i32>,
    /// Why it is not acting, as a reason and a message.
    pub(super) trouble: Option<(&'static str, String)>,
    /// Why the probes have had no usable answer, and in how many rounds running.
    failure: Option<(String, usize)>,
    hpas: (Subscription<Hpa>, Key, Rc<Kind<Hpa>>),
    due: Instant,
    running: Option<SpawnHandle>,
}

impl ServiceActor {
    pub(super) fn autoscale(&mut self, sight: &Sight, context: &mut Context<Self>) {
        let target = self
            .view
            .as_ref()
            .filter(|_| sight.facts.duty == Duty::Manage)
            .map(|view| &view.managed.scale_target_ref);
        let wanted = target
            .map(|target| Hpa::key(&self.key, &target.kind, &target.name))
            .zip(sight.settings.probing.as_ref());
        let outdated = self
            .autoscaler
            .take_if(|it| wanted.as_ref().is_none_or(|(key, _)| *key != it.hpas.1));
        if let Some(handle) = outdated.and_then(|it| it.running) {
            context.cancel_future(handle);
        }
        let Some((key, Ok(probing))) = wanted else {
            return;
        };
        let (now, shared) = (Instant::now(), self.shared.clone());
        let own = self.autoscaler.get_or_insert_with(|| {
            let kind = shared.kinds.hpas();
            let hpas = (
                kind.feed.subscribe(key.clone(), self.bell.clone()),
                key,
                kind,
            );
            Box::new(Autoscaler {
                scaler: Scaler::default(),
                wants: None,
                trouble: None,
                failure: None,
                hpas,
                due: now,
                running: None,
            })
        });
        let port = sight
            .service
            .as_ref()
            .and_then(|service| service.ports.iter().find(|port| probing.names(port)));
        own.wants = None;
        own.trouble = match (own.hpas.0.members().first(), port) {
            (Some(hpa), _) => {
                let message = format!(
                    "HorizontalPodAutoscaler {} has the same target, so the latency autoscaler stands down; remove one",
                    hpa.name
                );
                Some(("AutoscalerConflict", message))
            }
            (None, None) => Some((
                "InvalidSpec",
                "spec.autoscaler.latency.port is no port of the Service; give the name or number of one".into(),
            )),
            (None, Some(_)) => None,
        };
        let active = own.trouble.is_none()
            && own.hpas.0.health().synced
            && matches!(self.state.phase, Some(Phase::Awake | Phase::Settling));
        let (Some(port), Target::Replicas(replicas), true) = (port, sight.facts.target, active)
        else {
            (own.scaler, own.failure) = Default::default();
            return;
        };
        let mut pods = ready_pods(sight, port);
        own.wants = own
            .scaler
            .resize(&probing.bounds, replicas, pods.len(), shared.time(now))
            .filter(|_| self.state.phase == Some(Phase::Awake));
        own.trouble = own.failure.as_ref().filter(|(_, rounds)| *rounds >= 5).map(|(cause, _)| {
            (
                "LatencyUnknown",
                format!(
                    "GET /{} gives no latency, as {cause}; check spec.autoscaler.latency.path and port",
                    probing.path
                ),
            )
        });
        let due = own.due;
        if own.running.is_some() {
            return;
        } else if now < due {
            return self.look_at(due, context);
        }
        fastrand::shuffle(&mut pods);
        let (path, limit) = (
            probing.path.clone(),
            (probing.bounds.up_above * 2).clamp(PERIOD, LONGEST_PROBE),
        );
        let round = async move {
            join_all(
                pods.iter()
                    .take(PODS_PER_ROUND)
                    .map(|pod| probe(&shared.pod_client, format!("http://{pod}/{path}"), limit)),
            )
            .await
        };
        own.due = now + PERIOD;
        own.running = Some(
            context.spawn(wrap_future(round).map(|probes, actor: &mut Self, _| {
                if let Some(own) = &mut actor.autoscaler {
                    let round = median(probes.iter().map(|probe| probe.as_ref().ok().copied()));
                    let cause = probes
                        .into_iter()
                        .find_map(Result::err)
                        .filter(|_| round.is_none());
                    own.failure = cause.map(|cause| {
                        own.failure
                            .take()
                            .map_or((cause, 1), |(first, rounds)| (first, rounds + 1))
                    });
                    own.scaler.record(round);
                    own.running = None;
                }
                actor.bell.ring();
            })),
        );
    }
}

/// One address for each ready pod, in the Service's first family.
fn ready_pods(sight: &Sight, port: &ServicePort) -> Vec<SocketAddr> {
    let ipv6 = sight
        .service
        .as_ref()
        .and_then(|service| service.addresses.first())
        .is_some_and(|address| address.is_ipv6());
    let mut pods = Vec::new();
    for slice in sight
        .slices
        .iter()
        .filter(|slice| slice.owner == Owner::Kubernetes)
    {
        let ready = slice
            .endpoints
            .iter()
            .filter(|endpoint| endpoint.ready && endpoint.address.is_ipv6() == ipv6);
        pods.extend(ready.filter_map(|it| {
            Some(SocketAddr::new(
                it.address,
                slice.ports.iter().find(|it| it.0 == port.name)?.1,
            ))
        }));
    }
    pods
}

/// The time until the answer's head. A timeout counts as that slow.
async fn probe(client: &reqwest::Client, url: String, limit: Duration) -> Result<Duration, String> {
    let began = Instant::now();
    match timeout(limit, client.get(url).send()).await {
        Err(_) => Ok(limit),
        Ok(Ok(response)) if response.status().as_u16() < 400 => Ok(began.elapsed()),
        Ok(Ok(response)) => Err(format!("the answer is HTTP {}", response.status().as_u16())),
        Ok(Err(error)) => Err(format!(
            "it fails with {}",
            crate::http::root_cause(&error.without_url())
        )),
    }
}
