//! Feeds one pod's tracker from the kernel.

use crate::{
    cgroup::{Cgroup, Peak},
    clock,
    metrics::{GaugeShare, METRICS},
    namespace::{Mount, Opened, failed},
    pace::{CloseRate, OVERLOAD_PAUSE, SampleBudget},
    sock_diag::{CloseEvent, Closes, Dumps, Family},
};
use elasti_core::connections::{Activity, Gap, Limits, Report, Tracker, Unwatched};
use elasti_watch::{Key, NodePod};
use std::{cell::LazyCell, collections::BTreeSet, io, path::Path, rc::Rc};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

/// Logs one line of what the tracker is given. The tests replay such recordings.
macro_rules! record {
    ($watcher:ident, $now:expr, $($line:tt)*) => {
        tracing::trace!(target: "counters", pod = %$watcher.key, "{} {}", $now.as_millis(), format_args!($($line)*))
    };
}

pub(crate) struct Watcher {
    key: Key,
    pod: watch::Receiver<Rc<NodePod>>,
    cgroups: Rc<Path>,
    /// The pod's own, once that has been found.
    cgroup: Option<Cgroup>,
    mount: Mount,
    dumps: Dumps,
    closes: Closes,
    tracker: Tracker,
    /// Those in which it has an address, or has had a socket. Listing costs as much for a family that has none.
    families: BTreeSet<Family>,
    peak_memory: Peak,
    close_rate: CloseRate,
    /// While the closes are not being followed: until when.
    paused_until: Option<Instant>,
    budget: SampleBudget,
    next_sample: Instant,
    connections: GaugeShare,
    _counted: GaugeShare,
}

/// What a watcher has waited for.
pub(crate) enum Due {
    Close(io::Result<CloseEvent>),
    EndOfPause,
    Sample,
}

impl Watcher {
    pub(crate) fn new(
        opened: Opened,
        key: Key,
        pod: watch::Receiver<Rc<NodePod>>,
        cgroups: Rc<Path>,
    ) -> Result<Self, Unwatched> {
        let NodePod { uid, profile, .. } = &*pod.borrow().clone();
        let mut closes = opened.closes;
        closes.subscribe().map_err(cannot_follow)?;
        Ok(Self {
            cgroup: Cgroup::find(&cgroups, uid),
            key,
            pod,
            cgroups,
            mount: opened.mount,
            dumps: opened.dumps,
            closes,
            tracker: Tracker::new(profile.clone(), Limits::for_one_of(1), clock::now()),
            families: profile.addresses.iter().map(Family::of).collect(),
            peak_memory: Peak::default(),
            close_rate: CloseRate::default(),
            paused_until: None,
            budget: SampleBudget::default(),
            next_sample: Instant::now(),
            connections: GaugeShare::new(&METRICS.connections, 0),
            _counted: GaugeShare::new(&METRICS.pods, 1),
        })
    }

    /// Waits for something to do. Nothing is lost if the wait is given up.
    pub(crate) async fn due(&self) -> Due {
        let end_of_pause = sleep_until(self.paused_until.unwrap_or(self.next_sample));
        tokio::select! {
            event = self.closes.next() => Due::Close(event),
            () = end_of_pause, if self.paused_until.is_some() => Due::EndOfPause,
            () = sleep_until(self.next_sample) => Due::Sample,
        }
    }

    /// `pods` is how many share the node's limits. After an error the watcher is of no more use.
    pub(crate) fn handle(&mut self, due: Due, pods: usize) -> Result<(), Unwatched> {
        match due {
            Due::Close(event) => event.and_then(|event| self.take_close(event)),
            Due::EndOfPause => {
                self.paused_until = None;
                self.tracker.note_gap(Gap::Overloaded, clock::now());
                self.closes.subscribe()
            }
            Due::Sample => return self.sample(self.families.clone(), pods),
        }
        .map_err(cannot_follow)
    }

    /// What was true at the last sample, and at each close since.
    pub(crate) fn activity(&self) -> Activity {
        self.tracker.activity(clock::now())
    }

