//! Keeps a task for each pod of the node that an ElastiService wants watched.

use crate::{
    namespace::Namespaces,
    pod::{Ask, PodTask, Surroundings},
};
use elasti_core::connections::{Alarms, Unwatched};
use elasti_watch::{ChangedKeys, Feed, Key, NodePod, WatchedPods};
use std::{collections::HashMap, path::Path, rc::Rc};
use tokio::sync::{Notify, mpsc, watch};

/// A question about one pod.
pub(crate) struct Question {
    pub(crate) pod: Key,
    pub(crate) uid: String,
    pub(crate) ask: Ask,
}

pub(crate) struct Node {
    pods: Rc<Feed<NodePod>>,
    selections: Rc<Feed<WatchedPods>>,
    surroundings: Surroundings,
    tasks: HashMap<Key, PodTask>,
    count: watch::Sender<usize>,
}

impl Node {
    pub(crate) fn new(
        pods: Rc<Feed<NodePod>>,
        selections: Rc<Feed<WatchedPods>>,
        namespaces: Namespaces,
        cgroups: Rc<Path>,
        alarms: watch::Sender<Alarms>,
    ) -> Self {
        let (count, watched_pods) = watch::channel(0);
        Self {
            pods,
            selections,
            surroundings: Surroundings {
                namespaces: Rc::new(namespaces),
                cgroups,
                watched_pods,
                alarms,
            },
            tasks: HashMap::new(),
            count,
        }
    }

    pub(crate) async fn run(mut self, mut questions: mpsc::Receiver<Question>) {
        let changed = Rc::new(Notify::new());
        let changes = ChangedKeys::new(changed.clone());
        self.pods.subscribe_to_all(&changes);
        self.selections.subscribe_to_all(&changes);
        loop {
            tokio::select! {
                () = changed.notified() => {
                    changes.take();
                    self.follow_all_pods();
                }
                Some(question) = questions.recv() => self.answer(question),
            }
        }
    }

    fn follow_all_pods(&mut self) {
        let present = self.pods.all().into_iter().map(|(key, _)| key);
        let keys: Vec<_> = present.chain(self.tasks.keys().cloned()).collect();
        keys.iter().for_each(|key| self.follow(key));
    }

    /// Starts, replaces or ends one pod's task.
    fn follow(&mut self, key: &Key) {
        let selections = self
            .selections
            .members(&WatchedPods::group_for(key.namespace()));
        let is_selected =
            |pod: &Rc<NodePod>| selections.iter().any(|selection| selection.selects(pod));
        match self.pods.get(key).filter(is_selected) {
            Some(pod) if self.tasks.get(key).is_some_and(|task| task.update(&pod)) => {}
            Some(pod) => {
                let task = PodTask::start(key.clone(), pod, self.surroundings.clone());
                self.tasks.insert(key.clone(), task);
            }
            None => drop(self.tasks.remove(key)),
        }
        self.count.send_replace(self.tasks.len());
    }

    fn answer(&mut self, Question { pod, uid, ask }: Question) {
        // This also restarts a task that has panicked.
        self.follow(&pod);
        let is_same_pod = self
            .pods
            .get(&pod)
            .is_some_and(|watched| *watched.uid == uid);
        match self.tasks.get(&pod).filter(|_| is_same_pod) {
            Some(task) => task.ask(ask),
            None => drop(ask.reply.send(Err(Unwatched::NotSelected))),
        }
    }
}
