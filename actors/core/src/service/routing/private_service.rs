//! When a Service has a private twin: a copy that selects the same pods and gets none of our
//! slices. The resolvers dial it in meshes that route only to a Service's address.

use crate::service::{
    kubeelasti,
    lifecycle::outcome::Outcome,
    snapshot::{Managed, PrivateService, Snapshot},
    step::Step,
};

pub(crate) fn steps(snapshot: &Snapshot, managed: &Managed, outcome: &Outcome) -> Vec<Step> {
    let mut steps = Vec::new();
    for (index, service) in managed.services.iter().enumerate() {
        let wanted = snapshot.installation.private_services
            && service.can_hold()
            && !outcome.handed_back
            && !service.is_surplus_stand_in;
        let in_use = !outcome.handed_back
            && kubeelasti::may_use_private_service(service, &snapshot.resolvers);

        if wanted && service.private != PrivateService::Current {
            steps.push(Step::PutPrivateService { service: index });
        }
        if !wanted && !in_use && service.private != PrivateService::Absent {
            steps.push(Step::DeletePrivateService { service: index });
        }
    }
    steps
}
