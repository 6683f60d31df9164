//! The back-off of each step that was tried and did not take effect.

use crate::service::observe::observation::FailedStep;
use elasti_core::Step;
use elasti_watch::backoff::Backoff;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_DELAY_OF_A_WAKE: Duration = Duration::from_secs(2);

struct Retry {
    failed: FailedStep,
    backoff: Backoff,
    due: Instant,
}

#[derive(Default)]
pub(crate) struct Retries(Vec<Retry>);

impl Retries {
    pub(crate) fn failed_steps(&self) -> Vec<FailedStep> {
        self.0.iter().map(|retry| retry.failed.clone()).collect()
    }

    /// Whether a step has failed with an error since it last succeeded.
    pub(crate) fn has_error(&self, step: Step) -> bool {
        self.0
            .iter()
            .any(|retry| retry.failed.step == step && retry.failed.error.is_some())
    }

    /// Puts a step off, for longer than the last time.
    pub(crate) fn back_off(&mut self, step: Step, error: Option<Rc<str>>) {
        let earlier = self
            .0
            .extract_if(.., |retry| retry.failed.step == step)
            .next();
        let mut retry = earlier.unwrap_or_else(|| {
            let limit = if step.is_part_of_wake() {
                LONGEST_DELAY_OF_A_WAKE
            } else {
                LONGEST_DELAY
            };
            Retry {
                failed: FailedStep { step, error: None },
                backoff: Backoff::new(FIRST_DELAY, limit),
                due: Instant::now(),
            }
        });
        // The first wording stays. Some errors name an address or a time, and would otherwise
        // rewrite the status on every try.
        retry.failed.error = retry.failed.error.or(error);
        retry.due = Instant::now() + retry.backoff.next_delay();
        self.0.push(retry);
    }

    /// Forgets the steps that have succeeded, or are no longer needed.
    pub(crate) fn retain(&mut self, keep: impl Fn(Step) -> bool) {
        self.0.retain(|retry| keep(retry.failed.step));
    }

    /// When a step may be tried again, if that is not yet.
    pub(crate) fn pending_until(&self, step: Step) -> Option<Instant> {
        let retry = self.0.iter().find(|retry| retry.failed.step == step)?;
        Some(retry.due).filter(|due| Instant::now() < *due)
    }
}
