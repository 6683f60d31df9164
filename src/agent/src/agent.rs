//! Puts the agent together, and is what its HTTP routes talk to.

use crate::{
    metrics::METRICS,
    namespace::Namespaces,
    node::{Node, Question},
};
use elasti_core::connections::Report;
use elasti_crds::ledger;
use elasti_watch::{Key, KindWatch, LedgerPage, NodePod, Scope, WatchedPods};
use std::{path::PathBuf, sync::LazyLock};
use tokio::sync::{mpsc, oneshot};

/// More questions than the operator asks at once.
const MAILBOX: usize = 64;

/// Where an agent runs.
pub struct Config {
    /// The agent's node's name.
    pub node: String,
    /// The operator's namespace, which has the ledger.
    pub operator_namespace: String,
    /// The folder with the pods' network namespaces.
    pub netns_folder: PathBuf,
}

/// The address of a running agent. Its watches end when this is dropped.
pub struct Agent {
    pods: KindWatch<NodePod>,
    selections: KindWatch<WatchedPods>,
    ledger: KindWatch<LedgerPage>,
    ledger_head: Key,
    questions: mpsc::Sender<Question>,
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
        };
        let node = Node::new(
            agent.pods.feed().clone(),
            agent.selections.feed().clone(),
            Namespaces::new(config.netns_folder),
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

    /// Who has called a pod. There is no answer if too many questions are waiting.
    pub async fn report(&self, pod: Key, uid: String) -> Option<Report> {
        let (reply, answer) = oneshot::channel();
        let question = Question { pod, uid, reply };
        self.questions.try_send(question).ok()?;
        answer.await.ok()
    }
}
