//! Sums up the judgements of a workload's pods, as a reading and as callers for the status.

use super::unknowns;
use crate::runtime::clock::Clock;
use elasti_core::connections::{Activity, Caller, Gap, Judgement, PortRef, Ports, Sign, UseKind};
use elasti_core::doze::Footprint;
use elasti_core::triggers::{MEASURING, Reading, Recheck, WORKING};
use elasti_crds::CallerKind;
use std::{collections::BTreeMap, net::IpAddr, time::Duration};
use tokio::time::Instant;

/// How many uses are listed, and how many heartbeats.
const LISTED: usize = 5;
const MAX_OUTSIDERS: usize = 256;
/// An agent stops following a pod under load for a little longer than the load lasts.
const OVERLOAD_TAIL: Duration = Duration::from_secs(5);
/// Work is seen only at the end of each slot, and so some seconds apart.
const WORK_LINGERS: Duration = Duration::from_secs(15);

/// A caller, for the status.
#[derive(Clone)]
pub(crate) struct SeenCaller {
    pub(crate) source: String,
    pub(crate) port: String,
    pub(crate) kind: CallerKind,
    pub(crate) at: Instant,
    pub(crate) period: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) has_watched_pod: bool,
    pub(super) has_unselected_pod: bool,
    /// A port in `ignore` that does not exist.
    pub(super) missing_port: Option<PortRef>,
    /// The addresses that are no insider's, and when each was last active.
    pub(super) outsiders: BTreeMap<IpAddr, Instant>,
    pub(super) footprints: Vec<Footprint>,
    /// The last data of any caller who counts.
    last_data: Option<Instant>,
    /// The latest first.
    uses: Vec<CallerRecord>,
    heartbeats: Vec<CallerRecord>,
    latest_gap: Option<GapEnd>,
    /// The last time that a pod was working, and what showed it.
    latest_work: Option<(Instant, String)>,
    is_midway: bool,
    /// Why nothing is known of some pod.
    unknown: Option<Reading>,
}

struct CallerRecord {
    address: Option<IpAddr>,
    /// When it stopped counting.
    ended: Instant,
    seen: SeenCaller,
}

struct GapEnd {
    at: Instant,
    gap: Gap,
    reading: Reading,
}

/// An age that is beyond the clock's range is taken as none, which errs towards use.
fn ago(age: Duration) -> Instant {
    let now = Instant::now();
    now.checked_sub(age).unwrap_or(now)
}

impl Findings {
    pub(super) fn add_judgement(&mut self, judgement: &Judgement, ports: Ports) {
        let entry = |caller: Option<Caller>, kind, age, idle_for, period| CallerRecord {
            address: caller.map(|caller| caller.address),
            ended: ago(idle_for),
            seen: SeenCaller {
                source: String::new(),
                port: caller.map_or("any".into(), |caller| ports.label(caller.port)),
                kind,
                at: ago(age),
                period,
            },
        };
        for found in judgement.uses.iter().take(LISTED) {
            let kind = match found.kind {
                UseKind::InFlight => CallerKind::InFlight,
                UseKind::Session => CallerKind::Session,
                UseKind::Stream => CallerKind::Stream,
                UseKind::Request => CallerKind::Request,
            };
            self.uses
                .push(entry(found.caller, kind, found.age, found.idle_for, None));
        }
        for (caller, beat) in judgement.heartbeats.iter().take(LISTED) {
            let (kind, period) = (CallerKind::Heartbeat, Some(beat.period));
            self.heartbeats
                .push(entry(Some(*caller), kind, beat.age, beat.age, period));
        }

        self.uses
            .sort_by_key(|entry| std::cmp::Reverse(entry.ended));
        self.heartbeats
            .sort_by_key(|entry| (entry.address, entry.ended));
        keep_first_few(&mut self.uses);
        keep_first_few(&mut self.heartbeats);
    }

    /// Takes in a judgement by [`Rules::for_activity`](elasti_core::connections::Rules::for_activity).
    pub(super) fn add_activity(&mut self, judgement: &Judgement) {
        let last_data = judgement.uses.first().map(|found| ago(found.idle_for));
        self.last_data = self.last_data.max(last_data);
    }

    /// When the pods last carried data or worked. A pod that cannot be followed may be doing so now.
    pub(super) fn active_at(&self) -> Option<Instant> {
        let is_blind = self
            .unknown
            .as_ref()
            .is_some_and(|unknown| unknown.reason != MEASURING);
        let overload = self
            .latest_gap
            .as_ref()
            .filter(|end| end.gap != Gap::NotWatching);
        self.last_data
            .max(self.last_work())
            .max(overload.map(|end| end.at))
            .max(is_blind.then(Instant::now))
    }

    fn last_work(&self) -> Option<Instant> {
        self.latest_work.as_ref().map(|(at, _)| *at)
    }

    pub(super) fn add_work(&mut self, pod: &str, judgement: &Judgement) {
        self.is_midway |= judgement.is_midway;
        let Some((work, worked)) = judgement.work.and_then(|work| Some((work, work.last?))) else {
            return;
        };
        let sign = match worked.sign {
            Sign::Cpu { used, idle } => format!(
                "uses {used}m of CPU, where up to {idle}m would be idle, with {} MiB of memory",
                work.memory >> 20
            ),
            Sign::Starved { used } => {
                format!("gets only {used}m of CPU, and mostly waits for more")
            }
            Sign::Calls(address) => format!("keeps talking to {address}"),
        };
        let message = format!("pod {pod} {sign}; if that is no work, set spec.sleep.ignoreWork");
        self.latest_work = self
            .latest_work
            .take()
            .max(Some((ago(worked.age), message)));
    }

