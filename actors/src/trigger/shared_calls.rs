//! Lets many pollers share one call, when they ask the same question at about the same time.
//!
//! A supervised task owns the calls in flight and the recent answers. Pollers reach it by message.

use elasti_watch::task::Task;
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use std::{collections::HashMap, hash::Hash, rc::Rc, time::Duration};
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    time::Instant,
};

const MAILBOX_CAPACITY: usize = 64;

/// A kind of server that can be asked questions.
pub(super) trait Backend: Clone + 'static {
    type Question: Clone + Eq + Hash;
    type Answer: Clone;

    /// Starts a call. It must have a deadline, since it runs on even if its askers give up.
    fn call(&mut self, question: &Self::Question) -> LocalBoxFuture<'static, Self::Answer>;

    /// For how long, from the start of its call, an answer is given to later askers too.
    fn reuse_for(&self, question: &Self::Question) -> Duration;
}

struct Ask<B: Backend> {
    question: B::Question,
    reply: oneshot::Sender<B::Answer>,
}

/// The address of the task.
pub(super) struct SharedCalls<B: Backend> {
    mailbox: mpsc::Sender<Ask<B>>,
    _task: Task,
}

impl<B: Backend> SharedCalls<B> {
    pub(super) fn start(name: &'static str, backend: B) -> Self {
        let (mailbox, asks) = mpsc::channel(MAILBOX_CAPACITY);
        // The mailbox outlives a restart. Whichever run of the task has the lock owns it.
        let asks = Rc::new(Mutex::new(asks));
        let task = Task::supervised(name, move |_| serve(backend.clone(), asks.clone()));
        Self {
            mailbox,
            _task: task,
        }
    }

    /// The answer, unless the task was restarted meanwhile.
    pub(super) async fn ask(&self, question: B::Question) -> Option<B::Answer> {
        let (reply, answer) = oneshot::channel();
        self.mailbox.send(Ask { question, reply }).await.ok()?;
        answer.await.ok()
    }
}

struct Recent<Answer> {
    answer: Answer,
    expires: Instant,
}

async fn serve<B: Backend>(mut backend: B, asks: Rc<Mutex<mpsc::Receiver<Ask<B>>>>) {
    let mut asks = asks.lock().await;
    let mut calls = FuturesUnordered::new();
    let mut waiting: HashMap<B::Question, Vec<oneshot::Sender<B::Answer>>> = HashMap::new();
    let mut recent: HashMap<B::Question, Recent<B::Answer>> = HashMap::new();

    loop {
        tokio::select! {
            ask = asks.recv() => {
                let Some(Ask { question, reply }) = ask else { return };
                if let Some(known) = recent.get(&question).filter(|known| Instant::now() < known.expires) {
                    let _ = reply.send(known.answer.clone());
                } else if let Some(askers) = waiting.get_mut(&question) {
                    askers.push(reply);
                } else {
                    let expires = Instant::now() + backend.reuse_for(&question);
                    let call = backend.call(&question);
                    waiting.insert(question.clone(), vec![reply]);
                    calls.push(call.map(move |answer| (question, Recent { answer, expires })));
                }
            }
            Some((question, answered)) = calls.next() => {
                for asker in waiting.remove(&question).unwrap_or_default() {
                    let _ = asker.send(answered.answer.clone());
                }
                let now = Instant::now();
                if now < answered.expires {
                    recent.retain(|_, known| now < known.expires);
                    recent.insert(question, answered);
                }
            }
        }
    }
}
