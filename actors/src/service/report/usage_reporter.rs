//! Tells the registry how a member of an application is used, whenever that changes.

use crate::{
    application::{Membership, UsageReport},
    runtime::mailbox::MessageTimer,
};
use actix::Recipient;
use elasti_core::needs::Usage;
use elasti_watch::Key;

pub(crate) struct UsageReporter {
    registry: Recipient<UsageReport>,
    last_sent: Option<Sent>,
}

#[derive(PartialEq)]
struct Sent {
    epoch: u64,
    usage: Usage,
}

impl UsageReporter {
    pub(crate) fn new(registry: Recipient<UsageReport>) -> Self {
        Self {
            registry,
            last_sent: None,
        }
    }

    pub(crate) fn report(
        &mut self,
        member: &Key,
        membership: Option<&Membership>,
        usage: Option<Usage>,
    ) {
        let now = membership.zip(usage).map(|(membership, usage)| {
            let epoch = membership.0.epoch;
            Sent { epoch, usage }
        });
        if let Some(sent) = now.as_ref().filter(|_| now != self.last_sent) {
            self.registry.do_send(UsageReport {
                member: member.clone(),
                epoch: sent.epoch,
                usage: sent.usage.clone(),
                _timer: MessageTimer::start("usage"),
            });
        }
        self.last_sent = now;
    }
}