    pub(super) fn add_outsiders(&mut self, callers: Vec<(IpAddr, Duration)>) {
        for (address, age) in callers {
            if self.outsiders.len() < MAX_OUTSIDERS {
                let active = self.outsiders.entry(address).or_insert(ago(age));
                *active = ago(age).max(*active);
            }
        }
    }

    pub(super) fn add_gap(&mut self, pod: &str, node: &str, activity: &Activity) {
        self.has_watched_pod = true;
        let at = ago(activity.known_for);
        if self.latest_gap.as_ref().is_none_or(|other| other.at < at) {
            self.latest_gap = Some(GapEnd {
                at,
                gap: activity.gap,
                reading: unknowns::after_gap(activity.gap, pod, node),
            });
        }
    }

    /// One that needs fixing is the one to tell of.
    pub(super) fn add_unknown(&mut self, unknown: Reading) {
        self.unknown.take_if(|earlier| earlier.reason == MEASURING);
        self.unknown.get_or_insert(unknown);
    }

    /// The addresses that the status will list.
    pub(super) fn listed_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let entries = self.uses.iter().chain(&self.heartbeats);
        entries.filter_map(|entry| entry.address)
    }

    /// Nothing is known of the time before `known_since`, whatever the agents say.
    pub(super) fn reading(
        &self,
        known_since: Option<Instant>,
        recent: Duration,
        clock: Clock,
    ) -> Reading {
        let is_recent = |time: Instant| time.elapsed() < recent;
        let last_use = self.uses.first().map(|entry| entry.ended);
        let recent_gap = self.latest_gap.as_ref().filter(|end| is_recent(end.at));
        let was_under_load = recent_gap.zip(last_use).is_some_and(|(end, last_use)| {
            end.gap != Gap::NotWatching && end.at < last_use + OVERLOAD_TAIL
        });
        let gap_end = self.latest_gap.as_ref().map(|end| end.at);
        let idle_since = last_use
            .max(self.last_work())
            .max(gap_end)
            .max(known_since)
            .map(|at| clock.time(at));

        if let Some(busy) = self.busy(recent, was_under_load) {
            return Reading {
                last_use: idle_since,
                ..busy
            };
        }
        let unknown = self.unknown.as_ref().or(recent_gap.map(|end| &end.reading));
        unknown.cloned().unwrap_or(Reading {
            last_use: idle_since,
            ..self.idle()
        })
    }

    /// The reading for a workload that has no cooldown of its own, and so need not have been watched for long.
    pub(super) fn reading_of_work(&self, recent: Duration) -> Reading {
        let is_overloaded =
            |end: &&GapEnd| end.gap != Gap::NotWatching && end.at.elapsed() < recent;
        let overload = self
            .latest_gap
            .as_ref()
            .filter(is_overloaded)
            .map(|end| &end.reading);
        let unknown = self.unknown.as_ref().or(overload).cloned();
        self.busy(recent, false).or(unknown).unwrap_or(self.idle())
    }

    fn busy(&self, recent: Duration, was_under_load: bool) -> Option<Reading> {
        let is_called = was_under_load
            || self
                .uses
                .first()
                .is_some_and(|last| last.ended.elapsed() < recent);
        let work = self
            .latest_work
            .as_ref()
            .filter(|(at, _)| at.elapsed() < recent.max(WORK_LINGERS));
        let (reason, message) = match is_called {
            true => ("InUse", self.busy_message()),
            false => (WORKING, work?.1.clone()),
        };
        Some(Reading {
            reason,
            ..Reading::busy(message)
        })
    }

    fn idle(&self) -> Reading {
        Reading {
            reason: "NoUse",
            recheck: if self.is_midway {
                Recheck::UntilClear
            } else {
                Recheck::BeforeStop
            },
            ..Reading::idle("nobody who counts is calling its pods".into())
        }
    }

    fn busy_message(&self) -> String {
        let mut message = "its pods have a caller who counts; status.callers says who".to_owned();
        if let Some(port) = &self.missing_port {
            message += &format!(", and no Service or container has the ignored port {port}");
        }
        message
    }

    pub(super) fn callers(&self, source: impl Fn(IpAddr) -> String) -> Vec<SeenCaller> {
        let describe = |entry: &CallerRecord| SeenCaller {
            source: entry.address.map_or("other callers".into(), &source),
            ..entry.seen.clone()
        };
        let entries = self.uses.iter().chain(&self.heartbeats);
        entries.map(describe).collect()
    }
}

/// A caller of several pods is listed once.
fn keep_first_few(entries: &mut Vec<CallerRecord>) {
    let mut listed = Vec::new();
    entries.retain(|entry| {
        let caller = (entry.address, entry.seen.port.clone());
        let is_kept = listed.len() < LISTED && !listed.contains(&caller);
        listed.extend(is_kept.then_some(caller));
        is_kept
    });
}
