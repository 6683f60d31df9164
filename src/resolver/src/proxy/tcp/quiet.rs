//! When a stopping resolver closes a tunnel.
//!
//! A database's pool never closes its connections, so they would all be cut at the end of the grace
//! period, whatever was in flight. A pool copes well with one that closes between two queries.

use crate::hold::port::Port;
use std::{cell::Cell, net::IpAddr, time::Duration};
use tokio::time::{Instant, sleep};

/// The silence that is waited for at first.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
/// A busy session may never be silent for that long. So the silence halves with each such time.
const HALVING_TIME: Duration = Duration::from_secs(15);
const MAX_HALVINGS: u64 = 7;
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Caller,
    Pod,
}

/// What one tunnel has carried. Only its own task touches this.
pub(super) struct Activity<'a> {
    port: &'a Port,
    caller: IpAddr,
    last_sender: Cell<Side>,
    last_data: Cell<Instant>,
    /// How many of its two directions have bytes on their way.
    transfers: Cell<u8>,
}

/// Counts bytes as on their way, until this is dropped.
pub(super) struct Transfer<'a>(&'a Activity<'a>);

impl<'a> Activity<'a> {
    pub(super) fn new(port: &'a Port, caller: IpAddr) -> Self {
        Self {
            port,
            caller,
            last_sender: Cell::new(Side::Pod),
            last_data: Cell::new(Instant::now()),
            transfers: Cell::new(0),
        }
    }

    pub(super) fn transfer_from(&self, sender: Side) -> Transfer<'_> {
        self.last_sender.set(sender);
        self.transfers.update(|count| count + 1);
        self.port.note_data(self.caller);
        Transfer(self)
    }

    /// Completes when the resolver is stopping, the pod has had the last word, and both sides have
    /// been silent since. A caller that spoke last is still waiting for its answer.
    pub(super) async fn time_to_close(&self) {
        let mut lifecycle = self.port.lifecycle.clone();
        let unlisted = lifecycle.wait_for(|now| now.unlisted_at.is_some()).await;
        let Some(unlisted_at) = unlisted.ok().and_then(|now| now.unlisted_at) else {
            return std::future::pending().await;
        };
        loop {
            let halvings = unlisted_at.elapsed().as_secs() / HALVING_TIME.as_secs();
            let silence = LONGEST_SILENCE / (1 << halvings.min(MAX_HALVINGS));
            let is_answered = self.last_sender.get() == Side::Pod && self.transfers.get() == 0;
            if is_answered && self.last_data.get().elapsed() >= silence {
                return;
            }
            sleep(CHECK_INTERVAL).await;
        }
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        self.0.transfers.update(|count| count - 1);
        self.0.last_data.set(Instant::now());
    }
}
