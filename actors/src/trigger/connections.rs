//! The `connections` trigger: who has called a workload's pods and whether they are working, as their
//! nodes' agents have seen it. The `dependents` trigger asks the same, for work and port-forwards alone.

pub(crate) mod agents;
mod alarms;
mod caller_names;
mod findings;
mod pods;
mod settings;
mod unknowns;

pub(crate) use findings::SeenCaller;
pub(crate) use pods::{CalledPod, CalledPods, Insiders, WatchedPod};
pub(super) use settings::{parse, port_ref};

use crate::{
    cluster::{ApiClient, Lanes},
    runtime::clock::Clock,
};
use agents::Agents;
use caller_names::CallerNames;
use elasti_core::connections::{Activity, Callers, Ports, Rules, Source, Unwatched, judge};
use elasti_core::doze::{Amounts, Footprint};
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
    /// If the agents are to set alarms: for how long the pods have been quiet.
    pub(super) alarm: Option<Duration>,
}

/// What one poll has found.
#[derive(Clone)]
pub(super) struct Answer {
    pub(super) reading: Reading,
    /// The callers for the status.
    pub(super) callers: Vec<SeenCaller>,
    pub(super) footprints: Rc<[Footprint]>,
}

impl From<Reading> for Answer {
    fn from(reading: Reading) -> Self {
        Self {
            reading,
            callers: Vec::new(),
            footprints: Rc::default(),
        }
    }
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

    pub(super) async fn read(&mut self, question: Question<'_>, clients: &Clients) -> Answer {
        self.note_departures(question.pods);
        let only_for_work = question.rules.callers == Callers::PortForwards;
        if let Some(failure) = &question.pods.listing_failure {
            return unknowns::pods_unknown(failure).into();
        }
        let agents = match (&clients.agents, question.pods.pods.len()) {
            (None, _) => Err(unknowns::agent_disabled()),
            (_, 0) if only_for_work => Err(Reading::no_pods()),
            (_, 0) => Err(Reading::unknown(MEASURING, "it has no running pod yet")),
            (Some(agents), ..=MAX_PODS) => Ok(agents),
            _ => Err(unknowns::too_many_pods(MAX_PODS)),
        };
        let agents = match agents {
            Ok(agents) => agents,
            Err(unknown) => return unknown.into(),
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
        let reading = match only_for_work {
            true => findings.reading_of_work(question.recent),
            false => findings.reading(known_since, question.recent, question.clock),
        };
        Answer {
            reading: Reading {
                active_at: findings.active_at().map(|at| question.clock.time(at)),
                ..reading
            },
            callers: findings.callers(source),
            footprints: findings.footprints.into(),
        }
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
            agents
                .report(question.namespace, pod, &called.node, question.alarm)
                .await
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

                    Ok(Err(cause)) => {
                        let unselected_for = self.unselected_since.map(|since| since.elapsed());
                        findings.has_unselected_pod |= cause == Unwatched::NotSelected;
                        let unknown = unknowns::unwatched(
                            &cause,
                            &pod.name,
                            &called.node,
                            unselected_for,
                            question.rules.callers,
                        );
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
            if let Some(relayed) = question.pods.resolvers.get(&address) {
                return Source::Resolver(relayed);
            }
            if question.pods.insiders.include(address, age) {
                return Source::Inside;
            }
            outsiders.borrow_mut().push((address, age));
            let namespace = self.names.namespace_of(address);
            namespace.map_or(Source::Unknown, Source::PodIn)
        };
        let judgement = judge(activity, &called.ports, question.rules, source);
        findings.add_activity(&judge(
            activity,
            &called.ports,
            &question.rules.for_activity(),
            source,
        ));
        let ports = Ports {
            of_services: &called.ports,
            of_containers: &activity.named_ports,
        };

        // Without a Service, or before it is ready, a pod need not listen.
        if activity.has_no_listener && called.is_ready && !called.ports.is_empty() {
            findings.add_unknown(unknowns::no_listener(pod, question.rules.callers));
        }
        if activity.work.is_none() && !question.rules.ignores_work {
            findings.add_unknown(unknowns::no_cgroup(pod, &called.node));
        }
        findings
            .footprints
            .extend(activity.work.map(|work| Footprint {
                pod: pod.into(),
                used: Amounts {
                    millicores: work.idle_cpu.into(),
                    bytes: work.peak_memory,
                },
            }));
        findings.add_work(pod, &judgement);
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
