//! The finalizer and the annotations of an ElastiService and its workload.

use k8s_openapi::jiff::Timestamp;
use std::collections::BTreeMap;

/// Keeps an ElastiService until its workload is awake again. KubeElasti uses the same name.
pub const FINALIZER: &str = "elasti.truefoundry.com/finalizer";

/// The time until which the workload is kept awake.
pub const AWAKE_UNTIL: &str = "elasti.truefoundry.com/awake-until";

/// The time at which someone asked for the workload to sleep. The request lapses in two minutes.
pub const SLEEP_ASKED: &str = "elasti.truefoundry.com/sleep-asked";

/// On a workload that sleeps by a patch, such as a CronJob: the patch is ours to undo.
pub const SUSPENDED_BY_US: &str = "elasti.truefoundry.com/suspended";

/// The RFC 3339 time in one of those annotations, if it is there and valid.
pub fn annotated_time(annotations: &BTreeMap<String, String>, name: &str) -> Option<Timestamp> {
    annotations.get(name)?.trim().parse().ok()
}
