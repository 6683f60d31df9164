//! Which workloads an ElastiGroup takes, in which roles, and what its status says of them.

mod facts;
mod membership;
mod problem;
mod summary;

pub use facts::{Candidate, GroupFacts, Manager, Nature, ServiceFacts};
pub use membership::{Layout, MAX_SERVICES, MAX_WORKLOADS, Member, lay_out};
pub use problem::{GroupProblem, LeftOut};
pub use summary::{MemberState, deployed_member, explaining_member, phase};
