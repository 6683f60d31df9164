//! Puts the agent together, and is what its HTTP routes talk to.

use crate::{
    metrics::METRICS,
    namespace::Namespaces,
    node::{Node, Question},
    pod::Ask,
};
use elasti_core::connections::{Alarms, Report};
use elasti_crds::ledger;
use elasti_watch::{Key, KindWatch, LedgerPage, NodePod, Scope, WatchedPods};
use std::{path::PathBuf, sync::LazyLock, time::Duration};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};

/// More questions than the operator asks at once.
const MAILBOX: usize = 64;
/// How long a question about the alarms waits for news.
const LONG_POLL: Duration = Duration::from_secs(30);

/// Where an agent runs.
pub struct Config {
    /// The agent's node's name.
    pub node: String,
    /// The operator's namespace, which has the ledger.
    pub operator_namespace: String,
    /// The folder with the pods' network namespaces.
    pub netns_folder: PathBuf,
    /// Where the node's cgroups are mounted.
    pub cgroup_folder: PathBuf,
}

/// The address of a running agent. Its watches end when this is dropped.
pub struct Agent {
    pods: KindWatch<NodePod>,
    selections: KindWatch<WatchedPods>,
    ledger: KindWatch<LedgerPage>,
    ledger_head: Key,
    questions: mpsc::Sender<Question>,
    alarms: watch::Sender<Alarms>,
}

impl Agent {
    /// Starts the watches. The future does the work, and never ends.
    pub fn start(scope: &Scope, config: Config) -> (Self, impl Future<Output = ()> + use<>) {
        LazyLock::force(&METRICS);
        let (questions, mailbox) = mpsc::channel(MAILBOX);
        let agent = Self {
            pods: KindWatch::pods_on(scope, &config.node),
            selections: KindWatch::watched_pods(scope),
            ledger: KindWatch::ledger_head(scope.client.clone(), &config.operator_namespace),
            ledger_head: Key::new(&config.operator_namespace, ledger::HEAD),
            questions,
            alarms: watch::Sender::default(),
        };
        let node = Node::new(
            agent.pods.feed().clone(),
            agent.selections.feed().clone(),
            Namespaces::new(config.netns_folder),
            config.cgroup_folder.into(),
            agent.alarms.clone(),
        );
        (agent, node.run(mailbox))
    }

    /// Why it should not be asked yet.
    pub fn why_unready(&self) -> Option<&'static str> {
        let is_synced = self.pods.feed().is_synced()
            && self.selections.feed().is_synced()
            && self.ledger.feed().is_synced();
        (!is_synced).then_some("its watches have not been listed")
    }

    /// Whether a token is the one whose digest the leading operator has put in the ledger.
    pub fn is_leader(&self, token: &str) -> bool {
        let head = self.ledger.feed().get(&self.ledger_head);
        head.is_some_and(|head| head.has_token(token))
    }

    /// The alarms that have gone off, as soon as the list has another version than `after`.
    pub async fn alarms(&self, after: u64) -> Alarms {
        let mut alarms = self.alarms.subscribe();
        let _ = timeout(LONG_POLL, alarms.wait_for(|alarms| alarms.version != after)).await;
        self.alarms.borrow().clone()
    }

    /// Who has called a pod. There is no answer if too many questions are waiting. With `alarm`, which is for how
    /// long the pod has been quiet, its next use puts it among the [`Self::alarms`].
    pub async fn report(&self, pod: Key, uid: String, alarm: Option<Duration>) -> Option<Report> {
        let (reply, answer) = oneshot::channel();
        let question = Question {
            pod,
            uid,
            ask: Ask { alarm, reply },
        };
        self.questions.try_send(question).ok()?;
        answer.await.ok()
    }
}
