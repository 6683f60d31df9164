//! Translates a view of a namespace into the core's facts for one group. Nothing is decided here.

use super::{
    pods::PodFindings,
    view::{NamespaceView, OVER_LIMIT, Workload},
};
use crate::{config::Config, runtime::clock::for_core};
use elasti_core::group::{
    Candidate, Claim, GroupFacts, GroupProblem, JobFacts, Manager, MemberState, Nature, PortFacts,
    ServiceFacts,
};
use elasti_crds::{
    BadField, CallerKind, CallerStatus, ElastiGroupSpec, GroupMember, PORT_FORWARD,
    conditions::{ASLEEP, READY},
    cooldown, duration, names_port,
    protocol::is_metrics_port,
};
use elasti_watch::{ElastiGroup, ElastiService, Key, Service, ServicePort, text::brief};
use k8s_openapi::jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use std::collections::BTreeMap;

/// The longest name that an ElastiService can have.
const MAX_NAME_BYTES: usize = 253;

/// What one look at one group has read.
pub(super) struct Look<'a> {
    pub(super) config: &'a Config,
    pub(super) key: &'a Key,
    pub(super) group: &'a ElastiGroup,
    pub(super) view: &'a NamespaceView<'a>,
    pub(super) pods: &'a PodFindings,
    /// Why the pods have never been listed.
    pub(super) pods_problem: Option<GroupProblem>,
    /// Why a write has failed, if the last try did.
    pub(super) failure: Option<&'a str>,
    pub(super) now: Timestamp,
}

/// A group's selector, unless its spec cannot be followed.
pub(super) fn selector(group: &ElastiGroup) -> Result<Selector, BadField> {
    let spec = group.spec.as_ref().map_err(Clone::clone)?;
    cooldown(spec.cooldown_period.as_ref())?;
    Selector::try_from(spec.selector.clone().unwrap_or_default()).map_err(|error| {
        let why = brief(&error.to_string());
        BadField::new(
            "spec.selector",
            format!("is not valid ({why}); its operators are In, NotIn, Exists and DoesNotExist"),
        )
    })
}

