//! Our finalizer, labels and annotations.

use k8s_openapi::jiff::Timestamp;
use std::collections::BTreeMap;

/// Keeps an ElastiService until its workload is awake again. KubeElasti uses the same name.
pub const FINALIZER: &str = "elasti.truefoundry.com/finalizer";

/// The name under which the operator writes.
pub const FIELD_MANAGER: &str = "elasti-operator";
/// The time until which the workload is kept awake.
pub const AWAKE_UNTIL: &str = "elasti.truefoundry.com/awake-until";

/// The time at which someone asked for the workload to sleep. The request lapses in two minutes.
pub const SLEEP_ASKED: &str = "elasti.truefoundry.com/sleep-asked";

/// The same time as in `sleep-asked`, if that sleep is to happen although a trigger is busy.
pub const SLEEP_FORCED: &str = "elasti.truefoundry.com/sleep-forced";

/// While we have a workload at zero, or are about to: the replicas that it ran with.
pub const FORMER_REPLICAS: &str = "elasti.truefoundry.com/former-replicas";

/// While we have lowered the requests of a workload's pods, or are about to: what they were, as JSON.
pub const FORMER_REQUESTS: &str = "elasti.truefoundry.com/former-requests";
/// The annotation that overrides `spec.mode`.
pub const MODE: &str = "elasti.truefoundry.com/mode";

/// The label of a namespace that is to sleep as a whole. Its value is the cooldown.
pub const SLEEP_AFTER: &str = "elasti.truefoundry.com/sleep-after";

/// The label of the ElastiGroup that is kept for that label. Its value is a hash of the spec that it was given.
pub const FROM_LABEL: &str = "elasti.truefoundry.com/from-label";

/// The label of an ElastiService that a group has made. Its value is the group's name.
pub const GROUP: &str = "elasti.truefoundry.com/group";

/// The label or annotation, on a workload or on its pod template, that keeps it out of every group. If it is false, a
/// group takes the workload although a sleep loses its data.
pub const EXCLUDE: &str = "elasti.truefoundry.com/exclude";

/// On a workload that sleeps by a patch, such as a CronJob: the patch is ours to undo. If its recipe has no
/// `wake`, the value is the JSON of what that patch replaced.
pub const SUSPENDED_BY_US: &str = "elasti.truefoundry.com/suspended";

/// The label of a Deployment or Service that is made from a template. Its value is the ElastiService's UID.
pub const TEMPLATE_OF: &str = "elasti.truefoundry.com/template-of";

/// Their annotation with that ElastiService's name, by which it knows them after a restore.
pub const TEMPLATE_OWNER: &str = "elasti.truefoundry.com/template-owner";
/// Their annotation with a hash of that template.
pub const TEMPLATE_DIGEST: &str = "elasti.truefoundry.com/template-digest";

/// The label by which they select their pods. Its value is the Deployment's name.
pub const TEMPLATE_WORKLOAD: &str = "elasti.truefoundry.com/workload";

/// The RFC 3339 time in one of those annotations, if it is there and valid.
pub fn annotated_time(annotations: &BTreeMap<String, String>, name: &str) -> Option<Timestamp> {
    annotations.get(name)?.trim().parse().ok()
}
