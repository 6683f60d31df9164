//! The task that watches one pod, and answers questions about it.

use crate::{alarm::PodAlarm, namespace::Namespaces, watcher::Watcher};
use elasti_core::connections::{Alarms, Report, Unwatched};
use elasti_watch::{Key, NodePod, backoff::Backoff, task::Task};
use std::{convert::Infallible, path::Path, rc::Rc, time::Duration};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{Instant, timeout_at},
};

/// The questions that may wait for one pod.
const MAILBOX: usize = 4;

/// A request for one pod's report.
pub(crate) struct Ask {
    /// If an alarm is to be set: for how long the pod has had no caller who counts.
    pub(crate) alarm: Option<Duration>,
    pub(crate) reply: oneshot::Sender<Report>,
}

/// What the tasks of one node share.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub(crate) namespaces: Rc<Namespaces>,
    /// Where the node's cgroups are mounted.
    pub(crate) cgroups: Rc<Path>,
    /// How many pods are watched on the node.
    pub(crate) watched_pods: watch::Receiver<usize>,
    /// The alarms that have gone off on the node.
    pub(crate) alarms: watch::Sender<Alarms>,
}

/// The task's address. Dropping it ends the task, which lets go of the pod's namespace.
pub(crate) struct PodTask {
    pod: watch::Sender<Rc<NodePod>>,
    questions: mpsc::Sender<Ask>,
    _task: Task,
}

struct Worker {
    key: Key,
    pod: watch::Receiver<Rc<NodePod>>,
    surroundings: Surroundings,
    questions: mpsc::Receiver<Ask>,
}

impl PodTask {
    pub(crate) fn start(key: Key, pod: Rc<NodePod>, surroundings: Surroundings) -> Self {
        let (pod, latest) = watch::channel(pod);
        let (address, questions) = mpsc::channel(MAILBOX);
        let worker = Worker {
            key,
            pod: latest,
            surroundings,
            questions,
        };
        Self {
            pod,
            questions: address,
            _task: Task::spawn(worker.run()),
        }
    }

    /// Tells the task of a pod's new version. Returns false if the task has ended, or is for another pod.
    pub(crate) fn update(&self, pod: &Rc<NodePod>) -> bool {
        let former = self.pod.send_replace(pod.clone());
        !self.questions.is_closed()
            && (&former.uid, &former.profile.addresses) == (&pod.uid, &pod.profile.addresses)
    }

    /// If its mailbox is full, the question is dropped.
    pub(crate) fn ask(&self, ask: Ask) {
        let _ = self.questions.try_send(ask);
    }
}

impl Worker {
    async fn run(mut self) {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
        let mut logged = None;
        loop {
            let Err(cause) = self.watch().await;
            if logged.replace(cause.clone()).as_ref() != Some(&cause) {
                tracing::info!(pod = %self.key, ?cause, "a pod is not being watched");
            }
            let retry = Instant::now() + backoff.next_delay();
            while let Ok(Some(Ask { reply, .. })) = timeout_at(retry, self.questions.recv()).await {
                let _ = reply.send(Err(cause.clone()));
            }
        }
    }

    async fn watch(&mut self) -> Result<Infallible, Unwatched> {
        let pod = self.pod.borrow().clone();
        let Surroundings {
            namespaces,
            cgroups,
            watched_pods,
            alarms,
        } = &self.surroundings;
        if pod.host_network {
            return Err(Unwatched::HostNetwork);
        }
        let opened = namespaces.open(&pod.profile.addresses).await?;
        let mut watcher =
            Watcher::new(opened, self.key.clone(), self.pod.clone(), cgroups.clone())?;
        let mut alarm = PodAlarm::new(&pod.uid, alarms.clone());
        loop {
            tokio::select! {
                due = watcher.due() => {
                    watcher.handle(due, *watched_pods.borrow())?;
                    alarm.check(|| watcher.activity());
                }
                Some(ask) = self.questions.recv() => {
                    let report = watcher.report(*watched_pods.borrow());
                    alarm.reset(report.as_ref().ok().zip(ask.alarm));
                    let _ = ask.reply.send(report.clone());
                    report?;
                }
            }
        }
    }
}
