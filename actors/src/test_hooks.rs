//! Lets a test make an actor panic, and see when actors start.

use std::cell::RefCell;
use tokio::time::Instant;

thread_local! {
    static FAULTY: RefCell<Vec<String>> = RefCell::default();
    static STARTS: RefCell<Vec<(String, Instant)>> = RefCell::default();
}

/// Makes the actors with these names panic whenever they handle a message, and no others.
pub(crate) fn set_faulty(names: &[&str]) {
    FAULTY.set(names.iter().map(|name| name.to_string()).collect());
}

pub(crate) fn may_panic(name: &str) {
    if FAULTY.with_borrow(|faulty| faulty.iter().any(|faulty| faulty == name)) {
        // Unlike `panic!`, this prints nothing.
        std::panic::resume_unwind(Box::new(()));
    }
}

pub(crate) fn started(name: &str) {
    STARTS.with_borrow_mut(|starts| starts.push((name.into(), Instant::now())));
}

/// When each actor with this name was started.
pub(crate) fn starts(name: &str) -> Vec<Instant> {
    STARTS.with_borrow(|starts| {
        starts
            .iter()
            .filter(|(started, _)| started == name)
            .map(|(_, at)| *at)
            .collect()
    })
}
