//! A simulated cluster: one workload, its actor, and everything that can happen to them.
//!
//! The actor sees the workload, its pods and the resolver late, each with its own lag. It sees its
//! own writes, and edits of its spec and Service, at once.

mod events;
mod liveness;
mod parts;
mod safety;
mod state;
mod transitions;
mod view;

pub use events::{Disturbance, Event};
pub use state::World;
pub use transitions::{Planner, REAL_PLANNER};
