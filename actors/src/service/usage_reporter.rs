//! Tells the registry how a member of an application is used, whenever that changes.

use crate::{
    application::{Membership, UsageReport},
    mailbox::MessageTimer,
};
use actix::Recipient;
use elasti_core::needs::Usage;
use elasti_watch::Key;

#[derive(Default)]
pub(super) struct UsageReporter {
    last_sent: Option<Box<Sent>>,
}

#[derive(PartialEq)]
struct Sent {
    epoch: u64,
    usage: Usage,
}

impl UsageReporter {
    pub(super) fn report(
        &mut self,
        member: &Key,
        membership: Option<&Membership>,
        usage: Option<Usage>,
        registry: &Recipient<UsageReport>,
    ) {
        let now = membership.zip(usage).map(|(membership, usage)| {
            let epoch = membership.0.epoch;
            Box::new(Sent { epoch, usage })
        });
        if let Some(sent) = now.as_ref().filter(|_| now != self.last_sent) {
            registry.do_send(UsageReport {
                member: member.clone(),
                epoch: sent.epoch,
                usage: sent.usage.clone(),
                _timer: MessageTimer::start("usage"),
            });
        }
        self.last_sent = now;
    }
}
