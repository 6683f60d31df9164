//! The `connections` trigger: who has called a workload's pods, as their nodes' agents have seen it.

pub(crate) mod agents;
mod caller_names;
mod findings;
mod pods;
mod settings;
mod unknowns;

pub(crate) use findings::SeenCaller;
pub(crate) use pods::{CalledPod, CalledPods, Insiders};
pub(super) use settings::parse;

use crate::{
    cluster::{ApiClient, Lanes},
    runtime::clock::Clock,
};
use agents::Agents;
use caller_names::CallerNames;
use elasti_core::connections::{Activity, Ports, Rules, Source, Unwatched, judge};
use elasti_core::triggers::{MEASURING, Reading};
use findings::Findings;
use futures_util::{StreamExt, stream};
use std::{cell::RefCell, collections::HashSet, rc::Rc, time::Duration};
use tokio::time::{Instant, timeout};

const MAX_PODS: usize = 256;
const PODS_AT_ONCE: usize = 4;
/// The deadline for asking about all of a workload's pods.
const DEADLINE: Duration = Duration::from_secs(7);

/// What the trigger calls.
pub(super) struct Clients {
    /// There are none unless the installation runs them.
    pub(super) agents: Option<Agents>,
    pub(super) api: ApiClient,
    pub(super) lanes: Rc<Lanes>,
}

/// What one poll is about.
pub(super) struct Question<'a> {
    pub(super) clock: Clock,
    pub(super) namespace: &'a str,
    pub(super) rules: &'a Rules,
    pub(super) pods: &'a CalledPods,
    /// A use this recent makes the verdict Busy, so that no use goes without a busy reading.
    pub(super) recent: Duration,
}

/// What is remembered of one workload between polls.
pub(crate) struct Memory {
    pod_uids: HashSet<Box<str>>,
    /// When a pod was last found to have gone. What its agent knew has gone with it.
    last_departure: Option<Instant>,
    first_poll: Instant,
    /// Since when some agent has not known that it should watch a pod.
    unselected_since: Option<Instant>,
    names: CallerNames,
}

impl Memory {
    pub(crate) fn new() -> Self {
        Self {
            pod_uids: HashSet::new(),
            last_departure: None,
            first_poll: Instant::now(),
            unselected_since: None,
            names: CallerNames::default(),
        }
    }

    /// The reading, and the callers for the status.
    pub(super) async fn read(
        &mut self,
        question: Question<'_>,
        clients: &Clients,
    ) -> (Reading, Vec<SeenCaller>) {
        self.note_departures(question.pods);
        let agents = match (&clients.agents, question.pods.pods.len()) {
            (None, _) => Err(unknowns::agent_disabled()),
            _ if !question.pods.has_service => Err(unknowns::no_service()),
            (_, 0) => Err(Reading::unknown(MEASURING, "it has no running pod yet")),
            (Some(agents), ..=MAX_PODS) => Ok(agents),
            _ => Err(unknowns::too_many_pods(MAX_PODS)),
        };
        let agents = match agents {
            Ok(agents) => agents,
            Err(unknown) => return (unknown, Vec::new()),
        };

        let mut findings = self.survey(&question, agents).await;
        let ignore = &question.rules.ignore;
        let names_matter = ignore.iter().any(|rule| rule.namespace.is_some());
        let has_news = self
            .names
            .look_up(
                &findings,
                names_matter,
                question.namespace,
                (&clients.api, &clients.lanes),
            )
            .await;
        // No report has been kept to judge again, since they may be large.
        if has_news && names_matter {
            findings = self.survey(&question, agents).await;
        }

        let unselected_since = self.unselected_since.unwrap_or_else(Instant::now);
        self.unselected_since = findings.has_unselected_pod.then_some(unselected_since);
        let known_since = match findings.has_watched_pod {
            true => self.last_departure,
            false => self.last_departure.or(Some(self.first_poll)),
        };
        let source = |address| self.names.describe(address, question.namespace);
        (
            findings.reading(known_since, question.recent, question.clock),
            findings.callers(source),
        )
    }

    fn note_departures(&mut self, pods: &CalledPods) {
        let present: HashSet<_> = pods.pods.keys().map(|pod| pod.uid.clone()).collect();
        if !self.pod_uids.is_subset(&present) {
            self.last_departure = Some(Instant::now());
        }
        self.pod_uids = present;
    }

    /// Asks about each pod, and judges each report as it comes.
    async fn survey(&self, question: &Question<'_>, agents: &Agents) -> Findings {
        let ask = async |(pod, called): (_, &'_ CalledPod)| {
            agents.report(question.namespace, pod, &called.node).await
        };
        let pods = &question.pods.pods;
        let reports = stream::iter(pods).map(ask).buffered(PODS_AT_ONCE);
        let mut reports = Box::pin(reports.zip(stream::iter(pods)));

        let mut findings = Findings::default();
        let take_all = async {
            while let Some((report, (pod, called))) = reports.next().await {
                match report {
                    Ok(Ok(activity)) => {
                        self.judge(question, &pod.name, called, &activity, &mut findings)
                    }
                    // No Service sends it a caller, or not yet.
                    Ok(Err(Unwatched::NoListener))
                        if !called.is_ready || called.ports.is_empty() => {}
                    Ok(Err(cause)) => {
                        let unselected_for = self.unselected_since.map(|since| since.elapsed());
                        findings.has_unselected_pod |= cause == Unwatched::NotSelected;
                        let unknown =
                            unknowns::unwatched(&cause, &pod.name, &called.node, unselected_for);
                        findings.add_unknown(unknown);
                    }
                    Err(unknown) => findings.add_unknown(unknown),
                }
            }
        };
        if timeout(DEADLINE, take_all).await.is_err() {
            findings.add_unknown(unknowns::too_slow(DEADLINE));
        }
        findings
    }

    fn judge(
        &self,
        question: &Question,
        pod: &str,
        called: &CalledPod,
        activity: &Activity,
        findings: &mut Findings,
    ) {
        let outsiders = RefCell::new(Vec::new());
        let source = |address, age| {
            if question.pods.insiders.include(address, age) {
                return Source::Inside;
            }
            outsiders.borrow_mut().push((address, age));
            let namespace = self.names.namespace_of(address);
            namespace.map_or(Source::Unknown, Source::PodIn)
        };
        let judgement = judge(activity, &called.ports, question.rules, source);
        let ports = Ports {
            of_services: &called.ports,
            of_containers: &activity.named_ports,
        };

        findings.add_judgement(&judgement, ports);
        findings.add_outsiders(outsiders.into_inner());
        findings.add_gap(pod, &called.node, activity);
        let ignore = question.rules.ignore.iter();
        let mut ignored_ports = ignore.filter_map(|rule| rule.port.as_ref());
        findings.missing_port = ignored_ports
            .find(|port| ports.resolve(port).is_empty())
            .cloned();
    }
}
