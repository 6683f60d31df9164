//! Finds the pods that callers' addresses belong to. Each search is a listing for the API server,
//! so the answers are kept.

use super::findings::Findings;
use crate::cluster::{ApiClient, Lanes, pods};
use elasti_core::Lane;
use elasti_watch::Key;
use std::{collections::HashMap, net::IpAddr, time::Duration};
use tokio::time::{Instant, timeout};

const SEARCHES_PER_POLL: usize = 8;
const DEADLINE: Duration = Duration::from_secs(3);
/// How long an answer is used, where it decides whether a caller counts. An address may pass to
/// another pod.
const TRUSTED_FOR: Duration = Duration::from_mins(5);
/// The same, where it is only shown.
const SHOWN_FOR: Duration = Duration::from_hours(1);

#[derive(Default)]
pub(super) struct CallerNames(HashMap<IpAddr, Answer>);

struct Answer {
    pod: Option<Key>,
    at: Instant,
}

impl CallerNames {
    pub(super) fn namespace_of(&self, address: IpAddr) -> Option<&str> {
        self.pod(address).map(Key::namespace)
    }

    /// The caller, as someone in `namespace` may know it.
    pub(super) fn describe(&self, address: IpAddr, namespace: &str) -> String {
        match address.is_loopback() {
            true => elasti_crds::PORT_FORWARD.into(),
            false => pods::describe_caller(address, self.pod(address), namespace),
        }
    }

    fn pod(&self, address: IpAddr) -> Option<&Key> {
        self.0.get(&address)?.pod.as_ref()
    }

    /// Searches for a few of the callers, and returns whether any has turned out to be another than
    /// was thought. Unless `names_matter`, it searches only for those that are listed.
    pub(super) async fn look_up(
        &mut self,
        findings: &Findings,
        names_matter: bool,
        namespace: &str,
        (api, lanes): (&ApiClient, &Lanes),
    ) -> bool {
        self.0
            .retain(|address, _| findings.outsiders.contains_key(address));
        let lifetime = if names_matter { TRUSTED_FOR } else { SHOWN_FOR };
        let listed = findings
            .listed_addresses()
            .filter(|address| names_matter || may_be_a_pod(*address));
        let others = findings.outsiders.keys().copied().filter(|_| names_matter);

        let mut has_news = false;
        let search = async {
            let mut searches = 0;
            for address in listed.chain(others) {
                let active = findings.outsiders.get(&address);
                let is_known =
                    |answer: &Answer| answer.at.elapsed() < lifetime || Some(&answer.at) > active;
                if searches == SEARCHES_PER_POLL || self.0.get(&address).is_some_and(is_known) {
                    continue;
                }
                searches += 1;
                let _permit = lanes.acquire(Lane::Routine, namespace).await;
                let pod = pods::with_address(api, address, namespace).await;
                has_news |= pod.as_ref() != self.pod(address);
                let at = Instant::now();
                self.0.insert(address, Answer { pod, at });
            }
        };
        let _ = timeout(DEADLINE, search).await;
        has_news
    }
}

/// A service on the internet has a new caller at each poll, and none of them is a pod.
fn may_be_a_pod(address: IpAddr) -> bool {
    match address {
        // 100.64.0.0/10, which several clouds use for pods, is not called private.
        IpAddr::V4(address) => address.is_private() || address.octets()[0] == 100,
        IpAddr::V6(address) => address.is_unique_local(),
    }
}
