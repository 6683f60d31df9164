//! Plays the agent of the one node.

use elasti_core::connections::{
    Activity, Alarms, Caller, CallerActivity, Gap, Heartbeat, Report, Sign, Unwatched, Work, Worked,
};
use elasti_fake_api::seconds;
use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
};
use tokio::{sync::watch, time::Instant};

#[derive(Default)]
pub struct FakeAgent {
    /// The calls to the pods of each workload.
    pub calls: HashMap<String, Vec<Call>>,
    /// What the pods of each workload do by themselves.
    pub jobs: HashMap<String, Job>,
    /// The peak memory of every pod.
    pub mebibytes: u64,
    pub alarms: watch::Sender<Alarms>,
    /// The UIDs of the pods that have an alarm set.
    pub alarmed: BTreeSet<Box<str>>,
    pub has_no_listener: bool,
    pub has_no_cgroups: bool,
    /// What it says of every pod, in place of its callers.
    pub unwatched: Option<Unwatched>,
    /// The last gap in what it has seen of every pod.
    pub gap: Option<(Gap, Instant)>,
    /// When it was first asked about each pod, which is when it began to watch that.
    watched_since: HashMap<String, Instant>,
}

/// A caller of port 8080.
#[derive(Clone, Copy)]
pub enum Call {
    Request(IpAddr, Instant),
    /// It is in flight for as long as it is listed.
    InFlight(IpAddr),
    /// One that began then.
    Heartbeat(IpAddr, Instant),
    /// A heartbeat that is in flight for as long as it is listed.
    Beat(IpAddr),
    /// A stream that has only pinged since then.
    Stream(IpAddr, Instant),
}

#[derive(Clone, Copy)]
pub enum Job {
    /// The pod computes until then.
    Until(Instant),
    /// The pod is active, but has not been for long.
    JustBegun,
    /// The pod uses little CPU, and keeps talking to the API server.
    Talking,
}

impl Job {
    fn work(&self) -> Work {
        let sign = Sign::Cpu {
            used: 900,
            idle: 32,
        };
        let last_by_cpu = match self {
            Self::Until(end) => Some(Worked {
                age: end.elapsed(),
                sign,
            }),
            Self::JustBegun | Self::Talking => None,
        };
        let talk = matches!(self, Self::Talking).then(|| Worked {
            age: std::time::Duration::ZERO,
            sign: Sign::Calls(([10, 96, 0, 1], 443).into()),
        });
        Work {
            last: last_by_cpu.or(talk),
            is_undecided: matches!(self, Self::JustBegun | Self::Talking),
            last_by_cpu,
            is_undecided_by_cpu: matches!(self, Self::JustBegun),
            memory: 64 << 20,
            ..Work::default()
        }
    }
}

impl FakeAgent {
    /// Has every alarm that is set go off.
    pub fn ring(&mut self) {
        let pods = std::mem::take(&mut self.alarmed);
        self.alarms
            .send_modify(|alarms| (alarms.pods, alarms.version) = (pods, alarms.version + 1));
    }

    pub(super) fn reset_alarm(&mut self, uid: &str, is_set: bool) {
        self.alarmed.retain(|other| **other != *uid);
        self.alarmed.extend(is_set.then(|| uid.into()));
        self.alarms
            .send_modify(|alarms| alarms.version += u64::from(alarms.pods.remove(uid)));
    }

    pub(super) fn report(&mut self, pod: &str) -> Report {
        if let Some(cause) = &self.unwatched {
            return Err(cause.clone());
        }
        let began = *self
            .watched_since
            .entry(pod.into())
            .or_insert(Instant::now());
        let (gap, since) = self.gap.unwrap_or((Gap::NotWatching, began));
        let workload = pod.rsplit_once('-').unwrap().0;
        let calls = self.calls.get(workload);
        let work = Some(Work {
            idle_cpu: 2,
            peak_memory: self.mebibytes << 20,
            ..self.jobs.get(workload).map_or(Work::default(), Job::work)
        });
        Ok(Activity {
            known_for: since.elapsed(),
            gap,
            callers: calls.into_iter().flatten().map(Call::activity).collect(),
            named_ports: Vec::new(),
            has_no_listener: self.has_no_listener,
            work: work.filter(|_| !self.has_no_cgroups),
        })
    }
}

impl Call {
    fn activity(&self) -> CallerActivity {
        let mut activity = CallerActivity::default();
        let address = match *self {
            Self::Request(address, at) => {
                activity.last_use = Some(at.elapsed());
                address
            }
            Self::InFlight(address) => {
                activity.in_flight = Some(seconds(1));
                address
            }
            Self::Beat(address) => {
                activity.is_beating = true;
                address
            }
            Self::Stream(address, used_at) => {
                activity.stream = Some(used_at.elapsed());
                address
            }
            Self::Heartbeat(address, began) => {
                activity.last_beat = Some(seconds(1));
                activity.heartbeat = Some(Heartbeat {
                    period: seconds(10),
                    age: began.elapsed(),
                });
                address
            }
        };
        activity.caller = Some(Caller {
            address,
            port: 8080,
        });
        activity
    }
}
