//! Gathers the facts that the gate depends on, and writes it.

use super::plan::{Inputs, resolver_selector};
use crate::cluster::{ApiClient, network_policies};
use elasti_core::gate::{Gate, GateFacts};
use elasti_watch::NetworkPolicy;
use k8s_openapi::api::networking::v1::{NetworkPolicyIngressRule, NetworkPolicySpec};
use std::{collections::BTreeSet, time::Duration};
use tokio::time::Instant;

/// The longest that the gate stays open for a namespace that cannot be mirrored. Its workloads are
/// woken meanwhile.
const LONGEST_OPENING: Duration = Duration::from_secs(60);
/// How long our own write of the gate is believed over a watch that does not show it.
const WATCH_LAG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Gatekeeper {
    /// The namespaces that have a port which must not admit everyone.
    pub(super) restricted: BTreeSet<String>,
    /// Every namespace has been looked at once.
    pub(super) all_seen: bool,
    /// Why the last write of the gate failed, if it did.
    pub(super) failure: Option<String>,
    written: Option<(Gate, Instant)>,
    /// Since when the gate has been open, and since when nothing has been left to wait for.
    open_since: Option<Instant>,
    done_since: Option<Instant>,
}

impl Gatekeeper {
    pub(super) fn facts(&self, inputs: &Inputs, base: &NetworkPolicySpec) -> GateFacts {
        let has_passed =
            |since: Option<Instant>, wait| since.is_some_and(|at| at.elapsed() >= wait);
        let is_overdue = has_passed(self.open_since, LONGEST_OPENING);
        // The chart lets its base select the resolvers only if their ports are always to be closed.
        let base_isolates = base.pod_selector == resolver_selector(base);
        let admin_port_is_restricted = base
            .ingress
            .iter()
            .flatten()
            .any(|rule| rule.from.is_some());

        GateFacts {
            gate: self
                .written
                .map_or_else(|| stored_gate(inputs), |(gate, _)| gate),
            any_restricted: base_isolates
                || admin_port_is_restricted
                || !self.restricted.is_empty(),
            all_seen: self.all_seen,
            is_isolated: base_isolates || !inputs.mirrored_namespaces().is_empty(),
            is_settled: is_overdue || has_passed(self.done_since, inputs.settle_time),
        }
    }

    /// Starts the wait for the network plugin again, because the namespaces' policies are to change.
    pub(super) fn unsettle(&mut self) {
        (self.open_since, self.done_since) = (None, None);
    }

    /// Moves the gate on. `is_done` says that every namespace is as it should be. Returns whether the
    /// gate is at rest.
    pub(super) async fn advance(
        &mut self,
        inputs: &Inputs,
        client: &ApiClient,
        base: &NetworkPolicy,
        is_done: bool,
    ) -> bool {
        let Ok(base_spec) = &base.spec else {
            return true;
        };
        self.written
            .take_if(|(gate, at)| *gate == stored_gate(inputs) || at.elapsed() >= WATCH_LAG);
        if self.facts(inputs, base_spec).gate == Gate::Open {
            self.open_since.get_or_insert_with(Instant::now);
            self.done_since = is_done.then(|| self.done_since.unwrap_or_else(Instant::now));
        } else {
            self.unsettle();
        }

        let facts = self.facts(inputs, base_spec);
        let gate = facts.next();
        let (key, policy) = (inputs.gate(), policy(gate, base_spec));
        let outcome =
            network_policies::store(client, inputs.policies.feed(), &key, policy, base).await;
        self.failure = outcome
            .err()
            .map(|error| format!("cannot write NetworkPolicy {key}: {error}"));
        match &self.failure {
            Some(why) => tracing::warn!("{why}; trying again"),
            None if gate != facts.gate => self.written = Some((gate, Instant::now())),
            None => return gate != Gate::Open && self.written.is_none(),
        }
        false
    }
}

fn admits_everyone() -> Option<Vec<NetworkPolicyIngressRule>> {
    Some(vec![NetworkPolicyIngressRule::default()])
}

fn stored_gate(inputs: &Inputs) -> Gate {
    match inputs.policies.feed().get(&inputs.gate()) {
        None => Gate::Absent,
        Some(stored)
            if stored
                .spec
                .as_ref()
                .is_ok_and(|spec| spec.ingress == admits_everyone()) =>
        {
            Gate::Open
        }
        Some(_) => Gate::Closed,
    }
}

fn policy(gate: Gate, base: &NetworkPolicySpec) -> Option<NetworkPolicySpec> {
    let ingress = match gate {
        Gate::Absent => return None,
        Gate::Open => admits_everyone(),
        Gate::Closed => base.ingress.clone(),
    };
    Some(NetworkPolicySpec {
        pod_selector: resolver_selector(base),
        policy_types: Some(vec!["Ingress".into()]),
        ingress,
        egress: None,
    })
}
