//! Notices when something, usually a GitOps tool, keeps scaling a sleeping workload back up.

use crate::time::Time;
use std::time::Duration;

/// A sleep that someone else ends within this time counts as undone. By default, GitOps tools
/// reconcile at least this often.
const UNDO_WINDOW: Duration = Duration::from_secs(11 * 60);
/// This many undone sleeps in a row are a fight.
const SLEEPS_IN_A_FIGHT: u32 = 3;
/// How long the next sleep is put off when a fight begins. It doubles with each further round.
const FIRST_BACKOFF: Duration = Duration::from_secs(10 * 60);
const MAX_DOUBLINGS: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FightDetector {
    /// When we put the workload to sleep, for as long as it sleeps.
    slept_at: Option<Time>,
    /// How many sleeps in a row have been undone.
    undone_sleeps: u32,
}

impl FightDetector {
    pub(crate) fn fell_asleep(&mut self, now: Time) {
        self.slept_at = Some(now);
    }

    /// A caller, a trigger or a schedule wants the workload, so this sleep has ended properly.
    pub(crate) fn wanted(&mut self) {
        if self.slept_at.take().is_some() {
            self.undone_sleeps = 0;
        }
    }

    /// The workload has replicas, although nothing that we know of wants it.
    pub(crate) fn up_unwanted(&mut self, now: Time) {
        if let Some(slept_at) = self.slept_at.take() {
            let undone = now < slept_at + UNDO_WINDOW;
            self.undone_sleeps = if undone { self.undone_sleeps + 1 } else { 0 };
        }
    }

    /// During a fight: how much is added to the cooldown.
    pub(crate) fn backoff(&self) -> Option<Duration> {
        let rounds = self.undone_sleeps.checked_sub(SLEEPS_IN_A_FIGHT)?;
        Some(FIRST_BACKOFF * 2_u32.pow(rounds.min(MAX_DOUBLINGS)))
    }
}
