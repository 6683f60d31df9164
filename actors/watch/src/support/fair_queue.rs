//! A limit on calls in flight that namespaces share fairly.
//!
//! One namespace alone may use all of it. Another that has less than its share in flight does not
//! wait for those calls: it goes past the limit, up to twice that. Those who wait take turns.

use elasti_core::share::Usage;
use std::{cell::RefCell, collections::VecDeque, rc::Rc};
use tokio::sync::oneshot;

/// The queue works like a semaphore. Its clones share their permits.
#[derive(Clone)]
pub struct FairQueue(Rc<RefCell<State>>);

struct State {
    limit: usize,
    share: usize,
    in_flight: Usage,
    /// The namespaces that are waiting. The one whose turn is next comes first.
    lines: VecDeque<Line>,
}

struct Line {
    namespace: Rc<str>,
    waiters: VecDeque<oneshot::Sender<Permit>>,
}

/// The right to make one call.
pub struct Permit {
    queue: FairQueue,
    namespace: Rc<str>,
}

impl FairQueue {
    /// A queue for `limit` calls at a time, of which each namespace can count on `share`.
    pub fn new(limit: usize, share: usize) -> Self {
        Self(Rc::new(RefCell::new(State {
            limit,
            share,
            in_flight: Usage::default(),
            lines: VecDeque::new(),
        })))
    }

    /// Whether it has a permit out, or another clone.
    pub fn is_used(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }

    /// A permit, if one can be had without waiting.
    pub fn try_acquire(&self, namespace: &str) -> Option<Permit> {
        let mut state = self.0.borrow_mut();
        state
            .admits(namespace)
            .then(|| self.issue(&mut state, namespace.into()))
    }

    /// Waits for a permit.
    pub async fn acquire(&self, namespace: &str) -> Permit {
        if let Some(permit) = self.try_acquire(namespace) {
            return permit;
        }
        let turn = self.0.borrow_mut().join_line(namespace);
        turn.await.expect("the queue outlives its waiters")
    }

    fn issue(&self, state: &mut State, namespace: Rc<str>) -> Permit {
        state.in_flight.add(&namespace, 1);
        Permit {
            queue: self.clone(),
            namespace,
        }
    }
}

impl State {
    fn admits(&self, namespace: &str) -> bool {
        let total = self.in_flight.total();
        total < self.limit || (total < 2 * self.limit && self.in_flight.of(namespace) < self.share)
    }

    fn join_line(&mut self, namespace: &str) -> oneshot::Receiver<Permit> {
        let (waiter, turn) = oneshot::channel();
        match self
            .lines
            .iter_mut()
            .find(|line| *line.namespace == *namespace)
        {
            Some(line) => {
                // Those who have given up are cleared away before the line's memory would grow.
                if line.waiters.len() == line.waiters.capacity() {
                    line.waiters.retain(|earlier| !earlier.is_closed());
                }
                line.waiters.push_back(waiter);
            }
            None => self.lines.push_back(Line {
                namespace: namespace.into(),
                waiters: [waiter].into(),
            }),
        }
        turn
    }
}

impl Permit {
    /// Whether another namespace is waiting for one.
    pub fn is_contested(&self) -> bool {
        let state = self.queue.0.borrow();
        state
            .lines
            .iter()
            .any(|line| line.namespace != self.namespace)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.queue.0.borrow_mut();
        state.in_flight.remove(&self.namespace, 1);

        while let Some(index) = state
            .lines
            .iter()
            .position(|line| state.admits(&line.namespace))
            && let Some(mut line) = state.lines.remove(index)
        {
            let mut waiters = std::iter::from_fn(|| line.waiters.pop_front());
            if let Some(waiter) = waiters.find(|waiter| !waiter.is_closed()) {
                // It cannot fail, since nothing else runs between the check and this.
                let _ = waiter.send(self.queue.issue(&mut state, line.namespace.clone()));
            }
            if !line.waiters.is_empty() {
                state.lines.push_back(line);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[test]
    fn a_flood_uses_the_whole_limit_and_holds_up_no_other_namespace() {
        let queue = FairQueue::new(4, 2);
        let fill = |namespace| Vec::from_iter(std::iter::from_fn(|| queue.try_acquire(namespace)));
        let taken = ["flood", "a", "b", "c"].map(fill);
        assert_eq!(taken.each_ref().map(Vec::len), [4, 2, 2, 0]);
        drop(taken);
        assert!(!queue.is_used());
    }

    #[test]
    fn namespaces_that_wait_take_turns_and_one_who_gave_up_is_passed_over() {
        let queue = FairQueue::new(1, 0);
        let mut permit = queue.try_acquire("a").unwrap();
        let mut waiters =
            Vec::from(["a", "a", "a", "b", "gone", "b"].map(|name| Box::pin(queue.acquire(name))));
        waiters.retain_mut(|waiter| waiter.now_or_never().is_none());
        drop(waiters.remove(4));

        let mut order = String::new();
        while !waiters.is_empty() {
            drop(permit);
            let polled =
                |(index, waiter): (usize, &mut _)| Some((index, FutureExt::now_or_never(waiter)?));
            let (index, next): (usize, Permit) =
                waiters.iter_mut().enumerate().find_map(polled).unwrap();
            drop(waiters.remove(index));
            order += &next.namespace;
            permit = next;
        }
        assert_eq!(order, "ababa");
    }
}
