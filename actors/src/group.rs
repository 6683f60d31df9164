//! Groups. Each has a supervised actor, which writes an ElastiService for each member.
//!
//! ```text
//! labelled namespaces ──▶ enrolment ──▶ ElastiGroup ──▶ group registry ── starts ──▶ group actors
//!
//! survey ──▶ NamespaceView ──▶ core::group::lay_out ──▶ Plan ──▶ ElastiServices, and the group's status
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
mod preview;
mod registry;
mod status;
mod view;
mod writes;

pub use preview::{Preview, preview};

use crate::service::Dependencies;
use elasti_watch::{Scope, task::Task};
use kinds::Kinds;
use registry::GroupRegistry;
use std::rc::Rc;

/// Starts all that groups need, under supervision. It runs until the result is dropped.
pub(crate) fn start(dependencies: &Rc<Dependencies>, scope: Scope) -> Vec<Task> {
    let mut tasks = vec![orphans::start(dependencies.clone())];
    // A Role cannot allow listing namespaces.
    if scope.namespaces.is_empty() {
        tasks.push(enrolment::start(dependencies.clone(), &scope));
    }
    let kinds = Rc::new(Kinds::new(
        &dependencies.config.recipes,
        dependencies.config.cron_jobs,
    ));
    let dependencies = dependencies.clone();
    tasks.push(Task::supervised("groups", move |_| {
        GroupRegistry::run(dependencies.clone(), scope.clone(), kinds.clone())
    }));
    tasks
}
