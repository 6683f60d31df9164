//! Limits on calls in flight to the API server. Each call takes a connection, and thousands of
//! ElastiServices may have one to make at the same moment.

use elasti_core::Lane;
use elasti_watch::fair_queue::{FairQueue, Permit};
use std::time::Duration;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};

/// The time from one bulk write to the next. Any slower, and a node that is shutting down could
/// take its resolver away while slices still list it.
const BULK_INTERVAL: Duration = Duration::from_millis(5);

pub(crate) struct Lanes {
    caller: FairQueue,
    caller_support: FairQueue,
    wake: FairQueue,
    routine: FairQueue,
    bulk: FairQueue,
    /// The queue for the next tick of the bulk interval.
    next_tick: Semaphore,
    first_tick: Instant,
}

impl Lanes {
    /// In each lane, a namespace can count on `share` calls at a time.
    pub(crate) fn new(share: usize) -> Self {
        let lane = |calls_in_flight| FairQueue::new(calls_in_flight, share);
        Self {
            caller: lane(64),
            caller_support: lane(4),
            wake: lane(8),
            routine: lane(8),
            bulk: lane(4),
            next_tick: Semaphore::new(1),
            first_tick: Instant::now(),
        }
    }

    /// A permit, if one can be had without waiting. A bulk write always waits for its tick.
    pub(crate) fn try_acquire(&self, lane: Lane, namespace: &str) -> Option<Permit> {
        if lane == Lane::Bulk {
            return None;
        }
        self.queue(lane).try_acquire(namespace)
    }

    /// Waits for a permit.
    pub(crate) async fn acquire(&self, lane: Lane, namespace: &str) -> Permit {
        let permit = self.queue(lane).acquire(namespace).await;
        if lane == Lane::Bulk {
            // Boxed, so that the many who wait for a permit do not each carry a timer.
            Box::pin(self.await_tick()).await;
        }
        permit
    }

    /// The ticks are at fixed times, so a timer that fires late does not slow the rest.
    async fn await_tick(&self) {
        let _first_in_line = self.next_tick.acquire().await;
        let now = Instant::now();
        let since_tick = (now - self.first_tick).as_nanos() % BULK_INTERVAL.as_nanos();
        sleep_until(now + BULK_INTERVAL - Duration::from_nanos(since_tick as u64)).await;
    }

    fn queue(&self, lane: Lane) -> &FairQueue {
        match lane {
            Lane::Caller => &self.caller,
            Lane::CallerSupport => &self.caller_support,
            Lane::Wake => &self.wake,
            Lane::Routine => &self.routine,
            Lane::Bulk => &self.bulk,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::future::join_all;

    #[test]
    fn a_full_lane_holds_up_no_other() {
        let lanes = Lanes::new(2);
        let fill = |lane| {
            std::iter::from_fn(|| lanes.try_acquire(lane, "shop"))
                .take(1000)
                .collect::<Vec<_>>()
        };
        let taken = [Lane::Routine, Lane::Wake, Lane::CallerSupport, Lane::Caller].map(fill);
        assert_eq!(taken.each_ref().map(Vec::len), [8, 8, 4, 64]);
    }

    #[tokio::test(start_paused = true)]
    async fn bulk_work_goes_at_200_a_second_even_after_an_idle_spell() {
        let lanes = Lanes::new(2);
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert!(lanes.try_acquire(Lane::Bulk, "shop").is_none());
        let began = Instant::now();
        join_all((0..1000).map(async |_| drop(lanes.acquire(Lane::Bulk, "shop").await))).await;
        assert_eq!(began.elapsed(), Duration::from_secs(5));
    }
}
