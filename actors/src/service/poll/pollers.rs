//! A service actor's pollers, started and stopped as the plan says.

use super::{
    called_pods,
    clients::PollClients,
    latency_prober::{self, LatencyProber},
    pod_lister::{Listing, PodLister},
    pod_probes::EarlyRelease,
    size_lister::SizeLister,
    trigger_poller::TriggerPoller,
};
use crate::{
    cluster::pods::PodQuery,
    service::{
        execute::executor::Completion,
        observe::{
            managed::ManagedState,
            observation::{Observation, Polled},
            subscriptions::Assigned,
        },
        settings::Settings,
    },
    trigger::{MeasuredPods, PolledPods, Trigger, TriggerClients, http_probe},
};
use elasti_core::{AutoscalerMode, Duty, Plan, State, TriggerPolling, triggers::Reading};
use elasti_crds::StartingPod;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use tokio::time::Instant;

pub(crate) struct Pollers {
    clients: PollClients,
    triggers: TriggerPoller,
    pods: Option<PodLister>,
    latency: Option<LatencyProber>,
    sizes: Option<SizeLister>,
}

impl Pollers {
    pub(crate) fn new(clients: PollClients) -> Self {
        Self {
            clients,
            triggers: TriggerPoller::default(),
            pods: None,
            latency: None,
            sizes: None,
        }
    }

    pub(crate) fn trigger_clients(&self) -> &TriggerClients {
        &self.clients.triggers
    }

    /// Cancels the running poll of the triggers, and forgets the earlier ones.
    pub(crate) fn forget_triggers(&mut self) {
        self.triggers = TriggerPoller::default();
    }

    /// See [`TriggerPoller::stagger`].
    pub(crate) fn stagger_triggers(&mut self) {
        self.triggers.stagger(self.clients.config.polling_interval);
    }

    /// Takes in a call to the API server that has ended.
    pub(crate) fn note_call(&mut self, call: &Completion) {
        if let Some(sizes) = &mut self.sizes {
            sizes.note_call(call, self.clients.clock.now());
        }
    }

    /// Takes in the polls that have ended.
    pub(crate) fn collect(&mut self, state: &mut State, is_resizing: bool) {
        if let Some(sizes) = &mut self.sizes {
            sizes.collect(is_resizing);
        }
        self.triggers.collect();
        if let Some(pods) = &mut self.pods {
            pods.collect();
        }
        if let Some(latency) = &mut self.latency {
            latency.collect(state);
        }
    }

    /// Keeps a latency prober for just as long as there is a workload and a spec for one.
    pub(crate) fn follow_autoscaler(
        &mut self,
        settings: &Settings,
        managed: Option<&ManagedState>,
    ) {
        let is_wanted = settings.latency.is_some() && managed.is_some();

        self.latency = is_wanted.then(|| self.latency.take().unwrap_or_else(LatencyProber::new));
    }

    pub(crate) fn observe(
        &mut self,
        settings: &Settings,
        assigned: &Assigned,
        managed: Option<&ManagedState>,
        now: &Time,
    ) -> Polled {
        if managed.is_some_and(|managed| managed.target.state.is_off()) {
            self.triggers.note_stopped(&settings.triggers);
        } else {
            self.triggers.note_running(self.clients.clock.now());
        }
        let standing = assigned.membership.as_ref().map(|membership| &membership.0);
        let latency = || {
            Some(
                self.latency
                    .as_ref()?
                    .observe(settings.latency.as_ref()?, &managed?.services),
            )
        };
        Polled {
            triggers: self.triggers.latest(),
            is_from_before_wake: self.triggers.is_from_before_wake(),
            dependents: Reading::of_dependents(standing),
            callers: self.triggers.callers(&assigned.object.status.callers, now),
            start_failure: self
                .pods
                .as_ref()
                .and_then(|pods| pods.start_failure.clone()),
            awaited_node: self
                .pods
                .as_ref()
                .and_then(|pods| pods.awaited_node.clone()),
            latency: latency(),
            pod_sizes: self.sizes.as_ref().map(|lister| lister.sizes.clone()),
            footprints: self.triggers.footprints(),
        }
    }

    /// The pods whose probes the resolvers may run.
    pub(crate) fn starting_pods(&self) -> &[StartingPod] {
        self.pods.as_ref().map_or(&[], |pods| &pods.starting_pods)
    }

    /// Starts the polls that are due, and returns when the next will be.
    pub(crate) fn advance(&mut self, observation: &Observation, plan: &Plan) -> Option<Instant> {
        let due = [
            self.poll_triggers(observation, plan),
            self.list_pods(observation, plan),
            self.probe_latency(observation, plan),
            self.list_sizes(observation, plan),
        ];
        due.into_iter().flatten().min()
    }

