//! What is known of `spec.template`, its objects, and the tries to apply it. The template itself is never kept.

use super::spec::Names;
use crate::time::Time;
use std::time::Duration;

/// The pause between tries for one spec doubles from this, so a fight with another controller is slow.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// The facts about an ElastiService's template.
#[derive(Clone, Debug, Default)]
pub struct Template<'a> {
    /// The installation runs templates.
    pub is_enabled: bool,
    /// The spec can be read, and has a template.
    pub is_in_spec: bool,
    /// The ElastiService and the managed objects, as the watches show them.
    pub fingerprint: Fingerprint,
    /// The first of the managed Services does not exist.
    pub lacks_service: bool,
    /// This actor's tries.
    pub history: Option<&'a History>,
}

/// How a try has ended. Unless an object is foreign, none is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The objects are as the template says.
    Applied,
    /// The spec names new objects, and the former ones have not been deleted yet.
    Replacing {
        /// Callers still depend on the former pods, since the new ones are not ready.
        awaits_pods: bool,
    },
    /// It is not yet known whether the admission policy has admitted the template.
    Waiting,
    /// An object has one of the names, and was not made by this ElastiService.
    Foreign {
        /// The object's kind.
        kind: &'static str,
        /// The object's name.
        name: String,
    },
    /// The admission policy does not exist.
    NoPolicy,
    /// The template was stored while there was no admission policy.
    NotAdmitted,
    /// The template cannot be made into objects, or the API server refuses those, for this cause.
    Refused(String),
}

/// Whatever could make the objects differ from the template changes this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    /// The ElastiService's generation.
    pub generation: i64,
    /// The Deployment's, if that exists and is ours. A change of its replicas raises it too.
    pub deployment_generation: Option<i64>,
    /// The Service's `resourceVersion`, if that exists and is ours.
    pub service_version: Option<u64>,
}

/// Of all that a spec names, the two objects that a template makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectNames {
    service: Option<String>,
    workload: String,
}

impl ObjectNames {
    /// Picks them out.
    pub fn of(names: &Names) -> Self {
        let target = names.target;
        Self {
            service: names.services.first().map(ToString::to_string),
            workload: [target.api_version, target.kind, target.name].join(" "),
        }
    }
}

/// One try that has ended.
#[derive(Clone, Debug)]
pub struct Try {
    /// The objects that the try was for.
    pub objects: Option<ObjectNames>,
    /// How it ended.
    pub outcome: Outcome,
    /// How things stood afterwards.
    pub fingerprint: Fingerprint,
}

/// The tries so far.
#[derive(Clone, Debug, Default)]
pub struct History {
    ownership: Ownership,
    pub(crate) run: Option<Run>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Ownership {
    #[default]
    NeverHadTemplate,
    MayOwnObjects,
    /// The objects have been let go since the spec last had a template.
    Disowned,
}

/// Tries for one spec, each soon after the one before.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) last: Try,
    pub(crate) ended_at: Time,
    pub(crate) pause: Duration,
    /// Since when the former objects have been all that is left to deal with.
    pub(crate) replaced_at: Option<Time>,
}

impl History {
    /// Takes in whether the spec has a template, and whether the status says that it has had one.
    pub fn follow(&mut self, in_spec: bool, in_status: bool) {
        if in_spec || (in_status && self.ownership == Ownership::NeverHadTemplate) {
            self.ownership = Ownership::MayOwnObjects;
        }
    }

    /// Takes in a try that has just ended.
    pub fn record(&mut self, last: Try, now: Time) {
        let run = self.run.take().filter(|run| {
            run.last.fingerprint.generation == last.fingerprint.generation
                && now < run.ended_at + 2 * LONGEST_PAUSE
        });
        let is_replaced = last.outcome == Outcome::Replacing { awaits_pods: false };
        let replaced_at = run.as_ref().and_then(|run| run.replaced_at);
        self.run = Some(Run {
            last,
            ended_at: now,
            pause: run.map_or(SHORTEST_PAUSE, |run| (run.pause * 2).min(LONGEST_PAUSE)),
            replaced_at: is_replaced.then(|| replaced_at.unwrap_or(now)),
        });
    }

    /// Takes in that the objects have been let go.
    pub fn record_disowning(&mut self) {
        (self.ownership, self.run) = (Ownership::Disowned, None);
    }

    /// Whether the ElastiService has had a template, and the objects of that have not been let go.
    pub fn may_own_objects(&self) -> bool {
        self.ownership == Ownership::MayOwnObjects
    }
}
