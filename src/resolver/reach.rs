//! While a Service is Settling, checks that its pods can be dialled. If they cannot, a sleep would strand its callers.

use super::{
    door::dial,
    route::{Route, Settings},
};
use elasti_actors::informer::Task;
use elasti_crds::Phase;
use futures_util::future::join_all;
use std::{
    cell::{Cell, RefCell},
    io::ErrorKind,
    net::SocketAddr,
    rc::Rc,
};

const PODS_PER_PORT: usize = 3;

#[derive(Default)]
pub struct Reach {
    check: RefCell<Option<(Vec<SocketAddr>, Task)>>,
    verdict: Cell<Option<bool>>,
}

impl Reach {
    pub fn verdict(&self) -> Option<bool> {
        self.verdict.get()
    }

    pub fn follow(&self, route: &Rc<Route>, settings: &Settings) {
        let doors = if settings.phase() == Some(Phase::Settling) {
            route.live_doors()
        } else {
            Vec::new()
        };
        let addresses: Vec<_> = doors
            .iter()
            .flat_map(|door| door.addresses().into_iter().take(PODS_PER_PORT))
            .collect();
        if addresses.is_empty() {
            self.check.take();
            if self.verdict.take().is_some() {
                route.hub.outboxes.post(route, false);
            }
        } else if self
            .check
            .borrow()
            .as_ref()
            .is_none_or(|(checked, _)| *checked != addresses)
        {
            let (route, dials) = (
                Rc::downgrade(route),
                join_all(addresses.iter().map(|&address| dial(address))),
            );
            let check = Task::spawn(async move {
                let outcomes = dials.await;
                // A Service may have a port that nothing listens on, but a refusal of them all is a firewall's.
                let refused = |error: &std::io::Error| error.kind() == ErrorKind::ConnectionRefused;
                let reachable = outcomes.iter().any(Result::is_ok)
                    && outcomes
                        .iter()
                        .filter_map(|it| it.as_ref().err())
                        .all(refused);
                if let Some(route) = route.upgrade() {
                    route.reach.verdict.set(Some(reachable));
                    route.hub.outboxes.post(&route, true);
                }
            });
            self.check.replace(Some((addresses, check)));
        }
    }
}
