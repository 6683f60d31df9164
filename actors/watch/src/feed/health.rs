//! How far a watch can be trusted.

use crate::support::text::root_cause;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// A failed watch is tried again well within this time. So one that has not failed for this long
/// is working.
const RECOVERY_TIME: Duration = Duration::from_secs(15);
/// Kubernetes' own programs double their pause after each failed try, up to a minute, and need two
/// tries once the API server is back: one to learn that their watch has expired, and one to list.
/// Even a short outage may find their pause still long from an earlier one, which we may not know of.
const OTHERS_LAG: Duration = Duration::from_secs(120);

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
    /// The feed has been listed in full at least once.
    pub synced: bool,
    /// The feed's latest failure since it was last listed in full.
    pub fault: Option<Fault>,
    /// Some objects of the namespace that was asked about were dropped for want of room.
    pub is_partial: bool,
    failed_at: Option<Instant>,
    /// The last time that the API server gave no proper answer.
    unanswered_at: Option<Instant>,
    others_lag_until: Option<Instant>,
}

impl Health {
    pub(super) fn note_full_listing(&mut self) {
        *self = Self {
            synced: true,
            unanswered_at: self.unanswered_at,
            others_lag_until: self.others_lag_until,
            ..Self::default()
        };
    }

    /// After an outage: until when kube-proxy and the controllers may not be watching again, if that
    /// is still to come. They would go on sending callers to a pod that has been removed meanwhile.
    pub fn others_lag_until(&self) -> Option<Instant> {
        self.others_lag_until
            .filter(|until| Instant::now() < *until)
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
        if let Fault::Other(_) = fault {
            self.note_unanswered();
        }
        self.fault = Some(fault);
        self.failed_at = Some(Instant::now());
        is_news
    }

    /// One broken connection is no outage, but two failures in a row are.
    fn note_unanswered(&mut self) {
        let now = Instant::now();
        let before = self.unanswered_at.replace(now);
        if before.is_some_and(|at| now - at <= RECOVERY_TIME) {
            self.others_lag_until = Some(now + OTHERS_LAG);
        }
    }
}