    fn poll_triggers(&mut self, observation: &Observation, plan: &Plan) -> Option<Instant> {
        let clients = &self.clients;
        let wants_alarms = plan.doze.is_wanted
            && plan.duty == Duty::Manage
            && observation.settings.agent_rules().is_some();
        self.triggers.follow_alarms(wants_alarms, clients);
        let is_wanted_at_once = plan.polling.triggers == TriggerPolling::AtOnce;
        match (
            plan.polling.triggers,
            self.triggers.pending_until(is_wanted_at_once),
        ) {
            (TriggerPolling::Off, _) => self.triggers = TriggerPoller::default(),
            _ if self.triggers.is_running() => {}
            (_, Some(due)) => return Some(due),
            _ => self.triggers.start(
                observation.settings.clone(),
                PolledPods {
                    measured: measured_pods(observation, plan, clients.owner.namespace()),
                    asked: called_pods::for_metrics_api(observation, clients.owner.namespace()),
                    called: called_pods::of(
                        observation,
                        &plan.doze,
                        &clients.config.own_addresses,
                        clients.clock.now(),
                    ),
                },
                clients,
            ),
        }
        None
    }

    fn list_pods(&mut self, observation: &Observation, plan: &Plan) -> Option<Instant> {
        let clients = &self.clients;
        let managed = observation
            .managed
            .as_ref()
            .filter(|_| plan.polling.starting_pods);
        let (Some(managed), Some(label_selector)) =
            (managed, managed.and_then(ManagedState::pod_selector))
        else {
            self.pods = None;
            return None;
        };
        let listing = Listing {
            managed,
            query: PodQuery {
                namespace: clients.owner.namespace().into(),
                label_selector,
                includes_ended: false,
            },
            // Without a Service there is no caller to release.
            early_release: (observation.settings.early_release && managed.has_service()).then(
                || EarlyRelease {
                    probe: observation.settings.wake_probe,
                    service_port: first_port_on_pod(managed),
                },
            ),
            lane: plan.pod_listing_lane(),
        };
        let lister = self.pods.get_or_insert_with(|| PodLister::new(managed));
        lister.advance(listing, &clients.api, &clients.listener)
    }

    fn list_sizes(&mut self, observation: &Observation, plan: &Plan) -> Option<Instant> {
        self.sizes = plan
            .doze
            .list_at
            .map(|_| self.sizes.take().unwrap_or_default());
        self.sizes
            .as_mut()?
            .advance(observation, &plan.doze, &self.clients)
    }

    fn probe_latency(&mut self, observation: &Observation, plan: &Plan) -> Option<Instant> {
        let prober = self.latency.as_mut()?;
        if let AutoscalerMode::Off | AutoscalerMode::Standby = plan.polling.autoscaler {
            prober.pause();
            return None;
        }
        let pods = observation.polled.latency.as_ref()?.pods.as_ref()?;
        prober.advance(
            observation.settings.latency.as_ref()?,
            pods,
            &self.clients.latency,
            &self.clients.listener,
        )
    }
}

/// The number on the pods of the first port of the workload's first Service.
fn first_port_on_pod(managed: &ManagedState) -> Option<u16> {
    let mut services = managed.named_services();
    services.find_map(|service| Some(service.public.as_ref()?.ports.first()?.number_on_pod()))
}

/// The pods whose traffic counts, if there is a traffic trigger and there are meant to be pods.
fn measured_pods(observation: &Observation, plan: &Plan, namespace: &str) -> Option<MeasuredPods> {
    let managed = observation.managed.as_ref()?;
    let has_trigger = observation
        .settings
        .triggers
        .iter()
        .any(|trigger| matches!(trigger, Trigger::Traffic { .. }));
    if !has_trigger || managed.target.state.is_off() {
        return None;
    }

    let endpoints = managed
        .pod_endpoints()
        .filter(|endpoint| !endpoint.terminating);
    let nodes = endpoints.filter_map(|endpoint| {
        Some((
            endpoint.pod.clone()?,
            endpoint.node.clone().unwrap_or_default(),
        ))
    });
    let latency = observation
        .settings
        .latency
        .as_ref()
        .filter(|_| plan.polling.autoscaler != AutoscalerMode::Off);
    Some(MeasuredPods {
        query: PodQuery {
            namespace: namespace.into(),
            label_selector: managed.pod_selector().unwrap_or_default(),
            includes_ended: false,
        },
        nodes: nodes.collect(),
        our_probe: latency.map(|latency| http_probe(latency_prober::PERIOD, latency.path.len())),
    })
}
