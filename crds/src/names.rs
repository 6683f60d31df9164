//! The names of the objects that stand beside a user's Service.

use std::fmt::Write;

/// The label that ties an EndpointSlice to its Service.
pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";
/// The label that says who writes an EndpointSlice.
pub const MANAGED_BY_LABEL: &str = "endpointslice.kubernetes.io/managed-by";
/// The label's value on our slices.
pub const MANAGED_BY: &str = "elasti.truefoundry.com";
/// The label of our slices that names their namespace. A copy in another one keeps the value.
pub const NAMESPACE_LABEL: &str = "elasti.truefoundry.com/namespace";
/// The label that keeps an object out of Velero's backups.
pub const NO_BACKUP_LABEL: &str = "velero.io/exclude-from-backup";
/// The label by which Argo Rollouts makes a Service select one revision.
pub const ROLLOUT_REVISION_LABEL: &str = "rollouts-pod-template-hash";

/// The name of our slice for one address type, such as `web-elasti-ipv4`. ingress-nginx ignores a
/// slice whose name does not begin with its Service's.
pub fn slice(service: &str, address_type: &str) -> String {
    format!("{service}-elasti-{}", address_type.to_lowercase())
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

/// The stand-in for a headless Service, or for the pod that has this ordinal.
pub fn stand_in(service: &str, ordinal: Option<u32>) -> String {
    let short: String = service.chars().take(33).collect();
    let part = ordinal.map_or("all".into(), |ordinal| ordinal.to_string());
    format!("elasti-{short}-{}-{part}", hash(service))
}

/// The ElastiService that a group makes for a workload, such as `web.deployment`.
pub fn group_member(kind: &str, workload: &str) -> String {
    format!("{workload}.{}", kind.to_lowercase())
}

/// Whether a slice of `service` is the one that KubeElasti adds.
pub fn is_kubeelasti_slice(name: &str, service: &str) -> bool {
    name.starts_with("elasti-")
        && name.ends_with(&format!("-endpointslice-to-resolver-{}", hash(service)))
}

/// A short hash that no release changes.
pub fn hash(text: &str) -> String {
    sha256_hex(text)[..10].into()
}

/// One for which nobody can find a second text.
pub fn long_hash(text: &str) -> String {
    sha256_hex(text)[..32].into()
}

/// An object's name as the value of a label, which has at most 63 characters.
pub fn label_value(name: &str) -> String {
    match name.len() <= 63 {
        true => name.into(),
        false => format!(
            "{}-{}",
            String::from_iter(name.chars().take(52)),
            hash(name)
        ),
    }
}

/// Whether a text may be an object's name, and so part of a URL.
pub fn is_object_name(text: &str) -> bool {
    let is_allowed =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    text.len() <= 253 && text.bytes().all(is_allowed) && text.starts_with(char::is_alphanumeric)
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
        assert_eq!(label_value(&"a".repeat(253)).len(), 63);
        assert!(!private_service(&format!("{}-b", "a".repeat(40))).contains("--"));
    }
}
