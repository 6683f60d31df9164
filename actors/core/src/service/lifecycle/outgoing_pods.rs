//! Tells the pods that a scale-down is about to remove from those that can serve a wake.
//!
//! A pod stays ready for a moment after its workload is scaled to zero. If a caller wakes the
//! workload in that moment, the pod must not be taken for the new one: our slices would be
//! withdrawn just as it goes.

use crate::{
    service::snapshot::{PodId, Workload},
    time::{Time, Timer},
};
use std::{collections::BTreeSet, time::Duration};

/// A scale-down that is undone at once may never remove its pods. After this long they count again.
const REMOVAL_TIME: Duration = Duration::from_secs(10);

/// The pods that were ready while the workload was at zero replicas.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct OutgoingPods {
    pods: BTreeSet<PodId>,
    /// When to believe that they are staying after all. It is set once the workload is raised.
    trusted_from: Option<Time>,
}

impl OutgoingPods {
    pub(crate) fn contains(&self, pod: PodId) -> bool {
        self.pods.contains(&pod)
    }

    /// Takes in the workload's pods, and returns whether one is ready and here to stay.
    pub(crate) fn has_lasting_pod(&mut self, workload: &Workload, timer: &mut Timer) -> bool {
        let ready = &workload.ready_pods;
        if workload.state.is_off() {
            *self = Self {
                pods: ready.iter().copied().collect(),
                trusted_from: None,
            };
            return false;
        }

        let still_ready = ready.iter().filter(|pod| self.pods.contains(pod));
        self.pods = still_ready.copied().collect();
        let trusted_from = *self.trusted_from.get_or_insert(timer.now() + REMOVAL_TIME);
        if self.pods.is_empty() || timer.has_passed(trusted_from) {
            *self = Self::default();
        }
        ready.iter().any(|pod| !self.pods.contains(pod))
    }
}
