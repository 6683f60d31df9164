//! The settings of a `connections` trigger, and the ports that they speak of.

use super::activity::{Caller, NamedPort};
use ipnet::IpNet;
use std::{fmt, time::Duration};

/// What counts as use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// Whose calls are looked at.
    pub callers: Callers,
    /// Whether the pods' own work is passed over.
    pub ignores_work: bool,
    /// Whether only their CPU shows work, and not what they say to others.
    pub ignores_talk: bool,
    /// How long a session, a stream or an unanswered request may be silent and still count.
    pub max_idle: Duration,
    /// Whether heartbeats are passed over.
    pub ignores_heartbeats: bool,
    /// The callers that never count.
    pub ignore: Vec<IgnoreRule>,
}

/// The callers that a trigger is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    /// For the `connections` trigger.
    All,
    /// For the `dependents` trigger. A port-forward passes by every workload that could vouch for it.
    PortForwards,
}

impl Rules {
    /// The rules by which a connection counts only while it carries data.
    pub fn for_activity(&self) -> Self {
        Self {
            max_idle: Duration::ZERO,
            ..self.clone()
        }
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            callers: Callers::All,
            ignores_work: false,
            ignores_talk: false,
            max_idle: Duration::from_hours(8),
            ignores_heartbeats: true,
            ignore: Vec::new(),
        }
    }
}

/// The rule matches the callers that meet all of its conditions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IgnoreRule {
    /// The port that is called.
    pub port: Option<PortRef>,
    /// The namespace of the caller's pod.
    pub namespace: Option<String>,
    /// The range that has the caller's address.
    pub range: Option<IpNet>,
}

/// A port of one of the workload's Services or, if none has it, of its pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PortRef {
    /// By its name.
    Name(String),
    /// By its number.
    Number(u16),
}

/// A port of one of the workload's Services.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    /// The port's name.
    pub name: Box<str>,
    /// The port's number.
    pub number: u16,
    /// The pod's port that it leads to.
    pub on_pod: u16,
    /// The port speaks plain HTTP/1, where a silent connection that has had its answer is not in use.
    pub is_http: bool,
}

/// The ports of one pod.
#[derive(Clone, Copy)]
pub struct Ports<'a> {
    /// Those of the Services that select it.
    pub of_services: &'a [ServicePort],
    /// Those that its containers name.
    pub of_containers: &'a [NamedPort],
}

impl IgnoreRule {
    pub(super) fn matches(&self, caller: Caller, namespace: Option<&str>, ports: Ports) -> bool {
        let is_port = |port: &PortRef| ports.resolve(port).contains(&caller.port);
        self.port.as_ref().is_none_or(is_port)
            && (self.namespace.is_none() || self.namespace.as_deref() == namespace)
            && self
                .range
                .is_none_or(|range| range.contains(&caller.address))
    }
}

impl<'a> Ports<'a> {
    /// The pod's ports that a reference stands for.
    pub fn resolve(self, port: &PortRef) -> Vec<u16> {
        let is_named = |name: &str| matches!(port, PortRef::Name(wanted) if wanted == name);
        let of_services = self.of_services.iter();
        let found: Vec<_> = of_services
            .filter(|declared| {
                is_named(&declared.name) || *port == PortRef::Number(declared.number)
            })
            .map(|declared| declared.on_pod)
            .collect();
        match port {
            _ if !found.is_empty() => found,
            PortRef::Number(number) => vec![*number],
            PortRef::Name(_) => {
                let named = self
                    .of_containers
                    .iter()
                    .filter(|declared| is_named(&declared.name));
                named.map(|declared| declared.port).collect()
            }
        }
    }

    /// What people call one of the pod's ports: its name, or else its number.
    pub fn label(self, port: u16) -> String {
        let in_services = self.leading_to(port).map(|declared| &*declared.name);
        let in_containers = self
            .of_containers
            .iter()
            .filter(|declared| declared.port == port);
        let mut names = in_services.chain(in_containers.map(|declared| &*declared.name));
        let name = names.find(|name| !name.is_empty());
        name.map_or(port.to_string(), Into::into)
    }

    /// Whether a silent connection to a port is a session. A port that no Service leads to may be
    /// a sidecar's, which takes the callers of them all.
    pub(super) fn has_sessions(self, caller: Option<Caller>) -> bool {
        let port = caller.map(|caller| caller.port);
        match port.filter(|port| self.leading_to(*port).next().is_some()) {
            None if caller.is_some_and(Caller::is_port_forward) => true,
            Some(port) => self.leading_to(port).any(|declared| !declared.is_http),
            None => self.of_services.iter().any(|declared| !declared.is_http),
        }
    }

    /// Whether the pod has Services, and none of them leads to the port that is called.
    pub(super) fn is_private(self, caller: Caller) -> bool {
        !self.of_services.is_empty() && self.leading_to(caller.port).next().is_none()
    }

    fn leading_to(self, port: u16) -> impl Iterator<Item = &'a ServicePort> {
        let all = self.of_services.iter();
        all.filter(move |declared| declared.on_pod == port)
    }
}

impl fmt::Display for PortRef {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(out),
            Self::Number(number) => number.fmt(out),
        }
    }
}
