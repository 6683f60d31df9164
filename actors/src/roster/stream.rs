//! Reads one resolver's state stream, and reconnects whenever it breaks.

use crate::{
    http::{self, CallError, Network},
    runtime::supervisor::supervised,
};
use actix::{Message, Recipient};
use elasti_crds::report::Beat;
use elasti_watch::{
    PodRef,
    backoff::Backoff,
    task::{LONGEST_PAUSE, Task},
};
use reqwest::{Response, StatusCode};
use std::{
    net::{IpAddr, SocketAddr},
    rc::Rc,
    time::Duration,
};
use tokio::time::{Instant, sleep, timeout};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// A resolver sends a line twice a second. One that is silent for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(5);
/// The resolvers refuse a new leader until its token has reached them, by way of the ledger. For
/// this long, such a refusal does not count against them.
const ADMISSION_TIME: Duration = Duration::from_secs(10);
const ADMISSION_RETRY: Duration = Duration::from_millis(50);
const MAX_LINE_BYTES: usize = 2 << 20;

/// News from one resolver's stream.
pub(super) struct StreamEvent {
    pub(super) resolver: PodRef,
    /// The next line. `None` says that the stream has broken, or could not be opened.
    pub(super) beat: Option<Beat>,
}

impl Message for StreamEvent {
    type Result = ();
}

/// One run of a stream's reader. However that ends, the roster learns that the stream has broken.
struct Reader {
    resolver: PodRef,
    roster: Recipient<StreamEvent>,
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.roster.do_send(StreamEvent {
            resolver: self.resolver.clone(),
            beat: None,
        });
    }
}

/// Opens resolvers' state streams.
#[derive(Clone)]
pub(crate) struct Dialer {
    network: Rc<dyn Network>,
    client: reqwest::Client,
    /// The resolvers' admin port.
    port: u16,
    /// What shows a resolver that we are the leader. Its digest is in the ledger.
    token: Rc<str>,
    /// When every resolver should have learned that digest.
    admitted_by: Instant,
}

impl Dialer {
    pub(crate) fn new(network: Rc<dyn Network>, port: u16, token: Rc<str>) -> Self {
        let client = http::pod_client().connect_timeout(CONNECT_TIMEOUT).build();
        Self {
            network,
            client: client.expect("its settings are constants"),
            port,
            token,
            admitted_by: Instant::now() + ADMISSION_TIME,
        }
    }

    /// Passes a resolver's lines to `roster`, until the result is dropped. A reader that panics counts
    /// as a broken stream, so its resolver is out of use until the next reader has heard it.
    pub(super) fn start_reader(
        &self,
        resolver: PodRef,
        address: IpAddr,
        roster: Recipient<StreamEvent>,
    ) -> Task {
        let dialer = self.clone();
        supervised("resolver stream".into(), LONGEST_PAUSE, move || {
            let reader = Reader {
                resolver: resolver.clone(),
                roster: roster.clone(),
            };
            dialer.clone().follow(address, reader)
        })
    }

    async fn follow(self, address: IpAddr, reader: Reader) {
        let Reader { resolver, roster } = &reader;
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
        let mut lines = None;
        let mut was_complete = false;
        loop {
            #[cfg(test)]
            crate::test_hooks::may_panic(&resolver.name);
            let beat = match self.next_beat(address, &mut lines).await {
                Ok(beat) => {
                    was_complete |= beat.complete;
                    Some(beat)
                }
                Err(error) => {
                    lines = None;
                    if std::mem::take(&mut was_complete) {
                        tracing::warn!(resolver = %resolver.name, %error, "lost a resolver's stream");
                        backoff.reset();
                    }
                    None
                }
            };
            // Waiting until it has been handled keeps at most one line of each stream in the
            // mailbox.
            if roster
                .send(StreamEvent {
                    resolver: resolver.clone(),
                    beat,
                })
                .await
                .is_err()
            {
                return;
            }
            if lines.is_none() {
                sleep(backoff.next_delay()).await;
            }
        }
    }

    /// Reads the next line, and first opens the stream if `lines` is empty.
    async fn next_beat(
        &self,
        address: IpAddr,
        lines: &mut Option<Lines>,
    ) -> Result<Beat, CallError> {
        let lines = match lines {
            Some(lines) => lines,
            None => lines.insert(self.open(address).await?),
        };
        lines.next_beat().await
    }

    async fn open(&self, address: IpAddr) -> Result<Lines, CallError> {
        let url = format!("http://{}/state", SocketAddr::new(address, self.port));
        loop {
            let request = self.client.get(&url).bearer_auth(&self.token);
            let response = before_silence(self.network.send(request)).await??;
            if response.status() != StatusCode::FORBIDDEN || self.admitted_by <= Instant::now() {
                return Ok(Lines {
                    response: response.error_for_status()?,
                    buffer: Vec::new(),
                });
            }
            sleep(ADMISSION_RETRY).await;
        }
    }
}

struct Lines {
    response: Response,
    buffer: Vec<u8>,
}

impl Lines {
    async fn next_beat(&mut self) -> Result<Beat, CallError> {
        loop {
            if let Some(end) = self.buffer.iter().position(|byte| *byte == b'\n') {
                let line = self.buffer.drain(..=end);
                return Ok(serde_json::from_slice(line.as_slice())?);
            }
            if self.buffer.len() >= MAX_LINE_BYTES {
                return Err(CallError::TooLarge(MAX_LINE_BYTES));
            }
            let chunk = before_silence(self.response.chunk()).await??;
            self.buffer
                .extend_from_slice(&chunk.ok_or_else(|| CallError::Transport("it ended".into()))?);
        }
    }
}

async fn before_silence<T>(read: impl Future<Output = T>) -> Result<T, CallError> {
    timeout(SILENCE, read)
        .await
        .map_err(|_| CallError::Silence(SILENCE))
}
