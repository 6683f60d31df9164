//! Callers who run in the background while a test does something to their app.

use crate::{net::client, *};
use std::ops::Range;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

/// A request that its app did not answer with a 200.
#[derive(Debug)]
pub struct Loss {
    pub app: String,
    /// Zero if the connection failed.
    pub status: u16,
    /// The body, or the connection's error.
    pub text: String,
    pub ended: Instant,
}

/// A 200 counts only if it is the app's own, and not one from a probe rule or from another app.
async fn call(client: &reqwest::Client, url: &str, app: &str) -> Result<Value, Loss> {
    let (status, text) = net::send(client.get(url)).await;
    match serde_json::from_str::<Value>(&text) {
        Ok(seen) if status == 200 && seen["app"] == app => Ok(seen),
        _ => Err(Loss {
            app: app.into(),
            status,
            text,
            ended: Instant::now(),
        }),
    }
}

/// One request.
#[must_use = "a test should say what becomes of each caller"]
pub struct Caller(JoinHandle<Result<Value, Loss>>);

impl Caller {
    pub fn start(app: &App) -> Self {
        let (url, name) = (app.url("/"), app.name.clone());
        Self(tokio::spawn(async move {
            call(&client(false), &url, &name).await
        }))
    }

    pub fn is_held(&self) -> bool {
        !self.0.is_finished()
    }

    pub async fn outcome(self) -> Result<Value, Loss> {
        self.0.await.unwrap()
    }

    /// Asserts that the app answers, and returns what it saw of the request.
    pub async fn answered(self) -> Value {
        self.outcome().await.expect("a held caller is answered")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Connections {
    KeptAlive,
    NewEachTime,
}

/// One request after another, until it is finished.
#[must_use = "its losses are only checked by `finish`"]
pub struct Traffic {
    outcomes: mpsc::UnboundedReceiver<Result<(), Loss>>,
    answered: usize,
    stop: oneshot::Sender<()>,
}

impl Traffic {
    /// After each request it pauses for a random time within `pause_millis`.
    pub fn start(app: &App, connections: Connections, pause_millis: Range<u64>) -> Self {
        let client = client(connections == Connections::KeptAlive);
        let (url, name) = (app.url("/"), app.name.clone());
        let (report, outcomes) = mpsc::unbounded_channel();
        let (stop, mut stopped) = oneshot::channel();
        tokio::spawn(async move {
            let mut random = fastrand::Rng::with_seed(url.bytes().map(u64::from).sum());
            while report
                .send(call(&client, &url, &name).await.map(drop))
                .is_ok()
            {
                tokio::select! {
                    () = sleep(millis(random.u64(pause_millis.clone()))) => {}
                    _ = &mut stopped => return,
                }
            }
        });
        Self {
            outcomes,
            answered: 0,
            stop,
        }
    }

    /// Takes the losses up to the next good answer, so that no request in flight is overlooked.
    pub async fn take_losses(&mut self) -> Vec<Loss> {
        let mut losses = Vec::new();
        let mut earlier = self.outcomes.len();
        let until_answered = async {
            loop {
                match self.outcomes.recv().await.unwrap() {
                    Ok(()) if earlier == 0 => break,
                    Ok(()) => self.answered += 1,
                    Err(loss) => losses.push(loss),
                }
                earlier = earlier.saturating_sub(1);
            }
        };
        let waited = tokio::time::timeout(PATIENCE, until_answered).await;
        assert!(waited.is_ok(), "no more answers came: {losses:#?}");
        self.answered += 1;
        losses
    }

    /// Lets the last request end, and asserts that none was lost.
    pub async fn finish(mut self) {
        drop(self.stop);
        let mut losses = Vec::new();
        while let Some(outcome) = self.outcomes.recv().await {
            self.answered += usize::from(outcome.is_ok());
            losses.extend(outcome.err());
        }
        assert!(
            self.answered > 0 && losses.is_empty(),
            "{} were answered, and by {:?} these were lost: {losses:#?}",
            self.answered,
            Instant::now()
        );
    }
}
