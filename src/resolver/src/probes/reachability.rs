//! While a workload is Settling, checks that its pods can be dialled. If a NetworkPolicy keeps the
//! resolver out, a sleep would strand its callers.

use crate::{destinations::Destination, socket::dial};
use elasti_watch::{Listener, PodCheck, task::Task};
use futures_util::future::join_all;
use std::{
    io::{self, ErrorKind},
    rc::Rc,
    time::Duration,
};
use tokio::{io::AsyncReadExt, sync::oneshot, time::timeout};

/// How long a sidecar is given to close a connection that it cannot pass on.
const SIDECAR_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Reachability {
    check: Option<Box<Check>>,
    /// The result of the latest check to have ended.
    verdict: Option<bool>,
}

struct Check {
    addresses: Vec<Destination>,
    result: oneshot::Receiver<bool>,
    _dialling: Task,
}

impl Reachability {
    /// How many of each port's pods are worth dialling.
    pub(crate) const PODS_PER_PORT: usize = 3;

    /// Whether there is anything to check.
    pub(crate) fn has_addresses(&self) -> bool {
        self.check.is_some()
    }

    /// Checks these addresses, unless that has been done. Returns whether they can be reached, once
    /// that is known. `route` is told when a check ends.
    pub(crate) fn follow(
        &mut self,
        addresses: Vec<Destination>,
        pod_check: &Rc<PodCheck>,
        route: &Rc<dyn Listener>,
    ) -> Option<bool> {
        if let Some(verdict) = self
            .check
            .as_mut()
            .and_then(|check| check.result.try_recv().ok())
        {
            self.verdict = Some(verdict);
        }

        if addresses.is_empty() {
            *self = Self::default();
        } else if self
            .check
            .as_ref()
            .is_none_or(|check| check.addresses != addresses)
        {
            let (sender, result) = oneshot::channel();
            let (dialled, pod_check, route) = (addresses.clone(), pod_check.clone(), route.clone());
            let dialling = Task::spawn(async move {
                let _ = sender.send(are_reachable(&dialled, &pod_check).await);
                route.changed();
            });
            self.check = Some(Box::new(Check {
                addresses,
                result,
                _dialling: dialling,
            }));
        }
        self.verdict
    }
}

/// A Service may have a port that nothing listens on, so some refusals are fine. A refusal of them
/// all, or any other error, is taken for a firewall's.
async fn are_reachable(destinations: &[Destination], pod_check: &PodCheck) -> bool {
    // An address that is no pod's is not dialled, and counts like one that nothing listens on.
    let try_one = async |destination: &Destination| match destination.is_genuine(pod_check).await {
        true => try_to_reach(destination).await,
        false => Err(ErrorKind::ConnectionRefused.into()),
    };
    let outcomes = join_all(destinations.iter().map(try_one)).await;
    let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    outcomes.iter().any(Result::is_ok)
        && errors.all(|error| error.kind() == ErrorKind::ConnectionRefused)
}

/// A private Service is dialled through a mesh's sidecar, which accepts any connection before it
/// has reached a pod. So there the connection must also stay open, or bring a greeting.
async fn try_to_reach(destination: &Destination) -> io::Result<()> {
    let mut stream = dial(destination.address).await?;
    let is_private = destination.pod.is_none();
    if is_private && let Ok(Err(_)) = timeout(SIDECAR_TIME, stream.read_u8()).await {
        return Err(ErrorKind::ConnectionRefused.into());
    }
    Ok(())
}
