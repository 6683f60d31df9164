//! The cycle of a managed workload: Awake, Settling, Asleep, Waking, and Awake again.

use super::{
    application,
    facts::{Facts, Pods, UNTIL_UNUSED},
    keda,
    outcome::Outcome,
    replicas,
    sleep_check::{self, SleepCheck},
    stage::{Stage, Wake},
    switch, triggers,
    turn::{self, Turn},
};
use crate::{
    application::needs::Progress,
    service::{
        phase::Phase,
        routing::{
            coverage::{Coverage, Reachability},
            withdrawal::Withdrawal,
        },
        snapshot::Keda,
        state::State,
        status::reason::Reason,
        step::{Step, TargetStep},
    },
    time::{Time, Timer},
    triggers::verdict::Verdict,
};
use std::time::Duration;

/// How long a sleeping workload may be without a resolver before it is woken.
const RESOLVER_GRACE: Duration = Duration::from_secs(60);
/// Forwarding that goes on for this long is not just the end of a wake, and the status speaks of it.
const LASTING_CONNECTION: Duration = Duration::from_secs(5);

pub(super) fn advance(facts: &Facts, pods: Pods, state: &mut State, timer: &mut Timer) -> Outcome {
    state.handing_back_since = None;
    state.replaced_at = None;
    Cycle {
        facts,
        pods,
        state,
        timer,
    }
    .advance()
}

/// One decision about a workload that exists.
struct Cycle<'a> {
    facts: &'a Facts<'a, 'a>,

    pods: Pods,
    state: &'a mut State,
    timer: &'a mut Timer,
}

