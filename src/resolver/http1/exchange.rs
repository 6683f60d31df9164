//! Passes one request to a pod and its answer back, both at once, since either side may speak before the other ends.

use super::{
    body::Framing,
    head::{Request, Response},
};
use crate::resolver::{
    connection::Caller,
    door::{Place, Upstream},
    inbox::{HEAD_READ, fill},
    route::Route,
};
use std::{cell::Cell, io, mem::take, pin::pin, time::Duration};
use tokio::{
    io::AsyncWriteExt,
    net::tcp::{ReadHalf, WriteHalf},
    sync::Notify,
    time::{Instant, timeout},
};

/// How long an upload may go on after its answer has ended.
const AFTERMATH: Duration = Duration::from_secs(5);

/// What becomes of the connection.
#[derive(Debug, PartialEq)]
pub enum Ending {
    KeepAlive,
    Close,
    /// The pod gave no final answer, and the caller is still owed one.
    Unanswered,
    /// It has become a tunnel, and this much of it has been read from the pod.
    Tunnel(Vec<u8>),
}

/// One direction.
struct Flow<'a> {
    inbox: &'a mut Vec<u8>,
    from: ReadHalf<'a>,
    to: WriteHalf<'a>,
    route: &'a Route,
}

pub async fn exchange(
    caller: &mut Caller,
    upstream: &mut Upstream,
    request: &Request,
    begun: &mut bool,
    began: Instant,
) -> Ending {
    let (head, route, mut answer) = (
        request.forward(&mut caller.inbox, caller.address),
        &*caller.door.route,
        Vec::new(),
    );
    let ((from_caller, to_caller), (from_pod, to_pod)) =
        (caller.stream.split(), upstream.stream.split());
    let mut up = Flow {
        inbox: &mut caller.inbox,
        from: from_caller,
        to: to_pod,
        route,
    };
    let mut down = Flow {
        inbox: &mut answer,
        from: from_pod,
        to: to_caller,
        route,
    };
    let (sent, upload_over) = (Cell::new(false), Notify::new());
    // It completes only if the caller is gone.
    let mut upload = pin!(async {
        let outcome = up.relay(head, request.framing).await;
        sent.set(outcome.is_ok());
        upload_over.notify_one();
        // The pod is told that the caller has finished, as it would be without us. It may still answer.
        let next = if outcome.is_err() {
            Ok(0)
        } else if up.inbox.is_empty() {
            fill(up.inbox, &mut up.from, HEAD_READ).await
        } else {
            Ok(1)
        };
        match next {
            Ok(0) => drop(up.to.shutdown().await),
            Ok(_) => {}
            Err(_) => return,
        }
        std::future::pending().await
    });
    let ending = tokio::select! {
        biased;
        () = &mut upload => return Ending::Close,
        ending = down.answer(request, &upstream.place, begun, began) => ending.unwrap_or(Ending::Close),
    };
    if !sent.get() && ending == Ending::KeepAlive {
        tokio::select! {
            () = &mut upload => {}
            _ = timeout(AFTERMATH, upload_over.notified()) => {}
        }
    }
    match ending {
        Ending::KeepAlive | Ending::Tunnel(_) if !sent.get() => Ending::Close,
        ending => ending,
    }
}

impl Flow<'_> {
    /// Passes on a head that is in the inbox, and the body after it.
    async fn relay(&mut self, mut head: usize, mut framing: Framing) -> io::Result<()> {
        loop {
            let length = head + framing.advance(&self.inbox[head..])?;
            self.to.write_all(&self.inbox[..length]).await?;
            self.inbox.drain(..length);
            head = 0;
            if framing.done() {
                return Ok(());
            }
            if fill(
                self.inbox,
                &mut self.from,
                self.route.hub.budget.read_size(),
            )
            .await?
                == 0
            {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// Passes on any interim answers and the final one.
    async fn answer(
        &mut self,
        request: &Request,
        place: &Place,
        begun: &mut bool,
        began: Instant,
    ) -> io::Result<Ending> {
        loop {
            let parsed = if self.inbox.is_empty() {
                Ok(None)
            } else {
                Response::parse(self.inbox, request)
            };
            let mut response = match parsed {
                Ok(Some(response)) => response,
                Ok(None) => match fill(
                    self.inbox,
                    &mut self.from,
                    self.route.hub.budget.read_size(),
                )
                .await
                {
                    Ok(1..) => continue,
                    _ => return Ok(Ending::Unanswered),
                },
                Err(_) => return Ok(Ending::Unanswered),
            };
            place.answered();
            let tunnel =
                response.status == 101 || (request.is_connect && response.status / 100 == 2);
            let interim = response.status < 200 && !tunnel;
            if !interim {
                self.route.series.answered(response.status, began.elapsed());
            }
            if !interim && !tunnel && response.keep_alive && self.route.sends_away() {
                response.close(self.inbox);
            }
            if take(begun) {
                self.inbox.remove(0);
                response.length -= 1;
            }
            if tunnel {
                return Ok(Ending::Tunnel(take(self.inbox)));
            }
            self.relay(response.length, response.framing).await?;
            if !interim {
                let clean = response.keep_alive && request.keep_alive && self.inbox.is_empty();
                return Ok(if clean {
                    Ending::KeepAlive
                } else {
                    Ending::Close
                });
            }
        }
    }
}
