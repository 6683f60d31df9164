//! Which workloads need which, and what follows from that for each.
//!
//! Each member's actor reports a [`Usage`]. The namespace's [`Graph`] answers each with a
//! [`Standing`]. The members that `needs` connects, in either direction, are one application, and so
//! are those of a [`Group`].

mod graph;
mod groups;
mod messages;
mod order;
mod peers;

pub use graph::Graph;
pub use groups::{Group, GroupMember, Tier};
pub use messages::{
    BrokenNeed, GroupStanding, Name, Need, Parts, PodPresence, Progress, Rest, Standing, Usage,
};
pub(crate) use peers::REPORT_LAG;
pub use peers::{Origin, Peers};
