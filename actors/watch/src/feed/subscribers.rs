//! The channels from a feed to its readers. They carry no values, only word that one has changed.

use crate::key::Key;
use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    rc::{Rc, Weak},
};

/// The receiving end of a subscription.
pub trait Listener {
    /// A value may have changed. This runs in the writer's task, so it may only send a message.
    fn changed(&self);
}

impl Listener for tokio::sync::Notify {
    fn changed(&self) {
        self.notify_one();
    }
}

/// A mailbox of keys. Each is in it once, however often it is sent, which bounds its size.
pub struct ChangedKeys {
    changes: RefCell<Changes>,
    receiver: Rc<dyn Listener>,
}

/// The content of a [`ChangedKeys`].
#[derive(Default)]
pub struct Changes {
    /// The keys that have changed.
    pub keys: HashSet<Key>,
    /// Any key may have changed, or the health of the feed has.
    pub everything: bool,
}

impl ChangedKeys {
    /// A mailbox that tells `receiver` when there is something in it. It starts with everything
    /// marked as changed, since the receiver has seen nothing yet.
    pub fn new(receiver: Rc<dyn Listener>) -> Rc<Self> {
        let mailbox = Self {
            changes: RefCell::default(),
            receiver,
        };
        mailbox.send_everything();
        Rc::new(mailbox)
    }

    /// Adds a key.
    pub fn send(&self, key: &Key) {
        self.changes.borrow_mut().keys.insert(key.clone());
        self.receiver.changed();
    }

    fn send_everything(&self) {
        self.changes.borrow_mut().everything = true;
        self.receiver.changed();
    }

    /// Empties the mailbox.
    pub fn take(&self) -> Changes {
        self.changes.take()
    }
}

/// Who is to be told of what.
#[derive(Default)]
pub(super) struct Subscribers {
    by_key: RefCell<HashMap<Key, Vec<Rc<dyn Listener>>>>,
    observers: RefCell<Vec<Weak<ChangedKeys>>>,
}

impl Subscribers {
    pub(super) fn add(&self, key: Key, listener: Rc<dyn Listener>) {
        let mut by_key = self.by_key.borrow_mut();
        by_key
            .entry(key)
            .or_insert_with(|| Vec::with_capacity(1))
            .push(listener);
    }

    pub(super) fn remove(&self, key: &Key, listener: &Rc<dyn Listener>) {
        let mut by_key = self.by_key.borrow_mut();
        let Some(listeners) = by_key.get_mut(key) else {
            return;
        };
        if let Some(index) = listeners
            .iter()
            .position(|other| Rc::ptr_eq(other, listener))
        {
            listeners.swap_remove(index);
        }
        if listeners.is_empty() {
            by_key.remove(key);
        }
    }

    pub(super) fn add_observer(&self, mailbox: &Rc<ChangedKeys>) {
        let mut observers = self.observers.borrow_mut();
        observers.retain(|observer| observer.strong_count() > 0);
        observers.push(Rc::downgrade(mailbox));
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.by_key.borrow().contains_key(key)
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.by_key.borrow().keys().cloned().collect()
    }

    pub(super) fn notify(&self, key: &Key) {
        for listener in self.by_key.borrow().get(key).into_iter().flatten() {
            listener.changed();
        }
        for observer in self.observers.borrow().iter().filter_map(Weak::upgrade) {
            observer.send(key);
        }
    }

    pub(super) fn notify_all(&self) {
        for listener in self.by_key.borrow().values().flatten() {
            listener.changed();
        }
        for observer in self.observers.borrow().iter().filter_map(Weak::upgrade) {
            observer.send_everything();
        }
    }
}
