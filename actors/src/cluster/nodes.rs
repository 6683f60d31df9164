//! Finds a node's kubelet.

use super::client::{ApiClient, Error};
use k8s_openapi::api::core::v1::Node;
use std::net::SocketAddr;

const DEFAULT_KUBELET_PORT: u16 = 10250;

pub(crate) async fn kubelet_address(client: &ApiClient, node: &str) -> Result<SocketAddr, Error> {
    let node = client.call(client.cluster_wide::<Node>().get(node)).await?;
    let status = node.status.unwrap_or_default();
    let port = status
        .daemon_endpoints
        .and_then(|daemons| daemons.kubelet_endpoint?.port.try_into().ok());

    let addresses = status.addresses.into_iter().flatten();
    let address = addresses
        .filter(|address| address.type_ == "InternalIP")
        .find_map(|address| address.address.parse().ok())
        .ok_or_else(|| Error::Other("the node has no InternalIP".into()))?;
    Ok(SocketAddr::new(
        address,
        port.unwrap_or(DEFAULT_KUBELET_PORT),
    ))
}
