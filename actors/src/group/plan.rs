//! The difference between what a group's namespace has and what the group's layout asks for.

use super::{facts, member_spec, status::StatusBuilder, view::NamespaceView, writes::Write};
use crate::cluster::Identity;
use elasti_core::group::{GroupProblem, Layout, MemberState, deployed_member, lay_out};
use elasti_core::interception::ResolverPlacement;
use elasti_crds::{ElastiGroupStatus, Mode, cooldown};
use elasti_watch::{ElastiGroup, ElastiService, Key};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use std::{collections::HashSet, time::Duration};

/// The most groups in one namespace.
const MAX_GROUPS: usize = 16;
/// The most writes to members that rest on one view.
const MEMBER_WRITES: usize = 16;
/// How long a deploy keeps the group awake before its cooldown begins. It outlasts a change of leader.
const DEPLOY_HOLD: Duration = Duration::from_secs(30);

/// One look at one group.
pub(super) struct Planner<'a> {
    pub(super) key: &'a Key,
    pub(super) group: &'a ElastiGroup,
    pub(super) view: &'a NamespaceView<'a>,
    /// No group may put its namespace to sleep.
    pub(super) is_protected: bool,
    /// The installation runs the node agent.
    pub(super) has_agent: bool,
    pub(super) resolver_placement: ResolverPlacement,
    /// Why a write has failed, if the last try did.
    pub(super) failure: Option<&'a str>,
    pub(super) now: Time,
}

pub(super) struct Plan {
    pub(super) status: ElastiGroupStatus,
    pub(super) writes: Vec<Write>,
}

impl<'a> Planner<'a> {
    pub(super) fn plan(&self) -> Plan {
        let mut layout = self.layout();
        if let Err(error) = self.group.annotated_mode {
            layout
                .problem
                .get_or_insert(GroupProblem::InvalidSpec(error.to_string()));
        }
        if let Some(failure) = self.failure {
            layout.problem = Some(GroupProblem::WriteFailed(failure.into()));
        }
        let builder = StatusBuilder {
            group: self.group,
            layout: &layout,
            view: self.view,
            now: &self.now,
        };
        let states = builder.member_states();
        let status = match self.view.blind_spot.is_some() {
            true => builder.with_problem_only(),
            false => builder.build(&states),
        };

        // The status comes before the members, so that each has its place in the graph from the start.
        let mut writes = Vec::from_iter(self.wake_for_deploy(&builder, &states));
        if status != self.group.status {
            writes.push(Write::Status(status.clone()));
        }
        if self.view.blind_spot.is_none() {
            let member_writes = self.deletions(&layout).chain(self.changes(&layout));
            writes.extend(member_writes.take(MEMBER_WRITES));
        }
        Plan { status, writes }
    }

    fn layout(&self) -> Layout<'a> {
        let mut groups = self.view.groups.iter();
        let age_rank = groups.position(|(name, _)| *name == self.key.name());
        let facts = || {
            let spec = self.group.spec.as_ref().map_err(Clone::clone)?;
            cooldown(spec.cooldown_period.as_ref())?;
            let mode = elasti_crds::mode_in_force(self.group.annotated_mode, spec.mode);
            let needs_named_trigger =
                !self.has_agent && matches!(mode, Mode::Enforce | Mode::DryRun);
            facts::build(
                self.key.name(),
                spec,
                self.view,
                self.resolver_placement,
                needs_named_trigger,
            )
        };

        if self.group.deleting {
            Layout::default()
        } else if self.is_protected {
            Layout::refused(GroupProblem::ProtectedNamespace)
        } else if let Some(problem) = &self.view.blind_spot {
            Layout::refused(problem.clone())
        } else if age_rank.is_some_and(|rank| rank >= MAX_GROUPS) {
            Layout::refused(GroupProblem::OverLimit(format!(
                "its namespace has {MAX_GROUPS} older groups; delete some"
            )))
        } else {
            match facts() {
                Ok(facts) => lay_out(&facts),
                Err(why) => Layout::refused(GroupProblem::InvalidSpec(why.to_string())),
            }
        }
    }

    fn wake_for_deploy(&self, builder: &StatusBuilder, states: &[MemberState]) -> Option<Write> {
        let members = &builder.layout.members;
        let deployed = builder.workload(&members[deployed_member(states)?]);
        let entrances = members.iter().filter(|member| member.is_entrance);
        let mut names = entrances.map(|member| builder.workload(member).elasti_service());
        let (name, entrance) =
            names.find_map(|name| self.view.elasti_services.get_key_value(name.as_str()))?;

        let until = self.now.0.checked_add(DEPLOY_HOLD).ok()?;
        (entrance.awake_until < Some(until)).then(|| Write::Wake {
            entrance: self.key.sibling(name),
            until,
            note: format!(
                "{} {} is new or has changed, so the group is kept awake for a cooldown",
                deployed.kind.kind, deployed.name
            ),
        })
    }

    /// Whether an ElastiService is this group's to change.
    fn is_ours(&self, object: &ElastiService) -> bool {
        object.group.as_deref() == Some(self.key.name()) && !object.deleting
    }

    fn identity(&self, name: &str, object: &ElastiService) -> Identity {
        Identity {
            key: self.key.sibling(name),
            uid: object.uid.clone(),
        }
    }

    /// Deleting an ElastiService hands its workload back.
    fn deletions(&self, layout: &Layout) -> impl Iterator<Item = Write> {
        let workloads = layout
            .members
            .iter()
            .map(|member| &self.view.workloads[member.workload]);
        let wanted: HashSet<_> = workloads
            .map(|workload| workload.elasti_service())
            .collect();
        let all = self.view.elasti_services.iter();
        all.filter(move |(name, object)| self.is_ours(object) && !wanted.contains(**name))
            .map(|(name, object)| Write::DeleteMember(self.identity(name, object)))
    }

    fn changes(&self, layout: &Layout) -> impl Iterator<Item = Write> {
        layout.members.iter().filter_map(|member| {
            let name = self.view.workloads[member.workload].elasti_service();
            let group = self.group.spec.as_ref().ok()?;
            let mode = elasti_crds::mode_in_force(self.group.annotated_mode, group.mode);
            let spec = Box::new(member_spec::build(
                member,
                group,
                mode,
                self.has_agent,
                self.view,
            ));
            match self.view.elasti_services.get(name.as_str()) {
                None => Some(Write::CreateMember { name, spec }),
                Some(stored) if self.is_ours(stored) && stored.spec.as_ref() != Ok(&*spec) => {
                    let member = self.identity(&name, stored);
                    Some(Write::UpdateMember { member, spec })
                }
                Some(_) => None,
            }
        })
    }
}
