//! A value with one writer and many readers, like tokio's `watch` but a fifth of its size. There
//! is one for each port.

use std::{
    cell::{Ref, RefCell},
    rc::Rc,
};
use tokio::sync::{Notify, futures::Notified};

/// The reading side.
pub(crate) struct Published<T> {
    value: RefCell<T>,
    changed: Notify,
}

impl<T> Published<T> {
    /// The latest value. It must not be kept across an `await`.
    pub(crate) fn get(&self) -> Ref<'_, T> {
        self.value.borrow()
    }

    /// Completes at the next change.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }
}

/// The writing side. There is only ever one.
pub(crate) struct Publisher<T>(Rc<Published<T>>);

impl<T> Publisher<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Rc::new(Published {
            value: RefCell::new(value),
            changed: Notify::new(),
        }))
    }

    pub(crate) fn reader(&self) -> &Rc<Published<T>> {
        &self.0
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.0.value.borrow_mut());
        self.0.changed.notify_waiters();
    }
}