    /// What is true now.
    pub(crate) fn report(&mut self, pods: usize) -> Report {
        let pod = self.pod.borrow().clone();
        if self.cgroup.is_none() {
            self.cgroup = Cgroup::find(&self.cgroups, &pod.uid);
        }
        self.sample(Family::BOTH.into(), pods)?;
        let mut activity = self.activity();
        activity.named_ports = pod.named_ports.to_vec();
        if let Some((work, cgroup)) = activity.work.as_mut().zip(self.cgroup.as_ref()) {
            work.memory = cgroup.working_set().unwrap_or(0);
            work.peak_memory = self.peak_memory.follow(work.memory, clock::now());
        }
        Ok(activity)
    }

    fn sample(&mut self, families: BTreeSet<Family>, pods: usize) -> Result<(), Unwatched> {
        if !self.mount.exists() {
            return Err(Unwatched::NoNamespace);
        }
        let began = clock::cpu_time();
        self.tracker
            .begin_sample(Limits::for_one_of(pods), clock::now());
        self.list_sockets(families)
            .map_err(|error| failed("list sockets", &error))?;
        // A connection that has just left the list is in this queue.
        while let Some(event) = self.closes.try_next().map_err(cannot_follow)? {
            self.take_close(event).map_err(cannot_follow)?;
        }
        let cpu_time = self
            .cgroup
            .as_ref()
            .and_then(|cgroup| cgroup.cpu_time().ok());
        let (is_ready, now) = (self.pod.borrow().is_ready, clock::now());
        record!(
            self,
            now,
            "sample {} {} {}",
            cpu_time.unwrap_or_default().used.as_micros(),
            u8::from(is_ready),
            cpu_time.unwrap_or_default().waited.as_micros()
        );
        self.tracker.end_sample(cpu_time, is_ready, now);

        let cost = clock::cpu_time().saturating_sub(began);
        self.next_sample = Instant::now() + self.budget.pause_after(cost, pods, clock::now());
        METRICS.sample_seconds.inc_by(cost.as_secs_f64());
        self.connections.set(self.tracker.connections());
        Ok(())
    }

    fn list_sockets(&mut self, mut families: BTreeSet<Family>) -> io::Result<()> {
        for family in Family::BOTH {
            self.dumps.listeners(family, |address| {
                families.insert(family);
                if !address.ip().to_canonical().is_loopback() {
                    record!(self, clock::now(), "listen {}", address.port());
                    self.tracker.sample_listener(address.port(), clock::now());
                }
            })?;
        }

        // Most pods have no connection on loopback, and so no need for these.
        let own_cgroups = LazyCell::new(|| self.cgroup.as_ref().map_or(Vec::new(), Cgroup::ids));
        let is_foreign = |id| !own_cgroups.is_empty() && !own_cgroups.contains(&id);
        for family in families {
            self.dumps.connections(family, |mut socket, cgroup, now| {
                self.families.insert(family);
                socket.is_foreign = socket.peer.is_loopback() && cgroup.is_some_and(is_foreign);
                record!(self, now, "open {socket}");
                self.tracker.sample_connection(&socket, now)
            })?;
        }
        Ok(())
    }

    fn take_close(&mut self, event: CloseEvent) -> io::Result<()> {
        let now = clock::now();
        match event {
            CloseEvent::Closed(socket) => {
                record!(self, now, "close {socket}");
                self.tracker.close(&socket, now)
            }
            CloseEvent::Lost => {
                METRICS.count_gap(Gap::MessagesLost);
                self.tracker.note_gap(Gap::MessagesLost, now);
            }
        }
        if self.close_rate.is_exceeded_at(now) && self.paused_until.is_none() {
            METRICS.count_gap(Gap::Overloaded);
            self.tracker.note_gap(Gap::Overloaded, now + OVERLOAD_PAUSE);
            self.paused_until = Some(Instant::now() + OVERLOAD_PAUSE);
            self.closes.unsubscribe()?;
        }
        Ok(())
    }
}

fn cannot_follow(error: io::Error) -> Unwatched {
    failed("follow closing sockets", &error)
}
