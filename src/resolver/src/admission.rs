//! Admission: how many callers may wait, and how much memory and how many files they may take.

mod account;
mod budget;

pub(crate) use account::{Account, Ticket};
pub(crate) use budget::{Budget, ListenerShare, Load, UNREAD_UPLOAD_BYTES};
