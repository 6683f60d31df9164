//! How far a watch can be trusted.

use crate::text::root_cause;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// A failed watch is tried again well within this time. So one that has not failed for this long
/// is working.
const RECOVERY_TIME: Duration = Duration::from_secs(15);
/// Kubernetes' own programs double their pause after each failed try, up to a minute, and need two
/// tries once the API server is back: one to learn that their watch has expired, and one to list.
/// So they lag for up to this many times as long as the outage lasted, and for this long at most.
const LAG_FOR_EACH_OUTAGE: u32 = 6;
const LONGEST_LAG: Duration = Duration::from_secs(120);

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
    outage: Option<Outage>,
}

/// The latest time for which the API server was away.
#[derive(Clone, Copy, Debug)]
struct Outage {
    began: Instant,
    last_failure: Instant,
    others_lag_until: Instant,
}

impl Health {
    pub(super) fn note_full_listing(&mut self) {
        *self = Self {
            synced: true,
            outage: self.outage,
            ..Self::default()
        };
    }

    /// After an outage: until when kube-proxy and the controllers may not be watching again, if that
    /// is still to come. They would go on sending callers to a pod that has been removed meanwhile.
    pub fn others_lag_until(&self) -> Option<Instant> {
        Some(self.outage?.others_lag_until).filter(|until| Instant::now() < *until)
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
            self.note_outage();
        }
        self.fault = Some(fault);
        self.failed_at = Some(Instant::now());
        is_news
    }

    fn note_outage(&mut self) {
        let now = Instant::now();
        let ongoing = self
            .outage
            .filter(|outage| now - outage.last_failure <= RECOVERY_TIME);
        let began = ongoing.map_or(now, |outage| outage.began);
        let until = now + ((now - began) * LAG_FOR_EACH_OUTAGE).min(LONGEST_LAG);
        self.outage = Some(Outage {
            began,
            last_failure: now,
            others_lag_until: until.max(self.others_lag_until().unwrap_or(now)),
        });
    }
}
