//! Notes what has ended each sleep, for `status.lastWake` and for an Event.

use crate::{
    cluster::{Api, Identity, pods},
    runtime::job::Job,
    service::observe::observation::Observation,
};
use elasti_core::{Lane, Phase, Reason};
use elasti_crds::{LastWake, report::Waker};
use elasti_watch::{Key, Listener, text::brief};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use std::{net::IpAddr, rc::Rc, time::Duration};
use tokio::time::{Instant, sleep};

/// The caller's pod is looked for only once the wake's own writes have been made.
const LOOKUP_DELAY: Duration = Duration::from_millis(300);
/// A wake is early if the sleep has lasted less than this. Monitors call at least this often.
const EARLY_SECONDS: i64 = 6 * 60;

#[derive(Default)]
pub(crate) struct WakeLog {
    /// The phase at the last decision.
    phase: Option<Phase>,
    /// The latest wake, until it has ended and the status has all of it.
    wake: Option<Box<Wake>>,
}

struct Wake {
    record: LastWake,
    began: Instant,
    is_early: bool,
    /// The wake before, until this one's caller is known.
    earlier: Option<LastWake>,
    /// The search for the caller's pod.
    lookup: Option<Job<String>>,
}

/// What a decision has just found.
pub(crate) struct Decided<'a> {
    pub(crate) observation: &'a Observation,
    pub(crate) phase: Option<Phase>,
    pub(crate) reason: Reason,
    pub(crate) now: Time,
}

impl WakeLog {
    pub(crate) fn resuming(phase: Option<Phase>) -> Self {
        Self { phase, wake: None }
    }

    /// The latest wake, once its caller is known.
    pub(crate) fn latest(&self) -> Option<&LastWake> {
        let wake = self.wake.as_ref().filter(|wake| wake.lookup.is_none())?;
        Some(&wake.record)
    }

    pub(crate) fn follow(
        &mut self,
        decided: Decided,
        api: &Api,
        identity: &Identity,
        listener: &Rc<dyn Listener>,
    ) {
        let before = std::mem::replace(&mut self.phase, decided.phase);
        if before == Some(Phase::Asleep) && decided.phase == Some(Phase::Waking) {
            self.wake = Some(Box::new(self.begin(&decided, api, identity, listener)));
        }
        let Some(wake) = &mut self.wake else {
            return;
        };

        if let Some(source) = Job::collect(&mut wake.lookup) {
            wake.name_source(source);
            let caller = wake.record.caller().unwrap_or_default();
            let note = format!("woken by {caller}");
            api.events.normal(identity, "Woken", &note);
        }
        if before == Some(Phase::Waking) && decided.phase == Some(Phase::Awake) {
            let seconds = (wake.began.elapsed().as_secs_f64() * 10.0).round() / 10.0;
            wake.record.seconds.get_or_insert(seconds);
        }
        let stored = decided.observation.object.status.last_wake.as_deref();
        if decided.phase != Some(Phase::Waking) && stored == Some(&wake.record) {
            self.wake = None;
        }
    }

    fn begin(
        &self,
        decided: &Decided,
        api: &Api,
        identity: &Identity,
        listener: &Rc<dyn Listener>,
    ) -> Wake {
        let (observation, status) = (decided.observation, &decided.observation.object.status);
        let is_called = matches!(decided.reason, Reason::Request | Reason::PeerCall);
        let mut wakers = observation
            .reports
            .iter()
            .filter_map(|report| report.waker.as_deref());
        let waker = wakers.next().filter(|_| is_called);
        let request = waker.and_then(|waker| waker.request.as_ref());

        let slept_at = status.phase_since.as_ref().unwrap_or(&decided.now);
        let is_early = decided.now.0.duration_since(slept_at.0).as_secs() < EARLY_SECONDS;
        let earlier = self.latest().or(status.last_wake.as_deref());
        let find = |waker: &Waker| find_source(waker.caller.address, &identity.key, api, listener);
        Wake {
            record: LastWake {
                time: decided.now.clone(),
                cause: decided.reason.name().into(),
                source: None,
                port: waker.map(|waker| port_name(observation, waker.caller.port)),
                request: request.map(|request| brief(&request.line)),
                user_agent: request.and_then(|request| request.user_agent.as_deref().map(brief)),
                early_wakes: None,
                seconds: None,
            },
            began: Instant::now(),
            is_early,
            earlier: earlier.cloned(),
            lookup: waker.map(find),
        }
    }
}

impl Wake {
    /// Over HTTP a caller is known by its request, since each may come from another address.
    fn name_source(&mut self, source: String) {
        let record = &mut self.record;
        record.source = Some(source);
        let is_same_caller = |earlier: &LastWake| {
            (&earlier.port, &earlier.request, &earlier.user_agent)
                == (&record.port, &record.request, &record.user_agent)
                && (record.request.is_some() || earlier.source == record.source)
        };
        let earlier = self.earlier.take().filter(is_same_caller);
        let count = earlier.and_then(|wake| wake.early_wakes).unwrap_or(0);
        record.early_wakes = self.is_early.then_some(count.saturating_add(1));
    }
}

fn port_name(observation: &Observation, number: u16) -> String {
    let mut grants = observation.assignment.ports.iter();
    let named = grants.find(|grant| grant.port == number && !grant.name.is_empty());
    named.map_or(number.to_string(), |grant| grant.name.to_string())
}

fn find_source(
    address: IpAddr,
    owner: &Key,
    api: &Api,
    listener: &Rc<dyn Listener>,
) -> Job<String> {
    let (client, lanes, owner) = (api.client.clone(), api.lanes.clone(), owner.clone());
    let find = async move {
        sleep(LOOKUP_DELAY).await;
        let _permit = lanes.acquire(Lane::Routine, owner.namespace()).await;
        // Boxed, so that the many wakes that wait for a permit do not each carry room for the call.
        let pod = Box::pin(pods::with_address(&client, address, owner.namespace())).await;
        pods::describe_caller(address, pod.as_ref(), owner.namespace())
    };
    Job::spawn(find, listener)
}
