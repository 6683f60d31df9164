//! The snapshot that the actor takes of the simulated world.

use super::{parts::Custody, state::World};
use crate::{
    service::snapshot::*,
    tests::fixture::{self, PORT, RESOLVER, RIVAL},
};

impl World {
    pub(super) fn snapshot(&self) -> Snapshot<'static> {
        let (cluster, seen) = (&self.cluster, &self.seen);
        let mut snapshot = fixture::awake_snapshot();
        snapshot.now = self.now;
        snapshot.metadata.deleting = cluster.deleting;
        snapshot.metadata.has_finalizer = cluster.has_finalizer;
        snapshot.spec.error = cluster.spec_invalid.then_some("it is invalid");
        snapshot.rival = cluster.has_rival.then_some(RIVAL);
        snapshot.triggers.reading = seen.reading;
        snapshot.resolvers.callers.held = seen.caller_held;
        snapshot.resolvers.pods.retain(|_| seen.has_resolver);
        for report in snapshot
            .resolvers
            .pods
            .iter_mut()
            .flat_map(|pod| &mut pod.report)
        {
            report.ports = if seen.port_moved {
                &[PORT.resolver_port + 1]
            } else {
                &[PORT.resolver_port]
            };
        }
        snapshot.spec.names = Some(self.named().names());

        match (self.custody, &mut snapshot.managed) {
            (Custody::Web, Some(managed)) => self.describe_web(managed),
            (Custody::OtherWorkload, Some(managed)) => {
                self.describe_web(managed);
                managed.names = self.custody.names();
                managed.workload.state = RunState::Missing;
                managed.workload.keda = Keda::Inactive;
            }
            (Custody::Other, Some(managed)) => {
                managed.names = fixture::names("other");
                managed.workload = Workload::default();
                managed.services[0] = Service::default();
            }
            _ => snapshot.managed = None,
        }
        snapshot
    }

    /// The objects that the spec names.
    pub(super) fn named(&self) -> Custody {
        if self.cluster.spec_names_other {
            Custody::Other
        } else if self.cluster.spec_names_other_workload {
            Custody::OtherWorkload
        } else {
            Custody::Web
        }
    }

    fn describe_web(&self, managed: &mut Managed<'static>) {
        managed.workload.state = RunState::of_replicas(self.seen.replicas);
        managed
            .workload
            .ready_pods
            .retain(|_| self.seen.has_ready_pod);
        managed.workload.keda = self.cluster.keda;

        let service = &mut managed.services[0];
        *service = fixture::service("web", self.cluster.port.grant());
        if let Some(port) = self.cluster.slice {
            let mut slice = fixture::slice(&[RESOLVER]);
            slice.ports = vec![port.grant()];
            if self.cluster.published_at.is_none() {
                slice.endpoints[0].state = EndpointState::Terminating;
            }
            service.slices.push(slice);
        }
        if let Some(spec) = service
            .spec
            .as_mut()
            .filter(|_| self.cluster.service_unsupported)
        {
            spec.unsupported = Some(Unsupported {
                why: "it has a UDP port",
                can_hold: true,
            });
        }
    }
}
