//! Which Prometheus addresses a tenant may make the operator call, and which of them get its
//! credential.

use reqwest::{
    Url,
    dns::{Addrs, Name, Resolve, Resolving},
    header::HeaderName,
};
use std::net::{IpAddr, Ipv6Addr};

pub(super) const ALLOW_LIST: &str =
    "elastiController.manager.env.prometheusTriggerAllowedServerAddresses";

/// Why an address cannot be called. Each message follows the name of the setting, and none has the
/// whole address, which may hold a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum BadAddress {
    #[error(
        "is missing; set it, or the Helm value elastiController.manager.env.prometheusTriggerServerAddress"
    )]
    Missing,
    #[error("is not an HTTP address; write it as in http://prometheus.monitoring:9090")]
    NotHttp,
    #[error(
        "{authority} is not allowed over {scheme}; use the default server, or have it added to the Helm value {ALLOW_LIST}"
    )]
    NotListed { authority: String, scheme: String },
    #[error(
        "{0} is a loopback, link-local or multicast address; to use it, have it added to the Helm value {ALLOW_LIST}"
    )]
    Special(String),
}

/// Reads a base address.
pub(super) fn parse(text: &str) -> Result<Url, BadAddress> {
    let text = text.trim().trim_end_matches('/');
    let url = if text.contains("://") {
        Url::parse(text)
    } else {
        Url::parse(&format!("http://{text}"))
    };
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
        .ok_or(BadAddress::NotHttp)
}

/// How far an address is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Trust {
    /// The administrator named it. It gets the credential.
    Named,
    /// A tenant chose it. It gets no credential, and must resolve to an ordinary address.
    Guarded,
}

/// Whether a request with this header could reach another server than its address names.
pub(super) fn reroutes(header: &HeaderName) -> bool {
    ["host", "forwarded", "x-forwarded-host"].contains(&header.as_str())
}

/// `allowed` holds entries such as `host`, `host:port` and `https://host`. The default address
/// needs none.
pub(super) fn trust(
    url: &Url,
    default: Option<&Url>,
    allowed: &[String],
) -> Result<Trust, BadAddress> {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let literal = host.trim_matches(['[', ']']);
    let names_host = |entry: &String| {
        [host, literal, &with_port]
            .iter()
            .any(|name| entry.trim().eq_ignore_ascii_case(name))
    };
    let with_scheme = allowed.iter().filter(|entry| entry.contains("://"));
    let origins: Vec<Url> = with_scheme.filter_map(|entry| parse(entry).ok()).collect();
    // An entry with no scheme allows either, but not in the clear where HTTPS is known to be meant.
    let is_https_here = |named: &Url| named.scheme() == "https" && named.host() == url.host();
    let is_downgrade = url.scheme() == "http"
        && (url.port() == Some(443) || origins.iter().chain(default).any(is_https_here));
    let is_listed = origins.iter().any(|named| named.origin() == url.origin())
        || (allowed.iter().any(names_host) && !is_downgrade);
    // The path counts too: on a shared gateway another path is another server.
    let is_default = default
        .is_some_and(|default| default.origin() == url.origin() && default.path() == url.path());
    if is_default || is_listed {
        Ok(Trust::Named)
    } else if !allowed.is_empty() {
        Err(BadAddress::NotListed {
            authority: with_port,
            scheme: url.scheme().into(),
        })
    } else if literal.parse().is_ok_and(is_special) {
        Err(BadAddress::Special(host.into()))
    } else {
        Ok(Trust::Guarded)
    }
}

/// Addresses at which the operator's own pod, its node or a cloud's metadata service would answer.
fn is_special(address: IpAddr) -> bool {
    const EC2_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            v4.is_loopback()
                || v4.octets()[0] == 0
                || v4.is_link_local()
                || v4.is_multicast()
                || v4.is_broadcast()
        }
        IpAddr::V6(v6) => {
            v6.is_loopback()
                || v6.is_unspecified()
                || v6.is_unicast_link_local()
                || v6.is_multicast()
                || v6 == EC2_METADATA
        }
    }
}

/// Checks names when they are dialled, so that one cannot pass a check and then point elsewhere.
pub(super) struct Guard;

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if addresses.iter().any(|address| is_special(address.ip())) {
                return Err(BadAddress::Special(name.as_str().into()).into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(address: &str, allowed: &[&str]) -> Option<Trust> {
        let allowed: Vec<String> = allowed.iter().map(|entry| entry.to_string()).collect();
        trust(
            &parse(address).unwrap(),
            Some(&parse("https://prom.example/main").unwrap()),
            &allowed,
        )
        .ok()
    }

    #[test]
    fn only_what_the_administrator_named_gets_the_credential() {
        assert_eq!(
            judge("https://PROM.example:443/main/", &["other"]),
            Some(Trust::Named)
        );
        for address in [
            "http://prom.example/main",
            "https://prom.example/else",
            "https://prom.example@tenant.example/main",
            "10.1.2.3",
        ] {
            assert_eq!(judge(address, &[]), Some(Trust::Guarded), "{address}");
        }
    }

    #[test]
    fn a_list_allows_its_entries_and_nothing_else() {
        let list = ["mimir", " thanos:9090", "::1"];
        for address in ["mimir:8080/prometheus", "thanos:9090", "[::1]:9090"] {
            assert_eq!(judge(address, &list), Some(Trust::Named), "{address}");
        }
        for address in ["thanos:9091", "thanos", "mimir.example", "mimir@other"] {
            assert_eq!(judge(address, &list), None, "{address}");
        }
    }

    #[test]
    fn the_credential_never_goes_in_the_clear_to_a_server_that_was_named_with_https() {
        let list = [
            "https://mimir",
            "prom.example",
            "thanos:443",
            "http://plain:9090",
        ];
        for address in [
            "https://mimir/a",
            "https://prom.example:8443",
            "https://thanos",
            "plain:9090",
        ] {
            assert_eq!(judge(address, &list), Some(Trust::Named), "{address}");
        }
        for address in [
            "http://mimir",
            "https://mimir:8443",
            "http://prom.example",
            "http://thanos:443",
        ] {
            assert_eq!(judge(address, &list), None, "{address}");
        }
    }

    #[test]
    fn special_addresses_are_refused_however_they_are_written() {
        for address in [
            "127.0.0.1",
            "127.1",
            "0x7f000001",
            "0.0.0.0",
            "169.254.169.254",
            "224.0.0.1",
            "[::1]",
            "[::]",
            "[fe80::1]",
            "[::ffff:169.254.169.254]",
            "[ff02::1]",
            "[fd00:ec2::254]",
        ] {
            assert_eq!(judge(address, &[]), None, "{address}");
        }
    }

    #[tokio::test]
    async fn a_name_is_refused_by_what_it_resolves_to() {
        let error = Guard
            .resolve("localhost".parse().unwrap())
            .await
            .err()
            .unwrap();
        assert!(error.to_string().contains("loopback"));
    }
}
