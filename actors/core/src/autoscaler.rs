//! When the latency autoscaler probes and resizes, and when it stands down.

pub mod latency;

use crate::{
    service::{
        phase::Phase,
        snapshot::{RunState, Workload},
        state::State,
        status::problem::Problem,
    },
    time::Time,
};

/// This many rounds in a row with no measurement are reported.
const FAILED_ROUNDS: usize = 5;

/// What the latency autoscaler is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AutoscalerMode {
    /// There is none, or it cannot be used.
    #[default]
    Off,
    /// The autoscaler will probe once the workload is up.
    Standby,
    /// The autoscaler is probing.
    Probing,
    /// The autoscaler is probing, and the probes measure nothing.
    Failing,
}

#[derive(Default)]
pub(crate) struct Autoscaling<'a> {
    pub(crate) mode: AutoscalerMode,
    pub(crate) problem: Option<Problem<'a>>,
    /// The replicas that it asks for, if it asks for a change.
    pub(crate) resize_to: Option<i32>,
}

/// `workload` is the one being managed, if any is.
pub(crate) fn advance<'a>(
    workload: Option<&Workload<'a>>,
    state: &mut State,
    now: Time,
) -> Autoscaling<'a> {
    // The scaler remembers one stretch of probing. It is put back only if that stretch goes on.
    let scaler = state.scaler.take();
    let Some((workload, latency)) =
        workload.and_then(|workload| Some((workload, workload.latency?)))
    else {
        return Autoscaling::default();
    };

    let conflict = latency.hpa.map(|hpa| Problem::AutoscalerConflict { hpa });
    let problem = conflict.or((!latency.port_exists).then_some(Problem::LatencyPortNotFound));
    if problem.is_some() {
        return Autoscaling {
            problem,
            ..Autoscaling::default()
        };
    }

    let is_up = matches!(state.phase(), Some(Phase::Awake | Phase::Settling));
    let replicas = match workload.state {
        RunState::Running(replicas) if is_up && latency.hpas_synced => replicas,
        _ => {
            return Autoscaling {
                mode: AutoscalerMode::Standby,
                ..Autoscaling::default()
            };
        }
    };

    let scaler = state.scaler.insert(scaler.unwrap_or_default());
    let resize_to = scaler.resize(&latency.bounds, replicas, latency.ready_pods, now);
    let failure = latency
        .failure
        .filter(|failure| failure.rounds >= FAILED_ROUNDS);
    Autoscaling {
        mode: if failure.is_some() {
            AutoscalerMode::Failing
        } else {
            AutoscalerMode::Probing
        },
        problem: failure.map(|failure| Problem::LatencyUnknown {
            path: latency.path,
            cause: failure.cause,
        }),
        // A resize would make the scale-down of a Settling workload fail its precondition.
        resize_to: resize_to.filter(|_| state.phase() == Some(Phase::Awake)),
    }
}
