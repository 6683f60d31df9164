//! Turns at the API server. Each call in flight takes a connection, and thousands of services may have one to make at
//! the same moment.

use std::{cell::Cell, sync::Arc, time::Duration};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until},
};

/// The calls in flight in each [`Lane`].
const WIDTHS: [usize; 4] = [64, 8, 8, 4];
/// The time from one bulk write to the next. Any slower, and a node that is shutting down could take its resolver away
/// while slices still list it.
const BULK_PAUSE: Duration = Duration::from_millis(5);

/// The kinds of work. None waits for another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    /// Anything for a service that has a caller waiting.
    Caller,
    /// Any other wake.
    Wake,
    Routine,
    /// Every service has it to do at once, and no caller suffers while it waits.
    Bulk,
}

/// The right to make one call.
pub(crate) type Turn = OwnedSemaphorePermit;

pub(crate) struct Turns {
    lanes: [Arc<Semaphore>; 4],
    next_bulk: Cell<Instant>,
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self {
            lanes: WIDTHS.map(|width| Arc::new(Semaphore::new(width))),
            next_bulk: Instant::now().into(),
        }
    }

    /// A turn, if one can be had without waiting.
    pub(crate) fn try_take(&self, lane: Lane) -> Option<Turn> {
        self.lanes[lane as usize]
            .clone()
            .try_acquire_owned()
            .ok()
            .filter(|_| lane != Lane::Bulk)
    }

    /// Waits for a turn. Each lane is served in order.
    pub(crate) async fn take(&self, lane: Lane) -> Turn {
        let turn = self.lanes[lane as usize]
            .clone()
            .acquire_owned()
            .await
            .expect("it is never closed");
        if lane == Lane::Bulk {
            // A timer that fires late is made up for, but an idle spell earns no burst.
            let due = self.next_bulk.get().max(Instant::now() - BULK_PAUSE);
            self.next_bulk.set(due + BULK_PAUSE);
            Box::pin(sleep_until(due)).await;
        }
        turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::future::join_all;

    #[test]
    fn a_full_lane_holds_up_no_other() {
        let turns = Turns::new();
        let fill = |lane| {
            std::iter::from_fn(|| turns.try_take(lane))
                .take(1000)
                .collect::<Vec<_>>()
        };
        let taken = [Lane::Routine, Lane::Wake, Lane::Caller].map(fill);
        assert_eq!(taken.each_ref().map(Vec::len), [8, 8, 64]);
    }

    #[tokio::test(start_paused = true)]
    async fn bulk_work_goes_at_200_a_second_even_after_an_idle_spell() {
        let turns = Turns::new();
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert!(turns.try_take(Lane::Bulk).is_none());
        let began = Instant::now();
        join_all((0..1002).map(async |_| drop(turns.take(Lane::Bulk).await))).await;
        assert_eq!(began.elapsed(), Duration::from_secs(5));
    }
}
