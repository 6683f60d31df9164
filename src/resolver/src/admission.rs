//! Admission: all that a caller makes the resolver hold is charged before it is taken.

mod account;
mod budget;
mod load;
mod sources;
mod tenant;

pub(crate) use account::{Account, Forwarding, Ticket};
pub(crate) use budget::{Budget, ExpressionShare, ListenerShare};
pub(crate) use load::Load;
