//! The writes that bring a group's namespace to what the core has planned.

use super::{facts::Look, member_spec, status, writes::Write};
use crate::cluster::Identity;
use elasti_core::group::{self, GroupFacts, GroupPlan};
use elasti_crds::{ElastiGroupStatus, ElastiServiceSpec};
use std::time::Duration;

/// The most writes to members that rest on one view.
const MEMBER_WRITES: usize = 16;
/// How long a deploy keeps the group awake before its cooldown begins. It outlasts a change of leader.
const DEPLOY_HOLD: Duration = Duration::from_secs(30);

pub(super) struct Plan {
    pub(super) status: ElastiGroupStatus,
    pub(super) writes: Vec<Write>,
    /// How soon the passing of time alone could change it.
    pub(super) look_again_in: Option<Duration>,
}

pub(super) fn plan(look: &Look) -> Plan {
    let facts = look.facts();
    let plan = group::plan(&facts);
    let status = status::build(look, &facts, &plan);

    // The status comes before the members, so that each has its place in the graph from the start.
    let mut writes = Vec::from_iter(wake_for_deploy(look, &facts, &plan));
    if status != look.group.status {
        writes.push(Write::Status(status.clone()));
    }
    let deletions = plan
        .surplus
        .iter()
        .filter_map(|name| identity(look, name))
        .map(Write::DeleteMember);
    let changes = look.group.spec.iter().flat_map(|group| {
        let (facts, view) = (&facts, look.view);
        let members = plan.layout.members.iter();
        let members = members.map(move |member| {
            (
                member.workload,
                member_spec::build(member, group, facts, view),
            )
        });
        let dozers = plan.layout.dozers.iter();
        members.chain(dozers.map(move |index| {
            (
                *index,
                member_spec::for_dozer(&view.workloads[*index], group, facts),
            )
        }))
    });
    let changes = changes
        .filter_map(|(index, spec)| change(look, &facts.workloads[index].elasti_service, spec));
    writes.extend(deletions.chain(changes).take(MEMBER_WRITES));
    let look_again_in = plan
        .look_again
        .map(|at| at.duration_since(facts.now).unsigned_abs());
    Plan {
        status,
        writes,
        look_again_in,
    }
}

fn identity(look: &Look, name: &str) -> Option<Identity> {
    Some(Identity {
        key: look.key.sibling(name),
        uid: look.view.elasti_services.get(name)?.uid.clone(),
    })
}

/// Any member that is kept awake keeps up the rest.
fn wake_for_deploy(look: &Look, facts: &GroupFacts, plan: &GroupPlan) -> Option<Write> {
    let deployed = &facts.workloads[plan.deployed?];
    let mut names = plan
        .layout
        .members
        .iter()
        .map(|member| facts.workloads[member.workload].elasti_service.as_str());
    let (name, stored) = names.find_map(|name| {
        Some((
            name,
            look.view
                .elasti_services
                .get(name)
                .filter(|stored| !stored.deleting)?,
        ))
    })?;
    let until = look
        .now
        .checked_add(DEPLOY_HOLD)
        .ok()
        .filter(|until| stored.awake_until < Some(*until))?;
    let note = format!(
        "{} {} is new or has changed, so the group is kept awake for a cooldown",
        deployed.kind, deployed.name
    );
    Some(Write::Wake {
        member: identity(look, name)?,
        until,
        note,
    })
}

fn change(look: &Look, name: &str, spec: ElastiServiceSpec) -> Option<Write> {
    let spec = Box::new(spec);
    match look.view.elasti_services.get(name) {
        None => Some(Write::CreateMember {
            name: name.into(),
            spec,
        }),
        Some(stored) if look.has_written(stored) && stored.spec.as_ref() != Ok(&*spec) => {
            Some(Write::UpdateMember {
                member: identity(look, name)?,
                spec,
            })
        }
        Some(_) => None,
    }
}
