//! The ledger: what the operator records in Leases of its own namespace, where no tenant can write.
//!
//! A status lists an ElastiService's resolver ports too, but a tenant may write that. So a port
//! counts as granted only if the ledger agrees. These Leases are never held: only their annotations
//! are used.

use crate::names::sha256_hex;
use serde::{Deserialize, Serialize};

/// The label that all of the ledger's Leases have.
pub const LABEL: &str = "elasti.truefoundry.com/ledger";

/// The Lease with the port cursor. It has [`LABEL`] once the pages are complete.
///
/// Release 0.2.0 kept its cursor there too, without the label, and had no pages. An operator that
/// finds it so imports the grants from the statuses, once.
pub const HEAD: &str = "elasti-port-cursor";
/// The Lease's annotation that says where the search for a free port goes on.
pub const NEXT_PORT: &str = "elasti.truefoundry.com/next-port";
/// The Lease's annotation with the [`token_digest`] of the leading operator.
pub const LEADER_TOKEN: &str = "elasti.truefoundry.com/leader-token-sha256";

const PORT_PREFIX: &str = "elasti.truefoundry.com/port-";
/// The longest entries for this many ports fill half of what annotations may hold.
const PORTS_PER_PAGE: u16 = 256;

/// The name of the Lease that records a resolver port.
pub fn page_of(resolver_port: u16) -> String {
    format!("elasti-ports-{}", resolver_port / PORTS_PER_PAGE)
}

/// The first and last resolver port on the same page as this one.
pub fn page_range(resolver_port: u16) -> std::ops::RangeInclusive<u16> {
    let first = resolver_port - resolver_port % PORTS_PER_PAGE;
    first..=first + (PORTS_PER_PAGE - 1)
}

/// What a resolver can check a bearer token against, without being able to make one.
pub fn token_digest(token: &str) -> String {
    sha256_hex(token)
}

/// Whom one resolver port is granted to. It is stored as JSON, in an annotation of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The ElastiService's namespace.
    pub namespace: Box<str>,
    /// The ElastiService's name.
    pub name: Box<str>,
    /// The ElastiService's UID. It is empty while the port rests, after the namespace has given it up.
    pub uid: Box<str>,
    /// The Service.
    pub service: Box<str>,
    /// The name of the Service's port.
    pub port_name: Box<str>,
    /// The number of that port.
    pub port: u16,
}

impl Entry {
    /// The entry of a port that is resting.
    pub fn resting(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..Self::default()
        }
    }

    /// The name and value of its annotation.
    pub fn to_annotation(&self, resolver_port: u16) -> (String, String) {
        let value = serde_json::to_string(self).expect("it has only text and a number");
        (format!("{PORT_PREFIX}{resolver_port}"), value)
    }

    /// The resolver port and the entry in an annotation, if it is one of those.
    pub fn from_annotation(name: &str, value: &str) -> Option<(u16, Self)> {
        let resolver_port = name.strip_prefix(PORT_PREFIX)?.parse().ok()?;
        Some((resolver_port, serde_json::from_str(value).ok()?))
    }
}
