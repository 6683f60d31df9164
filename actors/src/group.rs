//! Groups. Each has a supervised actor, which writes an ElastiService for each member.
//!
//! ```text
//! labelled namespaces ──▶ enrolment ──▶ ElastiGroup ──▶ group registry ── starts ──▶ group actors
//!
//! survey, pods ──▶ NamespaceView ──▶ core::group::plan ──▶ ElastiServices, and the group's status
//! ```
//!
//! The main registry reads each group's members from its status, and wakes and orders them.

mod actor;
mod enrolment;
mod facts;
mod kinds;
mod member_spec;
mod orphans;
mod plan;
mod pod_lister;
mod pods;
mod preview;
mod registry;
mod status;
mod view;
mod writes;

pub use preview::{Preview, preview};

use crate::{cluster::Api, config::Config, runtime::clock::Clock};
use elasti_watch::{ElastiGroup, Feed, Scope, Watches, task::Task};
use kinds::Kinds;
use registry::GroupRegistry;
use std::rc::Rc;

/// What groups read, and where they write. They can reach no service actor.
pub(crate) struct Inputs {
    pub(crate) config: Rc<Config>,
    pub(crate) clock: Clock,
    pub(crate) api: Rc<Api>,
    pub(crate) watches: Watches,
    pub(crate) groups: Rc<Feed<ElastiGroup>>,
}

/// Starts all that groups need, under supervision. It runs until the result is dropped.
pub(crate) fn start(inputs: Inputs, scope: Scope) -> Vec<Task> {
    let inputs = Rc::new(inputs);
    let mut tasks = vec![orphans::start(inputs.clone())];
    // A Role cannot allow listing namespaces.
    if scope.namespaces.is_empty() {
        tasks.push(enrolment::start(inputs.clone(), &scope));
    }
    let kinds = Rc::new(Kinds::new(&inputs.config.recipes, inputs.config.cron_jobs));

    tasks.push(Task::supervised("groups", move |_| {
        GroupRegistry::run(inputs.clone(), scope.clone(), kinds.clone())
    }));
    tasks
}
