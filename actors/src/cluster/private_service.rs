//! The private Service: a twin that selects the same pods, for meshes that route only to a
//! Service's address.

use super::own_service::{OwnService, selector};
use elasti_watch::{Service, ServicePort};
use std::net::IpAddr;

/// The resolver passes on whatever its caller sent. A sidecar that was told of HTTP would rewrite
/// it, or route it by its `Host` back to the public Service.
const APP_PROTOCOL: &str = "tcp";

/// What the twin of a public Service should be.
pub(crate) fn twin_of(public: &Service) -> OwnService {
    let port = |port: &ServicePort| ServicePort {
        app_protocol: Some(APP_PROTOCOL.into()),
        ..port.clone()
    };
    let family = |address: &IpAddr| if address.is_ipv6() { "IPv6" } else { "IPv4" }.into();
    OwnService {
        selector: selector(public),
        ports: public.ports.iter().map(port).collect(),
        families: public.addresses.iter().map(family).collect(),
    }
}
