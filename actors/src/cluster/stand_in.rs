//! A stand-in: a Service with a cluster IP, for the callers of a headless one.

use super::own_service::{OwnService, selector};
use elasti_watch::{Headless, Service, ServicePort};

/// The label that a StatefulSet gives each of its pods.
const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

/// What the stand-in for a headless Service should be, or for one `pod` of it.
pub(crate) fn stand_in_for(public: &Service, headless: &Headless, pod: Option<&str>) -> OwnService {
    let mut selector = selector(public);
    selector.extend(pod.map(|pod| (POD_NAME_LABEL.into(), pod.into())));

    let mut ports: Vec<ServicePort> = Vec::new();
    for port in &public.ports {
        let number = port.number_on_pod();
        if ports.iter().all(|earlier| earlier.port != number) {
            ports.push(ServicePort {
                port: number,
                ..port.clone()
            });
        }
    }
    OwnService {
        selector,
        ports,
        families: headless.families.clone(),
    }
}
