//! One HTTP/2 stream: it is answered by us, or held and then forwarded.

use super::{
    messages::{self, field_bytes, send_reply},
    meter::StreamCharge,
    pod::{POD_STREAM_WINDOW, PodConnection, PodLink, SEND_BUFFER_BYTES},
    relay::{Break, reason, relay, reset_of},
};
use crate::{admission::Load, hold::refusal::Refusal, proxy::reply::Reply};
use bytes::Bytes;
use h2::{Reason, RecvStream, SendStream, client::ResponseFuture, server::SendResponse};
use hyper::{Request, Response, http::request::Parts};
use std::{future::poll_fn, rc::Rc};
use tokio::time::Instant;

/// A stream's task and state.
pub(super) const STREAM_BYTES: usize = 4 << 10;
const FRAME_BYTES: usize = 16 << 10;
/// The most interim answers, such as `103 Early Hints`, that are passed on for one request.
const MAX_INTERIM_ANSWERS: usize = 8;

/// A request that has been admitted.
pub(super) struct Stream {
    pub(super) link: Rc<PodLink>,
    pub(super) respond: SendResponse<Bytes>,
    pub(super) charge: StreamCharge,
    pub(super) began: Instant,
    /// The request's method is HEAD.
    pub(super) is_head: bool,
}

impl Stream {
    pub(super) async fn serve(mut self, mut head: Box<Parts>, body: RecvStream) {
        let link = self.link.clone();
        if let Some(reply) = messages::own_reply(&head, &link.port) {
            return self.reply(reply);
        }
        // Behind a PROXY header, our peer is only the load balancer.
        if link.preamble.is_empty() {
            messages::add_forwarding_headers(&mut head, link.peer);
        }
        messages::allow_missing_authority(&mut head);

        let directions = if body.is_end_stream() { 1 } else { 2 };
        let load = Load::transfer(
            POD_STREAM_WINDOW as usize + directions * (SEND_BUFFER_BYTES + FRAME_BYTES),
        );
        let pod = match link.try_connect(load) {
            Some(pod) => Ok(pod),
            None => tokio::select! {
                biased;
                _ = poll_fn(|context| self.respond.poll_reset(context)) => return,
                held = link.port.hold(messages::waiter(&head, link.peer, &link.port), link.connect(load)) => held.flatten(),
            },
        };
        match pod {
            // Boxed, so that a stream that is only waiting does not carry room for it.
            Ok(pod) => Box::pin(self.forward(*head, body, pod, load)).await,
            Err(refusal) => self.reply(Reply::refusing_held(
                refusal,
                &link.port,
                messages::client(&head),
            )),
        }
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.reply(Reply::refusing(refusal, &self.link.port));
    }

    /// Leaves out the body if it is not wanted, or there is no room for it. The caller's window may
    /// keep a body here for ever, and cannot keep a head.
    fn reply(&mut self, mut reply: Reply) {
        let account = &self.link.port.account;
        let has_room = reply.body.len() <= STREAM_BYTES / 2
            || self.charge.add(account, Load::memory(reply.body.len()));
        if self.is_head || !has_room {
            reply.body = "".into();
        }
        account
            .metrics
            .count_answer(reply.status, self.began.elapsed());
        send_reply(&mut self.respond, reply);
    }

    async fn forward(
        &mut self,
        head: Parts,
        mut body: RecvStream,
        mut pod: PodConnection,
        load: Load,
    ) {
        let link = self.link.clone();
        let account = &link.port.account;
        // Even the first takes a ticket, since its return is what wakes the streams that wait.
        let charged = match link.is_first_stream() {
            true => Load::transfer(STREAM_BYTES),
            false => load,
        };
        self.charge.tickets.push(account.take(charged));
        let _counted = (
            link.port.count_forwarding(link.peer),
            link.forwarded_streams.clone(),
        );

        let has_body = !body.is_end_stream();
        let request = Request::from_parts(head, ());
        let Ok((answer, mut to_pod)) = pod.sender.send_request(request, !has_body) else {
            return self.refuse(Refusal::BadGateway);
        };

        // If the pod stops reading, it may still answer. So only the caller's failure is an error.
        let upload = async {
            let passed = |length| {
                link.meter.passed_on(length);
                link.port.note_data(link.peer);
            };
            match has_body {
                true => match relay(&mut body, &mut to_pod, passed).await {
                    Err(Break::Sender(reason)) => Err(reason),
                    Err(Break::Receiver(_)) | Ok(()) => Ok(()),
                },
                false => Ok(()),
            }
        };
        if let Err(reason) = tokio::try_join!(upload, self.pass_answers(answer, &pod)) {
            to_pod.send_reset(reason);
        }
    }

    /// It fails, with the reason to give the pod, if the answer is not passed on in full.
    async fn pass_answers(
        &mut self,
        answer: ResponseFuture,
        pod: &PodConnection,
    ) -> Result<(), Reason> {
        let response = match self.await_final_answer(answer).await? {
            Ok(response) => response,
            Err(error) if error.is_reset() && error.is_remote() => {
                self.respond.send_reset(reason(&error));
                return Err(Reason::CANCEL);
            }
            Err(_) => {
                self.refuse(Refusal::BadGateway);
                return Err(Reason::CANCEL);
            }
        };
        pod.slot.free();
        self.link.port.note_data(self.link.peer);
        let account = &self.link.port.account;
        let (head, mut body) = response.into_parts();
        account
            .metrics
            .count_answer(head.status.as_u16(), self.began.elapsed());
        // The request cannot be taken back, so a large head is charged, room or not.
        let head_bytes = field_bytes(&head.headers).saturating_sub(FRAME_BYTES);
        self.charge
            .tickets
            .push(account.take(Load::transfer(head_bytes)));

        let is_whole = body.is_end_stream();
        let sent = self
            .respond
            .send_response(Response::from_parts(head, ()), is_whole);
        let mut to_caller = sent.map_err(|_| Reason::CANCEL)?;
        if is_whole {
            return Ok(());
        }
        match relay(&mut body, &mut to_caller, |_| {
            self.link.port.note_data(self.link.peer)
        })
        .await
        {
            Ok(()) => Ok(()),
            Err(Break::Receiver(reason)) => Err(reason),
            Err(Break::Sender(reason)) => {
                reset_after_data(&mut to_caller, reason).await;
                Err(Reason::CANCEL)
            }
        }
    }

    /// Passes on interim answers meanwhile. It fails if the caller resets the stream first.
    async fn await_final_answer(
        &mut self,
        mut answer: ResponseFuture,
    ) -> Result<Result<Response<RecvStream>, h2::Error>, Reason> {
        let mut interim_answers = 0;
        loop {
            let interim = tokio::select! {
                biased;
                reset = poll_fn(|context| self.respond.poll_reset(context)) => {
                    return Err(reset.unwrap_or(Reason::CANCEL));
                }
                interim = poll_fn(|context| answer.poll_informational(context)) => interim,
            };
            let Some(Ok(interim)) = interim else {
                return Ok(answer.await);
            };
            interim_answers += 1;
            let load = Load::memory(field_bytes(interim.headers()));
            if interim_answers <= MAX_INTERIM_ANSWERS
                && self.charge.add(&self.link.port.account, load)
            {
                let _ = self.respond.send_informational(interim);
            }
        }
    }
}

/// A reset discards the frames that have not been written. So the connection gets a turn first.
async fn reset_after_data(to_caller: &mut SendStream<Bytes>, reason: Reason) {
    tokio::select! {
        _ = reset_of(to_caller) => {}
        () = tokio::task::yield_now() => to_caller.send_reset(reason),
    }
}