impl<'a> Look<'a> {
    /// The first of the facts' workloads are those of the view, in its order.
    pub(super) fn facts(&self) -> GroupFacts<'a> {
        let (view, blank) = (self.view, ElastiGroupSpec::default());
        let spec = self.group.spec.as_ref().unwrap_or(&blank);
        let older = view
            .groups
            .iter()
            .take_while(|(other, _)| *other != self.key.name());
        let older_selectors = older
            .clone()
            .filter_map(|(name, group)| Some((*name, selector(group).ok()?)));
        let older_selectors: Vec<_> = older_selectors.collect();
        let own_selector = selector(self.group);
        let candidate = |workload: &'a Workload| {
            let labels = workload.candidate.labels.iter();
            let labels: BTreeMap<_, _> = labels
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect();
            Candidate {
                is_selected: own_selector
                    .as_ref()
                    .is_ok_and(|selector| selector.matches(&labels)),
                older_group: older_selectors
                    .iter()
                    .find_map(|(name, selector)| selector.matches(&labels).then_some(*name)),
                ..self.candidate(workload)
            }
        };
        // The name of an object has no capital letters.
        let names = |given: &[String]| {
            given
                .iter()
                .map(|name| brief(name.trim()).to_lowercase())
                .collect()
        };
        let job = |job: &JobFacts<'a>| {
            let pods = self.pods.owners.get(&("Job".into(), job.name.into()));
            JobFacts {
                is_running: job.is_running || pods.is_some_and(|pods| pods.is_running),
                ..*job
            }
        };
        let wake_timeout = spec
            .wake
            .as_ref()
            .and_then(|wake| duration::parse(wake.timeout.as_deref()?).ok());
        let sleep = spec.sleep.clone().unwrap_or_default();
        let too_many = self
            .pods
            .has_too_many
            .then(|| GroupProblem::OverLimit(OVER_LIMIT.into()));
        let written = view
            .elasti_services
            .iter()
            .filter(|(_, object)| self.has_written(object));
        GroupFacts {
            now: for_core(self.now),
            has_agent: self.config.agent.is_some(),
            is_protected: self.config.is_protected(self.key.namespace()),
            blind_spot: view
                .blind_spot
                .clone()
                .or(self.pods_problem.clone())
                .or(too_many),
            older_groups: older.count(),
            is_deleting: self.group.deleting,
            spec_error: own_selector.as_ref().err().map(ToString::to_string),
            mode_error: self
                .group
                .annotated_mode
                .err()
                .map(|error| error.to_string()),
            write_failure: self.failure,
            mode: elasti_crds::mode_in_force(self.group.annotated_mode, spec.mode),
            entrances: names(&spec.entrances),
            start_first: names(&spec.start_first),
            discards_data: sleep.discard_data == Some(true),
            depth: sleep.depth.unwrap_or_default(),
            names_trigger: !spec.triggers.is_empty(),
            wake_timeout: wake_timeout.unwrap_or(self.config.wake_timeout),
            workloads: view
                .workloads
                .iter()
                .map(candidate)
                .chain(self.other_kinds())
                .collect(),
            services: view
                .services
                .iter()
                .map(|(name, service)| self.service(name, service, spec))
                .collect(),
            jobs: view.jobs.iter().map(job).collect(),
            written: written.map(|(name, _)| *name).collect(),
        }
    }

    /// Whether an ElastiService is this group's to change.
    pub(super) fn has_written(&self, object: &ElastiService) -> bool {
        object.group.as_deref() == Some(self.key.name()) && !object.deleting
    }

    fn candidate(&self, workload: &'a Workload) -> Candidate<'a> {
        let (kind, candidate) = (workload.kind.kind.as_str(), workload.candidate);
        let elasti_service = workload.elasti_service();
        let stored = self
            .view
            .elasti_services
            .get(elasti_service.as_str())
            .map(|stored| &**stored);
        let pods = self
            .pods
            .owners
            .get(&workload.owner())
            .filter(|_| workload.borrower.is_none());
        Candidate {
            kind,
            name: workload.name,
            nature: match (kind, workload.recipe) {
                ("CronJob", _) => Nature::Scheduled,
                (_, Some(_)) => Nature::Operated,
                ("StatefulSet", _) => Nature::Stateful,
                _ => Nature::Stateless,
            },
            exclude: candidate.exclude.max(workload.template.exclude),
            storage: workload.template.storage,
            is_stopped: match workload.recipe.zip(candidate.switch.as_ref()) {
                Some((recipe, switch)) => recipe.is_suspended_by_owner(switch),
                None => candidate.is_at_zero,
            },
            may_be_scaled_to_zero: workload
                .autoscaler
                .is_some_and(|(_, autoscaler)| autoscaler.allows_zero),
            owner: workload
                .borrower
                .as_deref()
                .or(candidate.controller.as_deref()),
            is_tunnel: workload.template.is_tunnel,
            is_too_large: candidate.is_too_large || workload.template.is_too_large,
            manager: match stored {
                _ if workload.users_elasti_service.is_some() => Manager::User,
                Some(stored) if stored.group.is_some() => Manager::Group,
                None if elasti_service.len() <= MAX_NAME_BYTES => Manager::Nobody,
                _ => Manager::NameUnusable,
            },
            elasti_service,
            pod_labels: workload.pod_labels(self.view.namespace),
            live_services: pods
                .into_iter()
                .flat_map(|pods| &pods.services)
                .map(String::as_str)
                .collect(),
            named_services: stored
                .and_then(|stored| stored.spec.as_ref().ok())
                .map_or(Vec::new(), |spec| spec.services()),
            state: self.state(workload, stored),
            ..Candidate::default()
        }
    }

    fn state(&self, workload: &'a Workload, stored: Option<&'a ElastiService>) -> MemberState<'a> {
        let is_this = |listed: &&GroupMember| {
            listed.name == workload.name
                && listed.kind == workload.kind.kind
                && listed.left_out.is_none()
        };
        let recorded = self.group.status.members.iter().find(is_this);
        let status = stored.map(|stored| &stored.status);
        let claim = |type_| {
            let condition = status?.condition(type_)?;
            Some(Claim {
                is_true: condition.status == "True",
                reason: condition.reason.clone(),
                message: condition.message.clone(),
            })
        };
        let mut callers = status.into_iter().flat_map(|status| &status.callers);
        let could_wake = |caller: &CallerStatus| {
            caller.kind != CallerKind::Heartbeat && caller.source != PORT_FORWARD
        };
        MemberState {
            phase: status.and_then(|status| status.phase),
            phase_since: status.and_then(|status| Some(for_core(status.phase_since.as_ref()?.0))),
            is_outage: status
                .and_then(|status| status.wake.as_ref())
                .is_some_and(|wake| wake.outage),
            ready: claim(READY),
            asleep: claim(ASLEEP),
            has_had_caller: recorded.is_some_and(|recorded| recorded.called)
                || callers.any(could_wake),
            revision: workload.template.revision.as_deref(),
            recorded_revision: recorded.map(|recorded| recorded.revision.as_deref()),
        }
    }

    /// The owners of pods whose kinds no watch covers.
    fn other_kinds(&self) -> impl Iterator<Item = Candidate<'a>> {
        let view = self.view;
        let is_covered = move |kind: &str| kind == "Job" || view.kinds.has_name(kind);
        let others = self
            .pods
            .owners
            .iter()
            .filter(move |((kind, _), _)| !is_covered(kind));
        others.map(|((kind, name), pods)| Candidate {
            kind,
            name,
            nature: Nature::Other,
            is_selected: pods.is_selected,
            live_services: pods.services.iter().map(String::as_str).collect(),
            ..Candidate::default()
        })
    }

    fn service(
        &self,
        name: &'a str,
        service: &'a Service,
        spec: &ElastiGroupSpec,
    ) -> ServiceFacts<'a> {
        let ignored = spec
            .wake
            .iter()
            .flat_map(|wake| &wake.ignore)
            .flat_map(|ignore| &ignore.ports);
        let port = |port: &'a ServicePort| PortFacts {
            name: &port.name,
            number: port.port,
            number_on_pod: port.number_on_pod(),
            is_for_metrics: is_metrics_port(&port.name),
            is_ignored: ignored
                .clone()
                .any(|ignored| names_port(ignored, &port.name, port.port)),
        };
        ServiceFacts {
            name,
            selector: service.term_hashes(self.view.namespace),
            ports: service.ports.iter().map(port).collect(),
            is_exposed: self.view.routed.contains(name) || !service.is_cluster_ip,
            is_headless: service.headless.is_some(),
            unsupported: service
                .routing
                .why_unsupported(self.config.resolver_placement),
        }
    }
}
