//! The names of the objects that stand beside a user's Service.

use std::fmt::{self, Write};

/// The label that ties an EndpointSlice to its Service.
pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";
/// The label that says who writes an EndpointSlice.
pub const MANAGED_BY_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
/// Its value on our slices.
pub const MANAGED_BY: &str = "elasti.truefoundry.com";
/// The label by which Argo Rollouts makes a Service select one revision.
pub const ROLLOUT_REVISION_LABEL: &str = "rollouts-pod-template-hash";

/// The name of one of our slices, such as `web-elasti-10000-ipv4`. ingress-nginx ignores a slice
/// whose name does not begin with its Service's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SliceName<'a> {
    /// The Service.
    pub service: &'a str,
    /// The resolver port that the slice sends traffic to.
    pub resolver_port: u16,
    /// Whether its addresses are IPv6.
    pub ipv6: bool,
}

impl<'a> SliceName<'a> {
    /// Reads the name of a slice of `service`, if it is one that we would give.
    pub fn parse(service: &'a str, name: &str) -> Option<Self> {
        let rest = name.strip_prefix(service)?.strip_prefix("-elasti-")?;
        let (port, family) = rest.split_once('-')?;
        let parsed = Self {
            service,
            resolver_port: port.parse().ok()?,
            ipv6: family == "ipv6",
        };
        (parsed.to_string() == name).then_some(parsed)
    }
}

impl fmt::Display for SliceName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = if self.ipv6 { "ipv6" } else { "ipv4" };
        write!(
            out,
            "{}-elasti-{}-{family}",
            self.service, self.resolver_port
        )
    }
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
    sha256_hex(service)[..10].into()
}

pub(crate) fn sha256_hex(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref().iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// Whether a text has the form of an `apiVersion`, such as `v1` or `apps/v1`. Only such a text may
/// become part of a URL.
pub fn is_api_version(text: &str) -> bool {
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
        !label.is_empty() && label.bytes().all(is_allowed)
    };
    match text.split_once('/') {
        Some((group, version)) => group.split('.').all(is_label) && is_label(version),
        None => is_label(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_we_would_give_is_read_as_ours() {
        let name = SliceName {
            service: "web",
            resolver_port: 10_000,
            ipv6: true,
        };
        assert_eq!(SliceName::parse("web", "web-elasti-10000-ipv6"), Some(name));
        for other in [
            "web-elasti-010000-ipv6",
            "web-elasti-10000-ipv5",
            "web-2-elasti-10000-ipv4",
        ] {
            assert_eq!(SliceName::parse("web", other), None, "{other}");
        }
    }

    #[test]
    fn an_api_version_cannot_name_another_path() {
        assert!(
            ["v1", "apps/v1", "argo-cd.io/v1alpha1"]
                .into_iter()
                .all(is_api_version)
        );
        for text in [
            "",
            "/v1/pods",
            "apps/v1/deployments",
            "../v1",
            "v1?watch=1",
            "a/..",
            "a b",
        ] {
            assert!(!is_api_version(text), "{text}");
        }
    }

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
