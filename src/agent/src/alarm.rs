//! Keeps one pod's alarm, and its place on the node's list of those that have gone off.

use crate::clock;
use elasti_core::{
    Time,
    connections::{Activity, Alarm, Alarms},
};
use std::time::Duration;
use tokio::sync::watch;

/// A check walks all the pod's connections, and a pod may close hundreds in a second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct PodAlarm {
    uid: Box<str>,
    /// It is absent unless it has been set, and has not gone off.
    alarm: Option<Alarm>,
    next_check: Time,
    list: watch::Sender<Alarms>,
}

impl PodAlarm {
    pub(crate) fn new(uid: &str, list: watch::Sender<Alarms>) -> Self {
        Self {
            uid: uid.into(),
            alarm: None,
            next_check: Time::ZERO,
            list,
        }
    }

    /// Takes the pod off the list, since it has been read. With a report and a quiet time, sets a new alarm.
    pub(crate) fn reset(&mut self, wanted: Option<(&Activity, Duration)>) {
        self.alarm =
            wanted.map(|(activity, quiet_for)| Alarm::set(activity, quiet_for, clock::now()));
        self.list.send_if_modified(|list| {
            let was_listed = list.pods.remove(&self.uid);
            list.version += u64::from(was_listed);
            was_listed
        });
    }

    pub(crate) fn check(&mut self, activity: impl FnOnce() -> Activity) {
        let Some(alarm) = &self.alarm else { return };
        let now = clock::now();
        if now < self.next_check {
            return;
        }

        self.next_check = now + SHORTEST_PAUSE;
        if alarm.goes_off(&activity(), now) {
            self.alarm = None;
            self.list.send_modify(|list| {
                list.pods.insert(self.uid.clone());
                list.version += 1;
            });
        }
    }
}

impl Drop for PodAlarm {
    fn drop(&mut self) {
        self.reset(None);
    }
}
