//! Tells when a caller's requests are only the polling of an open page.
//!
//! A page such as JupyterLab's polls several paths over a few shared connections, and no single heartbeat
//! can be picked out of that. But it makes about as many requests in each minute, where a person's come in bursts.

use crate::time::Time;
use std::time::Duration;

const WINDOW: Duration = Duration::from_mins(1);
/// More is load, however steady.
const MAX_REQUESTS: u32 = 240;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Background {
    window_began: Time,
    requests: u32,
    /// The requests a minute in the last two windows, the latest first.
    earlier: [u32; 2],
    /// The last use that has stood out from the polling.
    last_burst: Option<Time>,
}

impl Background {
    pub(super) fn count(&mut self, requests: u32) {
        self.requests = self.requests.saturating_add(requests);
    }

    /// `last_use` is the caller's last exchange that was no heartbeat.
    pub(super) fn end_sample(&mut self, last_use: Option<Time>, now: Time) {
        let length = now.saturating_sub(self.window_began);
        if length < WINDOW {
            return;
        }
        self.requests = (f64::from(self.requests) / length.div_duration_f64(WINDOW)) as u32;
        if !self.is_steady() {
            self.last_burst = last_use;
        }
        // Heartbeats that are known must not hide a person's one request.
        let rate = if last_use > Some(self.window_began) {
            self.requests
        } else {
            0
        };
        (self.window_began, self.requests, self.earlier) = (now, 0, [rate, self.earlier[0]]);
    }

    /// Whether this window has had no more requests so far than a page that went on polling would make.
    pub(super) fn is_steady(&self) -> bool {
        let usual = self.earlier[0].max(self.earlier[1]);
        usual > 0 && self.requests <= MAX_REQUESTS.min(usual + usual / 5 + 2)
    }

    pub(super) fn last_burst(&self) -> Option<Time> {
        self.last_burst
    }
}
