//! Work that an actor does in the background, such as one call to the API server.

use elasti_watch::{Listener, task::Task};
use futures_util::FutureExt;
use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    rc::Rc,
    thread,
};
use tokio::sync::oneshot;

/// Work in progress. It is cancelled when this is dropped, so it never outlives its actor.
pub(crate) struct Job<T> {
    result: oneshot::Receiver<thread::Result<T>>,
    _task: Task,
}

impl<T: 'static> Job<T> {
    /// Starts the work. `owner` is told when the result can be collected.
    pub(crate) fn spawn(work: impl Future<Output = T> + 'static, owner: &Rc<dyn Listener>) -> Self {
        let (sender, result) = oneshot::channel();
        let owner = owner.clone();
        let task = Task::spawn(AssertUnwindSafe(work).catch_unwind().map(move |outcome| {
            let _ = sender.send(outcome);
            owner.changed();
        }));
        Self {
            result,
            _task: task,
        }
    }

    /// The result, if the work has ended. A panic in the work resumes here, and so restarts the
    /// actor.
    pub(crate) fn poll(&mut self) -> Option<T> {
        let outcome = self.result.try_recv().ok()?;
        Some(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    /// Empties `slot` and returns the result, if the job in it has ended.
    pub(crate) fn collect(slot: &mut Option<Self>) -> Option<T> {
        let result = slot.as_mut()?.poll()?;
        *slot = None;
        Some(result)
    }
}