impl Cycle<'_> {
    fn advance(mut self) -> Outcome {
        let verdict = triggers::follow(self.facts, self.state, self.timer);
        let own_demand = self.demand(verdict);
        let is_kedas_zero = replicas::is_others_zero(self.facts, self.state);
        if is_kedas_zero {
            self.state.former_replicas = None;
        }
        let group_demand = application::demand(self.facts);
        let follows_group =
            !is_kedas_zero || self.facts.callers.member_is_held || self.facts.callers.peer_is_held;
        let demand = own_demand.or(group_demand.filter(|_| follows_group));

        // The phase that the workload's own state implies. Settling is ours to choose, below.
        let observed = match (self.is_off(), self.pods, demand) {
            (true, _, None) => Phase::Asleep,
            (_, Pods::NoneReady, _) => Phase::Waking,
            (_, Pods::Ready, _) => Phase::Awake,
        };
        // These compare it with the phase before, and so come first.
        let before = self.state.phase();
        self.follow_activity(observed, own_demand);
        self.follow_reachability();
        application::follow_use(self.facts, observed, own_demand, self.state, self.timer);
        self.follow_fight(observed, demand);

        self.state.stage = Some(match observed {
            Phase::Awake | Phase::Dozing | Phase::Settling => Stage::Awake {
                overlap_until: self.overlap_until(),
            },
            Phase::Asleep => Stage::Asleep,
            Phase::Waking => Stage::Waking(self.wake(demand)),
        });
        replicas::follow(self.facts, observed, self.state);
        self.follow_start(observed);
        let lasting_connections = self.follow_connections(observed);

        let mut check = match (observed, own_demand) {
            (Phase::Asleep, _) => SleepCheck::blocked_by(Reason::AtZero),
            (_, Some(demand)) => SleepCheck::blocked_by(demand),
            (_, None) => sleep_check::check(self.facts, self.state, self.timer),
        };
        let own_obstacle = check.obstacle;
        let in_use =
            application::is_in_use(self.facts, own_demand.is_some(), own_obstacle, self.state);
        check.obstacle = demand
            .or(check.obstacle)
            .or(application::obstacle(self.facts));
        let may_sleep = check.obstacle.is_none();
        let mut phase = observed;
        if observed == Phase::Awake && may_sleep {
            self.state.stage = Some(Stage::Settling);
            phase = Phase::Settling;
        } else if observed == Phase::Awake && before == Some(Phase::Settling) {
            // A sleep that was called off is not tried again until another cooldown has passed.
            self.state.cooldown.quiet_since = self.timer.now();
        }
        let wake = self.state.wake().unwrap_or_default();

        let obstacle = match check.obstacle {
            Some(Reason::Cooldown) if lasting_connections > 0 && check.has_open_connection => {
                Some(Reason::OpenConnection)
            }
            Some(Reason::AtZero) if self.state.overrules_triggers => Some(Reason::SleepForced),
            // Members that are all in their cooldowns would each name another, and none the cause.
            Some(Reason::Needed) if self.facts.group().is_some() && observed == Phase::Awake => {
                own_obstacle.or(check.obstacle)
            }
            other => other,
        };
        let sleep_reason = if self.facts.is_evicted {
            Reason::Evicted
        } else {
            Reason::Idle
        };
        let mut outcome = Outcome::new(wake.reason.or(obstacle).unwrap_or(sleep_reason));
        (outcome.in_use, outcome.own_obstacle) = (in_use, own_obstacle);
        outcome.lasting_connections = lasting_connections;
        let wants_slices = self.wants_slices(phase);
        outcome.settled = wants_slices && self.follow_settling();
        if !wants_slices {
            self.state.published_since = None;
        }
        let is_due = may_sleep && outcome.settled;
        let now = self.timer.now();
        let awaits_last_reading = is_due && turn::awaits_last_reading(self.facts, self.state, now);
        let is_just_woken = replicas::expects_stale_zero(self.facts, self.state, self.timer);
        let record = replicas::record(
            self.facts,
            self.state,
            may_sleep || is_just_woken || (self.is_off() && !is_kedas_zero),
        );
        let is_ready_to_stop =
            is_due && !awaits_last_reading && record.is_none() && turn::may_scale_down(self.facts);
        let turn = turn::follow(self.facts, is_ready_to_stop, self.state, now);
        outcome.wants_reading =
            check.wants_reading || awaits_last_reading || turn == Turn::AfterReading;
        outcome.progress = match phase {
            Phase::Asleep if is_kedas_zero => Progress::Settled,
            Phase::Asleep => Progress::Stopped,
            _ if is_ready_to_stop => Progress::Settled,
            _ => Progress::Up,
        };

        // The workload's steps go first, so that no other write can delay a wake.
        if phase == Phase::Asleep && is_kedas_zero {
            outcome
                .steps
                .extend(keda::follow_group(self.facts, group_demand.is_some()));
        } else if phase == Phase::Asleep || wake.put_off_since.is_some() {
            outcome.steps.extend(keda::pin(self.facts));
        } else if turn == Turn::Now {
            outcome.steps.extend(keda::pause(self.facts));
            outcome.steps.push(TargetStep::ScaleToZero.into());
            outcome.reason = sleep_reason;
        } else {
            self.keep_up(&mut outcome.steps);
            if is_ready_to_stop && turn == Turn::Later {
                outcome.reason = Reason::DependentsAwake;
            }
        }
        outcome.steps.extend(switch::remove_marker(self.facts));
        outcome.tidying.extend(record);
        if !switch::awaits_controller(self.facts, self.state, self.timer) {
            outcome.tidying.extend(switch::release(self.facts));
        }
        if !self.facts.has_finalizer() {
            outcome.steps.push(Step::AddFinalizer);
        }
        if wants_slices && self.facts.slices_differ() {
            outcome.steps.push(Step::Publish);
        }
        if !wants_slices {
            outcome.withdrawal = Some(match self.facts.can_hold_callers() {
                true => UNTIL_UNUSED,
                false => Withdrawal::AtOnce,
            });
        }
        outcome
    }

    fn is_off(&self) -> bool {
        self.facts.workload().state.is_off()
    }

    /// What of its own wants the workload up, if anything does.
    fn demand(&mut self, verdict: Verdict) -> Option<Reason> {
        let facts = self.facts;
        let stranded = if facts.coverage == Coverage::Nobody && facts.any_service_usable() {
            let since = *self.state.no_resolver_since.get_or_insert(self.timer.now());
            self.timer.has_passed(since + RESOLVER_GRACE)
        } else {
            self.state.no_resolver_since = None;
            false
        };

        if facts.callers.outside.held {
            Some(Reason::Request)
        } else if facts.any_service_unsupported() {
            Some(Reason::UnsupportedService)
        } else if let Some(why) = facts.keep_awake {
            Some(Reason::KeepAwake(why))
        } else if stranded {
            Some(Reason::NoResolver)
        } else if verdict == Verdict::Busy {
            Some(Reason::TriggerBusy)
        } else if self.is_off() {
            application::unfinished_wake(facts, self.state, self.timer)
        } else {
            None
        }
    }

    /// Restarts the cooldown if the workload is in use, or has just changed its phase.
    fn follow_activity(&mut self, observed: Phase, demand: Option<Reason>) {
        let now = self.timer.now();
        let callers = self.facts.callers.outside;
        // A Settling workload still has its pods, so it is observed as Awake.
        let before = match self.state.phase() {
            Some(Phase::Settling) => Some(Phase::Awake),
            other => other,
        };

        let is_wanted = demand.is_some_and(|demand| self.facts.restarts_cooldown(demand));
        if before != Some(observed) || is_wanted {
            self.state.cooldown.quiet_since = now;
        }
        if let Some(activity) = callers.last_activity {
            self.state.cooldown.quiet_since =
                self.state.cooldown.quiet_since.max(activity.min(now));
        }
    }

    /// Remembers what the resolvers found when they dialled the pods of a Settling workload.
    fn follow_reachability(&mut self) {
        match (self.state.phase(), self.facts.coverage) {
            (Some(Phase::Settling), Coverage::Listening(Reachability::Unreachable)) => {
                self.state.pods_unreachable = true;
                self.state.cooldown.quiet_since = self.timer.now();
            }
            (Some(Phase::Settling), Coverage::Listening(Reachability::Reachable))
            | (Some(Phase::Asleep), _) => self.state.pods_unreachable = false,
            _ => {}
        }
    }

    fn follow_fight(&mut self, observed: Phase, demand: Option<Reason>) {
        let now = self.timer.now();
        if demand == Some(Reason::Request) {
            let shortest_sleep = self.facts.installation().shortest_sleep;
            self.state.fight.called(now, shortest_sleep);
        } else if demand.is_some() {
            self.state.fight.wanted();
        } else if observed != Phase::Asleep {
            self.state.fight.up_unwanted(now);
        } else if matches!(self.state.phase(), Some(Phase::Settling | Phase::Waking)) {
            self.state.fight.fell_asleep(now);
        }
    }

    /// Remembers a start that has failed, until another succeeds.
    fn follow_start(&mut self, observed: Phase) {
        self.state.start_failed &= observed != Phase::Awake;
        if let Some(since) = self.state.wake().and_then(|wake| wake.starting_since) {
            self.state.start_failed |= self
                .timer
                .has_passed(since + self.facts.spec().wake_timeout);
        }
    }

    /// Returns how many connections go on running through the resolvers to a workload that is up.
    fn follow_connections(&mut self, observed: Phase) -> u32 {
        let open = self.facts.snapshot.resolvers.callers.open;
        if open == 0 || observed != Phase::Awake {
            self.state.forwarding_since = None;
            return 0;
        }
        let since = *self.state.forwarding_since.get_or_insert(self.timer.now());
        match self.timer.has_passed(since + LASTING_CONNECTION) {
            true => open,
            false => 0,
        }
    }

    /// The wake that goes on, or that begins now.
    fn wake(&mut self, demand: Option<Reason>) -> Wake {
        let (now, is_off) = (self.timer.now(), self.is_off());
        let earlier = self.state.wake().unwrap_or(Wake {
            is_outage: self.state.stage != Some(Stage::Asleep) && !is_off,
            ..Wake::default()
        });
        let cause = match earlier.is_outage {
            true => Reason::NoReadyPod,
            false => demand.unwrap_or(Reason::ScaledUp),
        };
        let waiting_since = earlier.put_off_since.unwrap_or(now);
        let must_wait = is_off
            && (application::awaits_need(self.facts)
                || switch::awaits_stop(self.facts, waiting_since, self.timer)
                || switch::awaits_deploy(self.facts, demand, waiting_since, self.timer));
        Wake {
            reason: earlier.reason.or(Some(cause)),
            is_outage: earlier.is_outage,
            starting_since: (!is_off).then(|| earlier.starting_since.unwrap_or(now)),
            put_off_since: must_wait.then_some(waiting_since),
        }
    }

    /// The end of the overlap, for a workload that has a ready pod. One begins when it gets that.
    fn overlap_until(&mut self) -> Option<Time> {
        let until = match self.state.stage {
            Some(Stage::Awake { overlap_until }) => overlap_until?,
            Some(Stage::Settling) => return None,
            None | Some(Stage::Asleep | Stage::Waking(_)) => {
                self.timer.now() + self.facts.overlap()
            }
        };
        (!self.timer.has_passed(until)).then_some(until)
    }

    /// Whether the Services should have slices that list the resolvers.
    fn wants_slices(&self, phase: Phase) -> bool {
        let wanted = match phase {
            // A proxy that catches up after an outage learns of deletions first. It would have no
            // endpoint until its next sync, if it lost ours in the listing that brings it the pod's.
            Phase::Awake | Phase::Dozing => {
                self.facts.slices.published
                    && (self.state.overlap_until().is_some() || self.facts.managed.proxies_may_lag)
            }
            // Once published, the resolvers get a share of the traffic. So they must first have
            // shown that they can pass it on.
            Phase::Settling => self.facts.coverage == Coverage::Listening(Reachability::Reachable),
            Phase::Asleep | Phase::Waking => true,
        };
        wanted && self.facts.can_hold_callers()
    }

    /// Whether our slices have listed a listening resolver for the whole settle time.
    fn follow_settling(&mut self) -> bool {
        let facts = self.facts;
        if facts.has_no_service() {
            return true;
        }
        let is_complete =
            facts.slices.published && !facts.slices_differ() && facts.dns_lists_stand_ins;
        if !is_complete || !facts.coverage.is_listening() {
            self.state.published_since = None;
            return false;
        }
        let since = *self.state.published_since.get_or_insert(self.timer.now());
        self.timer
            .has_passed(since + facts.installation().settle_time)
    }

    fn keep_up(&mut self, steps: &mut Vec<Step>) {
        steps.extend(keda::step(self.facts, self.state, self.timer).map(Step::from));

        // KEDA would undo the scale-up. That is worth a try only for a caller who is waiting.
        let futile =
            self.facts.workload().keda == Keda::PinnedByUser && !self.facts.callers.any_held();
        let floor = replicas::floor(self.facts, self.state);
        if self.facts.workload().state.replicas() < floor && !futile {
            steps.push(TargetStep::ScaleUp(floor).into());
        }
    }
}
