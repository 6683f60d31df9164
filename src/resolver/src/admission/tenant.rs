//! What one namespace's callers have taken, and which of its connections could make way.

use super::load::Load;
use std::cell::Cell;
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Tenant {
    pub(super) load: Cell<Load>,
    /// Connections that are idle, or whose callers have probably gone. One that has been told to
    /// end counts until it has.
    expendable: Cell<usize>,
    /// Those that have been told to end, and have yet to.
    dismissed: Cell<usize>,
    dismissal: Notify,
}

impl Tenant {
    pub(super) fn has_expendable(&self) -> bool {
        self.expendable.get() > 0
    }

    /// Tells the connection that has been expendable for longest to end, unless all have been told.
    pub(super) fn dismiss_one(&self) {
        if self.dismissed.get() < self.expendable.get() {
            self.dismissed.update(|count| count + 1);
            self.dismissal.notify_one();
        }
    }

    /// Counts a connection as expendable while this runs. It completes if that has to end.
    pub(super) async fn dismissed(&self) {
        self.expendable.update(|count| count + 1);
        let _counted = Counted(self);
        self.dismissal.notified().await;
        self.dismissed.update(|count| count.saturating_sub(1));
    }
}

struct Counted<'a>(&'a Tenant);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let tenant = self.0;
        tenant.expendable.update(|count| count - 1);
        tenant
            .dismissed
            .update(|count| count.min(tenant.expendable.get()));
    }
}
