//! A group's whole plan: which workloads it takes, with which Services, and what its status says.
//!
//! When its members sleep and wake is decided by the graph of [`needs`](super::needs).

mod facts;
mod member;
mod membership;
mod plan;
mod problem;
mod services;
mod summary;
mod tunnels;

pub use facts::{
    Candidate, Claim, GroupFacts, JobFacts, Manager, MemberState, Nature, PortFacts, ServiceFacts,
};
pub use member::Member;
pub use membership::{Layout, MAX_WORKLOADS};
pub use plan::{GroupPlan, plan};
pub use problem::{GroupProblem, LeftOut};
pub use tunnels::is_tunnel;
