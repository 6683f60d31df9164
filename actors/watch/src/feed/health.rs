//! How far a watch can be trusted.

use crate::text::root_cause;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// A failed watch is tried again well within this time. So one that has not failed for this long
/// is working.
const RECOVERY_TIME: Duration = Duration::from_secs(15);

/// Why a watch has failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The API server does not know the kind.
    UnknownKind,
    /// RBAC forbids it.
    Forbidden,
    /// Anything else.
    Other(Rc<str>),
}

impl Fault {
    pub(crate) fn of(error: &kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 404 => Self::UnknownKind,
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden,
            other => Self::Other(root_cause(other).into()),
        }
    }

    pub(crate) fn no_answer() -> Self {
        Self::Other("the API server did not answer".into())
    }
}

/// The state of the watch on one namespace, or on the whole cluster.
#[derive(Clone, Debug, Default)]
pub struct Health {
    /// It has been listed in full at least once.
    pub synced: bool,
    /// Its latest failure since it was last listed in full.
    pub fault: Option<Fault>,
    /// Some objects of the namespace that was asked about were dropped for want of room.
    pub is_partial: bool,
    failed_at: Option<Instant>,
}

impl Health {
    pub(super) fn just_synced() -> Self {
        Self {
            synced: true,
            ..Self::default()
        }
    }

    /// Whether the feed can be taken to be up to date.
    pub fn is_current(&self) -> bool {
        self.synced && self.failed_at.is_none_or(|at| at.elapsed() > RECOVERY_TIME)
    }

    /// Whether the first attempt has ended, in a full listing or in a failure.
    pub fn has_been_tried(&self) -> bool {
        self.synced || self.fault.is_some()
    }

    /// Records a failure, and returns whether it is news.
    pub(super) fn fail(&mut self, fault: Fault) -> bool {
        let is_news = self.is_current() || self.fault.as_ref() != Some(&fault);
        self.fault = Some(fault);
        self.failed_at = Some(Instant::now());
        is_news
    }
}
