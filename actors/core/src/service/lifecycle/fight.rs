//! Notices when sleep after sleep is undone, and puts the next one off.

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

/// What undoes a sleep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Opponent {
    /// Something, usually a GitOps tool, scales the workload back up.
    #[default]
    Scaler,
    /// A caller who is too quiet for the triggers comes back at once.
    Caller,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FightDetector {
    /// When we put the workload to sleep, for as long as it sleeps.
    slept_at: Option<Time>,
    /// How many sleeps in a row have been undone, and by whom.
    undone_sleeps: u32,
    opponent: Opponent,
}

/// A fight that is going on.
#[derive(Clone, Copy)]
pub(crate) struct Fight {
    pub(crate) opponent: Opponent,
    /// How much is added to the cooldown.
    pub(crate) backoff: Duration,
}

impl FightDetector {
    pub(crate) fn fell_asleep(&mut self, now: Time) {
        self.slept_at = Some(now);
    }

    /// A trigger or a schedule wants the workload, so this sleep has ended properly.
    pub(crate) fn wanted(&mut self) {
        if self.slept_at.take().is_some() {
            self.undone_sleeps = 0;
        }
    }

    /// A caller wants the workload. That undoes a sleep which has lasted less than `shortest_sleep`.
    pub(crate) fn called(&mut self, now: Time, shortest_sleep: Duration) {
        self.end_sleep(Opponent::Caller, now, shortest_sleep);
    }

    /// The workload has replicas, although nothing that we know of wants it.
    pub(crate) fn up_unwanted(&mut self, now: Time) {
        self.end_sleep(Opponent::Scaler, now, UNDO_WINDOW);
    }

    fn end_sleep(&mut self, opponent: Opponent, now: Time, undone_within: Duration) {
        let Some(slept_at) = self.slept_at.take() else {
            return;
        };
        if now >= slept_at + undone_within {
            self.undone_sleeps = 0;
        } else if opponent == self.opponent {
            self.undone_sleeps += 1;
        } else {
            (self.opponent, self.undone_sleeps) = (opponent, 1);
        }
    }

    pub(crate) fn fight(&self) -> Option<Fight> {
        let rounds = self.undone_sleeps.checked_sub(SLEEPS_IN_A_FIGHT)?;
        Some(Fight {
            opponent: self.opponent,
            backoff: FIRST_BACKOFF * 2_u32.pow(rounds.min(MAX_DOUBLINGS)),
        })
    }
}
