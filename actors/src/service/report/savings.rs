//! What a workload reserves, and what its sleep or doze is saving, for the status and the metrics.

use crate::service::observe::observation::Observation;
use elasti_core::{DryRun, Phase, Plan, State};
use elasti_crds::savings::{Resources, Savings};
use elasti_watch::Requests;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// What the pods of a wake would request together, if the workload is in view.
pub(crate) fn requests(observation: &Observation, state: &State) -> Option<Requests> {
    let each = observation
        .managed
        .as_ref()?
        .target
        .object
        .as_ref()?
        .requests;
    let pods = f64::from(state.wake_replicas(observation.settings.min_replicas));
    Some(each.times(pods))
}

/// `status.reserved`. It is absent if that is nothing.
pub(crate) fn reserved(observation: &Observation, doze: Option<&Savings>) -> Option<Resources> {
    let target = &observation.managed.as_ref()?.target;
    let pods = f64::from(target.state.replicas());
    let full_size = Resources::from(target.object.as_ref()?.requests.times(pods));
    let given_back = doze.and_then(Savings::ongoing).unwrap_or_default();
    Some(full_size.less(given_back)).filter(|reserved| !reserved.is_zero())
}

/// `status.savings`. It is absent until the first sleep.
pub(crate) fn of_sleep(
    observation: &Observation,
    state: &State,
    now: &Time,
) -> Option<Box<Savings>> {
    let is_asleep = state.phase() == Some(Phase::Asleep);
    let stored = observation.object.status.savings.clone();
    let mut savings = stored.or_else(|| is_asleep.then(|| starting(now)))?;
    follow(&mut savings, is_asleep, requests(observation, state), now);
    Some(savings)
}

/// `status.dryRun`. It lasts as long as the dry run.
pub(crate) fn of_dry_run(
    observation: &Observation,
    state: &State,
    now: &Time,
) -> Option<Box<Savings>> {
    let is_asleep = state.recorded().dry_run? == DryRun::WouldBeAsleep;
    let stored = observation.object.status.dry_run.clone();
    let mut savings = stored.unwrap_or_else(|| starting(now));
    follow(&mut savings, is_asleep, requests(observation, state), now);
    Some(savings)
}

/// What the pods have given back by dozing or, in a dry run, would have. It is absent while that is not known.
pub(crate) fn given_back(plan: &Plan) -> Option<Requests> {
    plan.doze.given_back.map(|amounts| Requests {
        cores: amounts.millicores as f64 / 1000.0,
        bytes: amounts.bytes as f64,
        gpus: 0.0,
    })
}

/// `status.dozeSavings` or `status.dryRunDoze`. Each is absent until the first doze.
pub(crate) fn of_doze(
    stored: Option<Box<Savings>>,
    is_dozing: bool,
    plan: &Plan,
    now: &Time,
) -> Option<Box<Savings>> {
    let mut savings = stored.or_else(|| is_dozing.then(|| starting(now)))?;
    follow(&mut savings, is_dozing, given_back(plan), now);
    Some(savings)
}

fn starting(now: &Time) -> Box<Savings> {
    Box::new(Savings::starting(now.clone()))
}

/// While a sleeping workload is out of view, its requests are taken to stay as they were.
fn follow(savings: &mut Savings, is_asleep: bool, requests: Option<Requests>, now: &Time) {
    let requests = requests.map(Resources::from).or(savings.ongoing());
    savings.follow(requests.filter(|_| is_asleep), now);
}
