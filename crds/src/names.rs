//! The names of the objects that stand beside a user's Service.

use std::fmt::Write;

/// The label that ties an EndpointSlice to its Service.
pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";
/// The label that says who writes an EndpointSlice.
pub const MANAGED_BY_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
/// Its value on our slices.
pub const MANAGED_BY: &str = "elasti.truefoundry.com";
/// The label by which Argo Rollouts makes a Service select one revision.
pub const ROLLOUT_REVISION_LABEL: &str = "rollouts-pod-template-hash";

/// One of our slices. ingress-nginx ignores a slice whose name does not begin with its Service's.
pub fn slice(service: &str, resolver_port: u16, ipv6: bool) -> String {
    format!(
        "{service}-elasti-{resolver_port}-{}",
        if ipv6 { "ipv6" } else { "ipv4" }
    )
}

/// The private Service, named as KubeElasti names it.
pub fn private_service(service: &str) -> String {
    let short: String = service.chars().take(41).collect();
    format!(
        "elasti-{}-pvt-{}",
        short.trim_end_matches('-'),
        hash(service)
    )
}

/// Whether a slice of `service` is the one that KubeElasti adds.
pub fn is_kubeelasti_slice(name: &str, service: &str) -> bool {
    name.starts_with("elasti-")
        && name.ends_with(&format!("-endpointslice-to-resolver-{}", hash(service)))
}

fn hash(service: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, service.as_bytes());
    digest.as_ref()[..5]
        .iter()
        .fold(String::new(), |mut hex, byte| {
            let _ = write!(hex, "{byte:02x}");
            hex
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_kubeelastis_and_never_overflow() {
        assert_eq!(
            private_service("target-deployment"),
            "elasti-target-deployment-pvt-9696239e87"
        );
        assert!(is_kubeelasti_slice(
            "elasti-httpbin-endpointslice-to-resolver-abbea20e59",
            "httpbin"
        ));
        assert!(!is_kubeelasti_slice(
            "elasti-httpbin-endpointslice-to-resolver-abbea20e59",
            "other"
        ));
        assert_eq!(private_service(&"a".repeat(63)).len(), 63);
        assert!(!private_service(&format!("{}-b", "a".repeat(40))).contains("--"));
    }
}
