//! The calls to the API server that a plan can ask for.

use super::doze::resource::Resource;

/// One call to the API server. A `service` is an index into the snapshot's managed Services.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Add our finalizer to the ElastiService.
    AddFinalizer,
    /// Remove it.
    RemoveFinalizer,
    /// Set the annotation `former-replicas`, or remove it.
    RecordReplicas(Option<i32>),
    /// Set the annotation `former-requests`, or remove it.
    RecordRequests,
    /// Change a pod's requests in place.
    ResizePod {
        /// The pod's place in the listing.
        pod: usize,
        /// The resource.
        resource: Resource,
        /// Whether the pod is to have less.
        lowers: bool,
    },
    /// Act on the workload or its autoscaler.
    Target(TargetStep),
    /// Bring our EndpointSlices one write closer to listing the resolvers.
    Publish,
    /// Bring them one write closer to being gone.
    Withdraw,
    /// Bring the stand-ins that DNS answers with one write closer to what they should be.
    WriteDnsSlice,
    /// Create or update a stand-in.
    PutStandIn {
        /// The index of its Service among the headless ones.
        service: usize,
        /// Its own index among that Service's stand-ins.
        index: usize,
    },
    /// Delete a stand-in.
    DeleteStandIn {
        /// The stand-in.
        service: usize,
    },
    /// Create or update a Service's private twin.
    PutPrivateService {
        /// The public Service.
        service: usize,
    },
    /// Delete a Service's private twin.
    DeletePrivateService {
        /// The public Service.
        service: usize,
    },
    /// Delete the EndpointSlice that KubeElasti added to a Service.
    DeleteKubeElastiSlice {
        /// The Service.
        service: usize,
    },
    /// Bring the Deployment and the Service to what the template says.
    ApplyTemplate,
    /// Leave those in place, and no longer owned.
    DisownObjects,
    /// Write the status, if it differs from the stored one.
    WriteStatus,
}

/// A call that concerns the workload. Each kind of target carries these out in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TargetStep {
    /// Read the replicas from the scale subresource.
    ReadScale,
    /// Scale to zero, unless the workload has been written since it was observed.
    ScaleToZero,
    /// Raise the replicas to this many. It never lowers them.
    ScaleUp(i32),
    /// Set the replicas for the latency autoscaler, unless the workload has been written since.
    Resize(i32),
    /// Set KEDA's `paused` annotation, with our marker.
    PauseKeda,
    /// Also set KEDA's `paused-replicas` annotation to 0.
    PinKeda,
    /// Set `paused` and remove `paused-replicas`, so that KEDA cannot undo a wake.
    HoldKeda,
    /// Remove our annotations from the ScaledObject.
    ResumeKeda,
    /// Add our marker to a pause that KubeElasti made.
    AdoptKedaPause,
    /// Remove our marker from a workload that someone else has resumed.
    RemoveMarker,
    /// Take our entry out of the workload's `managedFields`.
    ReleaseSwitch,
}

impl Step {
    /// Whether a caller may be waiting for it.
    pub fn is_part_of_wake(self) -> bool {
        matches!(
            self,
            Self::Target(TargetStep::ScaleUp(_) | TargetStep::HoldKeda | TargetStep::ResumeKeda)
        )
    }

    /// Whether it may be abandoned in flight for a wake, because it does no harm if it lands late.
    pub fn can_be_abandoned(self) -> bool {
        matches!(self, Self::WriteStatus | Self::Publish | Self::AddFinalizer)
    }

    /// What it is for, in words that can follow "cannot".
    pub fn purpose(self) -> &'static str {
        use TargetStep::*;
        match self {
            Self::AddFinalizer | Self::RemoveFinalizer => "change the finalizer",
            Self::Target(ReadScale) => "read the workload's scale",
            Self::Target(ScaleToZero | ScaleUp(_) | Resize(_)) => "scale the workload",
            Self::Target(PauseKeda | PinKeda | HoldKeda | ResumeKeda | AdoptKedaPause) => {
                "annotate the ScaledObject"
            }
            Self::RecordReplicas(_) | Self::RecordRequests => "annotate the ElastiService",
            Self::ResizePod { lowers: true, .. } => "lower a pod's requests",
            Self::ResizePod { lowers: false, .. } => "give a pod its requests back",
            Self::Target(RemoveMarker | ReleaseSwitch) => "annotate the workload",
            Self::Publish
            | Self::Withdraw
            | Self::WriteDnsSlice
            | Self::DeleteKubeElastiSlice { .. } => "write an EndpointSlice",
            Self::PutStandIn { .. } | Self::DeleteStandIn { .. } => {
                "write the stand-in for a headless Service"
            }
            Self::PutPrivateService { .. } | Self::DeletePrivateService { .. } => {
                "write the private Service"
            }
            Self::ApplyTemplate => "apply the template",
            Self::DisownObjects => "let go of the template's objects",
            Self::WriteStatus => "write the status",
        }
    }
}

impl From<TargetStep> for Step {
    fn from(step: TargetStep) -> Self {
        Self::Target(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_overtakes_a_status_write_but_nothing_that_could_undo_it() {
        assert!(Step::WriteStatus.can_be_abandoned());
        for step in [
            Step::Withdraw,
            Step::Target(TargetStep::ScaleToZero),
            Step::Target(TargetStep::PinKeda),
        ] {
            assert!(!step.can_be_abandoned(), "{step:?}");
        }
    }
}
