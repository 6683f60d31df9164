//! An ElastiService's spec, after its values have been parsed.

use crate::{
    service::{
        data::Consent,
        doze::policy::{Depth, Policy},
        mode::Mode,
    },
    triggers::{awake_hours::AwakeHours, window::Window},
};
use std::time::Duration;

/// What the user asked for.
#[derive(Clone, Debug, Default)]
pub struct Spec<'a> {
    /// The objects that it names, unless it cannot be decoded.
    pub names: Option<Names<'a>>,
    /// The mode in force.
    pub mode: Mode,
    /// What a wake asks for.
    pub min_replicas: i32,
    /// How long everything must be idle before sleep.
    pub cooldown: Duration,
    /// How long a caller is held, and so how long a pod may take to start.
    pub wake_timeout: Duration,
    /// Whether a wake asks for the replicas from before the sleep, if those are more.
    pub restores_replicas: bool,
    /// `sleep.discardData`.
    pub discards_data: Option<bool>,
    /// `sleep.depth`.
    pub depth: Depth,
    /// When it dozes, unless the spec cannot be followed.
    pub doze: Option<Policy>,
    /// Whether a group has written the spec.
    pub is_in_group: bool,
    /// Whether it has any trigger but `dependents`.
    pub has_triggers: bool,
    /// Whether the `dependents` trigger is polled for the pods' work.
    pub polls_for_work: bool,
    /// Whether it has the `dependents` trigger. With neither, the workload is only ever woken.
    pub follows_dependents: bool,
    /// When it may sleep, if not always.
    pub enabled_period: Option<&'a Window>,
    /// When it is kept awake.
    pub awake_hours: &'a [AwakeHours],
    /// Why the spec as a whole cannot be followed. The workload is then kept awake.
    pub error: Option<&'a str>,
    /// Why one trigger, or the latency autoscaler, cannot be used.
    pub setting_error: Option<&'a str>,
    /// What works, but looks like a mistake.
    pub warnings: &'a [String],
}

impl Spec<'_> {
    /// Whether a sleep takes a reading of the triggers.
    pub(crate) fn is_polled(&self) -> bool {
        self.has_triggers || self.polls_for_work
    }

    /// Whether a sleep may lose the workload's data.
    pub(crate) fn consent(&self) -> Consent {
        Consent::of(self.discards_data, self.is_in_group)
    }
}

/// The objects that one ElastiService manages, all in its own namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names<'a> {
    /// The Services that select the workload's pods.
    pub services: Vec<&'a str>,
    /// The workload.
    pub target: TargetRef<'a>,
    /// The KEDA ScaledObject that scales it.
    pub scaled_object: Option<&'a str>,
}

/// A reference to a workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TargetRef<'a> {
    /// Such as `apps/v1`.
    pub api_version: &'a str,
    /// Such as `Deployment`.
    pub kind: &'a str,
    /// The workload's name.
    pub name: &'a str,
}
