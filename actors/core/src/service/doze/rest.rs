//! Whether a workload is quiet, and whether it should doze.
//!
//! Quiet is less than idle. A silent session keeps a workload from sleeping, and not from dozing.

use super::{policy::Depth, sizing::Goal, state::Quiet};
use crate::{
    application::needs::Rest,
    service::{
        custody::Duty,
        lifecycle::{Facts, outcome::Outcome},
        phase::Phase,
        snapshot::{Mode, RunState},
        state::{DryRun, State},
        status::reason::Reason,
    },
    time::{Time, Timer},
    triggers::verdict::Verdict,
};
use std::time::Duration;

/// How long a workload that has lost a dozing pod has to get to sleep. It then starts again at full size.
const EVICTION_TIME: Duration = Duration::from_mins(2);
/// The cycle learns of a lost pod at its next decision, which comes within this time.
const NEXT_LOOK: Duration = Duration::from_millis(100);

impl Quiet {
    fn note_activity(&mut self, at: Time) {
        self.active_at = self.active_at.max(Some(at));
    }

    /// A deploy or a new pod is activity. But if a dozing workload that could sleep loses a pod, it had better sleep.
    fn follow_pods(&mut self, facts: &Facts, could_sleep: bool, timer: &mut Timer) {
        let (workload, now) = (&facts.managed.workload, timer.now());
        let mut ready = workload.ready_pods.clone();
        ready.sort();
        ready.dedup();

        if let Some((generation, before)) = self.pods.replace((workload.generation, ready.clone()))
            && (generation, &before) != (workload.generation, &ready)
        {
            self.pods_changed_at = Some(now);
            let has_lost_pod =
                self.evicted_at.is_some() || before.iter().any(|pod| !ready.contains(pod));
            if has_lost_pod && could_sleep && generation == workload.generation {
                self.evicted_at.get_or_insert(now);
                timer.look_again_at(now + NEXT_LOOK);
            } else {
                self.note_activity(now);
            }
        }
        if self
            .evicted_at
            .is_some_and(|at| !could_sleep || timer.has_passed(at + EVICTION_TIME))
        {
            self.note_activity(now);
        }
    }

    /// Takes in the triggers' latest reading, and returns its time.
    fn follow_triggers(&mut self, facts: &Facts, timer: &mut Timer) -> Option<Time> {
        let (triggers, now) = (&facts.snapshot.triggers, timer.now());
        let reading = triggers.reading?;
        let is_stale = timer.has_passed(reading.at + facts.snapshot.installation.reading_lifetime);

        // With nothing to notice the next caller, the pods must not stay small.
        if is_stale || triggers.any_needs_fixing() {
            self.note_activity(now);
        } else if let Some(at) = reading.active_at.filter(|at| *at > Time::ZERO) {
            // Whatever happened before the operator started reads as time zero.
            self.note_activity(at);
        }
        if reading.verdict == Verdict::Unknown {
            self.unseen_at = self.unseen_at.max(Some(reading.at));
        }
        Some(reading.at)
    }
}

/// Whether something other than time keeps a workload from sleeping.
fn is_stuck(facts: &Facts, outcome: &Outcome) -> bool {
    let will_pass = matches!(
        outcome.own_obstacle,
        None | Some(
            Reason::Cooldown | Reason::TriggerUnknown | Reason::AfterOutage | Reason::NoReadyPod
        )
    );
    !will_pass || facts.snapshot.spec.depth == Depth::Doze
}

/// How a workload rests by its own signs, whatever the rest of its application does.
pub(super) fn of_workload(
    duty: Duty,
    facts: &Facts,
    outcome: &Outcome,
    state: &mut State,
    timer: &mut Timer,
) -> Rest {
    let (spec, run_state, now) = (
        &facts.snapshot.spec,
        facts.managed.workload.state,
        timer.now(),
    );
    let (is_waking, is_small) = (state.phase() == Some(Phase::Waking), state.doze.is_small);
    let quiet = &mut state.doze.quiet;
    let Some(policy) = spec.doze.filter(|_| duty != Duty::HandBack) else {
        return Rest::Active;
    };
    if run_state == RunState::Unknown {
        return Rest::Unknown;
    }
    if spec.mode == Mode::Down || !(run_state.is_running() || is_waking) {
        (quiet.pods, quiet.evicted_at) = (None, None);
        return Rest::Quiet;
    }

    let is_stuck = is_stuck(facts, outcome);
    let others = facts.snapshot.standing.and_then(|standing| standing.rest);
    quiet.unseen_at.get_or_insert(now);
    let is_dozing = is_small || quiet.evicted_at.is_some();
    quiet.follow_pods(
        facts,
        is_dozing && !is_stuck && others != Some(Rest::Stuck),
        timer,
    );

    if let Some(at) = facts.callers.outside.last_activity {
        quiet.note_activity(at.min(now));
    }
    let is_active = quiet
        .policy
        .replace(policy)
        .is_some_and(|before| before != policy)
        || facts.callers.any_held()
        || facts.keep_awake.is_some()
        || facts.has_job()
        || (is_waking && quiet.evicted_at.is_none())
        || !(spec.has_triggers || spec.follows_dependents);
    if is_active {
        quiet.note_activity(now);
    }

    let read_at = spec
        .is_polled()
        .then(|| quiet.follow_triggers(facts, timer));
    let end = quiet.active_at.max(quiet.unseen_at).unwrap_or(now) + policy.after;
    let is_quiet = match read_at {
        Some(read_at) => read_at >= Some(end),
        None => timer.has_passed(end),
    };

    match (is_quiet, is_stuck) {
        (true, true) => Rest::Stuck,
        (true, false) => Rest::Quiet,
        (false, _) if quiet.active_at.is_some_and(|at| now < at + policy.after) => Rest::Active,
        (false, _) => Rest::Unknown,
    }
}

/// What is to become of the pods' requests. Whatever wants the workload up has a say.
pub(super) fn goal(duty: Duty, own: Rest, facts: &Facts, state: &State) -> Goal {
    let (spec, run_state) = (&facts.snapshot.spec, facts.managed.workload.state);
    if duty == Duty::HandBack {
        return Goal::Restore;
    } else if run_state.is_off() || state.dry_run == Some(DryRun::WouldBeAsleep) {
        return Goal::Forget;
    } else if spec.mode == Mode::Down || state.phase().is_none() {
        return Goal::Restore;
    }

    let others = facts.snapshot.standing.and_then(|standing| standing.rest);
    let is_chosen = spec.doze.is_some_and(|policy| policy.is_chosen);
    // Pods that are about to be stopped are not worth a write, either way.
    let is_leaving = state.phase() != Some(Phase::Awake);
    match others.map_or(own, |others| others.min(own)) {
        Rest::Active => Goal::Restore,
        Rest::Stuck if !is_leaving => Goal::Shrink,
        Rest::Quiet if is_chosen && !is_leaving => Goal::Shrink,
        _ if state.doze.is_wanted() => Goal::Keep,
        _ => Goal::Restore,
    }
}
