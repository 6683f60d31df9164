//! The state of the simulated cluster, and what its actor knows of it.

use crate::{
    Plan, SliceWrite, Step, Time, Verdict,
    service::snapshot::*,
    tests::fixture::{self, PORT},
};

/// The objects that the actor manages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Custody {
    Nothing,
    /// The simulated workload and Service.
    Web,
    /// Those that an edited spec names. They do not exist.
    Other,
    /// The simulated Service, and a workload that does not exist.
    OtherWorkload,
}

impl Custody {
    pub fn names(self) -> Names<'static> {
        match self {
            Self::Nothing | Self::Web => fixture::names("web"),
            Self::Other => fixture::names("other"),
            Self::OtherWorkload => Names {
                services: vec!["web"],
                ..fixture::names("other")
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cluster {
    pub replicas: i32,
    pub has_ready_pod: bool,
    pub keda: Keda,
    pub has_resolver: bool,
    pub caller_held: bool,
    pub trigger: Verdict,
    /// Since when our slice has had a ready endpoint.
    pub published_at: Option<Time>,
    /// Our slice, ready or terminating.
    pub slice: Option<Port>,
    /// What the slice should have.
    pub port: Port,
    pub has_finalizer: bool,
    pub deleting: bool,
    pub spec_names_other: bool,
    pub spec_names_other_workload: bool,
    pub spec_invalid: bool,
    pub service_unsupported: bool,
    pub has_rival: bool,
}

impl Cluster {
    pub fn is_leaving(&self) -> bool {
        self.deleting || self.has_rival || self.spec_names_other || self.spec_names_other_workload
    }
}

/// The Service's one port, and its resolver port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Port {
    pub renamed: bool,
    pub moved: bool,
}

impl Port {
    pub fn of(grant: PortGrant) -> Self {
        Self {
            renamed: grant.name != PORT.name,
            moved: grant.resolver_port != PORT.resolver_port,
        }
    }

    pub fn grant(self) -> PortGrant<'static> {
        PortGrant {
            name: if self.renamed { "web" } else { PORT.name },
            resolver_port: PORT.resolver_port + u16::from(self.moved),
        }
    }
}

/// What a plan writes to our slice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Write {
    Ready(Port),
    Terminating(Port),
    #[default]
    Delete,
}

impl Write {
    pub fn of(plan: &Plan) -> Self {
        let Some(SliceWrite::Put(slice)) = &plan.slice_write else {
            return Self::Delete;
        };
        match slice.endpoints[0].state {
            EndpointState::Ready => Self::Ready(Port::of(slice.ports[0].grant)),
            _ => Self::Terminating(Port::of(slice.ports[0].grant)),
        }
    }
}

/// What the actor has seen of the parts that it sees late.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Seen {
    pub replicas: i32,
    /// The workload has been written since.
    pub workload_outdated: bool,
    pub has_ready_pod: bool,
    pub has_resolver: bool,
    /// The resolver listens on the second resolver port.
    pub port_moved: bool,
    pub caller_held: bool,
    pub reading: Option<JointReading>,
}

/// What is left of the actor's plan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pending {
    pub steps: Vec<Step>,
    pub slice_write: Write,
    /// The workload has been written since the version that the plan was made from.
    pub workload_outdated: bool,
}
