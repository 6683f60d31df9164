//! Follows the alarms of one node's agent, with one long poll for all of its dozing pods.

use crate::http::{self, CallError, Network};
use elasti_core::connections::Alarms;
use elasti_watch::task::Task;
use reqwest::RequestBuilder;
use std::{rc::Rc, time::Duration};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

/// An agent answers within half a minute, even if nothing has changed.
const DEADLINE: Duration = Duration::from_secs(40);
const PAUSE: Duration = Duration::from_millis(50);
/// The regular polls go on meanwhile.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// A reading takes its pod off the agent's list, and that news takes a moment to arrive.
const LIST_LAG: Duration = Duration::from_millis(250);
/// Room for a thousand pods.
const MAX_REPLY_BYTES: usize = 48 << 10;

pub(super) struct NodeAlarms {
    latest: watch::Receiver<Alarms>,
    _task: Task,
}

impl NodeAlarms {
    pub(super) fn start(request: RequestBuilder, network: Rc<dyn Network>) -> Self {
        let (sender, latest) = watch::channel(Alarms::default());
        let follow = async move {
            while let Some(request) = request.try_clone() {
                let request = request.query(&[("after", sender.borrow().version)]);
                match timeout(DEADLINE, ask(request, &*network)).await {
                    Ok(Ok(alarms)) => drop(sender.send_replace(alarms)),
                    _ => {
                        sender.send_replace(Alarms::default());
                        sleep(PAUSE_AFTER_FAILURE).await;
                    }
                }
                sleep(PAUSE).await;
            }
        };
        Self {
            latest,
            _task: Task::spawn(follow),
        }
    }

    /// Ends when the alarm on a pod that has just been read goes off.
    pub(super) async fn gone_off(&self, uid: &str) {
        sleep(LIST_LAG).await;
        let mut latest = self.latest.clone();
        if latest
            .wait_for(|alarms| alarms.pods.contains(uid))
            .await
            .is_err()
        {
            std::future::pending().await
        }
    }
}

async fn ask(request: RequestBuilder, network: &dyn Network) -> Result<Alarms, CallError> {
    let response = network.send(request).await?.error_for_status()?;
    Ok(serde_json::from_slice(
        &http::limited_body(response, MAX_REPLY_BYTES).await?,
    )?)
}
